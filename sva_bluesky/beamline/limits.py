"""The limits of a device, from wherever ophyd, ophyd-async and the IOC keep them."""

import math
from typing import Any

from bluesky.protocols import Checkable, Readable
from bluesky.utils import maybe_await

from ..config.axis import Axis
from ..errors import UserError
from ..text import shown

Limits = tuple[float, float]


def tightest(*found: Any) -> Limits:
    """Of pairs (low, high). As in EPICS, a pair whose ends are equal is no limit."""
    pairs = [pair for pair in found if pair and None not in pair and pair[0] < pair[1]]
    return max((low for low, _ in pairs), default=-math.inf), min(
        (high for _, high in pairs), default=math.inf
    )


async def value_of(signal: Any) -> float:
    [reading] = (await maybe_await(signal.read())).values()
    return float(reading["value"])


async def signal_limits(signal: Any) -> Limits:
    """An IOC takes a value beyond a record's drive limits without an error, and uses the limit instead."""
    if hasattr(signal, "limits") or not isinstance(signal, Readable):
        return tightest(getattr(signal, "limits", None))
    about: Any = (await maybe_await(signal.describe())).get(signal.name) or {}
    control: Any = about.get("limits", {}).get("control") or {}
    return tightest([control.get("low"), control.get("high")])


async def limits_of(device: Any) -> Limits:
    is_async_signal = hasattr(device, "get_value")
    found = [await signal_limits(device) if is_async_signal else getattr(device, "limits", None)]
    found.append(await signal_limits(getattr(device, "setpoint", None)))
    travel = [getattr(device, f"{end}_limit_travel", None) for end in ("low", "high")]
    if all(hasattr(signal, "get_value") for signal in travel):  # an ophyd-async motor has no `limits`
        found.append([await value_of(signal) for signal in travel])
    return tightest(*found)


async def check_limits(device: Any, axis: Axis) -> None:
    low, high = await limits_of(device)
    ends = axis.choices or (axis.value(axis.low), axis.value(axis.high))
    bounds = f"{device.name}: the range {(', ' if axis.choices else ' to ').join(map(shown, ends))}"
    if not all(isinstance(end, str) or low <= end <= high for end in ends):
        raise UserError(f"{bounds} goes beyond the device's limits, {low:g} to {high:g}")
    if isinstance(device, Checkable):
        for end in ends:
            try:
                await maybe_await(device.check_value(end))
            except (OSError, TimeoutError):
                raise
            except Exception as error:  # ophyd-async's limit errors share no base with ophyd's
                raise UserError(f"{bounds} goes beyond the device's limits: {error}") from None
