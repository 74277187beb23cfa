"""Patterns from different files, put on one abscissa."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..errors import UserError
from .entry import D_NM, KNOWN, Q_NM, RADIANS, TWO_THETA, D, Entry, Q, listed

LEAST_SHARED = 0.5  # of the usual range
MAX_LACKING = 0.05  # of the usual range. A few patterns that lack more must not narrow all the others
FEW = 0.2
ANGLES = (TWO_THETA, RADIANS)
TO_Q: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    Q: lambda q, _: q,
    Q_NM: lambda q, _: q / 10,
    D: lambda d, _: 2 * np.pi / d,
    D_NM: lambda d, _: 0.2 * np.pi / d,
    TWO_THETA: lambda angle, wavelength: 4 * np.pi * np.sin(np.radians(angle) / 2) / wavelength,
    RADIANS: lambda angle, wavelength: 4 * np.pi * np.sin(angle / 2) / wavelength,
}


def align(entries: Sequence[Entry]) -> list[str]:
    """Change the entries in place, unless they agree. A few that are cut short are refused. Returns notes."""
    notes, kinds = [], {entry.quantity: entry for entry in entries}
    model = max(kinds.values(), key=lambda entry: (entry.quantity in KNOWN, bool(entry.quantity)))
    if vague := [e for e in entries if e.quantity not in KNOWN and e.quantity != model.quantity]:
        # One that does not say what it is could be 2θ among Q, unless it covers the same range.
        if odd := [entry for entry in vague if not _same_range(entry, model) or len(KNOWN & {*kinds}) > 1]:
            raise UserError(
                f"{model.label} is against {model.quantity}, but {odd[0].label} is against "
                f"{odd[0].quantity or 'something that it does not name'}. Name that with --label"
            )
        notes.append(
            f"Taken to be against {model.quantity}, like the rest: {listed(e.label for e in vague)}."
        )
        for entry in vague:
            entry.quantity = model.quantity
    known = {name: entry for name, entry in kinds.items() if name in KNOWN}
    angles = {f"{e.wavelength:.4g}" for e in entries if e.wavelength and e.quantity in ANGLES}
    if len(known) > 1 or len(angles) > 1:
        if not set(known) <= set(TO_Q):
            unlike = listed(f"{entry.label} is against {name}" for name, entry in known.items())
            raise UserError(f"these cannot be compared: {unlike}")
        notes.append(f"The abscissae differ in kind or wavelength, so all were turned into {Q}.")
        to_q(entries)
    return notes + _regrid(entries)


def _same_range(entry: Entry, other: Entry) -> bool:
    if entry.abscissa is None or other.abscissa is None:
        return True
    ends = np.sort([entry.abscissa[[0, -1]], other.abscissa[[0, -1]]])
    return bool(np.abs(ends[0] - ends[1]).max() <= MAX_LACKING * np.ptp(ends))


def gives_q(entry: Entry) -> bool:
    return entry.quantity in TO_Q and bool(entry.wavelength or entry.quantity not in ANGLES)


def to_q(entries: Sequence[Entry]) -> None:
    """Entries that share an abscissa go on sharing one."""
    before: tuple[Any, ...] = (None, None, None)
    for entry in entries:
        if not gives_q(entry) or entry.abscissa is None:
            lack = "no wavelength: give --wavelength" if entry.quantity else "no name for its first column"
            raise UserError(f"{entry.label} must be put against Q, to match the others, but has {lack}")
        if entry.abscissa is not before[0] or (entry.quantity, entry.wavelength) != before[1:]:
            before = entry.abscissa, entry.quantity, entry.wavelength
            q = TO_Q[entry.quantity](entry.abscissa, entry.wavelength or 0)
        entry.abscissa, entry.quantity = q, Q


def _regrid(entries: Sequence[Entry]) -> list[str]:
    """Onto the abscissa of the median step, over the range that all share. Nothing is extrapolated."""
    first = entries[0]
    if odd := [e for e in entries if (e.abscissa is None) != (first.abscissa is None)]:
        raise UserError(f"only one of {first.label} and {odd[0].label} has an abscissa")
    if first.abscissa is None:
        if odd := [e for e in entries if len(e.y) != len(first.y)]:
            raise UserError(f"{first.label} has {len(first.y)} bins, but {odd[0].label} {len(odd[0].y)}")
        return []
    grids = [np.asarray(entry.abscissa) for entry in entries]
    if all(_same(grid, first.abscissa) for grid in grids):
        for entry in entries:
            entry.abscissa = first.abscissa
        return []
    lows, highs = np.sort([grid[[0, -1]] for grid in grids]).T
    low, high = np.median(lows), np.median(highs)
    short = np.maximum(lows - low, 0) + np.maximum(high - highs, 0) > MAX_LACKING * (high - low)
    if 0 < short.mean() <= FEW:
        for i in map(int, np.flatnonzero(short)):
            span = f"{lows[i]:g} to {highs[i]:g}"
            entries[i].refusal = f"it runs from {span}, but most from {low:g} to {high:g}"
        return _regrid([entry for entry in entries if not entry.refusal])
    steps = (highs - lows) / [max(len(grid) - 1, 1) for grid in grids]
    model = np.sort(grids[np.argsort(steps, kind="stable")[(len(grids) - 1) // 2]])
    slack = 1e-3 * np.median(steps)
    common = model[(model >= lows.max() - slack) & (model <= highs.min() + slack)]
    narrowest = dict.fromkeys(entries[i].label for i in (lows.argmax(), highs.argmin()))
    if len(common) < 2 or np.ptp(common) < LEAST_SHARED * np.median(highs - lows):
        middle = np.abs(lows - low) + np.abs(highs - high)
        ranges = [
            f"{entries[i].label} runs from {lows[i]:g} to {highs[i]:g}" for i in np.argsort(middle)[[-1, 0]]
        ]
        raise UserError(f"the patterns share too little of their abscissa: {', but '.join(ranges)}")
    for entry, grid in zip(entries, grids, strict=True):
        way = 1 if grid[0] < grid[-1] else -1
        if entry.errors is not None:
            entry.errors = np.interp(common, grid[::way], entry.errors[::way])
        entry.y, entry.abscissa = np.interp(common, grid[::way], entry.y[::way]), common
    return [
        f"The abscissae differ, so the patterns were interpolated onto {len(common)} bins from {common[0]:g} "
        f"to {common[-1]:g}, the range set by {' and '.join(narrowest)}."
    ]


def _same(grid: np.ndarray, other: np.ndarray) -> bool:
    """But for the digits with which they were written."""
    if grid is other or grid.shape != other.shape:
        return grid is other
    return bool(np.abs(grid - other).max() <= 0.01 * np.ptp(other) / len(other))
