"""Tells the dashboard and the log what the service is doing."""

import logging
import time

from ..agent.helm import Helm
from ..agent.loop import Agent
from .lane import Lane
from .logs import tell, where
from .timing import Timing


class Display:
    def __init__(self, helm: Helm, lane: Lane, timing: Timing) -> None:
        self._helm, self._lane, self._timing = helm, lane, timing
        self._running: int | None = None
        self._where, self._arrival = "", 0.0
        self._shown: tuple[str, str] | None = None

    def update(self, trouble: str | None, going: bool) -> None:
        """`going` says whether the queue starts by itself."""
        if self._running != self._lane.running:
            self._running = self._lane.running
            self._helm.ask(self._begin)
        state, detail, notable = ("waiting", trouble, True) if trouble else self._state(going)
        if (state, detail) != self._shown:
            self._shown = state, detail
            self._helm.show(state, detail, self._arrival if state == "moving" else None)
            if notable:
                level = logging.WARNING if trouble else logging.INFO
                tell("state", f"{state.capitalize()}: {detail}", level, state=state)

    def _begin(self, agent: Agent) -> None:
        if self._running is not None and (proposal := agent.pending.get(self._running)):
            self._where = where(proposal.position)
            self._arrival = time.time() + self._timing.travel_s(proposal) / self._timing.speedup
            if agent.conduct.progress:
                agent.conduct.progress(agent.campaign, proposal)

    def _state(self, going: bool) -> tuple[str, str, bool]:
        """With its detail, and whether it is worth a line in the log."""
        manager = self._lane.status["manager_state"]
        if manager == "paused":
            return "waiting", "the RunEngine is paused", True
        if self._running is not None:
            return "moving" if time.time() < self._arrival else "measuring", self._where, False
        if self._lane.waiting and manager == "idle" and not going:
            return "waiting", "the queue is stopped: start it to go on", True
        if self._lane.waiting:
            return "waiting", "for its turn in the queue", False
        state, detail = self._helm.ask(Agent.waiting_for)
        return state, detail, state != "waiting"
