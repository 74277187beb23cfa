"""The agent's part of a queue that it shares: its own items, and when it may set the queue going."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from .client import ManagerState, QueueClient, Refused, seems_stuck
from .inspection import ask_worker

CAMPAIGN = "sva_campaign"  # in an item's metadata, and so in its start documents
STUCK_S = 10.0  # the manager asks its worker twice a second
Item = dict[str, Any]


def ids_of(item: Item) -> list[int]:
    """Of the proposals that one of the agent's items measures. It is known by the first."""
    return [item["meta"]["sva"]["id"], *item["meta"]["sva"].get("then", ())]


class ExitStatus(StrEnum):
    """Of a plan in the manager's history. The others mean that a person ended it."""

    COMPLETED = "completed"
    FAILED = "failed"
    UNKNOWN = "unknown"  # the manager died under it


class Stopwatch:
    def __init__(self) -> None:
        self._value, self._since = None, 0.0

    def lasted(self, value: Any) -> float:
        """For how many seconds it has been given this value. A false one never lasts."""
        if value != self._value:
            self._value, self._since = value, time.monotonic()
        return time.monotonic() - self._since if value else 0.0


class OwnItems:
    """As of the last `look`. Items are known by their metadata, since a failed one gets a new uid."""

    def __init__(self, client: QueueClient, campaign: str) -> None:
        self.client, self.campaign = client, campaign
        self.status: dict[str, Any] = {}
        self.waiting: list[tuple[int, Item]] = []  # with their proposals' ids
        self.running: int | None = None
        self.running_ids: list[int] = []
        self.others = 0  # items of other people's that are waiting
        self.is_stuck = False
        self._version, self._stuck = None, Stopwatch()
        self._user = None  # as the manager knows the agent; a person's copy of an item has theirs

    def look(self) -> None:
        """The queue is never older than the status."""
        self.status = status = self.client.call("status")
        self.is_stuck = self._stuck.lasted(seems_stuck(status)) > STUCK_S
        if status["plan_queue_uid"] != self._version:
            found = self.client.call("queue_get")
            self.waiting = [(id, item) for item in found["items"] if (id := self._id(item)) is not None]
            self.running, self._version = self._id(found["running_item"]), found["plan_queue_uid"]
            self.running_ids = [] if self.running is None else ids_of(found["running_item"])
            self.others = len(found["items"]) - len(self.waiting)

    def _id(self, item: Item) -> int | None:
        meta = item.get("meta")
        own = isinstance(meta, dict) and meta.get(CAMPAIGN) == self.campaign
        return item["meta"]["sva"]["id"] if own and self._user in (None, item["user"]) else None

    def add(self, id: int, plan: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
        item = {"item_type": "plan", **plan, "meta": {**meta, CAMPAIGN: self.campaign}}
        self._version = None
        item = self.client.call("queue_item_add", item=item)["item"]
        self._user = item["user"]
        self.waiting.append((id, item))

    def remove(self, item: Item) -> bool:
        """False if it has begun or is about to, or the queue is locked.

        The manager first counts the waiting items, and then takes one. If the last goes in between, it is
        stuck for good. So the last item is removed only while the manager cannot start it.
        """
        call = self.client.call
        try:
            status, queue = call("status"), call("queue_get")
            if self.is_stuck or _stands_still(status):
                call("queue_item_remove", uid=item["item_uid"])
            elif not queue["running_item"]:
                return False
            elif len(queue["items"]) > 1 or status["queue_stop_pending"]:
                call("queue_item_remove", uid=item["item_uid"])
            elif not self._remove_behind_a_stop(item, status["queue_autostart_enabled"]):
                return False
        except Refused:
            return False
        self.waiting = [pair for pair in self.waiting if pair[1] is not item]
        return True

    def _remove_behind_a_stop(self, item: Item, autostart: bool) -> bool:
        call = self.client.call
        try:
            call("queue_stop")
            if safe := bool(call("queue_get")["running_item"]) or _stands_still(call("status")):
                call("queue_item_remove", uid=item["item_uid"])
            return safe
        finally:
            call("queue_stop_cancel")
            # If the running plan has just ended, the stop has turned autostart off. A failed one waits again.
            if autostart and not any("result" in other for other in call("queue_get")["items"]):
                call("queue_autostart", enable=True)

    def result(self, id: int) -> dict[str, Any] | None:
        """How this proposal's plan ended. The manager sends its whole history, so ask seldom."""
        history = reversed(self.client.call("history_get")["items"])
        own = (item for item in history if self._id(item) is not None)
        return next((item["result"] for item in own if id in ids_of(item)), None)

    def surely_lacks(self, id: int, uid: str | None) -> bool:
        """Whether the worker and all else that the manager says agree that an item has been removed."""
        call, (_, busy) = self.client.call, ask_worker(self.client, self.campaign, id)
        status, queue = call("status"), call("queue_get")
        if not queue["running_item"] and (busy or status["worker_environment_state"] == "executing_plan"):
            return False
        if not status["plan_queue_uid"] == queue["plan_queue_uid"] == self._version:
            return False
        with suppress(Refused):
            if uid and call("queue_item_get", uid=uid):
                return False
        return not self.result(id)


def _stands_still(status: Mapping[str, Any]) -> bool:
    """Whether only a person could make the manager start a plan."""
    if status["manager_state"] == ManagerState.IDLE:
        return not (status["queue_autostart_enabled"] and status["worker_environment_exists"])
    return status["manager_state"] == ManagerState.PAUSED


class Due(StrEnum):
    """Why autostart is to be turned on."""

    START = "start"
    RESTORE = "restore"  # after its own plan's failure, even with other people's items in the queue


@dataclass
class Autostart:
    """Plain state, kept in the journal.

    Every way of stopping the queue turns the manager's autostart off. So once that is off for a cause other
    than the agent's own failed plan or a restart of the manager, a person is meant.
    """

    due: Due | None = Due.START
    was_on: bool = False
    turned_on: bool = False  # by the agent, which so turns it off on leaving
    rested: bool = False  # the queue has stood still since it was last on

    def watch(
        self, before: Mapping[str, Any] | None, status: Mapping[str, Any], began: bool, failed: bool = False
    ) -> None:
        """Take in two statuses, and whether a plan of the agent's has begun, or has failed."""
        on, rested = status["queue_autostart_enabled"], self.rested
        self.rested = not on and (rested or status["manager_state"] == ManagerState.IDLE)
        if status["queue_stop_pending"]:
            self.was_on, self.due, self.rested = False, None, False
        elif on:
            self.was_on, self.due = True, None
        elif self.was_on:
            restarted = before and before["plans_existing_uid"] != status["plans_existing_uid"]
            self.was_on, self.due = False, Due.RESTORE if failed else Due.START if restarted else None
        elif rested and began:  # a person has started it again, and not just run one plan of theirs
            self.due, self.rested = self.due or Due.START, False

    def turns_on(self, status: Mapping[str, Any], others: int, allowed: bool) -> bool:
        """`others` is how many items of other people's wait. `allowed` is the campaign file's word."""
        if status["queue_autostart_enabled"] or not status["worker_environment_exists"]:
            return False
        harmless = not others or status["manager_state"] == ManagerState.EXECUTING_QUEUE
        return self.due == Due.RESTORE or bool(self.due and allowed and harmless)

    def has_turned_on(self) -> None:
        self.due, self.was_on, self.turned_on = None, True, self.turned_on or self.due == Due.START

    def leave(self) -> bool:
        """Whether autostart must be turned off again."""
        was_ours = self.was_on and self.turned_on
        if self.was_on:
            self.due, self.was_on, self.turned_on = Due.START, False, False
        return was_ours
