"""What the user says of the abscissa and the axes, and the line that says what was read."""

import re
from collections.abc import Mapping
from datetime import datetime

from ..config.analysis import ReadConfig
from ..errors import UserError
from ..readers.abscissae import ANGLES, TO_Q, to_q
from ..readers.entry import CLOCK, KNOWN, Entry, Q, listed, name_abscissa, stated_quantity, titled, unit_in
from ..readers.header import RECIPROCAL

ZEROS = {"k": 0.0, "kelvin": 0.0, "c": 273.15, "celsius": 273.15, "℃": 273.15}  # in kelvin


def all_equal(good: list[Entry], names: list[str]) -> str | None:
    """Says so, if several patterns from files have one position."""
    first = good[0].position
    if len(good) > 1 and all(e.form and e.position[n] == first[n] for e in good for n in names):
        same = " and ".join(f"{name} is {first[name]}" for name in names)
        return f"{same} for all {len(good)} patterns. Check --names, --positions and --axes"
    return None


def count_from_start(good: list[Entry], names: list[str]) -> list[str]:
    """Timestamps become seconds from the first. Returns notes."""
    notes = []
    for name in (name for name in names if good[0].units.get(name) == CLOCK):
        start = min(entry.position[name] for entry in good)
        for entry in good:
            entry.position = entry.position | {name: entry.position[name] - start}
            entry.units = entry.units | {name: "s"}
        date = datetime.fromtimestamp(start)  # times of day alone have the year 2000
        notes.append(f"{name} is in seconds from {date:{'%Y-%m-%d ' * (date.year != 2000)}%H:%M:%S}.")
    return notes


def unify_units(good: list[Entry], names: list[str]) -> list[str]:
    """Temperatures take the unit of the first. Other units must agree. Returns notes."""
    notes = []
    for name in names:
        units = dict.fromkeys(unit for entry in good if (unit := entry.units.get(name)))
        if len(units) < 2:
            continue
        spelt = {unit: re.sub(r"deg(rees?)?|[° _]", "", unit.lower()) for unit in units}
        if not ZEROS.keys() >= set(spelt.values()):
            raise UserError(f"{name} is given in different units: {listed(units)}")
        first = next(iter(units))
        for entry in good:
            if not (unit := entry.units.get(name)):
                raise UserError(f"{name} is given in {listed(units)}, but in {entry.label} without a unit")
            shift = ZEROS[spelt[unit]] - ZEROS[spelt[first]]
            entry.position = entry.position | {name: round(entry.position[name] + shift, 9)}
            entry.units = entry.units | {name: first}
        notes.append(f"{name} is given in {listed(units)}, so all were turned into {first}.")
    return notes


def apply_names(good: list[Entry], names: list[str], options: ReadConfig) -> None:
    """`label` and `units` fill in what the data lack, and never overrule them."""
    units, label = dict(options.units) if isinstance(options.units, Mapping) else {}, options.label
    if unit := units.pop("", None):
        if label and not unit_in(label) and _suits(label, unit):
            label = titled(label, unit)
        elif RECIPROCAL.match(unit):
            label = titled("Q", unit)
        elif len(names) == 1:
            units[names[0]] = unit
        else:
            raise UserError(f'--units must say which axis is in {unit}, as in "{names[0]}={unit}"')
    for name, unit in units.items():
        if name not in names:
            raise UserError(f"--units names {name!r}, but the axes are {listed(names)}")
        for entry in good:
            if (own := entry.units.get(name)) and own.strip("°") != unit.strip("°"):
                raise UserError(
                    f"{entry.label} gives {name} in {own}, and --units does not convert it to {unit}"
                )
            entry.units = entry.units | {name: unit}
    if label:
        quantity = stated_quantity(label)[0] or label
        vague = [
            e for e in good if e.quantity not in KNOWN or (e.unit_assumed and e.quantity[0] == quantity[0])
        ]
        if not vague and any(entry.quantity != quantity for entry in good):
            other = next(entry for entry in good if entry.quantity != quantity)
            raise UserError(f"{other.label} says that it is against {other.quantity}, and not {quantity}")
        name_abscissa(vague, label)


def _suits(label: str, unit: str) -> bool:
    """Any unit suits an abscissa that is not known by name."""
    return not stated_quantity(label)[0] or not stated_quantity(titled(label, unit))[1]


def apply_wavelength(good: list[Entry], wavelength: float | None) -> list[str]:
    """Turns 2θ into Q. Returns notes."""
    if not wavelength:
        return []
    if angles := [entry for entry in good if entry.quantity in ANGLES]:
        for entry in angles:
            entry.wavelength = wavelength
        to_q(good if all(entry.quantity in TO_Q for entry in good) else angles)
        return [f"2θ was turned into {Q}, with a wavelength of {wavelength:g} Å."]
    if (first := good[0]).form and not first.shape and first.quantity not in KNOWN:
        raise UserError(
            f"--wavelength turns 2θ into Q, but {first.label} does not say that it is against 2θ. "
            'If it is, add --label "2theta (deg)"'
        )
    return [f"--wavelength had no effect, since the patterns are against {first.quantity or 'no angle'}."]


def summary(good: list[Entry], names: list[str]) -> str:
    """The format, the column, the abscissa with its unit, and the range of the positions."""
    forms, columns = (
        dict.fromkeys(filter(None, own)) for own in ([e.form for e in good], [e.column for e in good])
    )
    abscissae = {
        (e.quantity or "an abscissa without a name (--label)")
        + " (unit assumed)" * (e.unit_assumed and e.quantity not in ANGLES): None
        for e in good
    }
    column = f"column {listed(columns, 3)}" if columns and not good[0].shape else listed(columns, 3)
    parts = [f"{column or 'patterns'} against {listed(abscissae, 3)}"]
    for name in names:
        values = [entry.position[name] for entry in good]
        if any(isinstance(value, str) for value in values):
            parts.append(f"{name} {listed(dict.fromkeys(values), 3)}")
        else:
            span = f"{min(values):g}" + f" to {max(values):g}" * (min(values) < max(values))
            parts.append(f"{name} {span} {good[0].units.get(name) or ''}".rstrip())
    return f"Read{' as ' * bool(forms)}{listed(forms, 3)}: {'; '.join(parts)}."
