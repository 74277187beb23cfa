"""The one transition that best explains a part of a series, and the posterior of its position."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .components import Curves, Groups, Reduced, components, standardised, strays, without_spikes
from .evidence import COST, PROOF, Drift, Pace, scatter
from .posterior import Cells, Posterior, onset_cells, step_cells, summed
from .shapes import Form, Shape

MIN_ROWS = 6  # a line and a step take three numbers, and the noise as many
SIDE = 3  # rows that stand for either side of a step
FEW_ROWS = 16  # in a shorter part most rows may bend, so the whole series gives the noise if that is less
MAX_ROWS = 64  # of a part; more are averaged in groups
WIDEST = 0.5  # of the part: a wider step leaves too little of either side to tell it from a drift
LEVELLING = (0.02, 3.0)  # of the part, for an onset: from nearly a step to a pure power law
# The share of the evidence of pace that an onset gets, by its exponent. One that starts as a straight line
# and then levels off cannot be told from a two-phase range, and is taken for that.
ONSET_PACE = {0.5: 0.8, 1.0: 0.6}
BESIDE = 0.15  # of the part: so near to another transition, an onset or a much weaker step is its tail
LEAST_TRUST = 1 / 3  # of the evidence, in the posterior of a transition that only its pace proves
BRIGHTER = 0.15  # less change of brightness alone may be absorption, or a peak that leaves the range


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
        return cls(x[keep], repeats.mean(order)[keep], [without_spikes(c.rows(keep)) for c in detectors])

    @cached_property
    def noise(self) -> list[float]:
        """Each detector's, over the whole series."""
        groups = Groups(_edges(self.x, None))
        x = groups.mean(self.x)
        return [scatter(x, components(x, curves, groups).path, groups.counts) for curves in self.detectors]

    def brightness(self) -> "Series | None":
        """The first detector's, if it follows position and not time, which one sweep cannot show."""
        if self.detectors[0].q is None:
            return None
        y = self.detectors[0].y
        level = np.einsum("ij,j->i", y, standardised(y.mean(0, float)))
        by_position, by_time = (np.sum(np.diff(v) ** 2) for v in (level, level[np.argsort(self.time)]))
        if by_position >= by_time / 2 or np.ptp(level) < BRIGHTER * level.mean():
            return None
        return Series(self.x, self.time, [Curves(level[:, None], None)])


