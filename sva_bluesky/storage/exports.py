"""The files that a scientist takes home."""

import csv
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from ..science import Axis, Gap, Lag, RegionMap, Transition, Unplaced
from ..science.results.findings import Findings
from .folder import TABLES, replacing
from .records import Measurement

COLUMNS = ("value", "uid", "branch", "region", "other_region")  # so no axis may have these names
REPORT, FIGURES = "report.html", "figures"
SIGNATURE = "This report is from sva-bluesky"
FIGURE = re.compile(  # the names of a report's figures
    r"(summary|value|uncertainty|waterfall|route|rate|regions|patterns|fractions|strain|phase|phase-patterns"
    r"|pareto|convergence|model)(-\d+)*\.(png|svg|pdf)"
)
Table = tuple[Sequence[str], Iterable[Sequence[Any]]]  # the header, and the rows


def export(folder: Path, found: Findings, measurements: Sequence[Measurement]) -> None:
    """Nothing of an earlier answer stays beside the new one."""
    runs = [m.run for m in measurements]
    names, rows = [axis.name for axis in found.axes], _positions(found, found.x)
    columns: dict[str, Sequence[Any]] = {"value": found.values.tolist(), "uid": runs}
    tables: dict[str, Table] = {}
    if best := found.optimum:
        columns |= {name: measured.tolist() for name, measured in best.measured.items()}
        points = [[*at.values(), *outcomes.values(), run] for run, at, outcomes in best.points(runs)]
        tables["best.csv"] = [*names, *best.outcomes(0), "uid"], points
    if any(found.remembered):
        columns["remembered"] = found.remembered
    if both := any(axis.approach == "both" for axis in found.axes):
        columns["branch"] = found.branches
    columns |= {
        name: cells for name, cells in circumstances(found.axes, measurements).items() if name not in names
    }
    tables["measurements.csv"] = [*names, *columns], _beside(rows, zip(*columns.values(), strict=True))
    if found.is_line or found.samples:
        tables["transitions.csv"] = _records(Transition, found.transitions)
    if found.is_line:
        tables["unplaced.csv"] = _records(Unplaced, found.unplaced)
    if both or found.gaps:
        tables["hysteresis.csv"] = _records(Gap, found.gaps)
    if found.lag:
        tables["lag.csv"] = _records(Lag, [found.lag])
    if found.regions:
        tables |= _regions(found.regions, names, rows)
    remove_report(folder)
    for name in TABLES:
        if name in tables:
            write_table(folder / name, *tables[name])
        elif name != "next.csv":  # which an analysis writes itself
            (folder / name).unlink(missing_ok=True)
    with replacing(folder / "series.npz") as draft:
        np.savez(draft, x=found.x, axis=found.abscissa, y=found.y)


def remove_report(folder: Path) -> None:
    """With its figures. Someone else's report stays, and so do other files among the figures."""
    if (folder / REPORT).is_file() and SIGNATURE.encode() in (folder / REPORT).read_bytes():
        for path in list((folder / FIGURES).glob("*")):
            if FIGURE.fullmatch(path.name):
                path.unlink()
        (folder / REPORT).unlink()


def _regions(regions: RegionMap, names: list[str], rows: list[list[Any]]) -> dict[str, Table]:
    boundaries = _beside(regions.boundaries.tolist(), regions.between.tolist())
    ends = [f"{name}_{end}" for end in ("low", "high") for name in names]
    curves = [
        [number, *curve.between, *row]
        for number, curve in enumerate(regions.curves)
        for row in np.hstack([curve.points, curve.low, curve.high]).tolist()
    ]
    return {
        "regions.csv": ([*names, "region"], _beside(rows, regions.labels[:, None].tolist())),
        "boundaries.csv": ([*names, "region", "other_region"], boundaries),
        "curves.csv": (["curve", "region", "other_region", *names, *ends], curves),
    }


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


def _records(kind: Any, records: Iterable[Any]) -> Table:
    rows = (
        [json.dumps(v) if isinstance(v, tuple) else v for v in asdict(record).values()] for record in records
    )
    return [field.name for field in fields(kind)], rows


def write_table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows(map(as_text, row) for row in (header, *rows))


def as_text(cell: Any) -> Any:
    """A spreadsheet would run a text such as "=x" as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
