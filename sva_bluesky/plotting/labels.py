"""The words that charts and tables share."""

import math
import re

import numpy as np

from ..science import Axis, Transition
from ..science.results.findings import Findings, plus_minus

ARROWS = {None: "", "up": " ↑", "down": " ↓"}
UNNAMED = {"abscissa": "Position in the pattern", "bin": "Bin"}  # by the labels that stand in for a name
Z = 1.96  # standard deviations in half of a 95% interval
SHORT = 10  # letters
SIGNAL = "Signal (arb. units)"


def with_units(name: str, units: str) -> str:
    return f"{name} ({units})" if units else name


def abscissa(found: Findings) -> str:
    return UNNAMED.get(found.abscissa_label, found.abscissa_label)


def outcome(found: Findings, name: str) -> str:
    """A peak's position and width have the units of the patterns' axis."""
    assert found.optimum
    feature = next((o.feature for o in found.optimum.objectives if o.name == name), None) or name
    if feature in ("peak_position", "peak_width") and name not in found.units:
        return with_units(name, "".join(re.findall(r" \((.*)\)$", found.abscissa_label)))
    return with_units(name, found.units.get(name, ""))


def way(axis: Axis, direction: str | None) -> str:
    if direction and axis.is_temperature:
        return "heating" if direction == "up" else "cooling"
    return f"on the way {direction}" if direction else ""


def placed(transition: Transition, axis: Axis) -> str:
    units = axis.units if len(axis.units) <= SHORT else ""  # the chart's side has them too
    return plus_minus(transition.position, transition.uncertainty, units) + ARROWS[transition.branch]


def per_minute(axis: Axis) -> str:
    return f"{axis.units or 1}/min"


def on_axis(axis: Axis, value: float, digits: int = 4) -> str:
    return str(axis.value(value)) if axis.choices else within(axis.span, value, digits)


def extent(axis: Axis, x: np.ndarray) -> str:
    if axis.choices:
        return ", ".join(on_axis(axis, number) for number in np.unique(x))
    return " to ".join(dict.fromkeys(on_axis(axis, end, 3) for end in (x.min(), x.max())))


def within(span: float, value: float, digits: int = 4) -> str:
    """With so many digits of a range, however far that lies from zero."""
    return f"{round(value, digits - round(math.log10(span))) + 0:.12g}"


def rounded(value: float, digits: int = 4) -> str:
    """Without an exponent, unless it is very large or small."""
    return f"{float(f'{value:.{digits}g}') + 0:.6g}"
