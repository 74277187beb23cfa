"""Moving a device evenly, by its rate signal or in small steps of its setpoint."""

import asyncio
import logging
import math
import time
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from bluesky.protocols import Movable

from ..connection import ANSWER_S, is_connected
from ..devices import AxisDevice
from ..limits import value_of
from ..rate import write
from .clock import BeamClock
from .waiting import TaskStatus

log = logging.getLogger(__name__)
LEAD_S = 10.0  # how far a setpoint runs ahead of its ramp. If this process dies, the device goes no further
STEP_S, STEPS = 1.0, 10  # without a rate signal: the longest step, and the fewest in a leg
MIN_LEAD_S, POLL_S = 1.0, 0.05  # of the wall clock, however fast a simulator runs
NEARLY = 0.1  # the share of a leg that may be left of one that counts as over
RESTORE_S = 5.0
# The rate to put back. It outlasts a plan that could not, since the queueserver's plans share their clock.
_found: WeakKeyDictionary[BeamClock, float] = WeakKeyDictionary()


class Leg(NamedTuple):
    start: float
    end: float
    began_s: float
    seconds: float

    def at(self, clock_s: float) -> float:
        done = (clock_s - self.began_s) / self.seconds if self.seconds else 1.0
        return self.end if done >= 1 else self.start + (self.end - self.start) * done


def coasting_s(motor: AxisDevice, clock: BeamClock) -> float:
    """The wall time in which a device reaches a ramp's last setpoint, if the rate that was found is too fast.

    That rate must not be put back sooner, since the device's `stop` may do nothing.
    """
    slowest = 1 / max(motor.axis.travel_s(0, way) for way in (1, -1))
    too_fast = motor.rate and abs(motor.rate.found) > slowest * motor.rate.per_s * (1 + 1e-9)
    return max(LEAD_S / clock.speedup, MIN_LEAD_S) if too_fast else 0.0


