"""The device of an axis, and how its position is read."""

import asyncio
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

from bluesky.protocols import Stoppable, Triggerable
from bluesky.utils import maybe_await

from ..config.axis import Axis
from ..text import shown
from .connection import ANSWER_S
from .rate import Rate

TOLERANCE = 0.02  # of the range
JITTER = 0.001  # of the range: an axis that reads this near where it was sent has not passed that
LAST_STEP = 2  # times a device's own tolerance
POLL_S = 0.005


class Sensor(NamedTuple):
    """A readback on another device than the one that moves, such as a thermocouple on the sample."""

    device: Any
    key: str
    alone: bool  # the device reads nothing else, so a trigger cannot spoil an exposure


@dataclass(frozen=True, eq=False)
class AxisDevice:
    """A device, and the axis that it moves. The axis is named after the key of its readback."""

    device: Any
    axis: Axis
    tolerance: float  # a readback this near the target has arrived
    wait_s: float  # after each move, on top of the device's own settling
    has_readback: bool = True  # or else its reading only repeats the setpoint
    rate: Rate | None = None  # of an axis that flies
    sensor: Sensor | None = None
    driven: "AxisDevice | None" = None  # with a sensor: the same device, by its own reading

    async def position(self, trigger: bool = False) -> Any:
        """The readback: a number, or the choice that it stands for. Some sensors need a `trigger`."""
        device = self.sensor.device if self.sensor else self.device
        try:
            async with asyncio.timeout(ANSWER_S):
                if self.sensor and (trigger or self.sensor.alone) and isinstance(device, Triggerable):
                    status = device.trigger()
                    while not status.done:
                        await asyncio.sleep(POLL_S)
                value = (await maybe_await(device.read()))[self.axis.name]["value"]
        except TimeoutError as error:
            raise ConnectionError(str(error) or "no answer") from error
        if self.axis.choices:
            return next((choice for choice in self.axis.choices if not self.miss(value, choice)), value)
        if not math.isfinite(value):
            raise OSError(f"{device.name} reads {value}")
        return float(value)

    async def stop(self) -> None:
        """As the RunEngine does it: the move in progress ends without an error."""
        if isinstance(self.device, Stoppable):
            async with asyncio.timeout(ANSWER_S):
                await maybe_await(self.device.stop(success=True))

    def miss(self, readback: Any, target: Any) -> str | None:
        """What is wrong, if it has not arrived."""
        labels = isinstance(readback, str) or isinstance(target, str)
        if readback == target or (not labels and abs(readback - target) <= self.tolerance):
            return None
        miss = (
            f"{self.device.name} did not arrive: it was sent to {shown(target)} and reads {shown(readback)}"
        )
        return miss if labels else f"{miss}, more than the tolerance of {self.tolerance:g} away"

    def short_of(self, start: float, target: float) -> float | None:
        """Where to stop first, so as not to overshoot a point that must be reached from one side.

        A regulated device, known by its own `tolerance`, overshoots a short step less than a long one.
        """
        step = LAST_STEP * (number(self.device, "tolerance") or 0)
        if self.axis.integer or not (self.axis.approach and step and abs(target - start) > 1.5 * step):
            return None
        stop = target - math.copysign(step, target - start)
        return stop if self.axis.low <= stop <= self.axis.high else None


def without_jitter(axis: Axis, readback: float, sent: float | None, tolerance: float = math.inf) -> float:
    """Where an axis counts as being. One that was never sent anywhere was probably put at its start."""
    sent = axis.start if sent is None else sent
    return sent if abs(readback - sent) <= min(tolerance, JITTER * axis.span) else readback


def number(device: Any, attribute: str) -> float | None:
    """A plain, positive attribute, if the device has it."""
    value = getattr(device, attribute, None)
    return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else None


def largest(devices: Sequence[Any], attribute: str) -> float | None:
    return max(filter(None, (number(device, attribute) for device in devices)), default=None)


def pseudo_parent(device: Any) -> Any:
    """The PseudoPositioner of which it is a pseudo axis, or None."""
    parent = getattr(device, "parent", None)
    return parent if device in getattr(parent, "pseudo_positioners", ()) else None


FRESH_S, STALE_S = 0.4, 3.0
PATIENCE_S = 0.2


class Readbacks:
    """Calling it gives the positions, or none if the devices do not answer. Unwatched, it reads nothing."""

    def __init__(self, motors: Sequence[AxisDevice], loop: asyncio.AbstractEventLoop) -> None:
        self._motors, self._loop = motors, loop
        self._latest: dict[str, Any] = {}
        self._reading: Future[None] | None = None
        self._read_at = -math.inf

    def __call__(self) -> dict[str, Any]:
        if (self._reading is None or self._reading.done()) and time.monotonic() - self._read_at > FRESH_S:
            self._reading = asyncio.run_coroutine_threadsafe(self._read(), self._loop)
            wait([self._reading], PATIENCE_S)
        return self._latest if time.monotonic() - self._read_at < STALE_S else {}

    async def _read(self) -> None:
        found = await asyncio.gather(*(motor.position() for motor in self._motors), return_exceptions=True)
        pairs = zip(self._motors, found, strict=True)
        self._latest = {motor.axis.name: at for motor, at in pairs if not isinstance(at, BaseException)}
        self._read_at = time.monotonic()
