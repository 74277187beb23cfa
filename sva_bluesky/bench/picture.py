"""A benchmark's picture: error against the number of points, and where each strategy put them."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

STYLE = {
    "text.parse_math": False,  # names are the user's text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "legend.frameon": False,
}
COLOURS = {
    "default": "#cf3f2e",
    "no-gp": "#f0932b",
    "paper-ucb": "#2467a8",
    "paper-ei": "#4fb0d8",
    "grid": "#1d2733",
    "random": "#8793a0",
    "sobol": "#9c755f",
    "kmeans": "#a05fb5",
    "adaptive": "#3a9a4f",
}


class Entry(NamedTuple):
    strategy: str
    counts: np.ndarray
    log_errors: np.ndarray  # (seeds, counts)
    x: np.ndarray  # one campaign's positions, in the order measured


def draw_bench(
    path: Path,
    title: str,
    entries: Sequence[Entry],
    axes: Sequence[tuple[str, float, float, str]],
    change: np.ndarray | None,
) -> None:
    """`axes` are (name, low, high, units). `change`, from 0 to 1, is shaded behind the points."""
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(14, 7.6), layout="constrained", facecolor="white")
        figure.suptitle(title, x=0.006, ha="left", fontsize=14)
        halves = figure.add_gridspec(1, 2, width_ratios=(1, 1.25))
        left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        _errors(left.subplots(), entries)
        columns = math.ceil(math.sqrt(len(entries)))
        panels = right.subplots(
            math.ceil(len(entries) / columns), columns, sharex=True, sharey=True, squeeze=False
        )
        for panel, entry in zip(panels.flat, entries, strict=False):
            _points(panel, entry, axes, change, max(len(other.x) for other in entries))
        for panel in panels.flat[len(entries) :]:
            panel.set_visible(False)
        labels = [f"{name} ({units})" if units else name for name, _, _, units in axes]
        right.supxlabel(labels[0], fontsize=10.5)
        right.supylabel(labels[1] if len(axes) > 1 else "order of measurement", fontsize=10.5)
        note = "projected on two axes" if change is None else "shaded: where the sample changes"
        right.suptitle(f"Where the points went with seed 0 ({note})", fontsize=11.5, weight="bold")
        figure.savefig(path, dpi=110)


def _errors(panel: Axes, entries: Sequence[Entry]) -> None:
    for strategy, counts, logs, _ in entries:
        mean, colour = logs.mean(axis=0), COLOURS[strategy]
        width = 3.6 if strategy == "default" else 1.4
        panel.plot(counts, mean, "o-", color=colour, lw=width, ms=3, label=strategy)
        if len(logs) > 1:
            band = 2 * logs.std(axis=0, ddof=1)
            panel.fill_between(counts, mean - band, mean + band, color=colour, alpha=0.09, lw=0)
    panel.set(xlabel="points, N", ylabel="ln(mean squared error)")
    panel.set_title("Error: mean over seeds ± 2 standard deviations")
    panel.legend(loc="lower left")


def _points(
    panel: Axes,
    entry: Entry,
    axes: Sequence[tuple[str, float, float, str]],
    change: np.ndarray | None,
    most: int,
) -> None:
    line = len(axes) == 1
    up = np.arange(1, len(entry.x) + 1) if line else entry.x[:, 1]
    bottom, top = (0, most + 1) if line else axes[1][1:3]
    extent = (*axes[0][1:3], bottom, top)
    if change is not None:
        shade = np.sqrt(np.atleast_2d(change.T))  # the root lets a gentle change show beside a sharp one
        panel.imshow(shade, extent=extent, origin="lower", aspect="auto", cmap="Greys", vmin=0, vmax=2)
    panel.scatter(entry.x[:, 0], up, s=9, color=COLOURS[entry.strategy], lw=0, clip_on=False)
    panel.set_title(entry.strategy, fontsize=10.5, weight="normal")
