"""A handle on a running agent, for any thread."""

import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

from ..beamline.proposal import Proposal, Verdict
from ..beamline.wire import Pair
from ..science.results.findings import Findings
from ..states import Ending, ProposalState, QueueMode, State
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .adjudication.commands import Command
from .loop import Agent

P = ParamSpec("P")
T = TypeVar("T")
AHEAD_S = 5.0  # the journal's beam time runs ahead by up to this, so that no death can set the clock back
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
    unpaused: str  # the mode now, or once a pause is over
    rate: float | None  # on the fly: that of the present sweep, in the axis's units per second


def on_agent_thread(job: Callable[Concatenate[Agent, P], T]) -> Callable[Concatenate["AgentHandle", P], T]:
    """Makes a function of the agent into one of its handle. RuntimeError once the agent has gone."""

    def call(handle: "AgentHandle", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return handle._worker.submit(job, handle._agent, *args, **kwargs).result()

    return call


def _findings(agent: Agent) -> tuple[list[int], Findings | None, float]:
    """The journal's rows that are in use, what they show, and the CPU seconds that this took."""
    began, rows = time.thread_time(), agent.journal.rows_used()
    return rows, agent.journal.findings(agent.campaign) if rows else None, time.thread_time() - began


def _progress(agent: Agent, proposal: Proposal) -> None:
    if agent.config.progress:
        agent.config.progress(agent.campaign, proposal)


def _on_documents(agent: Agent, pairs: Sequence[Pair]) -> list[Exception | None]:
    """For each, what was wrong with it."""
    faults: list[Exception | None] = [None] * len(pairs)
    for index, pair in enumerate(pairs):
        try:
            agent.on_document(*pair)
        except OSError:  # the journal's
            raise
        except Exception as error:  # anyone may send anything
            faults[index] = error
    return faults


def _has_heard(agent: Agent, run: str) -> bool:
    """Whether it has all of the run's documents, though it may still wait for files."""
    journal = agent.journal
    return journal.has_run(run) or (run in journal.unfinished_runs() and run not in journal.open_runs())


def _is_outranked(agent: Agent, proposal: Proposal) -> bool:
    """Whether a point of a higher priority has come since this one."""
    return any(
        p.priority > proposal.priority and p.id > abs(proposal.id) for p in agent.adjudicator.queue.ready()
    )


def _basis(agent: Agent) -> object:
    """It changes with whatever the next suggestion depends on."""
    return len(agent.campaign), agent.mode, agent.adjudicator.group.ranges, agent.journal.orders(1)


def _advise(agent: Agent, beam_s: float, position: Mapping[str, Any]) -> Proposal | None:
    """The next point, which nobody will measure."""
    if advice := agent.suggest(beam_s, position):
        agent.adjudicator.close(advice.id, ProposalState.RELEASED, detail="advice only")
    return advice


def _measurements_after(agent: Agent, row: int) -> list[Measurement]:
    return agent.journal.measurements(row, every=True)


def on_journal(job: Callable[Concatenate[Journal, P], T]) -> Callable[Concatenate["AgentHandle", P], T]:
    """Makes a method of the agent's journal into one of its handle."""
    return on_agent_thread(lambda agent, /, *args, **kwargs: job(agent.journal, *args, **kwargs))


class AgentHandle:
    """`worker` is the one thread on which the agent is used. `clock` and `positions` must not wait long."""

    suggest = on_agent_thread(Agent.suggest)
    done = on_agent_thread(Agent.done)
    fail = on_agent_thread(Agent.fail)
    check_options = on_agent_thread(Agent.check_options)
    release = on_agent_thread(Agent.release)
    waiting_for = on_agent_thread(Agent.waiting_for)
    findings = on_agent_thread(_findings)
    progress = on_agent_thread(_progress)
    on_documents = on_agent_thread(_on_documents)
    ingest = on_agent_thread(Agent.ingest)
    time_point = on_agent_thread(Agent.time_point)
    is_outranked = on_agent_thread(_is_outranked)
    basis = on_agent_thread(_basis)
    advise = on_agent_thread(_advise)
    has_heard = on_agent_thread(_has_heard)
    measurements_after = on_agent_thread(_measurements_after)
    has_run = on_journal(Journal.has_run)
    last_row = on_journal(Journal.last_row)
    mark_stored = on_journal(Journal.mark_stored)
    route = on_journal(Journal.route)
    recall = on_journal(Journal.get)
    remember = on_journal(Journal.set)

    def __init__(
        self,
        folder: Path,
        agent: Agent,
        worker: Executor,
        clock: Callable[[], float],
        positions: Callable[[], Mapping[str, Any]],
    ) -> None:
        self.folder, self.settings, self.config = folder, agent.settings, agent.config
        self._agent, self._worker, self._clock, self._positions = agent, worker, clock, positions
        self._doing: tuple[State, str, float | None] = State.STARTING, "", None
        self.engine_paused = False
        self._since_s = self._kept_s = clock()
        self._stopped, self._timing = threading.Event(), threading.Lock()
        self._ticker = threading.Thread(target=self._tick, name="sva-clock", daemon=True)
        self._ticker.start()
        _RUNNING[folder] = self

    @staticmethod
    def of(folder: Path) -> "AgentHandle | None":
        """That of a campaign that runs in this process."""
        return _RUNNING.get(folder)

    def now(self) -> float:
        """The beam time used."""
        with self._timing, suppress(RuntimeError):
            if (now_s := self._clock()) > self._kept_s:
                self._kept_s = now_s + AHEAD_S
                self._worker.submit(self._agent.keep_time, self._kept_s)
        return now_s

    def _tick(self) -> None:
        while not self._stopped.wait(1):
            self.now()

    def stop_clock(self, used_s: float | None = None) -> None:
        """The first call counts."""
        if not self._stopped.is_set():
            self._stopped.set()
            self._ticker.join()
            with self._timing:
                final_s = self._clock() if used_s is None else used_s
                self._clock, self._kept_s = lambda: final_s, math.inf

    def finish(self, interruption: str = "interrupted") -> Status:
        """Show that it has ended or halted. Returns the status for `Session.close`."""
        self.stop_clock()
        kind, reason = self.ending or (Ending.ERROR, interruption)
        self.show(State.ENDED if kind.as_planned else State.HALTED, reason)
        return self.status()

    @property
    def state(self) -> State:
        return self._doing[0]

    @property
    def ending(self) -> tuple[Ending, str] | None:
        return self._agent.ending

    @property
    def mode(self) -> QueueMode:
        return self._agent.mode

    @property
    def pending(self) -> dict[int, Proposal]:
        return dict(self._agent.pending)

    @property
    def last_asked(self) -> Mapping[str, Any]:
        return self._agent.last_asked

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        return self._agent.adjudicator.group.ranges

    @property
    def budget_s(self) -> float:
        return self._agent.adjudicator.group.budget_s or math.inf

    def end(self, ending: Ending, reason: str) -> None:
        self._agent.ending = ending, reason

    def show(self, state: State, detail: str = "", until: float | None = None) -> None:
        if state.is_busy and self._agent.retry.is_waiting:
            state, detail = self._agent.waiting_for()  # it is only trying again
        spent, before_s, self._since_s = self._agent.seconds_in, self._since_s, self.now()
        spent[self.state] = spent.get(self.state, 0.0) + max(0.0, self._since_s - before_s)
        self._doing = state, detail, until

    def status(self) -> Status:
        """It never waits for the agent."""
        group, doing = self._agent.adjudicator.group, self._doing
        if self.engine_paused and not self.state.is_over:
            doing = State.WAITING, "the RunEngine is paused", None
        budget = self.now(), group.budget_s, group.asked, group.num
        unpaused = self._agent.adjudicator.queue.unpaused
        return Status(*doing, self.mode, self._positions(), *budget, group.ranges, unpaused, self._rate())

    def _rate(self) -> float | None:
        present = next(iter(self.pending.values()), None)
        if self.engine_paused or self.state not in (State.MEASURING, State.DECIDING):
            return None
        if not (present and present.sweep) or self.settings.axes[0].is_time:
            return None
        [(first, last)] = present.sweep.values()
        return (last - first) / self._agent.adjudicator.group.dwell_s

    def steer(self, command: Command) -> Verdict:
        """The end is checked again on the agent's thread, since it may come while the command waits."""
        if not self.state.is_over:
            return on_agent_thread(
                lambda agent: self._too_late(command) if self.state.is_over else agent.steer(command)
            )(self)
        return self._too_late(command)

    def _too_late(self, command: Command) -> Verdict:
        refusal = Verdict(False, f"the campaign has {self.state}: start it again to carry on")
        return self._agent.commands.verdicts.get(command.request_id, refusal)


def stored_status(settings: Settings, journal: Journal) -> Status:
    """That of a campaign that is not running."""
    budget_s, num = (journal.standing(name, settings.options.get(name)) for name in ("budget_s", "num"))
    ending, rows = journal.get("ending"), journal.rows_used()
    state = State.ENDED if ending and not journal.get("halted") else State.HALTED
    last = journal.measurement(journal.last_row())
    position = journal.get("position") or (last.position if last and last.event else {})
    budget = journal.get("beam_s", 0.0), budget_s, len(rows), num
    ranges = journal.get("ranges", {})
    return Status(state, ending or "interrupted", None, "", position, *budget, ranges, "", None)
