"""The time that axes need to move, as their options say. Both the strategies and the plans count on it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .axis import Axis

TRAILING_S = 30.0  # by which a controller's readback may be behind its ramp


def slowest_s(moves: np.ndarray, up_s: Any, down_s: Any, settle_s: Any) -> np.ndarray:
    """Axes move together, so the slowest sets the time. `up_s` and `down_s` are per unit of a move."""
    return (np.maximum(moves * up_s, -moves * down_s) + settle_s * (moves != 0)).max(-1)


def move_s(axes: Sequence[Axis], moves: np.ndarray) -> np.ndarray:
    """The seconds of travel and settling for each of the (..., d) displacements, in the axes' units."""
    return slowest_s(moves, *np.transpose([(a.travel_s(0, 1), a.travel_s(1, 0), a.settle_s) for a in axes]))


def travel_s(axes: Sequence[Axis], stops: Iterable[Mapping[str, Any]]) -> float:
    """The seconds of travel and settling from the first stop through the others, each {axis: position}.

    A stop need name only the axes that it moves. From an unknown position, only the settling counts.
    """
    at, *later = stops
    total = 0.0
    for stop in later:
        moves = [_displacement(a, at.get(a.name), stop[a.name]) if a.name in stop else 0 for a in axes]
        total, at = total + float(move_s(axes, np.array(moves))), {**at, **stop}
    return total


def _displacement(axis: Axis, start: Any, end: Any) -> float:
    if start not in axis.choices if axis.choices else start is None or not np.isfinite(start):
        return float(np.finfo(float).tiny)
    return axis.number(end) - axis.number(start)
