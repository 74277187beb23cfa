"""Tells the dashboard and the log what the service is doing."""

import logging
import time

from ..agent.handle import AgentHandle
from ..agent.loop import Agent
from .logs import log_event, where
from .own_items import OwnItems
from .timing import Timing


class Display:
    def __init__(self, handle: AgentHandle, own_items: OwnItems, timing: Timing) -> None:
        self._handle, self._items, self._timing = handle, own_items, timing
        self._running: int | None = None
        self._where, self._arrival = "", 0.0
        self._shown: tuple[str, str] | None = None

    def update(self, trouble: str | None, going: bool) -> None:
        """`going` says whether the queue starts by itself."""
        if self._running != self._items.running:
            self._running = self._items.running
            self._handle.ask(self._begin)
        state, detail, notable = ("waiting", trouble, True) if trouble else self._state(going)
        if (state, detail) != self._shown:
            self._shown = state, detail
            self._handle.show(state, detail, self._arrival if state == "moving" else None)
            if notable:
                level = logging.WARNING if trouble else logging.INFO
                log_event("state", f"{state.capitalize()}: {detail}", level, state=state)

    def _begin(self, agent: Agent) -> None:
        if self._running is not None and (proposal := agent.pending.get(self._running)):
            self._where = where(proposal.position)
            self._arrival = time.time() + self._timing.travel_s(proposal) / self._timing.speedup
            if agent.config.progress:
                agent.config.progress(agent.campaign, proposal)

    def _state(self, going: bool) -> tuple[str, str, bool]:
        """With its detail, and whether it is worth a line in the log."""
        manager = self._items.status["manager_state"]
        if manager == "paused":
            return "waiting", "the RunEngine is paused", True
        if self._running is not None:
            return "moving" if time.time() < self._arrival else "measuring", self._where, False
        if self._items.waiting and manager == "idle" and not going:
            return "waiting", "the queue is stopped: start it to go on", True
        if self._items.waiting:
            return "waiting", "for its turn in the queue", False
        state, detail = self._handle.ask(Agent.waiting_for)
        return state, detail, state != "waiting"
