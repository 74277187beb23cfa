"""From files to entries with positions."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..config.analysis import FileReader, ReadConfig
from ..errors import SetupError, UselessFrame, UserError
from ..parallel import ParallelMap
from ..readers import hdf5
from ..readers.custom import custom_reader, read_custom
from ..readers.entry import Entry, Q, cause, check_amount, listed
from ..readers.formats import COLUMNS, CURVE, CUSTOM, HDF5, IMAGE, Format
from ..reduction.reducer import Reducer
from .listing import FRAMES, Listing
from .loaded import LoadedData
from .placing import place

MAX_BYTES = 10**10
FOR_ANY_FILE = {"pattern", "monitor", "exposure", "normalise", "min_flux"}  # of the options of a reduction
MAY_HOLD_FRAMES = {*FRAMES, CUSTOM}
WRITTEN_ONCE = {CURVE, COLUMNS, IMAGE}
Stamp = tuple[int, int]


class FileJob(NamedTuple):
    path: Path
    form: Format
    part: hdf5.Part | None = None  # one frame of a stack


@dataclass
class JobReader:
    """Reads one file, or one frame of a stack. This is what Dask's workers run."""

    sought: tuple[str, ...]
    pattern: str | None  # a column, variable or dataset
    reducer: Reducer
    readers: Mapping[str, FileReader] | None
    has_axes: bool
    _abscissa: np.ndarray | None = None

    def __call__(self, job: FileJob) -> list[Entry] | str:
        """The entries, or why the file cannot be read."""
        try:
            entries = [self._reduced(entry) for entry in self._read(*job)]
        except SetupError as error:
            raise SetupError(f"{job.path.name}: {error}") from None
        except Exception as error:
            return cause(error)
        for i, entry in enumerate(entries):
            entry.label = entry.label or (f":{i}" if len(entries) > 1 else "")
            if np.array_equal(entry.abscissa, self._abscissa):  # type: ignore[arg-type]
                entry.abscissa = self._abscissa  # one copy for all files halves the memory
            self._abscissa = entry.abscissa
        return entries

    def _read(self, path: Path, form: Format, part: hdf5.Part | None) -> Iterable[Entry]:
        if reader := custom_reader(path, self.readers):
            return read_custom(reader, path, self.sought if self.has_axes else ())
        if part:
            return [Entry(y=hdf5.read_frame(path, part))]
        assert form.read
        return form.read(path, self.sought, self.pattern)

    def _reduced(self, entry: Entry) -> Entry:
        if entry.y.ndim < 2:
            return entry
        try:
            made = self.reducer.reduce(entry.y)
        except UselessFrame as error:
            return Entry(position=entry.position, time=entry.time, refusal=str(error), failure=error.failure)
        entry.y, entry.abscissa, entry.quantity = made.y, made.abscissa, Q if self.reducer.geometry else ""
        entry.flux, entry.shape, entry.scatters = made.flux, made.shape, made.scatters
        return entry


