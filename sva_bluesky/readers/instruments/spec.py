"""SPEC files: a pattern for each scan, or for each spectrum of its multichannel analyser.

silx reads the spectra. It is not given the rows, since it drops or alters a damaged one in silence.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from ...errors import UserError
from ..arrays import as_entries
from ..curves import Block, Lines, find_block, read_lines
from ..entry import Entry, check_amount
from ..header import describe, paired

MCA = "mca"  # the name of the pattern that asks for the spectra


def read_spec(path: Path, axes: Sequence[str] = (), column: str | None = None) -> list[Entry]:
    lines, entries, motors = read_lines(path), list[Entry](), list[str]()
    for i, line in enumerate(lines):
        if line.startswith("@A") or (i and lines[i - 1].startswith("#@A") and lines[i - 1].endswith("\\")):
            lines[i] = f"#@A{line.rstrip()[-1:]}"
    starts = [i for i, line in enumerate(lines) if line.startswith("#S ")] or [0]
    above = lines[: starts[0]]
    for index, (start, stop) in enumerate(pairwise([*starts, len(lines)])):
        # What follows a scan's rows may be a new header of the file, which holds for later scans.
        end = next((i for i in range(start + 1, stop) if lines[i].startswith(("#F ", "#E "))), stop)
        end = next((i + 1 for i in range(end - 1, start, -1) if lines[i].strip()[:1] not in "#"), end)
        scan, label = lines[start:end], f"#{''.join(lines[start].split()[1:2])}" * (len(starts) > 1)
        motors = _field(scan, "#O") or _field(above, "#O") or motors
        about = "" if len(starts) > 1 else "\n".join(line for line in above if not line.startswith("#D"))
        above = lines[end:stop]
        if all(line.strip()[:1] in "#" for line in scan):
            entries.append(Entry(label, refusal="the scan has no points"))
            continue
        block = find_block(scan, axes, start)
        block = block._replace(
            around="\n".join([block.around, about, *_positions(motors, _field(scan, "#P"))])
        )
        table = block.table
        table.along = int(table.names[0] == "Pt_No")  # Sardana numbers the rows
        table.usual = len(table.names) - 1 if table.named("epoch|seconds", range(len(table.names))) else None
        for entry in _spectra(path, index, block, axes) if column == MCA else block.entries(axes, column):
            entry.label = label + entry.label
            entries.append(entry)
    return entries


def _field(lines: Lines, key: str) -> list[str]:
    return [line.partition(" ")[2].strip() for line in lines if re.match(rf"{key}\d+ ", line)]


def _positions(motors: list[str], positions: list[str]) -> Lines:
    """Two spaces divide the names, since a name may hold one. Some writers use only one."""
    values = " ".join(positions).split()
    names = [name for line in motors for name in re.split(r"\s{2,}|\t", line)]
    words = " ".join(names).split()
    return paired(
        words if len(names) != len(values) == len(words) and len(names) == len(motors) else names, values
    )


def _spectra(path: Path, index: int, block: Block, axes: Sequence[str]) -> list[Entry]:
    from silx.io.specfile import SpecFile

    table, file = block.table, SpecFile(str(path))
    try:
        mca = file[index].mca
        if len(mca) != len(table.data):
            raise UserError(f"{table.place(0)}: the scan has {len(table.data)} rows, but {len(mca)} spectra")
        check_amount(len(mca), len(mca[0]))
        y = np.array(list(mca))
    finally:
        file.close()
    x = {
        a: table.data[:, i]
        for a in axes or [table.title(table.along or 0)]
        if (i := table.index(a)) is not None
    }
    entries = as_entries(y, np.arange(y.shape[1]), "channel", x, {}, None, MCA)
    describe(entries, block.around, axes)
    return entries
