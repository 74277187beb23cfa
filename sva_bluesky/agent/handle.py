"""A handle on a running agent, for any thread."""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from ..beamline.proposal import Verdict
from ..science.results.findings import Findings
from ..states import State
from ..storage.journal import Journal
from ..storage.settings import Settings
from .adjudication.commands import Command
from .campaign_group import standing
from .loop import Agent

T = TypeVar("T")
_RUNNING: "WeakValueDictionary[Path, AgentHandle]" = WeakValueDictionary()


@dataclass(frozen=True)
class Status:
    state: State
    detail: str
    until: float | None  # the Unix time at which a move should end
    mode: str  # the adjudicator's
    positions: Mapping[str, Any]
    spent_s: float
    budget_s: float | None
    points: int
    num: int | None
    ranges: Mapping[str, tuple[float, float]]


class AgentHandle:
    """`worker` is the one thread on which the agent is used."""

    def __init__(self, folder: Path, agent: Agent, worker: Executor) -> None:
        self.folder, self._agent, self._worker = folder, agent, worker
        # Whoever runs the agent knows better. Neither may wait long.
        self.positions: Callable[[], Mapping[str, Any]] = dict
        self.clock: Callable[[], float] = lambda: agent.campaign.spent_s
        self._doing: tuple[State, str, float | None] = State.STARTING, "", None
        self._since_s = self.clock()
        _RUNNING[folder] = self

    @staticmethod
    def of(folder: Path) -> "AgentHandle | None":
        """That of a campaign that runs in this process."""
        return _RUNNING.get(folder)

    @property
    def state(self) -> State:
        return self._doing[0]

    def show(self, state: str, detail: str = "", until: float | None = None) -> None:
        if state in ("deciding", "moving", "measuring") and self._agent.retry.is_waiting:
            state, detail = self._agent.waiting_for()  # it is only trying again
        spent, before_s, self._since_s = self._agent.seconds_in, self._since_s, self.clock()
        spent[self.state] = spent.get(self.state, 0.0) + max(0.0, self._since_s - before_s)
        self._doing = State(state), detail, until

    def status(self) -> Status:
        """It never waits for the agent."""
        agent, group = self._agent, self._agent.adjudicator.group
        budget = self.clock(), group.budget_s, group.asked, group.num
        return Status(*self._doing, agent.mode, self.positions(), *budget, group.ranges)

    def ask(self, job: Callable[[Agent], T]) -> T:
        """RuntimeError once the agent's thread has ended."""
        return self._worker.submit(job, self._agent).result()

    def findings(self) -> tuple[list[int], Findings | None, float]:
        """The journal's rows that are in use, what they show, and the CPU seconds that this took."""

        def find(agent: Agent) -> tuple[list[int], Findings | None, float]:
            began, rows = time.thread_time(), agent.journal.rows_used()
            return rows, agent.journal.findings(agent.campaign) if rows else None, time.thread_time() - began

        return self.ask(find)

    def steer(self, order: Command) -> Verdict:
        if self.state in ("halted", "ended"):
            return Verdict(False, f"the campaign has {self.state}: start it again to carry on")
        return self.ask(lambda agent: agent.steer(order))


def stored_status(settings: Settings, journal: Journal) -> Status:
    """That of a campaign that is not running."""
    budget_s, num = (standing(journal, name, settings.options.get(name)) for name in ("budget_s", "num"))
    ending, spent_s = journal.get("ending"), journal.get("beam_s", 0.0)
    state = State.ENDED if ending and not journal.get("halted") else State.HALTED
    points, ranges = len(journal.rows_used()), journal.get("ranges", {})
    return Status(state, ending or "interrupted", None, "", {}, spent_s, budget_s, points, num, ranges)
