"""What a run's documents say about a reading, in the conventions that beamlines use."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from ...errors import UselessFrame
from ..proposal import Proposal
from .keys import BRANCH, DARK_RUN, END_S, FIRST, ID, LAST, LIMIT, MEAN, MODE, START_S, TARGET
from .reading import Reading

EXPOSURES = ("acquire_time", "exposure_time", "count_time", "integration_time", "exposure")  # ends of keys
XPD_EXPOSURES = ("sp_computed_exposure", "sp_time_per_frame")
SAME = 0.01  # exposures that differ by a smaller share are the same


def proposal_of(reading: Reading) -> Proposal | None:
    """The one that a reading answers, as far as its event or else its start document tells."""
    data, sva = reading.event["data"], reading.run.start.get("sva")
    if ID in data:
        targets = {key.removeprefix(TARGET): data[key] for key in data if key.startswith(TARGET)}
        return Proposal(int(data[ID]), targets, branch=data.get(BRANCH) or None, mode=data.get(MODE) or None)
    if not isinstance(sva, Mapping) or not isinstance(sva.get("id"), int):
        return None
    return Proposal(
        sva["id"], dict(sva.get("position") or {}), branch=sva.get("branch"), mode=sva.get("mode")
    )


def is_for_one_point(start: Mapping[str, Any]) -> bool:
    """Whether a plan made this run for a point that the agent had asked for."""
    return isinstance(ours := start.get("sva"), Mapping) and "id" in ours


def sweep_of(reading: Reading, axis: str) -> list[float] | None:
    """The readback at the start and the end of an exposure on the fly."""
    return _pair(reading, FIRST + axis, LAST + axis)


def limit_of(reading: Reading, axis: str) -> int | None:
    """None unless the plan has steered this axis by a sensor on another device."""
    return reading.event["data"].get(LIMIT + axis)


def times_of(reading: Reading) -> list[float] | None:
    return _pair(reading, START_S, END_S)


def _pair(reading: Reading, *keys: str) -> list[float] | None:
    pair = [float(reading.event["data"].get(key, math.nan)) for key in keys]
    return pair if all(map(math.isfinite, pair)) else None


def position(reading: Reading, axis: str, path_map: Mapping[str, str]) -> Any:
    """On the fly it is the mean, since the device itself is read only after the exposure."""
    found = lookup(reading, MEAN + axis if MEAN + axis in reading.data_keys else axis, path_map)
    return lookup(reading, f"sva.readback.{axis}", path_map) if found is None else found


def lookup(reading: Reading, key: str, path_map: Mapping[str, str]) -> Any:
    """From the event, a signal's monitor, the baseline, the configuration or the start document, or None."""
    for holder in (reading, reading.before.get(f"{key}_monitor"), baseline(reading, key)):
        if holder and key in holder.data_keys:
            return holder.value(key, path_map)
    if key in (settings := reading.configuration()):
        return settings[key]
    value: Any = reading.run.start
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    if not isinstance(value, str | int | float | np.number):
        return None
    with suppress(ValueError):
        return float(value)
    return value


def baseline(reading: Reading, key: str) -> Reading | None:
    """The baseline's event, if that is where this key must be read."""
    if key in reading.data_keys or f"{key}_monitor" in reading.before:
        return None
    found = reading.before.get("baseline") or reading.run.latest.get("baseline")
    return found if found and key in found.data_keys else None


def exposure(reading: Reading, key: str) -> float | None:
    """The seconds in one frame of this key, if its detector reports them."""
    device = reading.data_keys[key].get("object_name")
    own = [name for name, about in reading.data_keys.items() if about.get("object_name") == device]
    values = {name: reading.event["data"].get(name) for name in own if device} | reading.configuration(device)
    found = (value for end in EXPOSURES for name, value in values.items() if name.endswith(end))
    return next((float(value) for value in found if np.ndim(value) == 0 and _is_time(value)), None)


def _is_time(value: Any) -> bool:
    return isinstance(value, int | float | np.number) and not isinstance(value, bool) and float(value) > 0


def dark(reading: Reading, key: str, named_exposure: str | None, expected: bool) -> Reading | None:
    """The latest dark of this key. `expected` says that xpdAcq would have taken one."""
    darks = [found for found in reading.darks if key in found.data_keys]
    # The stream primary_slow has its darks in dark_slow.
    twin = "dark" + reading.stream.removeprefix("primary")
    darks = [found for found in darks if found.stream == twin] or darks
    if not darks:
        if expected and DARK_RUN in reading.run.start:
            uid = reading.run.start[DARK_RUN]
            why = f"run {uid} was not received, or has no {key}" if uid else f"{DARK_RUN} names no run"
            raise UselessFrame(f"the dark is missing: {why} (set dark to false to do without)")
        return None
    for light_s, dark_s in zip(*(_times(r, key, named_exposure) for r in (reading, darks[-1])), strict=True):
        if _is_time(light_s) and _is_time(dark_s) and not math.isclose(light_s, dark_s, rel_tol=SAME):
            raise UselessFrame(f"the dark's exposure is {dark_s:g} s, but the frame's is {light_s:g} s")
    return darks[-1]


def _times(reading: Reading, key: str, named: str | None) -> list[Any]:
    own = lookup(reading, named, {}) if named else exposure(reading, key)
    return [own, *map(reading.run.start.get, XPD_EXPOSURES)]


def calibration(reading: Reading, key: str) -> Mapping[str, Any] | None:
    """From xpdAcq's `calib` stream, or else from the start document."""
    prefix = f"{_device(reading, key)}_"
    for found in reversed(list(reading.before.values())):
        if found.stream.startswith("calib") and f"{prefix}poni1" in found.data_keys:
            return {name.removeprefix(prefix): value for name, value in found.event["data"].items()}
    return reading.run.start.get("calibration_md")


def mask(reading: Reading, key: str) -> tuple[Reading, str] | None:
    """The event and the data key of this detector's mask, in xpdAcq's `mask` stream."""
    found, name = reading.before.get("mask"), f"{_device(reading, key)}_mask"
    return (found, name) if found and name in found.data_keys else None


def abscissa(reading: Reading, key: str) -> Any:
    return reading.configuration().get(f"{_device(reading, key)}_abscissa")


def _device(reading: Reading, key: str) -> str:
    return reading.data_keys[key].get("object_name") or key.removesuffix("_image")
