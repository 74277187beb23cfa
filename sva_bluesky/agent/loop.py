"""The agent: documents in, proposals out. It knows neither their source nor their destination."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ..beamline.devices import TOLERANCE
from ..beamline.proposal import Proposal, Verdict
from ..beamline.runs import context
from ..beamline.runs.keys import BEAM_S
from ..beamline.runs.reading import Reading
from ..campaign import Campaign
from ..config.run import RunConfig
from ..errors import SetupError, UserError
from ..states import Ending, Failure, PointKind, ProposalState, QueueMode, State
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .adjudication.adjudicator import Adjudicator
from .adjudication.command_handler import CommandHandler
from .adjudication.commands import Command
from .adjudication.validator import PlanCheck
from .beam_check import BeamCheck
from .intake import Intake
from .prior import PriorCheck
from .run_filter import RunFilter
from .timing import PointTimer, RetryPolicy

POLL_S = 0.1


@dataclass(frozen=True)
class Scope:
    """What an agent that shares a beamline may use and do. The functions take a start document."""

    wanted: Callable[[Mapping[str, Any]], bool] = bool  # the runs that it learns from
    own: Callable[[Mapping[str, Any]], bool] = bool  # those that can answer its suggestions
    plans: Mapping[str, PlanCheck] = field(default_factory=dict)  # that other agents may ask for


class Agent:
    """Call `on_document` with every document, then `ingest` and `suggest` in turn, all from one thread."""

    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        intake: Intake,
        config: RunConfig,
        scope: Scope | None = None,
    ) -> None:
        self.settings, self.journal, self.config = settings, journal, config
        self._intake, self._scope = intake, scope or Scope()
        self.ending: tuple[Ending, str] | None = None  # why it stopped suggesting
        self.last_asked: dict[str, Any] = {}  # for the latest good measurement
        self.seconds_in: dict[str, float] = journal.get("seconds_in", {})  # beam time, by State
        self.adjudicator = Adjudicator(settings, journal, config.adjudicator, self._scope.plans)
        self.retry, self._timer = RetryPolicy(config.max_failures, config.beam_timeout_s), PointTimer()
        given = settings.options | {"mode": config.adjudicator}
        self.commands = CommandHandler(self.adjudicator, journal, given, self._rebuild)
        self._runs = RunFilter(journal, self._scope.wanted)
        self._prior = PriorCheck(journal, self.adjudicator, config.report)
        self._unread: list[Reading] = []
        self._has_live, self._flies = False, settings.axes[0].fly
        self._beam = BeamCheck(intake, self.adjudicator, journal)
        self._rebuild()

    @property
    def campaign(self) -> Campaign:
        return self.adjudicator.group.main

    @property
    def pending(self) -> Mapping[int, Proposal]:
        return self.adjudicator.pending

    @property
    def mode(self) -> QueueMode:
        return self.adjudicator.queue.mode

    def _rebuild(self) -> None:
        used = self.journal.measurements()
        self.adjudicator.rebuild(used)
        self._beam.forget()
        for measurement in used:
            self._remember(measurement)

    def _remember(self, m: Measurement) -> None:
        for position in filter(None, (m.position, m.requested)):
            self.adjudicator.validator.remember(position, m.branch, m.mode)
        if m.event:  # earlier data says nothing of this detector or this beam
            self.last_asked, self._has_live = m.requested, True
            self._beam.remember(m)

    def recover(self) -> None:
        """Take in what a dead process had heard but not yet ingested."""
        self._runs.recover()
        with suppress(SetupError):  # the options may have been mended since that run
            self.ingest()
        self.retry.reset()

    def was_over(self) -> bool:
        """Whether earlier sessions have left nothing to do."""
        group = self.adjudicator.group
        if len(group.main) and not self.adjudicator.queue.waiting and group.is_over():
            self.ending = None if group.has_more_outside() else group.ending()
        return self.ending is not None

    def on_document(self, name: str, doc: dict[str, Any]) -> None:
        self._runs.on_document(name, doc)

    def ingest(self, wait_s: float = 0.0, last_try: bool = False) -> bool:
        """Take in what was heard, waiting for late files. False if some are still not there."""
        self._unread += self._intake.select(self._runs.take())
        deadline = time.monotonic() + wait_s
        while True:
            late = time.monotonic() >= deadline
            unread, self._unread = self._unread, []
            self._unread = [reading for reading in unread if not self._file(reading, last_try and late)]
            if late or not self._unread:
                self._runs.finish(self._unread)
                return not self._unread
            time.sleep(POLL_S)

    def _file(self, reading: Reading, last_try: bool) -> bool:
        earlier = self.journal.filed_at(*reading.key)
        if earlier is not None and earlier >= reading.event["time"]:
            return True
        if (found := self._extract(reading, last_try)) is None:
            return False
        with self.journal.transaction():
            if darks := self._beam.darks_before(found):
                self._take_back(darks)
            m = self._beam.vet(found, checkable=found.id is not None and not self._is_foreign(found.id))
            m = m if m.refusal else self._learn(m)
            self.journal.add_measurements([m])
            self._conclude(m)
            self._note_reach(reading, m)
            if self._flies and m.time_s:
                self._timer.note_frame(m.time_s[0], reading.event["data"].get(BEAM_S, m.time_s[1]))
            # After a rewind an event replaces its first try, and a campaign cannot forget.
            if self._prior.refutes(m) or earlier is not None:
                self._rebuild()
            elif not m.refusal:
                self._remember(m)
        return True

    def _note_reach(self, reading: Reading, m: Measurement) -> None:
        """A sensor on the sample may not get to the end of the range, which binds its device too."""
        group = self.adjudicator.group
        for axis in self.settings.axes if m.id is not None else ():
            if (side := context.limit_of(reading, axis.name)) and axis.name in m.position:
                at, (low, high) = m.position[axis.name], group.reach.get(axis.name, (axis.low, axis.high))
                group.limit(axis.name, (low, max(at, low)) if side > 0 else (min(at, high), high))
                self.journal.set(reach=group.reach)
                if abs(at - (high if side > 0 else low)) > TOLERANCE * axis.span:
                    way = "higher" if side > 0 else "lower"
                    self.config.report(
                        f"{axis.name} gets no {way} than {at:.5g}, since its device must stay within "
                        f"{axis.low:g} to {axis.high:g}. The campaign does not go beyond that."
                    )

    def _take_back(self, darks: Sequence[Measurement]) -> None:
        """They keep their patterns in the journal, and are measured again where the axes allow."""
        reason, failure = "no beam, as later frames showed", Failure.NO_BEAM
        self.journal.add_measurements(replace(m, refusal=reason, failure=failure) for m in darks)
        self._prior.reopen()
        self._rebuild()
        for proposal in (proposal for m in darks for proposal in self.journal.proposals(id=m.id)):
            self.journal.advance(proposal.id, ProposalState.FAILED, detail=reason, failure=failure)
            if not proposal.sweep:
                self.adjudicator.resubmit(proposal)

    def _extract(self, reading: Reading, last_try: bool) -> Measurement | None:
        """Someone else's run answers no suggestion. Only our own first frames can prove the options wrong."""
        own = self._scope.own(reading.run.start)
        try:
            m = self._intake.extract(reading, last_try)
        except SetupError as error:
            m = self._intake.outline(reading).refused(str(error), Failure.FRAME)
            if own and not self._has_live and not self._is_foreign(m.id):
                raise
        if own or m is None:
            return m
        m = replace(m, id=None)
        return (
            m.refused(why, Failure.FRAME)
            if not m.refusal and (why := self.settings.astray(m.position))
            else m
        )

    def check_options(self) -> None:
        """After a plan that gave no reading. Before the first good one, the named keys may be wrong."""
        if self._intake.ignored and not self._has_live:
            raise SetupError(self._intake.ignored)

    def _is_foreign(self, id: int | None) -> bool:
        """Whether it is another agent's own plan."""
        return id is not None and id in self.pending and bool(self.pending[id].plan)

    def _learn(self, m: Measurement) -> Measurement:
        """Returns it refused, if the campaigns refuse it."""
        if not self._has_live and m.pattern and self._prior.regrid(m.pattern):
            self._rebuild()
        try:
            self.adjudicator.group.ingest([m])
        except UserError as error:
            if m.id is not None and not self._has_live:
                raise SetupError(str(error)) from None  # the options or the prior are at fault
            return m.refused(str(error), Failure.FRAME)
        return m

    def _conclude(self, m: Measurement) -> None:
        if m.id is None:
            return
        if m.failure:
            return self.fail(m.id, m.refusal or "", m.failure)
        self.retry.reset() if PointKind.of_id(m.id) is PointKind.SAMPLE else self.retry.end_outage()
        self.done(m.id)

    def suggest(self, beam_s: float, position: Mapping[str, Any]) -> Proposal | None:
        """The next point, given the beam time used and where the axes are.

        None without an `ending` means: ask again later.
        """
        group = self.adjudicator.group
        waits = self.retry.waits(beam_s) or (self.retry.outages and self.pending)
        if self._gives_up() or (waits and beam_s < (group.budget_s or float("inf"))):
            return None
        due_s, self.adjudicator.position = beam_s + self._timer.spare_s, position
        with self.journal.transaction():
            # A step is planned on the slow side, to fit a budget. A sweep that is too long holds up the next.
            group.reconcile(due_s, position, self._timer.dwell_s(0.25 if self._flies else 0.75))
            self._beam.request(self.retry.outage_s)
            if self._flies and self.retry.outages:
                self.adjudicator.hold()
            if self._prior.request():
                self._rebuild()
                return None
            chosen = self.adjudicator.next(due_s)
            group.reconcile(beam_s)
        proposal, self.ending = (chosen, None) if isinstance(chosen, Proposal) else (None, chosen)
        return proposal

    def _gives_up(self) -> bool:
        if why := self.retry.exhausted:
            self.ending = Ending.GAVE_UP, why
        return bool(why)

    def waiting_for(self) -> tuple[State, str]:
        """Why `suggest` gave nothing."""
        if self.mode is QueueMode.PAUSED:
            return State.PAUSED, "nothing is measured until you resume the campaign"
        if self.mode is QueueMode.REVIEW and self.adjudicator.queue.waiting and not self.retry.outages:
            return State.REVIEW, "the next point needs your approval"
        if self.retry.last and (self.retry.outages or not self.pending):
            failure, reason = self.retry.last
            if failure.is_outage and failure is not Failure.UNREACHABLE:
                return State.WAITING_FOR_BEAM, reason
            return (
                State.WAITING,
                reason if failure.is_outage else f"to try again, after this failure: {reason}",
            )
        if not self.pending and self.adjudicator.group.ranges and self.adjudicator.group.is_over():
            return State.WAITING, "nothing is left to measure in the narrowed range. Widen it to go on"
        return State.WAITING, "for the points that are under way"

    def steer(self, command: Command) -> Verdict:
        return self.commands.handle(command)

    def time_point(self, proposal: Proposal, seconds: float) -> None:
        """What a point took, besides its travel."""
        if not self._flies:
            self._timer.note(seconds - (self.settings.options.get("modes") or {}).get(proposal.mode, 0))

    def keep_time(self, beam_s: float, final: bool = False) -> None:
        """For the next session and, if it is `final`, for the summary."""
        dwell_s = self._timer.dwell_s(0.5) or self.journal.get("dwell_s")
        if final:
            self.adjudicator.group.reconcile(beam_s, dwell_s=dwell_s)
        self.journal.set(beam_s=beam_s, dwell_s=dwell_s, seconds_in=dict(self.seconds_in))

    def done(self, id: int) -> None:
        if id in self.pending:
            self.adjudicator.close(id, ProposalState.MEASURED)

    def fail(self, id: int | None, reason: str, failure: Failure) -> None:
        """This point gave no pattern. It is tried again, and too many failures in a row end the campaign."""
        if not self._is_foreign(id):  # another agent's bad plan must not end or stall the night
            self.retry.note(failure, reason)
        if id is not None and id in self.pending:
            with self.journal.transaction():
                self.adjudicator.fail(id, reason, failure)
        self._gives_up()

    def release(self, reason: str, id: int | None = None) -> None:
        """That point, or all that is pending, was not measured, through no fault of its own."""
        with self.journal.transaction():
            for each in [each for each in reversed(self.adjudicator.pending) if id in (None, each)]:
                self.adjudicator.release(each, reason)
