"""The service when it only watches."""

from typing import Any

from ..agent.handle import AgentHandle
from ..agent.loop import Agent
from .logs import log_event, where
from .timing import Timing


class WatchOnlyRunner:
    """Watch-only: it says where it would measure next, and again whenever it has learned more."""

    def __init__(self, handle: AgentHandle, timing: Timing) -> None:
        self._handle, self._timing = handle, timing
        self._advised_at: Any = None

    def step(self) -> bool:
        """False once the campaign is over."""
        return self._handle.ask(self._advise)

    def _advise(self, agent: Agent) -> bool:
        state = (
            len(agent.campaign),
            agent.mode,
            agent.adjudicator.group.ranges,
            len(agent.adjudicator.turns.approved),
        )
        if state != self._advised_at or self._timing.now() > (
            agent.adjudicator.group.budget_s or float("inf")
        ):
            self._advised_at = state
            if advice := agent.suggest(self._timing.now(), self._timing.readbacks, None):
                agent.adjudicator.close(advice.id, "released", "advice only")
                self._handle.show(
                    "waiting", f"watching only. It would measure {where(advice.position)}: {advice.reason}"
                )
                log_event(
                    "advice",
                    f"Measure {where(advice.position)} next: {advice.reason}",
                    **advice.metadata()["sva"],
                )
            elif not agent.ending:
                self._handle.show(*agent.waiting_for())
        return agent.ending is None

    def leave(self) -> None:
        """Nothing was queued."""
