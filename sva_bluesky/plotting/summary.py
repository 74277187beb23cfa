"""summary.png: where a campaign measured, what it saw, and what it found."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from ..science.results.findings import Findings
from .chart import Chart
from .figures import caption, charts
from .matplotlib_backend import draw, size


def draw_summary(found: Findings, path: Path) -> None:
    draw(charts(found), caption(found)).savefig(path, dpi=125, facecolor="white")


def show(found: Findings, figure: Figure | None) -> Figure:
    shown = charts(found)
    return draw(shown, caption(found), figure or new_figure(shown))


def new_figure(shown: Sequence[Chart]) -> Figure:
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=size(shown))
    if "inline" in plt.get_backend():  # or the notebook's cell would show it twice
        plt.close(figure)
    return figure
