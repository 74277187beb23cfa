"""`explore`: check the devices, open the folder, run the loop, and keep the results whatever happens."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.protocols import Readable, Triggerable
from bluesky.utils import MsgGenerator

from ...beamline.devices import AxisDevice, Readbacks, inspect_detectors, inspect_motor, largest, writes_files
from ...beamline.plans.actions import UNKNOWN_S
from ...beamline.plans.clock import BeamClock
from ...beamline.plans.point import PointPlan
from ...beamline.plans.waiting import awaited, result_of
from ...beamline.proposal import Verdict
from ...campaign import Campaign
from ...errors import SetupError, UserError
from ...science.results.findings import Findings
from ...storage.exports import COLUMNS
from ..adjudication.commands import Command
from ..handle import AgentHandle
from ..intake import Intake
from ..session import Draw, Session
from .config import ExploreConfig
from .runner import RunEngineRunner

Serve = Callable[[AgentHandle], AbstractContextManager[Any]]


class Exploration(Generator[Msg, Any, str | None]):
    """A plan that can be asked for its results. Like `scan`, it returns its run's uid."""

    def __init__(self, request: ExploreConfig, draw: Draw | None, serve: Serve) -> None:
        self.folder = request.folder
        self.findings: Findings | None = None
        self._request, self._draw, self._serve = request, draw, serve
        self._serving = ExitStack()
        self._handle: AgentHandle | None = None
        self._worker = ThreadPoolExecutor(1, "sva-agent")
        self._opening: Future[Session] | None = None
        self._plan = self._run()

    def __iter__(self) -> MsgGenerator[str | None]:
        return self._plan  # the RunEngine sends replies only to true generators

    def send(self, reply: Any) -> Msg:
        return self._plan.send(reply)

    def throw(self, *error: Any) -> Msg:  # type: ignore[override]
        return self._plan.throw(*error)

    def close(self) -> None:
        self._plan.close()

    @property
    def campaign(self) -> Campaign:
        """All that was measured, in earlier sittings too. Use it once the plan has ended or paused."""
        return self._session().agent.campaign

    @property
    def ending(self) -> str | None:
        """Why it stopped, unless it was interrupted."""
        return self._session().agent.ending

    @property
    def gave_up(self) -> bool:
        """Whether it stopped because too many tries in a row had failed."""
        return self._opening is not None and self._session().agent.gave_up

    def steer(self, order: Command) -> Verdict:
        """From another thread, or while the RunEngine is paused."""
        if self._handle is None:
            raise RuntimeError("this plan is not running")
        return self._handle.steer(order)

    def _session(self) -> Session:
        if self._opening is None:
            raise RuntimeError("this plan has not run yet: pass it to RE() first")
        return self._opening.result()

    def _run(self) -> MsgGenerator[str | None]:
        request = self._request
        drives = yield from check_devices(request)
        exposure_s = None if request.modes else largest(request.detectors, "exposure_s")
        dwell_s = request.campaign["dwell_s"] or exposure_s or 0.0
        self._opening = self._worker.submit(self._open, drives, dwell_s)
        closing = None
        try:
            try:
                agent = (yield from result_of(self._opening)).agent
                yield from result_of(self._worker.submit(self._tidy, "its process ended"))
                if (yield from result_of(self._worker.submit(agent.was_over))):
                    return None
                return (yield from self._measure(drives, dwell_s))
            except GeneratorExit:  # a halt, after which no message may be sent
                closing = self._worker.submit(self._close)
                raise
            finally:
                if closing is None:
                    yield from result_of(self._worker.submit(self._close))
        finally:
            self._serving.close()
            self._worker.shutdown()

    def _open(self, drives: Sequence[AxisDevice], dwell_s: float) -> Session:
        request = self._request
        settings = request.settings(drives, dwell_s=dwell_s)
        misses = {drive.axis.name: drive.miss for drive in drives}
        intake = Intake(request.reduction, misses, *settings.needs())
        return Session(self.folder, settings, intake, request.config)

    def _measure(self, drives: Sequence[AxisDevice], dwell_s: float) -> MsgGenerator[str]:
        request, agent = self._request, self._session().agent
        devices = [*request.detectors, *(drive.device for drive in drives)]
        speedup = request.config.speedup or largest(devices, "speedup") or 1.0
        clock = BeamClock(speedup, already_s=agent.campaign.spent_s)
        self._handle = handle = AgentHandle(self.folder, agent, self._worker)
        handle.clock, handle.positions = clock.now, (yield from awaited(partial(_watch, drives)))
        self._serving.enter_context(self._serve(handle))
        hardware: dict[str, Any] = {"shutter": request.shutter, "modes": request.modes, "tell": handle.show}
        station = PointPlan(request.detectors, drives, clock, dwell_s, request.config.timeout_s, **hardware)
        station.left_at.update(agent.last_asked)
        pilot = RunEngineRunner(agent, self._worker, station, handle)
        return (yield from bpp.subs_wrapper(station.attend(pilot.run(self._metadata(drives))), pilot.enqueue))

    def _metadata(self, drives: Sequence[AxisDevice]) -> dict[str, Any]:
        request, md = self._request, dict(self._request.config.md or {})
        settings, group = self._session().agent.settings, self._session().agent.adjudicator.group
        num = group.num and int(group.num)
        left = (num or 0) - group.asked
        args = [item for d in drives for item in (repr(d.device), d.axis.low, d.axis.high)]
        return {
            "plan_name": "explore",
            "detectors": [detector.name for detector in request.detectors],
            "motors": [drive.device.name for drive in drives],
            "plan_args": {"detectors": list(map(repr, request.detectors)), "args": args, "num": num},
            "sva": {"folder": str(self.folder), **settings.summary(), "reduction": request.reduction.plain()},
            **({"num_points": left, "num_intervals": left - 1} if num else {}),
            **md,
            "hints": {"dimensions": [([d.axis.name], "primary") for d in drives], **md.get("hints", {})},
        }

    def _tidy(self, reason: str) -> None:
        """No plan outlives its RunEngine, so what is unanswered by now will stay so."""
        session = self._session()
        session.agent.ingest(last_try=True)
        session.agent.release(reason)
        session.folder.end_open_runs()

    def _close(self) -> None:
        assert self._opening
        if self._opening.exception() is None:
            why = self._session().agent.ending
            if self._handle:
                self._handle.show(
                    "ended" if self._session().agent.completed else "halted", why or "interrupted"
                )
            try:
                if not self._session().folder.journal.broken:
                    self._tidy(why or "the run ended early")
            finally:
                self.findings = self._session().close(self._draw)


