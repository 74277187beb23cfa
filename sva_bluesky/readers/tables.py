"""Tables of spectra with a row per condition, and tables of the positions of files."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from ..errors import UserError
from .entry import Entry, check_amount, listed
from .sheets import Sheet
from .text import number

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


def read_spectra(sheet: Sheet, axes: Sequence[str], column: str | None = None) -> list[Entry]:
    """`column` names one reading to take in place of a spectrum."""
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
    units, entries = {axis: sheet.units(axis) for axis in axes}, list[Entry]()
    for line, cells in sheet.rows():
        check_amount(len(entries) + 1, len(spectrum))
        if any(cells[index].strip(" :").casefold() in TOTALS for index in unused):
            raise UserError(f"line {line} is a total, not a measurement. Delete it")
        position = {axis: _cell(sheet, line, cells, index) for axis, index in places.items()}
        y = _spectrum(sheet, line, cells, spectrum)
        entries.append(Entry(f":{line}", y, abscissa, unit, position=position, units=units))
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
    places, units = {axis: sheet.column(axis) for axis in axes}, {axis: sheet.units(axis) for axis in axes}
    found = []
    for line, cells in rows:
        position = {axis: _cell(sheet, line, cells, index) for axis, index in places.items()}
        others = [cell.strip() for index, cell in enumerate(cells) if index not in places.values()]
        found.append((others, Entry(f"line {line}", position=position, units=units)))
    return found
