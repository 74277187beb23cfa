"""Files in a format that a user's own `FileReader` reads."""

from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..config.analysis import FileReader
from ..errors import UserError
from .arrays import checked_abscissa
from .entry import Entry, check_amount, name_abscissa, named_values

RESERVED = ("pattern", "abscissa", "abscissa_label", "errors")


def custom_reader(path: Path, readers: Mapping[str, FileReader] | None) -> FileReader | None:
    return next((reader for end, reader in (readers or {}).items() if path.name.lower().endswith(end)), None)


def read_custom(reader: FileReader, path: Path, axes: Sequence[str]) -> Iterator[Entry]:
    """One at a time. The `y` of an entry may be a frame, which is yet to be reduced."""
    for count, point in enumerate(reader(path), 1):
        if not isinstance(point, Mapping) or "pattern" not in point:
            raise UserError(
                f'its reader must give a list of dictionaries with a "pattern", not {point!r:.60}'
            )
        y, abscissa = np.atleast_1d(point["pattern"]), checked_abscissa(point.get("abscissa"))
        if y.dtype.kind not in "biuf" or (
            abscissa is not None and not (y.ndim == 1 and y.shape == abscissa.shape)
        ):
            raise UserError("its reader must give a frame of numbers, or a pattern as long as its abscissa")
        errors = None if point.get("errors") is None else np.atleast_1d(point["errors"])
        if errors is not None and (errors.dtype.kind not in "iuf" or errors.shape != (len(y),) or y.ndim > 1):
            raise UserError("its reader's errors must be a number for each value of a 1D pattern")
        check_amount(count, len(y))
        numbers: dict[str, Any] = {name: value for name, value in point.items() if name not in RESERVED}
        position = named_values(axes or list(numbers), numbers)
        if wrong := [name for name, value in position.items() if not isinstance(value, Real)]:
            raise UserError(f"its reader gives {position[wrong[0]]!r:.40} for {wrong[0]}, which is no number")
        position = {name: float(value) for name, value in position.items()}
        entry = Entry("", y if y.ndim > 1 else y.astype(float), abscissa, position=position, errors=errors)
        name_abscissa([entry], str(point.get("abscissa_label", "")))
        yield entry
