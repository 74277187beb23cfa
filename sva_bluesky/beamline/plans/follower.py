"""Bringing a sensor on the sample to a target, with a device that reads something else."""

import asyncio
import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ...states import State
from ...text import shown
from ..devices import JITTER, AxisDevice
from ..runs.keys import LIMIT
from .actions import GRACE_S, Actions
from .clock import BeamClock
from .faults import Fault, blaming
from .mover import Tell
from .waiting import TaskStatus, awaited

FOLLOWS = 0.25  # the least share of its device's move that a working sensor shows
SMALL = 0.25  # of the tolerance: a miss that is not corrected, and a move that noise or few digits may hide
SLOPES = 0.5, 2.0  # the bounds of `Response.slope`
CORRECTIONS = 3
WINDOW = 0.25  # the latest share of a wait, in which the sensor must be steady
STEADY_S, READINGS = 5.0, 8  # the shortest window, and the fewest readings in it
SCAN_S, UPDATES = 12.0, 3  # the window if it shows fewer updates: an IOC may scan a PV only every 10 s
DRIFT = 0.05  # of a short move, in the window: an exponential approach has then had three time constants
PATIENCE_S = 60.0  # for the sensor to show a small move
MIN_POLL_S = 0.005  # of the wall clock


class Pair(NamedTuple):
    setpoint: float
    reading: float


@dataclass
class Response:
    """What is known of how the sensor answers its device."""

    latest: Pair | None = None  # from which the next setpoint is worked out
    rest: Pair | None = None  # the latest at rest
    proof: Pair | None = None  # from which the sensor must be seen to follow
    slope: float = 1.0  # of the setpoint against the reading


# The queueserver's plans share a clock.
_responses: WeakKeyDictionary[BeamClock, dict[str, Response]] = WeakKeyDictionary()


