"""The service when it only watches."""

from typing import Any

from ..agent.helm import Helm
from ..agent.loop import Agent
from .logs import tell, where
from .timing import Timing


class Adviser:
    """Watch-only: it says where it would measure next, and again whenever it has learned more."""

    def __init__(self, helm: Helm, timing: Timing) -> None:
        self._helm, self._timing = helm, timing
        self._advised_at: Any = None

    def step(self) -> bool:
        """False once the campaign is over."""
        return self._helm.ask(self._advise)

    def _advise(self, agent: Agent) -> bool:
        state = len(agent.campaign), agent.mode, agent.desk.panel.ranges, len(agent.desk.turns.approved)
        if state != self._advised_at or self._timing.now() > (agent.desk.panel.budget_s or float("inf")):
            self._advised_at = state
            if advice := agent.decide(self._timing.now(), self._timing.readbacks, None):
                agent.desk.close(advice.id, "released", "advice only")
                self._helm.show(
                    "waiting", f"watching only. It would measure {where(advice.position)}: {advice.reason}"
                )
                tell(
                    "advice",
                    f"Measure {where(advice.position)} next: {advice.reason}",
                    **advice.metadata()["sva"],
                )
            elif not agent.ending:
                self._helm.show(*agent.waiting_for())
        return agent.ending is None

    def leave(self) -> None:
        """Nothing was queued."""
