"""report.html, which needs no other file and no network, and its figures for a paper."""

import json
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..plotting.matplotlib_backend import draw
from ..plotting.plotly_backend import packed
from ..science.results.findings import duration, place
from ..storage.folder import replacing
from ..storage.records import Measurement
from .reader import CampaignReader, patterns_of
from .scene import Scene, SceneCache, dumps, plotly_js, render

REPORT, FIGURES = "report.html", "figures"
MAX_VALUES = 6_000_000  # of all patterns together, at under 3 bytes each
MAX_DECISIONS = 500
EMPTY = 2**16 - 1  # marks a bin without a value


def write_report(folder: Path, out: Path) -> Path:
    """Writes report.html and figures/ in `out`."""
    with closing(SceneCache(folder)) as scenes:
        scene = scenes.latest()
        html = render("report.html", **_context(scenes.reader, scene))
    (out / FIGURES).mkdir(parents=True, exist_ok=True)
    with replacing(out / REPORT) as draft:
        draft.write_text(html, encoding="utf-8")
    for chart in scene.charts:
        figure = draw([chart])
        figure.savefig(out / FIGURES / f"{chart.key}.png", dpi=300, facecolor="white")
        figure.set_layout_engine("none")  # it is laid out by now
        figure.savefig(out / FIGURES / f"{chart.key}.svg", dpi=300, facecolor="white")
    return out / REPORT


def _context(reader: CampaignReader, scene: Scene) -> dict[str, Any]:
    journal, about, log = reader.journal, reader.about(), reader.log(MAX_DECISIONS)
    measurements = journal.measurements(every=True)
    data = {"about": about, "view": scene.view, "entries": log.measurements, "excluded": log.excluded}
    spent = {state: s for state, s in journal.get("seconds_in", {}).items() if s > 0}
    settings = json.loads(reader.settings.to_json())
    if (candidates := settings["campaign"].get("candidates")) is not None:
        settings["campaign"]["candidates"] = f"{len(candidates)} positions, listed in settings.json"
    return {
        "about": about,
        "status": reader.status(),
        "view": scene.view,
        "log": log,
        "unused": [m for m in measurements if m.refusal or m.excluded],
        "spent": sorted(spent.items(), key=lambda item: -item[1]),
        "settings": settings,
        "versions": journal.get("versions", {}),
        "release": version("sva-bluesky"),
        "runs": list(dict.fromkeys(m.run for m in measurements)),
        "data": json.loads(dumps(data | _patterns(measurements))),
        "plotly": plotly_js(),
        "duration": duration,
        "place": lambda position: place([a for a in about.axes if a.name in position], position),
        "clock": lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds)),
    }


def _patterns(measurements: list[Measurement]) -> dict[str, Any]:
    """In 16 bits. With too many values, each few bins give way to their highest, which keeps peaks."""
    named = [(m.row, key, p) for m in measurements for key, p in patterns_of(m).items()]
    step = max(1, -(-sum(len(pattern.y) for *_, pattern in named) // MAX_VALUES))
    abscissae: dict[bytes, int] = {}  # most patterns share one
    curves = []
    for row, key, pattern in named:
        starts = np.arange(0, len(pattern.y), step)
        q = np.arange(len(pattern.y)) if pattern.abscissa is None else pattern.abscissa
        q = np.add.reduceat(q, starts, dtype=float) / np.diff(starts, append=len(q))
        y = np.fmax.reduceat(np.where(np.isfinite(pattern.y), pattern.y, np.nan), starts).astype(float)
        low, high = float(np.fmin.reduce(y)), float(np.fmax.reduce(y))
        unit = (high - low) / (EMPTY - 1) or 1.0
        counts = packed(np.nan_to_num((y - low) / unit, nan=EMPTY).round(), "u2")["bdata"]
        which = abscissae.setdefault(q.tobytes(), len(abscissae))
        curves.append({"row": row, "detector": key, "abscissa": which, "low": low, "unit": unit, "y": counts})
    distinct = [packed(np.frombuffer(q))["bdata"] for q in abscissae]
    return {"curves": curves, "abscissae": distinct, "step": step}
