"""The ring, the shutter and the monitor behind it."""

import math

import numpy as np

from sim_iocs.pvs import Clock, Ioc

CURRENT_MA = 400.0
MONITOR_PER_S = 100_000.0


class BeamIoc(Ioc):
    def __init__(self, clock: Clock, rng: np.random.Generator) -> None:
        super().__init__()
        self._clock, self._rng = clock, rng
        self._back_at = -math.inf  # the end of the latest dump
        self._open, self._lit_s, self._counted_to = True, 0.0, 0.0
        self.readback("Current", CURRENT_MA, units="mA", precision=1)
        self.readback("I0", 0.0, units="counts")
        self.pair("Shutter", "Open", self._shutter, enum_strings=("Closed", "Open"))

    def lit(self) -> tuple[float, float]:
        """The time, and for how much of it the beam has been on the sample."""
        now = self._clock.now()
        if self._open:
            self._lit_s += max(0.0, now - max(self._counted_to, self._back_at))
        self._counted_to = now
        return now, self._lit_s

    async def count(self, lit_s: float) -> None:
        """The detectors gate the monitor, so it holds what the latest exposure received."""
        await self.post("I0", float(self._rng.poisson(MONITOR_PER_S * lit_s)))

    async def dump(self, seconds: float) -> None:
        self._back_at = self.lit()[0] + seconds
        await self.publish()

    async def publish(self) -> None:
        await self.post("Current", CURRENT_MA if self._clock.now() >= self._back_at else 0.0)

    async def _shutter(self, state: str) -> None:
        self.lit()
        self._open = state == "Open"
