"""From the frames of one reading to its patterns, with the darks, masks and geometry of its run."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..beamline.documents import Reading
from ..beamline.runs import context
from ..beamline.runs.keys import Keys, frame_shape, is_array
from ..config.reduction import Reduction
from ..errors import SetupError, UselessFrame
from ..reduction.files import load_mask
from ..reduction.frames import clean
from ..reduction.geometry import Geometry
from ..reduction.limits import check_size
from ..reduction.reducer import Pattern, Reducer
from ..reduction.series import check_shape, monitor_level, normalised
from .formulas import why_lacking, with_formulas
from .scans import is_scan

ERRORS = "_errors"  # after a pattern's key, as in NeXus
DESCRIBED_IF_GIVEN = ("flip", "saturation", "polarization", "normalise", "exposure", "stream", "reducer")


class Detectors:
    """The options for images go to a reading's first image. Its other patterns get their darks only."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction, self._paths = reduction, reduction.paths
        self._given = Reducer.of(reduction.of_mode(None))
        self._of_modes = {mode: Reducer.of(reduction.of_mode(mode)) for mode in sorted(reduction.modes)}
        self._reducers: dict[tuple[str | None, str, bool], Reducer] = {}
        self._kept: dict[tuple[str, ...], tuple[str, Any]] = {}  # each key's latest dark, mask and geometry

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": {}, "_reducers": {}}

    def describe(self) -> dict[str, Any]:
        """What must stay the same for patterns to be comparable."""
        reduction, reducer, plain = self._reduction, self._given, self._reduction.plain()
        arrays = {"flat": reducer.flat, "dark": reducer.dark}
        if not reduction.flip:  # False only turns a check off
            plain.pop("flip", None)
        return {
            **vars(_keys(reduction)),
            **_layout(reducer),
            **{f"{mode}'s {n}": v for mode, own in self._of_modes.items() for n, v in _layout(own).items()},
            "bins": reduction.bins,
            **{name: plain[name] for name in DESCRIBED_IF_GIVEN if name in plain},
            **{n: hashlib.sha256(a.tobytes()).hexdigest()[:12] for n, a in arrays.items() if a is not None},
            **({"dark": False} if reduction.dark is False else {}),
        }

    def patterns(self, reading: Reading, keys: Sequence[str], alone: bool, shape: Any) -> dict[str, Pattern]:
        """`alone`: no other mode has a detector that the options could be for. `shape`: of earlier frames."""
        frames = {key: self._frame(reading, key) for key in keys}
        if shape:
            check_shape(frames[keys[0]].shape, shape)
        main = next((key for key in keys if frames[key].ndim > 1), keys[0] if alone else None)
        named = next((key for key in keys if frames[key].ndim == 1), None)  # whose abscissa the user gave
        reduction = self._reduction
        monitor = None
        if reduction.monitor:
            monitor = monitor_level(reduction, reading.value(reduction.monitor, self._paths))
        patterns = {}
        for key, frame in frames.items():
            reducer = self._reducer(reading, key, key == main, frame.ndim > 1)
            abscissa = self._abscissa(reading, key, key == named)
            pattern = reducer.reduce_clean(frame, abscissa, self._dark(reading, key, frame.ndim > 1, reducer))
            exposure = self._exposure(reading, key, frame.ndim > 1) if reduction.by_exposure else None
            errors = self._errors(reading, key, frame.shape, reducer)
            pattern = replace(pattern, exposure_s=context.exposure(reading, key), errors=errors)
            patterns[key] = normalised(reduction, pattern, monitor, exposure)
        return patterns

    def _frame(self, reading: Reading, key: str) -> np.ndarray:
        frame = clean(reading.source(key, self._paths), self._reduction.saturation)
        shape = frame_shape(reading.data_keys[key])
        # Channel Access flattens an image.
        return frame.reshape(shape) if shape and frame.ndim == 1 and frame.size == np.prod(shape) else frame

    def _errors(self, reading: Reading, key: str, shape: Any, reducer: Reducer) -> np.ndarray | None:
        """Those that a detector gives beside a 1D pattern. Odd ones cost no measurement, and are left out."""
        if key + ERRORS not in reading.data_keys or len(shape) > 1 or reducer.function:
            return None
        errors = np.atleast_1d(np.squeeze(reading.value(key + ERRORS, self._paths)))
        if errors.shape != shape or errors.dtype.kind not in "iuf":
            return None
        return np.abs(errors, dtype=float) / (1 if reducer.flat is None else reducer.flat)

    def _keep(self, slot: tuple[str, ...], name: str, make: Callable[[], Any]) -> Any:
        if slot not in self._kept or self._kept[slot][0] != name:
            self._kept[slot] = name, make()
        return self._kept[slot][1]

    def _reducer(self, reading: Reading, key: str, main: bool, image: bool) -> Reducer:
        mode = proposal.mode if (proposal := context.proposal_of(reading)) else None
        if main and self._of_modes and not mode:
            raise UselessFrame("each mode has its own geometry or mask, and this run names no mode")
        given = self._of_modes.get(mode or "", self._given) if main else Reducer()
        reducer = self._reducers.setdefault((mode, key, main), replace(given))
        reducer.geometry, reducer.mask = given.geometry, given.mask
        integrated = main and image and not given.function
        if integrated and not given.geometry and (found := context.calibration(reading, key)):
            name = json.dumps(dict(found), default=str, sort_keys=True)
            reducer.geometry = self._keep(("geometry", key), name, lambda: Geometry.from_metadata(found))
        if image and (where := context.mask(reading, key)):
            slot = "mask", key, mode or ""
            reducer.mask = self._keep(slot, where[0].event["uid"], lambda: self._mask(*where, given))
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

    def _exposure(self, reading: Reading, key: str, image: bool) -> Any:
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
        return seconds


