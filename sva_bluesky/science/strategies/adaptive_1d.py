"""The default strategy on one axis: cut the gaps that a straight line crosses worst.

A gap's value is its squared departure from that line. The GP forecasts it where it can, and else the bends
at the gap's ends stand in.
"""

from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..models.log_odds import LogOddsGP
from ..results.transitions import MIN_POINTS, along_axis, early_intervals, on_unit_axis
from ..signal.denoising import Signal
from ..space.coordinates import tidy
from ..space.search_space import thinned
from .context import CHECK, UNEVEN, Candidate, StrategyContext, beside_strays
from .division import PARTS, divisions

SEARCH = 0.3  # the need of all that may hide, as a share of the need of all that is seen
REASONS = (
    UNEVEN,
    "a narrow phase could lie between the two nearest points",
    "the position of the change here is not yet precise enough",
    "a transition may lie between the two nearest points",
)
FORECAST = "the model expects the highest scientific value here"
STEEP = 6  # a change this quick would cover the spread of all patterns so many times over the range
RUNS = (4, 6, 10, 16, 26, 42)  # points that a parabola is fitted to
GENTLE = 10  # a parabola through so many points needs no forecast
MAX_PLANNED = 500
DETOURS = 1.3  # halving a gap goes to and fro, which lengthens the trip
COARSEST = 0.09  # the widest gap that a finished map may have; a quarter of it if nothing was found
UNSEEN = 0.06  # of the spread of all patterns: a gap with more change than this could hide a transition
FIRST_FIT = 13  # points: the model of the series is fitted after the first sweep,
REFIT = 1.4  # and again each time the points have grown by this factor
PLAIN = 0.3  # and with more than this, even an onset shows in the bends
FUTILE = 40  # points across a transition, past which more hardly narrow it


class Offer(NamedTuple):
    need: float  # of the gap that the candidate cuts, as far as it shows above the noise
    candidate: Candidate | None


