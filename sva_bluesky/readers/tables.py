"""Tables of spectra with a row per condition, and tables of the positions of files."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..errors import UserError
from .entry import CLOCK, Entry, check_amount, is_abscissa, listed
from .names import IS_TIME
from .sheets import Sheet
from .text import number
from .times import TIME, as_positions, readings

FILE_NAME = re.compile(r"\.(?![eE]\d)[A-Za-z]\w+$|[^\W\d]\d*\.\d{3,}$")  # or as cu.001
BLANK = ("", "na", "n/a", "#n/a", "null", "none", "-")
BIN = re.compile(r"([-+−]?[\d.,]+(?:[eE][-+]?\d+)?)\s*[(\[]?([^\W\d_]+(?:\^?-1|⁻¹)?|°)?[)\]]?")
TOTALS = ("total", "totals", "sum", "mean", "average")


def spectrum_columns(sheet: Sheet) -> tuple[dict[int, float], str]:
    """The columns named by a number, such as 450.0 or "450 nm", with those numbers, and their unit."""
    by_unit: dict[str, dict[int, float]] = {}
    for index, name in enumerate(sheet.header):
        found = BIN.fullmatch(name)
        if found and (value := number(found[1].replace(",", "."))) is not None:
            by_unit.setdefault(found[2] or "", {})[index] = value
    unit = max(by_unit, key=lambda unit: len(by_unit[unit]), default="")
    return by_unit.get(unit, {}), unit


def has_abscissa_column(sheet: Sheet, axes: Sequence[str]) -> bool:
    """Whether its patterns run down the columns: side by side, or one after another in a long table."""
    names, top = sheet.header, [row for row in sheet.top if len(row) >= len(sheet.header)]
    if any(FILE_NAME.search(cell) for row in top for cell in row) or len(top) < 2:
        return False
    if not sheet.names_axes:
        first = next((i for i, name in enumerate(names) if name and sheet.number(top[-1][i]) is not None), 0)
        return is_abscissa(names[first]) and len({row[first] for row in top}) > 1
    places = [sheet.column(axis) for axis in axes]
    for i, name in enumerate(names):
        if i not in places and (is_abscissa(name) or name.lower() in ("x", "channel", "bin", "pixel")):
            points = [(tuple(row[j] for j in places), row[i]) for row in top]
            positions, bins = (set(own) for own in zip(*points, strict=True))
            # A log may have a column "energy", too. There, it does not change while the position stays.
            if len(bins) > 1 and len(spectrum_columns(sheet)[0]) < 2 and len(set(points)) > len(positions):
                return True
    return False


def read_spectra(path: Path, axes: Sequence[str], column: str | None = None) -> list[Entry]:
    """`column` names one reading to take in place of a spectrum."""
    sheet = Sheet(path, axes)
    bins, unit = ({sheet.column(column): 0.0}, "") if column else spectrum_columns(sheet)
    if not axes:
        named = [name for index, name in enumerate(sheet.header) if name and index not in bins]
        raise UserError(f"name the columns that are the inputs with --axes; there are {listed(named, 30)}")
    places = {axis: sheet.column(axis) for axis in axes}
    spectrum = sorted(set(bins) - set(places.values()), key=bins.__getitem__)
    abscissa = np.array([bins[index] for index in spectrum])
    if len(twice := abscissa[1:][np.diff(abscissa) == 0]):
        raise UserError(f"line {sheet.line}: two columns are named {twice[0]:g}")
    unused = sorted(set(range(len(sheet.header))) - set(spectrum) - set(places.values()))
    times, entries = _times(sheet, places), list[Entry]()
    units = {axis: CLOCK if axis in times else sheet.units(axis) for axis in axes}
    for line, cells in sheet.rows():
        check_amount(len(entries) + 1, len(spectrum))
        if any(cells[index].strip(" :").casefold() in TOTALS for index in unused):
            raise UserError(f"line {line} is a total, not a measurement. Delete it")
        position = {a: 0.0 if a in times else _cell(sheet, line, cells, i) for a, i in places.items()}
        y = _spectrum(sheet, line, cells, spectrum)
        entries.append(
            Entry(f":{line}", y, abscissa, unit, position=position, units=units, column=column or "")
        )
    for axis, own in times.items():
        for entry, time in zip(entries, own, strict=True):
            entry.position[axis] = float(time)
    entries[0].notes += sheet.notes
    if names := [sheet.header[index] or f"column {index + 1}" for index in unused]:
        entries[0].notes.append(f"neither an axis nor part of the spectrum: {listed(names)}")
    return entries


def _spectrum(sheet: Sheet, line: int, cells: list[str], columns: list[int]) -> np.ndarray:
    texts = [cells[index] for index in columns]
    whole = "".join(texts)
    if "_" not in whole and (sheet.mark == "." or "." not in whole):
        with suppress(ValueError):
            return np.array(texts if sheet.mark == "." else [t.replace(",", ".") for t in texts], dtype=float)
    return np.array([_cell(sheet, line, cells, index, may_be_empty=True) for index in columns])


def _cell(sheet: Sheet, line: int, cells: list[str], index: int, may_be_empty: bool = False) -> float:
    value = sheet.number(text := cells[index])
    if value is not None and (may_be_empty or math.isfinite(value)):
        return value
    if may_be_empty and text.strip().casefold() in BLANK:
        return math.nan
    advice = (
        ". Use one decimal mark, and none for thousands" if re.search(r"\d[.,\s]\d{3}(?!\d)", text) else ""
    )
    fault = f"{text!r:.40} is not a number" if text.strip() else "the cell is empty"
    raise UserError(f"line {line}, column {sheet.header[index]!r}: {fault}{advice}")


def read_positions(sheet: Sheet, axes: Sequence[str]) -> list[tuple[list[str], Entry]]:
    """Each row's cells, one of which may name a file, and its position."""
    rows = list(sheet.rows())
    if not axes:
        numeric = Counter(
            i for _, cells in rows for i, cell in enumerate(cells) if sheet.number(cell) is not None
        )
        axes = [sheet.header[i] for i, count in numeric.items() if 2 * count > len(rows) and sheet.header[i]]
        if len(axes) != 1:
            raise UserError(
                f"name the columns of positions with --axes; there are {listed(sheet.header, 30)}"
            )
    places = {axis: sheet.column(axis) for axis in axes}
    times, found = _times(sheet, places), []
    units = {axis: CLOCK if axis in times else sheet.units(axis) for axis in axes}
    for row, (line, cells) in enumerate(rows):
        position = {
            axis: float(times[axis][row]) if axis in times else _cell(sheet, line, cells, index)
            for axis, index in places.items()
        }
        others = [cell.strip() for index, cell in enumerate(cells) if index not in places.values()]
        found.append((others, Entry(f"line {line}", position=position, units=units)))
    return found


