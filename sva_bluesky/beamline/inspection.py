"""Asking ophyd and ophyd-async devices about themselves, before anything moves."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, product
from operator import attrgetter
from typing import Any

from bluesky.protocols import Configurable
from bluesky.utils import get_hinted_fields, maybe_await

from ..config.axis import Axis
from ..errors import UserError
from ..internals import image_key
from .connection import asking
from .devices import TOLERANCE, AxisDevice, Sensor, number, pseudo_parent
from .elapsed import Elapsed, time_axis
from .limits import check_limits
from .rate import find_rate


@dataclass
class Offer:
    """What the detectors will report."""

    keys: dict[str, Any] = field(default_factory=dict)
    hinted: set[str] = field(default_factory=set)
    settings: set[str] = field(default_factory=set)


async def inspect_motor(
    device: Any, asked: Axis, options: Mapping[str, Any], detectors: Sequence[Any] = ()
) -> AxisDevice:
    """Check the bounds against the device's limits, and fill in what the user's `options` leave out.

    The readback that they name may be on one of the `detectors`.
    """
    sensor = await _find_sensor(device, options.get("readback"), detectors)
    if not sensor or (sensor.device is device and asked.choices):
        motor = await _inspect(device, asked, options)
        _check_waiting(device, motor.axis)
        return motor
    own = await _inspect(device, asked, {**options, "readback": None})
    async with asking(sensor.device):
        about = (await maybe_await(sensor.device.describe()))[sensor.key]
    if own.axis.choices or about["dtype"] not in ("number", "integer") or about.get("external"):
        raise UserError(f"{sensor.key} is not {device.name}'s own readback, so both must be plain numbers")
    units = str(about.get("units") or "")
    if not asked.units and len({_unit(units), _unit(own.axis.units)} - {""}) > 1:
        raise UserError(
            f"{sensor.key} is in {units}, but {device.name} is in {own.axis.units}. "
            "If those are the same, give units"
        )
    axis = replace(own.axis, name=sensor.key, units=own.axis.units or units)
    # The sensor tells when the move is over, and `settle_s` counts from then.
    return replace(own, axis=axis, sensor=sensor, driven=replace(own, wait_s=0.0, has_readback=True))


def _unit(units: str) -> str:
    """Enough to tell kelvin from Celsius, however an IOC spells them."""
    return re.sub(r"deg(rees?)?|[°_\s]", "", units.lower())[:1]


async def _find_sensor(device: Any, readback: Any, detectors: Sequence[Any]) -> Sensor | None:
    """`readback` is a data key, or a signal. None means that it is the device's own."""
    own = _readback_name(device)
    if readback is None or getattr(readback, "name", None) in (device.name, own or ""):
        return None
    is_key = isinstance(readback, str)
    key, offered = readback if is_key else readback.name, list[str]()
    for owner in [device, *detectors] if is_key else [readback]:
        async with asking(owner):
            keys = await _described(owner)
        if key in keys:
            is_own = owner is device and (own == key or own not in keys)
            return None if is_own else Sensor(owner, key, len(keys) == 1)
        offered += keys
    raise UserError(
        f"{device.name}: its readback, {key!r}, is not among its readings or the detectors': "
        f"{', '.join(offered)}. Name one as readback, or as the axis's name in a campaign file"
    )


def likely_names(device: Any) -> set[str]:
    """What an axis of this device may come to be named. This needs no connection."""
    return {
        device.name,
        _readback_name(device) or device.name,
        *get_hinted_fields(device),
        *_read(device).values(),
    }


async def _inspect(device: Any, asked: Axis, options: Mapping[str, Any]) -> AxisDevice:
    asked = time_axis(asked) if isinstance(device, Elapsed) else asked
    fly = asked.fly or options.get("fly") or False
    async with asking(device):
        keys = await maybe_await(device.describe())
        _check_names(device, keys)
        key = _readback_key(device, keys, getattr(named := options.get("readback"), "name", named))
        reading = (await maybe_await(device.read()))[key]["value"]
        if isinstance(reading, str) != any(isinstance(choice, str) for choice in asked.choices or ()):
            raise UserError(
                f"{device.name} reads {reading!r}, unlike the positions of its axis. "
                "Labels need choices, and an EPICS enum reads as its label only with string=True"
            )
        await check_limits(device, asked)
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
            "or settle_s if each move takes about as long, or name a readback"
        )


def _tolerance(device: Any, axis: Axis) -> float:
    if axis.choices:  # never so wide that one could pass for another
        numbers = sorted(choice for choice in axis.choices if not isinstance(choice, str))
        return min((high - low for low, high in pairwise(numbers)), default=0) / 4
    step = 0 if axis.integer else axis.resolution or 0
    return max(TOLERANCE * axis.span, step, number(device, "tolerance") or 0)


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
    _check_pseudo_axes(motors)
    offer = Offer()
    movables = [motor.device for motor in motors]
    owners: dict[str, Any] = {}
    sensors = [motor.sensor.device for motor in motors if motor.sensor]
    for device in dict.fromkeys([*movables, *detectors, *sensors]):
        async with asking(device):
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
    for motor in motors:
        offer.keys.pop(motor.axis.name, None)
    return offer


def _check_pseudo_axes(motors: Sequence[AxisDevice]) -> None:
    devices = [motor.device for motor in motors]
    for pseudo, real in product(filter(pseudo_parent, devices), devices):
        if real in pseudo.parent.real_positioners:
            raise UserError(
                f"{pseudo.name} is a pseudo axis that moves {real.name}, so only one can be an axis"
            )


def _read(device: Any) -> dict[str, str]:
    """The data key of each signal that an ophyd device reads, by its path."""
    parts = {path: attrgetter(path)(device) for path in getattr(device, "read_attrs", ())}
    return {path: part.name for path, part in parts.items() if not hasattr(part, "read_attrs")}


def _check_own_keys(device: Any) -> None:
    """Within one ophyd device, the later of two readings of one name overwrites the other in silence."""
    owners: dict[str, str] = {}
    for path, key in (signals := _read(device)).items():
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
        keys = {}
    if writes_files(device) and (image := image_key(device)):
        keys.setdefault(image, frames)
    elif writes_files(device) and not keys:  # ophyd-async 0.13 gives nothing, where later releases raise
        keys = dict.fromkeys(get_hinted_fields(device), frames)
    return keys


def writes_files(device: Any) -> bool:
    return hasattr(device, "collect_asset_docs")
