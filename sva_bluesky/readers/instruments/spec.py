"""SPEC files: a pattern for each scan, or for each spectrum of its multichannel analyser.

silx reads the spectra. It is not given the rows, since it drops or alters a damaged one in silence.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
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
    """A file also holds scans that were aborted, or made to align the sample. Those are refused."""
    scans, entries = list(_scans(read_lines(path))), list[Entry]()
    for index, (start, lines, header) in enumerate(scans):
        try:
            if all(line.strip()[:1] in "#" for line in lines):
                raise UserError("the scan has no points")
            block = find_block(lines, axes, start)
            table, block = block.table, block._replace(around="\n".join([block.around, *header]))
            table.along = int(table.names[0] == "Pt_No")  # Sardana numbers the rows
            if table.named("epoch|seconds", range(len(table.names))):
                table.usual = len(table.names) - 1  # SPEC writes its detector after its clocks
            found = _spectra(path, index, block, axes) if column == MCA else block.entries(axes, column)
        except UserError as error:
            if len(scans) == 1:
                raise
            found = [Entry(refusal=str(error))]
        for entry in found if len(scans) > 1 else ():
            entry.label = f"#{''.join(lines[0].split()[1:2])}{entry.label}"
        entries += found
    good = [entry for entry in entries if not entry.refusal]
    for usual, _ in Counter(entry.quantity for entry in good).most_common(1):
        for entry in (entry for entry in good if entry.quantity != usual):
            entry.refusal = f"it scans {entry.quantity or 'x'}, but most scan {usual or 'x'}"
    return entries


def _scans(lines: Lines) -> Iterator[tuple[int, Lines, Lines]]:
    """The first line's index, the lines, and what else is known of each."""
    for i, line in enumerate(lines):  # a spectrum may go on in the next line
        if line.startswith("@") or (lines[i - 1].startswith("#@") and lines[i - 1].endswith("\\")):
            lines[i] = f"#@{line.rstrip()[-1:]}"
    starts = [i for i, line in enumerate(lines) if line.startswith("#S ")] or [0]
    above = lines[: starts[0]]
    motors = {"#O": list[str](), "#o": list[str]()}
    about = [line for line in above if len(starts) == 1 and not line.startswith("#D")]
    for start, stop in pairwise([*starts, len(lines)]):
        # A new header of the file may follow the rows. It holds for the later scans.
        end = next((i for i in range(start + 1, stop) if lines[i].startswith(("#F ", "#E "))), stop)
        end = next((i + 1 for i in range(end - 1, start, -1) if lines[i].strip()[:1] not in "#"), end)
        scan = lines[start:end]
        motors = {key: _field(scan, key) or _field(above, key) or motors[key] for key in motors}
        names, mnemonics = (_positions(own, _field(scan, "#P")) for own in motors.values())
        yield start, scan, about + names + (mnemonics if motors["#o"] else [])
        above = lines[end:stop]


def _field(lines: Lines, key: str) -> list[str]:
    return [line.partition(" ")[2].strip() for line in lines if re.match(rf"{key}\d+ ", line)]


def _positions(motors: list[str], positions: list[str]) -> Lines:
    """Two spaces divide the names, since a name may hold one. Some writers use only one."""
    names = [name for line in motors for name in re.split(r"\s{2,}|\t", line)]
    values = " ".join(positions).split()
    is_single = len(names) == len(motors) != len(values)
    return paired(" ".join(names).split() if is_single else names, values)


def _spectra(path: Path, index: int, block: Block, axes: Sequence[str]) -> list[Entry]:
    from silx.io.specfile import SpecFile

    table, file = block.table, SpecFile(str(path))
    try:
        mca = file[index].mca
        if len(mca) != len(table.data):
            raise UserError(f"the scan has {len(table.data)} rows, but {len(mca)} spectra")
        check_amount(len(mca), len(mca[0]))
        y = np.array(list(mca))
    finally:
        file.close()
    places = {axis: table.index(axis) for axis in axes or [table.names[table.along or 0] or "1"]}
    x = {axis: table.data[:, i] for axis, i in places.items() if i is not None}
    entries = as_entries(y, np.arange(y.shape[1]), "channel", x, {}, None, MCA)
    describe(entries, block.around, axes)
    return entries
