"""From a reading to a measurement, or to the reason why it is none."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..beamline.documents import Reading, is_dark_run
from ..beamline.runs import context
from ..beamline.runs.keys import ID, NOTE
from ..errors import SetupError, UselessFrame
from ..reduction.beam import BeamWatch
from ..reduction.frames import ALL_ZERO
from ..reduction.reducer import Pattern
from ..storage.records import Measurement
from .detectors import AS_DARK, Detectors
from .reduction_config import Reduction

__all__ = ["Intake", "Reduction"]

log = logging.getLogger(__name__)
Miss = Callable[[Any, Any], str | None]  # given a readback and its target, what is wrong
NO_MONITOR = " (if the sample itself is that faint, give monitor= or min_flux=0)"
ELSEWHERE = " (if its folder has another name on this machine, give path_map)"


class Intake:
    """Building it reads the geometry and the mask. Each mode's frames are held against its own."""

    def __init__(
        self,
        reduction: Reduction,
        axes: Mapping[str, Miss | None] | Iterable[str],
        outcomes: Iterable[str] = (),
        needs_pattern: bool = True,
    ) -> None:
        self._reduction, self._outcomes, self._needs_pattern = reduction, list(outcomes), needs_pattern
        self._axes = dict(axes) if isinstance(axes, Mapping) else dict.fromkeys(axes)
        self._detectors = Detectors(reduction)
        self.path_map = reduction.paths
        self._beams: dict[str | None, BeamWatch] = {}
        self._earlier: dict[str | None, Pattern] = {}

    def describe(self) -> dict[str, Any]:
        """What must stay the same for patterns to be comparable."""
        return self._reduction.describe(self._detectors.given)

    @property
    def integrates(self) -> bool:
        """Whether the patterns are against Q."""
        made = (len(p.shape) > 1 and p.abscissa is not None for p in self._earlier.values())
        return self._reduction.poni is not None or next(made, False)

    def wants(self, reading: Reading) -> bool:
        """Whether it is of the sample, and not a dark, a calibrant or a baseline."""
        start = reading.run.start
        if is_dark_run(start) or start.get("is_calibration"):
            return False
        noted = ID in reading.data_keys and reading.stream.startswith("primary_")
        return noted or reading.stream == self._reduction.stream

    def measure(self, reading: Reading, last_try: bool) -> Measurement | None:
        """None if the frame's file cannot be read yet. SetupError if no frame could ever be used."""
        found = self.extract(reading, last_try)
        return found and self.vet(found)

    def extract(self, reading: Reading, last_try: bool) -> Measurement | None:
        """The part of `measure` that needs no earlier frames, so that any process can do it."""
        asked, (run, _, seq_num) = context.Asked.of(reading), reading.key
        requested = {name: _plain(asked.position[name]) for name in self._axes if name in asked.position}
        event = reading.event["uid"], reading.event["time"], asked.id
        found = Measurement(run, seq_num, *event, {}, requested, asked.branch, mode=asked.mode)
        if not (last_try or reading.run.stopped) and any(context.baseline(reading, n) for n in self._axes):
            return None  # the closing baseline will show whether it stayed there
        try:
            found = replace(found, position=self._position(reading))
            self._check_position(reading, found)
            return self._filled(found, reading)
        except SetupError:
            raise
        except UselessFrame as error:
            return replace(found, refusal=str(error))
        except OSError as error:
            hint = ELSEWHERE if isinstance(error, FileNotFoundError) else ""
            return replace(found, refusal=f"the frame cannot be read: {error}{hint}") if last_try else None
        except Exception as error:  # one odd frame must not end the night
            log.exception("Reducing event %s of run %s failed", seq_num, run)
            return replace(found, refusal=f"the reduction failed: {error!r}")

    def _position(self, reading: Reading) -> dict[str, Any]:
        values = {name: context.lookup(reading, name, self.path_map) for name in self._axes}
        if missing := [name for name in values if values[name] is None and name not in reading.data_keys]:
            raise SetupError(
                f"the events have no reading of {missing[0]}, only of {', '.join(reading.data_keys):.300}, "
                "and it is not in the baseline or the start document"
            )
        plain = {name: _plain(value) for name, value in values.items()}
        return {
            name: value for name, value in plain.items() if isinstance(value, str) or math.isfinite(value)
        }

    def _check_position(self, reading: Reading, found: Measurement) -> None:
        for name, miss in self._axes.items():
            value = found.position.get(name, math.nan)
            if miss and name in found.requested and (why := miss(value, found.requested[name])):
                raise UselessFrame(why)
            if name not in found.position:
                raise UselessFrame(f"{name} reads no number")
            if miss and context.baseline(reading, name):
                after = _plain(reading.run.latest["baseline"].value(name))
                if miss(after, value):
                    raise UselessFrame(f"{name} is only in the baseline, and went from {value} to {after}")

    def _filled(self, found: Measurement, reading: Reading) -> Measurement:
        reduction, (offered, hinted) = self._reduction, _offer(reading, self._axes)
        if found.mode:  # it may lack the detectors of the other modes
            present = [key for key in reduction.keys.patterns if key in offered]
            reduction = replace(reduction, pattern=present or None)
        keys = reduction.choose(offered, hinted, reading.configuration(), self._outcomes, self._needs_pattern)
        outcomes = {name: float(np.mean(reading.value(name, self.path_map))) for name in self._outcomes}
        for name, value in outcomes.items():
            if not math.isfinite(value):
                raise UselessFrame(f"{name} reads {value}")
        if not keys:
            return replace(found, outcomes=outcomes)
        earlier = self._earlier.get(found.mode)
        patterns = self._detectors.patterns(reading, keys, not found.mode, earlier and earlier.shape)
        return replace(found, pattern=patterns.pop(keys[0]), others=patterns, outcomes=outcomes)

    def vet(self, found: Measurement) -> Measurement:
        """Hold it against the frames that were remembered, and put it on their scale."""
        earlier, monitor, others = self._earlier.get(found.mode), self._reduction.monitor, found.others
        if found.refusal in (ALL_ZERO, AS_DARK) and self._reduction.min_flux:
            there = monitor or self._beam(found.mode).proved  # and then the point is to blame
            return found if there else replace(found, refusal=f"no beam: {found.refusal}{NO_MONITOR}")
        if not (pattern := found.pattern):
            return found
        try:
            if earlier:
                _check_alike(pattern, earlier)
            if earlier and earlier.dose and pattern.dose and (scale := earlier.dose / pattern.dose) != 1:
                flux = pattern.flux if monitor else pattern.flux and pattern.flux * scale
                pattern = replace(pattern, y=pattern.y * scale, flux=flux, dose=earlier.dose)
                others = {k: replace(p, y=p.y * scale) for k, p in others.items()} if monitor else others
            self._beam(found.mode).check(pattern.flux)
        except UselessFrame as error:
            return replace(found, pattern=None, others={}, outcomes={}, refusal=str(error))
        return replace(found, pattern=pattern, others=others)

    def remember(self, pattern: Pattern, mode: str | None = None) -> bool:
        """Later frames are held against this one. True if it is faint, and was excused."""
        self._earlier[mode] = pattern
        return self._beam(mode).remember(pattern.flux)

    def excuse(self, mode: str | None = None) -> None:
        """The beam is there, so the next frame may be as faint as the last that was refused."""
        self._beam(mode).excuse()

    def _beam(self, mode: str | None) -> BeamWatch:
        advice = "" if self._reduction.monitor else NO_MONITOR
        return self._beams.setdefault(mode, BeamWatch(self._reduction.min_flux, advice))


