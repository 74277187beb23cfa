"""On one axis: share the points that are left among the gaps, and take them in one pass."""

from itertools import product

import numpy as np

from ..space.coordinates import tidy
from ..space.search_space import thinned
from .context import StrategyContext

MAX_CUTS = 48  # of one gap
MAX_PLANNED = 500
DETOURS = 1.3  # halving a gap goes to and fro, which lengthens the trip


def share_out(need: np.ndarray, room: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """How many of `count` points each gap gets, and the error that they remove. m parts leave 1/m⁴ of it."""
    rows = np.argsort(-tidy(need), kind="stable")[:count]
    parts = np.arange(1.0, min(count, MAX_CUTS) + 1)
    gains = tidy(need)[rows, None] ** 5 * (parts**-4 - (parts + 1) ** -4) * (parts <= room[rows, None])
    best = np.argsort(-gains, axis=None, kind="stable")[:count]
    best = best[gains.flat[best] > 0]
    return np.bincount(rows[best // max(len(parts), 1)], minlength=len(need)), float(gains.flat[best].sum())


def plan(
    now: StrategyContext, need: np.ndarray, room: np.ndarray, middle: np.ndarray, urgent: int
) -> np.ndarray:
    """How many more points each gap should get, before the campaign's end or else in the next pass.

    If some gaps are `urgent` for the precision asked for, the pass is just long enough for them.
    """
    travel, here = now.travel, now.place.at[0]
    horizon = min(now.points_left, now.affordable())
    if np.isinf(horizon) or now.precision:
        horizon = min(horizon, (urgent or max(8, len(need) // 2)) if travel.timed else 1)
    count = int(np.clip(horizon, 1, MAX_PLANNED))
    cuts, _ = share_out(need, room, count)
    if not (travel.timed and cuts.any()) or (urgent and np.isinf(now.seconds_left)):
        return cuts
    # A far gap may not be worth the trip: try stretches, each with the points that it leaves time for.
    wanted, sweep_s = middle[cuts > 0], (travel.up_s[0] + travel.down_s[0]) / 2
    near = middle[need > 0][np.argsort(np.abs(middle[need > 0] - here), kind="stable")[:2]]
    ends = np.r_[wanted[thinned(len(wanted), 10)], near, here]
    base_s = 2 * sweep_s + (len(need) + count) * now.each_s
    plans = []
    for low, high in product(ends[ends <= here], ends[ends >= here]):
        trip_s = DETOURS * (high - low + min(here - low, high - here)) * sweep_s
        points = int(np.clip(now.affordable(trip_s), 1, count))
        cuts, removed = share_out(need * (middle >= low) * (middle <= high), room, points)
        error = max(float(np.sum(need**5)) - removed, 0)
        if np.isinf(now.seconds_left):  # with no budget time still counts, as it would buy more points
            error *= (base_s + trip_s) ** 4
        plans.append((not cuts.any(), error, cuts))
    return min(plans, key=lambda option: option[:2])[2]


def next_gap(now: StrategyContext, need: np.ndarray, middle: np.ndarray, gaps: np.ndarray) -> int:
    """The neediest of the planned gaps or, if travel takes time, the next on the way to the nearer end."""
    travel, away = now.travel, tidy(middle[gaps] - now.place.at[0])
    if not travel.timed:
        return int(gaps[tidy(need[gaps]).argmax()])
    way = -1 if -away.min() < away.max() else 1
    side = travel.sides(now.branch)[0]
    if ((away * side > 0) & (away * side < travel.backoff[0])).any():
        way = side
    nearest = (np.abs(away) + (away * way <= 0)).argmin()
    if away[nearest] * side < 0:  # one run-up serves a whole group
        nearest = np.where(np.abs(away - away[nearest]) < travel.backoff[0], away * side, np.inf).argmin()
    return int(gaps[nearest])
