"""Carries documents and other agents' suggestions to the agent."""

import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..agent.handle import AgentHandle
from ..beamline.credentials import kafka_options
from ..beamline.sources import KafkaSource, Source, ZmqSource
from ..beamline.wire import Pair
from ..errors import UserError
from .campaign_file import CampaignFile
from .forms import SUGGESTIONS, as_command
from .logs import log_event, where
from .tiled_sync import TiledSync
from .timing import Timing

Marks = Mapping[str, int] | None


def listen(file: CampaignFile, bookmark: Marks = None) -> Source:
    given = file.documents
    if given.zmq:
        return ZmqSource(given.zmq, given.prefix, given.pickle, given.server_key, given.secret_key)
    return _kafka(file, given.topics, bookmark)


def listen_to_agents(file: CampaignFile, bookmark: Marks = None) -> Source | None:
    return _kafka(file, file.suggestions.topics, bookmark) if file.suggestions else None


def _kafka(file: CampaignFile, topics: Sequence[str], bookmark: Marks) -> Source:
    assert file.kafka
    config = kafka_options(file.kafka.file)
    for name, value in file.kafka.config.items():
        config[name] = os.path.expandvars(value) if isinstance(value, str) else value
        if config[name] == value and str(value).startswith("$"):
            raise UserError(f"[kafka] takes {name} from a variable that the environment does not have")
    return KafkaSource(file.kafka.servers, topics, config, bookmark)


class DocumentConsumer:
    def __init__(
        self,
        file: CampaignFile,
        handle: AgentHandle,
        timing: Timing,
        documents: Source,
        agents: Source | None,
        tiled: Any,
    ) -> None:
        self.documents, self.timing, self._agents = documents, timing, agents
        self.heard = 0  # documents, live
        self._file, self._handle, self._taking = file, handle, threading.Lock()
        self._forms = {form.name: form for form in file.allowed_plans}
        self._row = handle.last_row()
        self._late_since: float | None = None
        self._error: Exception | None = None
        self._marks: dict[str, Any] = {}
        self._open = False  # whether the latest run is under way
        self._keep_marks()
        self._gaps, self._stores = documents.gaps, bool(file.tiled and file.tiled.store)
        self.tiled_sync = (
            None if tiled is None else TiledSync(tiled, file.wanted(), self._stores, handle, self._fetched)
        )

    def poll(self, timeout_s: float) -> None:
        """Take in what has come."""
        pairs = self.documents.poll(timeout_s)
        self.heard += len(pairs)
        self._take(pairs, live=True)
        if self._error:
            raise self._error
        if self._agents:
            for name, doc in self._agents.poll():
                if name == SUGGESTIONS:
                    self._suggest(self._agents, doc)
        ends = [name for name, _ in pairs if name in ("start", "stop")]
        if self.tiled_sync and (self._gaps != self.documents.gaps or ("stop" in ends and self._stores)):
            self._gaps = self.documents.gaps
            self.tiled_sync.wake()
        self._open = ends[-1] == "start" if ends else self._open
        self._keep_marks()

    def _fetched(self, pairs: list[Pair]) -> None:
        """On TiledSync's thread, which would take the agent's errors for Tiled's."""
        try:
            self._take(pairs, live=False)
        except Exception as error:
            self._error = error

    def _take(self, pairs: list[Pair], live: bool) -> None:
        with self._taking:
            pending = self._handle.pending
            for (name, doc), fault in zip(pairs, self._handle.on_documents(pairs), strict=True):
                try:
                    timed = None if fault else self.timing.on_document(name, doc, pending, live)
                except Exception as error:  # anyone may send anything
                    timed, fault = None, error
                if fault:
                    self.documents.skip(f"its {name} document is malformed: {fault!r}")
                elif timed:
                    self._handle.time_point(*timed)
            self._ingest(any(name == "stop" for name, _ in pairs))

    def _ingest(self, stopped: bool) -> None:
        # A file may be unreadable until its run has ended, so only then does its time begin to run out.
        since, now = self._late_since, time.monotonic()
        if self._handle.ingest(last_try=since is not None and now - since > self._file.file_timeout_s):
            self._late_since = None
        elif since is None and stopped:
            self._late_since = now
        for m in self._handle.measurements_after(self._row):
            self._row = m.row
            facts: dict[str, Any] = {"id": m.id, "run": m.run, "position": m.position}
            if m.refusal:
                log_event("refused", f"A measurement is not used: {m.refusal}", logging.WARNING, **facts)
            else:
                log_event("measured", f"Measured {where(m.position)}", **facts)

    def _suggest(self, source: Source, doc: dict[str, Any]) -> None:
        assert self._file.suggestions
        try:
            command = as_command(doc, self._file.suggestions.endstation, self._forms)
        except UserError as error:
            return source.skip(str(error))
        if command:
            verdict = self._handle.steer(command)
            facts: dict[str, Any] = {"author": command.author, "accepted": verdict.accepted}
            log_event("suggested", f"{command.author}: {verdict.reason}", **facts)

    def _keep_marks(self) -> None:
        """Between runs, so that a later session hears a run from its start."""
        marks = self._marks | {"agents": self._agents and self._agents.bookmark()}
        if not self._open:
            marks["documents"] = self.documents.bookmark()
        if marks != self._marks:
            self._marks = marks
            self._handle.remember(bookmarks=marks)
