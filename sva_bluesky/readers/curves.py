"""Columns of numbers in text, as pyFAI, Fit2D, Dioptas, PDFgetX, ATSAS and XDI have them.

The field's readers pass over a damaged row in silence, so numpy reads the rows and this module finds them.
"""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import compress, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..abscissae import Q, R
from ..errors import UserError
from .columns import FAR, MANY, Columns, is_series, read_columns
from .entry import CLOCK, Entry, find_name, is_abscissa, quantity_of, titled
from .header import describe
from .sheets import Sheet
from .text import number, read_text
from .times import as_positions

IMPLIED = {".gr": R, ".iq": Q, ".sq": Q, ".fq": Q}
COMMENTS = ("#", "!", "'", "%", "/*", "*/", "//", ";")
SPREADSHEET_ERROR = re.compile(r"^[^#\n]*(#(N/A|DIV/0!|VALUE!|NUM!|REF!))", re.M)
UNIT = re.compile(r"[(\[]?(1/\S+|\S+(-1\}?|⁻¹)|deg\w*|°|rad\w*|[km]?eV|[nuµ]m|Å)[)\]]?", re.I)
PLAIN = re.compile(r"[-+.eE\d \t]*")
ATSAS = re.compile(r"^(creator|parent(\(s\))?): ", re.M | re.I)  # in its footers
QUOTES = str.maketrans("", "", '"<>')
DIVIDERS = (r" *[;|\t]\s*", r"\s*,\s*", r"\s{2,}", r"\s+(?![(\[\s])")
NUMBERED_COPY = re.compile(r"(.*(?:\D|\.\d+))\.\d+")
SAMPLED, TOP = 12, 8  # lines that show what a row looks like; rows that may yet belong to the header
Lines = list[str]
Shape = tuple[bool, ...]  # which cells of a line are numbers


class Block(NamedTuple):
    table: Columns
    around: str  # the header and the footer
    notes: list[str]

    def entries(self, axes: Sequence[str], column: str | None) -> list[Entry]:
        entries = read_columns(self.table, axes, column)
        describe(entries, self.around, axes)
        entries[0].notes += self.notes
        return entries


def read_curves(
    path: Path, axes: Sequence[str] = (), column: str | None = None, errors: bool = False
) -> list[Entry]:
    """With `errors`, the format has them in a third column that needs no name."""
    if path.suffix.lower().startswith(".xls"):
        sheet = Sheet(path, axes)
        lines = [""] * (sheet.line - 1) + ["\t".join(sheet.header)]
        lines[-2:-1] = ["\t".join(sheet.above)] * (sheet.line > 1)
        for line, cells in sheet.rows():
            lines += [""] * (line - len(lines) - 1) + ["\t".join(cell or "nan" for cell in cells)]
    else:
        lines = read_lines(path)
    block = find_block(lines, axes)
    names, data = block.table.names, block.table.data
    if len(names) > 2 and _counts_frames(data):  # a batch of Dioptas
        names[1:3], axes = ("frame", names[2] or "intensity"), list(dict.fromkeys([*axes, "frame"]))
    elif (
        len(names) > 2 and (errors or ATSAS.search(block.around)) and not (names[2] and block.table.has_names)
    ):
        names[2] = "error"
    entries = block.entries(axes, column)
    for entry in entries:
        if not is_abscissa(entry.quantity):
            entry.quantity = IMPLIED.get(path.suffix.lower(), entry.quantity)
        entry.unit_assumed &= path.suffix.lower() not in IMPLIED
    return entries


def _counts_frames(data: np.ndarray) -> bool:
    """Whether the second column counts from 0 for each value of the first."""
    count = int(np.sum(data[:, 0] == data[0, 0]))
    return 1 < count < len(data) and np.array_equal(data[:, 1], np.arange(len(data)) % count)


def read_lines(path: Path) -> Lines:
    text = read_text(path)
    if ("!" in text or "#N/A" in text) and (error := SPREADSHEET_ERROR.search(text)):  # it is no comment
        raise UserError(f"line {text.count(chr(10), 0, error.start()) + 1}: {error[1]!r} is not a number")
    return text.split("\n")


