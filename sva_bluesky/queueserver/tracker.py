"""Follows each pending point through the queue, until documents answer it or it is known that none will."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..agent.handle import AgentHandle
from ..beamline.proposal import Proposal
from ..states import OUT_OF_TIME, Ending, Failure, QueueMode
from .consumer import DocumentConsumer
from .inspection import ask_worker
from .logs import log_event
from .shared_queue import ExitStatus, OwnItems, ids_of

LATE_S = 3.0  # for which lost documents are waited for, on top of the wait for files
LAG_S = 1.0  # by which the manager's and the worker's answers may differ
SEEK_S = 1.0  # between two searches in Tiled


class Halt(Exception):
    """The campaign cannot go on until a person has mended something."""


@dataclass
class Trace:
    ranges: Mapping[str, tuple[float, float]]  # these two as they were when it was chosen
    budget_s: float
    sent: bool = False  # in this session
    uid: str | None = None  # of its item, once the manager has shown it
    began: bool = False  # so the manager or the documents have said
    history_uid: str | None = None  # of the history in which it was last sought
    result: dict[str, Any] | None = None  # from there
    gone_at: float = 0.0  # since when it is out of the queue
    sought_at: float = 0.0  # in Tiled


class PlanTracker:
    """A point's fate is decided only while the manager neither holds nor runs its item."""

    def __init__(
        self,
        handle: AgentHandle,
        items: OwnItems,
        consumer: DocumentConsumer,
        outage_s: float,
        add: Callable[[Sequence[Proposal]], None],
    ) -> None:
        self.lost_track = False  # of where the axes are
        self.broke_off: dict[str, Any] = handle.recall("broke_off") or {}  # the last target without a reading
        self._handle, self._items, self._consumer = handle, items, consumer
        self._outage_s, self._add = outage_s, add
        self._traces: dict[int, Trace] = {}

    def _trace(self, id: int) -> Trace:
        return self._traces.setdefault(id, Trace(self._handle.ranges, self._handle.budget_s))

    @property
    def settled(self) -> bool:
        """Whether nothing is pending, but for plans that have completed and whose data are long in coming."""
        return all(
            t.result
            and t.result["exit_status"] == ExitStatus.COMPLETED
            and time.monotonic() - t.gone_at > LATE_S
            for t in map(self._trace, self._handle.pending)
        )

    def send(self, batch: Sequence[Proposal]) -> None:
        for proposal in batch:
            self._trace(proposal.id).sent = True
        self._add(batch)
        self._note_uids()

    def _note_uids(self) -> None:
        for _, item in self._items.waiting:
            for id in ids_of(item):
                self._trace(id).uid = item["item_uid"]

    def follow(self) -> None:
        """After a look at the queue."""
        self._consumer.poll(0)  # the documents of whatever that look found ended
        self._note_uids()
        pending, held = self._handle.pending, set(self._items.running_ids)
        for id, item in self._items.waiting:
            if result := item.get("result"):  # the manager puts a plan that broke off back in front
                self.lost_track, self._trace(id).result = True, result
                # It stays until the manager has turned autostart off, to show why that was.
                gone = not self._items.status["queue_autostart_enabled"] and self._items.remove(item)
            elif id not in pending or id in held:  # or a second copy, from an addition that timed out
                gone = self._items.remove(item)
            elif gone := bool(reason := self._outdated(pending[id])) and self._items.remove(item):
                for each in pending.keys() & ids_of(item):
                    self._release(pending.pop(each), reason)
            if not gone:
                held.update(ids_of(item))
        self._traces = {id: self._trace(id) for id in pending}
        for id, trace in self._traces.items():
            trace.began |= id in self._items.running_ids or pending[id] == self._consumer.timing.latest
            if id in held:
                trace.gone_at, trace.result, trace.history_uid = 0.0, None, None
            elif id in self._handle.pending:
                self._explain(pending[id], trace)
                if pending[id].sweep and id not in self._handle.pending:  # one fault is one failure
                    for later in self._handle.pending.keys() - held:
                        self._release(pending[later], "the sweep before it was not measured")

    def withdraw(self, reason: str) -> None:
        """The queue first, since the journal's disk may be full."""
        removed = {id for _, item in self._items.waiting if self._items.remove(item) for id in ids_of(item)}
        for id, proposal in self._handle.pending.items():
            if id in removed:
                self._release(proposal, reason)

    def _outdated(self, proposal: Proposal) -> str:
        """Why a point that has not begun should no longer run."""
        handle = self._handle
        if handle.mode is QueueMode.PAUSED or (handle.mode is QueueMode.REVIEW and not proposal.approved):
            return f"the mode is now {handle.mode}"
        if handle.ranges != self._trace(proposal.id).ranges:
            return "the range has changed"
        if handle.now() >= handle.budget_s:
            return OUT_OF_TIME[1]
        return "a more urgent point has come" if handle.is_outranked(proposal) else ""

    def fail(self, proposal: Proposal, reason: str, failure: Failure = Failure.PLAN) -> None:
        log_event("failed", f"Point {proposal.id} failed: {reason}", logging.WARNING, id=proposal.id)
        self._handle.fail(proposal.id, reason, failure)

    def _release(self, proposal: Proposal, reason: str) -> None:
        log_event("released", f"Point {proposal.id} is taken back: {reason}", id=proposal.id)
        self._handle.release(reason, proposal.id)

    def _explain(self, proposal: Proposal, trace: Trace) -> None:
        """It is neither in the queue nor answered."""
        trace.gone_at = trace.gone_at or time.monotonic()
        history_uid = self._items.status["plan_history_uid"]
        if not trace.result and trace.history_uid != history_uid:
            trace.result, trace.history_uid = self._items.result(proposal.id), history_uid
        if not (trace.result or trace.began):
            if time.monotonic() - trace.gone_at > LAG_S and self._items.surely_lacks(proposal.id, trace.uid):
                self._vanished(proposal, trace)
            return
        result = trace.result or {"exit_status": ExitStatus.UNKNOWN, "run_uids": []}
        known = result["exit_status"] != ExitStatus.UNKNOWN
        heard = known and all(map(self._handle.has_run, result["run_uids"]))
        files_s = self._handle.config.file_timeout_s if known or not trace.result else 0
        over = heard or self._sought_enough(trace, result["run_uids"], LATE_S + files_s)
        over = over and (bool(trace.result) or self._items.surely_lacks(proposal.id, trace.uid))
        if over and proposal.id in self._handle.pending:
            self.lost_track, self.broke_off = True, proposal.end
            self._handle.remember(broke_off=proposal.end)
            self._write_off(proposal, trace, result)

    def _vanished(self, proposal: Proposal, trace: Trace) -> None:
        if not trace.sent:
            self._release(proposal, "its plan was not in the queue after a restart")
        elif trace.uid:
            self.fail(proposal, "its plan was removed from the queue")
        elif reason := self._outdated(proposal) or (proposal.sweep and "the manager did not take its plan"):
            self._release(proposal, reason)
        else:  # the manager did not take it
            trace.gone_at = 0.0
            self.send([proposal])

    def _sought_enough(self, trace: Trace, runs: list[str], patience_s: float) -> bool:
        """Its documents or files may be late. An outage of Tiled is waited out."""
        now, tiled = time.monotonic(), self._consumer.tiled_sync
        if not tiled:
            return now - trace.gone_at > patience_s
        due = tiled.awaits(runs)  # Tiled's writer may be minutes behind
        if now - trace.sought_at > SEEK_S:
            trace.sought_at = now
            tiled.wake(runs)
        searched = not due and tiled.searched_s(trace.gone_at) > patience_s
        return searched or now - trace.gone_at > patience_s + self._outage_s

    def _write_off(self, proposal: Proposal, trace: Trace, result: Mapping[str, Any]) -> None:
        status, source = result["exit_status"], self._consumer.documents
        if status not in tuple(ExitStatus):
            return self._release(proposal, f"a person has {status} its plan")
        fault, _ = ask_worker(self._items.client, self._items.campaign, proposal.id)
        if status == ExitStatus.FAILED:
            reason = result["msg"].removeprefix("Plan failed: ")[:1000]
            self.fail(proposal, reason, fault if isinstance(fault, Failure) else Failure.PLAN)
        elif fault is Ending.BUDGET:
            self._release(proposal, OUT_OF_TIME[1])
            if self._handle.budget_s == trace.budget_s:  # or a person has extended it meanwhile
                self._handle.end(*OUT_OF_TIME)
        elif status == ExitStatus.UNKNOWN or not trace.sent:
            self._release(proposal, "its documents were lost in a restart")
        elif proposal.plan:
            self._handle.done(proposal.id)
        elif result["run_uids"] and not self._consumer.heard and not source.gaps:
            cause = (
                f"Of what came, {source.objection}" if source.garbage else "Does the RunEngine publish there?"
            )
            raise Halt(f"a plan has run, but none of its documents arrived. {cause}")
        else:
            self._handle.check_options()
            self.fail(proposal, "its plan ended, but no reading of the sample arrived")
