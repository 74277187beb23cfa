"""Queues one point at a time, each chosen once the one before it is in. Or it only gives advice."""

import logging
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ..agent.handle import AgentHandle
from ..beamline.devices import without_jitter
from ..beamline.proposal import Proposal
from ..errors import UserError
from ..states import OUT_OF_TIME, QueueMode, State
from .campaign_file import CampaignFile
from .client import STUCK, ManagerState, QueueError, Refused
from .consumer import DocumentConsumer
from .inspection import Inspection, plan_for, read_position
from .logs import log_event, where
from .shared_queue import Autostart, ExitStatus, OwnItems, Stopwatch
from .timing import Timing
from .tracker import Halt, PlanTracker

OVERTIME_S = 10.0  # for which a plan that outlasts the budget is waited for
BATCH_S, MAX_BATCH = 12.0, 100  # of exposures in one plan, on the fly
LEAVING_S = 3.0  # for the manager to start an item that can no longer be taken back


class QueueRunner:
    def __init__(
        self,
        file: CampaignFile,
        inspection: Inspection,
        handle: AgentHandle,
        items: OwnItems,
        consumer: DocumentConsumer,
    ) -> None:
        assert file.queue
        self._file, self._rules, self._inspection = file, file.queue, inspection
        self._handle, self._items, self._consumer, self._timing = handle, items, consumer, consumer.timing
        self._kept = handle.recall("starter") or {}
        self._flown = handle.route()[0] if inspection.axes[0].fly else []  # in earlier sessions
        self._zero = handle.recall("zero")  # of time as an axis
        self._autostart = Autostart(**self._kept)
        self._tracker = PlanTracker(handle, items, consumer, self._rules.outage_s, self._send)
        self._troubled, self._running, self._overtime = Stopwatch(), Stopwatch(), Stopwatch()
        self._shown: tuple[State, str] | None = None
        self._begun: tuple[int | None, str, float] = None, "", 0.0  # a point, its place and its arrival

    def step(self) -> bool:
        """False once the campaign is over. It raises Halt."""
        handle, items = self._handle, self._items
        try:
            self._look()
            self._tracker.follow()
            if not (trouble := self._trouble()):
                self._queue_next()
                self._start()
        except QueueError as error:
            trouble = str(error)
        if self._troubled.lasted(bool(trouble)) > self._rules.outage_s:
            raise Halt(f"{trouble}, and has been so for {self._rules.outage_s:g} s")
        if self._overtime.lasted(handle.now() >= handle.budget_s) > OVERTIME_S:
            left = ". Its last plan still runs, and is left alone" * (items.running is not None)
            handle.end(OUT_OF_TIME[0], OUT_OF_TIME[1] + left)
            return False
        if not handle.ending:
            self._show(trouble)
        # The last plan has given its reading, but may still fail, and would then be left in the queue.
        finishing = items.running is not None or (items.waiting and items.status["queue_autostart_enabled"])
        return not handle.ending or bool(finishing and not trouble)

    def leave(self, reason: str) -> None:
        """Take back what has not begun. A plan that is running ends by itself, and is fetched next time."""
        try:
            deadline = time.monotonic() + LEAVING_S
            while True:
                self._look(keep=False)
                self._tracker.withdraw(reason)
                if not self._items.waiting or time.monotonic() > deadline:
                    break
                time.sleep(0.05)
            turn_off = self._autostart.leave()
            self._keep()  # on a full disk autostart stays on, or the next session would take it for a stop
            if turn_off:
                self._items.client.call("queue_autostart", enable=False)
        except OSError as error:  # the manager's, or the journal's
            log_event("queue", f"The queue could not be tidied: {error}", logging.ERROR)

    def _look(self, keep: bool = True) -> None:
        items = self._items
        before, waited = items.status, bool(items.waiting)
        items.look()
        ran = waited and not items.waiting and before["plan_history_uid"] != items.status["plan_history_uid"]
        failed = any(
            item.get("result", {}).get("exit_status") == ExitStatus.FAILED for _, item in items.waiting
        )
        self._autostart.watch(before, items.status, ran or items.running is not None, failed)
        if keep:
            self._keep()

    def _keep(self) -> None:
        if self._kept != (state := asdict(self._autostart)):
            self._handle.remember(starter=state)
            self._kept = state

    def _start(self) -> None:
        items = self._items
        broke_off = any("result" in item for _, item in items.waiting)  # which must not run again
        if not broke_off and self._autostart.turns_on(items.status, items.others, self._rules.start):
            items.client.call("queue_autostart", enable=True)
            self._autostart.has_turned_on()
            log_event("queue", "Turned the queue's autostart on")

    def _trouble(self) -> str | None:
        """What keeps it from queueing, and should mend."""
        items, limit_s = self._items, self._rules.plan_timeout_s
        if self._running.lasted(items.running is not None and items.status["running_item_uid"]) > limit_s:
            raise Halt(f"its plan has run for over {limit_s:g} s. Look at the queueserver")
        if items.is_stuck:
            return STUCK
        if not items.status["worker_environment_exists"]:
            return "the queueserver's environment is closed"
        return None if self._consumer.documents.connected else "the document proxy is out of reach"

    def _queue_next(self) -> None:
        """The end of a run is enough: the manager takes up to half a second more to notice it."""
        handle, items = self._handle, self._items
        if handle.ending or items.waiting or not self._tracker.settled:
            return
        if items.running not in (None, self._timing.ended_id):
            return
        if handle.state.is_busy:
            self._shown = None
            handle.show(State.DECIDING)
        if self._tracker.lost_track and not handle.pending:
            self._locate()
        batch, now_s, position = list[Proposal](), handle.now(), self._position()
        while self._has_room(batch) and (proposal := handle.suggest(now_s, position)):
            handle.progress(proposal)
            batch.append(proposal)
        if batch:
            self._tracker.send(batch)

    def _has_room(self, batch: Sequence[Proposal]) -> bool:
        """The manager takes about a second between two plans, so short sweeps share one."""
        short = len(batch) * self._handle.settings.options["dwell_s"] < BATCH_S and len(batch) < MAX_BATCH
        return not batch or (short and bool(batch[-1].sweep) and self._handle.mode is QueueMode.AUTO)

    def _locate(self) -> None:
        """A plan that broke off has left a one-way axis, or one that flies, somewhere on its way."""
        if any(axis.one_way or axis.fly for axis in self._inspection.axes):
            self._timing.ramped_to = {}
            try:
                self._timing.readbacks = read_position(self._file, self._items.client)
            except UserError as error:
                raise QueueError(str(error)) from None
        self._tracker.lost_track = False

    def _position(self) -> dict[str, Any]:
        """As a campaign needs it: a readback that is next to where the axis was sent counts as there."""
        if self._file.axes[0].is_time:
            [axis] = self._inspection.axes
            read = self._timing.ramped_to and self._timing.readbacks[axis.name]  # a simulator's is ahead
            return {axis.name: min(max(time.time() - self._zero, read or 0), axis.high)}
        if self._timing.ramped_to:
            return self._timing.ramped_to
        position, latest = {}, self._timing.latest
        targets = [self._handle.last_asked, self._tracker.broke_off, latest.position if latest else {}]
        for axis, tolerance in zip(self._inspection.axes, self._inspection.tolerances, strict=True):
            first, read = axis.value(axis.start), self._timing.readbacks.get(axis.name)
            sent = [target[axis.name] for target in [*targets, *self._flown] if axis.name in target]
            if axis.one_way and sent:  # the plan never goes behind a setpoint, even one that was not reached
                furthest = (max if axis.one_way == "up" else min)(sent)
                slack = 0 if axis.fly else tolerance
                passed = read is not None and axis.reverses(read, furthest) and abs(read - furthest) > slack
                position[axis.name] = read if passed else furthest
            else:
                left = self._handle.last_asked.get(axis.name, first)
                position[axis.name] = (
                    left if axis.choices or read is None else without_jitter(axis, read, left, tolerance)
                )
        return position

    def _send(self, batch: Sequence[Proposal]) -> None:
        (proposal, *later), [axis, *_] = batch, self._inspection.axes
        file, handle, about = self._file, self._handle, proposal.metadata()["sva"]
        about |= {"then": [each.id for each in later]} if later else {}
        earlier = [other.end for other in handle.pending.values() if other not in batch]
        options = {
            "campaign": self._items.campaign,
            "after": earlier[-1] if earlier else self._position(),
            "dwell_s": handle.settings.options["dwell_s"],
            "timeout_s": handle.config.timeout_s,
            "speedup": self._timing.speedup,
            "zero": self._zero,
        }
        if file.campaign.budget_s:
            options["deadline"] = time.time() + handle.budget_s - handle.now()
        plan = plan_for(file, batch, options, axis.speed if axis.fly else None)
        sva = about | {"reduction": file.pattern.plain()}  # for those who analyse the runs later
        try:
            self._items.add(
                proposal.id, plan, file.md | {"sample_name": file.sample, **file.match, "sva": sva}
            )
        except Refused as refusal:
            if not self._items.client.objection(plan):  # a lock, or Redis: either may pass
                raise
            if not proposal.plan:
                raise Halt(str(refusal)) from None
            return self._tracker.fail(proposal, str(refusal))
        log_event("queued", f"Queued {where(proposal.position)} for {proposal.author}", **about)

    def _show(self, trouble: str | None) -> None:
        """Tell the dashboard and, if the service waits for someone, the log."""
        state, detail, notable = (State.WAITING, trouble, True) if trouble else self._state()
        if (state, detail) != self._shown:
            self._shown = state, detail
            self._handle.show(state, detail, self._begun[2] if state is State.MOVING else None)
            if notable:
                level = logging.WARNING if trouble else logging.INFO
                log_event("state", f"{state.capitalize()}: {detail}", level, state=state)

    def _state(self) -> tuple[State, str, bool]:
        """With its detail, and whether it is worth a line in the log."""
        items, pending = self._items, self._handle.pending
        manager = items.status["manager_state"]
        if manager == ManagerState.PAUSED:
            return State.WAITING, "the RunEngine is paused", True
        if items.running is not None:
            if self._begun[0] != items.running and (proposal := pending.get(items.running)):
                arrival = time.time() + self._timing.travel_s(proposal) / self._timing.speedup
                self._begun = proposal.id, where(proposal.position), arrival
            return State.MOVING if time.time() < self._begun[2] else State.MEASURING, self._begun[1], False
        if not items.waiting:
            state, detail = self._handle.waiting_for()
            return state, detail, state is not State.WAITING or not pending
        if manager == ManagerState.IDLE and not self._autostart.was_on:
            how = "start it" if self._rules.start else "turn its autostart on"
            return State.WAITING, f"the queue is stopped: {how} to go on", True
        if items.others or items.status["running_item_uid"]:
            return State.WAITING, "for its turn in the queue", False
        return State.DECIDING, "", False


class WatchOnlyRunner:
    """It says where it would measure next, and again whenever it has learned more."""

    def __init__(self, handle: AgentHandle, timing: Timing) -> None:
        self._handle, self._timing = handle, timing
        self._advised_on: Any = None

    def step(self) -> bool:
        """False once the campaign is over."""
        handle = self._handle
        if (basis := handle.basis()) != self._advised_on or handle.now() > handle.budget_s:
            self._advised_on = basis
            if advice := handle.advise(handle.now(), self._timing.readbacks):
                place, about = where(advice.position), advice.metadata()["sva"]
                handle.show(State.WAITING, f"watching only. It would measure {place}: {advice.reason}")
                log_event("advice", f"Measure {place} next: {advice.reason}", **about)
            elif not handle.ending:
                handle.show(*handle.waiting_for())
        return not handle.ending

    def leave(self, reason: str) -> None:
        """Nothing was queued."""
