"""What the dashboard and the report show: a campaign's answer and charts, and the HTML around them.

A scene is worked out once per change for all pages, and paced to spare the loop.
"""

import logging
import secrets
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..agent.handle import AgentHandle
from ..plotting import labels, plotly_backend, samples, summary
from ..plotting.chart import Chart, Dots, Scale, columns
from ..plotting.tables import Table, facts, tables
from ..science import Axis
from ..science.results.findings import Findings
from .reader import CampaignReader, LogEntry
from .scene_process import SceneProcess, without_code
from .stored import read_findings

log = logging.getLogger(__name__)
REST = 40  # where a scene holds a busy loop up, the wait between two as a multiple of the cost of one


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
    lag_s: float | None = None  # of the sample behind its readback, on the fly
    is_preview: bool = False  # it has the positions, but no answer yet
    further: list[dict[str, Any]] = field(default_factory=list)  # figures that a page draws on request
    tables: list[Table] = field(default_factory=list)  # the answer, with `remarks`
    remarks: list[str] = field(default_factory=list)
    facts: list[list[str]] = field(default_factory=list)  # about each measurement
    directions: list[str | None] = field(default_factory=list)  # of each measurement: "up" or "down"
    ways: dict[str, str] = field(default_factory=dict)  # the words for those two
    abscissa_label: str = ""
    stamp: str = field(default_factory=lambda: secrets.token_hex(4))


class Scene:
    def __init__(
        self, rows: list[int], found: Findings | None, headline: str = "Nothing is measured yet"
    ) -> None:
        self.title, self.view = "", View(rows, headline)
        self.charts: list[Chart] = []
        self.further: list[Chart] = []
        if found:
            self.title, self.charts, self.further = (
                summary.caption(found),
                summary.charts(found),
                summary.further(found),
            )
            self.view = self._view(rows, found)
        self.json = dumps(self.view)

    def _view(self, rows: list[int], found: Findings) -> View:
        across, shared = columns(self.charts), next(iter(found.samples.values()), found).axes[0]
        by_sample = [f"{label}: {remark}" for label, own in found.samples.items() for remark in own.remarks()]
        return View(
            rows,
            summary.headline(found),
            answer=replace(found, beam_s=0).lines(),  # the headline gives the time
            values=found.values.tolist(),
            figures=[plotly_backend.figure(chart, aligned=across == 1) for chart in self.charts],
            columns=across,
            best=rows[[*(found.optimum.rows if found.optimum else ()), found.values.argmax()][0]],
            lag_s=found.lag.seconds if found.lag and found.transitions else None,
            further=[plotly_backend.figure(chart, aligned=across == 1) for chart in self.further],
            tables=tables(found, rows),
            remarks=[*by_sample, *found.remarks()],
            facts=facts(found),
            directions=samples.merged(found, Findings.directions) or list(found.directions()),
            ways={way: labels.way(shared, way) for way in ("up", "down")},
            abscissa_label=labels.abscissa(found),
        )


def _preview(axes: Sequence[Axis], entries: Sequence[LogEntry]) -> Scene:
    """The positions alone, which take no time to work out, and already link to the patterns."""
    if not entries:
        return Scene([], None)
    scene, order = Scene([], None, "Working out the answer…"), np.arange(len(entries))
    x = np.array([[axis.number(entry.position[axis.name]) for axis in axes] for entry in entries])
    up, y = (Scale.of(axes[1]), x[:, 1]) if len(axes) > 1 else (Scale("Measurement number"), order + 1)
    dots = Dots(x[:, 0], y, which=order, size=5)
    chart = Chart("preview", "The measured positions", Scale.of(axes[0]), up, [dots], "")
    figures = [plotly_backend.figure(chart, aligned=False)]
    scene.view = replace(scene.view, rows=[entry.row for entry in entries], figures=figures, is_preview=True)
    scene.json = dumps(scene.view)
    return scene


class SceneCache:
    """For any threads. While an agent runs, scenes are drawn in the background and nobody need wait."""

    def __init__(self, folder: Path, handle: AgentHandle | None = None) -> None:
        self.reader, self._thread = CampaignReader(folder, handle), ThreadPoolExecutor(1, "sva-scene")
        self._is_apart = bool(handle and without_code(self.reader.settings))
        self._process: SceneProcess | None = None
        self._scene: Scene | None = None
        self._preview: Scene | None = None
        self._drawing: Future[None] | None = None
        self._lock, self._closed = threading.Lock(), False
        self._drawn_at = self._cost_s = 0.0
        self._session = self.reader.session

    def close(self) -> None:
        with self._lock:
            self._closed = True
            if self._process:
                self._process.kill()
        self._thread.shutdown(cancel_futures=True)
        if self._process:
            self._process.close()
        self.reader.close()

    def latest(self, fresh: bool = False) -> Scene:
        """It may lag behind the log, or be a preview, unless it must be `fresh`."""
        if fresh or self.reader.handle is None:
            self._thread.submit(self._update).result()
        elif (self._drawing is None or self._drawing.done()) and self._rested():
            self._drawing = self._thread.submit(self._update)
        if self._scene is None:
            self._preview = self._preview or _preview(self.reader.settings.axes, self.reader.in_use())
        scene = self._scene or self._preview
        assert scene
        return scene

    def _rested(self) -> bool:
        status = self.reader.status()
        has_room = not status.state.is_busy or (status.until or 0) > time.time() + self._cost_s
        rest = 0 if status.state.is_over else 1 if has_room or self._is_apart else REST
        return time.monotonic() - self._drawn_at > rest * self._cost_s

    def _update(self) -> None:
        rows, session = self.reader.used(), self.reader.session
        if self._scene is None or self._scene.view.rows != rows or self._session != session:
            self._scene, self._session, self._drawn_at = self._draw(), session, time.monotonic()

    def _draw(self) -> Scene:
        reader = self.reader
        if reader.handle is None:
            return Scene(*read_findings(reader.folder))
        rows = reader.used()
        try:
            return self._draw_apart() if self._is_apart else self._draw_here(reader.handle)
        except Exception:  # the controls still work, and the next point brings another try
            if not self._closed:
                log.exception("The dashboard's charts failed")
            return Scene(rows, None, "The charts could not be drawn. The agent's terminal says why.")

    def _draw_apart(self) -> Scene:
        with self._lock:
            if self._closed:
                raise EOFError
            process = self._process = self._process or SceneProcess(self.reader.folder)
        try:
            scene, self._cost_s = process.draw()
        except Exception:
            self._process = None
            process.close()
            raise
        return scene

    def _draw_here(self, handle: AgentHandle) -> Scene:
        """A user's function is only ever called on the agent's thread, so it need not be safe for two."""
        began = time.thread_time()
        rows, found, cost_s = handle.findings()
        scene = Scene(rows, found)
        self._cost_s = cost_s + time.thread_time() - began
        return scene


_TEMPLATES = Environment(
    loader=PackageLoader(__package__, "static"), autoescape=True, undefined=StrictUndefined
)


def render(name: str, **context: Any) -> str:
    return _TEMPLATES.get_template(name).render(context)


def plotly_js() -> str:
    """Every script is in the page or comes from this machine."""
    return (files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8")
