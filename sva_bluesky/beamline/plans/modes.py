"""Ways to measure a point: which detectors, and with what settings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from bluesky.protocols import Movable, Preparable, Readable
from bluesky.utils import root_ancestor

from ...config.axis import validated
from ...config.base import NotNegative
from ...errors import UserError

FRAMES = ("num_images", "acquire_time")


@dataclass(frozen=True)
class Mode:
    detectors: Sequence[Any]
    seconds: float = 0.0  # that it adds to the dwell
    set: Mapping[Any, Any] = field(default_factory=dict)  # a value for each signal, before each exposure

    @property
    def to_prepare(self) -> list[Any]:
        """Its ophyd-async area detectors whose frames it sets.

        Left to prepare itself, such a detector takes one frame, and may wait only 10 s for it.
        """
        drivers = {d: d.driver for d in self.detectors if isinstance(d, Preparable) and hasattr(d, "driver")}
        return [d for d, own in drivers.items() if any(getattr(own, s, None) in self.set for s in FRAMES)]


async def trigger_info(detector: Any, mode: Mode) -> Any:
    from ophyd_async.core import TriggerInfo

    frames = int(mode.set.get(detector.driver.num_images, 1))
    is_old = "exposures_per_event" in TriggerInfo.model_fields  # as in ophyd-async 0.13
    count: dict[str, Any] = {"exposures_per_event" if is_old else "collections_per_event": frames}
    return TriggerInfo(livetime=await detector.driver.acquire_time.get_value(), **count)


def parse_modes(given: Mapping[str, Mapping[str, Any]] | None, detectors: Sequence[Any]) -> dict[str, Mode]:
    """A mode that names no detectors uses `detectors`."""
    if not isinstance(given, Mapping | None):
        raise UserError('modes must be a dictionary, as in {"quick": {"seconds": 5, "set": {signal: 1}}}')
    modes = {name: _parse(name, options, detectors) for name, options in (given or {}).items()}
    roots = {name: set(map(root_ancestor, mode.detectors)) for name, mode in modes.items()}
    for name, mode in modes.items():
        idle = set().union(*roots.values()) - roots[name]
        for signal in {signal for other in modes.values() for signal in other.set} - set(mode.set):
            if root_ancestor(signal) not in idle:
                raise UserError(f"mode {name!r} must set {signal.name} too, or it would get another mode's")
    return modes


def _parse(name: str, options: Mapping[str, Any], detectors: Sequence[Any]) -> Mode:
    if not (isinstance(name, str) and name.replace("-", "_").isidentifier()):
        raise UserError(f"a mode's name is a word such as 'quick', not {name!r}")
    if not isinstance(options, Mapping) or not set(options) <= {"detectors", "seconds", "set"}:
        raise UserError(f"mode {name!r} takes a dictionary of seconds, set and detectors, not {options!r}")
    mode = Mode(**{"detectors": detectors, **options})
    validated(f"mode {name!r}: seconds", NotNegative, mode.seconds)
    if not isinstance(mode.set, Mapping) or not all(isinstance(signal, Movable) for signal in mode.set):
        raise UserError(f"mode {name!r}: set takes signals with their values, as in {{det.acquire_time: 5}}")
    listed = isinstance(mode.detectors, list | tuple) and mode.detectors
    if not listed or not all(isinstance(detector, Readable) for detector in mode.detectors):
        raise UserError(f"mode {name!r}: detectors must be a list of detectors")
    return mode
