"""A campaign's answer as tables of plain text, and what is known of each measurement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..science import Axis, Transition
from ..science.results.findings import Findings, plus_minus
from ..science.results.phases import PRESENT, letter
from . import labels
from .labels import Z, rounded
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


def _at(axes: Sequence[Axis], position: np.ndarray) -> dict[str, str]:
    """The trailing space keeps an axis's column apart from one of ours with the same name."""
    return {
        f"{labels.with_units(axis.name, axis.units)} ": str(axis.value(x)) if axis.choices else rounded(x, 5)
        for axis, x in zip(axes, position, strict=True)
    }


def _lines(found: Findings) -> Mapping[str, Findings]:
    """By sample: the findings on one axis."""
    return {str(label): own for label, own in found.samples.items()} or {"": found}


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
    return [
        {
            "Sample": sample,
            "Position": plus_minus(t.position, t.uncertainty, own.axes[0].units),
            "Direction": labels.way(own.axes[0], t.branch),
            "Kind": str(t.kind),
            "From 2% to 98%": _span(t),
            "Reversible": REVERSES[t.reversible] * any(t.reversible is not None for t in found.transitions),
            "Median rate": _rate(own, t),
            f"Peaks, at {labels.abscissa(own)}": _peaks(t),
        }
        for sample, own in _lines(found).items()
        for t in own.transitions
    ]


def _span(t: Transition) -> str:
    """Of a step that is wider than its interval."""
    if t.start is None or t.finish is None or t.width <= 2 * t.uncertainty:
        return ""
    return f"{rounded(t.start)} to {rounded(t.finish)}"


def _peaks(t: Transition) -> str:
    groups = {c.how: sorted(own.position for own in t.changes if own.how is c.how) for c in t.changes}
    return "; ".join(f"{how}: {', '.join(map(rounded, positions))}" for how, positions in groups.items())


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
    return [
        {
            "Sample": sample,
            labels.way(own.axes[0], "up").capitalize(): f"{rounded(gap.up)} {own.axes[0].units}".strip(),
            labels.way(own.axes[0], "down").capitalize(): f"{rounded(gap.down)} {own.axes[0].units}".strip(),
            "Gap": plus_minus(gap.gap, gap.uncertainty, own.axes[0].units),
        }
        for sample, own in _lines(found).items()
        for gap in own.gaps
    ]


def _extent(axes: Sequence[Axis], x: np.ndarray) -> dict[str, str]:
    low, high = _at(axes, x.min(0)), _at(axes, x.max(0))
    return {head: " to ".join(dict.fromkeys([low[head], high[head]])) for head in low}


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
                "Between": " and ".join(region_name(regions, region) for region in curve.between),
                "From one end to the other": ", ".join(
                    f"{axis.name} {_on(axis, first)} to {_on(axis, last)} {axis.units}".strip()
                    for axis, first, last in ends
                ),
                "95% band (median)": ", ".join(
                    f"{a.name} ± {rounded(half, 2)} {a.units}".strip() for a, half in halves
                ),
            }
        )
    return rows


def _on(axis: Axis, value: float) -> str:
    """To a thousandth of the range."""
    return rounded(round(value, 3 - int(np.ceil(np.log10(axis.span)))), 6)


def _phases(found: Findings, numbers: Sequence[int]) -> Rows:
    if not found.phases:
        return []
    rows = []
    for k, shares in enumerate(found.phases.fractions.T):
        extent = _extent(found.axes, found.x[shares >= min(0.5, shares.max())])
        rows.append(
            {
                POINT: str(numbers[shares.argmax()]),
                "Phase": letter(k),
                "Fraction": f"{shares.max():.2f}",
            }
            | {f"Main phase at {head}": cell * bool(shares.max() >= 0.5) for head, cell in extent.items()}
        )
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
