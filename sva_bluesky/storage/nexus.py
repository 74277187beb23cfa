"""A whole campaign as one NeXus file. docs/how-to/export.md gives its layout."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import orjson

from ..science import Axis, Phases
from ..science.results.findings import Findings
from ..text import printable
from .exports import circumstances
from .records import Measurement

UNITS = re.compile(r"(.*?)\s*\((.*)\)")
OWN = (
    "data",
    "data_errors",
    "title",
    "abscissa",
    "uid",
    "time_utc",
    "exposure_s",
)  # names in a series's group


def write_nexus(
    path: Path, found: Findings, series: Mapping[str, list[Measurement]], phases: Phases | None, settings: str
) -> None:
    """`series` holds the measurements of each detector and mode, by its title."""
    with h5py.File(path, "w", track_order=True) as file:
        file.attrs.update(NX_class="NXroot", default="entry", creator=f"sva-bluesky {version('sva-bluesky')}")
        entry = _group(file, "entry", "NXentry", default="data")
        entry["title"] = printable(found.title)
        for number, (title, measurements) in enumerate(series.items(), 1):
            label = found.abscissa_label if number == 1 else "abscissa"
            _series(
                entry, "data" if number == 1 else f"data_{number}", title, found.axes, label, measurements
            )
        if len(found.axes) == 1 and _waterfall(entry, found.axes[0]):
            entry.attrs["default"] = "waterfall"
        if phases:
            _phases(entry, found, phases)
        answers = {"transitions": list(map(asdict, found.transitions)), "summary": found.lines()}
        for name, text in (("answers", orjson.dumps(answers, float).decode()), ("settings", settings)):
            _group(entry, name, "NXnote").update(type="application/json", data=text)


def _group(parent: Any, name: str, kind: str, **attributes: Any) -> Any:
    group = parent.create_group(name, track_order=True)
    group.attrs.update(NX_class=kind, **attributes)
    return group


def _plot(entry: Any, name: str, values: np.ndarray, axes: list[str], interpretation: str) -> Any:
    group = _group(entry, name, "NXdata", signal="data", axes=axes)
    group["data"] = values
    group["data"].attrs.update(interpretation=interpretation, long_name="intensity")
    return group


def _axis(group: Any, key: str, values: Any, dimension: int, name: str, units: str) -> None:
    group[key] = values
    group[key].attrs["long_name"] = printable(f"{name} ({units})" if units else name)
    if units:
        group[key].attrs["units"] = printable(units)
    group.attrs[f"{key}_indices"] = dimension


def _keys(axes: Sequence[Axis]) -> list[str]:
    """NeXus allows few characters in a name. The axis's own stays in `long_name`."""
    fit = [
        re.fullmatch(r"(?!(axis|fraction|strain|shift)_)[A-Za-z]\w*", a.name, re.ASCII) and a.name not in OWN
        for a in axes
    ]
    return [axis.name if fit[i] else f"axis_{i + 1}" for i, axis in enumerate(axes)]


def _positions(group: Any, axes: Sequence[Axis], x: np.ndarray) -> None:
    for key, axis, values in zip(_keys(axes), axes, x.T, strict=True):
        _axis(group, key, values, 0, axis.name, axis.units)
        if axis.choices:
            group[key].attrs["choices"] = [printable(choice) for choice in axis.choices]


def _series(
    entry: Any, name: str, title: str, axes: Sequence[Axis], label: str, measurements: list[Measurement]
) -> None:
    """In the order taken, and on the first pattern's abscissa."""
    patterns = [m.pattern for m in measurements if m.pattern]
    first = patterns[0].abscissa

    def stacked(rows: list[Any]) -> np.ndarray:
        for i, q in enumerate(pattern.abscissa for pattern in patterns):
            if q is not None and first is not None and not np.array_equal(q, first):
                rows[i] = np.interp(first, np.sort(q), rows[i][np.argsort(q)])
        return np.array(rows, float)

    group = _plot(entry, name, stacked([p.y for p in patterns]), [_keys(axes)[0], "abscissa"], "spectrum")
    group["title"] = printable(title)
    if all(pattern.errors is not None for pattern in patterns):
        group["data_errors"] = stacked([pattern.errors for pattern in patterns])
    parts = UNITS.fullmatch(label)
    q = np.arange(len(patterns[0].y)) if first is None else first
    _axis(group, "abscissa", q, 1, *(parts.groups() if parts else (label, "")))
    _positions(group, axes, np.array([[a.number(m.position[a.name]) for a in axes] for m in measurements]))
    about = circumstances(axes, measurements)
    group["uid"], group["time_utc"] = [printable(m.run) for m in measurements], about["time_utc"]
    group["exposure_s"] = np.array(about["exposure_s"], float)


def _waterfall(entry: Any, axis: Axis) -> bool:
    """An image needs its rows in order, so this is a sorted copy with one pattern for each position."""
    data, [key] = entry["data"], _keys([axis])
    x, rows = np.unique(data[key], return_index=True)
    if len(x) < 2 or len(data["abscissa"]) < 2:
        return False
    group = _plot(entry, "waterfall", data["data"][()][rows].astype(np.float32), [key, "abscissa"], "image")
    _positions(group, [axis], x[:, None])
    _share_abscissa(group, data)
    return True


def _share_abscissa(group: Any, data: Any) -> None:
    group["abscissa"], group.attrs["abscissa_indices"] = data["abscissa"], 1


def _phases(entry: Any, found: Findings, phases: Phases) -> None:
    group = _plot(entry, "phases", phases.patterns, [".", "abscissa"], "spectrum")
    group["data_errors"] = phases.errors
    _share_abscissa(group, entry["data"])
    _positions(group, found.axes, phases.positions)
    order = np.lexsort(found.x.T[::-1])
    for name, values in (
        ("fraction", phases.fractions),
        ("strain" if phases.is_strain else "shift", phases.strain),
    ):
        keys = [f"{name}_{k}" for k in range(values.shape[1])]
        group = _group(entry, name, "NXdata", signal=keys[0], axes=_keys(found.axes))
        if keys[1:]:
            group.attrs["auxiliary_signals"] = keys[1:]
        group.update(zip(keys, values[order].T, strict=True))
        _positions(group, found.axes, found.x[order])
