"""From documents to entries, by the same steps as the live agent takes."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..agent.intake import Intake
from ..agent.scans import scan_error, scanned_keys
from ..beamline.documents import Listener, Reading, is_dark_run
from ..config.analysis import ReadConfig
from ..config.reduction import FILES, INTEGRATION, Reduction
from ..errors import SetupError, UserError
from ..parallel import ParallelMap
from ..readers.entry import Q, listed
from ..science import Axis
from ..states import Failure, PointKind
from ..storage.records import Measurement
from ..storage.settings import Settings
from .feeds import home_of, open_feed
from .loaded import LoadedData, as_entry

BATCH_BYTES, BATCH_EVENTS = 200_000_000, 1024  # of events that wait to be reduced
FILE_TIMEOUT_S = 60  # for a live frame's file
STILL = 0.1  # of an axis's whole range: if it moves less during a run, the run is at one position


class RunLoader:
    """A `Loader`. The first run of the sample sets the axes and the reduction, where the user has not."""

    def __init__(
        self,
        feeds: Sequence[Any],
        uids: Sequence[str],
        options: ReadConfig,
        parallel: ParallelMap,
        stack: ExitStack,
    ) -> None:
        self._options, self._uids, self._parallel = options, tuple(uids), parallel
        self._home = next(filter(None, (home_of(feed) for feed in feeds if isinstance(feed, Path))), None)
        self._feeds = [open_feed(feed, uids, options, stack) for feed in feeds]
        self._listener = Listener()
        self._intake: Intake | None = None
        self._waiting: list[tuple[float, Reading]] = []  # each with the time at which to give it up
        self._found: dict[tuple[str, str, int], Measurement] = {}
        self._starts: dict[str, dict[str, Any]] = {}
        self._units: dict[str, str] = {}
        self._recorded: Settings | None = None
        self._damaged = Counter[str]()

    def poll(self, filling: bool = False) -> bool:
        before, size, events = dict(self._found), 0, 0
        for feed in self._feeds:
            for name, doc in feed(filling):
                self._on_document(name, doc)
                if name == "event":
                    size, events = size + sum(map(_bytes, doc.get("data", {}).values())), events + 1
                if size > BATCH_BYTES or events >= BATCH_EVENTS:
                    self._reduce_waiting(may_wait=True)
                    size = events = 0
        self._reduce_waiting(may_wait=filling)
        return any(before.get(key) is not found for key, found in self._found.items())

    def _on_document(self, name: str, doc: dict[str, Any]) -> None:
        try:
            if name == "start" and not is_dark_run(doc):
                asked = (self._options.query or {}).items()
                if not doc["uid"].startswith(self._uids or "") or any(_lookup(doc, k) != v for k, v in asked):
                    return
                self._starts[doc["uid"]] = doc
            self._listener(name, doc)
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            self._damaged[f"{name!s:.20} ({error!r:.60})"] += 1

    def _reduce_waiting(self, may_wait: bool) -> None:
        now = time.monotonic()
        readings = list(filter(self._wants, self._listener.take()))
        if not (intake := self._intake):
            return
        new = filter(self._is_new, intake.select(readings, final=not may_wait))
        self._waiting += [(now + FILE_TIMEOUT_S, reading) for reading in new]
        waiting = self._waiting
        jobs = [(reading.alone(), not may_wait or due < now) for due, reading in waiting]
        results = self._parallel.map(partial(_extract, intake), jobs)
        self._waiting = []
        for (due, reading), found in zip(waiting, results, strict=True):
            if found is None:
                self._waiting.append((due, reading))
            elif PointKind.of_id(found.id) is PointKind.BEAM_CHECK:
                if intake.vet_check(found).pattern:
                    intake.excuse(found.mode)
            else:
                self._found.pop(reading.key, None)  # a repeat after a rewind counts from when it was taken
                self._found[reading.key] = self._vetted(intake, found)

    def _vetted(self, intake: Intake, found: Measurement) -> Measurement:
        if count := intake.darks_before(found):
            used = [key for key, m in self._found.items() if m.pattern and m.mode == found.mode]
            for key in used[-count:]:
                self._found[key] = self._found[key].refused(
                    "no beam, as later frames showed", Failure.NO_BEAM
                )
            intake.forget()
            for m in self._found.values():
                if m.pattern:
                    intake.remember(m.pattern, m.mode, m.position)
        found = intake.vet(found)
        if found.pattern:
            intake.remember(found.pattern, found.mode, found.position)
        return found

    def _wants(self, reading: Reading) -> bool:
        start = reading.run.start
        if start["uid"] not in self._starts or start.get("is_calibration"):
            return False
        names = self._options.axes or _axes_of(start, self._options.abscissa)
        if self._intake is None and names and reading.stream.startswith(self._options.stream):
            self._begin(reading, names)
        return self._intake is not None

    def _is_new(self, reading: Reading) -> bool:
        return not (known := self._found.get(reading.key)) or known.time != reading.event["time"]

    def _begin(self, reading: Reading, names: Sequence[str]) -> None:
        ours = dict(reading.run.start.get("sva") or {})
        self._intake = Intake(_reduction_of(ours, self._home, self._options.reduction), names)
        self._units = {name: reading.data_keys.get(name, {}).get("units") or "" for name in names}
        if "axes" in ours:
            self._recorded = Settings(tuple(Axis(**axis) for axis in ours["axes"]), ours)

    def _refuse_scans(self) -> None:
        """Single numbers, from runs that each scan something else while the axes stand still."""
        runs, scanned = defaultdict[str, list[list[float]]](list), set[str]()
        for m in self._found.values():
            others = set(scanned_keys(self._starts[m.run])) - set(m.position)
            if others and m.pattern and m.pattern.y.size == 1:
                runs[m.run].append([at for at in m.position.values() if not isinstance(at, str)])
                scanned |= others
        if len(scans := [np.array(rows) for rows in runs.values() if len(rows) > 1]) > 1:
            within = np.median([np.ptp(rows, axis=0) for rows in scans], axis=0)
            if (within <= STILL * np.ptp(np.concatenate(scans), axis=0)).all():
                raise scan_error(scanned)

    def loaded(self, filling: bool = False) -> LoadedData:
        quantity = (Q if self._intake.integrates else self._intake.abscissa_label) if self._intake else ""
        self._refuse_scans()
        entries = [as_entry(found, quantity, self._units) for found in self._found.values()]
        used, notes = {key[0] for key in self._found}, [] if self._starts else ["No run was found."]
        if idle := [uid[:8] for uid in self._starts if uid not in used]:
            has_axes, stream = self._intake or self._options.axes, self._options.stream
            lack = f"{stream} events of a sample (--stream)" if has_axes else "scanned axis (--axes)"
            notes.append(f"Left out, since they have no {lack}: the runs {listed(idle)}.")
        if self._intake and self._intake.ignored and not used:
            notes.append(f"{self._intake.ignored}.")
        if self._damaged:
            notes.append(f"Damaged documents were skipped: {listed(self._damaged, 3)}.")
        samples = dict.fromkeys(filter(None, (_sample(self._starts[uid]) for uid in sorted(used))))
        if len(samples) > 1:
            notes.append(f"The runs are of several samples: {listed(sorted(samples))}. --query picks one.")
        return LoadedData(entries, notes, self._recorded, listed(samples, 2))


def _axes_of(start: Mapping[str, Any], abscissa: Any) -> list[str]:
    """A campaign's, or those that any other plan scanned, unless that scan is one pattern."""
    ours, scanned = start.get("sva") or {}, scanned_keys(start)
    named = [axis["name"] for axis in ours.get("axes", ())] or ours.get("position")
    return list(named or ([] if isinstance(abscissa, str) and abscissa in scanned else scanned))