def find_block(lines: Lines, axes: Sequence[str] = (), offset: int = 0) -> Block:
    """The rows of numbers between a header and a footer. `offset` lines of the file come before."""
    start = next((i for i, line in enumerate(lines[:400]) if line.startswith("#L ")), 0)
    shape = _usual_shape(lines[start:])
    first = next(i for i in range(start, len(lines)) if _shape(lines[i]) == shape)
    last = next(i for i in range(len(lines) - 1, -1, -1) if _shape(lines[i]) == shape)
    notes: list[str] = []
    first = _past_header_numbers(lines, first, last, shape, offset, notes)
    names, named_at = _column_names([line.strip() for line in lines[:first]], len(shape))
    if not any(names) and (corner := _matrix(lines, first, last, shape)):
        names, named_at = corner
        first = max(first, named_at + 1)
        notes.append(f"line {offset + named_at + 1} was taken for the positions of the columns")
    elif not any(names) and len(shape) >= MANY and _stands_out(lines, first):
        notes.append(f"line {offset + first + 1} was read as data. If it holds positions, start it with x")
    header, body, footer = (
        [line.strip() for line in lines[:first]],
        lines[first : last + 1],
        lines[last + 1 :],
    )
    samples, sampled_at = _samples(lines[:first], names)
    fit2d = len(header) == 4 and re.fullmatch(r"(\d+)( +1)?", header[3])
    if promised := fit2d and int(fit2d[1]):
        names = [header[1], *[""] * (len(shape) - 1)] if quantity_of(header[1]) else names
    elif first and first - 1 not in (named_at, sampled_at):
        notes += _check_line_above(lines, first, shape, axes, offset)
    below = next((i for i, line in enumerate(footer) if _cells(line)), 0)
    own = _shape(footer[below]) if footer and not re.search("[:={<]", footer[below]) else ()
    if any(own) and (own[0] or len(own) == len(shape)):  # a damaged last row
        _row(_cells(footer[below]), shape, offset + last + 1 + below)
    if sum(all(own) and len(own) > 1 for own in map(_shape, header + footer)) > TOP:
        notes.append(f"only the {len(shape)} columns were read, and not its other rows of numbers")

    def place(row: int) -> str:
        if not found:
            found.extend(i for i, line in enumerate(body) if line.strip() and not _is_comment(line))
        return f"line {offset + first + found[min(row, len(found) - 1)] + 1}"

    found: list[int] = []
    table = Columns(names, _rows(body, shape, offset + first), place, samples=samples)
    if promised and promised != len(table.data):
        notes.append(f"line 4 promises {promised} points, but {len(table.data)} follow")
    for i in (find_name(axis, names) for axis in axes):
        if i is not None and not shape[i]:
            if (times := as_positions([cells[i] for cells in map(_cells, body) if cells])) is None:
                raise UserError(f"the column {names[i]!r} holds text, but a position is a number or a time")
            table.data[:, i], table.units[i] = times, CLOCK
    around = [line for i, line in enumerate(header) if i != named_at or not table.has_names] + footer
    return Block(table, "\n".join(around), notes)


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(COMMENTS) and not re.match(r";\S*\d;", line)  # or an empty first cell


def _cells(line: str) -> list[str]:
    """A comma between digits is a decimal one if something else divides the columns."""
    if PLAIN.fullmatch(line):
        return line.split()
    line = "" if _is_comment(line) else line.partition("#")[0].replace('"', "").strip("\x1a\0 \t")
    parts = line.split()
    if ";" in line or ("\t" in line and re.search("[A-DF-Za-df-z:]", line)):
        parts = re.split(r"\s*;\s*" if ";" in line else r"\s*\t\s*", line.rstrip("; "))
    elif "," in line and not (
        len(parts) > 1 and "." not in line and all(_has_decimal_comma(p) for p in parts)
    ):
        parts = parts if "\t" in line and ",\t" not in line else re.split(r"\s*,\s*", line.rstrip(", "))
    return [part if "." in line else part.replace(",", ".") for part in parts] if any(parts) else []


def _has_decimal_comma(part: str) -> bool:
    return "," not in part or bool(re.fullmatch(r"[^,]*\d,\d[^,]*", part))


def _shape(line: str) -> Shape:
    return tuple(number(cell) is not None for cell in _cells(line))


