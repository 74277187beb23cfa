"""On two or more axes: promising positions, and the error that a measurement at each would remove."""

from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import cdist

from ..models import mesh
from ..models.surrogate import LocalGP, Surrogate
from .context import StrategyContext
from .local_value import local_value

CELLS = 16  # the worst cells, in which candidates are tried
TRIES = 12  # candidates in each
SHORTLIST = 512  # candidates, where they do not come from cells
DOUBT = 0.1  # the weight of the GP's variance
HIDDEN = 0.003  # the squared change that may hide anywhere, per squared distance from a measurement
REASONS = (
    "the pattern changes faster here than the measured points follow",
    "the scientific value is high near here",
    "the GP is unsure of the pattern here",
    "a small region could hide in this empty place",
)


def best(rank: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-rank, kind="stable")[:count]


class Survey:
    """`points`, their distance from those covered (`room`), and their `gains`, a row per reason."""

    def __init__(self, now: StrategyContext, surrogate: Surrogate | None) -> None:
        self._now, signal = now, now.signal()
        self._field = surrogate.field(signal) if surrogate else None
        # The measured value counts for more where the GP predicts badly, as it does on rough samples.
        weight = max(surrogate.distrust**4, 0.02) if surrogate else 1.0
        self._value, self._tree = weight * local_value(signal)[0], KDTree(signal.x)
        self._hidden = HIDDEN * (1 if surrogate else 10)
        self._noise = float(np.sum(signal.noise**2))
        self._mesh = mesh.triangulate(now.covered)
        self._few = now.space.pool is not None and len(now.space.pool) <= SHORTLIST
        self.known = now.covered
        self.points = self._scattered() if self._mesh is None or self._few else self._in_cells(self._mesh)
        self.room = now.room(self.points)
        self.gains = self._gains() if len(self.points) else np.zeros((len(REASONS), 0))

    def _unseen(self, points: np.ndarray, field: LocalGP | None) -> np.ndarray:
        """Squared errors that the GP's mean does not show: the value nearby, its doubt, and emptiness."""
        apart, near = self._tree.query(points, k=points.shape[1] + 1)
        weight = 1 / (apart**2 + 1e-18)
        value = np.sum(self._value[near] * weight, axis=1) / weight.sum(1)
        doubt = DOUBT * np.maximum(field.doubt(points) - self._noise, 0) if field else 0 * value
        return np.stack([value, doubt, self._hidden * self._now.room(points) ** 2])

    def _scattered(self) -> np.ndarray:
        now, space = self._now, self._now.space
        points = space.pool
        if points is None:
            points = space.spread(1.2 * now.rng.random((2048, space.dim)) - 0.1)
        points = now.legal(np.vstack([points, space.cloud]) if space.partial else points)
        rank = self._unseen(points, None).sum(0) * now.room(points) ** space.dim * now.appeal(points)
        return np.unique(points[best(rank, SHORTLIST)], axis=0)

    def _in_cells(self, cells: Delaunay) -> np.ndarray:
        now, space, field = self._now, self._now.space, self._field
        corners = cells.points[cells.simplices]
        centres, volume = corners.mean(1), mesh.volume(corners)
        appeal = now.appeal(centres) * np.where(now.allowed(space.snap(centres)), 1, 0.01)
        rows = best(self._unseen(centres, None).sum(0) * volume * appeal, 1500)
        rank = self._unseen(centres[rows], field).sum(0) * volume[rows]
        if field:
            rank += mesh.error(field, corners[rows], field(cells.points)[cells.simplices[rows]])
        corners = corners[rows[best(rank * appeal[rows], CELLS)]]
        inner = now.rng.dirichlet(np.ones(space.dim + 1), (len(corners), TRIES)) @ corners
        midpoints = [corners[:, pair].mean(1) for pair in combinations(range(space.dim + 1), 2)]
        points = np.vstack([*inner, *midpoints])
        on_rim = np.where(np.minimum(points, 1 - points) < now.room(points)[:, None], points.round(), points)
        outside = space.cloud[cells.find_simplex(space.cloud, tol=1e-9) < 0]
        outside = outside[best(now.room(outside) * now.rng.random(len(outside)), 48)]
        if space.ranges:  # the cells may be larger than what is open
            outside = np.vstack([outside, now.scatter(48)])
        return np.unique(now.legal(np.vstack([points, on_rim, outside])), axis=0)

    def _gains(self) -> np.ndarray:
        points, room, field, cells = self.points, self.room, self._field, self._mesh
        errors = np.vstack([0 * room, self._unseen(points, field)])
        if field:
            straight = mesh.interpolate(cells, self.known, field(self.known), points)
            errors[0] = np.sum((field(points) - straight) ** 2, axis=1)
        if self._few:  # the error is that at the candidates, and measuring one helps those nearby
            errors[1:] *= (room / self._tree.query(points, k=4)[0][:, -1]) ** 2
            return errors @ np.maximum(1 - cdist(points, points) / (2 * room), 0) ** 2
        size = room ** min(points.shape[1], 3)  # a higher power would send every point to the corners
        gains = errors * size
        if field and cells is not None and (inside := cells.find_simplex(points, tol=1e-9) >= 0).any():
            # A point may remove little, or even add error, and still open the way for the next. Without the
            # floor, a coarse patch whose cells happen to lie along a boundary would be left for good.
            less, mean = mesh.removed(cells, field, points[inside])
            gains[0, inside] = np.maximum(less + mean * size[inside], 0.3 * mean * size[inside])
        return gains
