"""All that a strategy knows when it chooses one point, and the questions that they all ask of it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.spatial import KDTree

from ..signal.denoising import Signal
from ..signal.observations import Observations
from ..space.cost import AxesState, CostModel
from ..space.search_space import Space

CLOSE = 0.002  # of the range, for each axis that the campaign has
EMPTIEST = "the place that is farthest from all measured points"
UNEVEN = "the pattern changes unevenly between the two nearest points"
CHECK = "one frame here is unlike all others: is it a bad frame or a narrow phase?"


@dataclass(frozen=True)
class Candidate:
    """One point to measure, on the unit cube. The user gets it as a Suggestion."""

    point: tuple[float, ...]
    reason: str = field(compare=False)
    branch: str | None
    mode: str | None
    sweep: tuple[float, float] | None = None  # on the fly: where the exposure starts and ends


@dataclass(frozen=True)
class StrategyContext:
    """Positions are on the unit cube, and belong to one branch and mode."""

    space: Space
    cost: CostModel
    observations: Observations
    branch: str | None
    mode: str | None
    pending: np.ndarray  # suggested, or given up: to be planned round as if measured
    asked: np.ndarray  # earlier requests, which their readbacks may have missed
    fineness: np.ndarray  # per axis, the least step that is worth taking
    state: AxesState  # once the pending points are done
    points_left: float
    seconds_left: float
    precision: float | None
    seed: int
    turn: int  # how many points came before

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.turn])

    @cached_property
    def rows(self) -> np.ndarray:
        return self.observations.rows(self.branch, self.mode)

    def signal(self) -> Signal:
        return self.observations.signal(self.branch, self.mode)

    @cached_property
    def measured(self) -> np.ndarray:
        return self.observations.x[self.rows]

    @cached_property
    def covered(self) -> np.ndarray:
        return np.vstack([self.measured, self.pending])

    @cached_property
    def _taken(self) -> KDTree:
        space, covered = self.space, self.covered
        if space.pool is None:  # a readback a hair beyond its step must not use up the next one
            covered = np.where(space.step > 0, space.snap(covered), covered)
        return KDTree(np.vstack([covered, self.asked, space.claimed(self.measured)]) / self.fineness)

    def scatter(self, count: int) -> np.ndarray:
        return self.space.spread(self.rng.random((count, self.space.dim)))

    def seconds(self, points: np.ndarray) -> np.ndarray:
        return self.cost.seconds(self.state, points, self.branch)

    def cost_weight(self, points: np.ndarray) -> np.ndarray:
        """What a gain at each point is worth, given the time that it takes."""
        if not self.cost.timed:
            return np.ones(len(points))
        least = 0.02 * self.cost.pass_s  # so that no move counts as free
        return (self.seconds(points) + least) ** -(1.5 if np.isfinite(self.seconds_left) else 0.5)

    @property
    def each_s(self) -> float:
        """The time of a point besides its travel. With `approach`, about one in three needs a run-up."""
        cost = self.cost
        run_up = np.max(np.abs(cost.sides(self.branch)) * cost.backoff * (cost.up_s + cost.down_s))
        return max(float(cost.dwell_s + cost.settle_s.max() + run_up / 3), 1e-3)

    def affordable(self, trip_s: float = 0.0) -> float:
        """About how many more points the time allows, after so many seconds of travel."""
        return (self.seconds_left - trip_s) / self.each_s

    def new(self, points: np.ndarray) -> np.ndarray:
        """Which snapped points exist and have not been taken."""
        taken = self._taken.query(points / self.fineness, p=np.inf, distance_upper_bound=0.999)[0] < np.inf
        return self.space.inside(points) & ~taken

    def allowed(self, points: np.ndarray) -> np.ndarray:
        """Which snapped points are new, and can be reached and measured in the time left."""
        seconds = self.seconds(points)
        return self.new(points) & (seconds <= self.seconds_left) & np.isfinite(seconds)

    def legal(self, points: np.ndarray) -> np.ndarray:
        """The points, snapped and in the same order, without those that are not allowed."""
        points = self.space.snap(points)
        return points[self.allowed(points)]

    def candidate(self, point: np.ndarray, reason: str) -> Candidate:
        return Candidate(tuple(point), reason, self.branch, self.mode)

    def sweep(self, first: float, last: float, reason: str) -> Candidate | None:
        """An exposure on the move, cut short at the bounds and the speed limit; or None if time is up."""
        cost, [low], [high] = self.cost, *self.space.box
        first = float(np.clip(first, low, high))
        seconds = cost.dwell_s * (1 - 1e-6)  # rounding to the axis's units must not pass the speed
        last = np.clip(last, first - seconds / cost.down_s[0], first + seconds / cost.up_s[0])
        last = float(np.clip(last, low, high))
        if cost.ramp_s(first - self.state.at[0]) + cost.dwell_s > self.seconds_left:
            return None
        return Candidate(((first + last) / 2,), reason, self.branch, self.mode, (first, last))

    def first(self, points: np.ndarray, reason: str) -> Candidate | None:
        points = self.legal(points)
        return self.candidate(points[0], reason) if len(points) else None

    def room(self, points: np.ndarray) -> np.ndarray:
        """The distance from each point to the nearest that is covered."""
        return KDTree(self.covered).query(points)[0] if len(self.covered) else np.ones(len(points))

    def farthest(self, reason: str) -> Candidate | None:
        """The emptiest place that is allowed, or None when there is none."""
        points = self.legal(np.vstack([self.space.cloud, self.scatter(256)]))
        if not len(points):
            return None
        if self.cost.one_way.any():  # what is skipped is lost, so keep to the nearest tenth
            along = points @ self.cost.one_way
            points = points[along <= np.quantile(along, 0.1)]
        merit = (self.space.dim + 2) * np.log(self.room(points)) + np.log(self.cost_weight(points))
        return self.candidate(points[np.round(merit, 6).argmax()], reason)


class UnitStrategy(Protocol):
    """A strategy as the planner calls it: on the unit cube, and trusted to keep to what is allowed."""

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        """An allowed point, or None to leave the choice to space filling."""


def beside_strays(ctx: StrategyContext) -> np.ndarray:
    """For each stray frame that has no close neighbour yet, an allowed point beside it."""
    space, found = ctx.space, []
    steps = np.diag(np.maximum(CLOSE * space.dim, 1.01 * ctx.fineness))
    for stray in ctx.signal().strays:
        points = ctx.legal(stray + np.vstack([steps, -steps]) if space.pool is None else space.pool)
        apart = np.linalg.norm(points - stray, axis=1)
        if len(points) and 1.5 * apart.min() < KDTree(ctx.covered).query(stray, k=2)[0][1]:
            found.append(points[np.round(apart, 9).argmin()])
    return np.array(found).reshape(-1, space.dim)