async def _watch(drives: Sequence[AxisDevice]) -> Readbacks:
    return Readbacks(drives, asyncio.get_running_loop())


def check_devices(request: ExploreConfig) -> MsgGenerator[list[AxisDevice]]:
    if (yield Msg("RE_class")) is None:
        raise RuntimeError(
            "explore chooses each point from the last, so only a RunEngine can step through it"
        )
    drives = []
    for motor in request.motors:
        drive = yield from awaited(partial(inspect_motor, motor.device, motor.axis, motor.options))
        if drive.axis.name in COLUMNS:
            raise UserError(f"an axis cannot be named {drive.axis.name!r}: the exports have such a column")
        if drive.axis.one_way:
            _check_way(drive, (yield from awaited(drive.position)), request)
        drives.append(drive)
    needs = request.settings(drives).needs()
    for detectors in [mode.detectors for mode in request.modes.values()] or [request.detectors]:
        check = partial(_check_keys, request, detectors, drives, needs)
        try:
            yield from check()
        except SetupError:
            if not any(map(writes_files, detectors)):
                raise
            yield from bpp.stage_wrapper(check(expose=True), detectors)
    if request.shutter and isinstance(request.shutter.device, Readable):
        yield from awaited(partial(inspect_detectors, [request.shutter.device], []))
    return drives


def _check_way(drive: AxisDevice, now: float, request: ExploreConfig) -> None:
    axis = drive.axis
    first, last = (axis.low, axis.high) if axis.one_way == "up" else (axis.high, axis.low)
    gone = (now - first) / (last - first)
    state = f"{drive.device.name} may only go {axis.one_way}, and is already at {now:g}"
    if gone > 1 + drive.tolerance / axis.span:
        raise UserError(f"{state}, beyond the range of {axis.low:g} to {axis.high:g}")
    if gone * axis.span > drive.tolerance:
        request.config.report(f"{state}: only {now:g} to {last:g} can be measured.")


def _check_keys(
    request: ExploreConfig,
    detectors: Sequence[Any],
    drives: Sequence[AxisDevice],
    needs: tuple[list[str], bool],
    expose: bool = False,
) -> MsgGenerator[None]:
    """`expose` is for detectors that cannot list their keys before their first frame."""
    if expose:
        for detector in detectors:
            if isinstance(detector, Triggerable):
                yield from bps.trigger(detector, group="sva-trial")
        yield from bps.wait("sva-trial", timeout=request.config.timeout_s or UNKNOWN_S)
    offer = yield from awaited(partial(inspect_detectors, detectors, drives))
    reduction = request.reduction
    if request.modes:  # one mode may lack the detectors of another
        reduction = replace(
            reduction, pattern=[k for k in reduction.keys.patterns if k in offer.keys] or None
        )
    reduction.check(offer.keys, offer.hinted, offer.settings, *needs)