def read_clock(sheet: Sheet) -> list[np.ndarray]:
    """The time of each row, in each way that its dates can be read. The date may have a column of its own."""
    columns = list(zip(*(cells for _, cells in sheet.rows()), strict=True))
    joined = [
        list(map(" ".join, zip(*pair, strict=True))) for pair in pairwise(columns) if ":" not in pair[0][0]
    ]
    for column in (*joined, *columns):
        if re.fullmatch(rf"[^:]{{6,20}}{TIME}\S*( \d{{4}})?", column[0].strip()) and (
            found := readings(column)
        ):
            return found
    for title, column in zip(sheet.header, columns, strict=True):
        seconds = np.array([sheet.number(cell) for cell in column], float)
        if IS_TIME.search(title) and (seconds > 1e8).all() and (seconds < 1e10).all():
            return [seconds]
    return []


def _times(sheet: Sheet, places: dict[str, int]) -> dict[str, np.ndarray]:
    """The positions that are timestamps."""
    first = next((row for row in sheet.top if len(row) >= len(sheet.header)), None)
    texts = {axis: i for axis, i in places.items() if first and sheet.number(first[i]) is None}
    found = {axis: as_positions([cells[i] for _, cells in sheet.rows()]) for axis, i in texts.items()}
    return {axis: times for axis, times in found.items() if times is not None}