class Follower:
    """The axis's range binds the setpoint too, so no fault of the sensor can send the device beyond it.

    To set it is to wait for the sensor. It reads as the side on which the range has held the sensor back.
    """

    parent = None
    hints: Any = {"fields": []}  # noqa: RUF012  # keeps it out of live tables

    def __init__(self, motor: AxisDevice, actions: Actions, tell: Tell) -> None:
        assert motor.driven and motor.sensor
        self.motor, self.driven, self.sensor = motor, motor.driven, motor.sensor.device
        self.name, self.limit = LIMIT + motor.axis.name, 0
        self.response = _responses.setdefault(actions.clock, {}).setdefault(motor.axis.name, Response())
        self._axis, self._actions, self._tell = motor.axis, actions, tell
        self._small = SMALL * motor.tolerance
        self._jitter = min(JITTER * motor.axis.span, self._small)
        self._waiting: TaskStatus | None = None

    def read(self) -> dict[str, Any]:
        return {self.name: {"value": self.limit, "timestamp": time.time()}}

    def describe(self) -> dict[str, Any]:
        return {self.name: {"source": "sva", "dtype": "integer", "shape": []}}

    def reading(self) -> MsgGenerator[float]:
        with blaming(f"reading {self._axis.name}"):
            return (yield from awaited(lambda: self.motor.position(trigger=True)))

    def setpoint(self, target: float, slope: float | None = None) -> float:
        latest, axis = self.response.latest or Pair(0, 0), self._axis
        setpoint = latest.setpoint + (target - latest.reading) * (slope or self.response.slope)
        return axis.value(min(max(setpoint, axis.low), axis.high))

    def begin(self, at: float, keep_s: float) -> MsgGenerator[None]:
        """Find the offset before the first move, while the device is `at`."""
        if self.response.latest:
            return
        reading, axis = (yield from self.reading()), self._axis
        # Far outside the range the device may be switched off, and then its setpoint says nothing.
        if abs(at - reading) > self._jitter and not self.motor.miss(at, min(max(at, axis.low), axis.high)):
            yield from self.wait(math.nan, at, keep_s)
        else:
            self.response.latest, self.response.proof = Pair(at, at), Pair(at, reading)

    def arrive(
        self, target: float, sent: float, move: Callable[[float], MsgGenerator[float]], keep_s: float
    ) -> MsgGenerator[None]:
        """The device has been `sent` there. `move` sends it on, and returns how far it was allowed to."""
        way = {"up": 1, "down": -1}.get(self._axis.one_way or self._axis.approach or "", 0)
        for left in reversed(range(CORRECTIONS + 1)):
            self.note_limit(target, sent, reading := (yield from self.wait(target, sent, keep_s)))
            if self.limit or not left or abs(target - reading) <= self._small or (target - reading) * way < 0:
                return
            sent = yield from move(self.setpoint(target))

    def note_limit(self, target: float, setpoint: float, reading: float) -> None:
        axis, side = self._axis, 1 if target > reading else -1
        room = axis.high - setpoint if side > 0 else setpoint - axis.low
        self.limit = side * (abs(target - reading) > self._jitter >= room)
        if self.limit and not axis.low < reading < axis.high:
            raise Fault(
                f"{axis.name} reads {shown(reading)} with {self.motor.device.name} at {shown(setpoint)}, "
                f"so it cannot be brought within {axis.low:g} to {axis.high:g}"
            )

    def wait(self, target: float, setpoint: float, keep_s: float) -> MsgGenerator[float]:
        """Until the sensor is at the target, or is steady somewhere else. The target may be NaN."""
        what = f"waiting for {self._axis.name} to follow {self.motor.device.name}"
        self._tell(State.MOVING, what, None)
        try:
            with blaming(what), self._actions.clock.hardware():
                yield from self._actions.perform([Msg("set", self, target, setpoint)], None, keep_s)
        finally:
            self.stop()
        return (yield from self.reading())

    def set(self, target: float, setpoint: float) -> TaskStatus:
        self._waiting = TaskStatus(self._watch(target, setpoint))
        return self._waiting

    def stop(self, *, success: bool = True) -> None:
        if self._waiting:
            self._waiting.cancel()

    async def _watch(self, target: float, setpoint: float) -> None:
        proof, clock, seen = self.response.proof, self._actions.clock, list[tuple[float, float]]()
        began = clock.now()
        step = min(abs(setpoint - proof.setpoint), abs(target - proof.reading)) if proof else 0.0
        while True:
            reading = await self.motor.position(trigger=True)
            seen.append((waited_s := clock.now() - began, reading))
            times, readings = np.transpose(seen)
            latest = readings[times >= min((1 - WINDOW) * waited_s, times[-2:][0])]  # one may be in passing
            if proof and len(latest) > 1 and np.abs(latest - target).max() <= self._jitter:
                return self._learn(Pair(setpoint, target))
            if _is_steady(times, readings, min(DRIFT * np.ptp(readings), self._jitter)):
                if not proof or step <= self._jitter or abs(reading - proof.reading) >= FOLLOWS * step:
                    return self._learn(Pair(setpoint, float(readings[-READINGS // 2 :].mean())))
                if step <= self._small and waited_s > PATIENCE_S:
                    return None
                if waited_s > GRACE_S:
                    raise RuntimeError(f"it stays at {shown(reading)}, with the device at {shown(setpoint)}")
            every_s = max(WINDOW * waited_s, STEADY_S) / (2 * READINGS)
            await asyncio.sleep(max(every_s / clock.speedup, MIN_POLL_S))

    def _learn(self, pair: Pair) -> None:
        known = self.response
        if known.rest and abs(rise := pair.reading - known.rest.reading) > self.motor.tolerance:
            known.slope = float(np.clip((pair.setpoint - known.rest.setpoint) / rise, *SLOPES))
        known.latest = known.rest = known.proof = pair


def _is_steady(times: np.ndarray, readings: np.ndarray, drift: float) -> bool:
    """Whether the latest readings drift by no more than that, or than their noise.

    The window grows with the wait, so the sample's time constant need not be known.
    """
    for least_s in (STEADY_S, SCAN_S):
        recent = readings[times >= times[-1] - max(WINDOW * times[-1], least_s)]
        if times[-1] < least_s or len(recent) < READINGS:
            return False
        if np.count_nonzero(np.diff(recent)) >= UPDATES:
            early, late = map(np.mean, np.array_split(recent, 2))
            return bool(2 * abs(late - early) <= max(drift, np.diff(recent).std()))
    return bool(np.ptp(recent) <= drift)
