"""A campaign's folder. docs/reference/folder.md gives its format."""

import hashlib
import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..beamline import tiled_client
from ..beamline.wire import events_in
from ..errors import UserError
from . import stacks, tiled_store
from .journal import Journal
from .settings import Settings
from .tidy import TidyRun

SETTINGS, JOURNAL, SUMMARY = "settings.json", "journal.sqlite", "summary.png"
TABLES = (
    "measurements.csv",
    "transitions.csv",
    "hysteresis.csv",
    "unplaced.csv",
    "lag.csv",
    "regions.csv",
    "boundaries.csv",
    "curves.csv",
    "best.csv",
    "next.csv",
)
EXPORTS = (*TABLES, "series.npz", SUMMARY)
OWN = (JOURNAL, tiled_store.STORE, *EXPORTS)


def new_path() -> Path:
    return Path("sva-campaigns", f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, so that a reader never sees half of a file."""
    draft = path.with_name(f".{path.name}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def read_settings(path: Path) -> Settings:
    if not (path / SETTINGS).exists():
        raise UserError(f"{path} is not a campaign's folder: it has no {SETTINGS}")
    return Settings.read(path / SETTINGS)


def check_usable(path: Path) -> None:
    """Refuse a folder that would not work, or in which a campaign would overwrite someone's files."""
    if path.exists() and not path.is_dir():
        raise UserError(f"{path} is a file, not a folder")
    if set(str(path)) & set("#?"):
        raise UserError(f"{path}: Tiled cannot use a folder with # or ? in its path")
    if (path / SETTINGS).exists():
        read_settings(path)
    elif taken := [name for name in OWN if (path / name).exists()]:
        raise UserError(f"{path} holds {taken[0]} but no campaign. Choose another folder, to keep that file")


def check_journal(path: Path) -> None:
    """The exports are made from the journal. If that is lost or older, they are all that is left."""
    if not (kept := [name for name in EXPORTS if (path / name).exists()]):
        return
    filed = 0
    if (path / JOURNAL).exists():
        with closing(Journal(path / JOURNAL, read_only=True)) as journal:
            filed = journal.last_row()
    table = path / TABLES[0]
    if not filed or (table.exists() and len(table.read_bytes().splitlines()) - 1 > filed):
        raise UserError(
            f"{path} holds {kept[0]}, but its {JOURNAL} is missing or lacks those measurements. "
            "A campaign there would overwrite them. Put the journal back, or choose another folder"
        )


class Folder:
    """Held by one process, from construction to `close`. The system frees it if the process dies."""

    def __init__(self, path: Path, settings: Settings | None = None) -> None:
        """With `settings` a campaign is begun or carried on; without, it must exist."""
        self.path = path
        check_usable(path) if settings else read_settings(path)
        path.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(path / ".lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            raise UserError(f"{path} is in use by another campaign or reader. One at a time") from None
        try:
            if settings:
                self._adopt(settings)
            self.journal = Journal(path / JOURNAL)
        except BaseException:
            self._lock.release()
            raise

    def _adopt(self, settings: Settings) -> None:
        given, settings = settings, settings.with_models(self.model_path)
        check_journal(self.path)
        if (self.path / SETTINGS).exists() and (conflicts := settings.conflicts(read_settings(self.path))):
            with closing(Journal(self.path / JOURNAL)) as journal:
                count = len(journal.runs_used())
            if count:
                raise UserError(
                    f"{self.path} holds {count} points of a campaign with other settings: "
                    f"{'; '.join(conflicts)}. Use the same settings to carry on, or another folder"
                )
        given.with_models(self.keep_model)
        with replacing(self.path / SETTINGS) as draft:
            draft.write_text(settings.to_json(), encoding="utf-8")

    def model_path(self, model: Path) -> Path:
        """Where the folder keeps its copy. The name is the content's, so a retrained model is another."""
        return self.path / f"model-{hashlib.sha256(model.read_bytes()).hexdigest()[:12]}.safetensors"

    def keep_model(self, model: Path) -> Path:
        with replacing(kept := self.model_path(model)) as draft:
            shutil.copyfile(model, draft)
        return kept

    def close(self) -> None:
        self.journal.close()
        self._lock.release()

    def end_open_runs(self) -> None:
        """Give a stop document to each run that a halt or a dead process left without one."""
        for run in self.journal.open_runs():
            streams, events, last = {}, set(), 0.0
            for name, doc in self.journal.documents(run):
                if name == "start":
                    last = doc.get("time", last)
                elif name == "descriptor":
                    streams[doc["uid"]] = doc.get("name", "primary")
                for event in events_in(name, doc):
                    events.add((streams[event["descriptor"]], event["seq_num"]))
                    last = event.get("time", last)
            ending = {"exit_status": "abort", "reason": "the run was halted, or its process died"}
            counts = dict(Counter(stream for stream, _ in events))
            stop = {"uid": f"{run}-stop", "run_start": run, "time": last, "num_events": counts, **ending}
            self.journal.add_document(run, "stop", stop)

    @contextmanager
    def tiled(self, server: Any = None, hurried: Callable[[], bool] = bool) -> Iterator[Any]:
        """A client of the named server, or of the embedded one. Unless `hurried`, it has every run."""
        self.end_open_runs()
        images = None if server is not None else self.path / stacks.FOLDER
        waiting = self.journal.runs_not_in(place := tiled_client.address(server))
        paths = self.journal.get("path_map")
        runs = [
            TidyRun(uid, partial(self.journal.documents, uid), images, paths, self.path) for uid in waiting
        ]
        with tiled_store.client_of(self.path, server) as client:
            for run in takewhile(lambda _: not hurried(), runs):
                if tiled_store.store(client, run):
                    self.journal.mark_stored(run.uid, place)
            yield client
