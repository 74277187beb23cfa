"""The cells of a CSV, TSV or xlsx file, row by row, so that a large one is never held whole."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path

from ..errors import UserError
from .entry import check_unzipped, find_name, listed, unit_in
from .text import number, open_text

SUFFIXES = (".csv", ".tsv", ".tab", ".xlsx", ".xlsm")
TOP = 60  # rows in which the header is looked for
Row = tuple[int, list[str]]  # its line and its cells


class Sheet:
    """The header is the widest row that names the axes or, failing that, the first as wide as the data."""

    def __init__(self, path: Path, axes: Sequence[str] = ()) -> None:
        self.path, self.notes = path, list[str]()
        self.is_book = path.suffix.lower().startswith(".xls")
        parts = self._sheet_names() if self.is_book else [self._delimiter()]
        tops = {part: top for part in parts if (top := list(islice(self._rows(part), TOP)))}
        if not tops:
            raise UserError("it is empty")
        named = [(part, row) for part, top in tops.items() for row in top if axes and _names(row, axes)]
        self.names_axes = bool(named)
        choices = named or [(part, _first_wide(top)) for part, top in tops.items()]
        self._part, (self.line, self._cells) = max(choices, key=lambda choice: _filled(choice[1]))
        self.header = [name.strip() for name in self._cells if name != "#" or self._part != " "]
        self.header[0] = self.header[0].lstrip("# ")
        while self.header and not self.header[-1]:
            self.header.pop()
        self.top = [cells for line, cells in tops[self._part] if line > self.line]
        self.above = next((cells for line, cells in tops[self._part] if line == self.line - 1), [])
        self.mark = self._decimal_mark()
        if others := [repr(part) for part in tops if part != self._part]:
            self.notes.append(f"the sheet {self._part!r} was read, and not {listed(others)}")

    def rows(self) -> Iterator[Row]:
        """Those below the header, each as wide as it. There must be one."""
        width, found = len(self.header), False
        for line, cells in self._rows(self._part):
            if line <= self.line or cells[0].startswith("# ") or cells == self._cells:
                continue
            if self.is_book:
                cells += [""] * (width - len(cells))
            if len(cells) < width or "".join(cells[width:]).strip():
                raise UserError(f"line {line} has {len(cells)} cells, but the header has {width}")
            found = True
            yield line, cells[:width]
        if not found:
            raise UserError(f"no row follows the header on line {self.line}")

    def number(self, cell: str) -> float | None:
        return number(cell, self.mark)

    def column(self, name: str) -> int:
        if (index := find_name(name, self.header)) is None:
            named = [text for text in self.header if text and self.number(text) is None]
            raise UserError(f"line {self.line}: no column is named {name!r}, only {listed(named, 30)}")
        return index

    def units(self, name: str) -> str:
        return "" if unit_in(name) else unit_in(self.header[self.column(name)])

    def _rows(self, part: str) -> Iterator[Row]:
        rows = self._book_rows(part) if self.is_book else self._text_rows(part)
        return (row for row in rows if any(cell.strip() for cell in row[1]))

    def _text_rows(self, delimiter: str) -> Iterator[Row]:
        with open_text(self.path) as file:
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            try:
                yield from ((reader.line_num, cells) for cells in reader)
            except csv.Error as error:
                raise UserError(f"line {reader.line_num}: {error}") from None

    def _book_rows(self, name: str) -> Iterator[Row]:
        from openpyxl import load_workbook

        with closing(load_workbook(self.path, read_only=True, data_only=True)) as book:
            book[name].reset_dimensions()  # some writers state them wrongly
            for line, values in enumerate(book[name].iter_rows(values_only=True), 1):
                yield line, ["" if value is None else str(value) for value in values]

    def _sheet_names(self) -> list[str]:
        from openpyxl import load_workbook

        check_unzipped(self.path)
        with closing(load_workbook(self.path, read_only=True)) as book:
            return [sheet.title for sheet in book.worksheets]

    def _delimiter(self) -> str:
        """A comma may be a decimal one, so the others come first. csv.Sniffer prefers it."""
        with open_text(self.path) as file:
            lines = [re.sub('"[^"]*"', "", line).strip(" \n") for line in islice(file, TOP) if line.strip()]
        last = lines[len(lines) // 2 :]
        return next((mark for mark in "\t;,| " if 2 * sum(mark in line for line in last) > len(last)), ",")

    def _decimal_mark(self) -> str:
        """Semicolons between the cells show that the writer uses decimal commas, even in 1,234."""
        commas = [cell for row in self.top[:10] for cell in row if "," in cell]
        usual = "," if self._part == ";" else "."
        return "," if not self.is_book and any(number(cell, usual) is not None for cell in commas) else "."


def _names(row: Row, axes: Sequence[str]) -> bool:
    names = [cell.lstrip("#").strip() for cell in row[1]]
    return all(find_name(axis, names) is not None for axis in axes)


def _filled(row: Row) -> int:
    return sum(map(bool, row[1]))


def _first_wide(top: list[Row]) -> Row:
    width = _filled(top[-1])
    return next(row for row in top if _filled(row) >= max(width - 1, min(width, 3)))  # an index has no name
