"""Without a monitor, a faint part of the sample looks like a lost beam. A repeat tells them apart."""

from ..beamline.proposal import Proposal
from ..storage.journal import Measurement
from .intake import NO_MONITOR

CHECK = "a check of the beam, at the last good position"
AS_BRIGHT = 0.5  # of the counts that the position gave before


class BeamCheck:
    """Asks for the last good position again, once a point has been too faint twice running."""

    def __init__(self) -> None:
        self._good: dict[str | None, Measurement] = {}  # the latest of each mode
        self._faint: list[Measurement] = []  # since the last good frame or check

    def note(self, measurement: Measurement) -> None:
        if measurement.pattern:
            self._good[measurement.mode], self._faint = measurement, []
        elif (measurement.refusal or "").endswith(NO_MONITOR):
            self._faint.append(measurement)

    def check(self) -> Proposal | None:
        """The repeat, if one is due. Its negative id tells even a later process that it is no point."""
        faint = self._faint
        if len(faint) < 2 or faint[-1].requested != faint[-2].requested:
            return None
        if not (good := self._good.get(faint[-1].mode)):
            return None
        self._faint = []
        return Proposal(-1, good.requested or good.position, CHECK, mode=good.mode)

    def objection(self, check: Measurement) -> str | None:
        """Why this repeat does not show that the beam is there."""
        if not check.pattern:
            return check.refusal
        good = self._good.get(check.mode, check).pattern or check.pattern
        now, before = check.pattern.flux or 0.0, good.flux or 0.0
        if now >= AS_BRIGHT * before:
            return None
        return f"no beam: the last good position gives {now / before:.1%} of its earlier counts{NO_MONITOR}"
