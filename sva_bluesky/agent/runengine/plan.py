"""`explore`: check the devices, open the folder, run the loop, and keep the results whatever happens."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.protocols import Triggerable
from bluesky.utils import MsgGenerator

from ...beamline.connection import check_connection
from ...beamline.devices import AxisDevice, Readbacks, largest
from ...beamline.elapsed import Elapsed
from ...beamline.inspection import inspect_detectors, inspect_motor, writes_files
from ...beamline.plans.actions import DARK_GROUP, UNKNOWN_S
from ...beamline.plans.clock import BeamClock
from ...beamline.plans.per_step.plan import StepPlan
from ...beamline.plans.point import PointPlan
from ...beamline.plans.waiting import awaited, result_of
from ...beamline.proposal import Verdict
from ...campaign import Campaign
from ...errors import SetupError, UserError
from ...science.results.findings import Findings
from ...states import Ending
from ...storage.exports import COLUMNS
from ..adjudication.commands import Command
from ..detectors import check_detectors
from ..formulas import with_formulas
from ..handle import AgentHandle
from ..intake import Intake
from ..loop import Agent
from ..scans import is_scan
from ..session import Session
from .config import ExploreConfig
from .runner import RunEngineRunner

Serve = Callable[[AgentHandle], AbstractContextManager[Any]]


class Exploration(Generator[Msg, Any, str | None]):
    """A plan that can be asked for its results. Like `scan`, it returns its run's uid."""

    def __init__(self, config: ExploreConfig, serve: Serve) -> None:
        self.folder = config.folder
        self.findings: Findings | None = None
        self._config, self._serve, self._serving = config, serve, ExitStack()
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
        """All that was measured, in earlier sessions too. Use it once the plan has ended or paused."""
        return self._session().agent.campaign

    @property
    def ending(self) -> str | None:
        """Why it stopped, unless it was interrupted."""
        return ending[1] if (ending := self._session().agent.ending) else None

    @property
    def gave_up(self) -> bool:
        """Whether it stopped because too many tries in a row had failed."""
        return bool(self._handle and self._handle.ending and self._handle.ending[0] is Ending.GAVE_UP)

    def steer(self, command: Command) -> Verdict:
        """From another thread, or while the RunEngine is paused."""
        if self._handle is None:
            raise RuntimeError("this plan is not running")
        return self._handle.steer(command)

    def _session(self) -> Session:
        if self._opening is None:
            raise RuntimeError("this plan has not run yet: pass it to RE() first")
        return self._opening.result()

    def _run(self) -> MsgGenerator[str | None]:
        config = self._config
        if (yield Msg("RE_class")) is None:
            raise RuntimeError(
                "explore chooses each point from the last, so only a RunEngine can step through it"
            )
        devices = yield from _inspect_motors(config)
        exposure_s = None if config.modes or config.step else largest(config.detectors, "exposure_s")
        settings = config.settings(devices, dwell_s=config.campaign["dwell_s"] or exposure_s or 0.0)
        scans = yield from _check_detectors(config, devices, needs := settings.needs())
        misses = {device.axis.name: device.miss for device in devices}
        self._opening = self._worker.submit(
            lambda: Session(self.folder, settings, Intake(config.reduction, misses, *needs), config.run)
        )
        closing = None
        try:
            try:
                agent = (yield from result_of(self._opening)).agent
                yield from result_of(self._worker.submit(self._tidy, "its process ended"))
                if (yield from result_of(self._worker.submit(agent.was_over))):
                    return None
                return (yield from self._measure(agent, devices, scans))
            except GeneratorExit:  # a halt, after which no message may be sent
                closing = self._worker.submit(self._close)
                raise
            finally:
                if closing is None:
                    yield from result_of(self._worker.submit(self._close))
        finally:
            self._serving.close()
            self._worker.shutdown()

    def _measure(self, agent: Agent, devices: Sequence[AxisDevice], scans: bool) -> MsgGenerator[str | None]:
        config = self._config
        speedup = config.run.speedup or largest([*config.detectors, *(d.device for d in devices)], "speedup")
        clock = BeamClock(speedup or 1.0, already_s=agent.campaign.spent_s)
        if isinstance(elapsed := devices[0].device, Elapsed):
            elapsed.zero = yield from result_of(self._worker.submit(self._session().elapsed_zero))
            elapsed.clock = clock
        positions = yield from awaited(partial(_watch, devices))
        self._handle = handle = AgentHandle(self.folder, agent, self._worker, clock.now, positions)
        self._serving.enter_context(self._serve(handle))
        times = agent.settings.options["dwell_s"], config.run.timeout_s
        kind = partial(StepPlan, config.step, config.reduction.stream, scans) if config.step else PointPlan
        plan = kind(
            config.detectors,
            devices,
            clock,
            *times,
            shutter=config.shutter,
            modes=config.modes,
            tell=handle.show,
        )
        if any(each.axis.one_way for each in devices):
            sent, read = yield from result_of(self._worker.submit(agent.journal.route))
            plan.left_at.update(sent[-1] if sent else {})
            plan.recall([*sent, *read])
        runner = RunEngineRunner(agent, self._worker, plan, handle)
        return (
            yield from bpp.subs_wrapper(
                plan.attend(runner.run(self._metadata(agent, devices))), runner.enqueue
            )
        )

    def _metadata(self, agent: Agent, devices: Sequence[AxisDevice]) -> dict[str, Any]:
        config, md, group = self._config, dict(self._config.run.md or {}), agent.adjudicator.group
        left = (group.num or 0) - group.asked
        args = [item for d in devices for item in (repr(d.device), d.axis.low, d.axis.high)]
        return {
            "plan_name": "explore",
            "detectors": [detector.name for detector in config.detectors],
            "motors": [each.device.name for each in devices],
            "plan_args": {"detectors": list(map(repr, config.detectors)), "args": args, "num": group.num}
            | ({"per_step": repr(config.step)} if config.step else {}),
            "sva": {
                "folder": str(self.folder),
                **agent.settings.summary(),
                "reduction": config.reduction.plain(),
            },
            **({"num_points": left, "num_intervals": left - 1} if group.num else {}),
            **md,
            "hints": {"dimensions": [([d.axis.name], "primary") for d in devices], **md.get("hints", {})},
        }

    def _tidy(self, reason: str) -> None:
        """No plan outlives its RunEngine, so what is unanswered by now will stay so."""
        session = self._session()
        session.agent.ingest(last_try=True)
        session.agent.release(reason)
        session.folder.end_open_runs()

    def _close(self) -> None:
        if self._opening and self._opening.exception() is None:
            last = self._handle.finish() if self._handle else None
            try:
                if not self._session().folder.journal.broken:
                    self._tidy(self.ending or "the run ended early")
            finally:
                self.findings = self._session().close(last)


