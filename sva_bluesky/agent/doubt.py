"""Without a monitor, a faint part of the sample looks like a lost beam. A repeat tells them apart."""

from ..adjudication import Proposal
from .intake import NO_MONITOR
from .journal import Measurement

CHECK_ID = -1  # no suggestion has it, so even a later process knows such an event from a measurement
CHECK = "a check of the beam, at the last good position"
AS_BRIGHT = 0.5  # of the counts that the position gave before


class Doubt:
    """Asks for the last good position again, once a point has been too faint twice running."""

    def __init__(self) -> None:
        self._good: Measurement | None = None
        self._faint: list[Measurement] = []  # since the last good frame or check

    def note(self, measurement: Measurement) -> None:
        if measurement.pattern:
            self._good, self._faint = measurement, []
        elif (measurement.refusal or "").endswith(NO_MONITOR):
            self._faint.append(measurement)

    def check(self) -> Proposal | None:
        """The repeat, if one is due."""
        faint = self._faint
        if not self._good or len(faint) < 2 or faint[-1].requested != faint[-2].requested:
            return None
        self._faint = []
        return Proposal(CHECK_ID, self._good.requested or self._good.position, CHECK)

    def objection(self, check: Measurement) -> str | None:
        """Why this repeat does not show that the beam is there."""
        if not check.pattern:
            return check.refusal
        assert self._good and self._good.pattern
        now, before = check.pattern.flux or 0.0, self._good.pattern.flux or 0.0
        if now >= AS_BRIGHT * before:
            return None
        return f"no beam: the last good position gives {now / before:.1%} of its earlier counts{NO_MONITOR}"
