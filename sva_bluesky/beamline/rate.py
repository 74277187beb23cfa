"""The signal that sets how fast a device moves, and its units."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from bluesky.protocols import Movable, Readable
from bluesky.utils import maybe_await

from ..errors import UserError
from .limits import signal_limits, tightest, value_of

# Where a Linkam has both, `ramprate` is only the readback.
USUAL_NAMES = ("velocity", "ramprate_set", "ramp_rate", "ramprate", "rate")
PER = re.compile(r"(?:/|\bper )\s*(?:(s|sec|second)|(m|min|minute)|(h|hr|hour))\s*$", re.IGNORECASE)


async def write(signal: Any, value: Any) -> None:
    """ophyd's `set` would wait for the readback to match, which a ramp or a rounded rate never does."""
    if hasattr(signal, "put"):
        signal.put(value)
    else:
        await signal.set(value)


@dataclass(frozen=True)
class Rate:
    signal: Any
    per_s: float  # what it reads for one of the axis's units a second
    found: float  # what it read before anything moved
    limits: tuple[float, float] = (0.0, math.inf)
    step: float = 0.0  # the device drops what is left over a whole number of these

    def value(self, speed: float, fastest: float) -> float:
        """Rounded up: a ramp that ends early waits at its target, but a late one falls ever more behind."""
        value = speed * self.per_s
        if self.step:
            value = math.ceil(value / self.step - 1e-6) * self.step
        return min(max(value, self.limits[0]), fastest * self.per_s, self.limits[1])

    def check(self, name: str, slowest: float, fastest: float) -> None:
        low, high = (limit / self.per_s for limit in self.limits)
        if slowest < low * (1 - 1e-9) or fastest > high * (1 + 1e-9):
            raise UserError(
                f"{name} can ramp at {low:g} to {high:g} units a second, so give a speed in there"
            )


async def find_rate(device: Any, options: Mapping[str, Any]) -> Rate | None:
    """The signal in `options`, or one of a usual name whose units are known. Units are never guessed."""
    given = options.get("rate")
    if given is False:
        return None
    usual = (getattr(device, name, None) for name in USUAL_NAMES)
    signal: Any = next(filter(_is_setting, usual), None) if given is None else _named(device, given)
    units = options.get("rate_units")
    if signal is None:
        if units:
            raise UserError(f"{device.name} has no rate signal of a usual name, so give rate with rate_units")
        return None
    [about] = (await maybe_await(signal.describe())).values()
    if signal is getattr(device, "velocity", None):
        if about["source"].startswith("SIM:") and given is None:  # ophyd.sim's motors do not obey theirs
            return None
        units = units or "/s"
    units = units or getattr(device, "rate_units", None) or about.get("units") or ""
    if not (per := PER.search(units)):
        if given is None and not options.get("rate_units"):
            return None
        raise UserError(f'{signal.name}: give rate_units such as "K/s", "K/min" or "K/h", not {units!r}')
    limits = tightest((0.0, math.inf), getattr(device, "rate_limits", None), await signal_limits(signal))
    step = getattr(device, "rate_step", float(about["dtype"] == "integer"))
    return Rate(signal, 60.0 ** ((per.lastindex or 1) - 1), await value_of(signal), limits, step)


def _is_setting(signal: Any) -> bool:
    is_signal = isinstance(signal, Movable) and isinstance(signal, Readable)
    return is_signal and getattr(signal, "write_access", True)


def _named(device: Any, given: Any) -> Any:
    try:
        signal = attrgetter(given)(device) if isinstance(given, str) else given
    except AttributeError:
        raise UserError(f"rate: {device.name} has no signal {given}") from None
    if not _is_setting(signal):
        raise UserError(f"rate must be a signal that can be read and set, not {given!r:.80}")
    return signal
