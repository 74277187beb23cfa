"""The one transition that best explains a part of a series, and the posterior of its position."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .components import Curves, Groups, Reduced, components, standardised, strays
from .evidence import COST, PROOF, Drift, Pace, scatter
from .shapes import Form, Shape

MIN_ROWS = 6  # a line and a step take three numbers, and the noise as many
SIDE = 3  # rows that stand for either side of a step
FEW_ROWS = 16  # in a shorter part most rows may bend, so the whole series gives the noise if that is less
MAX_ROWS = 64  # of a part; more are averaged in groups
WIDEST = 0.5  # of the part: a wider step leaves too little of either side to tell it from a drift
LEVELLING = (0.05, 3.0)  # of the part, for an onset: from nearly a step to a pure power law
# The share of the evidence of pace that an onset gets, by its exponent. One that starts as a straight line
# and then levels off cannot be told from a two-phase range, and is taken for that.
ONSET_PACE = {0.5: 0.8, 1.0: 0.6}
BESIDE = 0.15  # of the part: so near to another transition, an onset or a much weaker step is its tail
BRIGHTER = 0.15  # less change of brightness alone may be absorption, or a peak that leaves the range
ZOOMS = 3  # each makes the box about five times smaller, which ends below any interval
# Points that fill a cube evenly: Roberts' sequence, from the root of x⁴ = x + 1.
LATTICE = (0.5 + np.arange(128)[:, None] / 1.2207440846 ** np.arange(1, 4)) % 1


@dataclass(frozen=True, eq=False)
class Series:
    x: np.ndarray  # ascending, and all different
    time: np.ndarray  # when each was measured, in any unit
    detectors: list[Curves]

    @classmethod
    def of(cls, x: np.ndarray, detectors: list[Curves]) -> "Series":
        """From rows in the order measured. Repeats are averaged, and stray frames left out."""
        order = np.argsort(x, kind="stable")
        repeats = Groups(np.flatnonzero(np.diff(x[order], prepend=-np.inf, append=np.inf) > 1e-9))
        x, detectors = repeats.mean(x[order]), [curves.rows(order).averaged(repeats) for curves in detectors]
        keep = ~np.any([strays(x, curves) for curves in detectors], axis=0)
        return cls(x[keep], repeats.mean(order)[keep], [curves.rows(keep) for curves in detectors])

    @cached_property
    def noise(self) -> list[float]:
        """Each detector's, over the whole series."""
        groups = Groups(_edges(self.x, None))
        x = groups.mean(self.x)
        return [scatter(x, components(x, curves, groups).path) for curves in self.detectors]

    def brightness(self) -> "Series | None":
        """The first detector's, if it follows position and not time, which one sweep cannot show."""
        if self.detectors[0].q is None:
            return None
        y = self.detectors[0].y
        level = y @ standardised(y.mean(0))
        by_position, by_time = (np.sum(np.diff(v) ** 2) for v in (level, level[np.argsort(self.time)]))
        if by_position >= by_time / 2 or np.ptp(level) < BRIGHTER * level.mean():
            return None
        return Series(self.x, self.time, [Curves(level[:, None], None)])


class Fit(NamedTuple):
    shape: Shape
    evidence: float
    quantiles: tuple[float, ...] = ()  # of the position: at 2.5%, 50% and 97.5%
    detector: int = 0  # the first that shows it


