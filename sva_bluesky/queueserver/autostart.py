"""When the agent may set the queue going.

It works through the manager's autostart mode, which every way of stopping the queue turns off. So once that
is off for a cause other than the agent's own failed plan or a restart of the manager, a person is meant.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass
class Autostart:
    """Plain state, kept in the journal."""

    due: str | None = "start"  # or "restore", which goes ahead even with other people's items in the queue
    was_on: bool = False
    turned_on: bool = False  # by the agent, which so turns it off on leaving
    rested: bool = False  # the queue has stood still since it was last on

    def watch(self, before: Mapping[str, Any] | None, status: Mapping[str, Any], running: bool) -> None:
        """Take in the manager's status, the one before it, and whether a plan of the agent's is running."""
        on = status["queue_autostart_enabled"]
        self.rested = not on and (self.rested or status["manager_state"] == "idle")
        if status["queue_stop_pending"]:
            self.stopped_by_person()
        elif on:
            turning_off = self.due == "restore" and not status["running_item_uid"]  # a moment after a failure
            self.was_on, self.due = True, "restore" if turning_off else None
        elif self.was_on:
            restarted = before and before["plans_existing_uid"] != status["plans_existing_uid"]
            self.was_on, self.due = False, self.due or ("start" if restarted else None)
        elif self.rested and running:  # a person has started it again, and not just run one plan of theirs
            self.due, self.rested = self.due or "start", False

    def stopped_by_person(self) -> None:
        self.was_on, self.due, self.rested = False, None, False

    def own_plan_failed(self, just_on: bool) -> None:
        """Call it before `watch`. A look can show autostart off a moment before it shows the failure."""
        if self.was_on or just_on:
            self.due = "restore"

    def act(self, status: Mapping[str, Any], others: int, allowed: bool, turn: Callable[[bool], Any]) -> None:
        """`others` is how many items of other people's wait. `allowed` is the campaign file's word."""
        if status["queue_autostart_enabled"] or not status["worker_environment_exists"]:
            return
        harmless = not others or status["manager_state"] == "executing_queue"
        if self.due == "restore" or (self.due and allowed and harmless):
            turn(True)
            self.due, self.was_on, self.turned_on = None, True, self.turned_on or self.due == "start"

    def leave(self) -> bool:
        """Whether autostart must be turned off again."""
        was_ours = self.was_on and self.turned_on
        if self.was_on:
            self.due, self.was_on, self.turned_on = "start", False, False
        return was_ours
