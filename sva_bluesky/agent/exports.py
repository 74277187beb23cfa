"""The files that a scientist takes home."""

import csv
from collections.abc import Iterable, Sequence
from dataclasses import astuple, fields
from pathlib import Path
from typing import Any

import numpy as np

from ..science import Gap, Transition
from .findings import Findings
from .folder import replacing

COLUMNS = ("value", "uid", "branch", "region", "other_region")  # so no axis may have these names


def export(folder: Path, found: Findings, runs: Sequence[str]) -> None:
    """`runs` holds the uid of each measurement's run."""
    names, rows = [axis.name for axis in found.axes], found.x.tolist()
    columns = {"value": found.values.tolist(), "uid": runs}
    if mapped := any(axis.approach == "both" for axis in found.axes):
        columns["branch"] = found.branches
    _table(
        folder / "measurements.csv", [*names, *columns], _beside(rows, zip(*columns.values(), strict=True))
    )
    with replacing(folder / "series.npz") as draft:
        np.savez(draft, x=found.x, axis=found.abscissa, y=found.y)
    if (regions := found.regions) is None:
        _records(folder / "transitions.csv", Transition, found.transitions)
        if mapped:
            _records(folder / "hysteresis.csv", Gap, found.gaps)
    else:
        _table(folder / "regions.csv", [*names, "region"], _beside(rows, regions.labels[:, None].tolist()))
        boundaries = _beside(regions.boundaries.tolist(), regions.between.tolist())
        _table(folder / "boundaries.csv", [*names, "region", "other_region"], boundaries)


def _beside(left: Iterable[Sequence[Any]], right: Iterable[Sequence[Any]]) -> list[list[Any]]:
    return [[*a, *b] for a, b in zip(left, right, strict=True)]


def _records(path: Path, kind: Any, records: Iterable[Any]) -> None:
    _table(path, [field.name for field in fields(kind)], map(astuple, records))


def _table(path: Path, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    with replacing(path) as draft, draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        # A spreadsheet would run a name such as "=x" as a formula.
        writer.writerow(f"'{name}" if name[0] in "=+-@\t\r" else name for name in header)
        writer.writerows(rows)
