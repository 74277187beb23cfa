"""An axis that never reverses: ration the points along it, and slow down where change begins."""

import numpy as np

from .context import Candidate, StrategyContext

POINTS = 48  # per sweep of one axis, when the campaign has no set end


def advance(now: StrategyContext) -> Candidate | None:
    travel, dim = now.travel, now.space.dim
    points = now.space.cloud[now.allowed(now.space.cloud)]
    if not len(points):
        return None
    way = travel.one_way
    along, here = points @ way, now.place.at @ way
    start, rest = (now.covered @ way).min(initial=here), along.max() - here
    left = min(
        now.points_left,
        np.floor(now.affordable(rest * float(np.where(way > 0, travel.up_s, travel.down_s) @ np.abs(way)))),
    )
    if np.isinf(left):
        left = np.ceil(rest * POINTS * 4 ** min(dim - 1, 2))
    if dim > 1:
        reach = start + (along.max() - start) * now.turn / max(now.turn + left - 1, 1)
        points = points[along <= max(reach, along.min()) + 1e-9]
        return Candidate(
            points[np.round(now.room(points), 9).argmax()], "the emptiest place that skips nothing"
        )
    pace, reason = 1.0, "the next step of a sweep that cannot turn back"
    if not len(now.covered):
        pace = 0.0
    elif left > 2 and _quickening(now):
        pace, reason = 0.4, "a short step, as the pattern has begun to change quickly"
    return Candidate(points[np.abs(along - here - pace * rest / max(left, 1)).round(9).argmin()], reason)


def _quickening(now: StrategyContext) -> bool:
    signal = now.signal()
    if len(signal.x) < 5 or not signal.z.shape[1]:
        return False
    change = np.linalg.norm(np.diff(signal.z, axis=0), axis=1)
    speed = change / (np.abs(np.diff(signal.x[:, 0])) + 1e-12)
    return bool(change[-1] > 4 * np.linalg.norm(signal.noise) and speed[-1] > 2 * np.median(speed))
