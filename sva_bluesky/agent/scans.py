"""A scan is a run of single numbers that is one pattern, such as absorption against energy."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..beamline.documents import MAX_OPEN, Reading
from ..beamline.runs.context import is_for_one_point
from ..beamline.runs.keys import END_S, ID, PREFIX, SCANNED, is_array
from ..config.reduction import MAX_BINS, Reduction
from ..errors import SetupError


def is_scan(reduction: Reduction, data_keys: Mapping[str, Any]) -> bool:
    """Whether the abscissa is a single number in each event."""
    key = reduction.abscissa
    return isinstance(key, str) and key in data_keys and not is_array(data_keys[key])


@dataclass
class Scan:
    first: Reading
    last: Reading
    rows: dict[int, dict[str, Any]] = field(default_factory=dict)  # by seq_num, which a rewind repeats

    def add(self, reading: Reading) -> None:
        self.last, data = reading, reading.event["data"]
        if len(self.rows) <= MAX_BINS:
            numbers = {key: data[key] for key in data if isinstance(data[key], int | float | np.number)}
            self.rows[reading.event["seq_num"]] = numbers

    def unfinished(self) -> str:
        """Why it is no whole pattern. `RE.stop()` ends a run with the status "success"."""
        start, stop, count = self.last.run.start, self.last.run.stop, len(self.rows)
        if count > MAX_BINS:
            return f"the scan has over {MAX_BINS:,} points, which is the limit"
        if not stop:
            return f"the scan has not ended, and has {count} points so far"
        if (status := stop.get("exit_status")) != "success":
            return f"the scan ended with the status {status!r} after {count} points"
        planned = start.get("num_points"), (stop.get("num_events") or {}).get(self.last.stream)
        due = max(max(self.rows), *(n if isinstance(n, int) else 0 for n in planned))
        return f"the scan has only {count} of its {due} points" if count < due else ""

    def as_reading(self) -> Reading:
        """One event, with an array in place of each number."""
        first, last, rows = self.first.event, self.last.event, [self.rows[n] for n in sorted(self.rows)]
        keys = {key for row in rows for key in row if not key.startswith(PREFIX)}
        data = first["data"] | {key: np.array([row.get(key, np.nan) for row in rows], float) for key in keys}
        data |= {key: last["data"][key] for key in (END_S,) if key in data}
        # A later event replaces an earlier one, so a whole copy from Tiled replaces one with gaps.
        time = self.last.run.start["time"] if (why := self.unfinished()) else last["time"]
        return replace(self.last, event={**first, "data": data, "seq_num": 1, "time": time}, unfinished=why)


class Scans:
    """Holds the events of each scan until its run has ended."""

    def __init__(self) -> None:
        self._open: dict[tuple[str, str], Scan] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"_open": {}}

    def add(self, reading: Reading) -> None:
        scan = self._open.get(key := reading.key[:2])
        if not scan or scan.last.run is not reading.run:  # a run may be heard twice
            scan = self._open[key] = Scan(reading, reading)
        scan.add(reading)

    def take(self, also_open: bool = False) -> list[Scan]:
        """Those that have ended."""
        lost = list(self._open)[:-MAX_OPEN]
        over = [key for key, scan in self._open.items() if also_open or scan.last.run.stopped or key in lost]
        return [self._open.pop(key) for key in over]


def scanned_keys(start: Mapping[str, Any]) -> list[str]:
    """What a start document says that its plan moves."""
    dimensions = (start.get("hints") or {}).get("dimensions", ())
    return [keys[0] for keys, _ in dimensions if keys and keys[0] != "time"] or list(
        start.get("motors") or ()
    )


def refuse_scan(reading: Reading, axes: Collection[str], live: bool) -> None:
    """For a pattern of one number. The points of a scan must not pass for measurements of the sample.

    A run may scan something that moves an axis, such as a heater's power. Past data show that afterwards.
    A `live` campaign cannot wait, so there a run must scan the device of an axis.
    """
    start, data = reading.run.start, reading.event["data"]
    latest = reading.run.latest.get(reading.stream, reading).event
    if ID in data:
        if moved := latest["data"].get(SCANNED):
            raise scan_error([moved])
        return
    others = [key for key in scanned_keys(start) if key not in axes]
    count = max(latest["seq_num"], n if isinstance(n := start.get("num_points"), int) else 0)
    if is_for_one_point(start):
        is_one = bool(others) or not (start.get("hints") or {}).get("dimensions")
    else:
        keys_of = reading.descriptor.get("object_keys", {})
        moved = {
            *scanned_keys(start),
            *(k for name in start.get("motors") or () for k in keys_of.get(name, ())),
        }
        is_one = bool(others) and not any(axis in (moved if live else reading.data_keys) for axis in axes)
    if is_one and count > 1:
        raise scan_error(others)


def scan_error(scanned: Iterable[str]) -> SetupError:
    keys = " or ".join(map(repr, sorted(scanned))) or "the data key of what it scans"
    return SetupError(
        "each run is a scan of single numbers at one position, and its points are no patterns. "
        f"To use the whole scan as one pattern, set abscissa to {keys}. "
        'pattern may then be a data key, or a formula such as "log(I0/It)"'
    )
