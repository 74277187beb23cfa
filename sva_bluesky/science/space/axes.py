"""Checks of single values."""

import math
from numbers import Real
from typing import Any

from ...errors import UserError


def check_number(what: str, value: Any, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """Return `value` as a float, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UserError(f"{what} must be a finite number, not {value!r}")
    if float(value) < least or float(value) <= above:
        bound = f"at least {least:g}" if float(value) < least else f"above {above:g}"
        raise UserError(f"{what} must be {bound}, not {value}")
    return float(value)
