"""On one axis: the transitions that the model of a series finds, and the change that it leaves unplaced."""

from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...config.axis import Axis
from ..series.changes import Change, How, changes
from ..series.components import ODDNESS
from ..series.fitting import MIN_ROWS, Fit, Part, Series
from ..series.search import rows_between, search
from ..signal.denoising import Signal, min_points

MIN_POINTS = min_points(1)
STRAIGHT = 0.7  # an onset with a larger exponent is a kink, if its peaks only shift
MUCH = 0.15  # of a pattern: a change so large is reported even if it is no transition


class Kind(StrEnum):
    """The kind of a transition. Each kind is equal to its name as a text, such as "step"."""

    STEP = "step"
    """One phase replaces another, at once or over a range."""
    CONTINUOUS = "continuous"
    """A change grows from nothing."""
    KINK = "kink"
    """Only the rate of change changes."""


@dataclass(frozen=True)
class Transition:
    """A phase transition along one axis. Positions and widths are in the units of the axis."""

    position: float
    """The half-way point of a step, the start of a continuous change, or the corner of a kink."""
    uncertainty: float
    """Half of the 95% interval of `position`."""
    width: float
    """The distance from 10% to 90% of the change."""
    strength: float
    """The size of the change, as a share of the spread of all patterns."""
    branch: str | None = None
    """"up" or "down" if the two directions differ, and always with approach="both". Otherwise None."""
    kind: Kind = Kind.STEP
    """"step", "continuous" or "kink". See `Kind`."""
    start: float | None = None
    """Where 2% of a step is done, within the measured range. None for the other kinds."""
    finish: float | None = None
    """Where 98% of a step is done, within the measured range. None for the other kinds."""
    changes: tuple[Change, ...] = ()
    """Up to four peaks of the first detector that change, the clearest first. See `Change`."""
    reversible: bool | None = None
    """Whether the sample changed back. None if the campaign did not see that."""
    sample: str | bool | int | float | None = None
    """With several samples, the label of the sample."""


@dataclass(frozen=True)
class Unplaced:
    """A part of the axis where the patterns change much, but no transition can be placed."""

    start: float
    """The low end of that part."""
    finish: float
    """The high end of that part."""
    branch: str | None = None
    """"up" or "down", with approach="both"."""


@dataclass(frozen=True)
class Gap:
    """The hysteresis of one transition."""

    up: float
    """The position on the way up."""
    down: float
    """The position on the way down."""
    gap: float
    """`up` minus `down`."""
    uncertainty: float
    """The sum of the two uncertainties. A step between two points has no Gaussian error."""


def in_units(found: list[Transition], axis: Axis, branch: str | None = None) -> list[Transition]:
    def place(share: float | None) -> float | None:
        return None if share is None else axis.low + share * axis.span

    return [
        replace(
            t,
            position=axis.low + t.position * axis.span,
            uncertainty=t.uncertainty * axis.span,
            width=t.width * axis.span,
            branch=branch,
            start=place(t.start),
            finish=place(t.finish),
        )
        for t in found
    ]


def along_axis(signal: Signal) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions in ascending order, and the mean signal at each."""
    x, group, repeats = np.unique(signal.x[:, 0], return_inverse=True, return_counts=True)
    z = np.zeros((len(x), signal.z.shape[1]))
    np.add.at(z, group, signal.z / repeats[group, None])
    return x, z


class Fitted(NamedTuple):
    series: Series | None
    fits: list[Fit]


@lru_cache(maxsize=4)  # one per branch and mode: the stopping rule, the strategy and the answers all ask
def fitted(signal: Signal) -> Fitted:
    return _fit(signal, None)


def _fit(signal: Signal, count: int | None) -> Fitted:
    """The model of the first `count` measurements, or of all."""
    x, rows = signal.x[:count, 0], signal.rows[:count]
    if len(np.unique(x)) < MIN_POINTS:
        return Fitted(None, [])
    series = Series.of(x, [curves(rows) for curves in signal.detectors])
    fits = search(series)
    if not fits and (brightness := series.brightness()) and (steps := search(brightness)):
        return Fitted(brightness, steps)
    return Fitted(series, fits)


def interval(x: np.ndarray, fit: Fit) -> tuple[float, float]:
    """The position, and half of its 95% interval."""
    assert fit.posterior
    mean, low, high, width, trust = fit.posterior
    mean += (1 - trust) * ((low + high) / 2 - mean)  # where no shape fits well, only the range is believed
    gap = x[np.searchsorted(x, mean).clip(1, len(x) - 1) + np.array([-1, 0])]
    error = max(mean - low, high - mean)
    if not fit.shape.form.is_step:
        return mean, float(np.hypot(error, np.ptp(gap) / 4))
    if (
        gap[0] <= low < high <= gap[1] and high - low > np.ptp(gap) / 2 > width / 2
    ):  # no point lies on its slope
        return float(gap.mean()), float(np.ptp(gap) / 2)
    # The tails of a real step may be unlike any form's, and its two sides may have had unlike flux.
    return mean, float(np.hypot(error, max(2.5 * ODDNESS, (1 - trust) ** 2) * width))


def early_intervals(signal: Signal, count: int) -> list[tuple[float, float, bool]]:
    """From the first `count` measurements: each transition's interval, and whether it is a step."""
    series, fits = _fit(signal, count)
    return [(*interval(series.x, fit), fit.shape.form.is_step) for fit in fits if series]


