"""The loop as one Bluesky run: ask the agent, move, expose, and let the agent ingest."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from contextlib import nullcontext, suppress
from typing import Any, TypeVar

import bluesky.plan_stubs as bps
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ...beamline.plans.faults import Fault, OutOfTime
from ...beamline.plans.point import PointPlan
from ...beamline.plans.waiting import result_of
from ...beamline.proposal import Proposal
from ...states import OUT_OF_TIME, Ending, QueueMode, State
from ..handle import AgentHandle
from ..loop import Agent

T = TypeVar("T")
OPEN_FILE_S = 5.0  # a frame that takes longer than this may be waiting for its file to be closed
QUICK_S = 5.0  # on the fly, the agent chooses during an exposure that is shorter than this
IDLE_S = 0.2  # between questions to an agent that is waiting


class RunEngineRunner:
    """Runs on the RunEngine's thread. It changes the agent only through `worker`, and never blocks."""

    def __init__(self, agent: Agent, worker: Executor, plan: PointPlan, handle: AgentHandle) -> None:
        self._agent, self._worker, self._plan, self._handle = agent, worker, plan, handle
        self._heard: deque[Future[Any]] = deque()
        self._closes_files = False
        self._reported: State | None = None
        self._ahead: Future[Proposal | None] | None = None  # the next sweep, chosen during an exposure

    def pause(self) -> None:
        """The RunEngine calls this and `resume` on every object that it has seen."""
        self._handle.engine_paused = True

    def resume(self) -> None:
        self._handle.engine_paused = False

    def enqueue(self, name: str, doc: dict[str, Any]) -> None:
        """The RunEngine's callback."""
        with suppress(RuntimeError):  # after a halt, the stop document comes when the worker has gone
            self._heard.append(self._worker.submit(self._agent.on_document, name, doc))

    def _call(self, job: Callable[..., T], *args: Any) -> MsgGenerator[T]:
        answer = yield from result_of(self._worker.submit(job, *args))
        self._check_jobs()
        return answer

    def _check_jobs(self) -> None:
        while self._heard and self._heard[0].done():
            self._heard.popleft().result()  # a journal that cannot be written ends the run

    def run(self, md: dict[str, Any]) -> MsgGenerator[str | None]:
        """Measure until the agent has no more to ask. It raises Fault if the hardware keeps failing."""
        handle = self._handle
        yield Msg("null", self)
        yield from self._plan.open_run(md)
        try:
            handle.stop_clock((yield from self._loop()))
        except Exception as error:
            status = getattr(error, "exit_status", "fail")  # RE.stop() and RE.abort() have their own
            if status == "fail" and not handle.ending:
                handle.end(Ending.ERROR, str(error) or repr(error))
            yield from self._plan.halt()
            yield from self._plan.close_run(status, handle.ending and handle.ending[1])
            raise
        return (yield from self._plan.close_run("success", handle.ending and handle.ending[1]))

    def _loop(self) -> MsgGenerator[float]:
        """Returns the beam time used."""
        agent, plan, handle = self._agent, self._plan, self._handle
        while not handle.ending:
            proposal, now_s = None, plan.clock.now()
            try:
                position = yield from plan.position()
                proposal = yield from self._call(agent.suggest, now_s := plan.clock.now(), position)
                if not proposal:
                    if handle.ending:
                        return now_s
                    yield from plan.halt()  # a person may want the device, at its own rate
                    yield from self._idle()
                while proposal:
                    proposal = yield from self._measure(proposal)
            except OutOfTime:
                yield from plan.halt()
                handle.end(*OUT_OF_TIME)
            except Fault as fault:
                yield from self._recover(proposal, fault)
        return plan.clock.now()

    def _measure(self, proposal: Proposal) -> MsgGenerator[Proposal | None]:
        """Returns the next sweep, if that was chosen meanwhile."""
        agent, plan, handle, config = self._agent, self._plan, self._handle, self._agent.config
        if config.progress and not self._ahead:
            yield from self._call(config.progress, agent.campaign, proposal)
        began, ranges, self._ahead = plan.clock.working(), handle.ranges, None
        quick = proposal.sweep and agent.settings.options["dwell_s"] < QUICK_S and not self._closes_files
        quick = quick and not plan.has_sensor  # whose next sweep starts from what it reads after this one

        position = (yield from plan.position()) if quick else {}

        def exposing() -> None:
            if quick and not self._ahead:
                self._ahead = self._worker.submit(self._choose_ahead, proposal, plan.clock.now(), position)
                self._heard.append(self._ahead)

        def chosen() -> Proposal | None:
            stands = handle.mode is QueueMode.AUTO and handle.ranges == ranges
            return self._ahead.result() if stands and self._ahead and self._ahead.done() else None

        yield from plan.measure(proposal, handle.budget_s, exposing, lambda: bool(chosen()))
        handle.show(State.DECIDING)
        if self._ahead:
            early = yield from result_of(self._ahead)
            self._check_jobs()
            if following := chosen():
                return following
            self._ahead = None
            yield from plan.darken()
            if early:
                yield from self._call(agent.release, "a command came before its turn", early.id)
        if self._closes_files or not (
            yield from self._call(agent.ingest, min(OPEN_FILE_S, config.file_timeout_s))
        ):
            yield from plan.unstage()
            yield from self._call(agent.ingest, config.file_timeout_s, True)
            self._closes_files |= not agent.retry.failures
        if not agent.retry.last:
            self._reported = None
        if proposal.id in agent.pending:
            yield from self._call(agent.check_options)
            raise Fault("the plan ended, but gave no whole measurement of the sample")
        self._worker.submit(agent.time_point, proposal, plan.clock.working() - began - plan.modelled_s)
        return None

    def _choose_ahead(self, exposing: Proposal, beam_s: float, position: dict[str, Any]) -> Proposal | None:
        """On the worker. It learns from the frame before the one that is being exposed."""
        agent, config = self._agent, self._agent.config
        if not agent.ingest(agent.settings.options["dwell_s"]) or agent.retry.last:
            return None
        if agent.mode is not QueueMode.AUTO or list(agent.pending) != [exposing.id]:
            return None
        if (proposal := agent.suggest(beam_s, position)) and config.progress:
            config.progress(agent.campaign, proposal)
        return proposal

    def _idle(self) -> MsgGenerator[None]:
        state, detail = yield from self._call(self._agent.waiting_for)
        if state is not self._reported:
            self._reported = state
            self._agent.config.report(f"{state.capitalize()}: {detail}.")
        self._handle.show(state, detail)
        yield from bps.checkpoint()
        # A simulator's beam comes back at the pace of its hardware. People keep their own pace.
        with self._plan.clock.hardware() if state is State.WAITING_FOR_BEAM else nullcontext():
            yield from bps.sleep(IDLE_S)

    def _recover(self, proposal: Proposal | None, fault: Fault) -> MsgGenerator[None]:
        """It does not read the devices again until the next try is due."""
        agent, clock = self._agent, self._plan.clock
        yield from self._plan.halt()
        self._ahead = None
        yield from self._call(agent.ingest, 0.0, True)  # a sweep before it may still be unread
        yield from self._call(agent.fail, proposal and proposal.id, str(fault), fault.failure)
        yield from self._call(agent.release, "the sweep before it failed")
        if agent.ending:
            raise Fault(agent.ending[1]) from None
        while agent.retry.waits(clock.now()) and clock.now() < self._handle.budget_s:
            yield from self._idle()
        if clock.now() >= self._handle.budget_s:
            self._handle.end(*OUT_OF_TIME)
