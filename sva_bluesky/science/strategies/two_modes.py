"""Which of two modes measures next: the quick one surveys, and the slow one goes where it tells more."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from ..models import mesh
from ..results.transitions import MIN_POINTS, Transition, along_axis, on_unit_axis
from ..series.components import GLITCH, ODDNESS
from ..signal.denoising import Signal, min_points
from .adaptive_1d import FUTILE, settled
from .context import CHECK, Candidate, StrategyContext, beside_strays
from .default import SWEEP

SURVEY = 30  # quick points before the first slow one, times the square of the number of axes
SHARE = 0.25  # of the time at points: the most for the survey, and the least for either mode on several axes
MAX_SWEEP_SHARE = 0.6  # of the time left: the most that the slow mode may add to the first sweep
LOOK = "a slow measurement, for what the quick one may not show"
MAX_SNR = 300  # times the noise: a real step is too odd in shape for more to place it better
CHANCE = (0.0005, 0.002)  # by mode: that a transition hides between two measurements that look alike
MASKED = 0.05  # that one hides beside a known one, where measurements differ in any case
SURE = 0.1  # of the spread of all patterns: a smaller change across a gap may well be no transition
NEAR = 0.1  # of the length of a transition: a point this near its flank will do
SHARPEN = "this mode places the transition here best for its time"
BESIDE = "beside a transition, where another could hide"
ODD = ("the pattern changes unevenly across this gap", "only the slow measurements differ here")
HIDDEN = ("a thin phase could hide in this gap", "a change that only the slow mode shows could hide here")


class Pace(IntEnum):
    """A mode, whatever the user calls it."""

    QUICK = 0
    SLOW = 1


@dataclass(frozen=True)
class MatchedTransition:
    merged: Transition
    snr: dict[Pace, float]  # for each mode that sees it, its height in units of that mode's noise


def match_transitions(signals: list[Signal]) -> list[MatchedTransition]:
    """In ascending order, on the unit axis."""
    found: list[MatchedTransition] = []
    for mode, signal in zip(Pace, signals, strict=False):
        for new in on_unit_axis(signal):
            snr = {
                mode: max(new.strength / float(np.sqrt(np.mean(signal.noise**2))), 1)
                if signal.noise.size
                else 1
            }
            twins = [old for old in found if mode not in old.snr and _overlap(old.merged, new)]
            if twins:
                twin = min(twins, key=lambda old: abs(old.merged.position - new.position))
                both = twin.snr | snr
                found[found.index(twin)] = MatchedTransition(
                    _merged([twin.merged, new], list(both.values())), both
                )
            else:
                found.append(MatchedTransition(new, snr))
    return sorted(found, key=lambda match: match.merged.position)


def _overlap(a: Transition, b: Transition) -> bool:
    return abs(a.position - b.position) < a.uncertainty + b.uncertainty + (a.width + b.width) / 4


def on_slope(transition: Transition) -> bool:
    """Whether noise sets its error bar, and not the gap that it lies in."""
    return transition.uncertainty < transition.width / 3


def _merged(pair: list[Transition], snrs: list[float]) -> Transition:
    """The error bar stays the smaller one: where both lie between the same two points, two tell no more."""
    errors = np.array([t.uncertainty for t in pair]) + 1e-12
    if all(map(on_slope, pair)):  # an odd shape misleads both alike, so only their noise weighs them
        errors /= np.hypot(1, ODDNESS * np.array(snrs))
    position = float(np.average([t.position for t in pair], weights=errors**-2))
    return replace(
        min(pair, key=lambda t: t.uncertainty), position=position, strength=max(t.strength for t in pair)
    )


def merged_transitions(signals: list[Signal]) -> list[Transition]:
    return [match.merged for match in match_transitions(signals)]


def choose(
    quick: StrategyContext, slow: StrategyContext, one_mode: Callable[[StrategyContext], Candidate | None]
) -> Candidate | None:
    """A point in either mode. `one_mode` is the strategy of a campaign that has no modes."""
    return (
        _by_rules(quick, slow)
        or one_mode(_with_short_horizon(quick))
        or slow.farthest("the quick mode has measured every position")
    )


def _by_rules(quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
    """A point in either mode, or None to leave the choice to the default strategy with the quick mode."""
    if candidate := _with_first_sweep(quick, slow):
        return candidate
    if _surveying(quick, slow):
        return None
    if _looking(slow):
        candidate = (first_look(quick, slow) if slow.space.dim == 1 else None) or slow.farthest(LOOK)
    else:
        candidate = slow.first(beside_strays(slow), CHECK)
    if candidate:
        return candidate
    if slow.space.dim > 1:
        quick_s, slow_s = (len(ctx.covered) * ctx.each_s for ctx in (quick, slow))
        return _on_edges(quick, slow, slow_s / (quick_s + slow_s))
    if quick.turn % 3 == 0 and not quick.cost.timed:  # the map goes on
        return None
    best = max(_on_axis(quick, slow), key=lambda rated: rated.rate, default=None)
    return best and best.candidate


def both_settled(quick: StrategyContext, slow: StrategyContext) -> bool:
    """Whether neither mode can bring the precision nearer."""
    assert quick.precision
    if _surveying(quick, slow) or _looking(slow) or len(slow.pending) or any(_on_axis(quick, slow)):
        return False
    reached = max([quick.precision, *(t.uncertainty for t in on_unit_axis(quick.signal()))])
    return settled(replace(quick, precision=reached))


def _with_short_horizon(quick: StrategyContext) -> StrategyContext:
    """For the default strategy, which would else plan one slow pass with all the points that time allows."""
    if quick.space.dim > 1:
        return quick
    return replace(quick, points_left=min(quick.points_left, max(SURVEY - len(quick.covered), 8)))


def _far(slow: StrategyContext) -> bool:
    """Whether one more pass along the axis would take longer than a slow measurement at each stop."""
    return slow.space.dim == 1 and slow.cost.pass_s > SWEEP * slow.each_s / 2


def _with_first_sweep(quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
    if not (_far(slow) and len(slow.covered) < len(quick.covered) <= SWEEP):
        return None
    lacking, trip_s = SWEEP - len(slow.covered), slow.cost.pass_s * (1 - np.ptp(quick.covered))
    share = 1 if len(slow.covered) else MAX_SWEEP_SHARE
    if lacking > share * min(slow.points_left, slow.affordable(trip_s)):
        return None
    return slow.first(slow.state.at[None], LOOK)


def _surveying(quick: StrategyContext, slow: StrategyContext) -> bool:
    count, dim = len(quick.covered), quick.space.dim
    seconds = quick.seconds_left + count * quick.each_s + len(slow.covered) * slow.each_s
    enough = min(SURVEY * dim**2, SHARE * seconds / quick.each_s, (quick.turn + quick.points_left) / 2)
    return count < max(0 if _far(slow) else enough, SWEEP) and quick.farthest("") is not None


def _looking(slow: StrategyContext) -> bool:
    """Whether the slow mode has too few points to tell its noise from change, and can afford the rest."""
    lacking = min_points(slow.space.dim) - len(slow.covered)
    return 0 < lacking <= min(slow.points_left, slow.affordable(0 if len(slow.covered) else slow.cost.pass_s))


def _on_edges(quick: StrategyContext, slow: StrategyContext, share: float) -> Candidate | None:
    """On several axes: between slow measurements that differ, above all where the quick ones do not."""
    seen, dim = slow.signal(), slow.space.dim
    if len(seen.x) < min_points(dim) or not len(quick.signal().x):
        return None
    edges = mesh.edges(mesh.triangulate(seen.x), seen.x)
    ends, survey = seen.x[edges], quick.signal()
    differ = np.linalg.norm(np.diff(seen.z[edges], axis=1)[:, 0], axis=1) > least_change(seen)
    along = survey.z[KDTree(survey.x).query(np.linspace(ends[:, 0], ends[:, 1], 5))[1]]
    unseen = differ & (np.linalg.norm(along - along[0], axis=2).max(0) <= 2 * least_change(survey))
    points = slow.space.snap(ends.mean(1))
    merit = (
        (0.01 + 0.03 * differ + unseen)
        * slow.room(points) ** dim
        * slow.cost_weight(points)
        * slow.allowed(points)
    )
    best = int(np.round(merit / (merit.max() or 1), 6).argmax())
    if not merit[best] or share > (1 - SHARE if unseen[best] else SHARE):
        return None
    return slow.candidate(points[best], ODD[Pace.SLOW] if unseen[best] else LOOK)


class RatedCandidate(NamedTuple):
    rate: float  # of the range, per second
    candidate: Candidate


def least_change(signal: Signal) -> float:
    """Between two measurements, that is neither noise nor too faint to matter."""
    return max(5 * float(np.linalg.norm(signal.noise)), GLITCH / 2)


def _on_axis(quick: StrategyContext, slow: StrategyContext) -> Iterator[RatedCandidate]:
    found = match_transitions([quick.signal(), slow.signal()])
    for match in found:
        # Any mode that sees a step can halve its gap. On its slope, what counts is information per second.
        information = {m: min(c, MAX_SNR) ** 2 / (quick, slow)[m].each_s for m, c in match.snr.items()}
        for mode in (
            [max(information, key=information.__getitem__)] if on_slope(match.merged) else information
        ):
            yield from _sharpen(match, mode, (quick, slow)[mode])
    for mode, ctx in zip(Pace, (quick, slow), strict=True):
        if len(np.unique(ctx.signal().x)) >= MIN_POINTS:
            yield from _search(ctx, mode, _flanks(found))


def first_look(quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
    """The ends of each calm stretch, which differ if it hides something; then the gap that differs most."""
    flanks = _flanks(match_transitions([quick.signal()]))
    ends = [slow.space.cloud.min(), slow.space.cloud.max()]
    points = slow.legal(np.r_[ends, flanks.ravel()].clip(*ends)[:, None])
    points = points[slow.room(points) > NEAR * np.ptp(flanks, axis=1).min(initial=0.1)]
    if len(points):
        return slow.candidate(
            points[slow.seconds(points).argmin()], BESIDE if len(flanks) else HIDDEN[Pace.SLOW]
        )
    if len(slow.signal().x) < 3:
        return None
    x, change, known = _calm_steps(slow.signal(), flanks)
    middle = (x[:-1] + x[1:]) / 2
    # These few points cannot tell their own noise, but the calmest gap has no more than that.
    odd = change > max(1.4 * change[~known].min(initial=np.inf), least_change(slow.signal()))
    options = _best(slow, middle, odd * slow.room(middle[:, None]) * change**6, ODD[Pace.SLOW])
    return next((rated.candidate for rated in options), None) or slow.first(
        flanks.mean(1, keepdims=True), SHARPEN
    )


def _calm_steps(signal: Signal, flanks: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions, the change across each gap that holds no known transition, and which gaps hold one."""
    x, z = along_axis(signal)
    low, high = (flanks + NEAR * np.diff(flanks) * [1, -1]).T
    known = ((x[1:, None] > low) & (x[:-1, None] < high)).any(1)
    return x, np.linalg.norm(np.diff(z, axis=0), axis=1) * ~known, known


