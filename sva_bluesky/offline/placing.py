"""Gives each file's entries their positions: from the file itself, a table, or its name."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from ..config.analysis import ReadConfig
from ..errors import UserError
from ..readers.entry import CLOCK, Entry, cause, find_name, listed
from ..readers.formats import stem
from ..readers.names import IS_TIME
from ..readers.sheets import Sheet
from ..readers.tables import read_clock, read_positions
from ..readers.times import time_in_name
from .listing import Listing
from .loaded import LoadedData
from .logs import covered, interpolated, own_times
from .normalising import normalise

Found = dict[Path, list[Entry]]
SERIAL = re.compile(r"(scan|run|file|image|frame)[ _-]*(n(o|r|um|umber)?\.?|id|#)?", re.I)


def place(found: Found, labels: dict[Path, str], listing: Listing, options: ReadConfig) -> LoadedData:
    data, names, rows = LoadedData(notes=list(listing.notes)), listing.names, None
    in_names = dict(zip(found, names.positions(list(found)), strict=True)) if names else {}
    for path, entries in found.items():
        if len(entries) == 1:
            entries[0].time = entries[0].time or time_in_name(path.name)
    if listing.positions:
        axes = [axis for axis in options.sought if not names or axis not in names.axes]
        try:
            rows = _rows_by_file(listing.positions, found, labels, in_names, axes, data.notes)
        except Exception as error:
            raise UserError(f"{listing.positions.name}: {cause(error)}") from None
    remarks = defaultdict[str, list[str]](list)
    placed: Found = {}
    for path, entries in found.items():
        if not entries:
            remarks["it holds no frames"].append(labels[path])
        if not entries or (rows is not None and path not in rows):
            continue
        for remark in {remark for entry in entries for remark in entry.notes}:
            remarks[remark].append(labels[path])
        own = rows[path] if rows else [Entry()]
        named = Entry(position=in_names[path], units=names.units) if names else Entry()
        for i, entry in enumerate(entries):
            row = own[i % len(own)]
            entry.time = row.time or entry.time
            entry.position = entry.position | row.position | named.position
            entry.units = entry.units | row.units | named.units
            for axis in filter(IS_TIME.search, options.axes):
                if entry.time and axis not in entry.position:
                    entry.position[axis], entry.units[axis] = entry.time, CLOCK
        placed[path] = entries
    normalise(placed, options)
    for path, entries in placed.items():
        together = entries[0].position and all(entry.position == entries[0].position for entry in entries)
        if together and len(entries) > 1 and any(entry.shape for entry in entries):
            entries = _averaged(labels[path], entries)
            remarks["frames at one position were averaged"].append(labels[path])
        data.entries += entries
    data.notes += [f"{listed(files, 3)}: {remark}." for remark, files in remarks.items()]
    good = [entry for entry in data.entries if not entry.refusal]
    if all(order := [entry.time or 0 for entry in good]) and order != sorted(order):
        data.entries.sort(key=lambda entry: entry.time or 0)  # the sample's memory shows only in that order
        data.notes.append("The patterns were put in the order of their timestamps.")
    return data


def _averaged(label: str, frames: list[Entry]) -> list[Entry]:
    """Several frames a point are one measurement, as they are live."""
    good = [frame for frame in frames if not frame.refusal]
    if not good:
        return frames
    mean = np.ma.masked_invalid([frame.y for frame in good]).mean(0).filled(np.nan)
    return [replace(good[0], label=label, y=mean), *(frame for frame in frames if frame.refusal)]


def _rows_by_file(
    table: Path,
    found: Found,
    labels: dict[Path, str],
    in_names: dict[Path, dict[str, float]],
    axes: list[str],
    notes: list[str],
) -> Found:
    """By the column that names or numbers the files or, if there is none, by their times or their order."""
    sheet = Sheet(table, axes)
    rows, paths = read_positions(sheet, axes), _paths_by_name(labels)
    clocks = read_clock(sheet)
    for (_, row), time in zip(rows, clocks[0] if len(clocks) == 1 else (), strict=False):
        row.time = float(time)
    columns = list(zip(*(cells for cells, _ in rows), strict=True))
    named = max(([_path(cell, paths) for cell in column] for column in columns), key=_filled, default=[])
    for axis in filter(IS_TIME.search, () if _filled(named) or clocks else next(iter(in_names.values()), ())):
        if find_name(axis, sheet.header) is not None:  # an elapsed time, in the log and in the names
            clock = np.array([row.position[axis] for _, row in read_positions(sheet, [axis])])
            elapsed = {path: [position[axis]] for path, position in in_names.items()}
            return interpolated([row for _, row in rows], clock, elapsed, "in the files' names", notes)
    if not _filled(named) and all(len(entries) == 1 for entries in found.values()):
        places = [sheet.column(axis) for axis in rows[0][1].position]
        titles = [title for i, title in enumerate(sheet.header) if i not in places]
        for title, column in zip(titles, columns, strict=True):
            if numbered := _by_number([sheet.number(cell) for cell in column], title, list(labels)):
                notes.append(
                    f"{table.name}: {title or 'a column'} was matched to a number in the files' names."
                )
                named = numbered
                break
    if not _filled(named):
        counts = [len(entries) for entries in found.values()]
        labelled = any(_are_names(column, sheet) for column in columns)
        pair_up = len(rows) in (len(counts), sum(counts))
        times, whose = own_times(found, or_changed=not pair_up)
        if clocks and times:
            clock = max(clocks, key=lambda clock: len(covered(clock, times)))
            if not pair_up or len(covered(clock, times)) == len(times):
                return interpolated([row for _, row in rows], clock, times, whose, notes)
        if labelled or not pair_up:
            rest = "" if labelled else f", and has {len(rows)} rows for {sum(counts)} patterns"
            raise UserError(f"it names none of the files ({listed(labels.values(), 3)}){rest}")
        named = [path for path in found for _ in range(1 if len(rows) == len(counts) else len(found[path]))]
        notes.append(f"{table.name} names no file, so its rows were taken in the order of the files' names.")
    by_file: Found = defaultdict(list)
    for path, (_, row) in zip(named, rows, strict=True):
        if path:
            by_file[path].append(row)
    for path, own in by_file.items():
        if path in found and len(own) not in (1, len(found[path])):
            lines = listed(row.label for row in own)
            raise UserError(f"{labels[path]} holds {len(found[path])} patterns, but is named on {lines}")
    if lost := [row.label for path, (_, row) in zip(named, rows, strict=True) if not path]:
        notes.append(f"{table.name}: no file was found for {listed(lost)}.")
    if strays := [labels[path] for path in found if path not in by_file]:
        notes.append(f"Left out, since {table.name} gives them no position: {listed(strays)}.")
    return by_file


def _by_number(numbers: list[float | None], title: str, paths: list[Path]) -> list[Path | None]:
    """The file of each scan number. Only a column that is titled as such may lack some, or have more."""
    fields = [re.findall(r"\d+", stem(path))[::-1] for path in paths]
    for field in zip(*fields, strict=False):
        files: dict[float | None, Path] = dict(zip(map(int, field), paths, strict=True))
        shared = len(files.keys() & numbers)
        whole = shared == len(files) == len(numbers)
        if len(files) == len(paths) and (whole or (SERIAL.fullmatch(title) and 2 * shared > len(files))):
            return [files.get(number) for number in numbers]
    return []


def _are_names(cells: tuple[str, ...], sheet: Sheet) -> bool:
    """Texts that all differ, and are no times of day."""
    return len({c for c in cells if c and sheet.number(c) is None and ":" not in c[2:]}) == len(cells)


def _filled(paths: list[Path | None]) -> int:
    return sum(map(bool, paths))


def _paths_by_name(labels: dict[Path, str]) -> dict[str, Path]:
    """Each way to name a file that can mean no other."""
    ways = defaultdict[str, set[Path]](set)
    for path, label in labels.items():
        for name in (str(path), label, path.name, stem(path)):
            ways[name].add(path)
    return {name: paths.pop() for name, paths in ways.items() if len(paths) == 1}


def _path(cell: str, paths: dict[str, Path]) -> Path | None:
    """A log may have been written on Windows, and name the frame from which the pattern came."""
    name = PureWindowsPath(cell)
    bare = name.stem if name.suffix[1:2].isalpha() else name.name
    return next((paths[way] for way in (name.as_posix(), name.name, bare) if way in paths), None)
