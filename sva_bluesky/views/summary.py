"""summary.png: where a campaign measured, what it saw, and what it found."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..agent.findings import Findings
from ..science import Campaign
from .chart import Chart
from .figures import caption, charts
from .paper import draw, size


def draw_summary(found: Findings, path: Path) -> None:
    draw(charts(found), caption(found)).savefig(path, dpi=125, facecolor="white")


def plot(
    campaign: Campaign, title: str = "", abscissa_label: str = "", figure: Figure | None = None
) -> Figure:
    """The campaign's picture, in a pyplot window or a notebook's cell unless a `figure` is given."""
    if not len(campaign):
        raise ValueError("there is nothing to plot before the first measurement")
    found = Findings.of(campaign, title, abscissa_label)
    shown = charts(found)
    return draw(shown, caption(found), figure or new_figure(shown))


def new_figure(shown: Sequence[Chart]) -> Figure:
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=size(shown))
    if "inline" in plt.get_backend():  # or the notebook's cell would show it twice
        plt.close(figure)
    return figure
