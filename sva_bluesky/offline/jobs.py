"""Reading one file, or one frame of a stack. This is what Dask's workers run."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import SetupError, UselessFrame
from ..readers import arrays, curves, hdf5, images, sheets, tables
from ..readers.entry import Entry, Q
from ..reduction.reducer import Reducer


class Job(NamedTuple):
    path: Path
    kind: str
    part: hdf5.Part | None = None


@dataclass(frozen=True)
class Reader:
    axes: tuple[str, ...]
    pattern: str | None  # a column, variable or dataset
    reducer: Reducer
    _latest: list[np.ndarray] = field(default_factory=list)

    def __call__(self, job: Job) -> list[Entry] | str:
        """The entries, or why the file cannot be read."""
        try:
            return [self._sharing(entry) for entry in self._read(job)]
        except SetupError as error:
            raise SetupError(f"{job.path.name}: {error}") from None
        except Exception as error:  # each library fails in its own way on a damaged file
            return cause(error)

    def _sharing(self, entry: Entry) -> Entry:
        """One copy of an abscissa serves the files that follow, which halves the memory."""
        if entry.abscissa is not None:
            if not (self._latest and np.array_equal(self._latest[0], entry.abscissa)):
                self._latest[:] = [entry.abscissa]
            entry.abscissa = self._latest[0]
        return entry

    def _read(self, job: Job) -> list[Entry]:
        path, kind = job.path, job.kind
        if kind == "table":
            return tables.read_spectra(sheets.Sheet(path, self.axes), self.axes, self.pattern)
        if kind == "series":
            return arrays.read_series(path, self.axes)
        if kind == "netcdf":
            return arrays.read_netcdf(path, self.axes, self.pattern)
        if job.part:
            return [self._reduce(hdf5.read_frame(path, job.part), {})]
        if kind == "image":
            found = [self._reduce(*frame) for frame in images.frames_in(path, self.axes)]
            return found if len(found) == 1 else [replace(e, label=f":{i}") for i, e in enumerate(found)]
        return curves.read_curves(path, self.axes, self.pattern)

    def _reduce(self, frame: np.ndarray, position: dict[str, Any]) -> Entry:
        try:
            pattern = self.reducer.reduce(frame)
        except UselessFrame as error:
            return Entry(position=position, refusal=str(error), failure=error.failure)
        quantity = Q if self.reducer.geometry else ""
        y, abscissa, flux = pattern.y, pattern.abscissa, pattern.flux
        return Entry("", y, abscissa, quantity, position=position, flux=flux, shape=pattern.shape)


def cause(error: Exception) -> str:
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return (
        text if isinstance(error, ValueError | OSError) else f"it is damaged ({type(error).__name__}: {text})"
    )
