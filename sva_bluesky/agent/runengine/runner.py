"""The loop as one Bluesky run: ask the agent, move, expose, and let the agent learn."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

import bluesky.plan_stubs as bps
import numpy as np
from bluesky.utils import MsgGenerator

from ...beamline.plans.faults import Fault, OutOfTime
from ...beamline.plans.point import PointPlan
from ...beamline.plans.waiting import result_of
from ...beamline.proposal import Proposal
from ..adjudication.adjudicator import OUT_OF_TIME
from ..handle import AgentHandle
from ..loop import Agent

T = TypeVar("T")
OPEN_FILE_S = 5.0  # a frame that takes longer than this may be waiting for its file to be closed
RETRY_S = (0.25, 0.5, 1, 2, 4, 8, 16, 30)  # the waits after a device's failures, for an IOC to come back
IDLE_S = 0.2  # between questions to an agent that is waiting


class RunEngineRunner:
    """Runs on the RunEngine's thread. It changes the agent only through `worker`."""

    def __init__(self, agent: Agent, worker: Executor, station: PointPlan, handle: AgentHandle) -> None:
        self._agent, self._worker, self._station, self._handle = agent, worker, station, handle
        self._config = agent.config
        self._overheads: deque[float] = deque(maxlen=10)  # what recent points took besides travel
        self._heard: deque[Future[None]] = deque()
        self._closes_files, self._told = False, ""

    @property
    def _budget_s(self) -> float:
        return self._agent.adjudicator.group.budget_s or math.inf

    def enqueue(self, name: str, doc: dict[str, Any]) -> None:
        """The RunEngine's callback."""
        with suppress(RuntimeError):  # after a halt, the stop document comes when the worker has gone
            self._heard.append(self._worker.submit(self._agent.on_document, name, doc))

    def _ask(self, job: Callable[..., T], *args: Any) -> MsgGenerator[T]:
        answer = yield from result_of(self._worker.submit(job, *args))
        while self._heard and self._heard[0].done():
            self._heard.popleft().result()  # a journal that cannot be written ends the run
        return answer

    def run(self, md: dict[str, Any]) -> MsgGenerator[str]:
        """Measure until the agent has no more to ask. It raises Fault if the hardware keeps failing."""
        agent, station = self._agent, self._station
        uid = yield from bps.open_run(md)
        try:
            used_s = yield from self._loop()
        except Exception as error:
            status = getattr(error, "exit_status", "fail")  # RE.stop() and RE.abort() have their own
            if status == "fail":
                agent.ending = str(error) or repr(error)
            yield from station.halt()
            self._keep_time(station.clock.now())
            yield from bps.close_run(status, agent.ending)
            raise
        self._keep_time(used_s)
        yield from bps.close_run("success", agent.ending)
        return uid

    def _loop(self) -> MsgGenerator[float]:
        """Returns the beam time used."""
        agent, station = self._agent, self._station
        while True:
            proposal = None
            try:
                position = yield from station.position()
                dwell_s = self._dwell_s(0.75)  # on the slow side, so that the last point fits a budget
                now = station.clock.now()
                proposal = yield from self._ask(agent.suggest, now, position, dwell_s, self._spare_s())
                if proposal:
                    yield from self._measure(proposal)
                elif agent.ending:
                    return now
                else:
                    yield from self._idle()
            except OutOfTime:
                yield from station.halt()
            except Fault as fault:
                yield from self._recover(proposal, fault)
                if station.clock.now() < self._budget_s:
                    continue
            else:
                continue
            agent.ending = OUT_OF_TIME
            return station.clock.now()

    def _measure(self, proposal: Proposal) -> MsgGenerator[None]:
        agent, station, patience_s = self._agent, self._station, self._config.file_timeout_s
        if self._config.progress:
            yield from self._ask(self._config.progress, agent.campaign, proposal)
        began = station.clock.working()
        yield from station.measure(proposal, self._budget_s)
        self._handle.show("deciding")
        if self._closes_files or not (yield from self._ask(agent.ingest, min(OPEN_FILE_S, patience_s))):
            yield from station.unstage()
            yield from self._ask(agent.ingest, patience_s, True)
            self._closes_files |= not agent.retry.failures
        if not agent.retry.tries:
            self._told = ""
        if proposal.id in agent.pending:
            raise Fault("the exposure gave no event")
        modelled_s = station.modelled_s + (agent.settings.options.get("modes") or {}).get(proposal.mode, 0)
        self._overheads.append(max(0.0, station.clock.working() - began - modelled_s))

    def _idle(self) -> MsgGenerator[None]:
        state, detail = yield from self._ask(self._agent.waiting_for)
        if state != self._told:
            self._told = state
            self._config.report(f"{state.capitalize()}: {detail}.")
        self._handle.show(state, detail)
        yield from bps.checkpoint()
        # A simulator's beam comes back at the pace of its hardware. People keep their own pace.
        with self._station.clock.hardware() if state == "waiting for beam" else nullcontext():
            yield from bps.sleep(IDLE_S)

    def _recover(self, proposal: Proposal | None, fault: Fault) -> MsgGenerator[None]:
        agent, station = self._agent, self._station
        yield from station.halt()
        yield from bps.checkpoint()
        agent.retry.now_s = station.clock.now()
        yield from self._ask(agent.fail, proposal and proposal.id, str(fault), fault.unreachable)
        if agent.gave_up:
            raise Fault(agent.ending) from None
        self._handle.show("waiting", f"to try again: {fault}")
        wait_s = RETRY_S[min(agent.retry.tries, len(RETRY_S)) - 1]
        yield from bps.sleep(max(0, min(wait_s, self._budget_s - station.clock.now())))

    def _keep_time(self, used_s: float) -> None:
        self._worker.submit(self._agent.keep_time, used_s, self._dwell_s(0.5))

    def _spare_s(self) -> float:
        """A long move that ends a second late is all wasted. Fewer points timed need a wider margin."""
        timed = self._overheads
        return float(np.median(timed)) * (0.25 + 1 / len(timed)) if timed else 0.0

    def _dwell_s(self, share: float) -> float | None:
        return float(np.quantile(self._overheads, share)) if self._overheads else None
