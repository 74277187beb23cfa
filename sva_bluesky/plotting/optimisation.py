"""An optimisation's charts: the Pareto front, convergence, and the model through the best point."""

from itertools import combinations, islice
from typing import Any

import numpy as np

from ..science import Objective, Optimum, Target
from ..science.results.findings import Findings
from ..science.results.optimum import Cut
from .chart import BLUE, GREEN, GREY, ORANGE, RED, Band, Chart, Dots, Line, Mark, Scale

MAX_PAIRS = 3
NEAR = 0.1  # of each other axis's range: a measurement this near a cut is drawn on it


def charts(found: Findings) -> list[Chart]:
    best = found.optimum
    assert best
    pairs = islice(combinations(best.objectives, 2), MAX_PAIRS)
    return [
        *(_front(best, *pair, number) for number, pair in enumerate(pairs, 1)),
        *(_convergence(best, objective, number) for number, objective in enumerate(best.objectives, 1)),
        *(_cut(found, best, cut, number) for number, cut in enumerate(best.cuts, 1)),
    ]


def _chart(key: str, title: str, x: Scale, label: str, marks: list[Any]) -> Chart:
    """With room at the top for the legend, since the best is often there."""
    y = np.concatenate([np.r_[m.low, m.high] if isinstance(m, Band) else m.y for m in marks])
    span = float(np.ptp(y)) or 1.0
    return Chart(key, title, x, Scale(label, (y.min() - 0.05 * span, y.max() + 0.28 * span)), marks)


def _readings(best: Optimum, x: np.ndarray, y: np.ndarray, name: str, shown: np.ndarray | bool) -> list[Mark]:
    kinds = ((best.feasible, name, BLUE, "circle"), (~best.feasible, "outside the constraints", GREY, "x"))
    return [
        Dots(x[rows], y[rows], label, colour, which=rows, symbol=symbol, size=7)
        for among, label, colour, symbol in kinds
        if len(rows := np.flatnonzero(among & shown))
    ]


def _target(objective: Objective, x: np.ndarray) -> list[Line]:
    if not isinstance(objective, Target):
        return []
    return [Line(x[[0, -1]], [objective.target] * 2, "target", RED, dashed=True)]


def _convergence(best: Optimum, objective: Objective, number: int) -> Chart:
    name, leaders = objective.name, best.leaders[objective.name]
    count = np.arange(1, len(leaders) + 1)
    # Each leader holds until the next measurement, so the line goes in steps.
    x, rows = np.c_[count, count + 1][leaders >= 0].ravel() - 0.5, np.repeat(leaders[leaders >= 0], 2)
    mean, error = best.mean[name][rows], 2 * best.sd[name][rows]
    marks = [
        Band(x, mean - error, mean + error, colour=ORANGE),
        *_target(objective, np.array([0.5, len(count) + 0.5])),
        Line(x, mean, "best so far, by the model (95%)", ORANGE, width=2),
        *_readings(best, count, best.measured[name], "measured", True),
    ]
    return _chart(f"convergence-{number}", f"Convergence: {objective}", Scale("measurement"), name, marks)


def _front(best: Optimum, first: Objective, second: Objective, number: int) -> Chart:
    (x, x_sd), (y, y_sd) = ((best.mean[o.name], best.sd[o.name]) for o in (first, second))
    rows, name = best.rows, "Pareto set" if best.is_pareto else "best for the weights"
    errors = {"x_error": 2 * x_sd[rows], "y_error": 2 * y_sd[rows]}
    marks = [
        *(Line(line.y, line.x, "target", RED, True) for line in _target(first, np.sort(y))),
        *_target(second, np.sort(x)),
        *_readings(best, x, y, "others", ~np.isin(np.arange(len(x)), rows)),
        Dots(x[rows], y[rows], f"{name} (95%)", ORANGE, which=rows, symbol="diamond", size=9, **errors),
    ]
    return _chart(f"pareto-{number}", "The Pareto front, by the model", Scale(first.name), second.name, marks)


def _cut(found: Findings, best: Optimum, cut: Cut, number: int) -> Chart:
    objective, along, row = best.objectives[0], found.axes.index(cut.axis), best.rows[0]
    apart = np.delete(np.abs(found.x - found.x[row]) / [axis.span for axis in found.axes], along, axis=1)
    low, high = cut.mean - 2 * cut.sd, cut.mean + 2 * cut.sd
    height, allowed = 0.25 * (high.max() - low.min()), np.isfinite(cut.acquisition)
    floor = np.full(len(cut.x), low.min() - 1.1 * height)
    acquisition, x, name = floor + height * cut.acquisition, found.x[:, along], objective.name
    marks = [
        Band(cut.x[allowed], floor[allowed], acquisition[allowed], "acquisition", GREEN),
        Band(cut.x, low, high),
        *_target(objective, cut.x),
        Line(cut.x, cut.mean, "GP mean (95%)"),
        *_readings(best, x, best.measured[name], "near this cut", (apart <= NEAR).all(1)),
        Dots(x[[row]], best.mean[name][[row]], "best", ORANGE, None, [row], "star", 14),
    ]
    title = f"Along {cut.axis.name}" + (", through the best point" if len(found.axes) > 1 else "")
    return _chart(f"model-{number}", title, Scale.of(cut.axis), name, marks)
