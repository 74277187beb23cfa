"""1D patterns in columns of text, as pyFAI, Fit2D, Dioptas, PDFgetX and SPEC write them.

The field's readers pass over a damaged row in silence, so numpy reads the rows and this module the header.
"""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np

from ..errors import UserError
from .entry import ERRORS, Entry, Q, R, check_amount, deviations, find_name, listed, named_values, quantity_of
from .text import NUMBER, leading_number, number, open_text

SUFFIXES = (".chi", ".xy", ".xye", ".gr", ".iq", ".sq", ".fq", ".dat", ".txt", ".spec")
IMPLIED = {".gr": R, ".iq": Q, ".sq": Q, ".fq": Q}
COMMENTS = ("#", "!", "'", "%", "/*", "*/", "//")
SETTING = re.compile(r"[^\W\d]{4,}[:=]?$|.*[:=]")
SPREADSHEET_ERROR = re.compile(r"^#(N/A|DIV/0!|VALUE!|NUM!|REF!)", re.M)
MAX_BYTES = 200_000_000
Lines = list[str]


def read_curves(path: Path, axes: Sequence[str] = (), column: str | None = None) -> list[Entry]:
    """One entry, or one for each scan of a SPEC file."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"it is larger than {MAX_BYTES // 10**6} MB, the limit for 1D patterns")
    with open_text(path) as file:
        text = file.read()
    if ("!" in text or "#N/A" in text) and (error := SPREADSHEET_ERROR.search(text)):  # it is no comment
        raise UserError(f"line {text.count(chr(10), 0, error.start()) + 1}: {error[0]!r} is not a number")
    lines = text.split("\n")
    scans = [i for i, line in enumerate(lines) if line.startswith("#S ")] if "#S " in text else []
    if len(scans) < 2:
        entries = [_curve("", [], lines, 0, axes, column, path.suffix.lower() == ".xye")]
    else:
        entries, motors = [], list[str]()
        for before, (start, stop) in zip([0, *scans], pairwise([*scans, len(lines)]), strict=False):
            motors = [line for line in lines[before:start] if line.startswith("#O")] or motors
            name = f"#{''.join(lines[start].split()[1:2])}"
            if all(line.startswith("#") or not line.strip() for line in lines[start:stop]):
                entries.append(Entry(name, refusal="the scan has no points"))
            else:
                entries.append(_curve(name, motors, lines[start:stop], start, axes, column))
    for entry in entries:
        entry.quantity = entry.quantity or IMPLIED.get(path.suffix.lower(), "")
    return entries


def _curve(
    label: str,
    above: Lines,
    lines: Lines,
    offset: int,
    axes: Sequence[str],
    column: str | None,
    xye: bool = False,
) -> Entry:
    first = _first_row(lines, offset)
    header, body = above + [line.strip() for line in lines[:first]], lines[first:]
    data = _rows(body, offset + first)
    check_amount(1, len(data))
    if len(data) < 2:
        raise UserError(f"line {offset + first + 1} is the only row of numbers")
    names = _column_names(header, data.shape[1])
    numbered = data.shape[1] > 2 and _counts_rows(data[:, 0]) and _steady(data[:, 1])  # as pandas saves it
    along = int(numbered and not (names and (quantity_of(names[0]) or "Epoch" in names)) and column != "2")
    abscissa = data[:, along].copy()
    steps = np.diff(abscissa)
    if (wrong := ~(np.isfinite(steps) & (steps * np.sign(np.median(steps)) > 0))).any():
        row = int(wrong.argmax()) + 1
        line = offset + first + [i for i, text in enumerate(body) if _cells(text)][row] + 1
        raise UserError(
            f"line {line}: the first column must rise or fall throughout, "
            f"but {abscissa[row]:g} follows {abscissa[row - 1]:g}"
        )
    entry = Entry(label, abscissa=abscissa)
    fit2d = len(header) == 4 and header[3].isdigit()
    if fit2d and int(header[3]) != len(data):
        entry.notes.append(f"line 4 promises {header[3]} points, but {len(data)} follow")
    if first and not fit2d and _like_a_row(lines[first - 1], axes):
        if any(map(quantity_of, _column_names(header[:-1], data.shape[1])[:2])):  # the header had ended
            raise UserError(f"line {offset + first}: {header[-1]!r:.40} is not a row of numbers")
        entry.notes.append(f"line {offset + first}, {header[-1]!r:.40}, was taken for part of the header")
    entry.quantity = quantity_of(header[1] if fit2d else names[along] if names else "")
    counts = _intensity_column(names, data, along) if column is None else _named_column(names, data, column)
    entry.y = data[:, counts].copy()
    beside = names[counts + 1] if names[counts + 1 :] else ""
    if ERRORS.search(beside) or (xye and data.shape[1] == 3 and counts == 1):
        entry.errors = deviations(data[:, counts + 1], beside)
    if column is None and data.shape[1] > 2 and (data.shape[1] > 4 or counts > 1 or _steady(entry.y)):
        name = names[counts] if names else f"number {counts + 1}"
        entry.notes.append(f"of {data.shape[1]} columns, {name} is the pattern; --pattern names another")
    values = _settings(header)
    if (length := named_values(["wavelength"], values).get("wavelength")) is not None:
        entry.wavelength = length * 1e10 if length < 1e-6 else length  # pyFAI gives metres
    entry.position = named_values(axes, values)
    return entry


def _cells(line: str) -> list[str]:
    """A comma between digits is a decimal one if something else divides the columns."""
    if line.lstrip().startswith(COMMENTS):
        return []
    line = line.partition("#")[0].replace('"', "").strip("\x1a\0 ")
    parts = line.replace(";", " ").split()
    if len(parts) > 1 and not any(part.endswith(",") for part in parts):
        return parts if "." in line else [part.replace(",", ".") for part in parts]
    return [cell.strip() for cell in " ".join(parts).rstrip(",").split(",") if line.strip(",; \t")]


def _first_row(lines: Lines, offset: int) -> int:
    """Numbers may stand in a header too, but not after SPEC's or PDFgetX's line of column names."""
    named = next((i for i, line in enumerate(lines[:400]) if line.startswith("#L ")), 0)
    above: list[str] = []
    for i in range(named, len(lines)):
        if len(cells := _cells(lines[i])) > 1:
            if all(number(cell) is not None for cell in cells):
                # Either of these is more likely a damaged row than the end of the header.
                if len(above) == len(cells) and number(above[-1]) is not None and not SETTING.match(above[0]):
                    _row(above, len(above), offset + i - 1)
                return i
            if re.match(r"[-+]?\d*\.\d", cells[0]):
                _row(cells, len(cells), offset + i)
        above = cells
    raise UserError("it has no line of two or more numbers" if any(lines) else "it is empty")


def _like_a_row(line: str, axes: Sequence[str]) -> bool:
    """Whether a header's last line might be a damaged row: "overflow 10.5", or "error error"."""
    if not (cells := _cells(line)) or re.search("[:=]", line):
        return False
    if cells[0].casefold() in map(str.casefold, ("wavelength", *axes)):
        return False
    repeated = len(cells) > 1 and len(set(cells)) == 1 and cells[0].isalpha()
    return repeated or number(re.split("[ ,]", cells[-1])[-1]) is not None