def _flanks(found: list[MatchedTransition]) -> np.ndarray:
    """(n, 2): where each transition has not begun, and where it is over."""
    reaches = [(s.merged.position, s.merged.uncertainty + 1.2 * s.merged.width) for s in found]
    return np.array([(at - reach, at + reach) for at, reach in reaches]).reshape(-1, 2)


def _best(
    ctx: StrategyContext, places: np.ndarray, gains: np.ndarray, reason: str
) -> Iterator[RatedCandidate]:
    points = ctx.space.snap(places[:, None])
    seconds = ctx.seconds(points)
    if ctx.cost.timed:  # a long trip may have to be made back, so the work here is better finished first
        seconds = seconds + 10 * (seconds - ctx.cost.dwell_s) ** 2 / ctx.cost.pass_s
    rates = np.where(ctx.allowed(points), gains / seconds, 0)
    if rates.max(initial=0) > 0:
        best = np.round(rates / rates.max(), 6).argmax()
        yield RatedCandidate(float(rates[best]), ctx.candidate(points[best], reason))


def _sharpen(match: MatchedTransition, mode: Pace, ctx: StrategyContext) -> Iterator[RatedCandidate]:
    """A point at best halves an error bar, and on a noisy slope it is one more estimate among many."""
    at, error, width = match.merged.position, match.merged.uncertainty, match.merged.width
    reach, x = max(error, width / 3), ctx.covered[:, 0]
    if ctx.precision and (error <= ctx.precision or np.sum(np.abs(x - at) < 2 * reach) >= FUTILE):
        return
    alone = 2.4 * width * np.hypot(1 / match.snr[mode], 1 / MAX_SNR)
    gain = error - max(error / 2, error * alone / np.hypot(error, alone))
    # The fit needs the levels on either side as well as the slope.
    edges = np.unique(np.r_[0, x, 1].clip(at - 4 * reach, at + 4 * reach))
    middle = (edges[:-1] + edges[1:]) / 2
    use = np.diff(edges) / (1 + ((middle - at) / reach) ** 2)
    yield from _best(ctx, middle, gain * use / use.max(initial=1e-30), SHARPEN)


