"""A transition that was overshot: go back until the old phase returns, and cross it again slowly."""

from collections.abc import Callable

import numpy as np

from ...history.scores import new_ground
from ...history.steep import TAIL, Stretch
from ...space.search_space import JITTER
from ..context import Candidate
from .progress import Progress

DEPTHS = np.array([0.04, 0.1])  # of the range, behind a transition: where the old phase is looked for
BACK = {True: 0.05, False: 0.1}  # of a change: with less left, the sample is back. Stepping back is dearer.
HIDDEN = 0.85  # of a change: with so much in one gap, no point lies on its slope
RESOLVED = 0.5  # and with less than this, its shape is known
DOUBTFUL = 0.1  # of a gap: halving comes so near to its lower end only by chance, or by memory
LEAST = 3  # frames that make a way back worth it: one to check, and two to measure


def _is_back(now: Progress, stretch: Stretch) -> np.ndarray:
    return stretch.done(now.z) < BACK[now.flying] + now.profile.noise / stretch.size


def fly_again(
    now: Progress, stretch: Stretch, allowance: float, pace: Callable[[np.ndarray, float], float]
) -> Candidate | None:
    passed, (first, last) = now.rows[stretch.middle], now.profile.u[[stretch.first, stretch.last]]
    fell, back = passed + np.flatnonzero(now.falling[passed:]), _is_back(now, stretch)
    if now.heading < 0 and (len(fell) or now.here < now.ends[-1, 1]):
        if not back[-1] or now.here >= last:
            if now.here <= max(first - DEPTHS[-1], now.start) + JITTER or now.spare < now.detour(
                now.longest_back
            ):
                return None
            return now.step(now.here, -now.longest_back, "going back until the earlier phase returns")
    elif not len(fell):
        if allowance < now.detour(now.here - first) + 1.5 * (stretch.last - stretch.first):
            return None
        return now.step(
            now.here, -now.longest_back, "going back over a transition that was crossed too quickly"
        )
    turn, done = fell[-1] if now.heading > 0 else len(back) - 1, stretch.done(now.z[-2:])
    through = done.min() > 1 - TAIL - now.profile.noise / stretch.size / 2
    if not back[turn] or through or now.here >= min(now.frontier, last + (last - first) / 2) or now.spare < 1:
        return None
    # Equal steps in this angle tell equally much, so it says what share of the frames is still to come.
    frames = max(allowance, 2) / (np.arccos(np.sqrt(np.clip(done[-1], 0, 0.9))) / (np.pi / 2))
    # If it changed back further down, a longer lag than expected may be the cause, and it then comes early.
    changed_back = now.u[passed:][np.argmax(stretch.done(now.z[passed:]) < 0.5)]
    late = (
        now.u[passed]
        - now.way
        * now.ctx.observations.trajectory.sample(float(now.ctx.observations.trajectory.lag_s(0.975)))[passed]
    )
    first -= np.clip((now.u[passed] - changed_back) / 2, 0, late)
    even = 1.2 * (last - first) / frames if now.here < last else (last - first) / 8
    length = min(max(even, (first - now.here) / 2), pace(np.arange(turn, len(back)), frames), now.longest)
    return now.step(now.here, length, "crossing the transition again, slowly")


def _clean(now: Progress, stretch: Stretch) -> np.ndarray:
    """Which rows came up from the old phase, and so cannot hold a memory of the new one."""
    index, fresh = np.arange(len(now.u)), new_ground(now.u) | _is_back(now, stretch)
    fresh[now.rows] = True
    return np.maximum.accumulate(index * fresh) >= np.maximum.accumulate(index * now.falling)


