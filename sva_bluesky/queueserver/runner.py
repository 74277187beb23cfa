"""Keeps one plan ahead in the queue."""

import logging
import math
import time
from dataclasses import asdict
from typing import Any

from ..agent.handle import AgentHandle
from ..agent.loop import Agent
from ..beamline.plans.mover import JITTER
from ..beamline.proposal import Proposal
from .autostart import Autostart
from .campaign_file import CampaignFile
from .client import QueueError, Refused
from .consumer import DocumentConsumer
from .display import Display
from .inspection import Inspection, plan_for, read_position
from .logs import log_event, where
from .own_items import OwnItems
from .timing import Timing
from .tracker import Halt, PlanTracker

MOMENT_S = 3.0
STUCK_S = 30.0  # for which the manager may call a plan running that its worker has ended


class QueueRunner:
    def __init__(
        self,
        file: CampaignFile,
        survey: Inspection,
        handle: AgentHandle,
        own_items: OwnItems,
        consumer: DocumentConsumer,
        timing: Timing,
    ) -> None:
        assert file.queue
        self._file, self._rules, self._survey = file, file.queue, survey
        self._handle, self._items, self._consumer, self._timing = handle, own_items, consumer, timing
        self._agent: Agent = handle.ask(lambda agent: agent)  # for reading only, off its thread
        self._kept = handle.ask(lambda agent: agent.journal.get("starter", {}))
        self._autostart = Autostart(**self._kept)
        self._tracker = PlanTracker(handle, own_items, consumer, self._rules.outage_s, self._send)
        self._reduction = {"reduction": file.reduction().plain()}  # for those who analyse the runs later
        self._steered = self._agent.mode, self._agent.adjudicator.group.ranges
        self._since: dict[str, tuple[Any, float]] = {}
        self._on_at = -math.inf  # when autostart was last seen on
        self._display = Display(handle, own_items, timing)

    def step(self) -> bool:
        """False once the campaign is over. It raises Halt."""
        try:
            self._look()
            self._keep()
            self._tracker.follow(self._must_withdraw())
            if not (trouble := self._trouble()):
                self._queue_next()
                self._autostart.act(self._items.status, self._items.others, self._rules.start, self._turn)
        except QueueError as error:
            trouble = str(error)
        if self._lasted("trouble", bool(trouble)) > self._rules.outage_s:
            raise Halt(f"{trouble}, and has been so for {self._rules.outage_s:g} s")
        self._display.update(trouble, self._autostart.was_on)
        # The last plan has given its reading, but may still fail, and would then be left in the queue.
        finishing = self._items.running is not None and not self._agent.pending and not trouble
        return self._agent.ending is None or finishing

    def leave(self) -> None:
        """Take back what has not begun. A plan that is running ends by itself, and is fetched next time."""
        try:
            self._look()
            self._tracker.withdraw(self._agent.ending or "the agent was stopped")
            turn_off = self._autostart.leave()
            self._keep()  # on a full disk autostart stays on, or the next sitting would take it for a stop
            if turn_off:
                self._items.turn_autostart(False)
        except OSError as error:  # the manager's, or the journal's
            log_event("queue", f"The queue could not be tidied: {error}", logging.ERROR)

    def _look(self) -> None:
        before = self._items.status
        self._items.look()
        results = [item["result"]["exit_status"] for _, item in self._items.waiting if "result" in item]
        if "failed" in results:
            self._autostart.own_plan_failed(time.monotonic() - self._on_at < MOMENT_S)
        self._autostart.watch(before, self._items.status, self._items.running is not None)
        if self._items.status["queue_stop_pending"]:
            self._on_at = -math.inf
        elif self._autostart.was_on:
            self._on_at = time.monotonic()

    def _keep(self) -> None:
        if self._kept != (state := asdict(self._autostart)):
            self._handle.ask(lambda agent: agent.journal.set(starter=state))
            self._kept = state

    def _turn(self, on: bool) -> None:
        self._items.turn_autostart(on)
        log_event("queue", "Turned the queue's autostart on")

    def _lasted(self, what: str, value: Any) -> float:
        """For how many seconds something has had this value. A false one never lasts."""
        if not value or self._since.get(what, (None,))[0] != value:
            self._since[what] = value, time.monotonic()
        return time.monotonic() - self._since[what][1] if value else 0.0

    def _must_withdraw(self) -> str | None:
        """Why the plan that waits in the queue should no longer run."""
        mode, group = self._agent.mode, self._agent.adjudicator.group
        (was, ranges), self._steered = self._steered, (mode, group.ranges)
        if mode == "paused" or (mode, was) == ("review", "auto"):
            return f"the mode is now {mode}"
        if ranges != group.ranges:
            return "the range has changed"
        return "the time budget is spent" if self._timing.now() >= (group.budget_s or math.inf) else None

    def _trouble(self) -> str | None:
        """What keeps it from queueing, and should mend."""
        status, limit_s = self._items.status, self._rules.plan_timeout_s
        item = status["manager_state"] == "executing_queue" and status["running_item_uid"]
        if self._lasted("plan", self._items.running is not None and item) > limit_s:
            raise Halt(f"its plan has run for over {limit_s:g} s. Look at the queueserver")
        if self._lasted("stuck", status["worker_environment_state"] == "idle" and item) > STUCK_S:
            return "the queueserver's manager is stuck, as after losing Redis: restart it"
        if not status["worker_environment_exists"]:
            return "the queueserver's environment is closed"
        return None if self._consumer.documents.connected else "the document proxy is out of reach"

    def _queue_next(self) -> None:
        if self._items.waiting or not self._tracker.settled:
            return
        if self._tracker.lost_track and not self._agent.pending:
            self._locate()
        now, dwell_s = self._timing.now(), self._timing.dwell_s(0.75)
        position, spare_s = self._position(), (dwell_s or 0) / 2
        if proposal := self._handle.ask(lambda agent: agent.suggest(now, position, dwell_s, spare_s)):
            self._tracker.send(proposal)

    def _locate(self) -> None:
        """A plan that broke off has left a one-way axis somewhere on its way."""
        if any(axis.one_way for axis in self._survey.axes):
            try:
                self._timing.readbacks = read_position(self._file, self._items.queue)
            except ValueError as error:
                raise QueueError(str(error)) from None
        self._tracker.lost_track = False

    def _position(self) -> dict[str, Any]:
        """As a campaign needs it: a readback that is next to where the axis was sent counts as there."""
        position = dict(self._timing.readbacks)
        for axis in self._survey.axes:
            first = axis.value(axis.high if axis.one_way == "down" else axis.low)
            left = self._agent.last_asked.get(axis.name, first)
            if axis.choices or abs(position.get(axis.name, left) - left) <= JITTER * axis.span:
                position[axis.name] = left
        return position

    def _send(self, proposal: Proposal) -> None:
        earlier = [other for other in list(self._agent.pending.values()) if other.id != proposal.id]
        options = {
            "campaign": self._items.campaign,
            "after": earlier[-1].position if earlier else self._position(),
            "dwell_s": self._agent.settings.options["dwell_s"],
            "timeout_s": self._agent.config.timeout_s,
            "speedup": self._timing.speedup,
        }
        file, about = self._file, proposal.metadata()["sva"]
        meta = file.md | {"sample_name": file.sample, **file.match, "sva": about | self._reduction}
        try:
            self._items.add(plan_for(file, proposal, options), meta)
        except Refused as refusal:
            if "validation failed" not in str(refusal):  # a lock, or Redis: either may pass
                raise
            if not proposal.plan:
                raise Halt(str(refusal)) from None
            return self._tracker.fail(proposal.id, str(refusal))
        log_event("queued", f"Queued {where(proposal.position)} for {proposal.author}", **about)
