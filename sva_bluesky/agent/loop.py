"""The agent: documents in, proposals out. It knows neither their source nor their destination."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ..beamline.documents import Reading
from ..beamline.proposal import Proposal, Verdict
from ..beamline.runs.context import Asked
from ..campaign import Campaign
from ..config.run import RunConfig
from ..errors import SetupError
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .adjudication.adjudicator import OUT_OF_TIME, Adjudicator
from .adjudication.commands import Command
from .beam_check import CHECK, BeamCheck
from .command_handler import CommandHandler
from .intake import Intake
from .prior import regrid_prior
from .retry import RetryPolicy
from .run_filter import RunFilter, Wanted

POLL_S = 0.1
NO_BEAM = "no beam"  # how such a refusal begins
FIRST = 101  # a priority that no order can have


def always(_: Any) -> bool:
    return True


class Agent:
    """Call `hear` with every document, then `learn` and `decide` in turn, all from one thread.

    It learns from the runs that are `wanted`. Only its `own` runs can answer its suggestions.
    """

    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        intake: Intake,
        config: RunConfig,
        wanted: Wanted = always,
        own: Wanted = always,
    ) -> None:
        self.settings, self.journal, self.config = settings, journal, config
        self.ending: str | None = None  # why it stopped suggesting
        self.last_asked: dict[str, Any] = {}  # for the latest good measurement
        self.seconds_in: dict[str, float] = journal.get("seconds_in", {})  # beam time, by the Helm's states
        self.adjudicator = Adjudicator(settings, journal, config)
        self.retry = RetryPolicy(config.max_failures, config.beam_timeout_s)
        self._intake, self._own = intake, own
        self._runs, self._commands, self._beam_check = (
            RunFilter(journal, wanted),
            CommandHandler(self),
            BeamCheck(),
        )
        self._unread: list[Reading] = []
        self._beam_was_checked = self._has_live = False
        self.rebuild()

    @property
    def campaign(self) -> Campaign:
        return self.adjudicator.group.main

    @property
    def pending(self) -> Mapping[int, Proposal]:
        return self.adjudicator.pending

    @property
    def mode(self) -> str:
        return self.adjudicator.turns.mode

    @property
    def gave_up(self) -> bool:
        return self.retry.exhausted is not None

    @property
    def completed(self) -> bool:
        """Whether it has ended as planned, and not by a fault or an interruption."""
        return self.ending is not None and self.ending in (self.adjudicator.ending, OUT_OF_TIME)

    def rebuild(self) -> None:
        with self.journal.transaction():
            for measurement in self.adjudicator.rebuild():
                self._remember(measurement)

    def _remember(self, m: Measurement) -> None:
        for position in filter(None, (m.position, m.requested)):
            self.adjudicator.limits.remember(position, m.branch, m.mode)
        if not m.event:  # earlier data says nothing of this detector or this beam
            return
        self._beam_check.note(m)
        self.last_asked, self._has_live = m.requested, True
        if m.pattern and self._intake.remember(m.pattern, m.mode):
            self.journal.excuse(m.requested, "it looked like a lost beam, but the sample is faint")

    def recover(self) -> None:
        """Take in what a dead process had heard but not yet learned."""
        self._runs.recover()
        with suppress(SetupError):  # the options may have been mended since that run
            self.ingest()
        self.retry.reset()

    def was_over(self) -> bool:
        """Whether earlier sittings have left nothing to do."""
        campaigns = self.adjudicator.group.campaigns.values()
        if (
            len(self.campaign)
            and not self.adjudicator.turns.waiting
            and all(c.should_stop()[0] for c in campaigns)
        ):
            self.ending = self.adjudicator.ending = self.adjudicator.group.why_over()
        return self.ending is not None

    def on_document(self, name: str, doc: dict[str, Any]) -> None:
        self._runs.on_document(name, doc)

    def ingest(self, patience_s: float = 0.0, last_try: bool = False) -> bool:
        """Take in what was heard, waiting for late files. False if some are still not there."""
        self._unread += filter(self._intake.wants, self._runs.take())
        deadline = time.monotonic() + patience_s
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
        if (measurement := self._measure(reading, last_try)) is None:
            return False
        measurement = replace(measurement, stream=reading.key[1])
        id, refusal = measurement.id, measurement.refusal
        if id is not None and id < 0:  # the campaigns never see a check of the beam
            refusal = self._beam_check.objection(measurement)
            measurement = replace(measurement, pattern=None, others={}, refusal=refusal or CHECK)
        elif not refusal and (refusal := self._ingest(measurement)):
            measurement = replace(measurement, pattern=None, others={}, refusal=refusal)
        with self.journal.transaction():
            self._conclude(measurement, refusal)
            self.journal.add_measurements([measurement])
        if earlier is not None:  # a rewind repeated it, and a campaign cannot forget
            self.rebuild()
        elif not measurement.refusal:
            self._remember(measurement)
        return True

    def _measure(self, reading: Reading, last_try: bool) -> Measurement | None:
        """Someone else's run answers no suggestion. Only our own first frames can prove the options wrong."""
        own = self._own(reading.run.start)
        id = Asked.of(reading).id if own else None
        theirs = id is not None and id in self.pending and self.pending[id].plan
        try:
            found = self._intake.measure(reading, last_try)
        except SetupError as error:
            if own and not theirs and not self._has_live:
                raise
            (run, _, seq_num), event = reading.key, reading.event
            return Measurement(run, seq_num, event["uid"], event["time"], id, {}, {}, None, str(error))
        if own or found is None:
            return found
        return replace(found, id=None, refusal=found.refusal or self.settings.astray(found.position))

    def _ingest(self, measurement: Measurement) -> str | None:
        """Returns the reason if the campaigns refuse it."""
        if not self._has_live and measurement.pattern and regrid_prior(self.journal, measurement.pattern):
            self.rebuild()
        try:
            self.adjudicator.group.ingest([measurement])
        except ValueError as error:
            if measurement.id is not None and not self._has_live:
                raise SetupError(str(error)) from None  # the options or the prior are at fault
            return str(error)
        return None

    def _conclude(self, measurement: Measurement, refusal: str | None) -> None:
        if (id := measurement.id) is None:
            return
        if refusal:
            if id >= 0:
                self._beam_check.note(measurement)
            return self.fail(id, refusal)
        self._beam_was_checked = id < 0
        if id < 0:  # the faint point is still measured again, in case the beam came back
            self._intake.excuse(measurement.mode)
            self.retry.outages.clear()
        else:
            self.retry.reset()
        self.done(id)

    def suggest(
        self, beam_s: float, position: Mapping[str, Any], dwell_s: float | None, spare_s: float = 0.0
    ) -> Proposal | None:
        """The next point, given the beam time used, where the axes are and the time of an exposure.

        It should end `spare_s` before the budget does. None without an `ending` means: ask again later.
        """
        waits = self.retry.waits(beam_s) or (self.retry.outages and self.pending)
        self.ending = self.retry.exhausted
        if self.ending or waits:
            return None
        with self.journal.transaction():
            if check := self._beam_check.check():
                check = replace(check, id=-self.journal.next_id(), repeat=True, priority=FIRST)
                self.adjudicator.insert(check, approved=True)
            self.adjudicator.group.reconcile(beam_s + spare_s, position, dwell_s)
            proposal = self.adjudicator.next(beam_s + spare_s, position)
            self.adjudicator.group.reconcile(beam_s)
            if proposal:
                self.journal.set(beam_s=beam_s, seconds_in=dict(self.seconds_in))
        self.ending = self.adjudicator.ending
        return proposal

    def waiting_for(self) -> tuple[str, str]:
        """Why `decide` gave nothing, as a state and its detail."""
        if self.mode == "paused":
            return "paused", "nothing more is queued until it is resumed"
        if outages := self.retry.outages[-1:]:
            return "waiting for beam" if outages[-1].startswith(NO_BEAM) else "waiting", outages[-1]
        if self.mode == "review" and self.adjudicator.turns.waiting:
            return "review", "a suggestion awaits approval"
        return "waiting", "for the points that are pending"

    def steer(self, order: Command) -> Verdict:
        return self._commands.obey(order)

    def keep_time(self, beam_s: float, dwell_s: float | None) -> None:
        """At the end of a sitting, for the summary and for the next one."""
        self.adjudicator.group.reconcile(beam_s, dwell_s=dwell_s)
        dwell_s = self.journal.get("dwell_s") if dwell_s is None else dwell_s
        self.journal.set(beam_s=beam_s, dwell_s=dwell_s, seconds_in=dict(self.seconds_in))

    def done(self, id: int) -> None:
        if id in self.pending:
            self.adjudicator.close(id, "measured")

    def fail(self, id: int | None, reason: str, unreachable: bool = False) -> None:
        """This point gave no pattern. It is tried again, and too many failures in a row end the campaign."""
        proposal = None if id is None else self.pending.get(id)
        theirs = bool(proposal and proposal.plan)  # another agent's bad plan must not end or stall the night
        # Just after the beam was seen elsewhere, it is the point that is dark.
        outage = not theirs and (unreachable or (reason.startswith(NO_BEAM) and not self._beam_was_checked))
        self._beam_was_checked = False
        with self.journal.transaction():
            if proposal and (outage or proposal.id < 0):
                self.adjudicator.close(proposal.id, "failed", reason)
                if proposal.id >= 0:
                    self.adjudicator.again(proposal, priority=max(proposal.priority, 1))
            elif proposal:
                self.adjudicator.fail(proposal.id, reason)
        if not theirs:
            self.retry.note(reason, outage)
        self.ending = self.retry.exhausted

    def release(self, reason: str, id: int | None = None) -> None:
        """What is pending was not measured, through no fault of its own. Other authors' points wait again."""
        with self.journal.transaction():
            for proposal in [p for p in reversed(self.adjudicator.pending.values()) if id in (None, p.id)]:
                self.adjudicator.close(proposal.id, "released", reason)
                if proposal.author not in self.adjudicator.group.campaigns:
                    self.adjudicator.again(proposal)
