"""The adjudicator at work: every suggestion, whoever made it, from its verdict to its outcome."""

import math
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...beamline.proposal import Proposal, Verdict
from ...config.run import RunConfig
from ...science.pending import TRIES
from ...storage.journal import Journal
from ...storage.records import Measurement
from ...storage.settings import Settings
from ..campaign_group import CampaignGroup, standing
from .fair_queue import FairQueue
from .validator import Validator

OUT_OF_TIME = "the time budget is spent"
MAX_DROPS = 60  # in a row, before a campaign is taken to have nothing new to say


class Adjudicator:
    """A suggestion waits, and is then dropped or pending; a pending one is measured, failed or released."""

    def __init__(self, settings: Settings, journal: Journal, config: RunConfig) -> None:
        self._settings, self._journal, self._config = settings, journal, config
        self.turns = FairQueue(standing(journal, "mode", config.adjudicator))
        self.pending: dict[int, Proposal] = {}
        self.ending: str | None = None  # as of the last call of `next`
        self._position: Mapping[str, Any] = {}
        self._costs: dict[int, float] = {}  # the seconds that each pending point should take
        self._vouched: set[int] = set()  # those sent off with an approval, which covers their repeats
        self._tries: Counter[int] = Counter()
        for decision in journal.decisions(only_open=True):
            proposal = decision.proposal
            (self.pending if decision.outcome == "pending" else self.turns.waiting)[proposal.id] = proposal
            if decision.outcome == "approved":
                self.turns.approved.add(proposal.id)

    def rebuild(self) -> list[Measurement]:
        """Start the campaigns afresh from the journal, since they cannot forget. Returns what they hold."""
        self.group = CampaignGroup(self._settings, self._journal)
        modes = self._settings.options.get("modes") or ()
        self.limits = Validator(
            self._settings.axes, self.group.main.violation, self._config.allowed_plans, modes
        )
        self.limits.ranges = self.group.ranges
        for proposal in self.pending.values():
            if proposal.id >= 0:
                self.group.expect(proposal)
        used, self.group.used = self.group.used, []
        return used

    def submit(self, proposal: Proposal, key: str | None = None) -> Verdict:
        objection = self.turns.crowded(proposal.author) or self._objection(proposal)
        how = "repeated on purpose" if proposal.repeat else "not yet measured"
        verdict = Verdict(not objection, objection or f"within the limits, and {how}")
        self._journal.add_suggestion(proposal, verdict, key)
        if verdict.accepted:
            self.turns.waiting[proposal.id] = proposal
        return verdict

    def insert(self, proposal: Proposal, approved: bool) -> None:
        """Ahead of its equals."""
        if self.submit(proposal).accepted:
            self.turns.waiting = {proposal.id: proposal} | self.turns.waiting
            if approved:
                self.approve(proposal.id)

    def approve(self, id: int) -> None:
        self._journal.set_outcome(id, "approved")
        self.turns.approved.add(id)

    def drop(self, proposal: Proposal, reason: str) -> None:
        self._journal.drop(proposal.id, reason)
        self.turns.remove(proposal.id)

    def shun(self, proposal: Proposal) -> None:
        """A campaign would otherwise suggest a refused point again."""
        with suppress(ValueError):  # it lies where no campaign would go again anyway
            self.group.blame(self.group.expect(proposal), retry=False)

    def next(self, beam_s: float, position: Mapping[str, Any]) -> Proposal | None:
        """The suggestion to run, now pending. With None, `ending` says whether any will follow."""
        self._position, self.ending = position, None
        for proposal in self.turns.expired(time.time()):
            self.drop(proposal, "it expired")
        left_s = (self.group.budget_s or math.inf) - beam_s - sum(self._costs.values())
        is_open = left_s > 0 and self.group.asked + len(self.pending) < (self.group.num or math.inf)
        asking, drops, fresh = list(self.group.campaigns), Counter[str](), None
        while is_open and (turn := self.turns.next(asking)) is not None:
            if isinstance(turn, Proposal):
                # A campaign has held its own fresh point against the budget.
                if chosen := self._dispatch(turn, beam_s, math.inf if turn is fresh else left_s):
                    return chosen
                drops[turn.author] += 1
            elif drops[turn] >= MAX_DROPS or not (fresh := self.group.ask(turn, self._journal.next_id())):
                asking.remove(turn)
            elif not self.submit(fresh).accepted:
                drops[turn] += 1
                self.shun(fresh)
        if not self.pending and not (is_open and (asking or self.turns.waiting)):
            why = self.group.why_over()
            self.ending = why if left_s > 0 else OUT_OF_TIME
            for proposal in list(self.turns.waiting.values()):
                self.drop(proposal, f"the campaign ended: {self.ending}")
        return None

    def _objection(self, proposal: Proposal) -> str | None:
        ahead = list(self.pending.values())
        return self.limits.objection(proposal, ahead[-1].position if ahead else self._position, ahead)

    def _dispatch(self, proposal: Proposal, beam_s: float, left_s: float) -> Proposal | None:
        # Much may have changed while it waited, and only now is its run-up known.
        if not (objection := self._objection(proposal)):
            cost_s = self.group.main.cost_s(proposal.position, proposal.mode)
            if proposal.id >= 0:  # the campaigns never see a check of the beam
                proposal = self.group.expect(proposal)
            objection = self._objection(proposal) if cost_s <= left_s else "it would overrun the time budget"
        if objection:
            self.group.release(proposal)
            self.drop(proposal, objection)
            return None
        self._journal.dispatch(proposal, beam_s)
        self._vouched |= self.turns.approved & {proposal.id}
        self.turns.remove(proposal.id)
        self.turns.charge(proposal.author, cost_s)
        self.pending[proposal.id], self._costs[proposal.id] = proposal, cost_s
        return proposal

    def close(self, id: int, outcome: str, detail: str | None = None) -> None:
        self._journal.set_outcome(id, outcome, detail)
        self._costs.pop(id, None)
        self._tries.pop(id, None)
        self.group.release(self.pending.pop(id))

    def fail(self, id: int, reason: str) -> None:
        """A point is tried three times. Another agent's own plan is tried once."""
        proposal, tries = self.pending[id], self._tries[id] + 1
        self.group.blame(proposal, retry=True)
        self.close(id, "failed", reason)
        if proposal.author not in self.group.campaigns and not proposal.plan and tries < TRIES:
            self._tries[self.again(proposal)] = tries

    def again(self, proposal: Proposal, **changes: Any) -> int:
        """Queue it once more, under a new id."""
        id = self._journal.next_id()
        self.insert(replace(proposal, id=id, via=(), **changes), proposal.id in self._vouched)
        return id