class Fit(NamedTuple):
    shape: Shape
    evidence: float
    posterior: Posterior | None = None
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
        if len(self.x) < FEW_ROWS:
            noise = np.maximum(np.minimum(noise, series.noise), [data.white for data in reduced]).tolist()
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
        if shape.form.is_step:
            ends = shape.at + shape.width * np.array([-1, 1])
        else:
            ends = np.sort([shape.at, shape.reaches(0.9 * shape(self.x).max())])
        a, b = np.searchsorted(self.x, ends).clip(1, len(self.x) - 1)
        part = copy(self)
        part._drifts = self._read([slice(max(a - SIDE, 0), a), slice(b, b + SIDE)])[1]
        return part

    def scan(self) -> Fit | None:
        """The best of a few shapes in every gap."""
        if not self._drifts:
            return None
        tried = map(self._coarse, (Form.SIGMOID, Form.ABOVE, Form.BELOW))
        return strongest(_best(shapes, self._evidence(shapes)) for shapes in tried)

    def refine(self, near: Shape) -> Fit | None:
        """The best of all shapes near this one. The posterior is summed over every form, width and bend."""
        if not self._drifts:
            return None
        x, reach = self.x, max(near.width * near.form.is_step, self.span / 12)
        first, last = np.searchsorted(x, [near.at - reach, near.at + reach]) + np.array([-2, 1])
        window = x[np.clip(first, 1, len(x) - 3) : np.clip(last, 2, len(x) - 2) + 1]
        found: list[tuple[Fit, Cells]] = []
        levelling = self.span * np.array(LEVELLING)
        for form in Form:
            start = step_cells(window, WIDEST * self.span) if form.is_step else onset_cells(window, levelling)
            rival = max((fit.evidence for fit, _ in found), default=0)
            cells = Cells.refined(form, start, self._evidence, hopeless=(rival - PROOF) / 1.5)
            fit = _best(cells.shapes, cells.values)
            across = max(fit.shape.width, np.interp(fit.shape.at, x, np.gradient(x))) * form.is_step
            shows = [i for i, drift in self._drifts.items() if drift.size(fit.shape(x), across) > 1]
            if not shows and form.is_step:  # a rough drift may absorb a step whose pace alone is full proof
                core = fit.shape.at + fit.shape.width * np.array([[-0.7], [0.7]])
                shows = [i for i, pace in enumerate(self.paces) if pace.evidence(*core)[0] >= 2 * PROOF]
            if fit.evidence and shows:
                found.append((fit._replace(detector=shows[0]), cells))
        if not found:
            return None
        # Pace shows that there is a change, but is a poor guide to its middle.
        top = strongest(fit for fit, _ in found)
        fitted = self._fitted(top.shape._replace(at=np.array([top.shape.at])))[0]
        trust = np.clip(fitted / (2 * PROOF), LEAST_TRUST, 1)
        best, shape, evidence, posterior = summed([cells for _, cells in found], window, trust)
        return Fit(shape, evidence, posterior, found[best][0].detector)

    def _coarse(self, form: Form) -> Shape:
        middles, gaps = (self.x[1:-2] + self.x[2:-1]) / 2, np.diff(self.x)[1:-1]
        if form.is_step:
            kinds = [(gaps / 3 * (3 * WIDEST * self.span / gaps) ** i, 0.5) for i in np.linspace(0, 1, 5)]
        else:  # a kink, a power law, and one that soon levels off
            kinds = [(width * self.span, bend) for width, bend in ((3, 0.9), (3, 0.5), (0.2, 0.4))]
        return Shape(form, *np.hstack([np.broadcast_arrays(middles, *kind) for kind in kinds]))

    def _fitted(self, shapes: Shape) -> np.ndarray:
        """The evidence from the fit alone."""
        x, curve = self.x, shapes(self.x[:, None])
        # Two phases drift differently, and some things go with the square of an order parameter.
        second = curve * (x[:, None] - shapes.at) / self.span if shapes.form.is_step else curve**2
        second *= (x[SIDE] < shapes.at) & (shapes.at < x[-1 - SIDE])
        return np.sum([drift.evidence(curve, second) for drift in self._drifts.values()], axis=0)

    def _evidence(self, shapes: Shape) -> np.ndarray:
        x, form, at = self.x, shapes.form, shapes.at
        room = np.minimum(at - x[0], x[-1] - at)
        if form.is_step:
            half = shapes.width * np.array([[0.5], [0.7]])
            cores, clear = (at - half, at + half), shapes.width
            # The wider a step, the more of its sides must be seen to tell it from a wave.
            possible = room > shapes.width * np.maximum(shapes.width / (WIDEST * self.span), 1 / 3)
        else:
            curve = shapes(x[:, None])
            far = shapes.reaches(curve.max(0) * np.array([[0.5], [0.85]]))
            cores, clear = (np.minimum(at, far), np.maximum(at, far)), BESIDE * self.span
            gradual = np.abs(np.diff(curve, axis=0)).max(0) < 0.6 * curve.max(0)  # or else it is a step
            gradual &= np.sum((curve > 0) & (curve < 0.95 * curve.max(0)), axis=0) >= SIDE
            possible = gradual & (room > BESIDE / 3 * self.span) & (x[2] <= at) & (at <= x[-3])
        for shape in self._known:  # what bends right beside a transition is its tail
            possible &= np.abs(at - np.clip(shape.at, x[0], x[-1])) > clear
        quick = np.max([pace.evidence(*cores) for pace in self.paces], axis=(0, 1))
        share = 1 if form.is_step else np.interp(shapes.exponent, list(ONSET_PACE), list(ONSET_PACE.values()))
        # Near an end, a drift may well bend as an onset does.
        doubt = 0 if form.is_step else COST * (room < BESIDE * self.span)
        return possible * np.maximum(self._fitted(shapes) + share * quick - doubt, 0)


def _best(shapes: Shape, evidence: np.ndarray) -> Fit:
    best = evidence.argmax()
    return Fit(Shape(shapes.form, *(float(value[best]) for value in shapes[1:])), float(evidence[best]))


def strongest(fits: Iterable[Fit | None]) -> Fit:
    return max(filter(None, fits), key=lambda fit: fit.evidence)


def _edges(x: np.ndarray, focus: Shape | None) -> np.ndarray:
    """Of at most MAX_ROWS groups. Sparse rows are averaged less, as are those near `focus`."""
    if len(x) <= MAX_ROWS:
        return np.arange(len(x) + 1)
    claims = [np.ones(len(x) - 1), np.diff(x)]  # of each gap, to lie between two groups
    if focus:
        inside = np.sum(np.abs(x - focus.at) < focus.width / 2) * focus.form.is_step
        claims += [1 / (np.abs(np.arange(1, len(x)) - np.searchsorted(x, focus.at)) + inside + 3)] * 2
    claim = np.sum([each / each.sum() for each in claims], axis=0)
    for _ in range(5):  # a gap holds one edge at most, and leaves the rest of its claim to the others
        claim = np.minimum(claim * (MAX_ROWS - 1) / claim.sum(), 1)
    return np.r_[0, 1 + np.flatnonzero(np.diff(np.floor(np.r_[0, np.cumsum(claim)] + 0.5))), len(x)]
