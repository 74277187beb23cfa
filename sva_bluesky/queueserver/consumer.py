"""Carries documents and other agents' suggestions to the agent."""

import logging
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..agent.handle import AgentHandle
from ..agent.loop import Agent
from ..beamline.sources import KafkaSource, Source, ZmqSource
from ..beamline.wire import Pair
from . import adaptive
from .campaign_file import CampaignFile
from .logs import log_event, where
from .tiled_sync import TiledSync
from .timing import Timing

Marks = Mapping[str, int] | None


def listen(file: CampaignFile, bookmark: Marks = None) -> Source:
    if zmq := file.documents.zmq:
        return ZmqSource(zmq, file.documents.prefix, file.documents.pickle)
    return _kafka(file, file.documents.topics, bookmark)


def listen_to_agents(file: CampaignFile, bookmark: Marks = None) -> Source | None:
    return _kafka(file, file.suggestions.topics, bookmark) if file.suggestions else None


def _kafka(file: CampaignFile, topics: Sequence[str], bookmark: Marks) -> Source:
    assert file.kafka
    config = {
        name: os.path.expandvars(v) if isinstance(v, str) else v for name, v in file.kafka.config.items()
    }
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
        self.documents, self._agents = documents, agents
        self.heard = 0  # documents, live
        self._file, self._handle, self._timing = file, handle, timing
        self._forms = {form.name: form for form in file.allowed_plans}
        self._row = handle.ask(
            lambda agent: max((m.row for m in agent.journal.measurements(every=True)), default=0)
        )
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
        self._handle.ask(lambda agent: self._take(agent, pairs))
        if self._error:
            raise self._error
        if self._agents:
            for name, doc in self._agents.poll():
                if name == adaptive.NAME:
                    self._suggest(self._agents, doc)
        ends = [name for name, _ in pairs if name in ("start", "stop")]
        if self.tiled_sync and (self._gaps != self.documents.gaps or ("stop" in ends and self._stores)):
            self._gaps = self.documents.gaps
            self.tiled_sync.wake()
        self._open = ends[-1] == "start" if ends else self._open
        self._keep_marks()

    def _fetched(self, pairs: list[Pair]) -> None:
        """On the librarian's thread, which would take the agent's errors for Tiled's."""
        try:
            self._handle.ask(lambda agent: self._take(agent, pairs))
        except Exception as error:
            self._error = error

    def _take(self, agent: Agent, pairs: list[Pair]) -> None:
        for name, doc in pairs:
            try:
                agent.on_document(name, doc)
                self._timing.on_document(name, doc)
            except OSError:  # the journal's
                raise
            except Exception as error:  # anyone may send anything
                self.documents.skip(f"its {name} document is malformed: {error!r}")
        # A file may be unreadable until its run has ended, so only then does its time begin to run out.
        since, now = self._late_since, time.monotonic()
        overdue = since is not None and now - since > agent.config.file_timeout_s
        if agent.ingest(last_try=overdue):
            self._late_since = None
        elif since is None and any(name == "stop" for name, _ in pairs):
            self._late_since = now
        for m in agent.journal.measurements(self._row, every=True):
            self._row = m.row
            facts: dict[str, Any] = {"id": m.id, "run": m.run, "position": m.position}
            if m.refusal:
                log_event("refused", f"A measurement is not used: {m.refusal}", logging.WARNING, **facts)
            else:
                log_event("measured", f"Measured {where(m.position)}", **facts)

    def _suggest(self, source: Source, doc: dict[str, Any]) -> None:
        assert self._file.suggestions
        try:
            order = adaptive.as_order(doc, self._file.suggestions.endstation, self._forms)
        except ValueError as error:
            return source.skip(str(error))
        if order:
            verdict = self._handle.steer(order)
            log_event(
                "suggested",
                f"{order.author}: {verdict.reason}",
                author=order.author,
                accepted=verdict.accepted,
            )

    def _keep_marks(self) -> None:
        """Between runs, so that a later sitting hears a run from its start."""
        marks = self._marks | {"agents": self._agents and self._agents.bookmark()}
        if not self._open:
            marks["documents"] = self.documents.bookmark()
        if marks != self._marks:
            self._marks = marks
            self._handle.ask(lambda agent: agent.journal.set(bookmarks=marks))
