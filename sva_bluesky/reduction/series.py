"""From a pattern to a measurement, live and from files: the monitor, the scale, the likeness and the beam."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median, mode
from typing import Any

import numpy as np

from ..config.reduction import Reduction
from ..errors import UselessFrame
from ..states import Failure
from .beam import ADVICE, BeamWatch, Position, alike
from .reducer import Pattern


def monitor_level(reduction: Reduction, reading: Any) -> float | None:
    """None if the reading is useless, and the options can do without it."""
    level = abs(float(np.mean(reading)))  # a diode's current may be negative
    if 0 < level < np.inf:
        return level
    if reduction.min_flux or reduction.normalise == "monitor":
        raise UselessFrame(f"no beam: {reduction.monitor} reads {level:g}", Failure.NO_BEAM)
    return None


def normalised(reduction: Reduction, pattern: Pattern, monitor: float | None, exposure: Any) -> Pattern:
    """The part that needs no other frame. With "auto" the dose is only noted, and `FrameSeries` scales it."""
    flux, dose = pattern.flux, None if reduction.normalise == "none" else monitor
    if flux == 0 and len(pattern.shape) > 1 and reduction.min_flux:
        raise UselessFrame("the frame is no brighter than its dark", Failure.BLANK)
    if reduction.by_exposure:
        dose = None if exposure is None else float(np.mean(exposure))
        if dose is not None and not 0 < dose < np.inf:
            raise UselessFrame(f"the exposure reads {dose:g} s")
    if reduction.normalise == "auto" or dose is None:
        return replace(pattern, flux=monitor or flux, dose=dose)
    return replace(pattern.times(1 / dose), flux=monitor or (flux and flux / dose))


class FrameSeries:
    """Holds each normalised pattern against the earlier ones of its mode."""

    def __init__(self, reduction: Reduction) -> None:
        self._reduction = reduction
        self.beam = BeamWatch(reduction)
        self.earlier: Pattern | None = None

    def vet(self, pattern: Pattern, position: Position, checkable: bool) -> Pattern:
        """The pattern on the earlier ones' scale, or UselessFrame."""
        self.beam.check(pattern := self.matched(pattern), position, checkable)
        return pattern

    def matched(self, pattern: Pattern) -> Pattern:
        if self.earlier and self.earlier.shape and pattern.shape:
            _check_alike(pattern, self.earlier)
        return self.scaled(pattern)

    def scaled(self, pattern: Pattern) -> Pattern:
        dose = self.earlier and self.earlier.dose
        if not (dose and pattern.dose) or (scale := dose / pattern.dose) == 1:
            return pattern
        flux = pattern.flux if self._reduction.monitor else pattern.flux and pattern.flux * scale
        return replace(pattern.times(scale), flux=flux, dose=dose)

    def blame(self, error: UselessFrame) -> UselessFrame:
        """An empty frame may mean a lost beam, unless the beam is known to be there."""
        if error.failure not in (Failure.BLANK, Failure.FAINT):
            return error
        if self._reduction.monitor or self.beam.proved or not self._reduction.min_flux:
            return UselessFrame(str(error))
        return UselessFrame(f"no beam: {error}{ADVICE}", Failure.BLANK)


def vet_all(reduction: Reduction, found: Sequence[Pattern | UselessFrame]) -> list[Pattern | UselessFrame]:
    """Files come in no certain order, so each is held against the one that is usual among them."""
    series, patterns = FrameSeries(reduction), [each for each in found if isinstance(each, Pattern)]
    if patterns:
        shape = mode(pattern.shape for pattern in patterns)
        usual = [pattern for pattern in patterns if pattern.shape == shape]
        least = reduction.min_flux * median(pattern.flux or 0 for pattern in usual)
        series.earlier = next((pattern for pattern in usual if (pattern.flux or 0) >= least), usual[0])
        ranked = sorted(usual, key=lambda pattern: series.scaled(pattern).flux or 0)
        series.beam.remember(series.scaled(ranked[(len(ranked) - 1) // 2]), {})

    def vetted(pattern: Pattern) -> Pattern | UselessFrame:
        try:
            pattern = series.matched(pattern)
        except UselessFrame as error:
            return error
        return series.beam.objection(pattern, {}, trusting=pattern.scatters is not False) or pattern

    results = [vetted(each) if isinstance(each, Pattern) else series.blame(each) for each in found]
    failures = [each.failure if isinstance(each, UselessFrame) else None for each in results]
    faint = [(n, p) for n, p in enumerate(found) if isinstance(p, Pattern) and failures[n] is Failure.FAINT]
    for pair in pairwise(faint):  # those with the same features are a faint part of the sample
        for n, pattern in pair if alike(pair[0][1], pair[1][1]) else ():
            results[n] = series.scaled(pattern)
    return results


def check_shape(shape: tuple[int, ...], earlier: tuple[int, ...]) -> None:
    if shape != earlier:
        raise UselessFrame(f"the frame's shape is {shape}, but the earlier ones were {earlier}")


def _check_alike(pattern: Pattern, earlier: Pattern) -> None:
    """Any of these changes would look like a transition."""
    check_shape(pattern.shape, earlier.shape)
    if earlier.dark and not pattern.dark:
        raise UselessFrame("the dark is missing, and the earlier frames had one")
    if pattern.dark and earlier.dark is False:
        raise UselessFrame("the frame has a dark, but the earlier ones had none (set dark to false)")
    if len(pattern.shape) > 1 and (pattern.abscissa is None) != (earlier.abscissa is None):
        raise UselessFrame("only some of the runs have a calibration (give one for all, as poni)")
    if pattern.abscissa is None and len(pattern.y) != len(earlier.y):
        raise UselessFrame(f"the pattern has {len(pattern.y)} bins, but the earlier ones {len(earlier.y)}")
