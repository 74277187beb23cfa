"""Takes the entries of files through the steps that a live pattern takes."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from ..config.reduction import Reduction
from ..errors import UselessFrame, UserError
from ..readers.abscissae import TO_Q
from ..readers.entry import Entry
from ..reduction.reducer import Pattern
from ..reduction.series import monitor_level, normalised, vet_all

POWDERS = (".xy", ".xye", ".chi")


def normalise(found: dict[Path, list[Entry]], reduction: Reduction) -> None:
    """Normalise each entry or refuse it, as the live agent would."""
    if reduction.normalise == "exposure" and not reduction.exposure:
        raise UserError("to normalise files by their exposure, give its name as exposure")
    entries = [entry for own in found.values() for entry in own]
    groups = defaultdict[bool, list[tuple[Entry, Pattern | UselessFrame]]](list)
    for entry, flux in zip(entries, _fluxes(found), strict=True):
        # The counts of a frame and of a 1D file are not comparable, but their monitors are.
        groups[not (entry.shape or reduction.monitor)].append((entry, _normalised(entry, flux, reduction)))
    for group in groups.values():
        for (entry, _), vetted in zip(group, vet_all(reduction, [each for _, each in group]), strict=True):
            if isinstance(vetted, Pattern):
                entry.errors = vetted.errors
                entry.y, entry.flux = vetted.y, vetted.flux if entry.shape else None
            else:
                entry.refusal, entry.failure = str(vetted), vetted.failure


def _normalised(entry: Entry, flux: float | None, reduction: Reduction) -> Pattern | UselessFrame:
    """The monitor and the exposure were read like positions."""
    readings = {}
    for option, name in (("monitor", reduction.monitor), ("exposure", reduction.exposure)):
        if name:
            if name not in entry.position:
                raise UserError(f"{entry.label} has no reading of the {option}, {name}")
            readings[option] = entry.position.pop(name)
    try:
        monitor = monitor_level(reduction, readings["monitor"]) if reduction.monitor else None
        if entry.refusal:
            return UselessFrame(entry.refusal, entry.failure)
        pattern = Pattern(
            entry.y, entry.abscissa, flux, entry.shape, scatters=entry.scatters, errors=entry.errors
        )
        return normalised(reduction, pattern, monitor, readings.get("exposure"))
    except UselessFrame as error:
        return error


def _fluxes(found: dict[Path, list[Entry]]) -> list[float | None]:
    """A 1D pattern has one only if it is of scattered counts. A spectrum, F(Q) or G(r) may be near zero."""
    entries = [(path, entry) for path, own in found.items() for entry in own]
    means, sizes = {}, []
    for i, (path, entry) in enumerate(entries):
        known = entry.quantity in TO_Q if entry.quantity else path.suffix.lower() in POWDERS
        if known and not entry.shape and (y := entry.y[np.isfinite(entry.y)]).any():
            means[i] = float(y.mean())
            sizes.append(np.abs(y).mean())
    are_counts = means and np.median(list(means.values())) > 0.9 * np.median(sizes)
    return [means.get(i, entry.flux) if are_counts else entry.flux for i, (_, entry) in enumerate(entries)]
