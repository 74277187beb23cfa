"""Patterns as .xy and .xye files, which programs for Rietveld refinement read."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..reduction.reducer import Pattern
from ..science import Axis, Phases
from ..text import printable
from .exports import write_table
from .records import Measurement

ASCII = str.maketrans({"Å": "A", "θ": "theta", "°": "deg"})  # older programs fail on anything else


def write_series(folder: Path, axes: Sequence[Axis], label: str, series: list[Measurement]) -> None:
    """A file for each measurement, numbered in the order taken, and a table of their positions."""
    folder.mkdir()
    rows = []
    for number, m in enumerate(series, 1):
        assert m.pattern
        name = _write(folder / f"{number:0{len(str(len(series)))}}", axes, m.position, label, m.pattern)
        rows.append([name, *(m.position[axis.name] for axis in axes)])
    write_table(folder / "positions.csv", ["file", *map(_title, axes)], rows)


def write_phases(
    folder: Path, axes: Sequence[Axis], label: str, x: np.ndarray, abscissa: np.ndarray | None, phases: Phases
) -> None:
    """A file for each phase, and a table of the fractions and strains."""
    folder.mkdir()
    for k, (y, errors, at) in enumerate(zip(phases.patterns, phases.errors, phases.positions, strict=True)):
        position = {axis.name: axis.value(number) for axis, number in zip(axes, at, strict=True)}
        pattern = Pattern(y, abscissa, None, y.shape, errors=errors if np.isfinite(errors).any() else None)
        _write(folder / f"phase-{k}", axes, position, label, pattern)
    kinds = "fraction", "strain" if phases.is_strain else "shift"
    header = [
        *(a.name for a in axes),
        *(f"{kind}_{k}" for kind in kinds for k in range(len(phases.patterns))),
    ]
    numbers = np.column_stack([phases.fractions, phases.strain, phases.misfit]).tolist()
    rows = (
        [*map(Axis.value, axes, at), *("" if np.isnan(cell) else cell for cell in cells)]
        for at, cells in zip(x, numbers, strict=True)
    )
    write_table(folder.with_suffix(".csv"), [*header, "misfit"], rows)


def _title(axis: Axis) -> str:
    return f"{axis.name} ({axis.units})" if axis.units else axis.name


def _write(
    stem: Path, axes: Sequence[Axis], position: Mapping[str, Any], label: str, pattern: Pattern
) -> str:
    """Empty bins are left out. Returns the file's name."""
    q = np.arange(len(pattern.y)) if pattern.abscissa is None else pattern.abscissa
    columns = {label.translate(ASCII): q, "intensity": pattern.y, "error": pattern.errors}
    columns = {name: values for name, values in columns.items() if values is not None}
    path = stem.with_suffix(".xy" if pattern.errors is None else ".xye")
    table = np.column_stack(list(columns.values()))  # type: ignore[arg-type]
    lines = [*(f"{axis.name} = {position[axis.name]} {axis.units}" for axis in axes), "  ".join(columns)]
    table = table[np.isfinite(table).all(1)]
    header = "".join(f"# {printable(line).strip()}\n" for line in lines)
    row = " ".join(["%.9g"] * len(columns)) + "\n"  # one format for all is thrice as quick as savetxt
    path.write_text(header + row * len(table) % tuple(table.ravel().tolist()), encoding="utf-8")
    return path.name
