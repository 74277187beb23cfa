"""The agent's own items in a queue that it shares. They are known by their metadata, never by their uids."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .client import QueueClient, Refused

CAMPAIGN = "sva_campaign"  # in an item's metadata, and so in its start documents
STARTING_S = 2.0
Item = dict[str, Any]


class OwnItems:
    """What it holds is as of the last `look`."""

    def __init__(self, queue: QueueClient, campaign: str) -> None:
        self.queue, self.campaign = queue, campaign
        self.status: dict[str, Any] = {}
        self.waiting: list[tuple[int, Item]] = []  # with their proposals' ids
        self.running: int | None = None
        self.others = 0  # items of other people's that are waiting
        self._version = None
        self._user = None  # as the manager knows the agent; a person's copy of an item has theirs

    def look(self) -> None:
        self.status = self.queue.call("status")
        while self.status["plan_queue_uid"] != self._version:  # until the two answers are of one moment
            found = self.queue.call("queue_get")
            self.waiting = [(id, item) for item in found["items"] if (id := self._id(item)) is not None]
            self.running, self.others = (
                self._id(found["running_item"]),
                len(found["items"]) - len(self.waiting),
            )
            self._version, self.status = found["plan_queue_uid"], self.queue.call("status")

    def _id(self, item: Item) -> int | None:
        meta = item.get("meta")
        own = isinstance(meta, dict) and meta.get(CAMPAIGN) == self.campaign
        return item["meta"]["sva"]["id"] if own and self._user in (None, item["user"]) else None

    def add(self, plan: Mapping[str, Any], meta: Mapping[str, Any]) -> None:
        item = {"item_type": "plan", **plan, "meta": {**meta, CAMPAIGN: self.campaign}}
        self._user = self.queue.call("queue_item_add", item=item)["item"]["user"]

    def remove(self, item: Item) -> bool:
        """False if it has just begun, or the queue is locked."""
        # Taking away the item that the manager is about to start would wedge it.
        deadline = time.monotonic() + STARTING_S
        while self._between_plans() and time.monotonic() < deadline:
            time.sleep(0.05)
        with suppress(Refused):
            self.queue.call("queue_item_remove", uid=item["item_uid"])
            return True
        return False

    def _between_plans(self) -> bool:
        status, queue = self.queue.call("status"), self.queue.call("queue_get")  # the status may lag
        will_start = status["queue_autostart_enabled"] and status["worker_environment_exists"]
        going = will_start or status["manager_state"] in ("starting_queue", "executing_queue")
        return bool(going and queue["items"] and not queue["running_item"])

    def result(self, id: int) -> dict[str, Any] | None:
        """How this proposal's plan ended. The manager sends its whole history, so ask seldom."""
        history = reversed(self.queue.call("history_get")["items"])
        return next((item["result"] for item in history if self._id(item) == id), None)

    def turn_autostart(self, on: bool) -> None:
        self.queue.call("queue_autostart", enable=on)
