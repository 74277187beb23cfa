"""The journal's SQLite file, and the steps that bring an older one up to date."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..errors import UserError

FIRST_FORMAT = 2
# The first step makes that format, and each later one the next. Never change one; add another.
STEPS = (
    """
    CREATE TABLE runs (uid TEXT PRIMARY KEY, whole INTEGER);
    CREATE TABLE stored (run TEXT, tiled TEXT, PRIMARY KEY (run, tiled));
    CREATE TABLE documents (run TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL);
    CREATE INDEX documents_by_run ON documents (run, name);
    CREATE TABLE suggestions (
        time REAL, beam_s REAL, id INTEGER, position TEXT, via TEXT, branch TEXT, reason TEXT,
        accepted INTEGER, verdict TEXT, outcome TEXT, detail TEXT, author TEXT, priority INTEGER,
        expires REAL, repeat INTEGER, mode TEXT, plan TEXT, key TEXT);
    CREATE INDEX suggestions_by_id ON suggestions (id);
    CREATE INDEX suggestions_by_key ON suggestions (key);
    CREATE TABLE measurements (
        row INTEGER PRIMARY KEY AUTOINCREMENT, run TEXT, seq_num INTEGER, event TEXT, time REAL, id INTEGER,
        position TEXT, requested TEXT, branch TEXT, refusal TEXT, stream TEXT, mode TEXT, excluded INTEGER,
        outcomes TEXT, pattern BLOB, others BLOB, UNIQUE (run, stream, seq_num));
    CREATE TABLE orders (time REAL, author TEXT, body TEXT, accepted INTEGER, verdict TEXT);
    CREATE TABLE state (name TEXT PRIMARY KEY, value TEXT);
    """,
    """
    ALTER TABLE measurements ADD failure TEXT;
    ALTER TABLE suggestions ADD failure TEXT;
    ALTER TABLE suggestions ADD insist INTEGER DEFAULT 0;
    ALTER TABLE suggestions ADD approved INTEGER DEFAULT 0;
    ALTER TABLE suggestions ADD tries INTEGER DEFAULT 0;
    UPDATE suggestions SET approved = outcome = 'approved';
    UPDATE suggestions SET failure = 'rejected' WHERE id IN (
        SELECT json_extract(body, '$.id') FROM orders WHERE accepted AND json_extract(body, '$.approve') = 0);
    """,
    """
    ALTER TABLE suggestions ADD sweep TEXT DEFAULT 'null';
    ALTER TABLE measurements ADD sweep TEXT DEFAULT 'null';
    ALTER TABLE measurements ADD time_s TEXT DEFAULT 'null';
    """,
)
FORMAT = FIRST_FORMAT + len(STEPS) - 1


class Database:
    """It keeps SQLite's rollback journal, since a write-ahead log is unsafe on a network disk."""

    def __init__(self, path: Path, read_only: bool = False) -> None:
        self._path, self._depth = path, 0
        self.broken = (
            ""  # why a write failed. What is in memory is then ahead of the file, so none may follow
        )
        # Even a reader must be able to roll back what a killed writer left.
        address = f"{path.absolute().as_uri()}?mode={'rw' if read_only else 'rwc'}"
        try:
            self._db = sqlite3.connect(address, uri=True, check_same_thread=False, timeout=30)
            [(version,)] = self._db.execute("PRAGMA user_version")
            if read_only and version < FORMAT:  # a reader leaves an older folder as it is
                stored, self._db = self._db, sqlite3.connect(":memory:", check_same_thread=False)
                stored.backup(self._db)
                stored.close()
            if steps := "".join(STEPS[max(0, version - FIRST_FORMAT + 1) :]):
                self._db.executescript(f"BEGIN; {steps} PRAGMA user_version={FORMAT}; COMMIT")
        except sqlite3.DatabaseError as error:
            raise UserError(f"{path} cannot be opened as a campaign's journal: {error}") from None
        self._db.execute(f"PRAGMA query_only={read_only}")
        self._db.row_factory = sqlite3.Row

    def close(self) -> None:
        self._db.close()

    def _rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        return self._db.execute(query, values).fetchall()

    def _write(self, statement: str, *values: Any) -> int:
        """Returns the number of rows changed."""
        with self.transaction():
            return self._db.execute(statement, values).rowcount

    def _insert(self, table: str, **columns: Any) -> None:
        names, marks = ", ".join(columns), ", ".join("?" * len(columns))
        self._write(f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks})", *columns.values())

    @contextmanager
    def transaction(self, commit: bool = True) -> Iterator[None]:
        """All of it or none, with one wait for the disk. Without `commit` it shares the next one's."""
        if self.broken:
            raise OSError(self.broken)
        self._depth += 1
        try:
            yield
            if commit and self._depth == 1:
                self._db.commit()
        except BaseException as error:
            self._db.rollback()
            if isinstance(error, sqlite3.OperationalError):
                advice = "Mend that, and the same command carries on"
                self.broken = f"{self._path} cannot be written: {error}. {advice}"
                raise OSError(self.broken) from None
            raise
        finally:
            self._depth -= 1
