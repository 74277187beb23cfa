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
from ..beamline.runs.keys import ID, PREFIX, SCANNED, is_array
from ..config.reduction import Reduction
from ..errors import SetupError, UselessFrame
from ..reduction.beam import BeamWatch
from ..reduction.reducer import Pattern
from ..reduction.series import FrameSeries
from ..states import Failure
from ..storage.records import Measurement
from .detectors import Detectors, pattern_keys
from .formulas import Formula, why_lacking, with_formulas
from .scans import Scans, is_scan, refuse_scan
from .spectra import as_spectra, on_abscissa_of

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
        self._detectors, self._scans = Detectors(reduction), Scans()
        self.ignored = ""  # why the latest run that gave no reading was passed over
        self.abscissa_label = ""  # if a reading gives the abscissa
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

    def select(self, readings: Iterable[Reading], final: bool = False) -> list[Reading]:
        """Those that it wants. A scan gives one reading, once it has ended or nothing more will come."""
        found = []
        for reading in filter(self.wants, readings):
            if why := _lacking(self.reduction, reading):
                self.ignored = why
                continue
            if isinstance(key := self.reduction.abscissa, str):
                units = reading.data_keys.get(key, {}).get("units")
                self.abscissa_label = f"{key} ({units})" if units else key
            if is_scan(self.reduction, reading.data_keys):
                self._scans.add(reading)
            else:
                found.append(reading)
        for scan in self._scans.take(final):
            if len(scan.rows) > 1 or scan.unfinished():
                found.append(scan.as_reading())
            else:
                self.ignored = f"abscissa={key!r} is a single number, and the run has only one event"
        return found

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
        if reading.unfinished:  # whoever ran the plan knows whether that was a failure
            return _refused(replace(found, id=None), UselessFrame(reading.unfinished))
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
            arrives &= context.limit_of(reading, name) is None  # a sensor may not be able to get there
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
        offered, hinted = _offer(reading, self._axes, self.reduction.patterns)
        offered, scan = (
            with_formulas(self.reduction.patterns, offered),
            is_scan(self.reduction, reading.data_keys),
        )
        reduction = self.reduction.among(offered) if found.mode else self.reduction
        needs = self._outcomes, self._needs_pattern
        settings = [*reading.configuration(), *[str(reduction.abscissa)] * scan]
        keys = pattern_keys(reduction, offered, hinted, settings, *needs)
        outcomes = {
            name: float(np.mean(reading.value(name, self.reduction.paths))) for name in self._outcomes
        }
        for name, value in outcomes.items():
            if not math.isfinite(value):
                raise UselessFrame(f"{name} reads {value}")
        if not keys:
            return replace(found, outcomes=outcomes)
        if not (scan or is_array(offered[keys[0]])):
            refuse_scan(reading, self._axes, live=any(self._axes.values()))
        formulas, with_dark = [key for key in keys if key not in reading.data_keys], list[str]()
        if scan or formulas:
            reading, with_dark = as_spectra(self.reduction, reading, keys)
        earlier = None if scan else self._series[found.mode].earlier
        patterns = self._detectors.patterns(reading, keys, not found.mode, earlier and earlier.shape)
        for key, pattern in patterns.items():  # a formula says by itself what it is divided by
            dose, dark = None if key in formulas else pattern.dose, pattern.dark or key in with_dark
            patterns[key] = replace(pattern, dose=dose, dark=dark, shape=() if scan else pattern.shape)
        return replace(found, pattern=patterns.pop(keys[0]), others=patterns, outcomes=outcomes)

    def vet(self, found: Measurement, checkable: bool = False) -> Measurement:
        """Hold it against the frames that were remembered, and put it on their scale.

        `checkable` says that the agent can check the beam, if the frame leaves it in doubt.
        """
        found = self._aligned(found)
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

    def _aligned(self, found: Measurement) -> Measurement:
        """A scan, whose pattern has no shape yet, on the abscissa of the earlier ones."""
        if not found.pattern or found.pattern.shape:
            return found
        try:
            pattern = on_abscissa_of(self._series[found.mode].earlier, found.pattern)
            others = {key: on_abscissa_of(pattern, other) for key, other in found.others.items()}
        except UselessFrame as error:
            return _refused(found, error)
        return replace(found, pattern=pattern, others=others)

    def vet_check(self, found: Measurement) -> Measurement:
        """For a check of the beam."""
        found = self._aligned(found)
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


def _lacking(reduction: Reduction, reading: Reading) -> str | None:
    """A beamline's plan may make other runs too, such as a picture of the sample or an alignment."""
    keys, abscissa, asked = reading.data_keys, reduction.abscissa, context.proposal_of(reading)
    if (asked and asked.mode) or not (
        context.is_for_one_point(reading.run.start) or isinstance(abscissa, str)
    ):
        return None  # a mode may lack the detectors of the others
    if isinstance(abscissa, str) and abscissa not in keys and abscissa not in reading.configuration():
        return f"abscissa={abscissa!r} is not among the detectors' readings: {', '.join(sorted(keys))}"
    return why_lacking(reduction.patterns, keys)


def _refused(found: Measurement, error: UselessFrame) -> Measurement:
    return found.refused(str(error), error.failure)


def _plain(value: Any) -> Any:
    """A label, or a float."""
    return str(value) if isinstance(value, str) else float(np.mean(np.asarray(value, float)))


def _offer(reading: Reading, axes: Iterable[str], named: Iterable[str]) -> tuple[dict[str, Any], list[str]]:
    """The detectors' data keys with those that the `named` patterns use, and the hinted ones."""
    descriptor, start, others = reading.descriptor, reading.run.start, set(axes)
    for device, keys in descriptor.get("object_keys", {}).items():
        added = SCANNED in reading.data_keys and device not in start.get("detectors", ())
        if device in (start.get("motors") or ()) or (added and not others.isdisjoint(keys)):
            others.update(keys)
    others -= {key for text in named for key in Formula.of(text, reading.data_keys).inputs}
    offered = {k: v for k, v in reading.data_keys.items() if k not in others and not k.startswith(PREFIX)}
    return offered, [key for hint in descriptor.get("hints", {}).values() for key in hint.get("fields", ())]
