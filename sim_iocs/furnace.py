"""A furnace with the PVs of a Eurotherm controller, stepped once per beamline second."""

import numpy as np

from sim_iocs.pvs import Clock, Ioc, audit
from sim_iocs.specimen import Specimen, share

LIMITS_K = (290.0, 1300.0)
RATE, MAX_RATE = 30.0, 60.0  # K/min
HEATER_LAG_S = 6.0
MAX_HEATING = 2.0  # K/s
MAX_COOLING = 0.25
SAMPLE_LAG_S = 45.0


class FurnaceIoc(Ioc):
    """A write to SP starts a ramp at the rate in RR, which may change on the way. A rate of 0 is no ramp."""

    def __init__(self, start: float, specimen: Specimen, clock: Clock, rng: np.random.Generator) -> None:
        super().__init__()
        self._specimen, self._clock, self._rng = specimen, clock, rng
        self._target = self._working = self._heater = start
        self._rate, self._seconds = RATE, 0
        kelvin = {"units": "K", "precision": 2}
        self.setting("SP", start, self._aim, **kelvin)
        self.setting("RR", RATE, self._set_rate, units="K/min", precision=2)
        for suffix in ("PV:RBV", "WSP:RBV", "TC:RBV"):
            self.readback(suffix, start, **kelvin).before_read = self.publish

    def felt(self) -> list[float]:
        self._catch_up()
        return self._specimen.felt

    def _catch_up(self) -> None:
        while self._seconds + 1 <= self._clock.now():
            self._seconds += 1
            step = self._rate / 60 or np.inf
            self._working += min(max(self._target - self._working, -step), step)
            change = (self._working - self._heater) * share(HEATER_LAG_S)
            self._heater += min(max(change, -MAX_COOLING), MAX_HEATING)
            self._specimen.follow(self._heater)

    async def _aim(self, target: float) -> None:
        self._catch_up()
        audit("move", axis="temperature", target=float(target), rate=self._rate / 60)
        if LIMITS_K[0] <= target <= LIMITS_K[1]:
            self._target = float(target)

    async def _set_rate(self, rate: float) -> None:
        self._catch_up()
        if 0 <= rate <= MAX_RATE:
            self._rate = float(rate)
        await self.post("RR", self._rate)

    async def publish(self) -> None:
        self._catch_up()
        await self.post("WSP:RBV", self._working)
        await self.post("PV:RBV", round(self._heater + self._rng.normal(0, 0.03), 2))
        await self.post("TC:RBV", round(self._specimen.temperature + self._rng.normal(0, 0.05), 2))
