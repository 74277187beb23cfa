"""A benchmark's picture: error against the number of points, and where each strategy put them."""

import math
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .problem import Problem
from .results import ErrorCurve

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


def draw_bench(path: Path, problem: Problem, curves: list[ErrorCurve]) -> None:
    axes, change, most = problem.build(0).axes, _change(problem), max(len(curve.x) for curve in curves)
    line = len(axes) == 1
    extent = (axes[0].low, axes[0].high, *((0, most + 1) if line else (axes[1].low, axes[1].high)))
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(14, 7.6), layout="constrained", facecolor="white")
        figure.suptitle(problem.name, x=0.006, ha="left", fontsize=14)
        halves = figure.add_gridspec(1, 2, width_ratios=(1, 1.25))
        left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
        _errors(left.subplots(), curves, problem.points)
        columns = math.ceil(math.sqrt(len(curves)))
        rows = math.ceil(len(curves) / columns)
        panels = right.subplots(rows, columns, sharex=True, sharey=True, squeeze=False)
        for panel, curve in zip(panels.flat, curves, strict=False):
            if change is not None:
                shade = np.sqrt(np.atleast_2d(change.T))  # so that a gentle change shows beside a sharp one
                panel.imshow(
                    shade, extent=extent, origin="lower", aspect="auto", cmap="Greys", vmin=0, vmax=2
                )
            up = np.arange(1, len(curve.x) + 1) if line else curve.x[:, 1]
            panel.scatter(curve.x[:, 0], up, s=9, color=COLOURS[curve.strategy], lw=0, clip_on=False)
            panel.set_title(curve.strategy, fontsize=10.5, weight="normal")
        for panel in panels.flat[len(curves) :]:
            panel.set_visible(False)
        labels = [f"{name} ({units})" if units else name for name, _, _, units in axes]
        right.supxlabel(labels[0], fontsize=10.5)
        right.supylabel("order of measurement" if line else labels[1], fontsize=10.5)
        note = "projected on two axes" if change is None else "shaded: where the sample changes"
        right.suptitle(f"Where the points went with seed 0 ({note})", fontsize=11.5, weight="bold")
        figure.savefig(path, dpi=110)


def _errors(panel: Axes, curves: list[ErrorCurve], points: int) -> None:
    for curve in curves:
        shown = (curve.counts <= points) & curve.errors.all(axis=0)
        strategy, counts, logs = curve.strategy, curve.counts[shown], curve.log_errors[:, shown]
        mean, colour = logs.mean(axis=0), COLOURS[strategy]
        width = 3.6 if strategy == "default" else 1.4
        panel.plot(counts, mean, "o-", color=colour, lw=width, ms=3, label=strategy)
        if len(logs) > 1:
            band = 2 * logs.std(axis=0, ddof=1)
            panel.fill_between(counts, mean - band, mean + band, color=colour, alpha=0.09, lw=0)
    panel.set(xlabel="points, N", ylabel="ln(mean squared error)")
    panel.set_title("Error: mean over seeds ± 2 standard deviations")
    panel.legend(loc="lower left")


def _change(problem: Problem) -> np.ndarray | None:
    """The size of the truth's gradient for seed 0, from 0 to 1, on an even lattice indexed [x] or [x, y]."""
    sample = problem.build(0)
    (low, high), d = sample.bounds, len(sample.axes)
    if d > 2:
        return None
    side = 600 if d == 1 else 150 if problem.recorded is None else 60
    x = low + np.indices((side,) * d).reshape(d, -1).T / (side - 1) * (high - low)
    truth = sample.truth(x).reshape(*(side,) * d, -1)
    slope = np.sqrt(sum((np.gradient(truth, axis=axis) ** 2).sum(axis=-1) for axis in range(d)))
    if problem.recorded is not None:  # noise alone would shade all of it
        slope = np.maximum(slope - np.median(slope), 0)
    if sample.outline is not None:
        slope[(x @ sample.outline[:, :-1].T + sample.outline[:, -1] > 0).any(axis=1).reshape(slope.shape)] = 0
    return slope / (slope.max() or 1)
