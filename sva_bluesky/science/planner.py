"""Turns a strategy's wishes into legal requests, within the points and the time that are left."""

import math
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from threadpoolctl import ThreadpoolController

from .pending import TRIES, PendingPoints, Request
from .results.precision import settled
from .results.transitions import Transition, on_unit_axis
from .signal.denoising import Signal
from .signal.observations import MAX_POINTS, Observations
from .space.search_space import Space
from .strategies.context import Candidate, StrategyContext, UnitStrategy

STINT = 16  # points on one branch before the other's turn, when the campaign has no set end
blas = cache(ThreadpoolController)


@dataclass
class Planner:
    space: Space
    record: Observations
    ledger: PendingPoints
    strategies: dict[str | None, UnitStrategy]  # one per branch
    seed: int
    num: float
    budget_s: float
    precision: float | None  # on the unit axis
    branches: list[str | None] = field(default_factory=list)  # of each measurement
    _signals: dict[tuple[str | None, str | None], tuple[int, Signal]] = field(default_factory=dict)

    def rows(self, branch: str | None, mode: str | None = None) -> np.ndarray:
        """Without a mode, those of all modes."""
        pairs = zip(self.branches, self.record.modes, strict=True)
        return np.flatnonzero([own == branch and mode in (None, its) for own, its in pairs])

    def signal(self, branch: str | None, mode: str | None = None) -> Signal:
        key, count = (branch, mode), self.record.modes.count(mode) if mode else len(self.record)
        if key not in self._signals or self._signals[key][0] != count:
            self._signals[key] = count, self.record.signal(self.rows(branch, mode))
        return self._signals[key][1]

    def transitions(self, branch: str | None) -> list[Transition]:
        """On the unit axis."""
        return list(on_unit_axis(self.signal(branch)))

    def situations(
        self, branch: str | None, batch: list[Request], share: float = 1.0
    ) -> list[StrategyContext]:
        """One for each mode."""
        return [self.situation(branch, batch, share, mode) for mode in self.ledger.mode_s]

    def situation(
        self, branch: str | None, batch: list[Request], share: float = 1.0, mode: str | None = None
    ) -> StrategyContext:
        """`share` is how much of the campaign's points and time may be gone when this branch is done."""
        ledger = self.ledger

        def points(requests: list[Request]) -> np.ndarray:
            own = [r.point for r in requests if (r.branch, r.mode) == (branch, mode)]
            return np.array(own).reshape(-1, self.space.dim)

        clock, place = ledger.ahead(batch)
        count = len(self.record) + len(ledger.pending) + len(batch)
        # Steps smaller than the usual gap between request and readback would land anywhere.
        miss = np.median(np.abs(ledger.misses[-25:]), axis=0) if len(ledger.misses) >= 5 else 0
        return StrategyContext(
            space=self.space,
            travel=ledger.travel.longer(ledger.mode_s[mode]),
            record=self.record,
            signal=partial(self.signal, branch, mode),
            branch=branch,
            rows=self.rows(branch, mode),
            pending=points([*ledger.pending.values(), *batch, *ledger.given_up()]),
            asked=points(ledger.answered),
            fineness=np.maximum(self.space.fineness, miss if self.space.pool is None else 0),
            place=place,
            points_left=np.ceil(share * self.num) - count,
            seconds_left=share * self.budget_s * (1 - 1e-9) - clock,
            precision=self.precision,
            seed=self.seed,
            turn=count + len(ledger.given_up()),
        )

    def unfinished(self) -> list[str | None]:
        """The branches on which the precision asked for, if any, has not been reached."""
        return [b for b in self.strategies if not (self.precision and self._settled(b))]

    def _settled(self, branch: str | None) -> bool:
        return settled(self.situation(branch, []))

    def next(self, batch: list[Request], wanted: list[str | None]) -> tuple[Request, str] | None:
        """The request to follow `batch`, on one of the wanted branches, and the reason for it."""
        count = len(self.record) + len(self.ledger.pending) + len(batch)
        if count >= min(self.num, MAX_POINTS):
            return None
        for request in self.ledger.retries():
            now = self.situation(request.branch, batch, mode=request.mode)
            if request.branch in wanted and now.allowed(np.array([request.point]))[0]:
                return request, f"try {self.ledger.failures[request] + 1} of {TRIES} at a point that failed"
        turns = [(branch, 1.0) for branch in wanted]
        if len(wanted) == 2:
            endless = math.isinf(min(self.num, self.budget_s))
            turns.reverse()
            if not endless or count // STINT % 2 == 0:
                turns.insert(0, (wanted[0], 0.5))
        for branch, share in turns:
            if chosen := self._request(branch, batch, share):
                return chosen
        return None

    def _request(self, branch: str | None, batch: list[Request], share: float) -> tuple[Request, str] | None:
        now = self.situation(branch, batch, share)
        choice = self._choose(now) if now.points_left > 0 else None
        return choice and (Request(tuple(choice.point.tolist()), branch), choice.reason)

    def _choose(self, now: StrategyContext) -> Candidate | None:
        try:
            with blas().limit(limits=1):  # the matrices are small, and the other core has a scan to run
                choice = self.strategies[now.branch].choose(now)
        except np.linalg.LinAlgError as error:
            return now.farthest(f"fallback: the GP fit failed ({error}), so this is the emptiest place")
        return choice or now.farthest("the emptiest place left")
