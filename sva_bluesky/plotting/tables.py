"""A campaign's answer as tables of plain text, and what is known of each measurement."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..science import Axis, How, Transition
from ..science.results.findings import Findings, plus_minus
from ..science.results.phases import PRESENT, letter
from . import labels, samples
from .labels import Z, on_axis, rounded, within
from .maps import region_name

POINT = "Point"
REVERSES = {True: "yes", False: "no", None: "not tested"}


@dataclass(frozen=True)
class Table:
    title: str
    heads: list[str]
    rows: list[list[str]]
    is_detail: bool  # a small page may fold it away
    has_points: bool  # its first column holds the numbers of measurements


def tables(found: Findings, numbers: Sequence[int]) -> list[Table]:
    """`numbers` name the measurements. A column that is empty throughout is left out."""
    parts = [
        *_optimum(found, numbers),
        ("Transitions (95% intervals)", _transitions(found), False),
        ("Hysteresis (95% intervals)", _gaps(found), False),
        ("Regions", _regions(found), False),
        ("The highest scientific value", _highest(found, numbers), found.next is None),
        ("Measure next", _next(found), False),
        ("Boundaries", _boundaries(found), True),
        ("Phases, each at its purest point", _phases(found, numbers), True),
    ]
    made = []
    for title, rows, is_detail in parts:
        if heads := [head for head in (rows[0] if rows else ()) if any(row[head] for row in rows)]:
            cells = [[row[head] for head in heads] for row in rows]
            made.append(Table(title, [head.strip() for head in heads], cells, is_detail, heads[0] == POINT))
    return made


Rows = list[dict[str, str]]


def _head(axis: Axis) -> str:
    """The trailing space keeps an axis's column apart from one of ours with the same name."""
    return f"{labels.with_units(axis.name, axis.units)} "


def _at(axes: Sequence[Axis], position: np.ndarray) -> dict[str, str]:
    return {_head(axis): on_axis(axis, x) for axis, x in zip(axes, position, strict=True)}


def _lines(found: Findings) -> Mapping[Any, Findings]:
    """By sample: the findings on one axis."""
    return found.samples or {"": found}


def _optimum(found: Findings, numbers: Sequence[int]) -> list[tuple[str, Rows, bool]]:
    if not (best := found.optimum):
        return []
    rows = []
    for row, position in zip(best.rows, best.positions, strict=True):
        at = np.array([axis.number(position[axis.name]) for axis in found.axes])
        cells = {POINT: str(numbers[row]), **_at(found.axes, at)}
        for name, mean in best.mean.items():
            cells[f"{labels.outcome(found, name)}, model"] = plus_minus(mean[row], Z * best.sd[name][row])
            cells[f"{name}, measured"] = rounded(best.measured[name][row])
        rows.append(cells)
    what = "The Pareto set" if best.is_pareto else "The best point"
    return [(f"{what} to {' and '.join(map(str, best.objectives))} (95% intervals)", rows, False)]


def _transitions(found: Findings) -> Rows:
    at = "" if found.abscissa_label in labels.UNNAMED else f", at {found.abscissa_label}"
    return [
        {
            "Sample": str(sample),
            "Position": plus_minus(t.position, t.uncertainty, own.axes[0].units),
            "Direction": labels.way(own.axes[0], t.branch),
            "Kind": str(t.kind),
            "From 2% to 98%": _span(own.axes[0], t),
            "Reversible": REVERSES[t.reversible] * any(t.reversible is not None for t in found.transitions),
            "Median rate": _rate(own, t),
            f"Peaks{at}": _peaks(own, t),
        }
        for sample, own in _lines(found).items()
        for t in own.transitions
    ]


def _span(axis: Axis, t: Transition) -> str:
    """Of a step that is wider than its interval."""
    if t.start is None or t.finish is None or t.width <= 2 * t.uncertainty:
        return ""
    return f"{on_axis(axis, t.start, 3)} to {on_axis(axis, t.finish, 3)}"


def _peaks(found: Findings, t: Transition) -> str:
    groups = defaultdict[How, list[str]](list)
    for change in sorted(t.changes, key=lambda change: change.position):
        groups[change.how].append(within(float(np.ptp(found.abscissa)), change.position))
    return "; ".join(f"{how}: {', '.join(positions)}" for how, positions in groups.items())


