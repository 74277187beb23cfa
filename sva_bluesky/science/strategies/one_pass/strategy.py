"""The pass, and what follows it if frames are left."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from ...history.memory import remembered
from ...history.steep import Stretch
from ...models.forecast import Forecast
from ...models.surrogate import GROWTH
from ...results.transitions import Transition, on_unit_axis
from ...space.search_space import JITTER
from ..context import Candidate, StrategyContext, UnitStrategy
from .again import LEAST, fly_again, has_stayed, is_doubtful, is_resolved, may_go_to_and_fro, step_again
from .behind import cut_behind
from .forward import advance, pace
from .progress import ENDLESS, Progress

OFTEN = 64  # until there are so many points, each one is checked for memory


class OnePass:
    def __init__(self, gp: bool, afterwards: "UnlessMemory") -> None:
        self._forecast, self._afterwards = Forecast() if gp else None, afterwards
        self._found: tuple[int, Sequence[Transition]] = 1, ()  # the rows of the pass, and what they gave

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        now, one_way = Progress(ctx), ctx.cost.one_way[0]
        for stretch in [] if one_way else filter(now.is_past, now.profile.stretches[-1:]):
            if candidate := self._settle(now, stretch, now.allowance(stretch)):
                return candidate
        if now.unfinished:
            return advance(now, self._forecast)
        if one_way:
            return None
        if not now.flying:
            return self._afterwards.choose(ctx)
        if len(now.rows) >= GROWTH * self._found[0]:
            signal = ctx.observations.subset(np.isin(np.arange(len(now.u)), now.rows), now.way * now.u)
            self._found = len(now.rows), on_unit_axis(signal)
        return _ramp_back(now, self._found[1])

    def _settle(self, now: Progress, stretch: Stretch, frames: float) -> Candidate | None:
        if now.flying:
            if len(self._found[1]) > 1 and not now.rest:  # the way back has others to visit
                return None
            return fly_again(now, stretch, frames, partial(pace, now, self._forecast))
        if not now.short_of_time and now.frontier - now.profile.u[stretch.last] > 1.5 * now.cruise:
            return None  # it had its turn, and travel is not free just because no budget counts it
        freely = (
            now.short_of_time and may_go_to_and_fro(now, stretch) and not self._afterwards.memory(now.ctx)
        )
        if freely and ((candidate := cut_behind(now)) or is_resolved(now, stretch)):
            return candidate
        return step_again(now, stretch, frames)


class UnlessMemory:
    """A strategy that goes to and fro, for as long as the sample's patterns follow its position."""

    def __init__(self, strategy: UnitStrategy) -> None:
        self._strategy, self._checked, self._memory = strategy, 0, False

    def memory(self, ctx: StrategyContext) -> bool:
        if (count := len(ctx.measured)) < OFTEN or count > self._checked * (1 + 4 / OFTEN):
            self._checked = count
            self._memory = bool(remembered(ctx.measured[:, 0], ctx.observations.scores()).any())
        return self._memory

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        if not (memory := self.memory(ctx)) and not LEAST < len(ctx.measured) < OFTEN:
            return self._strategy.choose(ctx)
        now = Progress(ctx)
        if not memory:
            checks = (step_again(now, one, LEAST) for one in now.profile.stretches if is_doubtful(now, one))
            return next(filter(None, checks), None) or self._strategy.choose(ctx)
        for left, stretch in reversed(list(enumerate(now.profile.stretches, 1))):
            if (candidate := step_again(now, stretch, now.spare / left)) or has_stayed(now, stretch):
                return candidate
        return None


def _ramp_back(now: Progress, found: Sequence[Transition]) -> Candidate | None:
    """On the fly: the other way along the range. Half of the frames go to the transitions within reach."""
    back = now.here > now.start + JITTER and (now.heading < 0 or now.here >= now.end - JITTER)
    way, goal, longest = (-1, now.start, now.longest_back) if back else (1, now.end, now.longest)
    rest = abs(goal - now.here)
    frames = rest * max(ENDLESS, 2 / longest) if now.endless else now.frames
    reach = np.array([t.uncertainty + min(t.width, t.uncertainty + 2 / ENDLESS) for t in found])
    apart = way * (now.way * np.array([t.position for t in found]) - now.here)
    slow = np.diff(np.clip([apart - reach, apart + reach], 0, min(rest, frames * longest)), axis=0).sum()
    quick = min(rest / max(frames / (2 if slow else 1), 1), longest)
    if np.any(np.abs(apart) < reach):
        length = max(slow, reach.min() / 4) / max(frames - (rest - slow) / quick, frames / 4, 1)
        return now.step(
            now.here, way * min(length, quick), "crossing a transition slowly, in the opposite direction"
        )
    return now.step(
        now.here, way * quick, "going in the opposite direction, to see which changes are reversible"
    )