def _search(ctx: StrategyContext, mode: Pace, flanks: np.ndarray) -> Iterator[RatedCandidate]:
    """Halve the gaps whose change is neither a known transition's nor a drift that the next gaps share."""
    x, change, known = _calm_steps(ctx.signal(), flanks)
    length = np.diff(x)
    # A much shorter gap shows noise or the step's own tail, and so cannot vouch for a drift.
    changes, lengths = np.pad(np.where(known, np.inf, change), 1, constant_values=np.inf), np.pad(length, 1)
    speeds = [changes[side] / np.maximum(lengths[side], length / 2) for side in (np.s_[:-2], np.s_[2:])]
    drift = np.nan_to_num(np.min(speeds, axis=0), posinf=0)
    odd = change > np.maximum(least_change(ctx.signal()), 2 * drift * length)
    middle = (x[:-1] + x[1:]) / 2
    room = ctx.room(middle[:, None])
    likely = odd * np.minimum(change / SURE, 1) ** 2
    yield from _best(ctx, middle, likely * room * (room > (ctx.precision or 0)), ODD[mode])
    if ctx.precision:
        return
    yield from _best(ctx, middle, CHANCE[mode] * room * ~known, HIDDEN[mode])
    gap = np.searchsorted(x, flanks).clip(1, len(middle)) - 1
    masked = known[gap] * np.abs(x[gap + np.arange(2)] - flanks)
    masked *= (masked > 0.04) & ~np.isin(gap, np.searchsorted(x, ctx.pending) - 1)
    yield from _best(ctx, flanks.ravel(), MASKED * masked.ravel(), BESIDE)
