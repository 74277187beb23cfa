"""The one transition that best explains a part of a series, and the posterior of its position."""

from copy import copy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .components import Curves, Groups, components, strays
from .evidence import COST, PROOF, WANDER, Drift, pace, scatter
from .shapes import Form, Shape

MIN_ROWS = 6  # a line and a step take three numbers, and the noise as many
SIDE = 3  # rows that stand for either side of a step
MAX_ROWS = 64  # of a part; more are averaged in groups
WIDEST = 0.4  # of the part: a wider step leaves too little of either side to tell it from a drift
ONSET_PACE = (
    0.75  # an onset's share of the evidence of pace: a change that is calm on both sides is likelier a step
)
BESIDE = 0.15  # of the part: so near to another transition, an onset or a much smaller step is its tail
ZOOMS = 3
CL=1
OP=[.75,.6]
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


class Fit(NamedTuple):
    shape: Shape
    evidence: float
    quantiles: tuple[float, ...] = ()  # of the position: at 2.5%, 50% and 97.5%
    detector: int = 0  # the first that shows it
    size: float = 0  # of the change, in units of the largest glitch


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
        self._open = np.array([first == 0, last == len(series.x)])
        self._paths, self._drifts = self._read(None)

    def _read(self, ends: list[slice] | None) -> tuple[list[np.ndarray], dict[int, Drift]]:
        x, groups = self.x, self._groups
        data = [components(x, curves, groups, ends) for curves in self._series.detectors]
        fixed, time = [shape(x) for shape in self._known], groups.mean(self._series.time)
        if np.ptp(np.sign(np.diff(time))):  # not one sweep, so what grows with time is no function of position
            fixed.append(time / np.ptp(time))
        fixed = fixed[: max(len(x) - MIN_ROWS, 0)]
        return [d.path for d in data], {i: Drift(x, groups.counts, d, fixed) for i, d in enumerate(data) if d.z.size}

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
        return max(
            (self._best(form, self._coarse(form, 1, len(self.x) - 2))[0] for form in forms),
            key=lambda fit: fit.evidence,
        )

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
            sizes = {i: drift.size(fit.shape(x)) for i, drift in self._drifts.items()}
            if fit.evidence and (shows := [i for i in sizes if sizes[i] > 1]):
                fits.append(fit._replace(detector=shows[0], size=max(sizes.values())))
                places.append(np.interp(points[:, 0], np.arange(len(x)), x))
                logs.append(log + np.log(np.diff(x)[points[:, 0].astype(int)]))
        if not fits:
            return None
        masses = [np.exp(log - max(map(np.max, logs))) for log in logs]
        order = np.argsort(np.concatenate(places))
        mass = np.concatenate(masses)[order]
        quantiles = np.interp([0.025, 0.5, 0.975], (np.cumsum(mass) - mass / 2) / mass.sum(), np.concatenate(places)[order])
        return fits[np.argmax([mass.sum() for mass in masses])]._replace(quantiles=tuple(quantiles.tolist()))

    def changing(self, least: float) -> tuple[float, float] | None:
        """Where most of the change lies, if there is more than `least` of it beyond the noise."""
        for path in self._paths:
            apart = np.linalg.norm(path[:, None] - path, axis=2)
            if apart.max() > least + 2 * WANDER * scatter(self.x, path):
                left = [
                    np.argmax(apart[end, ::way] > apart.max() / 10 + scatter(self.x, path))
                    for end, way in ((0, 1), (-1, -1))
                ]
                low, high = sorted([self.x[max(left[0] - 1, 0)], self.x[-max(left[1], 1)]])
                return float(low), float(high)
        return None

    def _zoom(self, form: Form, first: int, last: int, rival: float) -> tuple[Fit, np.ndarray, np.ndarray]:
        """Close in on the likely points. Gives the best fit, the last points, and the log of their shares."""
        widths = (
            [np.diff(self.x).min() / 10, WIDEST * self.span]
            if form.is_step
            else np.array([0.05, 3]) * self.span
        )
        limits = np.column_stack([[first, last], np.log(widths), [0, 1]])
        points = self._coarse(form, first, last)
        fit, evidence = self._best(form, points)
        margin = np.array([1.2, 1.5 if form.is_step else 5, 1])
        for zoom in range(ZOOMS):
            likely = points[
                evidence
                >= min(evidence.max() - 2 * COST, np.sort(evidence)[-6:][0] if zoom else 0.9 * evidence.max())
            ]
            box = np.clip([likely.min(0) - margin, likely.max(0) + margin], *limits)
            points, margin = box[0] + LATTICE * (box[1] - box[0]), (box[1] - box[0]) * [0.05, 0.1, 0.15]
            fit, evidence = self._best(form, points)
            if 1.25 * fit.evidence < rival - PROOF:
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
            cores, clear, possible = (at - half, at + half), shapes.width * CL, room > shapes.width / 3
        else:
            second = curve**2  # some things go with the square of an order parameter
            far = shapes.reaches(curve.max(0) * np.array([[0.5], [0.85]]))
            cores, clear = (np.minimum(at, far), np.maximum(at, far)), BESIDE * self.span
            gradual = np.abs(np.diff(curve, axis=0)).max(0) < 0.6 * curve.max(0)  # or else it is a step
            possible = gradual & (room > 0.05 * self.span) & (rows_beside >= 2)
        for shape in self._known:  # what bends right beside a transition is its tail
            possible &= np.abs(at - np.clip(shape.at, x[0], x[-1])) > clear
        evidence = sum(drift.evidence(curve, second * (rows_beside > 3)) for drift in self._drifts.values())
        quick = np.max([pace(x, self._groups.counts, path, *cores, self._open) for path in self._paths], axis=(0, 1))
        evidence = possible * (evidence + quick * (1 if form.is_step else np.interp(shapes.exponent, [0.5, 1], OP)))
        best = evidence.argmax()
        return Fit(
            Shape(form, *(float(value[best]) for value in shapes[1:])), float(evidence[best])
        ), evidence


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
    return np.unique(
        np.r_[np.searchsorted(total, np.linspace(0, total[-1], MAX_ROWS, endpoint=False)), len(x)]
    )
