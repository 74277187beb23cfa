"""From a reading to a measurement, or to the reason why it is none."""

import logging
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from os import PathLike
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..beamline.documents import Reading
from ..beamline.keys import BRANCH, ID, NOTE, TARGET, Keys
from ..patterns.errors import SetupError, UselessFrame
from ..patterns.geometry import Geometry, load_mask
from ..patterns.reducer import BeamWatch, Pattern, Reducer
from ..science.axes import check_number
from .journal import Measurement

log = logging.getLogger(__name__)
Miss = Callable[[float, float], str | None]  # given a readback and its target, what is wrong
NO_MONITOR = " (if the sample itself is that faint, give monitor= or min_flux=0)"


@dataclass(frozen=True)
class Reduction:
    """The options that say where the pattern is, and how to get it. See docs/explore.md."""

    pattern: str | None = None
    abscissa: str | ArrayLike | None = None
    poni: str | PathLike[str] | None = None
    pixel_mask: str | PathLike[str] | ArrayLike | None = None
    bins: int | None = None
    monitor: str | None = None
    min_flux: float = 0.1

    def __post_init__(self) -> None:
        if check_number("min_flux", self.min_flux, least=0) >= 1:
            raise ValueError(f"min_flux is a share of the usual counts, so below 1, not {self.min_flux}")
        if self.bins is not None and not (isinstance(self.bins, int) and 2 <= self.bins <= 100_000):
            raise ValueError(f"bins must be a whole number from 2 to 100000, not {self.bins!r}")
        if not all(isinstance(key, str | None) for key in (self.pattern, self.monitor)):
            raise ValueError("pattern and monitor each take a data key, as a string")

    @property
    def keys(self) -> Keys:
        return Keys(self.pattern, self.abscissa if isinstance(self.abscissa, str) else None, self.monitor)


class Intake:
    """Building it reads the geometry and the mask."""

    def __init__(self, reduction: Reduction, axes: Mapping[str, Miss]) -> None:
        self._reduction, self._axes = reduction, axes
        self._reducer = Reducer(
            None if reduction.poni is None else Geometry.from_poni(reduction.poni),
            None if reduction.pixel_mask is None else load_mask(reduction.pixel_mask),
            reduction.bins,
        )
        self.beam = BeamWatch(reduction.min_flux, "" if reduction.monitor else NO_MONITOR)

    def describe(self) -> dict[str, Any]:
        """What must stay the same for patterns to be comparable."""
        geometry, mask = self._reducer.geometry, self._reducer.mask
        return vars(self._reduction.keys) | {
            "geometry": geometry and geometry.describe(),
            "masked_pixels": None if mask is None else int(mask.sum()),
            "bins": self._reduction.bins,
        }

    def remember(self, pattern: Pattern) -> bool:
        """Later frames are held against this one. True if it is faint, and was excused."""
        self._reducer.shape = pattern.shape
        return self.beam.remember(pattern.flux)

    def measure(self, reading: Reading, last_try: bool) -> Measurement | None:
        """None if the frame's file cannot be read yet. SetupError if no frame could ever be used."""
        data, (run, _, seq_num) = reading.event["data"], reading.key
        if missing := [name for name in self._axes if name not in data]:
            raise SetupError(f"the events have no reading of {missing[0]}, only of {', '.join(data)}")
        position = {name: float(data[name]) for name in self._axes if math.isfinite(data[name])}
        requested = {name: float(data[TARGET + name]) for name in self._axes if TARGET + name in data}
        event = reading.event["uid"], reading.event["time"], data.get(ID)
        found = Measurement(run, seq_num, *event, position, requested, data.get(BRANCH) or None)
        for name, target in requested.items():
            if miss := self._axes[name](data[name], target):
                return replace(found, refusal=miss)
        try:
            return replace(found, pattern=self._pattern(reading))
        except SetupError:
            raise
        except UselessFrame as error:
            return replace(found, refusal=str(error))
        except OSError as error:
            return replace(found, refusal=f"the frame cannot be read: {error}") if last_try else None
        except Exception as error:  # one odd frame must not end the night
            log.exception("Reducing event %s of run %s failed", seq_num, run)
            return replace(found, refusal=f"the reduction failed: {error!r}")

    def _pattern(self, reading: Reading) -> Pattern:
        keys = self._reduction.keys
        key = keys.choose(*_offer(reading, self._axes))
        calibration = reading.run.start.get("calibration_md")
        frame = reading.value(key)
        if calibration and self._reducer.geometry is None and np.squeeze(frame).ndim > 1:
            self._reducer.geometry = Geometry.from_metadata(calibration)
        pattern = self._reducer.reduce(frame, self._abscissa(reading, key), reading.dark_value(key))
        if keys.monitor:
            flux = abs(float(np.mean(reading.value(keys.monitor))))
            if self._reduction.min_flux and not flux > 0:
                raise UselessFrame(f"no beam: {keys.monitor} reads {flux:g}")
            pattern = replace(pattern, flux=flux)
        self.beam.check(pattern.flux)
        return pattern

    def _abscissa(self, reading: Reading, key: str) -> Any:
        given = self._reduction.abscissa
        if given is None:
            detector = reading.descriptor["data_keys"][key].get("object_name")
            return reading.configuration.get(f"{detector}_abscissa")
        return reading.value(given) if isinstance(given, str) else given


def _offer(reading: Reading, axes: Mapping[str, Any]) -> tuple[dict[str, Any], list[str], list[str]]:
    """The detectors' data keys, the hinted ones, and the keys of the configuration."""
    descriptor, others = reading.descriptor, set(axes)
    for device, keys in descriptor.get("object_keys", {}).items():
        if device in reading.run.start.get("motors", ()):
            others.update(keys)
    offered = {k: v for k, v in descriptor["data_keys"].items() if k not in others and not k.startswith(NOTE)}
    hinted = [key for hint in descriptor.get("hints", {}).values() for key in hint.get("fields", ())]
    return offered, hinted, list(reading.configuration)
