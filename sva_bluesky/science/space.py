"""The positions that exist. Strategies see them on the unit cube, so units change no choice."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .axes import Axis, check_number
from .constraints import parse
from .feasible import walk_in

MAX_AXES = 20
MAX_CANDIDATES = 1_000_000
JITTER = 0.005  # of the range: how far a readback may stray
FINEST = 1e-6  # of the range, on an axis with no resolution of its own


def tidy(values: np.ndarray) -> np.ndarray:
    """Round off the last bits, which differ between units and would break ties differently."""
    return np.round(values * 2.0**36) / 2.0**36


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


class Space:
    def __init__(
        self,
        axes: Sequence[Axis],
        candidates: ArrayLike | None = None,
        mask: Callable[..., ArrayLike] | None = None,
        constraints: Sequence[str] = (),
    ) -> None:
        if not isinstance(axes, Sequence) or not all(isinstance(axis, Axis) for axis in axes):
            raise ValueError("axes must be a list of Axis, such as [Axis('T', 150, 445)]")
        if not 1 <= len(axes) <= MAX_AXES:
            raise ValueError(f"a campaign needs 1 to {MAX_AXES} axes, not {len(axes)}")
        self.axes, self.dim = tuple(axes), len(axes)
        self.names = [axis.name for axis in axes]
        if len(set(self.names)) < self.dim:
            raise ValueError(f"axis names must differ: {self.names}")
        if mask is not None and not callable(mask):
            raise ValueError("mask must be a function of the axes, such as lambda x, y: x**2 + y**2 <= 25")
        self.low = np.array([axis.low for axis in axes])
        self.high = np.array([axis.high for axis in axes])
        self.span = self.high - self.low
        self.step = np.array([(axis.resolution or 0) / axis.span for axis in axes])
        self.fineness = np.maximum(self.step, FINEST)
        self.mask = mask
        rules = parse(constraints, axes)
        self.constraints = [rule for rule in rules if set(rule.names) <= set(self.names)]
        self.on_outcomes = [rule for rule in rules if rule not in self.constraints]
        self.ranges: dict[str, tuple[float, float]] = {}
        self.limits = self._corners({})
        self.box = self.to_unit(self.limits)  # what is open, on the unit cube
        self.pool: np.ndarray | None = None
        if candidates is not None:
            self._take_pool(candidates)
        elif loose := [r for r in self.constraints if r.is_equality and not self._stepped(r.names)]:
            raise ValueError(
                f"{loose[0].text!r} leaves no room on continuous axes: leave one axis out, work it out"
                ' from the others, and bound their sum, as in "x + y <= 1"'
            )
        if self.partial and not len(self.cloud):
            raise ValueError(f"no position to measure is left by {self._restrictions()}")

    def _stepped(self, names: list[str]) -> bool:
        return all(axis.resolution for axis in self.axes if axis.name in names)

    def _restrictions(self) -> str:
        texts = dict.fromkeys(f"the constraint {rule.text!r}" for rule in self.constraints)
        return (
            " and ".join([*texts, *["the mask"] * (self.mask is not None)]) or "the axes' steps or candidates"
        )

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
                raise ValueError(f"the range of {name} must be (low, high), not {ends!r}")
            low = check_number(
                f"the low end of {name}", ends[0] if not axis.choices else axis.number(ends[0])
            )
            high = axis.number(ends[1])
            checked[name] = low, check_number(f"the high end of {name}", high, least=low)
        before = self.ranges, self.box, self.cloud
        self.ranges, self.box = checked, self.to_unit(self._corners(checked))
        del self.cloud
        if not len(self.cloud):
            self.ranges, self.box, self.cloud = before
            raise ValueError(f"no position to measure lies within {checked}")

    def spread(self, points: np.ndarray) -> np.ndarray:
        """Points of the unit cube, moved into the box that is open; those outside the cube go to its rim."""
        if (self.box == [[0], [1]]).all():
            return points
        return self.box[0] + np.clip(points, 0, 1) * (self.box[1] - self.box[0])

    def axis(self, name: str) -> Axis:
        if name not in self.names:
            raise ValueError(f"no axis is named {name!r}; the axes are {self.names}")
        return self.axes[self.names.index(name)]

    def numbers(self, position: Mapping[str, Any]) -> np.ndarray:
        if missing := [name for name in self.names if name not in position]:
            raise ValueError(f"a point lacks {missing[0]!r}: it has only {list(position)}")
        return np.array([axis.number(position[axis.name]) for axis in self.axes])

    def partly(self, position: Mapping[str, Any], otherwise: np.ndarray) -> np.ndarray:
        """On the unit cube, a position that need not name every axis."""
        numbers = {name: self.axis(name).number(value) for name, value in position.items()}
        given = np.array([numbers.get(name, np.nan) for name in self.names])
        return np.where(np.isnan(given), otherwise, self.to_unit(given))

    def named(self, numbers: np.ndarray) -> dict[str, Any]:
        return {axis.name: axis.value(number) for axis, number in zip(self.axes, numbers, strict=True)}

    def violation(self, position: Mapping[str, Any], passing: bool) -> str | None:
        try:
            numbers = self.numbers(position)
        except ValueError as error:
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

    def _take_pool(self, candidates: ArrayLike) -> None:
        rows = np.asarray(candidates, dtype=float)
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != self.dim or not 0 < len(rows) <= MAX_CANDIDATES:
            raise ValueError(f"candidates must be 1 to {MAX_CANDIDATES} rows of {self.dim}, not {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError("candidates must be finite numbers")
        rows = np.unique(rows[(np.abs(self.to_unit(rows) - 0.5) <= 0.5 + FINEST).all(1)], axis=0)
        rows = np.clip(rows, self.low, self.high)
        self._rows = rows[self._permitted(rows)]
        if not len(self._rows):
            raise ValueError("no candidate lies within the axes' bounds, the constraints and the mask")
        self.pool = self.to_unit(self._rows)
        self._tree = KDTree(self.pool)

    def to_unit(self, positions: np.ndarray) -> np.ndarray:
        return tidy((positions - self.low) / self.span)

    def to_user(self, points: np.ndarray) -> np.ndarray:
        """Snapped points in the axes' units: exactly a candidate, or a whole number of steps."""
        if self.pool is not None:
            return self._rows[self._tree.query(points)[1]]
        digits = 10.0 ** (10 - np.ceil(np.log10(self.span)))
        positions = np.round((self.low + points * self.span) * digits) / digits
        positions = np.where(points <= 0, self.low, np.where(points >= 1, self.high, positions))
        return np.clip(positions, self.low, self.high)

    def snap(self, points: np.ndarray) -> np.ndarray:
        """The nearest positions that the devices or the candidates offer."""
        if self.pool is not None:
            return self.pool[self._tree.query(points)[1]]
        points = np.clip(points, 0, 1)
        step = np.where(self.step > 0, self.step, 1)
        stepped = np.minimum(np.floor(points / step + 0.5 + 1e-6), np.floor(1 / step + 1e-6)) * step
        return tidy(np.where(self.step > 0, stepped, points))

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

    def excused(self, points: np.ndarray) -> np.ndarray:
        """Readbacks just over a limit become the nearest permitted point. Those far over become NaN."""
        points, nudges = (
            points.copy(),
            JITTER * (2 * sobol(self.dim, 256, 0) - 1) * np.linspace(0, 1, 256)[:, None],
        )
        for row in np.flatnonzero(
            ~self._permitted(self.to_user(points)) | (np.abs(points - 0.5) > 0.5).any(1)
        ):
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
            raise ValueError(
                f"mask must take one array per axis ({', '.join(self.names)}) and give an array of bools;"
                f" join conditions with & and |, not 'and' and 'or' ({error})"
            ) from error

    @cached_property
    def cloud(self) -> np.ndarray:
        """Legal points spread over the whole space, its edges included."""
        if self.pool is not None:
            return self.pool[self.inside(self.pool)]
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

    def claimed(self, points: np.ndarray) -> np.ndarray:
        """The candidates that these readbacks stand for, although they may rest a little off them."""
        if self.pool is None or len(self.pool) < 2 or not len(points):
            return points[:0]
        apart, index = self._tree.query(points, k=2)
        return self.pool[index[apart[:, 0] < apart[:, 1] / 3, 0]]
