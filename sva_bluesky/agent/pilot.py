"""The loop as one Bluesky run: ask the agent, move, expose, and let the agent learn."""

import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import suppress
from typing import Any, TypeVar

import bluesky.plan_stubs as bps
import numpy as np
from bluesky.utils import MsgGenerator

from ..adjudication import Proposal
from ..beamline.faults import Fault, OutOfTime
from ..beamline.station import Station
from ..beamline.waiting import result_of
from .loop import Agent
from .request import Conduct

T = TypeVar("T")
OPEN_FILE_S = 5.0  # a frame that takes longer than this may be waiting for its file to be closed
RETRY_S = (0.25, 0.5, 1, 2, 4, 8, 16, 30)  # the waits after a device's failures, for an IOC to come back


class Pilot:
    """Runs on the RunEngine's thread. It touches the agent only through `worker`, or while that is idle."""

    def __init__(self, agent: Agent, worker: Executor, station: Station, conduct: Conduct) -> None:
        self._agent, self._worker, self._station, self._conduct = agent, worker, station, conduct
        self._budget_s = agent.settings.options["budget_s"] or math.inf
        self._overheads: deque[float] = deque(maxlen=10)  # what recent points took besides travel
        self._heard: deque[Future[None]] = deque()
        self._closes_files = False

    def enqueue(self, name: str, doc: dict[str, Any]) -> None:
        """The RunEngine's callback."""
        with suppress(RuntimeError):  # after a halt, the stop document comes when the worker has gone
            self._heard.append(self._worker.submit(self._agent.hear, name, doc))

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
                proposal = yield from self._ask(agent.decide, now, position, dwell_s, self._spare_s())
                if proposal is None:
                    return now
                if self._conduct.progress:
                    yield from self._ask(self._conduct.progress, agent.campaign, proposal)
                yield from self._measure(proposal)
            except OutOfTime:
                agent.ending = "the time budget is spent"
                yield from station.halt()
                return station.clock.now()
            except Fault as fault:
                yield from self._recover(proposal, fault)

    def _measure(self, proposal: Proposal) -> MsgGenerator[None]:
        agent, station, patience_s = self._agent, self._station, self._conduct.file_timeout_s
        began = station.clock.working()
        yield from station.measure(proposal, self._budget_s)
        if self._closes_files or not (yield from self._ask(agent.learn, min(OPEN_FILE_S, patience_s))):
            yield from station.unstage()
            yield from self._ask(agent.learn, patience_s, True)
            self._closes_files |= not agent.failures
        if agent.is_pending(proposal.id):
            raise Fault("the exposure gave no event")
        self._overheads.append(max(0.0, station.clock.working() - began - station.modelled_s))

    def _recover(self, proposal: Proposal | None, fault: Fault) -> MsgGenerator[None]:
        agent, station = self._agent, self._station
        yield from station.halt()
        yield from bps.checkpoint()
        yield from self._ask(agent.fail, proposal and proposal.id, str(fault))
        if agent.gave_up:
            raise Fault(agent.ending) from None
        wait_s = RETRY_S[min(len(agent.failures), len(RETRY_S)) - 1]
        yield from bps.sleep(max(0, min(wait_s, self._budget_s - station.clock.now())))

    def _keep_time(self, used_s: float) -> None:
        self._worker.submit(self._agent.keep_time, used_s, self._dwell_s(0.5))

    def _spare_s(self) -> float:
        """A long move that ends a second late is all wasted. Fewer points timed need a wider margin."""
        timed = self._overheads
        return float(np.median(timed)) * (0.25 + 1 / len(timed)) if timed else 0.0

    def _dwell_s(self, share: float) -> float | None:
        return float(np.quantile(self._overheads, share)) if self._overheads else None
