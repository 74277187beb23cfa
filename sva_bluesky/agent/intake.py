"""From a reading to a measurement, or to the reason why it is none."""

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..beamline.documents import Reading, is_dark_run
from ..beamline.proposal import Proposal
from ..beamline.runs import context
from ..beamline.runs.keys import ID, PREFIX
from ..config.reduction import Reduction
from ..errors import SetupError, UselessFrame
from ..reduction.beam import BeamWatch
from ..reduction.reducer import Pattern
from ..reduction.series import FrameSeries
from ..states import Failure
from ..storage.records import Measurement
from .detectors import Detectors, pattern_keys

__all__ = ["Intake", "Reduction"]

log = logging.getLogger(__name__)
Miss = Callable[[Any, Any], str | None]  # given a readback and its target, what is wrong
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
        self.reduction, self._outcomes, self._needs_pattern = reduction, list(outcomes), needs_pattern
        self._axes = dict(axes) if isinstance(axes, Mapping) else dict.fromkeys(axes)
        self._detectors = Detectors(reduction)
        self._series = defaultdict[str | None, FrameSeries](partial(FrameSeries, reduction))

    def describe(self) -> dict[str, Any]:
        """What must stay the same for patterns to be comparable."""
        return self._detectors.describe()

    @property
    def integrates(self) -> bool:
        """Whether the patterns are against Q."""
        earlier = filter(None, (series.earlier for series in self._series.values()))
        made = any(len(p.shape) > 1 and p.abscissa is not None for p in earlier)
        return self.reduction.poni is not None or (made and not self.reduction.reducer)

    def wants(self, reading: Reading) -> bool:
        """Whether it is of the sample, and not a dark, a calibrant or a baseline."""
        start = reading.run.start
        if is_dark_run(start) or start.get("is_calibration"):
            return False
        noted = ID in reading.data_keys and reading.stream.startswith("primary_")
        return noted or reading.stream == self.reduction.stream

    def measure(self, reading: Reading, last_try: bool) -> Measurement | None:
        """None if the frame's file cannot be read yet. SetupError if no frame could ever be used."""
        found = self.extract(reading, last_try)
        return found and self.vet(found)

    def outline(self, reading: Reading) -> Measurement:
        """Which event it is, and what was asked for."""
        answered, (run, stream, seq_num) = context.proposal_of(reading), reading.key
        asked = answered or Proposal(0, {})
        requested = {name: _plain(asked.position[name]) for name in self._axes if name in asked.position}
        event = reading.event["uid"], reading.event["time"], answered.id if answered else None
        return Measurement(run, seq_num, *event, {}, requested, asked.branch, mode=asked.mode, stream=stream)

    def extract(self, reading: Reading, last_try: bool) -> Measurement | None:
        """The part of `measure` that needs no earlier frames, so that any process can do it."""
        found = self.outline(reading)
        if not (last_try or reading.run.stopped) and any(context.baseline(reading, n) for n in self._axes):
            return None  # the closing baseline will show whether it stayed there
        try:
            sweep = {name: ends for name in self._axes if (ends := context.sweep_of(reading, name))}
            position, time_s = self._position(reading), context.times_of(reading)
            found = replace(found, position=position, sweep=sweep or None, time_s=time_s)
            self._check_position(reading, found)
            return self._filled(found, reading)
        except SetupError:
            raise
        except UselessFrame as error:
            return _refused(found, error)
        except OSError as error:
            hint = ELSEWHERE if isinstance(error, FileNotFoundError) else ""
            unread = UselessFrame(f"the frame cannot be read: {error}{hint}")
            return _refused(found, unread) if last_try else None
        except Exception as error:  # one odd frame must not end the night
            log.exception("Reducing event %s of run %s failed", found.seq_num, found.run)
            return _refused(found, UselessFrame(f"the reduction failed: {error!r}"))

    def _position(self, reading: Reading) -> dict[str, Any]:
        values = {name: context.position(reading, name, self.reduction.paths) for name in self._axes}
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
            arrives = name in found.requested and not found.sweep  # a ramp's readback trails it
            if miss and arrives and (why := miss(value, found.requested[name])):
                raise UselessFrame(why, Failure.DEVICE)
            if name not in found.position:
                raise UselessFrame(f"{name} reads no number", Failure.DEVICE)
            if miss and context.baseline(reading, name):
                after = _plain(reading.run.latest["baseline"].value(name))
                if miss(after, value):
                    why = f"{name} is only in the baseline, and went from {value} to {after}"
                    raise UselessFrame(why, Failure.DEVICE)

    def _filled(self, found: Measurement, reading: Reading) -> Measurement:
        offered, hinted = _offer(reading, self._axes)
        reduction = self.reduction.among(offered) if found.mode else self.reduction
        needs = self._outcomes, self._needs_pattern
        keys = pattern_keys(reduction, offered, hinted, reading.configuration(), *needs)
        outcomes = {
            name: float(np.mean(reading.value(name, self.reduction.paths))) for name in self._outcomes
        }
        for name, value in outcomes.items():
            if not math.isfinite(value):
                raise UselessFrame(f"{name} reads {value}")
        if not keys:
            return replace(found, outcomes=outcomes)
        earlier = self._series[found.mode].earlier
        patterns = self._detectors.patterns(reading, keys, not found.mode, earlier and earlier.shape)
        return replace(found, pattern=patterns.pop(keys[0]), others=patterns, outcomes=outcomes)

    def vet(self, found: Measurement, checkable: bool = False) -> Measurement:
        """Hold it against the frames that were remembered, and put it on their scale.

        `checkable` says that the agent can check the beam, if the frame leaves it in doubt.
        """
        series, others = self._series[found.mode], found.others
        if found.refusal and found.failure:
            return _refused(found, series.blame(UselessFrame(found.refusal, found.failure)))
        if not found.pattern:
            return found
        try:
            pattern = series.vet(found.pattern, found.position, checkable)
        except UselessFrame as error:
            return _refused(found, error)
        if self.reduction.monitor:  # which all detectors share, unlike an exposure
            others = {key: series.scaled(other) for key, other in others.items()}
        return replace(found, pattern=pattern, others=others)

    def vet_check(self, found: Measurement) -> Measurement:
        """For a check of the beam."""
        if not found.pattern:
            return self.vet(found)
        pattern = self._series[found.mode].scaled(found.pattern)
        try:
            self.beam(found.mode).check_bright(pattern, found.position)
        except UselessFrame as error:
            return _refused(found, error)
        return replace(found, pattern=pattern)

    def darks_before(self, found: Measurement, repeatable: bool = False) -> int:
        """How many of its mode's latest remembered frames it shows to be dark. `forget` those, and vet it."""
        series = self._series[found.mode]
        return series.beam.darks_before(series.scaled(found.pattern), repeatable) if found.pattern else 0

    def remember(
        self, pattern: Pattern, mode: str | None = None, position: Mapping[str, Any] | None = None
    ) -> bool:
        """Later frames are held against this one. True if it looked like a lost beam, and was excused."""
        self._series[mode].earlier = pattern
        return self.beam(mode).remember(pattern, position or {})

    def forget(self) -> None:
        self._series.clear()

    def excuse(self, mode: str | None = None, proved: bool = True) -> None:
        self.beam(mode).excuse(proved)

    def beam(self, mode: str | None) -> BeamWatch:
        return self._series[mode].beam


def _refused(found: Measurement, error: UselessFrame) -> Measurement:
    return found.refused(str(error), error.failure)


def _plain(value: Any) -> Any:
    """A label, or a float."""
    return str(value) if isinstance(value, str) else float(np.mean(np.asarray(value, float)))


def _offer(reading: Reading, axes: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """The detectors' data keys, and the hinted ones."""
    descriptor, others = reading.descriptor, set(axes)
    for device, keys in descriptor.get("object_keys", {}).items():
        if device in (reading.run.start.get("motors") or ()):
            others.update(keys)
    offered = {k: v for k, v in reading.data_keys.items() if k not in others and not k.startswith(PREFIX)}
    return offered, [key for hint in descriptor.get("hints", {}).values() for key in hint.get("fields", ())]
