"""Seeds a campaign with measurements made before it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import SetupError, UserError
from ..reduction.reducer import Pattern
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings


def as_measurement(point: Mapping[str, Any], settings: Settings, number: int) -> Measurement:
    """From a point as `Campaign.ingest` takes it. Its "_label" stands for its run. It has no event."""
    names = [axis.name for axis in settings.axes]
    plain = {name: np.asarray(value).item() for name, value in point.items() if np.isscalar(value)}
    position = {name: plain[name] for name in names}
    outcomes = {k: v for k, v in plain.items() if k not in (*names, "pattern") and not k.startswith("_")}
    pattern = None
    if "pattern" in point:
        y, abscissa = np.atleast_1d(np.asarray(point["pattern"], float)), point.get("abscissa")
        pattern = Pattern(y, None if abscissa is None else np.asarray(abscissa, float), None, y.shape)
    source = str(point.get("_label", "prior")), number, "", 0.0, None
    return Measurement(*source, position, {}, point.get("_branch"), None, pattern, {}, outcomes)


def add_prior(journal: Journal, settings: Settings, points: Sequence[Mapping[str, Any]]) -> None:
    """All of them or, if one is bad, none. Those that an earlier sitting took are not taken again."""
    if not points:
        return
    settings.campaign().ingest(points)
    measurements = [as_measurement(point, settings, number) for number, point in enumerate(points, 1)]
    known = journal.measurements(every=True)
    taken = {(m.run, *m.position.values()) for m in known if not m.event}
    new = [m for m in measurements if (m.run, *m.position.values()) not in taken]
    if astray := next(filter(None, (settings.astray(m.position) for m in new)), None):
        raise UserError(f"prior: {astray}")
    if known and new:
        raise UserError(f"prior: {new[0].run} is new, but only a new campaign can be seeded")
    journal.add_measurements(new)


def regrid_prior(journal: Journal, first: Pattern) -> bool:
    """Put the earlier patterns on the abscissa of the first live one. False if they need no change."""
    moved = []
    for m in journal.measurements(every=True):
        if m.event or not m.pattern or (q := m.pattern.abscissa) is None or first.abscissa is None:
            continue
        if not np.array_equal(q, first.abscissa):
            order = np.argsort(q)
            y = np.interp(first.abscissa, q[order], m.pattern.y[order], left=np.nan, right=np.nan)
            if np.isnan(y).mean() > 0.5:
                raise SetupError(
                    f"prior: {m.run} runs from {q.min():g} to {q.max():g}, not half of the detector's "
                    f"{first.abscissa.min():g} to {first.abscissa.max():g}. The units may differ"
                )
            moved.append(replace(m, pattern=Pattern(y, first.abscissa, None, y.shape)))
    journal.add_measurements(moved)
    return bool(moved)