def _check_alike(pattern: Pattern, earlier: Pattern) -> None:
    """Any of these changes would look like a transition."""
    if pattern.shape != earlier.shape:
        raise UselessFrame(f"the frame's shape is {pattern.shape}, but the earlier ones were {earlier.shape}")
    if earlier.dark and not pattern.dark:
        raise UselessFrame("the dark is missing, and the earlier frames had one")
    if pattern.dark and earlier.dark is False:
        raise UselessFrame("the frame has a dark, but the earlier ones had none (set dark to false)")
    if len(pattern.shape) > 1 and (pattern.abscissa is None) != (earlier.abscissa is None):
        raise UselessFrame("only some of the runs have a calibration (give one for all, as poni)")


def _plain(value: Any) -> Any:
    """A label, or a float."""
    return str(value) if isinstance(value, str) else float(np.mean(np.asarray(value, float)))


def _offer(reading: Reading, axes: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """The detectors' data keys, and the hinted ones."""
    descriptor, others = reading.descriptor, set(axes)
    for device, keys in descriptor.get("object_keys", {}).items():
        if device in (reading.run.start.get("motors") or ()):
            others.update(keys)
    offered = {k: v for k, v in reading.data_keys.items() if k not in others and not k.startswith(NOTE)}
    return offered, [key for hint in descriptor.get("hints", {}).values() for key in hint.get("fields", ())]
