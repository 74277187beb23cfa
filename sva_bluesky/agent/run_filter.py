"""Picks a campaign's runs out of everybody's documents, and journals them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from ..beamline.documents import MAX_OPEN, Listener, Reading, is_dark_run
from ..storage.journal import Journal

PARENTS = ("run_start", "descriptor", "resource", "stream_resource")


class RunFilter:
    def __init__(self, journal: Journal, wanted: Callable[[Mapping[str, Any]], bool]) -> None:
        self._journal, self._wanted = journal, wanted
        self._listener = Listener(recall=journal.documents)
        self._run_of: dict[str, str] = {}  # from the uid of a start, a descriptor or a resource
        self._events: dict[str, set[tuple[str, int]]] = {}  # of each open run
        self._stopped: dict[str, bool] = {}  # whether all its events were heard
        self._latest = ""  # old resources do not name their run

    def on_document(self, name: str, doc: dict[str, Any]) -> None:
        """A malformed document raises before it is journalled."""
        if run := self._follow(name, doc):
            self._journal.begin_run(doc) if name == "start" else self._journal.add_document(run, name, doc)

    def recover(self) -> None:
        """Hear again what a dead process may not have learned."""
        for run in self._journal.unfinished_runs():
            for name, doc in self._journal.documents(run):
                self._follow(name, doc)

    def take(self) -> list[Reading]:
        return self._listener.take()

    def finish(self, unread: Collection[Reading]) -> None:
        """Note the runs that have stopped, and of which nothing is left to learn."""
        for run in self._stopped.keys() - {reading.key[0] for reading in unread}:
            self._journal.finish_run(run, self._stopped.pop(run))

    def _follow(self, name: str, doc: dict[str, Any]) -> str | None:
        """The document's run, if that is wanted."""
        if name == "start":
            run = self._latest = doc["uid"]
            if not (is_dark_run(doc) or self._wanted(doc)):
                return None
        else:
            parent = next((doc[key] for key in PARENTS if doc.get(key)), self._latest)
            if (run := self._run_of.get(parent)) is None:
                return None
        self._listener(name, doc)
        if name == "start":
            self._events[run] = set()
            self._stopped.pop(run, None)
            if len(self._events) > MAX_OPEN:
                self._close(next(iter(self._events)), whole=False)
        if name in ("start", "descriptor", "resource", "stream_resource"):
            self._run_of[doc["uid"]] = run
        elif name in ("event", "event_page"):
            numbers = doc["seq_num"] if name == "event_page" else [doc["seq_num"]]
            self._events[run].update((doc["descriptor"], number) for number in numbers)
        elif name == "stop":
            self._close(run, len(self._events[run]) >= sum((doc.get("num_events") or {}).values()))
        return run

    def _close(self, run: str, whole: bool) -> None:
        self._stopped[run] = whole
        del self._events[run]
        self._run_of = {uid: of for uid, of in self._run_of.items() if of != run}
