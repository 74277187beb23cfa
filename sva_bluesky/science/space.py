"""The positions that exist. Strategies see them on the unit cube, so units change no choice."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .axes import Axis

MAX_AXES = 20
MAX_CANDIDATES = 1_000_000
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
        self.pool: np.ndarray | None = None
        if candidates is not None:
            self._take_pool(candidates)
        if mask is not None and not len(self.cloud):
            raise ValueError("the mask leaves no position to measure")

    def _take_pool(self, candidates: ArrayLike) -> None:
        rows = np.asarray(candidates, dtype=float)
        rows = rows[:, None] if rows.ndim == 1 else rows
        if rows.ndim != 2 or rows.shape[1] != self.dim or not 0 < len(rows) <= MAX_CANDIDATES:
            raise ValueError(f"candidates must be 1 to {MAX_CANDIDATES} rows of {self.dim}, not {rows.shape}")
        if not np.isfinite(rows).all():
            raise ValueError("candidates must be finite numbers")
        rows = np.unique(rows[(np.abs(self.to_unit(rows) - 0.5) <= 0.5 + FINEST).all(1)], axis=0)
        rows = np.clip(rows, self.low, self.high)
        self._rows = rows[self._unmasked(rows)]
        if not len(self._rows):
            raise ValueError("no candidate lies within the axes' bounds and the mask")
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
        """Which snapped points the mask lets through."""
        if self.mask is None or self.pool is not None:
            return np.ones(len(points), bool)
        return self._unmasked(self.to_user(points))

    def exists(self, positions: np.ndarray) -> np.ndarray:
        """Which positions, in the axes' units, are within the mask and among the candidates."""
        on_sample = self._unmasked(positions)
        if self.pool is None or len(self.pool) < 2:
            return on_sample
        spacing = self._tree.query(self.pool, k=min(len(self.pool), 2 * self.dim + 1))[0][:, -1]
        apart, nearest = self._tree.query(self.to_unit(positions))
        return on_sample & (apart <= spacing[nearest])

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
            return self.pool
        if self.dim <= 3:
            points = lattice([np.linspace(0, 1, {1: 3073, 2: 65, 3: 17}[self.dim])] * self.dim)
        else:
            points = 1.2 * sobol(self.dim, 4096, 0) - 0.1
        points = self.snap(points)
        if self.inside(points).mean() < 0.1:  # a small mask needs a closer look
            points = self.snap(sobol(self.dim, 2**17, 0))
        return np.unique(points[self.inside(points)], axis=0)

    def claimed(self, points: np.ndarray) -> np.ndarray:
        """The candidates that these readbacks stand for, although they may rest a little off them."""
        if self.pool is None or len(self.pool) < 2 or not len(points):
            return points[:0]
        apart, index = self._tree.query(points, k=2)
        return self.pool[index[apart[:, 0] < apart[:, 1] / 3, 0]]
