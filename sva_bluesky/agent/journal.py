"""Everything that a campaign saw and decided, in SQLite. Each entry is one transaction."""

import io
import json
import sqlite3
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgpack
import numpy as np

from ..adjudication import Proposal, Verdict
from ..patterns.reducer import Pattern

SCHEMA = """
CREATE TABLE IF NOT EXISTS runs (uid TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS stored (run TEXT, tiled TEXT, PRIMARY KEY (run, tiled));
CREATE TABLE IF NOT EXISTS documents (run TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS documents_by_run ON documents (run, name);
CREATE TABLE IF NOT EXISTS suggestions (
    time REAL, beam_s REAL, id INTEGER, position TEXT, via TEXT, branch TEXT, reason TEXT,
    accepted INTEGER, verdict TEXT, outcome TEXT, detail TEXT);
CREATE TABLE IF NOT EXISTS measurements (
    run TEXT, seq_num INTEGER, event TEXT, time REAL, id INTEGER, position TEXT, requested TEXT, branch TEXT,
    refusal TEXT, pattern BLOB, PRIMARY KEY (run, seq_num));
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value TEXT);
"""
SET = "INSERT OR REPLACE INTO state VALUES (?, ?)"
ARRAY = 1  # msgpack extension type: a .npy file


@dataclass(frozen=True)
class Measurement:
    """An event of the sample. It has either a pattern or the reason for its refusal."""

    run: str
    seq_num: int
    event: str
    time: float
    id: int | None  # of the suggestion that it answers
    position: dict[str, float]  # as read back
    requested: dict[str, float]
    branch: str | None
    refusal: str | None = None
    pattern: Pattern | None = None

    def as_point(self) -> dict[str, Any]:
        """What `Campaign.ingest` takes."""
        assert self.pattern
        pattern = {"pattern": self.pattern.y, "abscissa": self.pattern.abscissa}
        return {**self.position, **pattern, "_id": self.id, "_branch": self.branch}


class Journal:
    """For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, check_same_thread=False, timeout=30)
        self._db.row_factory = sqlite3.Row
        try:
            self._db.executescript(SCHEMA)
        except sqlite3.DatabaseError as error:
            self._db.close()
            raise ValueError(f"{path} is not a campaign's journal: {error}") from None

    def close(self) -> None:
        self._db.close()

    def add_document(self, run: str, name: str, doc: Mapping[str, Any]) -> None:
        self._db.execute("INSERT OR IGNORE INTO runs (uid) VALUES (?)", (run,))
        self._db.execute("INSERT INTO documents VALUES (?, ?, ?)", (run, name, _pack(doc)))
        if name not in ("datum", "stream_datum"):  # these share their event's wait for the disk
            self._db.commit()

    def documents(self, run: str) -> Iterator[tuple[str, dict[str, Any]]]:
        # Row by row, since an event may hold an image, and the caller may write in between.
        for (row,) in self._db.execute(
            "SELECT rowid FROM documents WHERE run=? ORDER BY 1", (run,)
        ).fetchall():
            name, body = self._db.execute("SELECT name, body FROM documents WHERE rowid=?", (row,)).fetchone()
            yield name, _unpack(body)

    def open_runs(self) -> list[str]:
        stops = "SELECT 1 FROM documents WHERE run = uid AND name = 'stop'"
        return [uid for (uid,) in self._db.execute(f"SELECT uid FROM runs WHERE NOT EXISTS ({stops})")]

    def runs_not_in(self, tiled: str) -> list[str]:
        query = "SELECT uid FROM runs WHERE uid NOT IN (SELECT run FROM stored WHERE tiled=?) ORDER BY rowid"
        return [uid for (uid,) in self._db.execute(query, (tiled,))]

    def mark_stored(self, run: str, tiled: str) -> None:
        with self._db:
            self._db.execute("INSERT INTO stored VALUES (?, ?)", (run, tiled))

    def add_suggestion(self, proposal: Proposal, verdict: Verdict, beam_s: float) -> None:
        where = _json(proposal.position), _json(list(proposal.via)), proposal.branch
        ruling = verdict.accepted, verdict.reason, "pending" if verdict.accepted else "dropped"
        values = time.time(), beam_s, proposal.id, *where, proposal.reason, *ruling
        with self._db:
            self._db.execute("INSERT INTO suggestions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)", values)
            self._db.execute(SET, ("beam_s", _json(beam_s)))

    def close_suggestion(self, id: int | None, outcome: str, detail: str | None = None) -> None:
        """The outcome is "measured", "failed" or "released". No id means all that are pending."""
        with self._db:
            self._close_suggestion(id, outcome, detail)

    def _close_suggestion(self, id: int | None, outcome: str, detail: str | None) -> None:
        update = "UPDATE suggestions SET outcome=?, detail=? WHERE outcome='pending' AND id=coalesce(?, id)"
        self._db.execute(update, (outcome, detail, id))

    def excuse(self, position: Mapping[str, float], detail: str) -> None:
        """The tries at this position that were put down to the beam were no failures after all."""
        update = "UPDATE suggestions SET outcome='released', detail=? WHERE position=? AND detail LIKE ?"
        with self._db:
            self._db.execute(update, (detail, _json(position), "no beam%"))

    def add_measurement(self, m: Measurement) -> None:
        pattern = _pack(vars(m.pattern)) if m.pattern else None
        values = m.run, m.seq_num, m.event, m.time, m.id, _json(m.position), _json(m.requested), m.branch
        with self._db:
            insert = "INSERT OR REPLACE INTO measurements VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
            self._db.execute(insert, (*values, m.refusal, pattern))
            if m.id is not None:
                self._close_suggestion(m.id, "failed" if m.refusal else "measured", m.refusal)

    def event_filed_as(self, run: str, seq_num: int) -> str | None:
        row = self._db.execute("SELECT event FROM measurements WHERE run=? AND seq_num=?", (run, seq_num))
        return next((uid for (uid,) in row), None)

    def measurements(self) -> list[Measurement]:
        """Those that were used, in the order taken."""
        found = []
        for row in self._db.execute("SELECT * FROM measurements WHERE refusal IS NULL ORDER BY rowid"):
            pattern = _unpack(row["pattern"])
            decoded = {name: json.loads(row[name]) for name in ("position", "requested")}
            decoded["pattern"] = Pattern(shape=tuple(pattern.pop("shape")), **pattern)
            found.append(Measurement(**dict(row) | decoded))
        return found

    def failures(self) -> list[str]:
        query = "SELECT detail FROM suggestions WHERE outcome = 'failed' ORDER BY rowid"
        return [detail for (detail,) in self._db.execute(query)]

    def get(self, name: str, default: Any = None) -> Any:
        row = self._db.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return json.loads(row[0]) if row else default

    def set(self, **values: Any) -> None:
        with self._db:
            rows = [(name, _json(value)) for name, value in values.items()]
            self._db.executemany(SET, rows)


def _json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def _pack(doc: Mapping[str, Any]) -> bytes:
    def plain(value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim and value.dtype.kind in "biuf":
            np.save(buffer := io.BytesIO(), value)
            return msgpack.ExtType(ARRAY, buffer.getvalue())
        if isinstance(value, np.ndarray | np.generic):
            return value.tolist()
        return dict(value) if isinstance(value, Mapping) else str(value)

    return msgpack.packb(doc, default=plain)


def _unpack(body: bytes) -> dict[str, Any]:
    return msgpack.unpackb(body, ext_hook=lambda _, data: np.load(io.BytesIO(data)), strict_map_key=False)
