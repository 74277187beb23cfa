"""A campaign's status, log and raw frames, read once per change for all pages."""

import io
import json
import math
import secrets
import threading
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from ..agent.handle import AgentHandle, Status, stored_status
from ..beamline.documents import Listener, Reading
from ..science import Axis
from ..storage.folder import JOURNAL, SUMMARY, read_settings
from ..storage.journal import Journal
from ..storage.records import Decision, Measurement, unpack

MAX_PIXELS = 1024  # along a side of a frame's picture


@dataclass(frozen=True)
class LogEntry:
    """A measurement without its pattern."""

    row: int
    run: str
    stream: str
    seq_num: int
    time: float
    id: int | None  # of the suggestion that it answers
    position: dict[str, Any]
    outcomes: dict[str, float]
    mode: str | None
    refusal: str | None


class JournalReader(Journal):
    """The questions that only the dashboard asks of a journal."""

    def entries(self, after: int) -> list[LogEntry]:
        names = ", ".join(field.name for field in fields(LogEntry))
        rows = self._rows(f"SELECT {names} FROM measurements WHERE row > ? ORDER BY row", after)
        as_json = "position", "outcomes"
        return [LogEntry(**dict(row) | {name: json.loads(row[name]) for name in as_json}) for row in rows]

    def reading_of(self, m: Measurement) -> Reading | None:
        """Events may hold images, so it skips those that come too early to be this one."""
        listener = Listener()
        others = self._rows("SELECT rowid FROM documents WHERE run=? AND name != 'event' ORDER BY 1", m.run)
        events = self._rows("SELECT rowid FROM documents WHERE run=? AND name = 'event' ORDER BY 1", m.run)
        for (row,) in others + events[max(m.seq_num - 1, 0) :]:
            [(name, body)] = self._rows("SELECT name, body FROM documents WHERE rowid=?", row)
            if name != "stop":
                listener(name, unpack(body))
            for reading in listener.take():
                if reading.key == (m.run, m.stream, m.seq_num) and reading.event["time"] == m.time:
                    return reading
        return None


@dataclass(frozen=True)
class About:
    title: str
    folder: str
    axes: tuple[Axis, ...]
    abscissa_label: str
    read_only: bool
    ramps: bool  # whether a device moves during the exposures


@dataclass(frozen=True)
class Log:
    version: str  # as in the status
    measurements: list[LogEntry]
    excluded: list[int]  # rows
    replaced: list[int]  # rows whose event was measured again
    open: list[Decision]  # waiting, approved or pending
    decisions: list[Decision]
    orders: list[dict[str, Any]]  # the commands, by their name in the HTTP API


class CampaignReader:
    """For any threads. Without a handle it reads the folder alone, and never writes there."""

    def __init__(self, folder: Path, handle: AgentHandle | None = None) -> None:
        self.folder, self.handle = folder, handle
        self.lock = threading.RLock()  # held by whoever uses the journal
        self._frame_lock = threading.Lock()
        self._open()

    def _files(self) -> list[int]:
        """It changes when an analysis replaces the journal, and again when its last export is written."""
        return [
            (self.folder / JOURNAL).stat().st_ino,
            *(p.stat().st_mtime_ns for p in self.folder.glob(SUMMARY)),
        ]

    def _open(self) -> None:
        """Rows of two sessions have nothing to do with each other."""
        self.settings = read_settings(self.folder)
        self.journal = JournalReader(self.folder / JOURNAL, read_only=True)
        self.session, self._opened = secrets.token_hex(4), self._files()
        self._entries: dict[tuple[str, str, int], LogEntry] = {}
        self._logs: dict[int, Log] = {}  # by the number of decisions
        self._used: list[LogEntry] = []
        self._replaced: list[int] = []
        self._frame = 0, b""

    def close(self) -> None:
        with self.lock:
            self.journal.close()

    def about(self) -> About:
        with self.lock:
            title = self.journal.get("title") or self.folder.name
            label = self.journal.get("abscissa_label", "")
        axes = self.settings.axes
        ramps = axes[0].fly and not axes[0].is_time
        return About(title, str(self.folder), axes, label, self.handle is None, ramps)

    def version(self) -> str:
        with self.lock:
            with suppress(FileNotFoundError):  # a folder that was removed is shown as it was
                if self.handle is None and self._files() != self._opened:
                    replaced = self.journal
                    self._open()
                    replaced.close()
            return f"{self.session}-{self.journal.version()}"

    def status(self) -> Status:
        if self.handle:
            return self.handle.status()
        with self.lock:
            return stored_status(self.settings, self.journal)

    def log(self, last: int = 100) -> Log:
        with self.lock:
            version, journal = self.version(), self.journal
            if (known := self._logs.get(last)) and known.version == version:
                return known
            newest = next(reversed(self._entries.values())).row if self._entries else 0
            for entry in journal.entries(newest):
                if earlier := self._entries.pop(key := (entry.run, entry.stream, entry.seq_num), None):
                    self._replaced.append(earlier.row)
                self._entries[key] = entry
            entries, excluded = list(self._entries.values()), journal.excluded()
            self._used = [entry for entry in entries if not entry.refusal and entry.row not in excluded]
            recent = journal.decisions(only_open=True), journal.decisions(last), journal.orders(last)
            self._logs = {last: Log(version, entries, sorted(excluded), list(self._replaced), *recent)}
            return self._logs[last]

    def used(self) -> list[int]:
        return [entry.row for entry in self.in_use()]

    def in_use(self) -> list[LogEntry]:
        """The measurements that the campaign holds."""
        with self.lock:
            self.log(next(iter(self._logs), 100))
            return self._used

    def measurement(self, row: int) -> Measurement | None:
        with self.lock:
            return self.journal.measurement(row)

    def frame(self, m: Measurement) -> bytes:
        """A PNG, or nothing if the event has no image. Pages that follow the latest point share one."""
        with self._frame_lock:
            if self._frame[0] != m.row:
                with self.lock:
                    reading, path_map = self.journal.reading_of(m), self.journal.get("path_map") or {}
                self._frame = m.row, _frame_png(reading, path_map, self.folder) if reading else b""
            return self._frame[1]


def patterns_of(m: Measurement) -> dict[str, Any]:
    """By detector. The first has no name."""
    return {key: pattern for key, pattern in ({"": m.pattern} | m.others).items() if pattern}


def _frame_png(reading: Reading, path_map: dict[str, str], folder: Path) -> bytes:
    """On a logarithmic scale, with gaps left clear. Empty if the event has no image."""
    keys = reading.descriptor["data_keys"]
    images = [key for key, about in keys.items() if sum((n or 2) > 1 for n in about.get("shape") or ()) > 1]
    if not images or (frame := np.squeeze(reading.value(images[0], path_map, folder))).ndim < 2:
        return b""
    from matplotlib.image import imsave

    frame = frame.reshape(-1, *frame.shape[-2:])[0].astype(np.float32)  # the first of a stack
    frame[~(np.isfinite(frame) & (frame >= 0))] = np.nan
    step = math.ceil(max(frame.shape) / MAX_PIXELS)
    for side in (0, 1):  # the brightest of each block, so that no spot is lost
        frame = np.fmax.reduceat(frame, np.arange(0, frame.shape[side], step), side)
    lit = frame[frame > 0]
    low, high = np.log(np.quantile(lit, (0.02, 0.999))) if lit.size else (0, 1)
    shades = np.log(np.maximum(frame, math.exp(low)))
    png, quickly = io.BytesIO(), {"compress_level": 1}
    imsave(png, shades, low, max(high, low + 0.1), "viridis", "png", pil_kwargs=quickly)
    return png.getvalue()
