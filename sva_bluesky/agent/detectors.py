"""From the frames of one reading to its patterns, with the darks, masks and geometry of its run."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..beamline.documents import Reading
from ..beamline.runs import context
from ..beamline.runs.keys import frame_shape
from ..errors import SetupError, UselessFrame
from ..reduction.files import load_mask
from ..reduction.frames import clean
from ..reduction.geometry import Geometry
from ..reduction.reducer import Pattern, Reducer
from .reduction_config import Reduction

AS_DARK = "the frame is no brighter than its dark"


class Detectors:
    """The options for images go to a reading's first image. Its other patterns get their darks only."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, self._paths = reduction, reduction.paths
        self.given = reduction.reducer()
        self._reducers: dict[tuple[str, bool], Reducer] = {}
        self._kept: dict[
            tuple[str, ...], tuple[str, Any]
        ] = {}  # the latest dark, mask and geometry of each key

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_reducers": {}}

    def patterns(self, reading: Reading, keys: Sequence[str], alone: bool, shape: Any) -> dict[str, Pattern]:
        """`alone`: no other mode has a detector that the options could be for. `shape`: of earlier frames."""
        frames = {key: self._frame(reading, key) for key in keys}
        if shape and (now := frames[keys[0]].shape) != shape:
            raise UselessFrame(f"the frame's shape is {now}, but the earlier ones were {shape}")
        main = next((key for key in keys if frames[key].ndim > 1), keys[0] if alone else None)
        named = next((key for key in keys if frames[key].ndim == 1), None)  # whose abscissa the user gave
        monitor = self._monitor(reading)
        patterns = {}
        for key, frame in frames.items():
            reducer = self._reducer(reading, key, key == main, frame.ndim > 1)
            abscissa = self._abscissa(reading, key, key == named)
            pattern = reducer.reduce_clean(frame, abscissa, self._dark(reading, key, frame.ndim > 1, reducer))
            patterns[key] = self._normalised(pattern, reading, key, monitor)
        return patterns

    def _frame(self, reading: Reading, key: str) -> np.ndarray:
        frame = clean(reading.source(key, self._paths), self._reduction.saturation)
        shape = frame_shape(reading.data_keys[key])
        # Channel Access flattens an image.
        return frame.reshape(shape) if shape and frame.ndim == 1 and frame.size == np.prod(shape) else frame

    def _keep(self, slot: tuple[str, ...], name: str, make: Callable[[], Any]) -> Any:
        if slot not in self._kept or self._kept[slot][0] != name:
            self._kept[slot] = name, make()
        return self._kept[slot][1]

    def _reducer(self, reading: Reading, key: str, main: bool, image: bool) -> Reducer:
        given = self.given if main else Reducer()
        reducer = self._reducers.setdefault((key, main), replace(given))
        reducer.geometry, reducer.mask = given.geometry, given.mask
        if main and image and not given.geometry and (found := context.calibration(reading, key)):
            name = json.dumps(dict(found), default=str, sort_keys=True)
            reducer.geometry = self._keep(("geometry", key), name, lambda: Geometry.from_metadata(found))
        if image and (where := context.mask(reading, key)):
            reducer.mask = self._keep(("mask", key), where[0].event["uid"], lambda: self._mask(*where, given))
        return reducer

    def _mask(self, reading: Reading, key: str, given: Reducer) -> np.ndarray:
        mask = load_mask(reading.value(key, self._paths))
        given.check(mask.shape)
        return mask if given.mask is None else mask | given.mask

    def _dark(self, reading: Reading, key: str, image: bool, reducer: Reducer) -> np.ndarray | None:
        if self._reduction.dark is False or reducer.dark is not None:
            return None
        if not (dark := context.dark(reading, key, self._reduction.exposure, expected=image)):
            return None
        try:
            return self._keep(("dark", key, dark.stream), dark.event["uid"], lambda: self._frame(dark, key))
        except UselessFrame as error:
            raise UselessFrame(f"the dark is useless: {error}") from None

    def _abscissa(self, reading: Reading, key: str, named: bool) -> Any:
        given = self._reduction.abscissa
        if given is None or not named:
            return context.abscissa(reading, key)
        return reading.value(given, self._paths) if isinstance(given, str) else given

    def _monitor(self, reading: Reading) -> float | None:
        if not (key := self._reduction.monitor):
            return None
        level = abs(float(np.mean(reading.value(key, self._paths))))  # a diode's current may be negative
        if not 0 < level < np.inf and (self._reduction.min_flux or self._reduction.normalise == "monitor"):
            raise UselessFrame(f"no beam: {key} reads {level:g}")
        return level if 0 < level < np.inf else None

    def _normalised(self, pattern: Pattern, reading: Reading, key: str, monitor: float | None) -> Pattern:
        """With "auto" the dose is only noted, since scaling it takes the earlier frames."""
        how, flux = self._reduction.normalise, pattern.flux
        if flux == 0 and len(pattern.shape) > 1 and self._reduction.min_flux:
            raise UselessFrame(AS_DARK)
        dose = None if how == "none" else monitor
        if how == "exposure" or (how == "auto" and not self._reduction.monitor):
            dose = self._exposure(reading, key, len(pattern.shape) > 1)
        if how == "auto" or dose is None:
            return replace(pattern, flux=monitor or flux, dose=dose)
        return replace(pattern, y=pattern.y / dose, flux=monitor or (flux and flux / dose))

    def _exposure(self, reading: Reading, key: str, image: bool) -> float | None:
        named, asked = self._reduction.exposure, self._reduction.normalise == "exposure"
        if not (named or asked or image):  # a spectrum may have been reduced already
            return None
        if named:
            seconds = context.lookup(reading, named, self._paths)
        else:
            seconds = context.exposure(reading, key) or reading.run.start.get("sp_computed_exposure")
        if seconds is None and (named or asked):
            known = ", ".join([*reading.data_keys, *reading.configuration()])
            raise SetupError(f"the exposure of {key} is not known. Give exposure one of the keys {known}")
        if seconds is not None and not 0 < (seconds := float(np.mean(seconds))) < np.inf:
            raise UselessFrame(f"the exposure reads {seconds:g} s")
        return seconds
