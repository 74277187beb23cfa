"""Asks the strategy for points, within the points and the time that are left, and says when it is over."""

import math
from dataclasses import replace
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from ..config.campaign import MAX_POINTS, CampaignConfig
from ..errors import UserError
from ..states import OUT_OF_TIME, Ending
from . import strategies
from .history.memory import remembered
from .history.scores import outward
from .models.outcomes import Outcomes
from .pending import TRIES, PendingPoints
from .results.both_modes import joint_history, merged
from .results.branches import History, both_ways, history
from .results.transitions import Gap, Transition, Unplaced, in_units, on_unit_axis, pair_branches, unplaced
from .strategies import two_modes
from .strategies.adaptive_1d import settled
from .strategies.careful_modes import CarefulModes
from .strategies.context import EMPTIEST, Candidate, StrategyContext
from .strategies.one_pass.progress import ENDLESS, Progress
from .strategies.one_pass.strategy import OnePass

BRANCH_TURN = 16  # points on one branch before the other's turn, when the campaign has no set end
blas = cache(ThreadpoolController)


class Planner:
    def __init__(self, config: CampaignConfig, outcomes: Outcomes, pending: PendingPoints) -> None:
        self._space, self._observations, self._pending = outcomes.space, outcomes.observations, pending
        self._axis, self._seed = self._space.axes[0], config.seed
        self._precision = config.precision and config.precision / self._axis.span
        self.strategies = {branch: strategies.make(config, outcomes) for branch in pending.branches}
        self.num, self.budget_s = config.num or math.inf, config.budget_s or math.inf
        self._has_history = self._space.dim == 1
        self._in_one_pass = isinstance(self.strategies.get(None), OnePass)
        self._history: History | None = None

    def batch(self, count: int) -> list[Candidate]:
        """Up to so many points, each chosen given those before it, and then put in order of travel."""
        wanted, batch = self._unfinished(), list[Candidate]()
        while len(batch) < count and (candidate := self._next(batch, wanted)):
            batch.append(candidate)
        if self._axis.fly or self._in_one_pass:
            return batch
        points, branches = np.array([each.point for each in batch]), [each.branch for each in batch]
        return [batch[i] for i in self._pending.cost.order(self._pending.ahead([])[1], points, branches)]

    def ending(self) -> tuple[Ending, str] | None:
        if self._precision and not self._unfinished():
            return Ending.PRECISION, self._precision_reached(self._precision * self._axis.span)
        if len(self._observations) >= min(self.num, MAX_POINTS):
            return Ending.POINTS, f"all {len(self._observations)} points are measured"
        if self._pending.by_id:
            return None
        contexts = [ctx for branch in self.strategies for ctx in self._contexts(branch, [])]
        cloud = self._space.cloud
        if self._axis.fly:
            return self._ramp_ending(contexts[0])
        if any(ctx.farthest("") for ctx in contexts):
            return None
        if any((ctx.new(cloud) & np.isfinite(ctx.seconds(cloud))).any() for ctx in contexts):
            return OUT_OF_TIME
        return Ending.NO_POSITION, "no new position is left to measure"

    def _ramp_ending(self, ctx: StrategyContext) -> tuple[Ending, str] | None:
        if self._next([], [None]):
            return None
        at_end = self._axis.one_way and ctx.seconds_left >= ctx.cost.dwell_s
        return (Ending.NO_POSITION, "the ramp has reached its end") if at_end else OUT_OF_TIME

    def _precision_reached(self, goal: float) -> str:
        worst = max((t.uncertainty for t in self.transitions()), default=0)
        within = f"within {goal:g} {self._axis.units}".strip()
        if worst > goal:
            return f"more points would not place every transition {within}"
        return f"every transition is known {within}" if worst else "no transition was found"

    def history(self) -> History | None:
        """Worked out once for each count of measurements."""
        count = len(self._observations)
        if self._has_history and count and (not self._history or len(self._history.remembered) != count):
            with blas().limit(limits=1):
                self._history = self._fit_history(self._axis.is_slow and not self._axis.approach)
        return self._history

    def _fit_history(self, slow: bool) -> History:
        both = self._axis.approach == "both"
        return both_ways(self._observations) if both else history(self._observations, slow)

    def transitions(self) -> list[Transition]:
        """In the axis's units. With approach="both", branch by branch."""
        if past := self.history():
            return self._in_units(past.transitions)
        with blas().limit(limits=1):
            return [t for b in self.strategies for t in in_units(self._unit_transitions(b), self._axis, b)]

    def _in_units(self, found: list[Transition]) -> list[Transition]:
        return [in_units([t], self._axis, t.branch)[0] for t in found]

    def hysteresis(self) -> list[Gap]:
        past = self.history()
        return pair_branches(self._in_units(past.twins) if past else self.transitions())

    def unplaced(self) -> list[Unplaced]:
        """With two modes, as the quick one sees it, since that has the most points."""
        if past := self.history():
            return [u for b, signal in past.signals.items() for u in unplaced(signal, self._axis, b)]
        quick = next(iter(self._pending.mode_s))
        return [
            u for b in self.strategies for u in unplaced(self._observations.signal(b, quick), self._axis, b)
        ]

    def _unit_transitions(self, branch: str | None) -> list[Transition]:
        return list(on_unit_axis(self._observations.signal(branch)))

    def _contexts(
        self, branch: str | None, batch: list[Candidate], share: float = 1
    ) -> list[StrategyContext]:
        """One for each mode."""
        return [self.context(branch, batch, share, mode) for mode in self._pending.mode_s]

    def context(
        self, branch: str | None, batch: list[Candidate], share: float = 1, mode: str | None = None
    ) -> StrategyContext:
        """`share` is how much of the campaign's points and time may be gone when this branch is done."""
        space, pending = self._space, self._pending

        def points(candidates: list[Candidate]) -> np.ndarray:
            own = [each.point for each in candidates if (each.branch, each.mode) == (branch, mode)]
            return np.array(own).reshape(-1, space.dim)

        clock, state = pending.ahead(batch)
        count = len(self._observations) + len(pending.by_id) + len(batch)
        # Steps smaller than the usual gap between request and readback would land anywhere.
        miss = np.median(np.abs(pending.misses[-25:]), axis=0) if len(pending.misses) >= 5 else 0
        return StrategyContext(
            space=space,
            cost=pending.cost.longer(pending.mode_s[mode]),
            observations=self._observations,
            branch=branch,
            mode=mode,
            pending=points([*pending.by_id.values(), *batch, *pending.given_up()]),
            asked=points(pending.answered),
            fineness=np.maximum(space.fineness, miss if space.pool is None else 0),
            state=state,
            points_left=np.ceil(share * self.num) - count,
            seconds_left=share * self.budget_s * (1 - 1e-9) - clock,
            precision=self._precision,
            seed=self._seed,
            turn=count + len(pending.given_up()),
        )

    def _unfinished(self) -> list[str | None]:
        """The branches on which the precision asked for, if any, has not been reached."""
        return [b for b in self.strategies if not (self._precision and self._settled(b))]

    def _settled(self, branch: str | None) -> bool:
        ctx = self.context(branch, [])
        if branch or not self._has_history:
            return settled(ctx)
        if self._in_one_pass and Progress(ctx).unfinished:
            return False
        if not (self._axis.fly or remembered(ctx.measured[:, 0], self._observations.scores()).any()):
            return settled(ctx)
        return self._history_settled()

    def _history_settled(self) -> bool:
        """The whole history takes a second to fit, so it is not asked after every frame."""
        count, past = len(self._observations), self._history
        if past is None or count > 1.1 * len(past.remembered):
            past = self.history()
        assert past and self._precision
        futile = count > ENDLESS + 4 * outward(self._observations.x[:, 0]).sum() * len(self._pending.mode_s)
        return futile or all(
            t.uncertainty <= self._precision or t.reversible is False for t in past.transitions
        )

    def _next(self, batch: list[Candidate], wanted: list[str | None]) -> Candidate | None:
        """The point to follow `batch`, on one of the wanted branches."""
        pending = self._pending
        count = len(self._observations) + len(pending.by_id) + len(batch)
        if count >= min(self.num, MAX_POINTS):
            return None
        if self._axis.fly and not pending.cost.dwell_s:
            raise UserError("fly needs dwell_s, the seconds of one exposure")
        for failed in [] if self._axis.fly else pending.retries():
            ctx = self.context(failed.branch, batch, mode=failed.mode)
            if failed.branch in wanted and ctx.allowed(np.array([failed.point]))[0]:
                reason = f"try {pending.failures[failed] + 1} of {TRIES} at a point that failed"
                return replace(failed, reason=reason)
        turns = [(branch, 1.0) for branch in reversed(wanted)]
        endless = math.isinf(min(self.num, self.budget_s))
        if len(wanted) == 2 and (not endless or count // BRANCH_TURN % 2 == 0):
            turns.insert(0, (wanted[0], 0.5))
        for branch, share in turns:
            contexts = self._contexts(branch, batch, share)
            with blas().limit(limits=1):  # the matrices are small, and the other core has a scan to run
                if contexts[0].points_left > 0 and (candidate := self._choose(contexts)):
                    return candidate
        return None

    def _choose(self, contexts: list[StrategyContext]) -> Candidate | None:
        [ctx] = contexts
        if self._axis.fly:
            return self.strategies[None].choose(ctx)
        try:
            return self.strategies[ctx.branch].choose(ctx) or ctx.farthest(EMPTIEST)
        except np.linalg.LinAlgError as error:
            return ctx.farthest(
                f"fallback: the model's fit failed ({error}), so this is the least measured place"
            )


class TwoModePlanner(Planner):
    """A quick and a slow way to measure. Each is compared only with itself, and their answers are merged."""

    def __init__(self, config: CampaignConfig, outcomes: Outcomes, pending: PendingPoints) -> None:
        super().__init__(config, outcomes, pending)
        gp, line = config.strategy == "default", self._space.dim == 1
        self._modes = {b: two_modes.TwoModes(gp) for b in self.strategies}
        self._has_history = line and self._axis.approach != "both"
        self._careful = CarefulModes(gp, self._axis.one_pass) if line and not self._axis.approach else None
        self._in_one_pass = bool(self._careful and self._axis.one_pass)

    def _fit_history(self, slow: bool) -> History:
        return joint_history(self._observations, list(self._pending.mode_s), slow)

    def _unit_transitions(self, branch: str | None) -> list[Transition]:
        signals = [self._observations.signal(branch, mode) for mode in self._pending.mode_s]
        return merged([on_unit_axis(signal) for signal in signals], signals)

    def _settled(self, branch: str | None) -> bool:
        quick, slow = self._contexts(branch, [])
        if self._careful and self._careful.is_passing(quick, slow):
            return False
        if self._careful and self._careful.memory(quick, slow):
            return self._history_settled()
        return self._modes[branch].settled(quick, slow)

    def _choose(self, contexts: list[StrategyContext]) -> Candidate | None:
        (quick, slow), one_mode = contexts, super()._choose
        by_value = partial(self._modes[quick.branch].choose, quick, slow, lambda ctx: one_mode([ctx]))
        return self._careful.choose(quick, slow, by_value) if self._careful else by_value()
