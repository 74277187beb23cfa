"""A campaign's state and log, read once per change for all pages."""

import secrets
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..agent.handle import AgentHandle, Status, stored_status
from ..science import Axis
from ..storage.folder import JOURNAL, read_settings
from ..storage.records import Decision, Measurement
from .frame import frame_png
from .reader import Entry, Reader


@dataclass(frozen=True)
class About:
    title: str
    folder: str
    axes: tuple[Axis, ...]
    abscissa_label: str
    read_only: bool


@dataclass(frozen=True)
class Log:
    version: str  # as in the status
    measurements: list[Entry]
    excluded: list[int]  # rows
    replaced: list[int]  # rows whose event was measured again
    open: list[Decision]  # waiting, approved or pending
    decisions: list[Decision]
    orders: list[dict[str, Any]]


class Watch:
    """For any threads. Without a helm it reads the folder alone, and never writes there."""

    def __init__(self, folder: Path, handle: AgentHandle | None = None) -> None:
        self.folder, self.handle, self.settings = folder, handle, read_settings(folder)
        self.journal = Reader(folder / JOURNAL, read_only=True)
        self.reading = threading.RLock()  # held by whoever uses the journal
        self._session = secrets.token_hex(4)
        self._entries: dict[tuple[str, str, int], Entry] = {}
        self._logs: dict[int, Log] = {}  # by the number of decisions
        self._used: list[int] = []
        self._replaced: list[int] = []
        self._framing, self._frame = threading.Lock(), (0, b"")

    def close(self) -> None:
        with self.reading:
            self.journal.close()

    def about(self) -> About:
        with self.reading:
            title, label = (
                self.journal.get("title") or self.folder.name,
                self.journal.get("abscissa_label", ""),
            )
        return About(title, str(self.folder), self.settings.axes, label, self.handle is None)

    def version(self) -> str:
        with self.reading:
            return f"{self._session}-{self.journal.version()}"

    def status(self) -> Status:
        if self.handle:
            return self.handle.status()
        with self.reading:
            return stored_status(self.settings, self.journal)

    def log(self, last: int = 100) -> Log:
        with self.reading:
            version, journal = self.version(), self.journal
            if (known := self._logs.get(last)) and known.version == version:
                return known
            newest = next(reversed(self._entries.values())).row if self._entries else 0
            for entry in journal.entries(newest):
                if earlier := self._entries.pop(key := (entry.run, entry.stream, entry.seq_num), None):
                    self._replaced.append(earlier.row)
                self._entries[key] = entry
            entries, excluded = list(self._entries.values()), journal.excluded()
            self._used = [entry.row for entry in entries if not entry.refusal and entry.row not in excluded]
            words = journal.decisions(only_open=True), journal.decisions(last), journal.orders(last)
            self._logs = {last: Log(version, entries, sorted(excluded), list(self._replaced), *words)}
            return self._logs[last]

    def used(self) -> list[int]:
        """The rows that the campaign holds."""
        with self.reading:
            self.log(next(iter(self._logs), 100))
            return self._used

    def frame(self, m: Measurement) -> bytes:
        """A PNG, or nothing if the event has no image. Pages that follow the latest point share one."""
        with self._framing:
            if self._frame[0] != m.row:
                with self.reading:
                    reading, path_map = self.journal.reading_of(m), self.journal.get("path_map") or {}
                self._frame = m.row, frame_png(reading, path_map) if reading else b""
            return self._frame[1]
