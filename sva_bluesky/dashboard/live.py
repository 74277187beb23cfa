"""A matplotlib figure that follows a campaign, as `LivePlot` follows a scan."""

import logging
import threading
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from bluesky.callbacks.mpl_plotting import QtAwareCallback
from matplotlib.figure import Figure

from ..agent.handle import AgentHandle
from ..plotting.matplotlib_backend import draw, new_figure
from .scene import Scene, SceneCache

log = logging.getLogger(__name__)
POLL_S = 0.5
REST = 20  # the wait after a drawing, as a multiple of its cost


class LiveView(QtAwareCallback):
    """`RE(sva.explore(...), sva.LiveView())`, or `RE.subscribe(sva.LiveView())` for every campaign.

    A thread of its own does the work, so that the RunEngine's does not wait. Other runs are ignored.
    """

    def __init__(self, figure: Figure | None = None, use_teleporter: bool | None = None) -> None:
        super().__init__(use_teleporter=use_teleporter)
        self.figure, self._own = figure, figure is None
        self._following: tuple[str, threading.Event, threading.Thread] | None = None
        self._cell: Any = None  # in a notebook
        self._cost_s = 0.0

    def __call__(self, name: str, doc: Any, *, escape: bool = False) -> Any:  # type: ignore[override]
        """Only drawing goes to Qt's thread. A stop must be handled while the agent is still there."""
        return super().__call__(name, doc, escape=escape or name != "show")

    def start(self, doc: Any) -> None:
        about = doc.get("sva")
        if self._following is None and isinstance(about, dict) and "folder" in about:
            over, self._cell = threading.Event(), None
            thread = threading.Thread(target=self._follow, args=(Path(about["folder"]), over), daemon=True)
            self._following = doc["uid"], over, thread
            thread.start()

    def stop(self, doc: Any) -> None:
        if self._following and self._following[0] == doc["run_start"]:
            (_, over, thread), self._following = self._following, None
            over.set()
            thread.join()

    def _follow(self, folder: Path, over: threading.Event) -> None:
        try:
            with closing(SceneCache(folder, AgentHandle.of(folder))) as scenes:
                shown, last = None, False
                while not last:
                    last = over.wait(max(POLL_S, REST * self._cost_s))
                    if (scene := scenes.latest(fresh=last)) is not shown and scene.charts:
                        self("show", {"scene": (shown := scene)})
        except Exception:  # a picture must not end the run
            log.exception("The live view failed")

    def show(self, doc: dict[str, Scene]) -> None:
        scene, began, inline = doc["scene"], time.thread_time(), "inline" in plt.get_backend()
        if self._own and (self.figure is None or not (inline or plt.fignum_exists(self.figure.number))):
            self.figure = new_figure()
        figure = draw(scene.charts, scene.title, self.figure)
        if not inline:
            figure.canvas.draw_idle()
        elif self._cell:
            self._cell.update(figure)
        else:
            from IPython.display import display

            self._cell = display(figure, display_id=True)
        self._cost_s = time.thread_time() - began
