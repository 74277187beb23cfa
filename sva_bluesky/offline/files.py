"""From files to entries with positions."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from ..config.reduction import Reduction
from ..errors import UserError
from ..parallel import ParallelMap
from ..readers import hdf5
from ..readers.entry import Entry, check_amount, listed
from ..reduction.reducer import Reducer
from .jobs import Job, Reader, cause
from .listing import FRAMES, Listing
from .options import LoadedData, Options
from .placing import place

MAX_BYTES = 10**10
FOR_ANY_FILE = {"pattern", "monitor", "exposure", "normalise", "min_flux"}  # of the options of a reduction
Stamp = tuple[int, int]


class Files:
    """A `Source`. A later `poll` reads only what has changed."""

    def __init__(self, inputs: Sequence[Path], options: Options, bulk: ParallelMap) -> None:
        self._inputs, self._options, self._bulk = inputs, options, bulk
        self._reduction = Reduction(**options.reduction)
        self._reader = Reader(options.sought, options.reduction.get("pattern"), Reducer.of(self._reduction))
        self._found: dict[Path, list[Entry]] = {}
        self._faults: dict[Path, str] = {}
        self._frames: dict[Job, Entry] = {}  # of stacks, which grow
        self._seen: dict[Path, Stamp] = {}
        self._read_at: dict[Path, Stamp] = {}
        self._listing: Listing | None = None

    def poll(self, filling: bool = False) -> bool:
        """While `filling`, a new pattern must first keep still."""
        listing, before = Listing(self._inputs, self._options), self._listing
        stamps = {path: stamp for path in listing.files() if (stamp := _stamp(path))}
        if sum(stamps[p][0] for p in stamps if listing.kinds.get(p) not in FRAMES) > MAX_BYTES:
            raise UserError(f"the files hold more than {MAX_BYTES / 1e9:g} GB, the limit for all but frames")
        new = [path for path, stamp in stamps.items() if self._read_at.get(path) != stamp]
        if filling:
            single = {path for path, kind in listing.kinds.items() if kind in ("curve", "columns", "image")}
            new = [p for p in new if p not in single or p in self._read_at or self._seen.get(p) == stamps[p]]
        self._seen, self._listing = stamps, listing
        self._read({path: listing.kinds[path] for path in new if path in listing.kinds})
        self._read_at |= {path: stamps[path] for path in new}
        return bool(new) or bool(before and before.kinds.keys() - listing.kinds.keys())

    def haul(self, filling: bool = False) -> LoadedData:
        """While `filling`, a file that cannot be read may yet become whole, so it stops nothing."""
        listing = self._listing
        assert listing
        root = Path(os.path.commonpath([path.parent for path in listing.kinds] or [Path()]))
        labels = {path: path.relative_to(root).as_posix() for path in listing.kinds}
        faults = {labels[path]: self._faults[path] for path in labels if path in self._faults}
        if faults and not (self._options.skip_bad or filling):
            advice = f"{len(faults)} of {len(labels)} files cannot be read. --skip-bad leaves them out."
            lines = [f"{label}: {fault}" for label, fault in faults.items()]
            raise UserError("\n".join([*lines[:20], advice] if len(labels) > 1 else lines))
        found = {
            path: [replace(entry, label=label + entry.label) for entry in self._found[path]]
            for path, label in labels.items()
            if path in self._found and (filling or label not in faults)
        }
        haul = place(found, labels, listing, self._options)
        haul.entries += [Entry(label, refusal=fault) for label, fault in faults.items()]
        if (idle := self._options.reduction.keys() - FOR_ANY_FILE) and not set(FRAMES) & {
            *listing.kinds.values()
        }:
            haul.notes.append(f"No input holds frames, so these had no effect: {', '.join(sorted(idle))}.")
        haul.notes += [] if labels else [f"No file to read: {listed(self._inputs)}."]
        haul.title = next(iter(labels.values())) if len(labels) == 1 else root.name
        return haul

    def _read(self, kinds: dict[Path, str]) -> None:
        reader, stacks = self._reader, {}
        for path, kind in kinds.items():
            self._faults.pop(path, None)
            if kind == "hdf5":
                try:
                    integrated = "poni" in self._options.reduction
                    stacks[path] = hdf5.contents(path, reader.axes, reader.pattern, integrated)
                except Exception as error:  # as in `Reader`
                    self._faults[path] = cause(error)
        frames = [Job(path, "hdf5", part) for path, parts in stacks.items() for _, part in parts if part]
        jobs = [Job(path, kind) for path, kind in kinds.items() if kind != "hdf5"]
        jobs += [job for job in frames if job not in self._frames or self._frames[job].refusal]
        check_amount(len(jobs), 1)
        for job, result in zip(jobs, self._bulk.map(reader, jobs), strict=True):
            if isinstance(result, str):
                self._faults[job.path] = f"frame {job.part[1]}: {result}" if job.part else result
            elif job.part:
                [self._frames[job]] = result
            else:
                self._found[job.path] = result
        for path in stacks.keys() - self._faults.keys():
            self._found[path] = [self._filled(path, entry, part) for entry, part in stacks[path]]

    def _filled(self, path: Path, entry: Entry, part: hdf5.Part | None) -> Entry:
        if part is None:
            return entry
        frame = self._frames[Job(path, "hdf5", part)]
        return replace(frame, label=entry.label, position=entry.position, units=entry.units)


def _stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError:  # a writer has just renamed it
        return None
    return status.st_size, status.st_mtime_ns
