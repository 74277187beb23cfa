"""The default strategy: look everywhere once, then measure where interpolation is worst."""

import numpy as np

from ..models.surrogate import Surrogate
from .adaptive_1d import Adaptive1D
from .adaptive_nd import AdaptiveND
from .checks import CHECK, checks
from .context import Candidate, StrategyContext
from .one_way import advance

SWEEP = 13  # 12 gaps, which halve to 25, 49 and 97 points: just within the round numbers that people ask for
FIRST_LOOK = 6.5  # points per axis; on two axes, a 3 x 3 lattice and the centres of its cells


class Default:
    def __init__(self, dim: int, gp: bool) -> None:
        surrogate = Surrogate(dim) if gp else None
        self._line, self._area = Adaptive1D(surrogate), AdaptiveND(surrogate)

    def choose(self, now: StrategyContext) -> Candidate | None:
        if now.travel.one_way.any():
            return advance(now)
        if now.space.dim == 1:
            return _sweep(now) or self._line.choose(now)
        if len(now.covered) < min(FIRST_LOOK * now.space.dim, now.points_left):
            return now.farthest("a first look at the emptiest place")
        return now.first(checks(now), CHECK) or self._area.choose(now)


def _sweep(now: StrategyContext) -> Candidate | None:
    """The next point of one even pass over the axis, a coarser one if the points are few."""
    travel, seen = now.travel, now.covered[:, 0]
    low, high = now.space.cloud.min(), now.space.cloud.max()
    began = seen[0] if len(seen) else now.place.at[0]
    way = travel.sides(now.branch)[0] or (1 if began <= (low + high) / 2 else -1)
    ramp_s = travel.up_s[0] if way > 0 else travel.down_s[0]
    trip_s = ramp_s * (high - seen.max(initial=low) if way > 0 else seen.min(initial=high) - low)
    stops = min(SWEEP - len(seen), max(now.affordable() / 2, 1))
    if len(seen) and stops > 0 and 0 < (time_s := now.seconds_left - stops * now.each_s) < trip_s:
        step = way * time_s / ramp_s / np.ceil(stops)
        return now.first(now.place.at[None] + step, "a sweep of as much of the range as the time allows")
    total = len(seen) + min(now.points_left, max(now.affordable(trip_s), 0))
    count = next((count for count in (SWEEP, 7) if total >= 1.2 * count), 4)
    ticks = now.space.snap(np.linspace(low, high, count)[::way, None])
    slack = np.r_[0.1, np.full(count - 2, 0.45), 0.1] * (high - low) / (count - 1)
    return now.first(ticks[now.room(ticks) > slack], "the first sweep of the whole range")
