"""One axis of the stage: the fields of a motor record that ophyd's EpicsMotor uses."""

import asyncio
import math

from sim_iocs.faults import FaultsIoc
from sim_iocs.pvs import Clock, Ioc, audit
from sim_iocs.sample import Span

CROSSING_S = 50.0  # from end to end, at the first velocity
TICK_S = 0.05  # of wall time between readbacks


class MotorIoc(Ioc):
    def __init__(self, travel: Span, clock: Clock, faults: FaultsIoc) -> None:
        super().__init__()
        self._travel, self._clock, self._faults = travel, clock, faults
        self._stuck = False
        self._origin = self._target = travel.low
        self._began, self._speed = 0.0, (travel.high - travel.low) / CROSSING_S
        self._ordered = asyncio.Event()
        digits = max(0, 4 - math.floor(math.log10(travel.high - travel.low)))
        display = {"units": travel.units, "precision": digits}
        limits = {"lower_ctrl_limit": travel.low, "upper_ctrl_limit": travel.high}
        self.setting(".VAL", travel.low, self._move, **display, **limits)
        self.readback(".RBV", travel.low, **display)
        self.setting(".STOP", 0, self.stop)
        self.setting(".LLM", travel.low, self._set_limits, **display)
        self.setting(".HLM", travel.high, self._set_limits, **display)
        self.setting(".VELO", self._speed, self._set_speed)
        self.setting(".EGU", travel.units)
        self.readback(".DMOV", 1)
        for flag in (".MOVN", ".HLS", ".LLS", ".TDIR", ".LVIO"):
            self.readback(flag, 0)
        # Offsets, acceleration and homing are not simulated, so these refuse writes.
        for flag in (".DIR", ".FOFF", ".SET", ".HOMF", ".HOMR"):
            self.readback(flag, 0)
        self.readback(".OFF", 0.0)
        self.readback(".ACCL", 0.0)

    def position(self) -> float:
        if self._stuck:
            return self._origin
        covered, way = self._speed * (self._clock.now() - self._began), self._target - self._origin
        return self._target if covered >= abs(way) else self._origin + math.copysign(covered, way)

    async def run(self) -> None:
        while await self._ordered.wait():
            await self.post(".DMOV", 0)
            await self.post(".MOVN", 1)
            while (here := self.position()) != self._target:
                await self.post(".RBV", here)
                await asyncio.sleep(min(TICK_S, abs(self._target - here) / self._speed / self._clock.speedup))
            self._ordered.clear()
            await self.post(".RBV", here)
            await self.post(".MOVN", 0)
            await self.post(".DMOV", 1)

    def _head_for(self, target: float, stuck: bool = False) -> None:
        self._origin, self._began, self._target = self.position(), self._clock.now(), target
        self._stuck = stuck

    def _limits(self) -> tuple[float, float]:
        return max(self._travel.low, self[".LLM"]), min(self._travel.high, self[".HLM"])

    async def _move(self, target: float) -> None:
        low, high = self._limits()
        allowed = low <= target <= high
        audit("move", axis=self._travel.name, target=float(target), rate=self._speed)
        if allowed:
            await self.post(".TDIR", int(target >= self.position()))
            if await self._faults.strikes("StoppedMotor"):
                target = (self.position() + target) / 2
            self._head_for(float(target), bool(await self._faults.strikes("StuckMotor")))
        await self.post(".VAL", self._target)
        await self.post(".LVIO", int(not allowed))
        self._ordered.set()  # DMOV pulses for a refused or zero-length move too

    async def stop(self, stop: int = 1) -> None:
        if stop:
            self._head_for(self.position())
            await self.post(".VAL", self._target)
            await self.post(".STOP", 0)

    async def _set_limits(self, _: float) -> None:
        low, high = self._limits()
        await self.pvs[".VAL"].write_metadata(lower_ctrl_limit=low, upper_ctrl_limit=high)

    async def _set_speed(self, speed: float) -> None:
        if 0 < speed < math.inf:
            self._head_for(self._target)
            self._speed = float(speed)
        await self.post(".VELO", self._speed)