def _reduction_of(ours: dict[str, Any], home: Path | None, given: dict[str, Any]) -> Reduction:
    """A campaign's own, but for what is `given`. Files in its folder have moved with that, to `home`."""
    replaced = ("reducer", *INTEGRATION) if "reducer" in given else ("reducer",) if "poni" in given else ()
    own = {name: value for name, value in ours.get("reduction", {}).items() if name not in replaced}
    if "reducer" in own:
        raise UserError(f"the campaign's reducer is the {own['reducer']}: pass it again, as reducer=")
    parts = {name: value.values() if isinstance(value, dict) else [value] for name, value in own.items()}
    if lost := [name for name in own if "array" in parts[name] and name not in given]:
        raise UserError(f"the campaign's {lost[0]} was an array, which no run holds: give it again")

    def moved(file: Any) -> Any:
        if isinstance(file, dict):  # one for each mode
            return {mode: moved(each) for mode, each in file.items()}
        inside = home and "folder" in ours and Path(str(file)).is_relative_to(ours["folder"])
        return home / Path(file).relative_to(ours["folder"]) if home and inside else file

    own |= {name: moved(own[name]) for name in own.keys() & set(FILES)}
    return Reduction.parse(own).model_copy(update=given)


def _sample(start: Mapping[str, Any]) -> str:
    campaign = Path(_lookup(start, "sva.folder") or "").name
    return str(start.get("sample_name") or _lookup(start, "sample.name") or start.get("sample") or campaign)


def _extract(intake: Intake, job: tuple[Reading, bool]) -> Measurement | None:
    """A catalog holds other scans too, so a run that does not fit the options is refused and ends nothing."""
    try:
        return intake.extract(*job)
    except SetupError as error:
        run, _, seq_num = job[0].key
        when = job[0].event["time"]
        return Measurement(run, seq_num, "", when, None, {}, {}, None, str(error), failure=Failure.FRAME)


def _lookup(start: Any, key: str) -> Any:
    for part in key.split("."):
        start = start.get(part) if isinstance(start, Mapping) else None
    return start


def _bytes(value: Any) -> int:
    return 32 * np.size(value) if isinstance(value, list) else getattr(value, "nbytes", 8)
