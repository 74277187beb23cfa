"""A handle on a running agent, for any thread."""

from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..adjudication import Verdict
from .loop import Agent
from .orders import Order

T = TypeVar("T")
_RUNNING: "WeakValueDictionary[Path, Helm]" = WeakValueDictionary()


@dataclass(frozen=True)
class Status:
    # starting, deciding, moving, measuring, waiting for beam, review, waiting, paused, halted or ended
    state: str
    detail: str
    until: float | None  # the Unix time at which a move should end
    mode: str  # the adjudicator's
    positions: Mapping[str, Any]
    spent_s: float
    budget_s: float | None
    points: int
    num: int | None
    ranges: Mapping[str, tuple[float, float]]


class Helm:
    """`worker` is the one thread on which the agent is used."""

    def __init__(self, folder: Path, agent: Agent, worker: Executor) -> None:
        self.folder, self._agent, self._worker = folder, agent, worker
        # Whoever runs the agent knows better. Neither may wait long.
        self.positions: Callable[[], Mapping[str, Any]] = dict
        self.clock: Callable[[], float] = lambda: agent.campaign.spent_s
        self._doing: tuple[str, str, float | None] = "starting", "", None
        self._since_s = self.clock()
        _RUNNING[folder] = self

    @staticmethod
    def of(folder: Path) -> "Helm | None":
        """That of a campaign that runs in this process."""
        return _RUNNING.get(folder)

    @property
    def state(self) -> str:
        return self._doing[0]

    def show(self, state: str, detail: str = "", until: float | None = None) -> None:
        if state in ("deciding", "moving", "measuring") and self._agent.patience.is_waiting:
            state, detail = self._agent.waiting_for()  # it is only trying again
        spent, before_s, self._since_s = self._agent.seconds_in, self._since_s, self.clock()
        spent[self.state] = spent.get(self.state, 0.0) + max(0.0, self._since_s - before_s)
        self._doing = state, detail, until

    def status(self) -> Status:
        """It never waits for the agent."""
        agent, panel = self._agent, self._agent.desk.panel
        budget = self.clock(), panel.budget_s, panel.asked, panel.num
        return Status(*self._doing, agent.mode, self.positions(), *budget, panel.ranges)

    def ask(self, job: Callable[[Agent], T]) -> T:
        """RuntimeError once the agent's thread has ended."""
        return self._worker.submit(job, self._agent).result()

    def steer(self, order: Order) -> Verdict:
        if self.state in ("halted", "ended"):
            return Verdict(False, f"the campaign has {self.state}: start it again to carry on")
        return self.ask(lambda agent: agent.steer(order))
