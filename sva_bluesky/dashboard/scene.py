"""A campaign's answer and charts, worked out once per change for all pages, and paced to spare the loop."""

import logging
import secrets
import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from ..plotting import plotly_backend, summary
from ..plotting.chart import Chart, grid
from ..science.results.findings import Findings
from .stored import stored_findings
from .watch import Watch

log = logging.getLogger(__name__)
IDLE = ("paused", "review", "waiting", "waiting for beam", "halted", "ended")
REST = 40  # while the loop is busy, the wait between two scenes as a multiple of the cost of one


def dumps(content: Any) -> bytes:
    """FastAPI's own encoder is far slower, and holds the loop's interpreter meanwhile."""
    return orjson.dumps(content, lambda array: array.tolist(), orjson.OPT_SERIALIZE_NUMPY)


@dataclass(frozen=True)
class View:
    rows: list[int]  # of the measurements that it shows
    headline: str
    answer: list[str] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)  # in Plotly's form
    columns: int = 1  # to lay them out in
    best: int | None = None  # the row of the optimum, or of the highest value
    stamp: str = field(default_factory=lambda: secrets.token_hex(4))


class Scene:
    def __init__(
        self, rows: list[int], found: Findings | None, lack: str = "Nothing is measured yet"
    ) -> None:
        self.title, self.charts, self.view = "", list[Chart](), View(rows, lack)
        if found:
            self.title, self.charts = summary.caption(found), summary.charts(found)
            columns = grid(self.charts)[1]
            drawn = [plotly_backend.figure(chart, aligned=columns == 1) for chart in self.charts]
            answer = replace(found, beam_s=0).lines()  # the headline gives the time
            best = rows[[*(found.optimum.rows if found.optimum else ()), found.values.argmax()][0]]
            self.view = View(
                rows, summary.headline(found), answer, found.values.tolist(), drawn, columns, best
            )
        self.json = dumps(self.view)


class Scenes:
    """For any threads. A running campaign is only ever read on the agent's own, so nothing can race."""

    def __init__(self, watch: Watch) -> None:
        self.watch, self._drawing = watch, threading.Lock()
        self._scene: Scene | None = None
        self._drawn_at = self._cost_s = 0.0

    def latest(self, at_once: bool = False) -> Scene:
        """It lags behind the log for as long as a new one would hold the loop up, unless wanted `at_once`."""
        if self._drawing.acquire(blocking=at_once or self._scene is None):
            try:
                if self._scene is None or (
                    (at_once or self._rested()) and self._scene.view.rows != self.watch.used()
                ):
                    began, self._cost_s = time.thread_time(), 0.0
                    self._scene = self._draw()
                    self._cost_s += time.thread_time() - began
                    self._drawn_at = time.monotonic()
            finally:
                self._drawing.release()
        assert self._scene
        return self._scene

    def _rested(self) -> bool:
        status = self.watch.status()
        idle = status.state in IDLE or (status.until or 0) > time.time() + self._cost_s
        return time.monotonic() - self._drawn_at > self._cost_s * (1 if idle else REST)

    def _draw(self) -> Scene:
        watch = self.watch
        if watch.handle is None:
            with watch.reading:
                rows = watch.used()
                return Scene(
                    rows, stored_findings(watch.folder, watch.settings, watch.journal) if rows else None
                )
        try:
            rows, found, self._cost_s = watch.handle.findings()
            return Scene(rows, found)
        except Exception as error:  # the controls still work, and the next point brings another try
            log.exception("The dashboard's charts failed")
            return Scene(watch.used(), None, f"The charts failed: {error!r}")
