"""Follows each pending point through the queue, until documents answer it or it is known that none will."""

import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from ..agent.handle import AgentHandle
from ..beamline.proposal import Proposal
from ..beamline.worker import UNREACHABLE
from .consumer import DocumentConsumer
from .logs import log_event
from .own_items import OwnItems

GRACE_S = 1.0  # for documents to arrive after their plan has left the queue


class Halt(Exception):
    """The campaign cannot go on until a person has mended something."""


@dataclass
class Trace:
    sent: bool = False  # in this sitting
    seen: bool = False  # in the queue
    gone_at: float | None = None
    result: dict[str, Any] = field(default_factory=dict)  # from the history
    sought_at: float = 0.0  # in Tiled


class PlanTracker:
    def __init__(
        self,
        handle: AgentHandle,
        own_items: OwnItems,
        consumer: DocumentConsumer,
        outage_s: float,
        add: Callable[[Proposal], None],
    ) -> None:
        self.lost_track = False  # of where the axes are
        self._handle, self._items, self._consumer, self._outage_s, self._add = (
            handle,
            own_items,
            consumer,
            outage_s,
            add,
        )
        self._agent = handle.ask(lambda agent: agent)  # for reading only, off its thread
        self._traces: dict[int, Trace] = {}
        self._retry_at = 0.0

    @property
    def settled(self) -> bool:
        """Whether the next decision would know all that it soon could."""
        unexplained = any((t.gone_at or not t.seen) and not t.result for t in self._traces.values())
        return not unexplained and time.monotonic() >= self._retry_at

    def send(self, proposal: Proposal) -> None:
        self._traces[proposal.id] = trace = Trace(sent=True)
        self._add(proposal)
        trace.seen = True

    def follow(self, withdraw: str | None) -> None:
        """After a look at the queue. `withdraw` is a reason to take back the plans that wait."""
        self._consumer.poll(0)  # the documents of whatever that look found ended
        for id, item in self._items.waiting:
            if result := item.get("result"):  # the manager puts a plan that broke off back in front
                self._broke_off(id, result)
                withdraw = "the plan before it broke off"
        pending, held = dict(self._agent.pending), {self._items.running}
        for id, item in self._items.waiting:
            if id not in pending or id in held:  # or a second copy, from an addition that timed out
                self._items.remove(item)
            held.add(id)
        self._traces = {id: self._traces.get(id) or Trace() for id in pending}
        for id, trace in self._traces.items():
            if id in held:
                trace.seen, trace.gone_at = True, None
            elif withdraw and trace.sent and not trace.seen:  # the manager would not take it
                self._release(id, withdraw)
            else:
                self._explain(pending[id], trace)
        if withdraw:
            self.withdraw(withdraw)

    def withdraw(self, reason: str) -> None:
        """The queue first, since the journal's disk may be full."""
        removed = [id for id, item in reversed(self._items.waiting) if self._items.remove(item)]
        for id in filter(self._agent.pending.__contains__, removed):
            self._release(id, reason)

    def fail(self, id: int, reason: str) -> None:
        log_event("failed", f"Point {id} failed: {reason}", logging.WARNING, id=id)
        self._agent.retry.now_s = self._handle.clock()
        self._handle.ask(lambda agent: agent.fail(id, reason, reason.endswith(UNREACHABLE)))
        if tries := self._agent.retry.tries:
            self._retry_at = time.monotonic() + RETRY_S[min(tries, len(RETRY_S)) - 1]

    def _release(self, id: int, reason: str) -> None:
        log_event("released", f"Point {id} is taken back: {reason}", id=id)
        self._handle.ask(lambda agent: agent.release(reason, id))

    def _broke_off(self, id: int, result: dict[str, Any]) -> None:
        self.lost_track = True
        if id not in self._agent.pending:  # it took its reading first
            return
        if result["exit_status"] == "failed":
            self.fail(id, result["msg"].removeprefix("Plan failed: ")[:1000])
        else:
            self._release(id, f"a person has {result['exit_status']} its plan")

    def _explain(self, proposal: Proposal, trace: Trace) -> None:
        """It is neither in the queue nor answered."""
        now = time.monotonic()
        trace.gone_at = trace.gone_at or now
        if now - trace.gone_at < GRACE_S:
            return
        trace.result = trace.result or self._items.result(proposal.id) or {}
        if not trace.result:
            self._vanished(proposal, trace)
        elif trace.result["exit_status"] not in ("completed", "unknown"):
            self._broke_off(proposal.id, trace.result)
        elif self._sought_enough(trace):
            self._write_off(proposal, trace)

    def _vanished(self, proposal: Proposal, trace: Trace) -> None:
        if not trace.sent:
            self._release(proposal.id, "its plan was not in the queue after a restart")
        elif trace.seen:
            self.fail(proposal.id, "its plan was removed from the queue")
        else:
            self.send(proposal)

    def _sought_enough(self, trace: Trace) -> bool:
        """Its documents or files may be late. An outage of Tiled is waited out."""
        assert trace.gone_at
        now, tiled_sync = time.monotonic(), self._consumer.tiled_sync
        finished = trace.result["exit_status"] == "completed"  # or else the manager died under it
        patience_s = 3 * GRACE_S + finished * self._agent.config.file_timeout_s
        if not tiled_sync:
            return now - trace.gone_at > patience_s
        # Tiled's writer may be minutes behind, and a plan that completed has surely made its runs.
        due = finished and tiled_sync.awaits(trace.result["run_uids"])
        if now - trace.sought_at > GRACE_S:
            trace.sought_at = now
            tiled_sync.wake(trace.result["run_uids"])
        searched = not due and tiled_sync.searched_s(trace.gone_at) > patience_s
        return searched or now - trace.gone_at > patience_s + self._outage_s

    def _write_off(self, proposal: Proposal, trace: Trace) -> None:
        source, self.lost_track = self._consumer.documents, True
        if trace.result["exit_status"] == "unknown" or not trace.sent:
            self._release(proposal.id, "its documents were lost in a restart")
        elif proposal.plan:
            self._handle.ask(lambda agent: agent.done(proposal.id))
        elif not self._consumer.heard and not source.gaps:
            cause = (
                f"Of what came, {source.objection}" if source.garbage else "Does the RunEngine publish there?"
            )
            raise Halt(f"a plan has run, but none of its documents arrived. {cause}")
        else:
            self.fail(proposal.id, "its plan ended, but no reading of the sample arrived")
