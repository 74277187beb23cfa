"""The cryostream's IOC, with the PVs of the 800 series at NSLS-II."""

import asyncio
from typing import Any

from sim_iocs.pvs import Clock, Ioc
from sim_iocs.thermal import MAX_RATE, MODES, PHASES, Command, Controller

STATUS_PVS = ("T-RB", "Phs-I", "Mode-Sts", "Flow-I")


class CryostreamIoc(Ioc):
    def __init__(self, controller: Controller, clock: Clock) -> None:
        super().__init__()
        self._controller, self._clock = controller, clock
        kelvin: dict[str, Any] = {"units": "K", "precision": 2}
        status = controller.status
        self.readback("T-RB", status.temperature, **kelvin)
        self.readback("Phs-I", status.phase, enum_strings=PHASES)
        self.readback("Mode-Sts", status.mode, enum_strings=MODES)
        self.readback("Flow-I", status.flow, units="l/min", precision=1)
        self.setting("T:Ramp-SP", controller.start, **kelvin)
        self.setting("T:Cool-SP", controller.start, **kelvin)
        self.setting("T:RampRate-SP", MAX_RATE, units="K/h")
        self.setting("T:Plat-SP", 1, units="min")
        self.setting("Cmd-Cmd", int(Command.HOLD), self._obey)
        # At a high speed-up, monitors cannot carry every status. A read always gets the latest.
        for suffix in STATUS_PVS:
            self.pvs[suffix].before_read = self._publish

    def sample_temperature(self) -> float:
        return self._up_to_date().felt

    async def run(self) -> None:
        while True:
            await asyncio.sleep(max(0.1, 1 / self._clock.speedup))
            await self._publish()

    def _up_to_date(self) -> Controller:
        self._controller.advance_to(self._clock.now())
        return self._controller

    async def _obey(self, code: int) -> None:
        target = self["T:Cool-SP" if code == Command.COOL else "T:Ramp-SP"]
        self._up_to_date().command(code, target, self["T:RampRate-SP"], self["T:Plat-SP"])

    async def _publish(self) -> None:
        for suffix, value in zip(STATUS_PVS, self._up_to_date().status, strict=True):
            await self.post(suffix, value)
