"""The next step on new ground: long where the value just ahead is low, and short where it is high."""

import numpy as np

from ...history.steep import TAIL
from ...models.forecast import Forecast
from ...space.search_space import JITTER
from ..context import Candidate
from .again import LEAST
from .progress import ENDLESS, Progress

USUAL_SIZE = 0.3  # of a transition, as a share of a pattern, before any is seen
GROUPS = 150  # frames shorter than so many to the range are judged in groups
KEPT = 0.45  # of all frames, for transitions, by a pass that will not return
NOTICED = 1.6  # times the noise between two frames
BRAKING = {True: 8, False: 5}  # the most that a step shrinks at once, on the fly or stepping


def pace(now: Progress, forecast: Forecast | None, rows: np.ndarray, frames: float) -> float:
    """The step after these rows that gives a transition so many frames, each of about the same value.

    A frame's value is Eq. 1 with the one neighbour that it has yet: the distance between their patterns.
    """
    profile, size = now.profile, max(int(1 / (now.cruise * GROUPS)), 1)
    rows = rows[len(rows) % size :].reshape(-1, size)
    if len(rows) < 3 or frames < 1:
        return np.inf
    lengths, noise = np.diff(now.u[rows].mean(1)).clip(1e-9), profile.noise * np.sqrt(2 / size) + 1e-9
    value = np.linalg.norm(np.diff(now.z[rows].mean(1), axis=0), axis=1)
    value = np.sqrt(np.maximum(value**2 - noise**2, noise**2 / 4))
    density, last = value / lengths, lengths[-1] / size
    sizes = [stretch.size for stretch in profile.stretches]
    whole = max(sizes if any(stretch.over for stretch in profile.stretches) else [USUAL_SIZE, *sizes])
    calm = (
        value
        < np.maximum(NOTICED * noise, TAIL / 4 * whole * lengths / (now.cruise * size))
        + 2 * profile.drift * lengths
    )
    if calm[-1]:
        return 3 * last
    if value[-1] > whole / 2 and not now.flying:  # a short step shows whether the change is over
        return last / BRAKING[False]
    growth, doubt = forecast.growth(np.log(density), (noise / value) ** 2) if forecast else (0, 0)
    # Too slow costs a frame, but too fast may cost the transition. The doubt grows with the step.
    coming = max(density[-1] * np.exp(growth + doubt * min(last / now.cruise, 1)) - profile.drift, 1e-9)
    # Equal steps in the angle arcsin √done tell equally much, so both tails get more than their share.
    since = np.flatnonzero(np.r_[True, calm])[-1]
    done = max([value[since:].sum(), *(stretch.size for stretch in profile.stretches if not stretch.over)])
    steepest = max(coming, density[since:].max())
    each = max(np.pi / 2 * min(max(whole, done), 2 * np.sqrt(done * whole)) / frames, noise / np.sqrt(size))
    return max(each / np.sqrt(coming * steepest), last / BRAKING[now.flying])


def advance(now: Progress, forecast: Forecast | None) -> Candidate | None:
    ctx, frames = now.ctx, np.floor(now.frames + 1e-6)
    if not now.begun and now.way < 0 and now.here - now.start > 1.5 * now.cruise:
        length = min(now.cruise, now.longest_back) if len(ctx.covered) or now.flying else 1e-12
        return now.step(
            now.here, -length, "measuring on the way to the upper end, because heating may change the sample"
        )
    if not (now.begun or now.flying):
        return now.step(now.start, 1e-12, "the start of one pass over the range")
    if now.flying and now.begun and now.short_of_time and now.here < now.frontier - JITTER:
        length = min(now.longest, now.frontier - now.here + now.cruise)
        return now.step(now.here, length, "moving on to the part that is not measured yet")
    if not now.flying and now.short_of_time and frames < 4 * now.rest:
        stops = np.ceil(np.clip(ctx.affordable() / 2, 1, max(ENDLESS / 4 - ctx.turn, 1)))
        length = (ctx.seconds_left - stops * now.frame_s) / ctx.cost.ramp_s(now.way) / stops
        return now.step(now.frontier, length, "a pass over as much of the range as the time allows")

    length, reason = now.cruise, "going on at the usual pace, because the pattern changes little"
    share = max(now.spare, 0) / (1 + now.expected)
    if (kept := _kept(now)) is not None:
        length = min(length, now.rest / max(now.frames - kept, 1))
    if (slower := pace(now, forecast, now.rows, _frames_for_change(now, share))) < length:
        length, reason = slower, "going slowly, because the model expects a change just ahead"
    # Steps that can be taken again are better placed then, with both sides known.
    even = now.rest / max(frames, 1) * (now.spare < 1 or not (now.flying or ctx.cost.one_way[0]))
    length = max(length, even, ctx.fineness[0])
    if now.flying and now.short_of_time:
        length = min(length, now.longest)
    elif now.rest < 1.3 * length and not now.flying:
        length = now.rest
    joined = now.flying and abs(now.here - now.frontier) <= JITTER  # a readback's jitter is no move
    return now.step(now.here if joined else now.frontier, length, reason)


def _frames_for_change(now: Progress, share: float) -> float:
    """A transition's share, or less if the one in hand has used much of that."""
    if now.ctx.cost.one_way[0]:  # which cannot come back for more
        share = max(share, min(2 * share, (1 - KEPT) * now.spare))
    open_now = [stretch for stretch in now.profile.stretches[-1:] if not stretch.over]
    return min([share, *(max(3 * now.allowance(stretch), share / 3) for stretch in open_now)])


def _kept(now: Progress) -> float | None:
    """If the pass will not return, the frames kept for transitions. It spends the others on the way."""
    ctx, found, total = now.ctx, now.profile.stretches, now.ctx.turn + now.frames
    # They dwindle only near the end, since a transition may come at any point.
    left = np.cbrt(max(now.rest - now.cruise, 0) / (now.end - now.start))
    if ctx.cost.one_way[0]:
        return min(KEPT * total * left, (1 - KEPT / 2) * now.spare)
    if now.flying or now.endless:
        return None
    if now.short_of_time:
        last = now.profile.u[found[-1].first] if found else now.end
        return 0 if now.expected < 0.5 and now.detour(now.end - last) / 2 > now.spare else None
    # Only the points are counted, but a way back that takes longer than half of them is no saving.
    # A transition can then borrow from the rest of the pass, so few are kept.
    # But once it has had to go back for one, the last one will need that too.
    kept = max(KEPT / 3 * total * left, (LEAST + 2) * now.falling.any())
    way_back_s = ctx.cost.ramp_s(-now.way) or np.inf  # a heater that tells no speed
    return kept if way_back_s > total / 2 * now.frame_s else None
