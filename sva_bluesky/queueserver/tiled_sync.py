"""The service's dealings with a Tiled server, on a thread of their own, so that none holds up the queue."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from ..agent.handle import AgentHandle
from ..beamline import past, tiled_client
from ..beamline.runs.keys import DARK_RUN
from ..beamline.wire import Pair
from ..internals import limit_tiled_attempts
from ..storage import tiled_store
from ..storage.folder import JOURNAL
from ..storage.journal import Journal
from ..storage.tidy import TidyRun
from .logs import log_event

EVERY_S, RETRY_S = 60.0, 2.0
OVERLAP = 5  # the latest runs are listed again, in case Tiled got them late or out of order


class TiledSync:
    """Fetches the runs that the agent has not heard whole and, with `store`, writes those that it has."""

    def __init__(
        self,
        client: Any,
        query: Mapping[str, Any],
        store: bool,
        handle: AgentHandle,
        on_documents: Callable[[list[Pair]], None],
    ) -> None:
        limit_tiled_attempts(2)  # its ten would hide an outage, and its end, for 45 s
        self.failing = False
        # On the monotonic clock: since when Tiled has worked, and the start of the latest good round.
        self._well_since, self._looked_at = 0.0, -math.inf
        self._client, self._query, self._store = client, query, store
        self._handle, self._on_documents = handle, on_documents
        self._place = tiled_client.address(client)
        self._asked: set[str] = set()
        self._fetched: set[str] = set()
        self._woken, self._closed = threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="sva-tiled", daemon=True)
        self._thread.start()

    @property
    def has_tried(self) -> bool:
        return self.failing or self._looked_at > -math.inf

    def searched_s(self, since: float) -> float:
        """For how long after this time, without a break, Tiled has been answering."""
        return 0.0 if self.failing else self._looked_at - max(since, self._well_since)

    def wake(self, uids: Iterable[str] = ()) -> None:
        """Look now, and for these runs too, whose plan has ended."""
        self._asked = self._asked | set(uids)
        self._woken.set()

    def awaits(self, uids: Iterable[str]) -> bool:
        """Whether Tiled has yet to give one of these runs, which it was woken for."""
        return not self._asked.isdisjoint(uids)

    def close(self, patience_s: float = 30.0) -> None:
        """After a last round, if there may be runs to store."""
        self._closed = True
        self._woken.set()
        self._thread.join(patience_s if self._store and not self.failing else 0)

    def _run(self) -> None:
        with closing(Journal(self._handle.folder / JOURNAL, read_only=True)) as journal:
            while True:
                self._woken.clear()
                last = self._closed
                self._round(journal, fetch=not last)
                if last:
                    return
                self._woken.wait(RETRY_S if self.failing else EVERY_S)

    def _round(self, journal: Journal, fetch: bool) -> None:
        began = time.monotonic()
        try:
            if fetch:
                self._fetch(journal)
            if self._store:
                self._write(journal)
        except Exception as error:
            if not self.failing and not self._closed:
                log_event(
                    "tiled", f"Tiled at {self._place} fails: {tiled_client.describe(error)}", logging.WARNING
                )
            self.failing = True
        else:
            if self.failing:
                log_event("tiled", "Tiled works again")
                self._well_since = time.monotonic()
            self.failing, self._looked_at = False, began

    def _fetch(self, journal: Journal) -> None:
        listed = past.find(self._client, self._query, journal.get("caught_up"))
        self._asked = asked = set(filter(self._lacks, self._asked))
        for uid in [*listed, *(uid for uid in asked.difference(listed) if uid in self._client)]:
            if not self._closed and self._lacks(uid):
                run = self._client[uid]
                stopped = bool(run.metadata.get("stop"))
                if stopped or uid not in listed[-1:]:  # the latest may be under way
                    self._replay(uid, run, journal)
                    self._fetched.update([uid] * stopped)
        if len(listed) > OVERLAP and not self._closed:
            since = self._client[listed[-OVERLAP]].metadata["start"]["time"]
            self._handle.remember(caught_up=since)

    def _lacks(self, uid: str) -> bool:
        """A second hearing replaces the first in the journal, and Tiled's account may be the poorer."""
        return uid not in self._fetched and not self._handle.has_heard(uid)

    def _replay(self, uid: str, run: Any, journal: Journal) -> None:
        dark = run.metadata["start"].get(DARK_RUN)
        needs_dark = isinstance(dark, str) and not any(journal.documents(dark))
        try:
            pairs = list(past.replay(self._client, [uid]) if needs_dark else past.documents_of(run))
        except Exception as error:
            self._client[uid]  # raises if it is the server that fails
            log_event(
                "tiled", f"Run {uid} cannot be fetched: {type(error).__name__}", logging.WARNING, run=uid
            )
        else:
            if self._lacks(uid):
                self._on_documents(pairs)
                log_event("fetched", f"Fetched run {uid} from Tiled", run=uid)

    def _write(self, journal: Journal) -> None:
        for uid in filter(journal.has_run, journal.runs_not_in(self._place)):
            documents = partial(journal.documents, uid)
            run = TidyRun(uid, documents, None, journal.get("path_map"), self._handle.folder)
            if tiled_store.store(self._client, run):
                self._handle.mark_stored(uid, self._place)