class Ramp:
    """It stands between a plan and a device, so the RunEngine stops it at each pause and at every end."""

    parent = None

    def __init__(self, motor: AxisDevice, clock: BeamClock) -> None:
        self.name, self._motor, self._device, self._clock = motor.device.name, motor, motor.device, clock
        self.sent: float | None = None  # the latest setpoint
        self.cut_short = False  # whether the latest leg was stopped on its way
        self._is_motor = bool(motor.rate and motor.rate.signal is getattr(motor.device, "velocity", None))
        self._leg: Leg | None = None
        self._tasks: list[TaskStatus] = []
        self._move: Any = None  # the device's own status
        self._rate: float | None = None  # that was written, until the one found is back
        self._arrives = 0.0  # on the monotonic clock: when it is at the latest setpoint

    @property
    def connected(self) -> bool:
        return is_connected(self._device)

    @property
    def is_travelling(self) -> bool:
        """Whether it is a motor that has not stopped yet."""
        return bool(self._is_motor and self._move and not self._move.done)

    def set(self, leg: Leg, arrive: bool = False) -> TaskStatus:
        """It is done once the device is on its way or, with `arrive`, once the readback is there."""
        self._cancel()
        self._leg, self.cut_short = leg, False
        self._tasks = [TaskStatus(self._run(leg, arrive))]
        return self._tasks[0]

    async def finish(self) -> None:
        """Raises what went wrong on the way. A motor takes a new velocity only once it has stopped."""
        for task in self._tasks:
            if error := task.exception():
                raise error
        if self._is_motor and self._move:
            async with asyncio.timeout(ANSWER_S + (self._leg.seconds if self._leg else 0)):
                await self._moved()

    async def stop(self, *, success: bool = True) -> None:
        """Then it puts back the rate that was found."""
        self._cancel()
        leg, self._leg = self._leg, None
        try:
            under_way = leg and leg.at(self._clock.now() + NEARLY * leg.seconds) != leg.end
            if under_way or self.is_travelling:
                self.cut_short = True
                await self._motor.stop()
        finally:
            if self._is_motor or self._arrives <= time.monotonic():
                await self._restore()
            else:  # a pause must not wait for it
                self._tasks = [TaskStatus(self._restore(self._arrives - time.monotonic()))]

    async def restored(self) -> None:
        """After `stop`."""
        while not all(task.done for task in self._tasks):
            await asyncio.sleep(POLL_S / 5)

    def _cancel(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _run(self, leg: Leg, arrive: bool) -> None:
        if self.is_travelling:
            await self._moved()
        if (rate := self._motor.rate) and (leg.end != leg.start or leg.end != self.sent):
            fastest = 1 / self._motor.axis.travel_s(0, -1 if leg.end < leg.start else 1)
            speed = abs(leg.end - leg.start) / leg.seconds if leg.end != leg.start else fastest
            if (value := rate.value(speed, fastest)) != self._rate:
                if self._clock not in _found:
                    _found[self._clock] = await value_of(rate.signal)
                self._rate = value
                await write(rate.signal, value)
        await self._lead(leg)
        if not arrive:
            return self._tasks.append(TaskStatus(self._follow(leg)))
        await self._follow(leg)
        if self._is_motor and self._move:
            await self._moved()
        else:
            await asyncio.sleep((leg.began_s + leg.seconds - self._clock.now()) / self._clock.speedup)
        await self._arrive(leg.end)

    async def _arrive(self, target: float) -> None:
        sent_at = time.monotonic()
        while miss := self._motor.miss(await self._motor.position(), target):
            if self._is_motor:
                raise RuntimeError(miss)
            await asyncio.sleep(POLL_S)
            # A controller may have dropped the command, or may by now be able to say why it does not follow.
            if time.monotonic() - sent_at > max(LEAD_S / self._clock.speedup, MIN_LEAD_S):
                await self._send(target)
                sent_at = time.monotonic()

    def _lead_s(self, leg: Leg) -> float:
        if self._is_motor:  # which would slow down for each setpoint
            return math.inf
        if self._motor.rate:
            return max(LEAD_S, MIN_LEAD_S * self._clock.speedup)
        return max(min(STEP_S, leg.seconds / STEPS), POLL_S * self._clock.speedup)

    async def _follow(self, leg: Leg) -> None:
        """With a rate signal, the next setpoint is sent before the device has reached the last."""
        while self.sent != leg.end:
            every_s = self._lead_s(leg) / (2 if self._motor.rate else 1)
            await asyncio.sleep(every_s / self._clock.speedup)
            await self._lead(leg)

    async def _lead(self, leg: Leg) -> None:
        target = leg.at(self._clock.now() + self._lead_s(leg))
        if self.sent is None or (target != self.sent and not self._motor.axis.reverses(self.sent, target)):
            await self._send(target)
            self.sent = target
            left_s = (leg.began_s + leg.seconds - self._clock.now()) / self._clock.speedup
            self._arrives = time.monotonic() + min(left_s, coasting_s(self._motor, self._clock))

    async def _send(self, target: float) -> None:
        """A second `set` would fail the first, and ophyd stops a device whose move has failed."""
        device = self._device
        setpoint = getattr(device, "setpoint", None)
        if hasattr(device, "ramp_to"):
            device.ramp_to(target)
        elif hasattr(device, "put") and not hasattr(device, "component_names"):  # one ophyd signal
            await write(device, target)
        elif self._move and not self._move.done and isinstance(setpoint, Movable):
            await write(setpoint, target)
            if getattr(device, "actuate", None) is not None:
                await write(device.actuate, device.actuate_value)
        else:
            while self._move and not self._move.done:
                await asyncio.sleep(POLL_S / 10)
            self._move = device.set(target)

    async def _moved(self) -> None:
        while not self._move.done:
            await asyncio.sleep(POLL_S / 10)
        move, self._move = self._move, None
        if not move.success:
            raise move.exception() or RuntimeError("it reported a failure")

    async def _restore(self, wait_s: float = 0.0) -> None:
        """It waits for the signal to show it, since the next plan may take that reading for the user's."""
        await asyncio.sleep(wait_s)
        if (rate := self._motor.rate) and (found := _found.get(self._clock)) is not None:
            self._rate, due = None, time.monotonic() + RESTORE_S
            async with asyncio.timeout(ANSWER_S):
                await write(rate.signal, found)
                while not math.isclose(await value_of(rate.signal), found, rel_tol=1e-3):
                    if time.monotonic() > due:
                        return log.warning("%s does not read %g again", rate.signal.name, found)
                    await asyncio.sleep(POLL_S / 5)
            _found.pop(self._clock, None)