class Adaptive1D:
    def __init__(self, gp: bool, coarsest: float = COARSEST) -> None:
        self._coarsest = coarsest
        self._gp = LogOddsGP() if gp else None
        self._known: tuple[list[int], list[tuple[float, float, bool]]] = [], []  # rows, and what they gave

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        return self.offer(ctx).candidate

    def offer(self, ctx: StrategyContext, weight: np.ndarray | None = None) -> Offer:
        """`weight` is the share of the need seen in each of the signal's gaps that falls to this mode."""
        signal = ctx.signal()
        x, z = along_axis(signal)
        if len(x) < 3:
            return Offer(0, None)
        weight = np.ones(len(x) - 1) if weight is None else weight
        needs, cut, rough = self._needs(ctx, x, z, weight)
        # Pending points and strays cut gaps into pieces, which share their need.
        edges = np.unique(ctx.covered[:, 0])
        length, middle = np.diff(edges), (edges[:-1] + edges[1:]) / 2
        whole = (np.searchsorted(x, middle) - 1).clip(0, len(x) - 2)
        urgent = int(np.count_nonzero(needs[2]))
        needs = needs[:, whole] * length / np.diff(x)[whole]
        beside = beside_strays(ctx)
        checked = np.searchsorted(edges, beside[:, 0]).clip(1, len(length)) - 1
        needs[1, checked] = np.maximum(needs.max(), (0.1 * length[checked]) ** 0.2)

        seen, unseen = (need[:, None] ** 5 / PARTS**4 for need in (needs[0], needs[1:].max(0)))
        forecast = divisions(self._gp, signal, edges, needs[0] * rough[whole]) if self._gp else {}
        for gap, division in forecast.items():
            seen[gap] = division.left * weight[whole[gap]] ** 5
        gains = np.minimum.accumulate(-np.diff(np.maximum(seen, unseen)), axis=1).clip(0)

        room, free = _room(ctx, edges, middle)
        gains[room <= 0] = 0
        cuts = plan(ctx, gains, room, middle, urgent)
        if not cuts.any():
            return Offer(0, None)
        gap = next_gap(ctx, gains[:, 0], middle, np.flatnonzero(cuts))
        clear = seen[gap, 0] - 0.3 * np.sum(signal.noise**2) * length[gap] * weight[whole[gap]] ** 5
        need = max(max(clear, 0) ** 0.2, *needs[2:, gap])
        if gap in checked:
            return Offer(needs[1, gap], ctx.candidate(beside[checked == gap][0], CHECK))
        parts, side = cuts[gap] + 1, ctx.cost.sides(ctx.branch)[0]
        reason = REASONS[np.argmax([seen[gap, 0], *needs[1:, gap] ** 5])]
        if side and ctx.cost.timed:  # going back is slow, so step through the gap instead of halving it
            share = 0.5 + side * (1 / min(parts, 3) - 0.5)
        elif gap in forecast and seen[gap, 0] > unseen[gap, 0]:
            share, reason = forecast[gap].cut(parts), FORECAST
        else:
            share = cut[whole[gap]] - 0.5 + (parts + (middle[gap] < ctx.state.at[0])) // 2 / parts
            share = np.clip(share, 0.15, 0.85)
        target = edges[gap] + share * length[gap]
        options = np.r_[target, middle[gap], free[np.abs(free - target).argsort(kind="stable")[:8]]]
        return Offer(need, ctx.first(options[:, None], reason))

    def _needs(
        self, ctx: StrategyContext, x: np.ndarray, z: np.ndarray, weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """A row per reason of each gap's need, where to cut it, and whether a parabola fails to follow it.

        Need is the fifth root of an error, which makes it proportional to the points that the gap should get.
        """
        signal, length = ctx.signal(), np.diff(x)
        seen, cut, run, gentle = 0 * length, np.full(len(length), 0.5), np.full(len(length), np.inf), 1.0
        if z.shape[1]:
            error, cut, run = missed(x, z, signal.noise)
            cut[np.convolve(weight < 1, [1, 0, 1])[1:-1] > 0] = (
                0.5  # the other mode knows where that tail ends
            )
            change = np.pad(np.sum(np.diff(z, axis=0) ** 2, axis=1), 1)
            alone = change[1:-1] / (change[:-2] + change[1:-1] + change[2:] + 0.05)
            seen = error**0.2 * (1 + 1.2 * alone)  # a step within one gap is sharper than it shows
            gentle = float(seen @ (run >= GENTLE) / (seen.sum() + 1e-30)) ** 8
        # While all that is seen is gentle, searching evenly matters as much as following it.
        hidden = length / length.sum() * ((SEARCH + (1 - SEARCH) * gentle) * seen.sum() or 1)
        top = max(seen.max(), hidden.max())
        asked = 1.5 * top * open_gaps(ctx, self._coarsest) * (weight > 0.5) if ctx.precision else 0 * length
        return (
            np.stack([weight * seen, hidden, asked, weight * top * self._unsure(signal, x, z)]),
            cut,
            run < GENTLE,
        )

    def _unsure(self, signal: Signal, x: np.ndarray, z: np.ndarray) -> np.ndarray:
        """For each gap, how much it holds of a transition's interval: just over 1 for a quarter or more.

        A weak onset or a kink hardly bends the signal, and a distance may hide a change of the cell.
        """
        stage = np.floor(np.log(len(signal.rows) / FIRST_FIT) / np.log(REFIT) + 1e-9)
        rows = signal.rows[: int(FIRST_FIT * REFIT**stage) * (stage >= 0)].tolist()
        if rows != self._known[0]:
            self._known = rows, early_intervals(signal, len(rows))
        unsure = np.zeros(len(x) - 1)
        for position, error, is_step in self._known[1]:
            ends = (np.searchsorted(x, [position - error, position + error]) - [1, 0]).clip(0, len(x) - 1)
            if np.linalg.norm(z[ends[1]] - z[ends[0]]) > (UNSEEN if is_step else PLAIN):
                continue  # its bends lead there already
            inside = np.diff(x.clip(position - error, position + error))
            unsure = np.maximum(unsure, np.minimum(2 * inside / error, 1.01))
        return unsure


def _room(ctx: StrategyContext, edges: np.ndarray, middle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many more points each gap can hold and, where not all positions exist, those that are free."""
    space = ctx.space
    room = (np.floor(np.diff(edges) / ctx.fineness[0] + 1e-3) - 1) * ctx.allowed(space.snap(middle[:, None]))
    if space.pool is None and not space.partial:
        return room, middle[:0]
    free = space.cloud[ctx.allowed(space.cloud), 0]
    held = np.diff(np.searchsorted(free, edges))
    return (np.maximum(room, held) if space.pool is None else held), free


def curvature(x: np.ndarray, z: np.ndarray, noise: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The t² term of a parabola through each run of `size` points, and its variance from noise."""
    t = sliding_window_view(x, size)
    span = t[:, -1:] - t[:, :1]
    t = (t - t.mean(1, keepdims=True)) / span
    second, third = (np.mean(t**power, axis=1, keepdims=True) for power in (2, 3))
    bow = t**2 - second - t * third / second  # t² without its straight part
    weights = bow / np.sum(bow**2, axis=1, keepdims=True) / span**2
    bend = np.einsum("nm,nkm->nk", weights, sliding_window_view(z, size, axis=0))
    return bend, noise * np.sum(weights**2, axis=1)


def missed(x: np.ndarray, z: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each gap: its integrated squared error, where to cut it, and how long a run a parabola fits."""
    noise, gaps = float(np.sum(sigma**2)), np.arange(len(x) - 1)
    length, change = np.diff(x), np.sum(np.diff(z, axis=0) ** 2, axis=1)
    bend, variance = curvature(x, z, noise, 3)
    ends = np.clip([gaps - 1, gaps], 0, len(bend) - 1)
    at_ends = np.maximum(np.sum(bend**2, axis=1) - variance, 0)[ends]
    square = 0.7 * at_ends.max(0) + 0.3 * at_ends.min(0)
    arched = (np.sum(bend[ends[0]] * bend[ends[1]], axis=1) > 0) & (ends[0] != ends[1])

    # Noise hides a gentle bend and feigns a sharp one, so take the longest run that agrees with all shorter.
    # Until something steep has shown itself, it takes more proof that a bend is not noise.
    deviations = 2.2 if ((np.sqrt(change) - 3 * np.sqrt(noise)) / length).max() > STEEP else 3.6
    disagree = (1 + deviations / np.sqrt(len(sigma))) ** 2
    shorter = [(bend[end], variance[end]) for end in ends]
    longest, agrees = np.zeros(len(gaps)), np.ones(len(gaps), bool)
    for size in (size for size in RUNS if size <= len(x)):
        centred = np.clip(gaps + 1 - size // 2, 0, len(x) - size)
        bend, variance = (v[centred] for v in curvature(x, z, noise, size))
        for other, its_variance in shorter:
            agrees &= np.sum((bend - other) ** 2, axis=1) < disagree * its_variance
        square = np.where(agrees, np.maximum(np.sum(bend**2, axis=1) - variance, 0.1 * variance), square)
        longest[agrees] = size
        shorter.append((bend, variance))

    # Next to a step the bend is the step's. Unless it arches, a gap holds only as much as its ends differ.
    cap = 0.1 * length * (np.maximum(change - 2 * noise, 0) + 0.3 * noise)
    error = np.minimum(square * length**5 / 30, np.maximum(cap, arched * at_ends.min(0) * length**5 / 30))

    # Where one neighbour is far steeper, its tail ends near that side.
    slope = np.pad(np.sqrt(change) / length, 1, mode="edge")
    pull = np.maximum(np.stack([slope[:-2], slope[2:]]) / (slope[1:-1] + 1e-12), 1) ** 0.4
    return error, np.where(longest > 0, 0.5, np.clip(pull[1] / pull.sum(0), 0.2, 0.8)), longest


def share_out(gains: np.ndarray, room: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """How many of `count` points each gap gets, and the error that they remove, from each cut's `gains`."""
    rows = np.argsort(-tidy(gains[:, 0] ** 0.2), kind="stable")[:count]
    possible = (gains[rows] * (PARTS[:-1] <= room[rows, None]))[:, :count]
    best = np.argsort(-tidy(possible**0.2), axis=None, kind="stable")[:count]
    best = best[possible.flat[best] > 0]
    return np.bincount(rows[best // possible.shape[1]], minlength=len(gains)), float(
        possible.flat[best].sum()
    )


def plan(
    ctx: StrategyContext, gains: np.ndarray, room: np.ndarray, middle: np.ndarray, urgent: int
) -> np.ndarray:
    """How many more points each gap should get, before the campaign's end or else in the next pass.

    If some gaps are `urgent` for the precision asked for, the pass is just long enough for them.
    """
    cost, here, need = ctx.cost, ctx.state.at[0], gains[:, 0]
    horizon = min(ctx.points_left, ctx.affordable())
    if np.isinf(horizon) or ctx.precision:
        horizon = min(horizon, (urgent or max(8, len(need) // 2)) if cost.timed else 1)
    count = int(np.clip(horizon, 1, MAX_PLANNED))
    cuts, _ = share_out(gains, room, count)
    if not (cost.timed and cuts.any()) or (urgent and np.isinf(ctx.seconds_left)):
        return cuts
    # A far gap may not be worth the trip: try stretches, each with the points that it leaves time for.
    wanted, sweep_s = middle[cuts > 0], (cost.up_s[0] + cost.down_s[0]) / 2
    near = middle[need > 0][np.argsort(np.abs(middle[need > 0] - here), kind="stable")[:2]]
    ends = np.r_[wanted[thinned(len(wanted), 10)], near, here]
    base_s = 2 * sweep_s + (len(need) + count) * ctx.each_s
    plans = []
    for low, high in product(ends[ends <= here], ends[ends >= here]):
        trip_s = DETOURS * (high - low + min(here - low, high - here)) * sweep_s
        points = int(np.clip(ctx.affordable(trip_s), 1, count))
        cuts, removed = share_out(gains * ((middle >= low) & (middle <= high))[:, None], room, points)
        error = max(float(gains.sum()) - removed, 0)
        if np.isinf(ctx.seconds_left):  # with no budget time still counts, as it would buy more points
            error *= (base_s + trip_s) ** 4
        plans.append((not cuts.any(), error, cuts))
    return min(plans, key=lambda option: option[:2])[2]


def next_gap(ctx: StrategyContext, gain: np.ndarray, middle: np.ndarray, gaps: np.ndarray) -> int:
    """The neediest of the planned gaps or, if travel takes time, the next on the way to the nearer end."""
    cost, away = ctx.cost, tidy(middle[gaps] - ctx.state.at[0])
    if not cost.timed:
        return int(gaps[tidy(gain[gaps] ** 0.2).argmax()])
    way = -1 if -away.min() < away.max() else 1
    side = cost.sides(ctx.branch)[0]
    if ((away * side > 0) & (away * side < cost.backoff[0])).any():
        way = side
    nearest = (np.abs(away) + (away * way <= 0)).argmin()
    if away[nearest] * side < 0:  # one run-up serves a whole group
        nearest = np.where(np.abs(away - away[nearest]) < cost.backoff[0], away * side, np.inf).argmin()
    return int(gaps[nearest])


def open_gaps(ctx: StrategyContext, coarsest: float = COARSEST) -> np.ndarray:
    """Which gaps between the signal's sorted positions still need a point, and can take one."""
    assert ctx.precision
    signal = ctx.signal()
    x, z = along_axis(signal)
    found, length, change = on_unit_axis(signal), np.diff(x), np.linalg.norm(np.diff(z, axis=0), axis=1)
    middle = ctx.space.snap((x[:-1] + length / 2)[:, None])
    cuttable = ctx.new(middle) & (middle[:, 0] > x[:-1]) & (middle[:, 0] < x[1:])
    bar = np.full(len(length), max(UNSEEN, 5 * float(np.linalg.norm(signal.noise))))
    wanted = length > (coarsest if found or (change > bar).any() else coarsest / 4)
    for transition in found:
        reach = max(transition.uncertainty, transition.width / 2)
        across = (x[1:] > transition.position - reach) & (x[:-1] < transition.position + reach)
        bar[across] = np.maximum(bar[across], transition.strength / 3)
        if transition.uncertainty > ctx.precision and across.sum() < FUTILE:
            wanted[np.argmax(across * cuttable * length * (change + 1e-9))] |= (across & cuttable).any()
    return cuttable & (wanted | (change > bar) & (length > 2 * ctx.precision))


def settled(ctx: StrategyContext) -> bool:
    """Whether the whole axis has been seen, and no point would bring the precision nearer."""
    seen, cloud = ctx.signal().x, ctx.space.cloud
    if len(seen) < MIN_POINTS or max(seen.min() - cloud.min(), cloud.max() - seen.max()) > COARSEST / 4:
        return False
    return not open_gaps(ctx).any()
