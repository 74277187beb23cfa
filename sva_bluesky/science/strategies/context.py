"""All that a strategy knows when it chooses one point."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from scipy.spatial import KDTree

from ..signal.denoising import Signal
from ..signal.observations import Observations
from ..space.cost import CostModel, Place
from ..space.search_space import Space


class Candidate(NamedTuple):
    point: np.ndarray
    reason: str


@dataclass(frozen=True)
class StrategyContext:
    """Positions are on the unit cube, and belong to one branch."""

    space: Space
    travel: CostModel
    record: Observations
    signal: Callable[[], Signal]
    branch: str | None
    rows: np.ndarray  # of this branch's and mode's measurements
    pending: np.ndarray  # promised, or given up: to be planned round as if measured
    asked: np.ndarray  # earlier requests, which their readbacks may have missed
    fineness: np.ndarray  # per axis, the least step that is worth taking
    place: Place  # once the pending points are done
    points_left: float
    seconds_left: float
    precision: float | None
    seed: int
    turn: int  # how many points came before

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.turn])

    @cached_property
    def measured(self) -> np.ndarray:
        return self.record.x[self.rows]

    @cached_property
    def covered(self) -> np.ndarray:
        return np.vstack([self.measured, self.pending])

    @cached_property
    def _taken(self) -> KDTree:
        return KDTree(
            np.vstack([self.covered, self.asked, self.space.claimed(self.measured)]) / self.fineness
        )

    def scatter(self, count: int) -> np.ndarray:
        return self.space.spread(self.rng.random((count, self.space.dim)))

    def seconds(self, points: np.ndarray) -> np.ndarray:
        return self.travel.seconds(self.place, points, self.branch)

    def appeal(self, points: np.ndarray) -> np.ndarray:
        """What a gain at each point is worth, given the time that it takes."""
        if not self.travel.timed:
            return np.ones(len(points))
        least = 0.02 * self.travel.pass_s  # so that no move counts as free
        return (self.seconds(points) + least) ** -(1.5 if np.isfinite(self.seconds_left) else 0.5)

    @property
    def each_s(self) -> float:
        """The time of a point besides its travel. With `approach`, about one in three needs a run-up."""
        travel = self.travel
        run_up = np.max(np.abs(travel.sides(self.branch)) * travel.backoff * (travel.up_s + travel.down_s))
        return max(float(travel.dwell_s + travel.settle_s.max() + run_up / 3), 1e-3)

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

    def first(self, points: np.ndarray, reason: str) -> Candidate | None:
        points = self.legal(points)
        return Candidate(points[0], reason) if len(points) else None

    def room(self, points: np.ndarray) -> np.ndarray:
        """The distance from each point to the nearest that is covered."""
        return KDTree(self.covered).query(points)[0] if len(self.covered) else np.ones(len(points))

    def farthest(self, reason: str) -> Candidate | None:
        """The emptiest place that is allowed, or None when there is none."""
        points = self.legal(np.vstack([self.space.cloud, self.scatter(256)]))
        if not len(points):
            return None
        if self.travel.one_way.any():  # what is skipped is lost, so keep to the nearest tenth
            along = points @ self.travel.one_way
            points = points[along <= np.quantile(along, 0.1)]
        merit = (self.space.dim + 2) * np.log(self.room(points)) + np.log(self.appeal(points))
        return Candidate(points[np.round(merit, 6).argmax()], reason)


class UnitStrategy(Protocol):
    """A strategy as the planner calls it: on the unit cube, and trusted to keep to what is allowed."""

    def choose(self, now: StrategyContext) -> Candidate | None:
        """An allowed point, or None to leave the choice to space filling."""
