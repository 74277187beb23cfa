"""Positions from a log, interpolated at the time of each file."""

from datetime import datetime
from pathlib import Path

import numpy as np

from ..errors import UserError
from ..readers.entry import Entry, listed

Times = dict[Path, list[float]]
EPOCH = 1e8  # smaller times are elapsed ones, and not seconds since 1970


def own_times(found: dict[Path, list[Entry]], or_changed: bool) -> tuple[Times, str]:
    """Those that all files state or else, if allowed, those of their last change. Also which they are."""
    if all(entry.time or entry.refusal for entries in found.values() for entry in entries):
        return {path: [e.time or np.nan for e in own] for path, own in found.items()}, "that the files state"
    if or_changed and all(len(entries) == 1 for entries in found.values()):
        return {path: [path.stat().st_mtime] for path in found}, "when the files were last changed"
    return {}, ""


def covered(clock: np.ndarray, times: Times) -> list[Path]:
    low, high = clock.min(), clock.max()
    return [path for path, own in times.items() if not any(time < low or time > high for time in own)]


def interpolated(
    log: list[Entry], clock: np.ndarray, times: Times, whose: str, notes: list[str]
) -> dict[Path, list[Entry]]:
    if not (paths := covered(clock, times)):
        every = np.concatenate(list(times.values()))
        zone = ". A time without a time zone counts as this computer's time" if clock.max() > EPOCH else ""
        raise UserError(f"it runs {_period(clock)}, but the times {whose} run {_period(every)}{zone}")
    notes.append(f"The positions are those of the log at the times {whose}.")
    if strays := sorted(path.name for path in times.keys() - paths):
        notes.append(f"Left out, since the log runs only {_period(clock)}: {listed(strays)}.")
    order = np.argsort(clock, kind="stable")
    clock, columns = (
        clock[order],
        {a: np.array([row.position[a] for row in log])[order] for a in log[0].position},
    )

    def row(time: float) -> Entry:
        position = {axis: float(np.interp(time, clock, values)) for axis, values in columns.items()}
        return Entry(position=position, units=log[0].units, time=time if time > EPOCH else None)

    return {path: list(map(row, times[path])) for path in paths}


def _period(times: np.ndarray) -> str:
    first, last = (
        f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}" if time > EPOCH else f"{time:g}"
        for time in (np.nanmin(times), np.nanmax(times))
    )
    return f"from {first} to {last}"
