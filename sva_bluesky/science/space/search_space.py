"""The positions that may be measured: within the constraints, the mask and any narrowed ranges."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...config.axis import Axis
from ...errors import UserError
from .constraints import parse
from .coordinates import Coordinates

JITTER = 0.005  # of the range: a readback this near counts as the same place
WALKERS = 1024
ROUNDS = 60
Function = Callable[[np.ndarray], np.ndarray]


def thinned(count: int, most: int) -> np.ndarray:
    """At most so many of `count` indices, evenly spread."""
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))


def lattice(ticks: Sequence[np.ndarray]) -> np.ndarray:
    """Every combination of the ticks, in a snake's order."""
    rows = ticks[0][:, None]
    for tick in ticks[1:]:
        rows = np.vstack(
            [np.insert(rows[:: (-1) ** i], rows.shape[1], t, axis=1) for i, t in enumerate(tick)]
        )
    return rows


def sobol(dim: int, count: int, seed: int) -> np.ndarray:
    from scipy.stats import qmc  # a slow import

    return qmc.Sobol(dim, rng=seed).random_base2(int(np.ceil(np.log2(count))))[:count]


class Space(Coordinates):
    def __init__(
        self,
        axes: Sequence[Axis],
        candidates: ArrayLike | None = None,
        mask: Callable[..., ArrayLike] | None = None,
        constraints: Sequence[str] = (),
    ) -> None:
        super().__init__(axes)
        self.mask = mask
        rules = parse(constraints, axes)
        self.constraints = [rule for rule in rules if set(rule.names) <= set(self.names)]
        self.on_outcomes = [rule for rule in rules if rule not in self.constraints]
        self.ranges: dict[str, tuple[float, float]] = {}
        self.limits = self._corners({})
        self.box = self.to_unit(self.limits)  # what is open, on the unit cube
        if candidates is not None:
            self._take_pool(candidates, self._permitted)
        elif loose := [r for r in self.constraints if r.is_equality and not self._stepped(r.names)]:
            raise UserError(
                f"{loose[0].text!r} leaves no room on continuous axes: leave one axis out, work it out"
                ' from the others, and bound their sum, as in "x + y <= 1"'
            )
        if self.partial and not len(self.cloud):
            causes = [f"the constraint {text!r}" for text in dict.fromkeys(r.text for r in self.constraints)]
            causes += ["the mask"] if mask else []
            raise UserError(f"no position within the axes' bounds is feasible under {' and '.join(causes)}")

    def _stepped(self, names: list[str]) -> bool:
        return all(axis.resolution for axis in self.axes if axis.name in names)

    @property
    def partial(self) -> bool:
        """Whether some positions within the axes' bounds are ruled out."""
        return bool(self.mask is not None or self.constraints or self.ranges)

    def _corners(self, ranges: Mapping[str, tuple[float, float]]) -> np.ndarray:
        """(2, d): the corners of what these ranges and the plain constraints leave."""
        box = np.array([self.low, self.high])
        for name, (low, high) in [*ranges.items(), *((r.names[0], r.bounds()) for r in self.constraints)]:
            ends = box[:, self.names.index(name)]
            ends[:] = max(ends[0], low), min(ends[1], high)
        return box

    def narrow(self, ranges: Mapping[str, Sequence[float]]) -> None:
        checked = {}
        for name, ends in ranges.items():
            axis = self.axis(name)
            if np.shape(ends) != (2,):
                raise UserError(f"the range of {name} must be (low, high), not {ends!r}")
            low, high = map(axis.number, ends)
            if high < low:
                raise UserError(f"the high end of {name} must be at least {low:g}, not {high:g}")
            if high < axis.low or low > axis.high:
                raise UserError(f"no position to measure lies within {low:g} to {high:g} on {axis}")
            checked[name] = max(low, axis.low), min(high, axis.high)
        before = self.ranges, self.box, self.cloud
        self.ranges, self.box = checked, self.to_unit(self._corners(checked))
        del self.cloud
        if not len(self.cloud):
            self.ranges, self.box, self.cloud = before
            raise UserError(f"no position to measure lies within {checked}")

    def spread(self, points: np.ndarray) -> np.ndarray:
        """Points of the unit cube, moved into the box that is open; those outside the cube go to its rim."""
        if (self.box == [[0], [1]]).all():
            return points
        return self.box[0] + np.clip(points, 0, 1) * (self.box[1] - self.box[0])

    def violation(self, position: Mapping[str, Any], passing: bool) -> str | None:
        try:
            numbers = self.numbers(position)
        except UserError as error:
            return str(error)
        for axis, number in zip(self.axes, numbers, strict=True):
            if not axis.low <= number <= axis.high:
                return (
                    f"{axis.name}: {number:g} is outside {axis.low:g} to {axis.high:g} {axis.units}".strip()
                )
            if axis.integer and number % 1:
                return f"{axis.name}: {number:g} is not a whole number"
        if text := self.broken(numbers):
            return f"it breaks the constraint {text}"
        return None if passing or self._unmasked(numbers[None])[0] else "it lies outside the mask"

    def broken(self, numbers: np.ndarray) -> str | None:
        """The text of a constraint that one position breaks."""
        values = dict(zip(self.names, numbers, strict=True))
        return next((rule.text for rule in self.constraints if not rule.holds(values, forgiving=True)), None)

    def inside(self, points: np.ndarray) -> np.ndarray:
        """Which snapped points the ranges, the constraints and the mask let through."""
        if not (self.ranges if self.pool is not None else self.partial) or not len(points):
            return np.ones(len(points), bool)
        positions = self.to_user(points)
        inside = self._permitted(positions)
        for name, (low, high) in self.ranges.items():
            along = positions[:, self.names.index(name)]
            inside = inside & (along >= low) & (along <= high)
        return inside

    def exists(self, positions: np.ndarray) -> np.ndarray:
        """Which positions, in the axes' units, are within the mask and among the candidates."""
        on_sample = self._permitted(positions)
        if self.pool is None or len(self.pool) < 2:
            return on_sample
        spacing = self._tree.query(self.pool, k=min(len(self.pool), 2 * self.dim + 1))[0][:, -1]
        apart, nearest = self._tree.query(self.to_unit(positions))
        return on_sample & (apart <= spacing[nearest])

    def nudged_inside(self, points: np.ndarray) -> np.ndarray:
        """Readbacks just over a limit become the nearest permitted point. Those far over become NaN."""
        points, outside = points.copy(), ~self._permitted(self.from_unit(points))
        for row in np.flatnonzero(outside | (np.abs(points - 0.5) > 0.5).any(1)):
            nudges = np.linspace(0, JITTER, 256)[:, None] * (2 * sobol(self.dim, 256, 0) - 1)
            near = np.clip(points[row] + nudges, *self.to_unit(self.limits))
            near = self.snap(near[np.abs(near - points[row]).max(1) <= JITTER])
            points[row] = next(iter(near[self._permitted(self.to_user(near))]), np.nan)
        return points

    def _permitted(self, positions: np.ndarray) -> np.ndarray:
        values = dict(zip(self.names, positions.T, strict=True))
        return np.all([self._unmasked(positions), *(rule.holds(values) for rule in self.constraints)], axis=0)

    def _shortfall(self, points: np.ndarray) -> np.ndarray:
        """How far snapped points are from meeting the constraints; 0 for those inside."""
        values = dict(zip(self.names, self.to_user(points).T, strict=True))
        short = sum(np.maximum(-rule.margin(values), 0) for rule in self.constraints)
        return np.where(self.inside(points), 0, short + 1e-300)

    def _unmasked(self, positions: np.ndarray) -> np.ndarray:
        if self.mask is None or not len(positions):
            return np.ones(len(positions), bool)
        try:
            return np.broadcast_to(np.asarray(self.mask(*positions.T), dtype=bool), len(positions))
        except (TypeError, ValueError) as error:
            raise UserError(
                f"mask must take one array per axis ({', '.join(self.names)}) and give an array of bools;"
                f" join conditions with & and |, not 'and' and 'or' ({error})"
            ) from error

    @cached_property
    def cloud(self) -> np.ndarray:
        """Legal points spread over the whole space, its edges included."""
        if self.pool is not None:
            return self.pool[self.inside(self.pool)]
        if (self.box[0] > self.box[1]).any():
            return self.box[:0]
        if self.dim <= 3:
            points = lattice([np.linspace(0, 1, {1: 3073, 2: 65, 3: 17}[self.dim])] * self.dim)
        else:
            points = 1.2 * sobol(self.dim, 4096, 0) - 0.1
        points = self.snap(self.spread(points))
        if self.inside(points).mean() < 0.1:  # a small region needs a closer look
            if self.constraints:
                points = walk_in(points, self._shortfall, lambda at: self.snap(np.clip(at, *self.box)))
            else:
                points = self.snap(self.spread(sobol(self.dim, 2**17, 0)))
        return np.unique(points[self.inside(points)], axis=0)


def walk_in(points: np.ndarray, shortfall: Function, snap: Function) -> np.ndarray:
    """Points spread over where the shortfall is 0, or none.

    This is subset simulation: keep the best fifth, let copies of them wander without getting worse than that
    fifth, and repeat.
    """
    rng = np.random.default_rng(0)
    points = rng.permutation(points)
    for _ in range(ROUNDS):
        short = shortfall(points)
        level = np.sort(short)[min(len(short), WALKERS) // 5]
        points = rng.choice(points[short <= level], WALKERS)
        for _ in range(8 if level else 40):
            stride = (rng.permutation(points) - rng.permutation(points)) * rng.random((WALKERS, 1)) ** 2
            moved = snap(points + stride)
            points = np.where((shortfall(moved) <= level)[:, None], moved, points)
        if not level:
            break
    return points[shortfall(points) == 0]