class FileLoader:
    """A `Loader`. A later `poll` reads only what has changed."""

    def __init__(self, inputs: Sequence[Path], options: ReadConfig, parallel: ParallelMap) -> None:
        if len(options.patterns) > 1:
            raise UserError("files have one pattern each, so pattern takes one name")
        self._inputs, self._options, self._parallel = inputs, options, parallel
        pattern, reducer = next(iter(options.patterns), None), Reducer.of(options)
        self._reader = JobReader(options.sought, pattern, reducer, options.readers, bool(options.axes))
        self._found: dict[Path, list[Entry]] = {}
        self._faults: dict[Path, str] = {}
        self._frames: dict[tuple[Path, hdf5.Part | None], Entry] = {}  # of stacks, which grow
        self._seen: dict[Path, Stamp] = {}
        self._read_at: dict[Path, Stamp] = {}
        self._listing: Listing | None = None

    def poll(self, filling: bool = False) -> bool:
        """While `filling`, a new pattern must first keep still."""
        listing, before = Listing(self._inputs, self._options), self._listing
        forms = listing.formats
        stamps = {path: stamp for path in listing.files() if (stamp := _stamp(path))}
        if (
            sum(stamps[p][0] for p in stamps if p in forms and forms[p].kind not in MAY_HOLD_FRAMES)
            > MAX_BYTES
        ):
            raise UserError(f"the files hold more than {MAX_BYTES / 1e9:g} GB, the limit for all but frames")
        new = [path for path, stamp in stamps.items() if self._read_at.get(path) != stamp]
        if filling:
            single = {path for path, form in forms.items() if form.kind in WRITTEN_ONCE}
            new = [p for p in new if p not in single or p in self._read_at or self._seen.get(p) == stamps[p]]
        self._seen, self._listing = stamps, listing
        self._read({path: forms[path] for path in new if path in forms})
        self._read_at |= {path: stamps[path] for path in new}
        return bool(new) or bool(before and before.formats.keys() - forms.keys())

    def loaded(self, filling: bool = False) -> LoadedData:
        """While `filling`, a file that cannot be read may yet become whole, so it stops nothing."""
        listing = self._listing
        assert listing
        root = Path(os.path.commonpath([path.parent for path in listing.formats] or [Path()]))
        labels = {path: path.relative_to(root).as_posix() for path in listing.formats}
        faults = {labels[path]: self._faults[path] for path in labels if path in self._faults}
        if faults and not (self._options.skip_bad or filling):
            advice = f"{len(faults)} of {len(labels)} files cannot be read. --skip-bad leaves them out."
            lines = [f"{label}: {fault}" for label, fault in faults.items()]
            raise UserError("\n".join([*lines[:20], advice] if len(labels) > 1 else lines))
        found = {
            path: [
                replace(e, label=label + e.label, form=listing.formats[path].name) for e in self._found[path]
            ]
            for path, label in labels.items()
            if path in self._found and (filling or label not in faults)
        }
        data = place(found, labels, listing, self._options)
        data.entries += [Entry(label, refusal=fault) for label, fault in faults.items()]
        has_frames = any(form.kind is IMAGE for form in listing.formats.values()) or bool(self._frames)
        has_frames |= any(entry.shape for entry in data.entries)
        if not has_frames and (idle := self._options.reduction.keys() - FOR_ANY_FILE):
            data.notes.append(f"No input holds frames, so these had no effect: {', '.join(sorted(idle))}.")
        data.notes += [] if labels else [f"No file to read: {listed(self._inputs)}."]
        data.title = next(iter(labels.values())) if len(labels) == 1 else root.name
        return data

    def _read(self, forms: dict[Path, Format]) -> None:
        reader, stacks = self._reader, {}
        for path, form in forms.items():
            self._faults.pop(path, None)
            if form.kind is HDF5:
                try:
                    are_frames = bool(self._options.poni or self._options.reducer)
                    stacks[path] = hdf5.contents(path, reader.sought, reader.pattern, are_frames)
                except Exception as error:
                    self._faults[path] = cause(error)
        frames = [
            FileJob(path, forms[path], part) for path, parts in stacks.items() for _, part in parts if part
        ]
        jobs = [FileJob(path, form) for path, form in forms.items() if form.kind is not HDF5]
        jobs += [
            job
            for job in frames
            if (known := self._frames.get((job.path, job.part))) is None or known.refusal
        ]
        check_amount(len(jobs), 1)
        for job, result in zip(jobs, self._parallel.map(reader, jobs), strict=True):
            if isinstance(result, str):
                self._faults[job.path] = f"frame {job.part[1]}: {result}" if job.part else result
            elif job.part:
                [self._frames[job.path, job.part]] = result
            else:
                self._found[job.path] = result
        for path in stacks.keys() - self._faults.keys():
            self._found[path] = [self._filled(path, entry, part) for entry, part in stacks[path]]

    def _filled(self, path: Path, entry: Entry, part: hdf5.Part | None) -> Entry:
        if part is None:
            return entry
        frame = self._frames[path, part]
        return replace(
            frame,
            label=entry.label,
            position=entry.position,
            units=entry.units,
            column=entry.column,
            time=entry.time,
        )


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:  # a writer has just renamed it
        return None
    return status.st_size, status.st_mtime_ns
