"""The questions that only the views ask of a journal."""

import json
from dataclasses import dataclass, fields
from typing import Any

from ..beamline.documents import Listener, Reading
from ..storage.journal import Journal
from ..storage.records import Measurement, unpack


@dataclass(frozen=True)
class Entry:
    """A measurement without its pattern."""

    row: int
    run: str
    stream: str
    seq_num: int
    time: float
    position: dict[str, Any]
    outcomes: dict[str, float]
    mode: str | None
    refusal: str | None


class Reader(Journal):
    def entries(self, after: int) -> list[Entry]:
        names = ", ".join(field.name for field in fields(Entry))
        rows = self._rows(f"SELECT {names} FROM measurements WHERE row > ? ORDER BY row", after)
        return [
            Entry(**dict(row) | {n: json.loads(row[n]) for n in ("position", "outcomes")}) for row in rows
        ]

    def reading_of(self, m: Measurement) -> Reading | None:
        """Events may hold images, so it skips those that come too early to be this one."""
        listener = Listener()
        others = self._rows("SELECT rowid FROM documents WHERE run=? AND name != 'event' ORDER BY 1", m.run)
        events = self._rows("SELECT rowid FROM documents WHERE run=? AND name = 'event' ORDER BY 1", m.run)
        for (row,) in others + events[max(m.seq_num - 1, 0) :]:
            for name, body in self._rows(
                "SELECT name, body FROM documents WHERE rowid=? AND name != 'stop'", row
            ):
                listener(name, unpack(body))
            for reading in listener.take():
                if reading.key == (m.run, m.stream, m.seq_num) and reading.event["time"] == m.time:
                    return reading
        return None
