"""On one axis: the transitions of a sample that lags, has hysteresis, or does not come back."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ..history import crossing
from ..history.crossing import Crossing
from ..history.memory import remembered
from ..history.scores import new_ground, outward
from ..series.components import ODDNESS
from ..signal.denoising import Signal
from ..signal.observations import Observations
from .transitions import Kind, Transition, on_unit_axis

BRANCH = {1: "up", -1: "down"}
QUANTILES = np.array([0.025, 0.5, 0.975])
NEGLIGIBLE = 0.1  # of a step's width: less hysteresis may be a fault of its form
FINER = 4  # an exposure that covers the places of more others would only blur them
ODD_LAG = 0.15  # of the distance by which a sample lags: no real one has just one time constant
READBACK = 1e-4  # of the range: no readback is better
TAIL = 0.3  # of a step's strength: a change beside it that has less is its tail
AT_ONCE = 0.025  # of the range: an onset that has levelled off so soon is a step
FAR_BACK = 0.07  # of the range: a sample that is not back so far behind a transition has not reversed
Branches = list[Transition]  # one transition on the way out, and on the way back if that differs


@dataclass(frozen=True)
class Lag:
    """How slowly the sample follows the readback of the axis."""

    seconds: float
    """The time constant."""
    low: float
    """The low end of its 95% interval."""
    high: float
    """The high end of its 95% interval."""


class History(NamedTuple):
    """On the unit axis."""

    transitions: list[Transition]
    twins: list[Transition]  # those with hysteresis, which are among the others too
    lag: Lag | None  # only on the fly
    signals: dict[str | None, Signal]  # of the way out, or with approach="both" of each way
    remembered: np.ndarray  # of each measurement


def history(observations: Observations, slow: bool, told: np.ndarray | bool = False) -> History:
    """On a `slow` axis, a sample is taken to have a memory until it shows otherwise.

    Another mode may have `told` of measurements with memory.
    """
    trajectory = observations.trajectory
    route = Route(observations, trajectory.lag_s(QUANTILES), told)
    if not (trajectory.flying or slow or route.memory.any()):
        signal = observations.signal(None)
        return History(
            [route.completed(t) for t in on_unit_axis(signal)], [], None, {None: signal}, route.memory
        )

    # Frames that were taken at unlike rates cannot be put in order until the lag is known.
    rows = route.clean([]) & (route.outward | (not trajectory.flying))
    seen = _without_tails(signal := route.signal(rows))
    route, found = route.fitted(seen, rows)
    others = [t for t in seen if t not in found]
    if (more := route.clean([*found.values(), *([t] for t in others)])).sum() > rows.sum() + 2:
        # The frames that came later may show two steps in place of one, or a weaker transition.
        seen, known = _without_tails(signal := route.signal(more)), [both[:1] for both in found.values()]
        steps = [t for t in seen if _is_step(t)]
        if len(steps) > sum(_among(own, [steps]) for [own] in known):
            seen = (*seen, *(own for [own] in known if not _among(own, [list(seen)])))
            route, found = route.fitted(seen, more)
            others = [t for t in seen if t not in found]
        else:
            others = [t for t in seen if not _among(t, known)]
    everything = [*found.values(), *([route.completed(t)] for t in others)]
    for way in BRANCH:
        route.add_way_back(everything, way)
    return History(
        sorted((t for both in everything for t in both), key=lambda t: t.position),
        [t for both in everything if len(both) > 1 for t in both],
        Lag(*route.lags_s[[1, 0, 2]].tolist()) if trajectory.flying and trajectory.lags else None,
        {None: signal},
        route.memory,
    )


def both_ways(observations: Observations) -> History:
    """With approach="both", each way is a series of its own. The first leaves out the rows with memory."""
    route = Route(observations, observations.trajectory.lag_s(QUANTILES))
    first, second = sorted(BRANCH.values(), key=lambda branch: branch != observations.branches[0])
    out = route.signal((np.array(observations.branches) == first) & ~route.memory)
    signals: dict[str | None, Signal] = {first: out, second: observations.signal(second)}
    found = [replace(route.completed(t), branch=first) for t in on_unit_axis(out)]
    back = [replace(t, branch=second) for t in on_unit_axis(signals[second])]
    twins = [t for t in found if t.reversible is not False] + [t for t in back if route.has_returned(t)]
    found += [replace(t, reversible=True if t in twins else None) for t in back]
    return History(sorted(found, key=lambda t: t.branch != "up"), twins, None, signals, route.memory)


class Route:
    """Where the sample was in each measurement, for the quantiles of a lag, and which of them show memory."""

    def __init__(
        self, observations: Observations, lags_s: np.ndarray, told: np.ndarray | bool = False
    ) -> None:
        self._observations, self._trajectory, self.lags_s = observations, observations.trajectory, lags_s
        self._x = self._trajectory.sample(lags_s[1]) if self._trajectory.flying else observations.x[:, 0]
        self.memory = remembered(self._x, observations.scores()) | told
        self._told = told

    def signal(self, rows: np.ndarray) -> Signal:
        return self._observations.subset(rows, self._x)

    def _way(self, t: Transition) -> int:
        """In which it was first crossed."""
        return 1 if t.position > self._x[0] else -1

    @property
    def outward(self) -> np.ndarray:
        return outward(self._x)

    def clean(self, known: list[Branches]) -> np.ndarray:
        """The rows that show the way out, as finely as it was seen. Near a step, only those going on."""
        x, index = self._x, np.arange(len(self._x))
        onwards = np.diff(np.abs(x - x[0]), prepend=0) > 0
        turn = np.maximum.accumulate(index * ~onwards)
        smear, away = np.abs(np.diff(self._trajectory.ends)).ravel() / 2, np.full(len(x), bool(known))
        for t in (t for both in known for t in both if _is_step(t)):
            away &= np.abs(x - t.position) > 2 * (t.width + t.uncertainty + smear)
        rows = ~self.memory & (self.outward | away | (onwards & ~self.memory[turn]))
        covered = np.diff(np.searchsorted(np.sort(x[rows]), [x - smear, x + smear]), axis=0)[0]
        return rows & (covered <= FINER) if known else rows

    def fitted(
        self, seen: tuple[Transition, ...], clean: np.ndarray
    ) -> tuple["Route", dict[Transition, Branches]]:
        """The route with the lag that the steps show, and each step that could be fitted."""
        steps = {t: fit for t in seen if _is_step(t) and (fit := self._crossing(t, seen, clean))}
        crossing.fit(list(steps.values()))
        steps = {t: fit for t, fit in steps.items() if self._refines(fit, t)}
        if not steps:
            return self, {}
        route = Route(
            self._observations,
            np.quantile([fit.draws().lag_s for fit in steps.values()], QUANTILES),
            self._told,
        )
        return route, {t: route._branches(t, fit) for t, fit in steps.items()}

    def _refines(self, fit: Crossing, rough: Transition) -> bool:
        """Whether the two intervals meet. If not, the fit has found something else than the series' step.

        It knows only a mixture of two phases, so peaks that slide or a jump of the instrument mislead it.
        """
        low, _, high = np.quantile(fit.way * fit.draws().shape.at, QUANTILES)
        reach = self.completed(rough).uncertainty
        return bool(low - reach <= rough.position <= high + reach)

    def _crossing(
        self, step: Transition, found: tuple[Transition, ...], clean: np.ndarray
    ) -> Crossing | None:
        """None if it overlaps a neighbour, or too few frames lie between them."""
        way = self._way(step)
        start, finish = _ends(step, way)
        below, above = (
            [_ends(t, way) for t in found if side * (t.position - step.position) > 0] for side in (-way, way)
        )
        room = max((b for _, b in below), default=-np.inf), min((a for a, _ in above), default=np.inf)
        if room[0] > start or room[1] < finish:
            return None
        return crossing.around(
            self._trajectory, self._observations.scores(), way, way * self._x, clean, (start, finish), room
        )

    def _branches(self, rough: Transition, fit: Crossing) -> Branches:
        way, draws = fit.way, fit.draws()
        shape = draws.shape._replace(
            at=0, width=np.median(draws.shape.width), bend=np.median(draws.shape.bend)
        )
        reach, width = np.sort(way * shape.between(0.02, 0.98)), float(np.ptp(shape.between(0.1, 0.9)))
        odd = (
            ODDNESS * width * (1 + 2 * (2 * shape.bend - 1) ** 2)
        )  # a lopsided step may be more so than the form

        def placed(at: np.ndarray, branch: int) -> Transition:
            low, middle, high = np.quantile(way * at, QUANTILES).tolist()
            start, finish = (middle + reach).clip(self._x.min(), self._x.max()).tolist()
            late = fit.late(self.lags_s[1], back=branch == -way)
            error = math.hypot(max(middle - low, high - middle), odd, ODD_LAG * late, READBACK)
            t = replace(rough, position=middle, uncertainty=error, width=width, start=start, finish=finish)
            return replace(t, kind=Kind.STEP, branch=BRANCH.get(branch), reversible=True)

        done = fit.course(draws)[1].mean(2)
        back = (np.maximum.accumulate(done > 0.9 * done.max(1, keepdims=True), axis=1) & (done < 0.5)).any(1)
        differs = bool(np.quantile(draws.gap, QUANTILES[0], method="lower") > NEGLIGIBLE * width)
        out = placed(draws.shape.at, way * differs)
        if back.mean() < 0.5:
            # If its own frames show no memory, what stayed behind it was a later transition's doing.
            reversible = self._reversal(out)[0]
            return [replace(out, reversible=reversible if differs or reversible else None)]
        return [out, placed((draws.shape.at - draws.gap)[back], -way)] if differs else [out]

    def _reversal(self, t: Transition) -> tuple[bool | None, bool]:
        """Whether the sample came back, and whether it stayed changed for a while."""
        (start, finish), u = _ends(t, self._way(t)), self._way(t) * self._x
        # Only up to there is the old phase known.
        start = u[new_ground(u) & (u < start)].max(initial=min(start, u[0]))
        behind = np.maximum.accumulate(u > self._way(t) * t.position) & (u < start)
        # Memory that shows beyond it too is a later transition's, and says nothing of this one.
        stayed = behind & self.memory & ~np.maximum.accumulate(self.memory & (u > finish))
        if (behind & ~self.memory).any():
            return True, bool(stayed.any())
        far = u[stayed].min(initial=np.inf) < max(start - FAR_BACK, u.min() + FAR_BACK / 4)
        return False if far else None, bool(stayed.any())

    def has_returned(self, t: Transition) -> bool:
        """Whether a transition of the way back leads to a pattern of the way out."""
        u = self._way(t) * self._x
        after = ~new_ground(u) & (u < _ends(t, self._way(t))[0])
        return not self.memory[after][np.argsort(-u[after])[:3]].all() or not after.any()

    def completed(self, t: Transition) -> Transition:
        """A transition that the series alone has placed, with its branch and the doubt about the lag."""
        reversible, stayed = self._reversal(t)
        near = np.argsort(np.abs(self._x - t.position) + self.memory)[:4]
        late = np.diff([self._trajectory.sample(lag_s)[near] for lag_s in self.lags_s[1:]], axis=0)
        error = float(np.hypot(t.uncertainty, np.abs(late).mean()))
        return replace(t, uncertainty=error, branch=BRANCH.get(self._way(t) * stayed), reversible=reversible)

    def add_way_back(self, known: list[Branches], way: int) -> None:
        """The return from the furthest point shows twins of what it undoes, and transitions of its own."""
        u = way * self._x
        rows = new_ground(np.where(np.arange(len(u)) >= max(u.argmax(), self._trajectory.since), -u, -np.inf))
        for t in on_unit_axis(self.signal(rows)) if self.memory[rows].any() else ():
            start, finish = _ends(t, way)
            before, after = self.memory[rows & (u > finish)][-3:], self.memory[rows & (u < start)][:3]
            if _among(t, known) or not (len(after) and (before.any() or after.any())):
                continue
            t = replace(t, branch=BRANCH[-way])
            single = [both for both in known if len(both) == 1 and way * (both[0].position - t.position) > 0]
            if after.any() or not single:
                known.append([t])
            else:
                both = min(single, key=lambda both: way * both[0].position)
                both[:] = replace(both[0], branch=BRANCH[way], reversible=True), replace(t, reversible=True)


def _is_step(t: Transition) -> bool:
    """Blurred by a frame or the lag, a step may pass for an onset that levels off at once."""
    return t.kind is Kind.STEP or (t.kind is Kind.CONTINUOUS and t.width < AT_ONCE)


def _without_tails(signal: Signal) -> tuple[Transition, ...]:
    """A weak change within the reach of a step is what frames of unlike rates leave of its tail."""
    found = on_unit_axis(signal)
    steps = [replace(t, width=2 * t.width, kind=Kind.STEP) for t in found if _is_step(t)]
    return tuple(
        t for t in found if not _among(t, [[own for own in steps if t.strength < TAIL * own.strength]])
    )


def _ends(t: Transition, way: int) -> tuple[float, float]:
    """On the axis times `way`."""
    reach = t.uncertainty + (_is_step(t)) * t.width
    return way * t.position - reach, way * t.position + reach


def _among(t: Transition, known: list[Branches]) -> bool:
    reaches = (
        (own.position, own.uncertainty + own.width * (_is_step(own))) for both in known for own in both
    )
    return any(abs(t.position - position) < reach + t.uncertainty for position, reach in reaches)