async def _watch(devices: Sequence[AxisDevice]) -> Readbacks:
    return Readbacks(devices, asyncio.get_running_loop())


def _inspect_motors(config: ExploreConfig) -> MsgGenerator[list[AxisDevice]]:
    devices = []
    detectors = [*config.detectors, *(d for mode in config.modes.values() for d in mode.detectors)]
    for motor in config.motors:
        options = dict(motor.config) | {"fly": motor.fly}
        device = yield from awaited(partial(inspect_motor, motor.device, motor.axis, options, detectors))
        if (axis := device.axis).name in COLUMNS:
            raise UserError(f"an axis cannot be named {axis.name!r}: the exports have such a column")
        if axis.one_way and not isinstance(motor.device, Elapsed):
            now = yield from awaited(device.position)
            last = axis.low + axis.high - axis.start
            gone = (now - axis.start) / (last - axis.start) * axis.span
            state = f"{motor.device.name} may only go {axis.one_way}, and is already at {now:g}"
            if gone > axis.span + device.tolerance:
                raise UserError(f"{state}, beyond the range of {axis.low:g} to {axis.high:g}")
            if gone > device.tolerance:
                config.run.report(f"{state}: only {now:g} to {last:g} can be measured.")
        devices.append(device)
    return devices


def _check_detectors(
    config: ExploreConfig, devices: Sequence[AxisDevice], needs: tuple[list[str], bool]
) -> MsgGenerator[bool]:
    """Returns whether per_step is to scan the abscissa."""
    scanned, abscissa = set[str](), config.reduction.abscissa

    def check(mode: str | None, detectors: Sequence[Any]) -> MsgGenerator[None]:
        offer = yield from awaited(partial(inspect_detectors, detectors, devices))
        if config.step and isinstance(abscissa, str) and abscissa not in offer.settings:
            is_number = abscissa not in offer.keys or is_scan(config.reduction, offer.keys)
            scanned.update([abscissa] * is_number)
        keys = {key: about for key, about in offer.keys.items() if key not in scanned}
        known = with_formulas(config.reduction.patterns, keys)
        reduction = config.reduction.of_mode(mode).among(known) if mode else config.reduction
        check_detectors(reduction, keys, offer.hinted, offer.settings | scanned, *needs)

    def expose_and_check(mode: str | None, detectors: Sequence[Any]) -> MsgGenerator[None]:
        for detector in detectors:
            if isinstance(detector, Triggerable):
                yield from bps.trigger(detector, group=DARK_GROUP)
        yield from bps.wait(DARK_GROUP, timeout=config.run.timeout_s or UNKNOWN_S)
        yield from check(mode, detectors)

    groups: dict[str | None, Any] = {name: mode.detectors for name, mode in config.modes.items()}
    for mode, detectors in (groups or {None: config.detectors}).items():
        try:
            yield from check(mode, detectors)
        except SetupError:
            if not any(map(writes_files, detectors)):  # which cannot list their keys before a first frame
                raise
            yield from bpp.stage_wrapper(expose_and_check(mode, detectors), detectors)
    if config.shutter:
        yield from awaited(partial(check_connection, config.shutter.device))
    return bool(scanned)
