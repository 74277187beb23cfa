"""Gives each file's entries their positions: from the file itself, a table, or its name."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path, PureWindowsPath

import numpy as np

from ..config.reduction import Reduction
from ..errors import UselessFrame, UserError
from ..readers.abscissae import TO_Q
from ..readers.entry import Entry, listed
from ..readers.sheets import Sheet
from ..readers.tables import read_positions
from ..reduction.reducer import Pattern
from ..reduction.series import monitor_level, normalised, vet_all
from .jobs import cause
from .listing import FRAMES, Listing, bare
from .options import LoadedData, Options

Found = dict[Path, list[Entry]]
POWDERS = (".xy", ".xye", ".chi")
SERIAL = re.compile(r"(scan|run|file|image|frame)[ _-]*(n(o|r|um|umber)?\.?|id|#)?", re.I)


def place(found: Found, labels: dict[Path, str], listing: Listing, options: Options) -> LoadedData:
    haul, names, rows = LoadedData(notes=list(listing.notes)), options.names, None
    if listing.positions:
        try:
            rows = _rows_by_file(listing.positions, found, labels, options, haul.notes)
        except Exception as error:  # as in `Reader`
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
        named = Entry(position=names.position(path) or {}, units=names.units) if names else Entry()
        for i, entry in enumerate(entries):
            row = own[i % len(own)]
            entry.position = entry.position | row.position | named.position
            entry.units = entry.units | row.units | named.units
            entry.wavelength = options.wavelength or entry.wavelength
        placed[path] = entries
    _vet(placed, Reduction(**options.reduction))
    for path, entries in placed.items():
        together = entries[0].position and all(entry.position == entries[0].position for entry in entries)
        if listing.kinds[path] in FRAMES and together and len(entries) > 1:
            entries = _averaged(labels[path], entries)
            remarks["frames at one position were averaged"].append(labels[path])
        haul.entries += entries
    haul.notes += [f"{listed(files, 3)}: {remark}." for remark, files in remarks.items()]
    return haul


def _vet(found: Found, reduction: Reduction) -> None:
    """Normalise each entry or refuse it, as the live agent would."""
    if reduction.normalise == "exposure" and not reduction.exposure:
        raise UserError("to normalise files by their exposure, give its name as exposure")
    entries = [entry for own in found.values() for entry in own]
    groups = defaultdict[bool, list[tuple[Entry, Pattern | UselessFrame]]](list)
    for entry, flux in zip(entries, _fluxes(found), strict=True):
        # The counts of a frame and of a 1D file are not comparable, but their monitors are.
        groups[not (entry.shape or reduction.monitor)].append((entry, _normalised(entry, flux, reduction)))
    for group in groups.values():
        for (entry, _), vetted in zip(group, vet_all(reduction, [each for _, each in group]), strict=True):
            if isinstance(vetted, Pattern):
                entry.y, entry.flux = vetted.y, vetted.flux if entry.shape else None
            else:
                entry.refusal, entry.failure = str(vetted), vetted.failure


def _normalised(entry: Entry, flux: float | None, reduction: Reduction) -> Pattern | UselessFrame:
    """The monitor and the exposure were read like positions."""
    readings = {}
    for option, name in (("monitor", reduction.monitor), ("exposure", reduction.exposure)):
        if name:
            if name not in entry.position:
                raise UserError(f"{entry.label} has no reading of the {option}, {name}")
            readings[option] = entry.position.pop(name)
    try:
        monitor = monitor_level(reduction, readings["monitor"]) if reduction.monitor else None
        if entry.refusal:
            return UselessFrame(entry.refusal, entry.failure)
        pattern = Pattern(entry.y, entry.abscissa, flux, entry.shape)
        return normalised(reduction, pattern, monitor, readings.get("exposure"))
    except UselessFrame as error:
        return error


def _fluxes(found: Found) -> list[float | None]:
    """A 1D pattern has one only if it is of scattered counts. A spectrum, F(Q) or G(r) may be near zero."""
    entries = [(path, entry) for path, own in found.items() for entry in own]
    means, sizes = {}, []
    for i, (path, entry) in enumerate(entries):
        known = entry.quantity in TO_Q if entry.quantity else path.suffix.lower() in POWDERS
        if known and not entry.shape and (y := entry.y[np.isfinite(entry.y)]).any():
            means[i] = float(y.mean())
            sizes.append(np.abs(y).mean())
    are_counts = means and np.median(list(means.values())) > 0.9 * np.median(sizes)
    return [means.get(i, entry.flux) if are_counts else entry.flux for i, (_, entry) in enumerate(entries)]


def _averaged(label: str, frames: list[Entry]) -> list[Entry]:
    """Several frames a point are one measurement, as they are live."""
    good = [frame for frame in frames if not frame.refusal]
    if not good:
        return frames
    mean = np.ma.masked_invalid([frame.y for frame in good]).mean(0).filled(np.nan)
    return [replace(good[0], label=label, y=mean), *(frame for frame in frames if frame.refusal)]


def _rows_by_file(
    table: Path, found: Found, labels: dict[Path, str], options: Options, notes: list[str]
) -> Found:
    """By the column that names or numbers the files or, if there is none, by their order."""
    axes = [axis for axis in options.sought if not options.names or axis not in options.names.axes]
    sheet = Sheet(table, axes)
    rows, paths = read_positions(sheet, axes), _paths_by_name(labels)
    columns = list(zip(*(cells for cells, _ in rows), strict=True))
    named = max(([_path(cell, paths) for cell in column] for column in columns), key=_filled, default=[])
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
        if labelled or len(rows) not in (len(counts), sum(counts)):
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
    fields = [re.findall(r"\d+", bare(path).stem)[::-1] for path in paths]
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
        for name in (str(path), label, path.name, bare(path).stem):
            ways[name].add(path)
    return {name: paths.pop() for name, paths in ways.items() if len(paths) == 1}


def _path(cell: str, paths: dict[str, Path]) -> Path | None:
    """A log may have been written on Windows, and name the frame from which the pattern came."""
    name = PureWindowsPath(cell)
    stem = name.stem if name.suffix[1:2].isalpha() else name.name
    return next((paths[way] for way in (name.as_posix(), name.name, stem) if way in paths), None)
