"""The beam time that a measurement costs, and the way to it."""

from copy import copy
from typing import NamedTuple

import numpy as np

from ...config.travel import slowest_s
from .coordinates import tidy
from .search_space import Space

SIGN = {"up": 1, "down": -1, None: 0}


class AxesState(NamedTuple):
    """Where the axes are on the unit cube, and the way that each last moved (+1, -1, or 0 if unknown)."""

    at: np.ndarray
    heading: np.ndarray


class CostModel:
    """The same on the unit cube, with run-ups and dwell. Reversing a one-way axis costs infinity."""

    def __init__(self, space: Space, dwell_s: float) -> None:
        axes = space.axes
        self.dwell_s = dwell_s
        self.up_s = np.array([a.travel_s(a.low, a.high) for a in axes])
        self.down_s = np.array([a.travel_s(a.high, a.low) for a in axes])
        self.settle_s = np.array([a.settle_s for a in axes])
        self.backoff = np.array([a.backoff / a.span if a.backoff else 0.1 for a in axes])
        self.one_way = np.array([SIGN[a.one_way] for a in axes])
        self._box = space.to_unit(space.limits)  # a run-up keeps to the constraints too
        self.open_share = float(np.ptp(space.limits[:, 0])) / axes[0].span
        self._approach = [a.approach for a in axes]
        self.pass_s = float(max(self.up_s.max(), self.down_s.max()))  # the longest trip
        self.timed = self.pass_s > 0

    def longer(self, extra_s: float) -> "CostModel":
        longer = copy(self)
        longer.dwell_s += extra_s
        return longer

    def sides(self, branch: str | None) -> np.ndarray:
        """The way that each axis must arrive."""
        return np.array([SIGN[branch if side == "both" else side] for side in self._approach])

    def run_up(self, state: AxesState, points: np.ndarray, branch: str | None) -> np.ndarray:
        """Where each axis must go before each point; where it is now, if it can go straight there."""
        side = self.sides(branch)
        ahead = (points - state.at) * side
        straight = (side == 0) | (ahead >= self.backoff) | ((ahead >= 0) & (state.heading == side))
        return np.where(straight, state.at, np.clip(points - side * self.backoff, *self._box))

    def seconds(self, state: AxesState, points: np.ndarray, branch: str | None = None) -> np.ndarray:
        """Travel, settling and dwell, from `state` to each of the points."""
        via = self.run_up(state, points, branch)
        cost = self._leg(via - state.at) + self._leg(points - via) + self.dwell_s
        return np.where(((points - state.at) * self.one_way < 0).any(1), np.inf, np.round(cost, 9))

    def _leg(self, move: np.ndarray) -> np.ndarray:
        return slowest_s(move, self.up_s, self.down_s, self.settle_s)

    def ramp_s(self, move: float) -> float:
        """On one axis: a move at full speed, without settling."""
        return float(max(move * self.up_s[0], -move * self.down_s[0]))

    def sweep_s(self, count: int, branch: str | None) -> float:
        """An even sweep of so many points, over what the constraints leave of the one axis."""
        ramp_s = self.down_s[0] if branch == "down" else self.up_s[0]
        return float(self.open_share * ramp_s + count * (self.dwell_s + self.settle_s[0]))

    def arrive(self, state: AxesState, point: np.ndarray, branch: str | None) -> AxesState:
        side, moved = self.sides(branch), np.sign(point - state.at)
        return AxesState(point, np.where(side != 0, side, np.where(moved != 0, moved, state.heading)))

    def tour(
        self, state: AxesState, points: np.ndarray, branches: list[str | None]
    ) -> tuple[float, AxesState]:
        """The time to measure the points in this order, and where that ends."""
        total = 0.0
        for point, branch in zip(points, branches, strict=True):
            total += float(self.seconds(state, point[None], branch)[0])
            state = self.arrive(state, point, branch)
        return total, state

    def order(self, state: AxesState, points: np.ndarray, branches: list[str | None]) -> list[int]:
        """The quickest of a few orders: as given, along each axis either way, and nearest first."""
        orders = [list(range(len(points)))]
        if len(points) < 2:
            return orders[0]
        orders += [np.argsort(way * along, kind="stable").tolist() for along in points.T for way in (1, -1)]
        weight = np.maximum(self.up_s, self.down_s) if self.timed else 1
        left, at, nearest = orders[0][:], state.at, []
        while left:
            nearest.append(left.pop(int(tidy(np.abs(points[left] - at) * weight).max(1).argmin())))
            at = points[nearest[-1]]

        def cost(order: list[int]) -> tuple[float, float]:
            path = np.diff(np.vstack([state.at, points[order]]), axis=0)
            seconds = self.tour(state, points[order], [branches[i] for i in order])[0]
            return round(seconds, 6), round(float(np.linalg.norm(path, axis=1).sum()), 9)

        return min([*orders, nearest], key=cost)