class Part:
    """Rows `first` to `last`. The tails of the `known` transitions just beyond them are allowed for.

    Rows are averaged less near `focus`.
    """

    def __init__(
        self, series: Series, first: int, last: int, known: tuple[Shape, ...] = (), focus: Shape | None = None
    ) -> None:
        self._series, self._known = series, known
        self._groups = Groups(first + _edges(series.x[first:last], focus))
        self.x = self._groups.mean(series.x)
        self.span = self.x[-1] - self.x[0]
        reduced, self._drifts = self._read(None)
        ends = np.array([first == 0, last == len(series.x)])
        noise = [scatter(self.x, data.path) for data in reduced]
        if len(self.x) < FEW_ROWS and len(series.x) <= MAX_ROWS:
            noise = np.minimum(noise, series.noise).tolist()
        counts = self._groups.counts
        self.paces = [Pace(self.x, counts, data, ends, own) for data, own in zip(reduced, noise, strict=True)]

    def _read(self, ends: list[slice] | None) -> tuple[list[Reduced], dict[int, Drift]]:
        """Each detector's components, and the drift of those in which anything varies."""
        x, groups = self.x, self._groups
        reduced = [components(x, curves, groups, ends) for curves in self._series.detectors]
        fixed, time = [shape(x) for shape in self._known], groups.mean(self._series.time)
        # Unless this is one sweep, a background that grows with time is no function of position.
        if np.ptp(np.sign(np.diff(time))):
            fixed.append(time / np.ptp(time))
        fixed = fixed[: max(len(x) - MIN_ROWS, 0)]
        return reduced, {i: Drift(x, groups.counts, d, fixed) for i, d in enumerate(reduced) if d.z.size}

    def mixed(self, shape: Shape) -> "Part":
        """The same rows, read as one phase that replaces another at `shape`."""
        ends = shape.at + shape.width * shape.form.is_step * np.array([-1, 1])
        a, b = np.searchsorted(self.x, ends).clip(1, len(self.x) - 1)
        part = copy(self)
        part._drifts = self._read([slice(max(a - SIDE, 0), a), slice(b, b + SIDE)])[1]
        return part

    def scan(self) -> Fit | None:
        """The best of a few shapes in every gap."""
        if not self._drifts:
            return None
        forms = (Form.SIGMOID, Form.ABOVE, Form.BELOW)
        return strongest(self._best(form, self._coarse(form, 1, len(self.x) - 2))[0] for form in forms)

    def refine(self, near: Shape) -> Fit | None:
        """The best of all shapes near this one. The posterior is summed over every form, width and bend."""
        if not self._drifts:
            return None
        x, reach = self.x, max(near.width * near.form.is_step, self.span / 12)
        first, last = np.searchsorted(x, [near.at - reach, near.at + reach]) + np.array([-2, 1])
        first, last = np.clip(first, 1, len(x) - 3), np.clip(last, 2, len(x) - 2)
        fits: list[Fit] = []
        places, logs = [], []
        for form in Form:
            fit, points, log = self._zoom(form, first, last, max((fit.evidence for fit in fits), default=0))
            shows = [i for i, drift in self._drifts.items() if drift.size(fit.shape(x)) > 1]
            if not shows and form.is_step:  # a rough drift may absorb a step whose pace alone is full proof
                core = fit.shape.at + fit.shape.width * np.array([[-0.7], [0.7]])
                shows = [i for i, pace in enumerate(self.paces) if pace.evidence(*core)[0] >= 2 * PROOF]
            if fit.evidence and shows:
                fits.append(fit._replace(detector=shows[0]))
                places.append(np.interp(points[:, 0], np.arange(len(x)), x))
                logs.append(log + np.log(np.diff(x)[points[:, 0].astype(int)]))
        if not fits:
            return None
        masses = [np.exp(log - max(map(np.max, logs))) for log in logs]
        best = fits[np.argmax([mass.sum() for mass in masses])]
        order = np.argsort(place := np.concatenate(places))
        mass = np.concatenate(masses)[order]
        quantiles = np.interp([0.025, 0.5, 0.975], (np.cumsum(mass) - mass / 2) / mass.sum(), place[order])
        return best._replace(quantiles=tuple(quantiles.tolist()))

    def _zoom(self, form: Form, first: int, last: int, rival: float) -> tuple[Fit, np.ndarray, np.ndarray]:
        """Close in on the likely points. Gives the best fit, the last points, and the log of their shares."""
        widths = (np.diff(self.x).min() / self.span / 10, WIDEST) if form.is_step else LEVELLING
        limits = np.column_stack([[first, last], np.log(self.span * np.array(widths)), [0, 1]])
        points = self._coarse(form, first, last)
        fit, evidence = self._best(form, points)
        # The first box reaches to the next coarse points, and keeps those that a coarse shape wrongs.
        margin, least = np.array([1.2, 1.5 if form.is_step else 5, 1]), 0.9 * fit.evidence
        for _ in range(ZOOMS):
            likely = points[evidence >= min(fit.evidence - 2 * COST, least)]
            box = np.clip([likely.min(0) - margin, likely.max(0) + margin], *limits)
            points, margin = box[0] + LATTICE * (box[1] - box[0]), (box[1] - box[0]) * [0.05, 0.1, 0.15]
            fit, evidence = self._best(form, points)
            least = np.sort(evidence)[-6]  # enough points to span a box
            if 1.25 * fit.evidence < rival - PROOF:  # this form cannot catch up
                break
        return fit, points, evidence + np.log(np.ptp(box, axis=0) / np.ptp(limits, axis=0) + 1e-300).sum()

    def _coarse(self, form: Form, first: int, last: int) -> np.ndarray:
        """Points are a position, counted in rows; the logarithm of a width; and a bend."""
        middles = np.arange(first + 0.5, last)
        if form.is_step:
            sharp = np.log(np.diff(self.x)[first:last] / 3)
            kinds = [
                (sharp + share * (np.log(WIDEST * self.span) - sharp), 0.5) for share in np.linspace(0, 1, 5)
            ]
        else:  # a kink, a power law, and one that soon levels off
            kinds = [(np.log(width * self.span), bend) for width, bend in ((3, 0.9), (3, 0.5), (0.2, 0.4))]
        return np.vstack([np.column_stack(np.broadcast_arrays(middles, *kind)) for kind in kinds])

    def _best(self, form: Form, points: np.ndarray) -> tuple[Fit, np.ndarray]:
        x, rows = self.x, points[:, 0]
        shapes = Shape(form, np.interp(rows, np.arange(len(x)), x), np.exp(points[:, 1]), points[:, 2])
        curve, at = shapes(x[:, None]), shapes.at
        rows_beside, room = np.minimum(rows, len(x) - 1 - rows), np.minimum(at - x[0], x[-1] - at)
        if form.is_step:
            second = curve * (x[:, None] - at) / self.span  # the two phases drift differently
            half = shapes.width * np.array([[0.5], [0.7]])
            cores, clear = (at - half, at + half), shapes.width
            # The wider a step, the more of its sides must be seen to tell it from a wave.
            possible = room > shapes.width * np.maximum(shapes.width / (WIDEST * self.span), 1 / 3)
        else:
            second = curve**2  # some things go with the square of an order parameter
            far = shapes.reaches(curve.max(0) * np.array([[0.5], [0.85]]))
            cores, clear = (np.minimum(at, far), np.maximum(at, far)), BESIDE * self.span
            gradual = np.abs(np.diff(curve, axis=0)).max(0) < 0.6 * curve.max(0)  # or else it is a step
            possible = gradual & (room > LEVELLING[0] * self.span) & (rows_beside >= 2)
        for shape in self._known:  # what bends right beside a transition is its tail
            possible &= np.abs(at - np.clip(shape.at, x[0], x[-1])) > clear
        evidence = sum(
            drift.evidence(curve, second * (rows_beside > SIDE)) for drift in self._drifts.values()
        )
        quick = np.max([pace.evidence(*cores) for pace in self.paces], axis=(0, 1))
        share = 1 if form.is_step else np.interp(shapes.exponent, list(ONSET_PACE), list(ONSET_PACE.values()))
        evidence = possible * (evidence + share * quick)
        best = evidence.argmax()
        shape = Shape(form, *(float(value[best]) for value in shapes[1:]))
        return Fit(shape, float(evidence[best])), evidence


def strongest(fits: Iterable[Fit | None]) -> Fit:
    return max(filter(None, fits), key=lambda fit: fit.evidence)


def _edges(x: np.ndarray, focus: Shape | None) -> np.ndarray:
    """Of at most MAX_ROWS groups. With a focus, half of them go by nearness to it."""
    if len(x) <= MAX_ROWS:
        return np.arange(len(x) + 1)
    density = np.ones(len(x))
    if focus:
        inside = np.sum(np.abs(x - focus.at) < focus.width / 2) * focus.form.is_step
        near = 1 / (np.abs(np.arange(len(x)) - np.searchsorted(x, focus.at)) + inside + 3)
        density += near / near.mean()
    total = np.cumsum(density)
    starts = np.searchsorted(total, np.linspace(0, total[-1], MAX_ROWS, endpoint=False))
    return np.unique(np.r_[starts, len(x)])