def _usual_shape(lines: Lines) -> Shape:
    """Of the rows: lines with two or more numbers. Among a few lines, those with more numbers win a tie."""
    for stride in (len(lines) // SAMPLED + 1, 1):
        counts = Counter(shape for shape in map(_shape, lines[stride // 2 :: stride]) if sum(shape) > 1)
        if counts and (stride == 1 or max(counts.values()) > SAMPLED / 2):
            return max(counts, key=lambda shape: (counts[shape], sum(shape)))
    raise UserError("it has no line of two or more numbers" if any(lines) else "it is empty")


def _past_header_numbers(lines: Lines, first: int, last: int, shape: Shape, offset: int, notes: Lines) -> int:
    """Rows at the top are header if the abscissa does not go on from them, and they are set apart.

    Either text follows them, or they are written with other digits than the rest.
    """
    top = range(first, min(last + 1, first + 10 * TOP))
    rows = list(islice((i for i in top if _shape(lines[i]) == shape), TOP + 5))
    cells = [list(compress(_cells(lines[i]), shape)) for i in rows]
    steps = np.diff([number(own[0]) or 0 for own in cells]).tolist()
    for k in range(min(TOP, len(rows) - 2), 0, -1):
        if not steps[k] or 0.4 < steps[k - 1] / steps[k] < 2.5:
            continue
        if any(line.strip() and not any(_shape(line)) for line in lines[rows[k - 1] + 1 : rows[k]]):
            return rows[k]
        forms = [tuple(len(cell.partition(".")[2]) for cell in own) for own in cells]
        if len(rows) > k + 3 and len(set(forms[k:])) == 1 and forms[k] not in forms[:k]:
            notes.append(f"line {offset + rows[k - 1] + 1}, {lines[rows[k - 1]]!r:.40}, was taken for header")
            return rows[k]
    return first


def _check_line_above(lines: Lines, first: int, shape: Shape, axes: Sequence[str], offset: int) -> Lines:
    """The header's last line may be a damaged row, such as "overflow 10.5" or "error error"."""
    line, cells, own = lines[first - 1].strip(), _cells(lines[first - 1]), _shape(lines[first - 1])
    if not cells or re.search("[:=]", line) or find_name(cells[0], ["wavelength", *axes]) is not None:
        return []
    if not (any(own) or (len(set(cells)) == 1 < len(cells) and cells[0].isalpha())):
        return []
    if len(own) == len(shape) and not (
        re.fullmatch(r"[^\W\d]{4,}", cells[0]) or (own[0] and "." not in line)
    ):
        _row(cells, shape, offset + first - 1)
    if len(own) > 1 and any(map(quantity_of, _column_names(lines[: first - 1], len(shape))[0][:2])):
        raise UserError(f"line {offset + first}: {line!r:.40} is not a row of numbers")
    is_count = line.isdigit()
    return [] if is_count else [f"line {offset + first}, {line!r:.40}, was taken for part of the header"]


def _rows(body: Lines, shape: Shape, offset: int) -> np.ndarray:
    with suppress(ValueError):
        data = np.loadtxt(body, ndmin=2, delimiter="," if "," in body[0] and "." in body[0] else None)
        if data.shape[1] == len(shape):
            return data
    rows = [_row(cells, shape, offset + i) for i, line in enumerate(body) if (cells := _cells(line))]
    return np.array(rows, float)


def _row(cells: list[str], shape: Shape, index: int) -> list[float | None]:
    if len(cells) < len(shape) and not any(shape[len(cells) :]):  # an empty remark at the end
        cells = cells + [""] * (len(shape) - len(cells))
    values = [number(cell) for cell in cells]
    for cell, value, is_number in zip(cells, values, shape, strict=False):
        if is_number and value is None:
            raise UserError(f"line {index + 1}: {cell!r:.40} is not a number")
    if len(values) < len(shape) or any(value is not None for value in values[len(shape) :]):
        raise UserError(f"line {index + 1}: expected {len(shape)} numbers, but found {len(values)}")
    return [value if is_number else None for value, is_number in zip(values, shape, strict=False)]


def _column_names(header: Lines, width: int) -> tuple[Lines, int | None]:
    """From XDI's fields, SPEC's #L line, or one of the last lines, with any units below. Also that line."""
    texts = [i for i, line in enumerate(header) if line.strip("#-=;/* \t")]
    stated = [i for i in texts if header[i].startswith("#L ")][-1:]
    splits = {i: cells for i in stated or texts[:-4:-1] if (cells := _split(header[i], width))}
    found = stated or [i for i, cells in splits.items() if _names_an_abscissa(cells)]
    found = found or [i for i in texts[-1:] if _are_words(splits.get(i, []))]
    names, units, index = [""] * width, [""] * width, None
    if found and found[0] in splits:
        names, below = splits[index := found[0]], splits.get(found[0] + 1, [])
        are_short = all(len(cell) <= 4 and number(cell) is None for cell in below)
        if any(map(UNIT.fullmatch, below)) or (below and are_short):
            units, index = [unit.strip("()[]-") for unit in below], index + 1
    for count, name, unit in re.findall(r"(?im)^#\s*Column\.(\d+):\s*(\w+) *([^\s|]*)", "\n".join(header)):
        if 0 < int(count) <= width:
            names[int(count) - 1], units[int(count) - 1] = name, unit
    names = _as_first_named(names)
    return [titled(name, unit) if name else "" for name, unit in zip(names, units, strict=True)], index


def _as_first_named(names: Lines) -> Lines:
    """pandas writes a second 300K as 300K.1."""
    return [copy[1] if (copy := NUMBERED_COPY.fullmatch(n)) and copy[1] in names else n for n in names]


def _samples(header: Lines, names: Lines) -> tuple[Lines, int | None]:
    """The line that tells columns of one name apart: Cary's above the names, or Origin's below the units."""
    if not any(names) or len(set(names)) == len(names):
        return [], None
    for i in [i for i, line in enumerate(header) if line.strip()][:-5:-1]:
        line = header[i].translate(QUOTES).rstrip(",; \t")
        cells = line.split(next((mark for mark in "\t;" if mark in line), ","))
        cells = _as_first_named([cell.strip() for cell in cells])
        if len(names) - 2 <= len(cells) <= len(names):
            cells += [""] * (len(names) - len(cells))
            for k in range(1, len(cells)):  # a name above an abscissa is also that of its pattern
                cells[k] = cells[k] or cells[k - 1]
            if len(set(zip(names, cells, strict=True))) > len(set(names)):
                return cells, i
    return [], None


def _matrix(lines: Lines, first: int, last: int, shape: Shape) -> tuple[Lines, int] | None:
    """The names and their line, if nothing but a row of positions heads the columns."""
    if len(shape) < MANY or not all(shape):
        return None
    above = [i for i in range(first) if _cells(lines[i].lstrip("#"))][-1:]
    for i in above + [first] * _stands_out(lines, first):
        cells = _as_first_named(_cells(lines[i].lstrip("#")))
        names = cells[1 - len(shape) :]
        values = np.array([number(name) for name in names], float)
        if np.isfinite(values).all():  # numpy writes 300 as 3.0e+02
            names = [np.format_float_positional(value, trim="-") for value in values]
        if len(cells) - len(shape) in (-1, 0) and is_series(names):
            ways = np.sign(np.diff(values))
            if np.sum(ways[1:] * ways[:-1] < 0) > (len(names) - 1) / 5:  # intensities, and no ramp
                continue
            if last - i < len(names):
                raise UserError(
                    "either its first row or its first column may be the abscissa. "
                    "Write the name of the first column, such as T or 2theta, in the first cell"
                )
            return ["", *names], i
    return None


def _stands_out(lines: Lines, start: int) -> bool:
    """Whether the abscissa does not go on from the first of three rows or, from a 0, the values do not."""
    top = [line for line in lines[start : start + TOP] if _shape(line) == _shape(lines[start])][:3]
    if len(top) < 3:
        return False
    rows = np.array([[number(cell) for cell in _cells(line)] for line in top], float)
    first, second = np.abs(np.diff(rows, axis=0))
    if second[0] > 0 and not 0.4 < first[0] / second[0] < 2.5:
        return True
    return bool(rows[0, 0] == 0 and np.median(first[1:]) > FAR * np.median(second[1:]))


def _split(line: str, width: int) -> Lines:
    """Into a cell for each column, or none."""
    line = line.removeprefix("#L ").lstrip("#!'%/*").translate(QUOTES)
    line = line[1:] if line.startswith(";") and line.count(";") == 1 else line
    line = re.sub(r"(?i)^[^:|]*(columns|labels)[^:|]*[:|]", "", line).strip(" |\n").rstrip(",;\t")
    splits = [re.split(divider, line) for divider in DIVIDERS]
    empty = [own[:width] for own in splits[:2] if len(own) > width and is_abscissa(own[0])]  # last columns
    return next((own for own in splits + empty if len(own) == width), [])


def _names_an_abscissa(cells: Lines) -> bool:
    """Numbers may follow it, as in "q 300 310"."""
    if (
        (is_abscissa(cells[0]) or cells[0].lower() == "x")
        and not re.search("[:=]$", cells[0])
        and "=" not in cells
    ):
        return len(cells) > 2 or number(cells[1]) is None
    return _are_words(cells) and any(map(quantity_of, cells))


def _are_words(cells: Lines) -> bool:
    is_prose = any(number(cell) is not None or re.search(r":(\s|$)|=", cell) for cell in cells)
    return len(set(cells)) > 1 and not is_prose
