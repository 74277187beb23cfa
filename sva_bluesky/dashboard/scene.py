"""What the dashboard and the report show: a campaign's answer and charts, and the HTML around them.

A scene is worked out once per change for all pages, and paced to spare the loop.
"""

import logging
import secrets
import threading
import time
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..agent.handle import AgentHandle
from ..plotting import plotly_backend, summary
from ..plotting.chart import Chart, grid
from ..science.results.findings import Findings
from .reader import CampaignReader
from .stored import stored_findings

log = logging.getLogger(__name__)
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
        self, rows: list[int], found: Findings | None, headline: str = "Nothing is measured yet"
    ) -> None:
        self.title, self.charts, self.view = "", list[Chart](), View(rows, headline)
        if found:
            self.title, self.charts = summary.caption(found), summary.charts(found)
            columns = grid(self.charts)[1]
            drawn = [plotly_backend.figure(chart, aligned=columns == 1) for chart in self.charts]
            answer = replace(found, beam_s=0).lines()  # the headline gives the time
            best = rows[[*(found.optimum.rows if found.optimum else ()), found.values.argmax()][0]]
            headline = summary.headline(found)
            self.view = View(rows, headline, answer, found.values.tolist(), drawn, columns, best)
        self.json = dumps(self.view)


class SceneCache:
    """For any threads. A running campaign is only ever read on the agent's own, so nothing can race."""

    def __init__(self, folder: Path, handle: AgentHandle | None = None) -> None:
        self.reader, self._drawing = CampaignReader(folder, handle), threading.Lock()
        self._scene: Scene | None = None
        self._drawn_at = self._cost_s = 0.0

    def close(self) -> None:
        self.reader.close()

    def latest(self, at_once: bool = False) -> Scene:
        """It lags behind the log for as long as a new one would hold the loop up, unless wanted `at_once`."""
        if self._drawing.acquire(blocking=at_once or self._scene is None):
            try:
                if self._scene is None or (
                    (at_once or self._rested()) and self._scene.view.rows != self.reader.used()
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
        status = self.reader.status()
        idle = not status.state.is_busy or (status.until or 0) > time.time() + self._cost_s
        return time.monotonic() - self._drawn_at > self._cost_s * (1 if idle else REST)

    def _draw(self) -> Scene:
        reader = self.reader
        if reader.handle is None:
            with reader.lock:
                rows = reader.used()
                found = stored_findings(reader.folder, reader.settings, reader.journal) if rows else None
                return Scene(rows, found)
        try:
            rows, found, self._cost_s = reader.handle.findings()
            return Scene(rows, found)
        except Exception as error:  # the controls still work, and the next point brings another try
            log.exception("The dashboard's charts failed")
            return Scene(reader.used(), None, f"The charts failed: {error!r}")


_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "static"), autoescape=True, undefined=StrictUndefined
)


def render(name: str, **context: Any) -> str:
    return _TEMPLATES.get_template(name).render(context)


def plotly_js() -> str:
    """Every script is in the page or comes from this machine."""
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
