"""With two modes on one axis: what a measurement in each would take off the transitions' error bars."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..results.changepoints import WEAKEST
from ..results.precision import FUTILE
from ..results.sightings import Sighting, on_slope, sightings
from ..results.transitions import MIN_POINTS, along_axis
from ..signal.denoising import Signal
from .context import Candidate, StrategyContext

QUICK, SLOW = 0, 1
CLEAREST = 300  # times the noise: a real step is too odd in shape for more to place it better
CHANCE = (0.0005, 0.002)  # by mode: that a transition hides between two measurements that look alike
MASKED = 0.05  # that one hides beside a known one, where measurements differ in any case
SURE = 0.1  # of the spread of all patterns: a smaller change across a gap may well be no transition
NEAR = 0.1  # of the length of a transition: a point this near its flank will do
SHARPEN = "this mode places the transition here best for its time"
BESIDE = "beside a transition, where another could hide"
ODD = ("the pattern changes unevenly across this gap", "only the slow measurements differ here")
HIDDEN = ("a thin phase could hide in this gap", "a change that only the slow mode shows could hide here")


class Job(NamedTuple):
    rate: float  # of the range, per second
    mode: int
    choice: Candidate


def least_change(signal: Signal) -> float:
    """Between two measurements, that is neither noise nor too faint to matter."""
    return max(5 * float(np.linalg.norm(signal.noise)), WEAKEST / 2)


def on_axis(quick: StrategyContext, slow: StrategyContext) -> Iterator[Job]:
    found = sightings([quick.signal(), slow.signal()])
    for sighting in found:
        # Any mode that sees a step can halve its gap. On its slope, what counts is information per second.
        worth = {m: min(c, CLEAREST) ** 2 / (quick, slow)[m].each_s for m, c in sighting.clarity.items()}
        for mode in [max(worth, key=worth.__getitem__)] if on_slope(sighting.merged) else worth:
            yield from _sharpen(sighting, mode, (quick, slow)[mode])
    for mode, now in enumerate((quick, slow)):
        if len(np.unique(now.signal().x)) >= MIN_POINTS:
            yield from _search(now, mode, _flanks(found))


def first_look(quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
    """The ends of each calm stretch, which differ if it hides something; then the gap that differs most."""
    flanks = _flanks(sightings([quick.signal()]))
    ends = [slow.space.cloud.min(), slow.space.cloud.max()]
    points = slow.legal(np.r_[ends, flanks.ravel()].clip(*ends)[:, None])
    points = points[slow.room(points) > NEAR * np.ptp(flanks, axis=1).min(initial=0.1)]
    if len(points):
        return Candidate(points[slow.seconds(points).argmin()], BESIDE if len(flanks) else HIDDEN[SLOW])
    if len(slow.signal().x) < 3:
        return None
    x, change, known = _calm_steps(slow.signal(), flanks)
    middle = (x[:-1] + x[1:]) / 2
    # These few points cannot tell their own noise, but the calmest gap has no more than that.
    odd = change > max(1.4 * change[~known].min(initial=np.inf), least_change(slow.signal()))
    jobs = _best(slow, SLOW, middle, odd * slow.room(middle[:, None]) * change**6, ODD[SLOW])
    return next((job.choice for job in jobs), None) or slow.first(flanks.mean(1, keepdims=True), SHARPEN)


def _calm_steps(signal: Signal, flanks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions, the change across each gap that holds no known transition, and which gaps hold one."""
    x, z = along_axis(signal)
    low, high = (flanks + NEAR * np.diff(flanks) * [1, -1]).T
    known = ((x[1:, None] > low) & (x[:-1, None] < high)).any(1)
    return x, np.linalg.norm(np.diff(z, axis=0), axis=1) * ~known, known


def _flanks(found: list[Sighting]) -> np.ndarray:
    """(n, 2): where each transition has not begun, and where it is over."""
    reaches = [(s.merged.position, s.merged.uncertainty + 1.2 * s.merged.width) for s in found]
    return np.array([(at - reach, at + reach) for at, reach in reaches]).reshape(-1, 2)


def _best(
    now: StrategyContext, mode: int, places: np.ndarray, gains: np.ndarray, reason: str
) -> Iterator[Job]:
    points = now.space.snap(places[:, None])
    seconds = now.seconds(points)
    if now.travel.timed:  # a long trip may have to be made back, so the work here is better finished first
        seconds = seconds + 10 * (seconds - now.travel.dwell_s) ** 2 / now.travel.pass_s
    rates = np.where(now.allowed(points), gains / seconds, 0)
    if rates.max(initial=0) > 0:
        best = np.round(rates / rates.max(), 6).argmax()
        yield Job(float(rates[best]), mode, Candidate(points[best], reason))


def _sharpen(sighting: Sighting, mode: int, now: StrategyContext) -> Iterator[Job]:
    """A point at best halves an error bar, and on a noisy slope it is one more estimate among many."""
    at, error, width = sighting.merged.position, sighting.merged.uncertainty, sighting.merged.width
    reach, x = max(error, width / 3), now.covered[:, 0]
    if now.precision and (error <= now.precision or np.sum(np.abs(x - at) < 2 * reach) >= FUTILE):
        return
    alone = 2.4 * width * np.hypot(1 / sighting.clarity[mode], 1 / CLEAREST)
    gain = error - max(error / 2, error * alone / np.hypot(error, alone))
    # The fit needs the levels on either side as well as the slope.
    edges = np.unique(np.r_[0, x, 1].clip(at - 4 * reach, at + 4 * reach))
    middle = (edges[:-1] + edges[1:]) / 2
    use = np.diff(edges) / (1 + ((middle - at) / reach) ** 2)
    yield from _best(now, mode, middle, gain * use / use.max(initial=1e-30), SHARPEN)


def _search(now: StrategyContext, mode: int, flanks: np.ndarray) -> Iterator[Job]:
    """Halve the gaps whose change is neither a known transition's nor a drift that the next gaps share."""
    x, change, known = _calm_steps(now.signal(), flanks)
    length = np.diff(x)
    # A much shorter gap shows noise or the step's own tail, and so cannot vouch for a drift.
    changes, lengths = np.pad(np.where(known, np.inf, change), 1, constant_values=np.inf), np.pad(length, 1)
    speeds = [changes[side] / np.maximum(lengths[side], length / 2) for side in (np.s_[:-2], np.s_[2:])]
    drift = np.nan_to_num(np.min(speeds, axis=0), posinf=0)
    odd = change > np.maximum(least_change(now.signal()), 2 * drift * length)
    middle = (x[:-1] + x[1:]) / 2
    room = now.room(middle[:, None])
    likely = odd * np.minimum(change / SURE, 1) ** 2
    yield from _best(now, mode, middle, likely * room * (room > (now.precision or 0)), ODD[mode])
    if now.precision:
        return
    yield from _best(now, mode, middle, CHANCE[mode] * room * ~known, HIDDEN[mode])
    gap = np.searchsorted(x, flanks).clip(1, len(middle)) - 1
    masked = known[gap] * np.abs(x[gap + np.arange(2)] - flanks)
    masked *= (masked > 0.04) & ~np.isin(gap, np.searchsorted(x, now.pending) - 1)
    yield from _best(now, mode, flanks.ravel(), MASKED * masked.ravel(), BESIDE)
