"""Between the user's positions and the unit cube, on which strategies work so that units change no choice."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from ...config.axis import Axis
from ...errors import UserError

MAX_AXES = 20
MAX_CANDIDATES = 1_000_000
FINEST = 1e-6  # of the range, on an axis with no resolution of its own


def tidy(values: np.ndarray) -> np.ndarray:
    """Round off the last bits, which differ between units and would break ties differently."""
    return np.round(values * 2.0**36) / 2.0**36


class Coordinates:
    def __init__(self, axes: Sequence[Axis]) -> None:
        if not isinstance(axes, Sequence) or not all(isinstance(axis, Axis) for axis in axes):
            raise UserError("axes must be a list of Axis, such as [Axis('T', 150, 445)]")
        if not 1 <= len(axes) <= MAX_AXES:
            raise UserError(f"a campaign needs 1 to {MAX_AXES} axes, not {len(axes)}")
        self.axes, self.dim = tuple(axes), len(axes)
        self.names = [axis.name for axis in axes]
        if len(set(self.names)) < self.dim:
            raise UserError(f"axis names must differ: {self.names}")
        self.low = np.array([axis.low for axis in axes])
        self.high = np.array([axis.high for axis in axes])
        self.span = self.high - self.low
        self.step = np.array([(axis.resolution or 0) / axis.span for axis in axes])
        self.fineness = np.maximum(self.step, FINEST)
        self.pool: np.ndarray | None = None  # the candidates

    def axis(self, name: str) -> Axis:
        if name not in self.names:
            raise UserError(f"no axis is named {name!r}; the axes are {self.names}")
        return self.axes[self.names.index(name)]

    def numbers(self, position: Mapping[str, Any]) -> np.ndarray:
        if missing := [name for name in self.names if name not in position]:
            raise UserError(f"a point lacks {missing[0]!r}: it has only {list(position)}")
        return np.array([axis.number(position[axis.name]) for axis in self.axes])

    def as_rows(self, positions: ArrayLike) -> np.ndarray:
        try:
            return np.asarray(positions, dtype=float).reshape(-1, self.dim)
        except (TypeError, ValueError):
            raise UserError(
                f"positions must be rows of numbers for {self.names}: {positions!r:.80}"
            ) from None

    def partly(self, position: Mapping[str, Any], otherwise: np.ndarray) -> np.ndarray:
        """On the unit cube, a position that need not name every axis."""
        numbers = {name: self.axis(name).number(value) for name, value in position.items()}
        given = np.array([numbers.get(name, np.nan) for name in self.names])
        return np.where(np.isnan(given), otherwise, self.to_unit(given))

    def named(self, numbers: np.ndarray) -> dict[str, Any]:
        return {axis.name: axis.value(number) for axis, number in zip(self.axes, numbers, strict=True)}

    def _take_pool(self, candidates: ArrayLike, permitted: Callable[[np.ndarray], np.ndarray]) -> None:
        try:
            rows = np.asarray(candidates)
            rows = rows.astype(float) if rows.size <= MAX_CANDIDATES * self.dim else rows  # or refused below
        except (TypeError, ValueError):
            raise UserError(f"candidates must be rows of numbers, not {candidates!r:.80}") from None
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != self.dim or not 0 < len(rows) <= MAX_CANDIDATES:
            raise UserError(f"candidates must be 1 to {MAX_CANDIDATES} rows of {self.dim}, not {rows.shape}")
        if not np.isfinite(rows).all():
            raise UserError("candidates must be finite numbers")
        rows = np.unique(rows[(np.abs(self.to_unit(rows) - 0.5) <= 0.5 + FINEST).all(1)], axis=0)
        rows = np.clip(rows, self.low, self.high)
        self._rows = rows[permitted(rows)]
        if not len(self._rows):
            raise UserError("no candidate lies within the axes' bounds, the constraints and the mask")
        self.pool = self.to_unit(self._rows)
        self._tree = KDTree(self.pool)

    def to_unit(self, positions: np.ndarray) -> np.ndarray:
        return tidy((positions - self.low) / self.span)

    def from_unit(self, points: np.ndarray) -> np.ndarray:
        return self.low + points * self.span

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

    def claimed(self, points: np.ndarray) -> np.ndarray:
        """The candidates that these readbacks stand for, although they may rest a little off them."""
        if self.pool is None or len(self.pool) < 2 or not len(points):
            return points[:0]
        apart, index = self._tree.query(points, k=2)
        return self.pool[index[apart[:, 0] < apart[:, 1] / 3, 0]]