def _rate(found: Findings, t: Transition) -> str:
    """Of the sweeps within a transition's interval or width, or else of the nearest."""
    if not found.sweeps:
        return ""
    rates = found.sweeps.rates
    own = rates < 0 if t.branch == "down" else rates > 0 if t.branch else rates != 0
    if not own.any():
        return ""
    apart = np.abs(found.x[own, 0] - t.position)
    near = np.abs(rates[own][apart <= max(t.uncertainty, t.width / 2, apart.min())])
    return f"{rounded(60 * float(np.median(near)), 2)} {labels.per_minute(found.axes[0])}"


def _gaps(found: Findings) -> Rows:
    rows = []
    for sample, own in _lines(found).items():
        axis = own.axes[0]
        for gap in own.gaps:
            ends = {
                labels.way(axis, way).capitalize(): f"{on_axis(axis, at, 3)} {axis.units}".strip()
                for way, at in (("up", gap.up), ("down", gap.down))
            }
            rows.append(
                {"Sample": str(sample), **ends, "Gap": plus_minus(gap.gap, gap.uncertainty, axis.units)}
            )
    return rows


def _extent(axes: Sequence[Axis], x: np.ndarray) -> dict[str, str]:
    return {_head(axis): labels.extent(axis, own) for axis, own in zip(axes, x.T, strict=True)}


def _regions(found: Findings) -> Rows:
    if not (regions := found.regions):
        return []
    members = {int(region): found.x[regions.labels == region] for region in np.unique(regions.labels)}
    return [
        {"Region": regions.name(region), "Points": str(len(x)), **_extent(found.axes, x)}
        for region, x in members.items()
    ]


def _boundaries(found: Findings) -> Rows:
    if not (regions := found.regions):
        return []
    rows = []
    for curve in regions.curves:
        halves = zip(found.axes, np.median(np.abs(curve.high - curve.low), axis=0) / 2, strict=True)
        ends = zip(found.axes, curve.points[0], curve.points[-1], strict=True)
        rows.append(
            {
                "Between": " | ".join(region_name(regions, region) for region in curve.between),
                "From one end to the other": ", ".join(
                    f"{axis.name} {on_axis(axis, first, 3)} to {on_axis(axis, last, 3)} {axis.units}".strip()
                    for axis, first, last in ends
                ),
                "95% band (median)": ", ".join(
                    f"{a.name} ± {rounded(half, 2)} {a.units}".strip() for a, half in halves
                ),
            }
        )
    return rows


def _phases(found: Findings, numbers: Sequence[int]) -> Rows:
    rows = []
    for label, own in _lines(found).items():
        which = samples.rows_of(found, label) if found.samples else np.arange(len(found.x))
        for k, shares in enumerate(own.phases.fractions.T if own.phases else ()):
            most = float(shares.max())
            extent = _extent(own.axes, own.x[shares >= min(0.5, most)])
            cells = {POINT: str(numbers[which[shares.argmax()]]), "Sample": str(label), "Phase": letter(k)}
            main = {f"Main phase at {head}": cell * (most >= 0.5) for head, cell in extent.items()}
            rows.append(cells | {"Fraction": f"{most:.2f}"} | main)
    return rows


def _highest(found: Findings, numbers: Sequence[int]) -> Rows:
    if found.optimum or not found.values.any():
        return []
    best = int(found.values.argmax())
    return [{POINT: str(numbers[best]), **_at(found.axes, found.x[best])}]


def _next(found: Findings) -> Rows:
    ahead = zip([] if found.next is None else found.next, found.reasons, strict=False)
    return [_at(found.axes, position) | {"Why": reason} for position, reason in ahead]


def facts(found: Findings) -> list[list[str]]:
    """For each measurement, besides its position."""
    if found.samples:
        return samples.merged(found, facts)
    axis, best = found.axes[0], found.optimum
    known: list[list[str]] = [[labels.way(axis, way)] if way else [] for way in found.directions()]
    for row, own in enumerate(known):
        if found.sweeps:
            own.append(f"{rounded(60 * found.sweeps.rates[row], 2)} {labels.per_minute(axis)}")
        if found.regions:
            own.append(f"region {found.regions.name(found.regions.labels[row])}")
        if found.phases:
            shares = enumerate(found.phases.fractions[row].tolist())
            own.append(", ".join(f"{share:.0%} {letter(k)}" for k, share in shares if share >= PRESENT / 2))
        if not best:
            own.append(f"value {found.values[row]:.2f}")
            continue
        for name, mean in best.mean.items():
            model = plus_minus(mean[row], Z * best.sd[name][row])
            own.append(
                f"{labels.outcome(found, name)}: measured {rounded(best.measured[name][row])}, model {model}"
            )
        own += ["in the Pareto set" if best.is_pareto else "the best point"] * (row in best.rows)
        own += ["breaks a constraint"] * (not best.feasible[row])
    return known
