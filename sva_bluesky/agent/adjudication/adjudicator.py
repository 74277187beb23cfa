"""Every suggestion, whoever made it, from its verdict to its outcome."""

import math
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...beamline.proposal import OWN, Proposal, Verdict
from ...errors import UserError
from ...science.pending import TRIES
from ...states import OUT_OF_TIME, Ending, Failure, PointKind, ProposalState, QueueMode
from ...storage.journal import Journal
from ...storage.records import Measurement
from ...storage.settings import Settings
from ..campaign_group import CampaignGroup
from .fair_queue import FairQueue
from .validator import PlanCheck, Validator

MAX_DROPS = 60  # in a row, before a campaign is taken to have nothing new to say
OVERRUN = "it would overrun the time budget"


class Adjudicator:
    """Applies the Validator and the FairQueue, and journals each step. Call `rebuild` first."""

    def __init__(
        self, settings: Settings, journal: Journal, mode: QueueMode, plans: Mapping[str, PlanCheck]
    ) -> None:
        self._settings, self._journal, self._plans = settings, journal, plans
        mode = QueueMode(journal.standing("mode", mode))
        unpaused = journal.get("unpaused", QueueMode.AUTO) if mode is QueueMode.PAUSED else mode
        self.queue = FairQueue(mode, unpaused=QueueMode(unpaused))
        self.pending: dict[int, Proposal] = {}
        self.position: Mapping[str, Any] = {}  # of the axes, as far as it is known
        self._costs: dict[int, float] = {}  # the seconds that each pending point should take
        self._one_way = next((axis for axis in settings.axes if axis.one_way), None)
        for decision in journal.decisions(only_open=True):
            is_pending = decision.outcome is ProposalState.PENDING
            (self.pending if is_pending else self.queue.waiting)[decision.proposal.id] = decision.proposal

    def rebuild(self, measurements: Sequence[Measurement]) -> None:
        """Start the campaigns afresh, since they cannot forget."""
        self.group = CampaignGroup(self._settings, self._journal, measurements)
        modes = self._settings.options.get("modes") or ()
        self.validator = Validator(self._settings.axes, self.group.main.violation, self._plans, modes)
        self.validator.ranges, self.validator.dwell_s = self.group.ranges, lambda: self.group.dwell_s
        for proposal in self._journal.proposals(failure=Failure.REJECTED):
            self._avoid(proposal)
        for proposal in self.pending.values():
            self._expect(proposal)

    def submit(self, proposal: Proposal, key: str | None = None, must_fit: bool = False) -> Verdict:
        """With `must_fit`, it is refused now if the points or the time that are left have no room for it."""
        objection = self.queue.crowded(proposal.author) or self.objection(proposal)
        objection = objection or (self._no_room(proposal) if must_fit else None)
        again = not objection and proposal.repeat and self.validator.is_measured(proposal)
        passed = "it is within the limits" + (", and repeated on purpose" if again else "")
        verdict = Verdict(not objection, objection or passed)
        self._journal.add_suggestion(proposal, verdict, key)
        if verdict.accepted:
            self.queue.waiting[proposal.id] = proposal
        return verdict

    @property
    def points_left(self) -> float:
        """Besides those that are pending."""
        return (self.group.num or math.inf) - self.group.asked - len(self.pending)

    def _seconds_left(self, beam_s: float) -> float:
        return (self.group.budget_s or math.inf) - beam_s - sum(self._costs.values())

    def _cost_s(self, proposal: Proposal) -> float:
        return self.group.main.cost_s(proposal.position | {"_sweep": proposal.sweep}, proposal.mode)

    def _no_room(self, proposal: Proposal) -> str | None:
        if self.points_left <= 0:
            return f"all {self.group.num} points are measured or under way. Extend the campaign first"
        if self.group.budget_s and self._cost_s(proposal) > self._seconds_left(self.group.main.spent_s):
            return OVERRUN
        return None

    def resubmit(self, proposal: Proposal, **changes: Any) -> bool:
        """Under a new id, and ahead of its equals. False if it is refused."""
        sign = -1 if proposal.kind is PointKind.BEAM_CHECK else 1
        proposal = replace(proposal, id=sign * self._journal.next_id(), via=(), **changes)
        if accepted := self.submit(proposal).accepted:
            self.queue.waiting = {proposal.id: proposal} | self.queue.waiting
        return accepted

    def hold(self) -> None:
        """Expose where the axis stands, so that a ramp does not go on without beam."""
        [(name, at)] = self.position.items()
        if not self.queue.of(OWN):
            reason = "the ramp waits here until a frame is good again"
            hold = Proposal(0, {name: at}, reason, priority=1, repeat=True, sweep={name: (at, at)})
            self.resubmit(hold, approved=True, insist=True)

    def approve(self, proposal: Proposal) -> None:
        self._journal.advance(proposal.id, ProposalState.APPROVED, approved=True)
        self.queue.waiting[proposal.id] = replace(proposal, approved=True)

    def drop(self, proposal: Proposal, reason: str, failure: Failure | None = None) -> None:
        self._journal.advance(proposal.id, ProposalState.DROPPED, accepted=0, verdict=reason, failure=failure)
        del self.queue.waiting[proposal.id]

    def reject(self, proposal: Proposal, reason: str) -> None:
        """No campaign will suggest it again."""
        self.drop(proposal, reason, Failure.REJECTED)
        self._avoid(proposal)

    def narrow(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        self.group.narrow(ranges)
        self.validator.ranges = self.group.ranges
        self._journal.set(ranges=self.group.ranges)
        for proposal in list(self.queue.waiting.values()):
            if objection := self.validator.objection(proposal, {}):
                self.drop(proposal, objection)

    def _avoid(self, proposal: Proposal) -> None:
        with suppress(UserError):  # it lies where no campaign would go anyway
            self.group.avoid(proposal)

    def _expect(self, proposal: Proposal) -> Proposal:
        """The campaigns never see a check of the beam."""
        return self.group.expect(proposal) if proposal.kind is PointKind.SAMPLE else proposal

    def next(self, beam_s: float) -> Proposal | tuple[Ending, str] | None:
        """The suggestion to run, now pending; or why none will follow; or None, if one may."""
        for proposal in self.queue.expired(time.time()):
            self.drop(proposal, "it expired")
        left_s = self._seconds_left(beam_s)
        is_open = left_s > 0 and self.points_left > 0
        asking, drops, fresh = list(self.group.campaigns), Counter[str](), None
        while is_open and (turn := self._turn(asking)) is not None:
            if isinstance(turn, Proposal):
                # A campaign has held its own fresh point against the budget.
                if chosen := self._dispatch(turn, beam_s, math.inf if turn is fresh else left_s):
                    return chosen
                drops[turn.author] += 1
            elif drops[turn] >= MAX_DROPS or not (asked := self.group.ask(turn, self._journal.next_id())):
                asking.remove(turn)
            elif not self.submit(fresh := asked[0]).accepted:
                drops[turn] += 1
                self._avoid(fresh)
        if self.pending or (is_open and (asking or self.queue.waiting or self.group.has_more_outside())):
            return None
        ending = self.group.ending() if left_s > 0 else OUT_OF_TIME
        for proposal in list(self.queue.waiting.values()):
            self.drop(proposal, f"the campaign ended: {ending[1]}")
        return ending

    def _turn(self, asking: Sequence[str]) -> Proposal | str | None:
        """What a one-way axis skips is lost. So others' points run as the campaigns' sweep reaches them."""
        if not (axis := self._one_way):
            return self.queue.next(asking)

        def along(proposal: Proposal) -> float:
            return proposal.position[axis.name] * (1 if axis.one_way == "up" else -1)

        held = {p.id: p for p in self.queue.ready() if not (p.insist or p.author in self.group.campaigns)}
        turn, first = self.queue.next(asking, held), min(held.values(), key=along, default=None)
        if isinstance(turn, Proposal):
            return first if first and along(first) <= along(turn) else turn
        return turn if asking else first

    def objection(self, proposal: Proposal) -> str | None:
        ahead = list(self.pending.values())
        return self.validator.objection(proposal, ahead[-1].end if ahead else self.position, ahead)

    def _dispatch(self, proposal: Proposal, beam_s: float, left_s: float) -> Proposal | None:
        # Much may have changed while it waited, and only now is its run-up known.
        if not (objection := self.objection(proposal)):
            cost_s = self._cost_s(proposal)
            proposal = self._expect(proposal)
            objection = self.objection(proposal) if cost_s <= left_s else OVERRUN
        if objection:
            self.group.release(proposal)
            self.drop(proposal, objection)
            return None
        self._journal.dispatch(proposal, beam_s)
        del self.queue.waiting[proposal.id]
        self.queue.charge(proposal.author, cost_s)
        self.pending[proposal.id], self._costs[proposal.id] = proposal, cost_s
        return proposal

    def close(self, id: int, state: ProposalState, **columns: Any) -> Proposal:
        self._journal.advance(id, state, **columns)
        self._costs.pop(id, None)
        self.group.release(proposal := self.pending.pop(id))
        return proposal

    def release(self, id: int, reason: str) -> None:
        """A campaign chooses afresh. Anyone else's point waits again."""
        proposal = self.close(id, ProposalState.RELEASED, detail=reason)
        if proposal.author not in self.group.campaigns:
            self.resubmit(proposal)

    def fail(self, id: int, reason: str, failure: Failure) -> None:
        """A point is tried three times, and without limit in an outage. Others' plans are tried once."""
        proposal = self.pending[id]
        is_own = proposal.author in self.group.campaigns
        repeats = proposal.kind is PointKind.SAMPLE and not proposal.plan
        if repeats and is_own and not failure.is_outage:
            self.group.campaigns[proposal.author].register_failures([{"_id": id}])
        self.close(id, ProposalState.FAILED, detail=reason, failure=failure)
        if repeats and failure.is_outage and not proposal.sweep:  # a ramp is held instead
            self.resubmit(proposal, priority=max(proposal.priority, 1))
        elif repeats and not is_own and proposal.tries + 1 < TRIES:
            self.resubmit(proposal, tries=proposal.tries + 1)
