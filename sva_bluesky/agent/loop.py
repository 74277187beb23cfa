"""The agent: documents in, proposals out. It knows neither their source nor their destination."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..adjudication import Adjudicator, Proposal
from ..beamline.documents import Listener, Reading
from ..patterns.errors import SetupError
from ..science import Campaign
from .doubt import CHECK, CHECK_ID, Doubt
from .intake import Intake
from .journal import Journal, Measurement
from .settings import Settings

MOST_DROPS = 60  # in a row, before the strategy is taken to have nothing new to say
POLL_S = 0.1


def rebuild(settings: Settings, journal: Journal, **functions: Any) -> tuple[Campaign, list[Measurement]]:
    """The campaign as the journal has it."""
    campaign, used = settings.campaign(**functions), journal.measurements()
    campaign.ingest([measurement.as_point() for measurement in used])
    campaign.reconcile(
        journal.get("beam_s", 0.0), used[-1].requested if used else None, journal.get("dwell_s")
    )
    return campaign, used


class Agent:
    """Call `hear` with every document, then `learn` and `decide` in turn, all from one thread."""

    def __init__(self, settings: Settings, journal: Journal, intake: Intake, max_failures: int) -> None:
        self.settings, self.journal = settings, journal
        self.failures: list[str] = []  # since the last good measurement
        self.ending: str | None = None  # why it stopped suggesting
        self._intake, self._max_failures = intake, max_failures
        self._listener = Listener()
        self._run: str | None = None
        self._unread: list[Reading] = []
        self._pending: set[int] = set()
        self._doubt = Doubt()
        self.last_asked: dict[str, float] = {}  # for the latest good measurement
        self._rebuild()

    def _rebuild(self) -> None:
        self.campaign, used = rebuild(self.settings, self.journal)
        self._adjudicator = Adjudicator(self.settings.axes)
        for measurement in used:
            self._remember(measurement)

    def _remember(self, measurement: Measurement) -> None:
        assert measurement.pattern
        self._doubt.note(measurement)
        self.last_asked = measurement.requested
        if self._intake.remember(measurement.pattern):
            self.journal.excuse(measurement.requested, "it looked like a lost beam, but the sample is faint")
        self._adjudicator.remember(measurement.position, measurement.branch)
        if measurement.requested:
            self._adjudicator.remember(measurement.requested, measurement.branch)

    def recover(self) -> None:
        """Take in what a dead process had heard but not yet learned."""
        for run in self.journal.open_runs():
            listener = Listener()
            for name, doc in self.journal.documents(run):
                listener(name, doc)
            self._unread += listener.take()
        self.learn(last_try=True)
        self.release("its process ended")
        self.failures.clear()

    def was_over(self) -> bool:
        """Whether earlier sittings have left nothing to do."""
        if len(self.campaign):
            self.ending = self.campaign.should_stop()[1]
        return self.ending is not None

    def hear(self, name: str, doc: dict[str, Any]) -> None:
        if name == "start":
            self._run = doc["uid"]
        if self._run:
            self.journal.add_document(self._run, name, doc)
            self._listener(name, doc)

    def learn(self, patience_s: float = 0.0, last_try: bool = False) -> bool:
        """Take in what was heard, waiting for late files. False if some are still not there."""
        self._unread += self._listener.take()
        deadline = time.monotonic() + patience_s
        while True:
            late = time.monotonic() >= deadline
            unread, self._unread = self._unread, []
            self._unread = [r for r in unread if r.is_of_sample and not self._file(r, last_try and late)]
            if late or not self._unread:
                return not self._unread
            time.sleep(POLL_S)

    def _file(self, reading: Reading, last_try: bool) -> bool:
        earlier = self.journal.event_filed_as(reading.key[0], reading.key[2])
        if earlier == reading.event["uid"]:
            return True
        if (measurement := self._intake.measure(reading, last_try)) is None:
            return False
        if measurement.id == CHECK_ID:
            self._file_check(measurement)
            return True
        if measurement.pattern:
            try:
                self.campaign.ingest([measurement.as_point()])
            except ValueError as error:
                if not len(self.campaign):  # with nothing to clash with, the options are at fault
                    raise SetupError(str(error)) from None
                measurement = replace(measurement, pattern=None, refusal=str(error))
        self.journal.add_measurement(measurement)
        if earlier:  # a rewind repeated it, and a campaign cannot forget
            self._rebuild()
        elif measurement.pattern:
            self._remember(measurement)
        if measurement.refusal:
            self._doubt.note(measurement)
            self.fail(measurement.id, measurement.refusal)
        else:
            self._pending -= {measurement.id}
            self.failures.clear()
        return True

    def _file_check(self, check: Measurement) -> None:
        """The campaign never sees it. The faint point is still measured again, in case the beam came back."""
        if objection := self._doubt.objection(check):
            self.fail(CHECK_ID, objection)
        else:
            self._intake.beam.excuse()
            self._pending -= {CHECK_ID}
            self.journal.close_suggestion(CHECK_ID, "measured", "the beam is there")
        self.journal.add_measurement(replace(check, pattern=None, refusal=objection or CHECK))

    def decide(
        self, beam_s: float, position: Mapping[str, float], dwell_s: float | None, spare_s: float = 0.0
    ) -> Proposal | None:
        """The next point, given the beam time used, where the axes are and the time of an exposure.

        It should end `spare_s` before the budget does.
        """
        if self.gave_up:
            return None
        if check := self._doubt.check():
            verdict = self._adjudicator.judge(check, position, repeat=True)
            self.journal.add_suggestion(check, verdict, beam_s)
            if verdict.accepted:
                self._pending.add(check.id)
                return check
        for _ in range(MOST_DROPS):
            self.campaign.reconcile(beam_s + spare_s, position, dwell_s)
            if not (suggestions := self.campaign.suggest(1)):
                self.ending = self.campaign.should_stop()[1] or "no new position is left to measure"
                return None
            self.campaign.reconcile(beam_s)
            [point] = suggestions
            target = {axis.name: point[axis.name] for axis in self.settings.axes}
            proposal = Proposal(point["_id"], target, str(point.reason), tuple(point.via), point.branch)
            verdict = self._adjudicator.judge(proposal, position)
            self.journal.add_suggestion(proposal, verdict, beam_s)
            if verdict.accepted:
                self._pending.add(proposal.id)
                return proposal
            self.campaign.register_failures([point])
        self.ending = f"no new position is left to measure ({verdict.reason})"
        return None

    def keep_time(self, beam_s: float, dwell_s: float | None) -> None:
        """At the end of a sitting, for the summary and for the next one."""
        self.campaign.reconcile(beam_s, dwell_s=dwell_s)
        self.journal.set(beam_s=beam_s, **({} if dwell_s is None else {"dwell_s": dwell_s}))

    def fail(self, id: int | None, reason: str) -> None:
        """This point gave no pattern. It is tried again, and too many failures in a row end the campaign."""
        if id in self._pending:
            self._pending -= {id}
            self.campaign.register_failures([{"_id": id}])
            self.journal.close_suggestion(id, "failed", reason)
        self.failures.append(reason)
        if self.gave_up:
            self.ending = f"{len(self.failures)} tries in a row failed; the last: {reason}"

    def is_pending(self, id: int) -> bool:
        return id in self._pending

    @property
    def gave_up(self) -> bool:
        return len(self.failures) >= self._max_failures

    def release(self, reason: str) -> None:
        """What is pending will not be measured, through no fault of its own."""
        self.campaign.release([{"_id": id} for id in self._pending])
        self._pending.clear()
        self.journal.close_suggestion(None, "released", reason)