def _layout(reducer: Reducer) -> dict[str, Any]:
    return {
        "geometry": reducer.geometry and reducer.geometry.describe(),
        "masked_pixels": None if reducer.mask is None else int(reducer.mask.sum()),
    }


def _keys(reduction: Reduction) -> Keys:
    pattern = reduction.pattern if isinstance(reduction.pattern, str | None) else reduction.patterns
    return Keys(
        pattern, reduction.abscissa if isinstance(reduction.abscissa, str) else None, reduction.monitor
    )


def pattern_keys(
    reduction: Reduction,
    offered: Mapping[str, Any],
    hinted: Collection[str],
    settings: Collection[str],
    outcomes: Collection[str] = (),
    needs_pattern: bool = True,
) -> list[str]:
    """`offered` holds the detectors' data keys, and `settings` the keys of their configuration."""
    if missing := [name for name in outcomes if name not in offered]:
        raise SetupError(f"{missing[0]!r} is not among the detectors' readings: {', '.join(offered)}")
    if why := why_lacking(reduction.patterns, offered):
        raise SetupError(why)
    keys = _keys(reduction)
    spoken_for = {*outcomes, reduction.exposure, *(key + ERRORS for key in offered)}
    spoken_for -= {reduction.monitor, *reduction.patterns}
    free = {key: about for key, about in offered.items() if key not in spoken_for}
    arrays = [key for key, about in free.items() if is_array(about) and key != keys.abscissa]
    if not (needs_pattern or keys.pattern or len(arrays) == 1):
        return []
    return [keys.choose(free or offered, hinted, settings), *reduction.patterns[1:]]


def check_detectors(reduction: Reduction, offered: Mapping[str, Any], *args: Any) -> None:
    """Refuse what the detectors' descriptions already show to be wrong. It takes what `pattern_keys` does."""
    offered = with_formulas(reduction.patterns, offered)
    reducer, keys = Reducer.of(reduction), pattern_keys(reduction, offered, *args)
    if is_scan(reduction, offered):
        raise SetupError(
            f"abscissa={reduction.abscissa!r} is a single number, so a plan must scan it at each point: "
            "give per_step, or [plan] in a campaign file"
        )
    shapes = {key: shape for key in keys if (shape := frame_shape(offered[key]))}
    for shape in shapes.values():
        check_size(shape)
    if keys and len(shapes) == len(keys):
        key = max(shapes, key=lambda key: len(shapes[key]))
        _check_described(reducer, shapes[key], str(offered[key].get("external")).startswith("FILESTORE"))


def _check_described(reducer: Reducer, shape: tuple[int, ...], may_shrink: bool) -> None:
    """ophyd describes a camera's whole sensor, of which a plugin may crop or bin what goes to the file."""
    given = next((a.shape for a in (reducer.mask, reducer.flat, reducer.dark) if a is not None), None)
    if given and len(given) == len(shape):
        spare = np.subtract(sorted(shape), sorted(given))  # some descriptors give x before y
        shape = given if (spare >= 0).all() and (may_shrink or not spare.any()) else shape
    elif given == shape[-1:]:  # several spectra to an event
        shape = given
    reducer.check(shape)
    if reducer.geometry and (given or not may_shrink):
        reducer.geometry.integrator(shape)
