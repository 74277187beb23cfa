"""An optimisation's charts: the Pareto front, convergence, and the model through the best point."""

from itertools import combinations, islice

import numpy as np

from ..science import Objective, Target
from ..science.results.findings import Findings
from ..science.results.optimum import Cut
from .chart import BLUE, GREEN, GREY, ORANGE, RED, Band, Chart, Dots, Line, Mark, Scale
from .labels import Z, outcome

MAX_PAIRS = 3
NEAR = 0.1  # of each other axis's range: a measurement this near a cut is drawn on it


def charts(found: Findings) -> list[Chart]:
    best = found.optimum
    assert best
    pairs = islice(combinations(best.objectives, 2), MAX_PAIRS)
    return [
        *(_front(found, *pair, number) for number, pair in enumerate(pairs, 1)),
        *(_convergence(found, objective, number) for number, objective in enumerate(best.objectives, 1)),
        *(_cut(found, cut, number) for number, cut in enumerate(best.cuts, 1)),
    ]


def _readings(
    feasible: np.ndarray, x: np.ndarray, y: np.ndarray, name: str, shown: np.ndarray | bool
) -> list[Mark]:
    kinds = ((feasible, name, BLUE, "circle"), (~feasible, "breaks a constraint", GREY, "x"))
    return [
        Dots(x[rows], y[rows], label, colour, which=rows, symbol=symbol, size=7)
        for among, label, colour, symbol in kinds
        if len(rows := np.flatnonzero(among & shown))
    ]


def _target(objective: Objective, x: np.ndarray) -> list[Line]:
    if not isinstance(objective, Target):
        return []
    return [Line(x[[0, -1]], [objective.target] * 2, "target", RED, dashed=True, width=1.2)]


def _convergence(found: Findings, objective: Objective, number: int) -> Chart:
    best = found.optimum
    assert best
    name, leaders = objective.name, best.leaders[objective.name]
    count = np.arange(1, len(leaders) + 1)
    # Each leader holds until the next measurement, so the line goes in steps.
    x, rows = np.c_[count, count + 1][leaders >= 0].ravel() - 0.5, np.repeat(leaders[leaders >= 0], 2)
    mean, error = best.mean[name][rows], Z * best.sd[name][rows]
    marks = [
        Band(x, mean - error, mean + error, colour=ORANGE),
        *_target(objective, np.array([0.5, len(count) + 0.5])),
        Line(x, mean, "best so far (model)", ORANGE, width=2),
        *_readings(best.feasible, count, best.measured[name], "measured", True),
    ]
    caption = (
        f"The measured {name}, in the order of the measurements. The line is the model's estimate at the "
        "best point so far, and the band is its 95% interval."
    )
    scales = Scale("Measurement number"), Scale(outcome(found, name))
    return Chart(f"convergence-{number}", f"Convergence: {objective}", *scales, marks, caption)


def _front(found: Findings, first: Objective, second: Objective, number: int) -> Chart:
    best = found.optimum
    assert best
    (x, x_sd), (y, y_sd) = ((best.mean[o.name], best.sd[o.name]) for o in (first, second))
    rows, name = best.rows, "Pareto set" if best.is_pareto else "best for the weights"
    errors = {"x_error": Z * x_sd[rows], "y_error": Z * y_sd[rows]}
    marks = [
        *(Line(line.y, line.x, "target", RED, True, line.width) for line in _target(first, np.sort(y))),
        *_target(second, np.sort(x)),
        *_readings(best.feasible, x, y, "other points", ~np.isin(np.arange(len(x)), rows)),
        Dots(x[rows], y[rows], name, ORANGE, which=rows, symbol="diamond", size=10, **errors),
    ]
    caption = (
        f"The model's estimates of {second.name} and {first.name} at each measured point. The aims are to "
        f"{first} and to {second}. The bars are 95% intervals."
    )
    scales = (Scale(f"{outcome(found, o.name)}, model") for o in (first, second))
    return Chart(f"pareto-{number}", "The Pareto front", next(scales), next(scales), marks, caption)


def _cut(found: Findings, cut: Cut, number: int) -> Chart:
    best = found.optimum
    assert best
    objective, along, row = best.objectives[0], found.axes.index(cut.axis), best.rows[0]
    apart = np.delete(np.abs(found.x - found.x[row]) / [axis.span for axis in found.axes], along, axis=1)
    low, high = cut.mean - Z * cut.sd, cut.mean + Z * cut.sd
    height, allowed = 0.25 * (high.max() - low.min()), np.isfinite(cut.acquisition)
    floor = np.full(len(cut.x), low.min() - 1.1 * height)
    acquisition, x, name = floor + height * cut.acquisition, found.x[:, along], objective.name
    marks = [
        Band(cut.x[allowed], floor[allowed], acquisition[allowed], "acquisition", GREEN),
        Band(cut.x, low, high),
        *_target(objective, cut.x),
        Line(cut.x, cut.mean, "model"),
        *_readings(best.feasible, x, best.measured[name], "measured nearby", (apart <= NEAR).all(1)),
        Dots(x[[row]], best.mean[name][[row]], "best (model)", ORANGE, None, [row], "star", 14),
    ]
    through = (", through a Pareto point" if best.is_pareto else ", through the best point") * (
        len(found.axes) > 1
    )
    caption = (
        f"The model of {name} along {cut.axis.name}{through}, with its 95% interval. The acquisition "
        "function, on a scale of its own, shows where a further measurement would help most."
    )
    scales = Scale.of(cut.axis), Scale(outcome(found, name))
    return Chart(f"model-{number}", f"Along {cut.axis.name}{through}", *scales, marks, caption)