def _rows(body: Lines, offset: int) -> np.ndarray:
    with suppress(ValueError):
        return np.loadtxt(body, ndmin=2, delimiter="," if "," in body[0] and "." in body[0] else None)
    width = len(_cells(body[0]))
    return np.array(
        [_row(cells, width, offset + i) for i, line in enumerate(body) if (cells := _cells(line))]
    )


def _row(cells: list[str], width: int, index: int) -> list[float | None]:
    values = [number(cell) for cell in cells]
    if None in values:
        raise UserError(f"line {index + 1}: {cells[values.index(None)]!r:.40} is not a number")
    if len(values) != width:
        raise UserError(f"line {index + 1}: expected {width} numbers, as above, but found {len(values)}")
    return values


def _column_names(header: Lines, width: int) -> list[str]:
    """From SPEC's #L line, or else the last one, if it has a name for each column."""
    texts = [line[2:] for line in header if line.startswith("#L ")] or [h for h in header if h.strip("#-= ")]
    line = texts[-1].lstrip("".join(COMMENTS)).replace('"', "").strip() if texts else ""
    for divider in (r"\s*[,;\t]\s*", r"\s{2,}", r"\s+(?![(\[\s])"):
        if len(names := re.split(divider, line)) == width:
            return names
    return []


def _counts_rows(values: np.ndarray) -> bool:
    return values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def _steady(values: np.ndarray) -> bool:
    """Like an abscissa, but for one damaged value. A few intensities may look so by chance."""
    rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
    return len(values) >= 10 and int(min(np.sum(~rising), np.sum(~falling))) <= 2


def _intensity_column(names: list[str], data: np.ndarray, along: int) -> int:
    """The first after the abscissa that is not named as its error, or as the abscissa in other terms."""
    if {"Epoch", "Seconds"} & set(names[1:-1]):  # SPEC's clocks and monitors come before the detector
        return len(names) - 1
    for i in range(along + 1, len(names)):
        if not (ERRORS.search(names[i]) or (quantity_of(names[i]) and _steady(data[:, i]))):
            return i
    return along + 1


def _named_column(names: list[str], data: np.ndarray, wanted: str) -> int:
    if (index := find_name(wanted, names)) is not None:
        return index
    if wanted.isdecimal() and 1 < int(wanted) <= data.shape[1]:
        return int(wanted) - 1
    known = listed(names, 30) or f"unnamed, so give a number from 2 to {data.shape[1]}"
    raise UserError(f"no column is named {wanted!r}; the columns are {known}")


def _settings(header: Lines) -> dict[str, float]:
    """Lines such as "temperature = 300 K", and SPEC's motors."""
    pairs = [re.split("[:=]", line.lstrip("".join(COMMENTS)), maxsplit=1) for line in header]
    values = {pair[0].strip(): leading_number(pair[1]) for pair in pairs if len(pair) == 2}
    motors, places = (
        "  ".join(line.partition(" ")[2].strip() for line in header if re.match(start, line))
        for start in (r"#O\d", r"#P\d")
    )
    if re.fullmatch(rf"(\s*{NUMBER}(?!\S))+", places):
        values |= zip(re.split(r"\s{2,}", motors), map(float, places.split()), strict=False)
    return {name: value for name, value in values.items() if value is not None}
