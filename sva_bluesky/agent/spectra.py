"""From the readings of a scan, or those that a formula uses, to spectra like a detector's own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import maximum_filter1d

from ..beamline.documents import Reading
from ..beamline.runs import context
from ..beamline.runs.keys import is_array
from ..config.reduction import Reduction
from ..errors import SetupError, UselessFrame
from ..reduction.reducer import Pattern
from ..states import Failure
from .formulas import Formula
from .scans import is_scan

NEAR = 5  # points. The beam goes within so many, while an edge or a longer dwell changes the counts slowly.
MAX_LACKING = 0.1  # of a spectrum's points


def as_spectra(reduction: Reduction, reading: Reading, keys: Sequence[str]) -> tuple[Reading, list[str]]:
    """A reading that holds each key's spectrum, less its dark. Also the keys that had a dark."""
    scan, paths = is_scan(reduction, reading.data_keys), reduction.paths
    formulas = [Formula.of(key, reading.data_keys) for key in keys if scan or key not in reading.data_keys]
    data, about, darkened = dict(reading.event["data"]), dict(reading.data_keys), set[str]()

    def values(key: str) -> np.ndarray:
        if scan and is_array(reading.data_keys[key]):
            raise SetupError(f"a scan's events must hold {key} as a single number, not as an array or a file")
        found = np.atleast_1d(np.squeeze(np.asarray(reading.value(key, paths), float)))
        if reduction.dark is True and (dark := context.dark(reading, key, reduction.exposure, False)):
            darkened.add(key)
            return found - np.squeeze(dark.value(key, paths))
        return found

    monitor = [values(reduction.monitor)] if reduction.monitor else []
    for formula in formulas:
        inputs = {key: values(key) for key in formula.inputs}
        if len(sizes := {v.size for v in inputs.values()} - {1}) > 1:
            raise SetupError(f"pattern={formula.text!r} uses readings of unlike lengths: {sorted(sizes)}")
        y = formula(inputs)
        _require_beam(reduction, formula, y, monitor or list(inputs.values()) * formula.is_ratio())
        if formula.is_plain and monitor and reduction.normalise in ("auto", "monitor"):
            with np.errstate(all="ignore"):
                y = y * monitor[0].mean() / monitor[0]  # the mean is divided out as for any pattern
        data[formula.text], about[formula.text] = y, {"dtype": "array", "shape": []}
    if scan:
        abscissa = str(reduction.abscissa)
        data |= _ordered(abscissa, {key: data[key] for key in (abscissa, *keys)})
    darks = tuple(
        replace(dark, descriptor=_without(dark, {f.text for f in formulas})) for dark in reading.darks
    )
    descriptor, event = {**reading.descriptor, "data_keys": about}, {**reading.event, "data": data}
    with_dark = [formula.text for formula in formulas if darkened.intersection(formula.inputs)]
    return replace(reading, descriptor=descriptor, event=event, darks=darks), with_dark


def _without(dark: Reading, keys: set[str]) -> dict[str, object]:
    return {**dark.descriptor, "data_keys": {k: v for k, v in dark.data_keys.items() if k not in keys}}


def _require_beam(reduction: Reduction, formula: Formula, y: np.ndarray, beams: list[np.ndarray]) -> None:
    """A ratio hides a lost beam, which shows as a sudden fall of all of `beams` together."""
    if not reduction.min_flux:
        return
    levels = [np.nan_to_num(np.abs(beam)) for beam in beams]
    faint = [level <= reduction.min_flux * maximum_filter1d(level, NEAR) for level in levels]
    if faint and np.all(np.broadcast_arrays(*faint), axis=0).any():
        names = reduction.monitor or " and ".join(formula.inputs)
        raise UselessFrame(f"no beam during the measurement, as {names} showed", Failure.NO_BEAM)
    if MAX_LACKING < (share := np.mean(~np.isfinite(y))) < 1:
        raise UselessFrame(f"{formula.text} has no value at {share:.0%} of its points", Failure.BLANK)


def _ordered(abscissa: str, columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """By rising abscissa. Points at one abscissa are averaged."""
    known = np.isfinite(columns[abscissa])
    distinct, places, counts = np.unique(columns[abscissa][known], return_inverse=True, return_counts=True)
    if len(distinct) < 2:
        raise SetupError(f"abscissa={abscissa!r} does not change during the scan")
    means = {key: np.bincount(places, column[known]) / counts for key, column in columns.items()}
    return means | {abscissa: distinct}


def on_abscissa_of(earlier: Pattern | None, pattern: Pattern) -> Pattern:
    """No two scans stop at quite the same energies. Nothing is made up beyond a step from a scan's ends."""
    y, own, onto = pattern.y, pattern.abscissa, earlier.abscissa if earlier else None
    if own is None or onto is None:
        return replace(pattern, shape=y.shape)
    order = np.argsort(own)
    own, y = own[order], y[order]
    covered = (onto >= 2 * own[0] - own[1]) & (onto <= 2 * own[-1] - own[-2])
    if np.mean(~covered) > MAX_LACKING:
        ranges = [f"from {q.min():g} to {q.max():g}" for q in (own, onto)]
        raise UselessFrame("the scan runs {}, but the earlier ones {}".format(*ranges))
    y = np.where(covered, np.interp(onto, own, y), np.nan)
    return replace(pattern, y=y, abscissa=onto, errors=None, shape=y.shape)
