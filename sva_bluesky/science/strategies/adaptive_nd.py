"""The default strategy on two or more axes: the best point of a shortlist, which serves a few turns."""

from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import cdist

from ..models import mesh
from ..models.surrogate import LocalGP, Surrogate
from ..signal.value import local_value
from .context import Candidate, StrategyContext

STALE = 0.02  # a shortlist lasts until the data has grown by this share
CELLS = 16  # the worst cells, in which candidates are tried
TRIES = 12  # candidates in each
SHORTLIST = 512  # candidates, where they do not come from cells
VARIANCE_WEIGHT = 0.1  # the weight of the GP's variance
HIDDEN = 0.003  # the squared change that may hide anywhere, per squared distance from a measurement
REASONS = (
    "the points here are too far apart for how fast the pattern changes",
    "the scientific value is high near here",
    "the model is uncertain about the pattern here",
    "nothing is measured near here, so a small region could be missed",
)


def best(rank: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(-rank, kind="stable")[:count]


class Shortlist:
    """`points`, their distance from those covered (`room`), and their `gains`, a row per reason."""

    def __init__(self, ctx: StrategyContext, surrogate: Surrogate | None) -> None:
        self._now, signal = ctx, ctx.signal()
        self._gp = surrogate.fit(signal) if surrogate else None
        # The measured value counts for more where the GP predicts badly, as it does on rough samples.
        weight = max(surrogate.error_ratio**4, 0.02) if surrogate else 1.0
        self._value, self._tree = weight * local_value(signal)[0], KDTree(signal.x)
        self._hidden = HIDDEN * (1 if surrogate else 10)
        self._noise = float(np.sum(signal.noise**2))
        self._mesh = mesh.triangulate(ctx.covered)
        self._few = ctx.space.pool is not None and len(ctx.space.pool) <= SHORTLIST
        self.known = ctx.covered
        self.points = self._scattered() if self._mesh is None or self._few else self._in_cells(self._mesh)
        self.room = ctx.room(self.points)
        self.gains = self._gains() if len(self.points) else np.zeros((len(REASONS), 0))

    def _unseen(self, points: np.ndarray, gp: LocalGP | None) -> np.ndarray:
        """Squared errors that the GP's mean does not show: the value nearby, its variance, and emptiness."""
        apart, near = self._tree.query(points, k=points.shape[1] + 1)
        weight = 1 / (apart**2 + 1e-18)
        value = np.sum(self._value[near] * weight, axis=1) / weight.sum(1)
        variance = VARIANCE_WEIGHT * np.maximum(gp.variance(points) - self._noise, 0) if gp else 0 * value
        return np.stack([value, variance, self._hidden * self._now.room(points) ** 2])

    def _scattered(self) -> np.ndarray:
        ctx, space = self._now, self._now.space
        points = space.pool
        if points is None:
            points = space.spread(1.2 * ctx.rng.random((2048, space.dim)) - 0.1)
        points = ctx.legal(np.vstack([points, space.cloud]) if space.partial else points)
        rank = self._unseen(points, None).sum(0) * ctx.room(points) ** space.dim * ctx.cost_weight(points)
        return np.unique(points[best(rank, SHORTLIST)], axis=0)

    def _in_cells(self, cells: Delaunay) -> np.ndarray:
        ctx, space, gp = self._now, self._now.space, self._gp
        corners = cells.points[cells.simplices]
        centres, volume = corners.mean(1), mesh.volume(corners)
        cost_weight = ctx.cost_weight(centres) * np.where(ctx.allowed(space.snap(centres)), 1, 0.01)
        rows = best(self._unseen(centres, None).sum(0) * volume * cost_weight, 1500)
        rank = self._unseen(centres[rows], gp).sum(0) * volume[rows]
        if gp:
            rank += mesh.error(gp, corners[rows], gp(cells.points)[cells.simplices[rows]])
        corners = corners[rows[best(rank * cost_weight[rows], CELLS)]]
        inner = ctx.rng.dirichlet(np.ones(space.dim + 1), (len(corners), TRIES)) @ corners
        midpoints = [corners[:, pair].mean(1) for pair in combinations(range(space.dim + 1), 2)]
        points = np.vstack([*inner, *midpoints])
        on_rim = np.where(np.minimum(points, 1 - points) < ctx.room(points)[:, None], points.round(), points)
        outside = space.cloud[cells.find_simplex(space.cloud, tol=1e-9) < 0]
        outside = outside[best(ctx.room(outside) * ctx.rng.random(len(outside)), 48)]
        if space.ranges:  # the cells may be larger than what is open
            outside = np.vstack([outside, ctx.scatter(48)])
        return np.unique(ctx.legal(np.vstack([points, on_rim, outside])), axis=0)

    def _gains(self) -> np.ndarray:
        points, room, gp, cells = self.points, self.room, self._gp, self._mesh
        errors = np.vstack([0 * room, self._unseen(points, gp)])
        if gp:
            straight = mesh.interpolate(cells, self.known, gp(self.known), points)
            errors[0] = np.sum((gp(points) - straight) ** 2, axis=1)
        if self._few:  # the error is that at the candidates, and measuring one helps those nearby
            errors[1:] *= (room / self._tree.query(points, k=4)[0][:, -1]) ** 2
            return errors @ np.maximum(1 - cdist(points, points) / (2 * room), 0) ** 2
        size = room ** min(points.shape[1], 3)  # a higher power would send every point to the corners
        gains = errors * size
        if gp and cells is not None and (inside := cells.find_simplex(points, tol=1e-9) >= 0).any():
            # A point may remove little, or even add error, and still open the way for the next. Without the
            # floor, a coarse patch whose cells happen to lie along a boundary would be left for good.
            less, mean = mesh.removed(cells, gp, points[inside])
            gains[0, inside] = np.maximum(less + mean * size[inside], 0.3 * mean * size[inside])
        return gains


class AdaptiveND:
    def __init__(self, surrogate: Surrogate | None) -> None:
        self._surrogate = surrogate
        self._shortlist: Shortlist | None = None

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        count, shortlist = len(ctx.covered), self._shortlist
        if (
            shortlist
            and 0 <= count - len(shortlist.known) < STALE * count
            and (candidate := _pick(ctx, shortlist))
        ):
            return candidate
        signal = ctx.signal()
        if not signal.z.shape[1] or len(signal.x) < 4 * ctx.space.dim:
            return None
        self._shortlist = Shortlist(ctx, self._surrogate)
        return _pick(ctx, self._shortlist)


def _pick(ctx: StrategyContext, shortlist: Shortlist) -> Candidate | None:
    gain, valid = shortlist.gains.sum(0), ctx.allowed(shortlist.points)
    since = ctx.covered[KDTree(shortlist.known).query(ctx.covered)[0] > 0]
    if len(since):  # a new point spoils the gains near it, and the smallest are not worth having
        valid &= KDTree(since).query(shortlist.points)[0] > 2.5 * shortlist.room
        valid &= gain > 0.3 * gain.max(initial=0)
    if not valid.any():
        return None
    merit = np.where(valid, gain * ctx.cost_weight(shortlist.points), -np.inf)
    chosen = int(np.argmax(merit >= merit.max() - 1e-6 * abs(merit.max())))  # ties go to the first
    return ctx.candidate(shortlist.points[chosen], REASONS[shortlist.gains[:, chosen].argmax()])
