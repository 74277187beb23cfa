"""On one axis: the transitions of a sample that lags, has hysteresis, or does not come back."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..history import crossing
from ..history.crossing import Crossing
from ..history.memory import remembered
from ..history.scores import new_ground, outward
from ..series.components import ODDNESS
from ..signal.denoising import Signal
from ..signal.observations import Observations
from .transitions import MIN_POINTS, Kind, Transition, on_unit_axis

BRANCH = {1: "up", -1: "down"}
QUANTILES = np.array([0.025, 0.5, 0.975])
BEYOND = 0.06  # of the range: so far past a step, its new phase is followed
NEGLIGIBLE = 0.1  # of a step's width: less hysteresis may be a fault of its form


@dataclass(frozen=True)
class Lag:
    """The time constant with which the sample follows the readback, and its 95% interval."""

    seconds: float
    low: float
    high: float


class History(NamedTuple):
    """On the unit axis."""

    transitions: list[Transition]
    twins: list[Transition]  # those with hysteresis, which are among the others too
    lag: Lag | None  # only on the fly
    signal: Signal  # of the way out
    remembered: np.ndarray  # of each measurement


def history(observations: Observations, slow: bool) -> History:
    """On a `slow` axis, a sample is taken to have a memory until it shows otherwise."""
    trajectory, x = observations.trajectory, observations.x[:, 0]
    lags_s, flying = trajectory.lag_s(QUANTILES), trajectory.flying
    if flying:
        x = trajectory.sample(lags_s[1])
    memory = remembered(x, observations.scores())
    if not (flying or slow or memory.any()):
        signal = observations.signal(None)
        found = [_allowing_for_lag(t, observations, x, memory, lags_s) for t in on_unit_axis(signal)]
        return History(found, [], None, signal, memory)

    # Frames that were taken at unlike rates cannot be put in order until the lag is known.
    signal = observations.subset(
        ~memory & (outward(x) | ((not flying) & (np.diff(np.abs(x - x[0]), prepend=0) > 0))), x
    )
    rough = on_unit_axis(signal)
    steps = {t: fit for t in rough if (fit := _crossing(observations, x, t, rough))}
    crossing.fit(list(steps.values()))
    branches = [_branches(t, fit, x) for t, fit in steps.items()]
    fitted = [t for pair in branches for t in pair]
    if steps:
        lags_s = np.quantile([fit.draws().lag_s for fit in steps.values()], QUANTILES)
    if flying:
        x = trajectory.sample(lags_s[1])
        memory = remembered(x, observations.scores())
    others = _between_steps(observations, x, memory, fitted, list(steps.values()), rough)
    branches += [[_allowing_for_lag(t, observations, x, memory, lags_s)] for t in others]
    for way in BRANCH:
        rows = new_ground(np.where(np.arange(len(x)) >= np.argmax(way * x), -way * x, -np.inf))
        for t in on_unit_axis(observations.subset(rows, x)) if memory[rows].any() else ():
            _add_from_way_back(branches, t, x[rows], memory[rows], way)
    found = sorted((t for pair in branches for t in pair), key=lambda t: t.position)
    twins = [t for pair in branches if len(pair) > 1 for t in pair]
    return History(
        found, twins, Lag(*lags_s[[1, 0, 2]].tolist()) if flying and trajectory.lags else None, signal, memory
    )


def _between_steps(
    observations: Observations,
    x: np.ndarray,
    memory: np.ndarray,
    fitted: list[Transition],
    crossings: list[Crossing],
    rough: tuple[Transition, ...],
) -> list[Transition]:
    """The other transitions, from all rows without memory. Where those are too few, the first answer stands."""
    usable, found = ~memory, []
    for t in fitted:
        usable &= np.abs(x - t.position) > t.width + t.uncertainty
    for fit in crossings:
        usable &= (fit.way * x < fit.limits[0]) | (fit.way * x > fit.limits[1])
    cuts = sorted(fit.way * float(np.median(fit.draws().shape.at)) for fit in crossings)
    for low, high in pairwise([-np.inf, *cuts, np.inf]):
        rows = usable & (x > low) & (x < high)
        own = on_unit_axis(observations.subset(rows, x)) if rows.sum() >= MIN_POINTS else rough
        found += [t for t in own if low < t.position < high and not _among(t, fitted)]
    return found


def _way(x: np.ndarray, t: Transition) -> int:
    """In which it was first crossed."""
    return 1 if t.position > x[0] else -1


def _ends(t: Transition, way: int) -> list[float]:
    """On the axis times `way`."""
    reach = t.uncertainty + (t.kind is Kind.STEP) * t.width
    return [way * t.position - reach, way * t.position + reach]


def _among(t: Transition, known: list[Transition]) -> bool:
    return any(abs(t.position - own.position) < own.width + own.uncertainty + t.uncertainty for own in known)


def _allowing_for_lag(
    t: Transition, observations: Observations, x: np.ndarray, memory: np.ndarray, lags_s: np.ndarray
) -> Transition:
    """For a transition that the series alone has placed. It also learns whether the sample came back."""
    way, trajectory = _way(x, t), observations.trajectory
    (start, finish), u = _ends(t, way), way * x
    back = np.maximum.accumulate(u > min(finish, u.max() - 1e-9)) & (u < start)
    # Memory that shows beyond it too is a later transition's, and says nothing of this one.
    stayed = (back & memory).any() and not memory[u > finish].any()
    reversible = True if (back & ~memory).any() else (False if stayed else None)
    t = replace(t, branch=BRANCH[way] if stayed else None)
    if lags_s[1] > 1e-3:
        near = np.argsort(np.abs(x - t.position) + memory)[:4]
        spread = np.abs(trajectory.sample(lags_s[2]) - trajectory.sample(lags_s[1]))[near].mean()
        t = replace(t, uncertainty=float(np.hypot(t.uncertainty, spread)))
    return replace(t, reversible=reversible)


def _crossing(
    observations: Observations, x: np.ndarray, step: Transition, found: tuple[Transition, ...]
) -> Crossing | None:
    """None for another kind, or where too few frames lie between its neighbours."""
    if step.kind is not Kind.STEP:
        return None
    way = _way(x, step)
    u, (start, finish), at = way * x, _ends(step, way), way * step.position
    others = [_ends(t, way) for t in found if t is not step]
    low = max(
        [start - crossing.GAPS[1]] + [min(b, (a + b) / 4 + at / 2) for a, b in others if a + b < 2 * at]
    )
    high = min(
        [finish + max(BEYOND, finish - start)]
        + [max(a, (a + b) / 4 + at / 2) for a, b in others if a + b > 2 * at]
    )
    rows = np.flatnonzero((u > low) & (u < high))
    fresh = new_ground(u)[rows]
    if len(rows) < crossing.MIN_ROWS or fresh.sum() < 2:
        return None
    sides = crossing.sides_of(u[rows], fresh, start, finish)
    y, noise, own = crossing.in_shares(*observations.scores().mixtures(rows, sides), sides)
    if own.sum() < crossing.MIN_ROWS:
        return None
    # The lag moves it back, and frames that hid their memory may have put it too far back.
    ends = way * observations.trajectory.ends
    late = np.abs(x - observations.trajectory.sample(float(observations.trajectory.lag_s(0.995))))[rows].max()
    beside = np.sort(u[rows][fresh])
    first, last = beside[(np.searchsorted(beside, [start, finish]) - [1, 0]).clip(0, len(beside) - 1)]
    early = np.abs(ends.mean(1) - u)[rows].max()
    return Crossing(
        observations.trajectory,
        way,
        rows[own],
        y[own],
        noise,
        (max(first - late, low), min(last + early, high)),
    )


def _branches(rough: Transition, fit: Crossing, x: np.ndarray) -> list[Transition]:
    """The step on the way out and, if it has hysteresis, on the way back."""
    way, draws = _way(x, rough), fit.draws()
    shape = draws.shape._replace(at=0, width=np.median(draws.shape.width), bend=np.median(draws.shape.bend))
    reach, width = np.sort(way * shape.between(0.02, 0.98)), float(np.ptp(shape.between(0.1, 0.9)))

    def placed(at: np.ndarray, branch: int, reversible: bool | None) -> Transition:
        low, middle, high = np.quantile(way * at, QUANTILES).tolist()
        start, finish = (middle + reach).clip(x.min(), x.max()).tolist()
        error = float(np.hypot(max(middle - low, high - middle), ODDNESS * width))
        shown = {"position": middle, "uncertainty": error, "width": width, "start": start, "finish": finish}
        return replace(rough, **shown, branch=BRANCH.get(branch), reversible=reversible)  # type: ignore[arg-type]

    u, done = (v.mean(2) for v in fit.course(draws))
    passed = np.maximum.accumulate(done > 0.9 * done.max(1, keepdims=True), axis=1)
    back = (passed & (done < 0.5)).any(1)
    differs = np.quantile(draws.gap, QUANTILES[0], method="lower") > NEGLIGIBLE * width
    if back.mean() < 0.5:
        tried = (passed & (u < draws.shape.at[:, None] - width - 2 * crossing.GAPS[1] / 10)).any(
            1
        ).mean() > 0.5
        return [placed(draws.shape.at, way * differs, False if tried else None)]
    if not differs:
        return [placed(draws.shape.at, 0, True)]
    return [placed(draws.shape.at, way, True), placed((draws.shape.at - draws.gap)[back], -way, True)]


def _add_from_way_back(
    branches: list[list[Transition]], t: Transition, x: np.ndarray, memory: np.ndarray, way: int
) -> None:
    """Unless it is known: as the twin of the transition that it undoes, or else by itself."""
    start, finish = _ends(t, way)
    after, before = memory[way * x < start][:3], memory[way * x > finish][-3:]
    if _among(t, [own for pair in branches for own in pair]) or not (
        len(after) and (before.any() or after.any())
    ):
        return
    t = replace(t, branch=BRANCH[-way])
    single = [pair for pair in branches if len(pair) == 1 and way * (pair[0].position - t.position) > 0]
    if after.any() or not single:
        branches.append([t])
    else:
        pair = min(single, key=lambda pair: way * pair[0].position)
        pair[:] = replace(pair[0], branch=BRANCH[way], reversible=True), replace(t, reversible=True)
