"""report.html, which needs no other file and no network, and its figures for a paper."""

import json
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import asdict, fields, replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from ..plotting.chart import Chart
from ..plotting.labels import UNNAMED
from ..plotting.matplotlib_backend import draw
from ..plotting.plotly_backend import packed
from ..science import Axis
from ..science.results.findings import Findings, duration, place
from ..storage.exports import FIGURES, REPORT, SIGNATURE, remove_report
from ..storage.folder import replacing
from ..storage.records import Measurement
from .methods import methods
from .reader import CampaignReader, patterns_of
from .scene import Scene, dumps, plotly_js, render
from .stored import read_findings

MAX_VALUES = 6_000_000  # of all patterns together, at under 3 bytes each
MAX_DECISIONS = 500
EMPTY = 2**16 - 1  # marks a bin without a value
FORMATS = "png", "svg", "pdf"


def write_report(folder: Path, out: Path, label: str = "") -> Path:
    """Writes report.html and figures/ in `out`. A `label` names the patterns' axis."""
    with closing(CampaignReader(folder)) as reader:
        rows, found = read_findings(folder)
        if found and label:
            samples = {name: replace(own, abscissa_label=label) for name, own in found.samples.items()}
            found = replace(found, abscissa_label=label, samples=samples)
        scene = Scene(rows, found)
        html = render("report.html", **_context(reader, scene, found))
    remove_report(out)
    (out / FIGURES).mkdir(parents=True, exist_ok=True)
    with replacing(out / REPORT) as draft:
        draft.write_text(html, encoding="utf-8")
    for chart in [*scene.charts, *scene.further]:
        _save([chart], out / FIGURES / chart.key)
    if scene.charts:
        _save(scene.charts, out / FIGURES / "summary")
    return out / REPORT


def _save(charts: list[Chart], stem: Path) -> None:
    figure = draw(charts)
    for suffix in FORMATS:
        figure.savefig(stem.with_suffix(f".{suffix}"))


def _context(reader: CampaignReader, scene: Scene, found: Findings | None) -> dict[str, Any]:
    journal, about, log = reader.journal, reader.about(), reader.log(MAX_DECISIONS)
    measurements = journal.measurements(every=True)
    data = {"about": about, "view": scene.view, "entries": log.measurements, "excluded": log.excluded}
    spent = {state: s for state, s in journal.get("seconds_in", {}).items() if s > 0}
    versions = journal.get("versions", {})
    return {
        "about": about,
        "status": reader.status(),
        "view": scene.view,
        "methods": methods(found, reader.settings, measurements, versions) if found else [],
        "is_unnamed": bool(found and found.y.shape[1] > 1 and found.abscissa_label in UNNAMED),
        "log": log,
        "unused": [m for m in measurements if m.refusal or m.excluded],
        "spent": sorted(spent.items(), key=lambda item: -item[1]),
        "settings": [(title, _given(named)) for title, named in [*_settings(reader), ("Versions", versions)]],
        "signature": f"{SIGNATURE} {version('sva-bluesky')}",
        "runs": list(dict.fromkeys(m.run for m in measurements)),
        "data": json.loads(dumps(data | _patterns(measurements))),
        "plotly": plotly_js(),
        "duration": duration,
        "place": lambda position: place([a for a in about.axes if a.name in position], position),
        "clock": lambda seconds: time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds)),
    }


def _settings(reader: CampaignReader) -> list[tuple[str, Mapping[str, Any]]]:
    """As they were given. An axis's defaults are left out."""
    stored, defaults = json.loads(reader.settings.to_json()), {f.name: f.default for f in fields(Axis)}
    if (candidates := stored["campaign"].get("candidates")) is not None:
        stored["campaign"]["candidates"] = f"{len(candidates)} positions, listed in settings.json"
    return [
        *(
            ("Axis", {k: v for k, v in asdict(axis).items() if v != defaults[k]})
            for axis in reader.settings.axes
        ),
        ("Campaign", stored["campaign"]),
        *((f"Companion {name}", own) for name, own in stored["companions"].items()),
        ("Source", stored["source"]),
    ]


def _given(named: Mapping[str, Any]) -> dict[str, str]:
    """Zero and False are values. Only None and what is empty are left out."""

    def text(value: Any) -> str:
        if isinstance(value, Mapping):
            return f"({', '.join(f'{name}: {own}' for name, own in _given(value).items())})"
        return f"[{', '.join(map(text, value))}]" if isinstance(value, list | tuple) else str(value)

    return {name: text(value) for name, value in named.items() if value not in (None, "", [], (), {})}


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
