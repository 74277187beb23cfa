"""The cryostream's IOC, with the PVs of the 800 series at NSLS-II, and those of Diamond's oxCryo."""

from functools import partial
from typing import Any

from sim_iocs.faults import FaultsIoc
from sim_iocs.pvs import Clock, Ioc, audit
from sim_iocs.thermal import MAX_RATE, MODES, PHASES, Command, Controller

STATUS_PVS = ("T-RB", "Phs-I", "Mode-Sts", "Flow-I")
DIAMOND = {
    "TEMP": "T-RB",
    "PHASE": "Phs-I",
    "RUNMODE": "Mode-Sts",
    "GASFLOW": "Flow-I",
    "RTEMP": "T:Ramp-SP",
    "CTEMP": "T:Cool-SP",
    "RRATE": "T:RampRate-SP",
}


class CryostreamIoc(Ioc):
    def __init__(self, controller: Controller, clock: Clock, faults: FaultsIoc) -> None:
        super().__init__()
        self._controller, self._clock, self._faults = controller, clock, faults
        faults.offer("Shutdown", self._shut_down)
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
            self.pvs[suffix].before_read = self.publish
        self.pvs |= {alias: self.pvs[suffix] for alias, suffix in DIAMOND.items()}
        for command in Command:
            self.setting(f"{command.name}.PROC", b"\0", partial(self._process, command))

    def felt(self) -> list[float]:
        specimen = self._up_to_date().specimen
        return specimen.felt if specimen else []

    def _up_to_date(self) -> Controller:
        self._controller.advance_to(self._clock.now())
        return self._controller

    async def _obey(self, code: int) -> None:
        target = self["T:Cool-SP" if code == Command.COOL else "T:Ramp-SP"]
        self._up_to_date().command(code, target, self["T:RampRate-SP"], self["T:Plat-SP"])
        audit("command", code=int(code))
        if code in (Command.RAMP, Command.COOL):
            audit("move", axis="temperature", target=float(target), rate=self["T:RampRate-SP"] / 3600)
            self._controller.surge += await self._faults.strikes("Overshoot")

    async def _process(self, command: Command, _: bytes) -> None:
        await self._obey(command)

    async def _shut_down(self, _: float) -> None:
        self._up_to_date().mode = "Shutdown Fail"

    async def publish(self) -> None:
        for suffix, value in zip(STATUS_PVS, self._up_to_date().status, strict=True):
            await self.post(suffix, value)