@lru_cache(maxsize=4)
def on_unit_axis(signal: Signal) -> tuple[Transition, ...]:
    series, fits = fitted(signal)
    if not series:
        return ()
    (x, z), padded, found = along_axis(signal), [None, *fits, None], []
    for left, fit, right in zip(padded, fits, padded[2:], strict=False):
        shape, rows = fit.shape, slice(*rows_between(series.x, left, right))
        position, uncertainty = interval(series.x, fit)
        # Only the first detector's abscissa is the campaign's.
        what = changes(series.x, series.detectors[0], shape, rows) if fit.detector == 0 else ()
        start = finish = None
        if shape.form.is_step:
            assert fit.posterior
            shape = shape._replace(width=fit.posterior.width)
            kind, core = Kind.STEP, shape.between(0.1, 0.9)
            start, finish = (shape.between(0.02, 0.98) + position - shape.at).clip(x[0], x[-1]).tolist()
            after = np.searchsorted(x, [start, finish]) - np.array([1, 0])
        else:
            shifts = 2 * sum(change.how is How.SHIFTS for change in what) >= len(what)
            kind = Kind.KINK if shifts and shape.exponent > STRAIGHT else Kind.CONTINUOUS
            core = np.sort(shape.reaches(shape(series.x[rows]).max(initial=0) * np.array([0.1, 0.9])))
            after = np.searchsorted(x, [min(position, core[0]), max(position, core[1])]) - np.array([1, 0])
        strength = float(np.linalg.norm(np.diff(z[after.clip(0, len(x) - 1)], axis=0)))
        found.append(
            Transition(position, uncertainty, float(np.ptp(core)), strength, None, kind, start, finish, what)
        )
    return tuple(found)


def unplaced(signal: Signal, axis: Axis, branch: str | None) -> list[Unplaced]:
    """Between the transitions, but not where an onset's own change goes on."""
    series, fits = fitted(signal)
    if not series:
        return []
    found = []
    for left, right in pairwise([None, *fits, None]):
        first, last = rows_between(series.x, left, right)
        onsets = [fit.shape for fit in (left, right) if fit and not fit.shape.form.is_step]
        if last - first >= MIN_ROWS and not any(shape(series.x[first:last]).any() for shape in onsets):
            ends = [end for pace in Part(series, first, last).paces for end in pace.changing(MUCH) or ()]
            if ends:
                found.append(
                    Unplaced(axis.low + min(ends) * axis.span, axis.low + max(ends) * axis.span, branch)
                )
    return found


def pair_branches(found: list[Transition]) -> list[Gap]:
    """Match each transition on the way up with the nearest on the way down."""
    up, down = ([t for t in found if t.branch == branch] for branch in ("up", "down"))
    apart = np.subtract.outer([t.position for t in up], [t.position for t in down])
    pairs = [(up[i], down[j]) for i, j in zip(*linear_sum_assignment(apart**2), strict=True)]
    return [
        Gap(a.position, b.position, a.position - b.position, a.uncertainty + b.uncertainty) for a, b in pairs
    ]
