"""Two modes on one axis, for a sample that may have a memory. On a slow axis they share one pass."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from .context import EMPTIEST, Candidate, StrategyContext
from .one_pass.progress import Progress, way_of
from .one_pass.strategy import OnePass, UnlessMemory
from .two_modes import can_look, lacking

QUICK = 0.25  # of the time for measuring in a shared pass


class NoChoice:
    """Leaves the point to the choice by value per second."""

    def choose(self, ctx: StrategyContext) -> None:
        return None


class FromBelow(UnlessMemory):
    """With its many frames, the quick mode would else go to and fro on a tail, where memory hardly shows."""

    def memory(self, ctx: StrategyContext) -> bool:
        return True

    def choose(self, ctx: StrategyContext) -> None:
        return None


class CarefulModes:
    def __init__(self, gp: bool, is_slow: bool) -> None:
        self._checks: dict[str | None, UnlessMemory] = defaultdict(lambda: UnlessMemory(NoChoice()))
        self._done: set[str | None] = set()
        self._passes = [OnePass(gp, kind(NoChoice())) for kind in (FromBelow, UnlessMemory) if is_slow]

    def choose(
        self, quick: StrategyContext, slow: StrategyContext, by_value: Callable[[], Candidate | None]
    ) -> Candidate | None:
        with suppress(np.linalg.LinAlgError):
            if self._passes and (candidate := self._in_pass(quick, slow)):
                return candidate
        if self.memory(quick, slow):
            return self._from_below(quick, slow)
        if not (best := by_value()):
            return None
        ctx = quick if best.mode == quick.mode else slow
        return best if lacking(ctx) else self._checks[ctx.mode].choose(_alone(ctx)) or best

    def memory(self, quick: StrategyContext, slow: StrategyContext) -> bool:
        """A mode that does not know its noise yet cannot tell."""
        return any(self._checks[ctx.mode].memory(_alone(ctx)) for ctx in (quick, slow) if not lacking(ctx))

    def is_passing(self, quick: StrategyContext, slow: StrategyContext) -> bool:
        passes = map(Progress, _shares(quick, slow) if self._passes else [])
        return any(now.unfinished for now in passes)

    def _from_below(self, quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
        """Value would chase the edges that memory makes. The quick mode has up to half of what there is."""
        turns = [quick]
        if can_look(quick, slow):
            lead = len(quick.covered) * quick.each_s - len(slow.covered) * slow.each_s
            seconds = min((quick.seconds_left - lead) / 2, quick.seconds_left - lacking(slow) * slow.each_s)
            turns = [replace(quick, seconds_left=seconds, points_left=np.ceil(quick.points_left / 2)), slow]
        for ctx in (ctx for ctx in turns if ctx.mode not in self._done):
            if ctx.affordable() >= 1 and (candidate := self._checks[ctx.mode].choose(_alone(ctx))):
                return candidate
            if ctx is not turns[-1]:  # it could not carry on from where the other mode leaves the sample
                self._done.add(ctx.mode)
        return turns[-1].farthest(EMPTIEST) or quick.farthest(EMPTIEST) or slow.farthest(EMPTIEST)

    def _in_pass(self, quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
        """The request that lies furthest back is served first, so neither mode runs ahead of the other."""
        shares, way = _shares(quick, slow), way_of(quick)
        requests = filter(None, (self._passes[ctx.mode == slow.mode].choose(ctx) for ctx in shares))
        return min(requests, key=lambda request: way * request.point[0], default=None)


def _alone(ctx: StrategyContext) -> StrategyContext:
    """As if the campaign had only this mode."""
    return replace(ctx, observations=ctx.observations.of(ctx.mode), turn=len(ctx.covered))


def _shares(quick: StrategyContext, slow: StrategyContext) -> list[StrategyContext]:
    """Each mode with its share of what is left. Both count the rest of the way, which they share."""
    now = Progress(_alone(quick))
    trip_s = min(now.ctx.cost.ramp_s(now.way * (now.end - now.here)) * (now.rest > 0), quick.seconds_left)
    if not can_look(quick, slow):
        return [now.ctx]
    free_s, points = quick.seconds_left - trip_s, np.ceil(quick.points_left / 2)
    slow_s = min(max((1 - QUICK) * free_s, lacking(slow) * slow.each_s), free_s)
    quick_s = free_s - slow_s if np.isfinite(free_s) else free_s
    return [
        _alone(replace(ctx, seconds_left=trip_s + seconds, points_left=points))
        for ctx, seconds in ((quick, quick_s), (slow, slow_s))
    ]
