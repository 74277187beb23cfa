"""Asking ophyd and ophyd-async devices about themselves, before anything moves."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import pairwise
from numbers import Real
from operator import attrgetter
from typing import Any

from bluesky.protocols import Checkable, Configurable, Readable, Stoppable
from bluesky.utils import get_hinted_fields, maybe_await

from ..config.axis import Axis
from ..errors import UserError
from ..internals import image_key
from .elapsed import Elapsed, time_axis
from .rate import Rate, find_rate

CONNECT_S = 5.0
ANSWER_S = 20.0
TOLERANCE = 0.02  # of the range
JITTER = 0.001  # of the range: an axis that reads this near where it was sent has not passed that
LAST_STEP = 2  # times a device's own tolerance


@dataclass(frozen=True, eq=False)
class AxisDevice:
    """A device, and the axis that it moves. The axis is named after the key of its readback."""

    device: Any
    axis: Axis
    tolerance: float  # a readback this near the target has arrived
    wait_s: float  # after each move, on top of the device's own settling
    has_readback: bool = True  # or else its reading only repeats the setpoint
    rate: Rate | None = None  # of an axis that flies

    async def position(self) -> Any:
        """The readback: a number, or the choice that it stands for."""
        try:
            async with asyncio.timeout(ANSWER_S):
                value = (await maybe_await(self.device.read()))[self.axis.name]["value"]
        except TimeoutError as error:
            raise ConnectionError(str(error) or "no answer") from error
        if self.axis.choices:
            return next((choice for choice in self.axis.choices if not self.miss(value, choice)), value)
        if not math.isfinite(value):
            raise OSError(f"{self.device.name} reads {value}")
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


def shown(position: Any) -> str:
    return repr(position) if isinstance(position, str) else f"{position:g}"


@dataclass
class Offer:
    """What the detectors will report."""

    keys: dict[str, Any] = field(default_factory=dict)
    hinted: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)


@asynccontextmanager
async def _connected(device: Any) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(ANSWER_S):
            if hasattr(device, "wait_for_connection"):
                await asyncio.to_thread(device.wait_for_connection, timeout=CONNECT_S)
            yield
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{device.name}: {error}") from None
    except Exception as error:  # each control layer has errors of its own
        raise ConnectionError(f"{device.name} is not connected: {error or 'no answer'}") from None


async def check_connection(device: Any) -> None:
    """For a device that is only set, such as a shutter. It is in no document, so any name will do."""
    async with _connected(device):
        if isinstance(device, Readable):
            await maybe_await(device.describe())


async def inspect_motor(device: Any, asked: Axis, options: Mapping[str, Any]) -> AxisDevice:
    """Check the bounds against the device's limits, and fill in what the user's `options` leave out."""
    asked = time_axis(asked) if isinstance(device, Elapsed) else asked
    fly = asked.fly or options.get("fly") or False
    async with _connected(device):
        keys = await maybe_await(device.describe())
        _check_names(device, keys)
        key = _readback_key(device, keys, options.get("readback"))
        reading = (await maybe_await(device.read()))[key]["value"]
        if isinstance(reading, str) != any(isinstance(choice, str) for choice in asked.choices or ()):
            raise UserError(
                f"{device.name} reads {reading!r}, unlike the positions of its axis. "
                "Labels need choices, and an EPICS enum reads as its label only with string=True"
            )
        await _check_limits(device, asked)
        rate = await find_rate(device, options) if fly else None
        speed = asked.speed or (rate and abs(rate.found) / rate.per_s)
        axis = replace(
            asked,
            name=key,
            fly=fly,
            speed=speed or (None if asked.choices else await _speed(device)),
            settle_s=asked.settle_s + (number(device, "settle_s") or number(device, "settle_time") or 0),
            units=asked.units or str(keys[key].get("units") or getattr(device, "egu", "")),
        )
    _check_waiting(device, axis)
    if rate:
        rate.check(device.name, *sorted(1 / axis.travel_s(0, way) for way in (1, -1)))
    elif not fly and (options.get("rate") is not None or options.get("rate_units")):
        raise UserError(f"{device.name}: rate and rate_units would have no effect without fly")
    tolerance = options.get("tolerance") or _tolerance(device, axis)
    return AxisDevice(device, axis, tolerance, asked.settle_s, _has_readback(device, keys, key), rate)


def _check_names(device: Any, keys: Iterable[str]) -> None:
    """event-model refuses these in a descriptor, which is first made after a move and an exposure."""
    for name in (device.name, *keys):
        if not name or "." in name or "/" in name:
            raise UserError(
                f"{device.name}: Bluesky's documents do not allow the name {name!r}. "
                "Give the device and its signals names without . and /"
            )


def _has_readback(device: Any, keys: Iterable[str], key: str) -> bool:
    """Whether the key is known to be a measurement: that of a readback, or one that has a setpoint too."""
    setpoints = [name for name in keys if "setpoint" in name.lower()]
    return key == _readback_name(device) or (bool(setpoints) and key not in setpoints)


def _check_waiting(device: Any, axis: Axis) -> None:
    """Writing to one PV ends at once, and nothing tells how long the hardware behind it takes."""
    one_pv = hasattr(device, "setpoint_pvname") and device.setpoint_pvname == device.pvname
    if one_pv and not (device.put_complete or axis.choices or axis.speed or axis.settle_s):
        raise UserError(
            f"{device.name} is only a setpoint, so nothing tells when it has arrived. Give its speed, "
            "or settle_s if each move takes about as long, or use a positioner with a readback"
        )


def _tolerance(device: Any, axis: Axis) -> float:
    if axis.choices:  # never so wide that one could pass for another
        numbers = sorted(choice for choice in axis.choices if not isinstance(choice, str))
        return min((high - low for low, high in pairwise(numbers)), default=0) / 4
    step = 0 if axis.integer else axis.resolution or 0
    return max(TOLERANCE * axis.span, step, number(device, "tolerance") or 0)


def number(device: Any, attribute: str) -> float | None:
    """A plain, positive attribute, if the device has it."""
    value = getattr(device, attribute, None)
    return float(value) if isinstance(value, Real) and 0 < float(value) < math.inf else None


def largest(devices: Sequence[Any], attribute: str) -> float | None:
    return max(filter(None, (number(device, attribute) for device in devices)), default=None)


def _readback_name(device: Any) -> str | None:
    signals: list[Any] = [getattr(device, name, None) for name in ("user_readback", "readback")]
    return next((signal.name for signal in signals if hasattr(signal, "name")), None)


def _readback_key(device: Any, keys: Mapping[str, Any], named: str | None) -> str:
    if readback := named or _readback_name(device):
        likely = [readback] if readback in keys else []
    elif device.name in keys:
        likely = [device.name]
    else:
        likely = [key for key in get_hinted_fields(device) or keys if "setpoint" not in key.lower()]
    if len(likely) != 1:
        wanted = f"its readback, {readback!r}, is not" if readback else "it is unclear which is the readback"
        raise UserError(
            f"{device.name}: {wanted} among its readings: "
            f"{', '.join(keys)}. Name one, as in readback={{{device.name!r}: KEY}}, "
            "or as the axis's name in a campaign file"
        )
    return likely[0]


async def _check_limits(device: Any, axis: Axis) -> None:
    low, high = getattr(device, "limits", None) or (0, 0)
    ends = axis.choices or (axis.value(axis.low), axis.value(axis.high))
    bounds = f"{device.name}: the range {(', ' if axis.choices else ' to ').join(map(shown, ends))}"
    if low < high and not all(isinstance(end, str) or low <= end <= high for end in ends):
        raise UserError(f"{bounds} goes beyond the device's limits, {low:g} to {high:g}")
    if isinstance(device, Checkable):
        for end in ends:
            try:
                await maybe_await(device.check_value(end))
            except (OSError, TimeoutError):
                raise
            except Exception as error:  # ophyd-async's limit errors share no base with ophyd's
                raise UserError(f"{bounds} goes beyond the device's limits: {error}") from None


async def _speed(device: Any) -> float | None:
    velocity: Any = getattr(device, "velocity", None)
    if not hasattr(velocity, "read"):
        return number(device, "speed")
    [about] = (await maybe_await(velocity.describe())).values()
    [reading] = (await maybe_await(velocity.read())).values()
    # ophyd.sim's motors have a velocity that they do not obey.
    return None if about["source"].startswith("SIM:") else abs(float(reading["value"])) or None


async def inspect_detectors(detectors: Sequence[Any], motors: Sequence[AxisDevice]) -> Offer:
    """The detectors' keys, as far as they can tell before an exposure. No two devices may share one."""
    offer = Offer()
    movables = [motor.device for motor in motors]
    owners: dict[str, Any] = {}
    for device in [*movables, *detectors]:
        async with _connected(device):
            _check_own_keys(device)
            keys = await _described(device)
            settings = (
                await maybe_await(device.read_configuration()) if isinstance(device, Configurable) else {}
            )
        _check_names(device, [*keys, *settings])
        offer.settings.update(settings)
        for key in keys:
            other = owners.setdefault(key, device)
            if other is not device and getattr(other, "root", other) is not getattr(device, "root", device):
                raise UserError(f"{other.name} and {device.name} both report {key!r}. Rename one of them")
        if not any(device is movable for movable in movables):
            offer.keys.update({key: {**about, "object_name": device.name} for key, about in keys.items()})
            offer.hinted.update(get_hinted_fields(device))
    return offer


def _check_own_keys(device: Any) -> None:
    """Within one ophyd device, the later of two readings of one name overwrites the other in silence."""
    owners: dict[str, str] = {}
    parts = {path: attrgetter(path)(device) for path in getattr(device, "read_attrs", ())}
    signals = {path: part.name for path, part in parts.items() if not hasattr(part, "read_attrs")}
    for path, key in signals.items():
        if owners.setdefault(key, path) != path:
            raise UserError(
                f"{device.name}.{owners[key]} and {device.name}.{path} both report {key!r}. "
                f"Rename one of them. Its readings are: {', '.join(signals.values())}"
            )


async def _described(device: Any) -> dict[str, Any]:
    """Detectors that write files describe their frames only once they have been triggered."""
    frames = {"dtype": "array", "shape": []}
    try:
        keys = dict(await maybe_await(device.describe()))
    except RuntimeError:
        if not hasattr(device, "prepare") or not writes_files(device):
            raise
        return dict.fromkeys(get_hinted_fields(device), frames)
    if writes_files(device) and (image := image_key(device)):
        keys.setdefault(image, frames)
    return keys


def writes_files(device: Any) -> bool:
    return hasattr(device, "collect_asset_docs")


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
