"""Dates and times of day, as seconds since 1970. Without a time zone they are local."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import numpy as np
from dateutil import parser

from ..errors import UserError

IN_NAME = r"(?:19|20)\d\d-?\d\d-?\d\d[T _-]?\d\d[-_:]?\d\d[-_:]?\d\d(?!\d)"
TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?"
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Only forms in which the day cannot be taken for the month.
STAMP = (
    rf"(?:19|20)\d\d[-/.]\d\d[-/.]\d\d[T ]+{TIME}(?:Z|[-+]\d\d:?\d\d)?"
    rf"|(?:{MONTH} +\d\d?,?|\d\d?[ -]{MONTH})[ -]+(?:{TIME} +\d{{4}}|\d{{4}},? +{TIME})"
)
DAY_S = 86_400


def time_in(text: str) -> float | None:
    if found := re.search(STAMP, text, re.I):
        for parse in (datetime.fromisoformat, parser.parse):
            with suppress(ValueError, OverflowError):
                return parse(found[0]).timestamp()
    return None


def time_in_name(name: str) -> float | None:
    with suppress(ValueError):
        if found := re.search(rf"(?<!\d){IN_NAME}", name):
            return datetime.strptime(re.sub(r"\D", "", found[0]), "%Y%m%d%H%M%S").timestamp()
    return None


def readings(cells: Sequence[str]) -> list[np.ndarray]:
    """Each way to read a column as times: none, one, or two if 01/02 may be January or February."""
    cells = [cell.strip() for cell in cells]
    if all(re.fullmatch(TIME, cell) for cell in cells):  # a step back is midnight
        [seconds] = readings([f"2000-01-01 {cell}" for cell in cells]) or [np.empty(0)]
        passed = np.cumsum(np.diff(seconds, prepend=seconds[:1]) < -DAY_S / 2)
        return [seconds + DAY_S * passed] if len(seconds) else []
    if re.search(STAMP, cells[0], re.I):
        times = [time_in(cell) for cell in cells]
        return [] if None in times else [np.array(times)]
    if not re.match(r"\d\d?[-/.]\d\d?[-/.]\d\d|\d{4}-\d\d-\d\d$", cells[0]):
        return []
    import pandas

    found = {}
    for dayfirst in [False] if cells[0][:4].isdigit() else [True] if cells[0][2] == "." else [False, True]:
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            if form := pandas.tseries.api.guess_datetime_format(cells[0], dayfirst):
                dates = pandas.to_datetime(cells, format=form).to_pydatetime()
                found[form] = np.array([date.timestamp() for date in dates])
    return list(found.values())


def as_positions(cells: Sequence[str]) -> np.ndarray | None:
    """None if the cells are not all times."""
    found = readings(cells)
    if len(found) > 1 and not np.array_equal(np.diff(found[0]), np.diff(found[1])):
        raise UserError(f"in {cells[0]!r}, either number may be the month. Write dates as in 2024-02-01")
    return found[0] if found else None
