"""Without a monitor, a faint part of the sample looks like a lost beam. A bright place tells which."""

from collections.abc import Sequence
from typing import Any

from ..beamline.proposal import OWN, Proposal
from ..reduction.beam import ADVICE, AS_BRIGHT
from ..states import Failure, PointKind
from ..storage.journal import Journal
from ..storage.records import Measurement
from .adjudication.adjudicator import Adjudicator
from .intake import Intake

CHECK = "a check of the beam"
FIRST = 101  # a priority that no command can have
MAX_PLACES = 12  # at which to look for the beam, before any frame has shown it


class BeamCheck:
    """Asks for a check once a point has been in doubt twice running, and finds the frames that were dark."""

    def __init__(self, intake: Intake, adjudicator: Adjudicator, journal: Journal) -> None:
        self._intake, self._adjudicator, self._journal = intake, adjudicator, journal
        self._bright: dict[str | None, Measurement] = {}  # the latest of each mode
        self._doubted: list[Measurement] = []  # since the last good frame or check
        self._searches = 0

    def forget(self) -> None:
        self._bright.clear()
        self._intake.forget()

    def remember(self, m: Measurement) -> None:
        if m.pattern:
            self._doubted = []
            if self._intake.remember(m.pattern, m.mode, m.position):
                self._journal.excuse(m.requested, "it looked like a lost beam, but the sample is faint")
            if not self._intake.beam(m.mode).is_on_blank:
                self._bright[m.mode] = m

    def vet(self, found: Measurement, checkable: bool) -> Measurement:
        """A check's frame is never a measurement. It has a `failure` only if it does not show the beam."""
        if PointKind.of_id(found.id) is PointKind.BEAM_CHECK:
            return self._judge(self._intake.vet_check(found))
        m = self._intake.vet(found, checkable)
        if checkable and m.failure in (Failure.BLANK, Failure.FAINT):
            self._doubted.append(m)
        return m

    def _judge(self, check: Measurement) -> Measurement:
        if not check.pattern:
            return check
        before = self._bright.get(check.mode, check).pattern or check.pattern
        if (share := (check.pattern.flux or 1) / (before.flux or 1)) < AS_BRIGHT:
            why = f"no beam: the last good position gives {share:.1%} of its earlier counts{ADVICE}"
            return check.refused(why, Failure.FAINT)
        self._bright.setdefault(check.mode, check)
        self._intake.excuse(check.mode)  # the point is still measured again, in case the beam came back
        return check.refused(CHECK, None)

    def request(self, outage_s: float) -> None:
        """Queue a check, if one is due."""
        if len(self._doubted) < 2 or self._doubted[-1].requested != self._doubted[-2].requested:
            return
        mode, self._doubted = self._doubted[-1].mode, []
        bright = self._bright.get(mode)
        if bright and self._submit(bright.requested or bright.position, mode, "at the last good position"):
            return
        elsewhere = self._elsewhere(outage_s)
        if not (
            elsewhere and self._submit(elsewhere.position, mode, "in case the sample is blank only here")
        ):
            self._intake.excuse(mode, proved=False)

    def _submit(self, position: dict[str, Any], mode: str | None, where: str) -> bool:
        """False if it is refused, as against a one-way axis or outside a narrowed range."""
        check = Proposal(-1, position, f"{CHECK}, {where}", priority=FIRST, repeat=True, mode=mode)
        return self._adjudicator.resubmit(check, insist=True, approved=True)

    def _elsewhere(self, outage_s: float) -> Proposal | None:
        """Another place that the campaign would go, once waiting has cost as much as the trip would."""
        group = self._adjudicator.group

        def off_centre(proposal: Proposal) -> float:
            return sum(
                ((a.number(proposal.position[a.name]) - a.low) / a.span - 0.5) ** 2 for a in group.main.axes
            )

        places = sorted(group.ask(OWN, 0, MAX_PLACES) if self._repeatable else [], key=off_centre)
        near = [place for place in places if 2 * group.main.cost_s(place.position, place.mode) <= outage_s]
        self._searches += bool(near)
        return near[(self._searches - 1) % len(near)] if near else None

    def darks_before(self, found: Measurement) -> Sequence[Measurement]:
        """The measurements in use that this frame shows to have had no beam."""
        if PointKind.of_id(found.id) is PointKind.SAMPLE:
            count = self._intake.darks_before(found, self._repeatable)
        else:
            failure = self._intake.vet_check(found).failure
            count = self._intake.beam(found.mode).unproven if failure and failure.is_outage else 0
        used = self._journal.measurements() if count else []
        return [m for m in used if m.event and m.pattern and m.mode == found.mode][-count:]

    @property
    def _repeatable(self) -> bool:
        return not any(axis.one_way for axis in self._adjudicator.group.main.axes)
