"""What the views know of a campaign. Each thing is worked out once per change, for all pages."""

import secrets
import threading
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import orjson

from ..agent.findings import Findings
from ..agent.folder import JOURNAL, read_settings
from ..agent.helm import Helm, Status
from ..agent.loop import Agent
from ..agent.panel import standing
from ..agent.records import Decision
from ..science import Axis
from . import figures, screen
from .chart import Chart, grid
from .frame import Reader
from .stored import stored_findings

IDLE = ("paused", "review", "waiting", "waiting for beam", "halted", "ended")
REST = 40  # while the loop is busy, the wait between two scenes as a multiple of the cost of one


@dataclass(frozen=True)
class About:
    title: str
    folder: str
    axes: tuple[Axis, ...]
    abscissa_label: str
    read_only: bool


@dataclass(frozen=True)
class Entry:
    """A measurement without its pattern."""

    row: int
    run: str
    seq_num: int
    time: float
    position: dict[str, Any]
    outcomes: dict[str, float]
    mode: str | None
    refusal: str | None


@dataclass(frozen=True)
class Log:
    version: str  # as in the status
    measurements: list[Entry]
    excluded: list[int]  # rows
    replaced: list[int]  # rows whose event was measured again
    open: list[Decision]  # waiting, approved or pending
    decisions: list[Decision]
    orders: list[dict[str, Any]]


@dataclass(frozen=True)
class View:
    stamp: str
    rows: list[int]  # of the measurements that it shows
    values: list[float]
    headline: str
    answer: list[str]
    figures: list[dict[str, Any]]  # in Plotly's form
    columns: int = 1  # to lay them out in


@dataclass(frozen=True, eq=False)
class Scene:
    rows: list[int]
    found: Findings | None
    charts: list[Chart]

    @cached_property
    def view(self) -> View:
        stamp, found = secrets.token_hex(4), self.found
        if found is None:
            return View(stamp, [], [], "Nothing has been measured yet", [], [])
        words = figures.headline(found), found.lines()
        drawn = list(map(screen.figure, self.charts)), grid(self.charts)[1]
        return View(stamp, self.rows, found.values.tolist(), *words, *drawn)

    @cached_property
    def json(self) -> bytes:
        return orjson.dumps(self.view)


class Watch:
    """For any threads. Without a helm it reads the folder alone, and never writes there."""

    def __init__(self, folder: Path, helm: Helm | None = None) -> None:
        self.folder, self.helm, self.settings = folder, helm, read_settings(folder)
        self.journal = Reader(folder / JOURNAL, read_only=True)
        self.reading = threading.RLock()  # held by whoever uses the journal
        self._drawing, self._sitting = threading.Lock(), secrets.token_hex(4)
        self._entries: dict[tuple[str, str, int], Entry] = {}
        self._logs: dict[int, Log] = {}  # by the number of decisions
        self._used: list[int] = []
        self._replaced: list[int] = []
        self._scene: Scene | None = None
        self._drawn_at = self._cost_s = 0.0

    def close(self) -> None:
        with self.reading:
            self.journal.close()

    def about(self) -> About:
        with self.reading:
            title, label = (
                self.journal.get("title") or self.folder.name,
                self.journal.get("abscissa_label", ""),
            )
        return About(title, str(self.folder), self.settings.axes, label, self.helm is None)

    def version(self) -> str:
        with self.reading:
            return f"{self._sitting}-{self.journal.version()}"

    def status(self) -> Status:
        if self.helm:
            return self.helm.status()
        with self.reading:
            journal, options = self.journal, self.settings.options
            budget_s, num = (standing(journal, name, options.get(name)) for name in ("budget_s", "num"))
            ending, spent_s = journal.get("ending"), journal.get("beam_s", 0.0)
            state = ("ended", ending) if ending else ("halted", "it was interrupted")
            points = len(journal.runs_used())
            return Status(*state, None, "", {}, spent_s, budget_s, points, num, journal.get("ranges", {}))

    def log(self, last: int = 100) -> Log:
        with self.reading:
            version, journal = self.version(), self.journal
            if (known := self._logs.get(last)) and known.version == version:
                return known
            newest = next(reversed(self._entries.values())).row if self._entries else 0
            for m in journal.measurements(newest, every=True):
                if earlier := self._entries.pop(key := (m.run, m.stream, m.seq_num), None):
                    self._replaced.append(earlier.row)
                self._entries[key] = Entry(
                    m.row, m.run, m.seq_num, m.time, m.position, m.outcomes, m.mode, m.refusal
                )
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

    def scene(self, at_once: bool = False) -> Scene:
        """The latest. It lags behind the log for as long as a new one would hold the loop up."""
        if self._drawing.acquire(blocking=at_once or self._scene is None):
            try:
                if self._scene is None or ((at_once or self._rested()) and self._scene.rows != self.used()):
                    self._scene = self._draw()
            finally:
                self._drawing.release()
        assert self._scene
        return self._scene

    def _rested(self) -> bool:
        status = self.status()
        idle = status.state in IDLE or (status.until or 0) > time.time() + self._cost_s
        return time.monotonic() - self._drawn_at > self._cost_s * (1 if idle else REST)

    def _draw(self) -> Scene:
        if self.helm:
            rows, found, cost_s = self.helm.ask(self._find)
        else:
            with self.reading:
                rows, found, cost_s = self._find(None)
        began = time.thread_time()
        scene = Scene(rows, found, figures.charts(found) if found else [])
        self._cost_s, self._drawn_at = cost_s + time.thread_time() - began, time.monotonic()
        return scene

    def _find(self, agent: Agent | None) -> tuple[list[int], Findings | None, float]:
        """On the agent's thread, so that the journal and the campaign agree."""
        rows, began = self.used(), time.thread_time()
        if not rows:
            return rows, None, 0.0
        if agent:
            found = Findings.recorded(agent.campaign, self.journal)
        else:
            found = stored_findings(self.folder, self.settings, self.journal)
        return rows, found, time.thread_time() - began