def _gaps(now: Progress, stretch: Stretch) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the clean rows across a stretch, and the change between each two."""
    first, last = now.profile.u[[stretch.first, stretch.last]]
    rows = np.flatnonzero(_clean(now, stretch) & (now.u >= first) & (now.u <= last))
    edges, which = np.unique(now.u[rows], return_index=True)
    change = now.profile.beyond_noise(np.diff(now.z[rows[which]], axis=0))
    return edges, np.maximum(change - now.profile.drift * np.diff(edges), 0)


def is_resolved(now: Progress, stretch: Stretch) -> bool:
    return bool(_gaps(now, stretch)[1].max() < RESOLVED * stretch.size)


def _first_changed(now: Progress, stretch: Stretch, low: float) -> float:
    """The nearest position above `low` at which any row has shown some of the new phase."""
    changed = (now.u > low) & (stretch.done(now.z) > 1 - HIDDEN)
    return float(now.u[changed].min(initial=now.profile.u[stretch.last]))


def is_doubtful(now: Progress, stretch: Stretch) -> bool:
    """Whether only rows that came from above have narrowed it. They may just remember the new phase."""
    edges, change = _gaps(now, stretch)
    low, high = edges[change.argmax() :][:2]
    narrowed = _first_changed(now, stretch, low) - low
    return bool(change.max() > HIDDEN * stretch.size and narrowed < (high - low) * DOUBTFUL)


def may_go_to_and_fro(now: Progress, stretch: Stretch) -> bool:
    """Whether memory would soon show: the slope is known from below, or the sample came back at once."""
    (edges, change), passed = _gaps(now, stretch), now.rows[stretch.middle]
    returned = now.u[passed:][(_is_back(now, stretch) & now.falling)[passed:]]
    came_back = np.any(returned > edges[0] - DEPTHS[0] / 2) and not is_doubtful(now, stretch)
    return bool(change.max() < HIDDEN * stretch.size or came_back)


def step_again(now: Progress, stretch: Stretch, allowance: float) -> Candidate | None:
    (edges, change), passed = _gaps(now, stretch), now.rows[stretch.middle]
    lengths, worst, finest = (
        np.diff(edges),
        change.argmax(),
        max(2 * now.ctx.fineness[0], now.ctx.precision or 0),
    )
    u, back, falling = now.u[passed:], _is_back(now, stretch)[passed:], now.falling[passed:]

    # Into how many parts each gap should be cut. This spacing makes a straight line cross each equally well.
    need = np.sqrt(change * lengths)
    parts = need / (need.sum() or 1) * (len(need) + max(allowance, 0))
    parts = np.minimum(parts, 1 + max(allowance, 0) + (change > (HIDDEN + RESOLVED) / 2 * stretch.size))
    if hidden := change[worst] > HIDDEN * stretch.size:  # most of the gap is flat, so narrow it first
        depth = edges[worst] - u[back & falling].max() if (back & falling).any() else 0
        parts[worst] = np.clip(parts[worst], 3, 3 + max(now.detour(depth), depth > lengths[worst]))
    parts = np.minimum(parts, lengths / finest).round()
    blur = max(now.profile.noise / stretch.size, TAIL) * np.ptp(edges) + hidden * lengths[worst] / 2
    if not (parts > 1).any() or now.spare < 0 or max(blur, lengths[worst] / 4) < (now.ctx.precision or 0):
        return None

    waiting = abs(now.here - now.u[-1]) > JITTER  # for a point that is pending
    ahead = np.flatnonzero((parts > 1) & (edges[1:] - 0.6 * lengths / parts.clip(1) > now.here))
    if len(ahead) and (waiting or _clean(now, stretch)[-1]):
        gap = ahead[0]
        length = lengths[gap] / parts[gap]
        if (
            gap and now.here >= edges[gap] - JITTER and change[gap - 1] < TAIL * change[gap]
        ):  # it is still flat
            length = max(length, min(2 * lengths[gap - 1], lengths[gap] / 3))
        return now.step(max(edges[gap], now.here), length, "crossing a transition again, in shorter steps")
    if waiting or not (now.short_of_time or falling[-1] or change[worst] > RESOLVED * stretch.size):
        return None

    # Where the way costs nothing, a point inside the gap both checks that the sample is back, and narrows it.
    if hidden and not now.short_of_time and allowance > 0.5 and not np.any(~back & (u < edges[worst])):
        length = _first_changed(now, stretch, edges[worst]) - edges[worst]
        if length > lengths[worst] / 3:
            return now.step(
                edges[worst], 0.4 * length, "going back into a transition that has no point inside it yet"
            )
    # A transition with no point on its slope comes before those that may lie ahead.
    frames = min(
        allowance + now.spare / 2 if hidden else min(allowance, 2 * np.sum(parts.clip(1) - 1)), now.spare
    )
    lowest = np.argmax(parts > 1)
    for target in _ways_back(now, edges[0], edges[lowest] - lengths[lowest] / 8, u, back & falling, ~back):
        if now.detour(now.here - target + finest) + LEAST <= frames:
            return now.step(
                now.here, target - now.here - finest, "going back, to check that the earlier phase returns"
            )
    return None


def _ways_back(
    now: Progress, first: float, nearest: float, u: np.ndarray, returned: np.ndarray, changed: np.ndarray
) -> list[float]:
    """Where the old phase may be back, the best first. `u` are the positions since the transition."""
    stuck = u[changed & (u < max(nearest, first) + now.ctx.fineness[0])].min(initial=np.inf)
    depths = (first - DEPTHS).clip(now.start)
    if len(known := u[returned & (u < stuck)]):
        return [known.max() if np.isfinite(stuck) or known.max() <= depths[0] else nearest]
    if np.isfinite(stuck):
        return depths[depths < stuck - DEPTHS[0] / 4].tolist()
    # Where the way costs less than a second try would, allow for hysteresis at once.
    return [depths[0], nearest] if 0 < now.detour(DEPTHS[0]) < 2 else [nearest]


def has_stayed(now: Progress, stretch: Stretch) -> bool:
    """Whether the axis has been behind a transition, and the sample never came back."""
    passed = now.rows[stretch.middle]
    return bool(
        now.u[passed:].min() < now.profile.u[stretch.first] and not _is_back(now, stretch)[passed:].any()
    )
