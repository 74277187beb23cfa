"""The files that a scientist takes home."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from ..science import Axis, Gap, Lag, Transition, Unplaced
from ..science.results.findings import Findings
from .folder import replacing
from .records import Measurement

COLUMNS = ("value", "uid", "branch", "region", "other_region")  # so no axis may have these names


def export(folder: Path, found: Findings, measurements: Sequence[Measurement]) -> None:
    runs = [m.run for m in measurements]
    names, rows = [axis.name for axis in found.axes], _positions(found, found.x)
    columns: dict[str, Sequence[Any]] = {"value": found.values.tolist(), "uid": runs}
    if best := found.optimum:
        columns |= {name: measured.tolist() for name, measured in best.measured.items()}
        points = [[*at.values(), *outcomes.values(), run] for run, at, outcomes in best.points(runs)]
        write_table(folder / "best.csv", [*names, *best.outcomes(0), "uid"], points)
    if any(found.remembered):
        columns["remembered"] = found.remembered
    if both := any(axis.approach == "both" for axis in found.axes):
        columns["branch"] = found.branches
    columns |= {
        name: cells for name, cells in circumstances(found.axes, measurements).items() if name not in names
    }
    write_table(
        folder / "measurements.csv", [*names, *columns], _beside(rows, zip(*columns.values(), strict=True))
    )
    with replacing(folder / "series.npz") as draft:
        np.savez(draft, x=found.x, axis=found.abscissa, y=found.y)
    if found.is_line:
        _records(folder / "transitions.csv", Transition, found.transitions)
        _records(folder / "unplaced.csv", Unplaced, found.unplaced)
        if both or found.gaps or (folder / "hysteresis.csv").exists():
            _records(folder / "hysteresis.csv", Gap, found.gaps)
        if found.lag:
            _records(folder / "lag.csv", Lag, [found.lag])
    elif found.samples:
        _records(folder / "transitions.csv", Transition, found.transitions)
    elif regions := found.regions:
        write_table(
            folder / "regions.csv", [*names, "region"], _beside(rows, regions.labels[:, None].tolist())
        )
        boundaries = _beside(regions.boundaries.tolist(), regions.between.tolist())
        write_table(folder / "boundaries.csv", [*names, "region", "other_region"], boundaries)
        ends = [f"{name}_{end}" for end in ("low", "high") for name in names]
        curves = [
            [number, *curve.between, *row]
            for number, curve in enumerate(regions.curves)
            for row in np.hstack([curve.points, curve.low, curve.high]).tolist()
        ]
        write_table(folder / "curves.csv", ["curve", "region", "other_region", *names, *ends], curves)


def circumstances(axes: Sequence[Axis], measurements: Sequence[Measurement]) -> dict[str, Sequence[Any]]:
    """Columns of when each measurement was taken, for how long, and from which side each axis came to it."""
    clock = [datetime.fromtimestamp(m.time, UTC) if m.time else None for m in measurements]
    columns: dict[str, Sequence[Any]] = {
        "time_utc": [time.isoformat(timespec="milliseconds") if time else "" for time in clock],
        "exposure_s": [m.pattern and m.pattern.exposure_s for m in measurements],
    }
    if name := next((name for m in measurements for name in m.sweep or ()), None):
        for index, end in enumerate(("first", "last")):
            columns[f"{name}_{end}"] = [m.sweep and m.sweep[name][index] for m in measurements]
    return columns | {
        f"{axis.name}_approach": list(_approaches(axis, measurements)) for axis in axes if not axis.choices
    }


def _approaches(axis: Axis, measurements: Sequence[Measurement]) -> Iterator[str | None]:
    """By the requests, since a readback jitters. The order of files says nothing of how they were taken."""
    before, way = None, None
    for m in measurements:
        at = m.requested.get(axis.name, m.position[axis.name]) if m.event else None
        if at is not None and before is not None and at != before:
            way = "up" if at > before else "down"
        before = at
        yield m.branch if axis.approach == "both" else (axis.approach or way) if m.event else None


def _positions(found: Findings, x: np.ndarray) -> list[list[Any]]:
    return [[axis.value(number) for axis, number in zip(found.axes, row, strict=True)] for row in x]


def _beside(left: Iterable[Sequence[Any]], right: Iterable[Sequence[Any]]) -> list[list[Any]]:
    return [[*a, *b] for a, b in zip(left, right, strict=True)]


def _records(path: Path, kind: Any, records: Iterable[Any]) -> None:
    rows = (
        [json.dumps(v) if isinstance(v, tuple) else v for v in asdict(record).values()] for record in records
    )
    write_table(path, [field.name for field in fields(kind)], rows)


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(map(_as_text, row) for row in (header, *rows))


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run a text such as "=x" as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
