"""`explore`: check the devices, open the folder, run the loop, and keep the results whatever happens."""

import asyncio
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from typing import Any

import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ..adjudication import Verdict
from ..beamline.clock import BeamClock
from ..beamline.devices import Drive, largest
from ..beamline.readbacks import Readbacks
from ..beamline.station import Station
from ..beamline.waiting import awaited, result_of
from ..science import Campaign
from .checks import check_devices
from .findings import Findings
from .helm import Helm
from .intake import Intake
from .orders import Order
from .pilot import Pilot
from .request import Request
from .sitting import Draw, Sitting

Serve = Callable[[Helm], AbstractContextManager[Any]]


class Exploration(Generator[Msg, Any, str | None]):
    """A plan that can be asked for its results. Like `scan`, it returns its run's uid."""

    def __init__(self, request: Request, draw: Draw | None, serve: Serve) -> None:
        self.folder = request.folder
        self.findings: Findings | None = None
        self._request, self._draw, self._serve = request, draw, serve
        self._serving = ExitStack()
        self._helm: Helm | None = None
        self._worker = ThreadPoolExecutor(1, "sva-agent")
        self._opening: Future[Sitting] | None = None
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
        return self._sitting().agent.campaign

    @property
    def ending(self) -> str | None:
        """Why it stopped, unless it was interrupted."""
        return self._sitting().agent.ending

    @property
    def gave_up(self) -> bool:
        """Whether it stopped because too many tries in a row had failed."""
        return self._opening is not None and self._sitting().agent.gave_up

    def steer(self, order: Order) -> Verdict:
        """From another thread, or while the RunEngine is paused."""
        if self._helm is None:
            raise RuntimeError("this plan is not running")
        return self._helm.steer(order)

    def _sitting(self) -> Sitting:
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

    def _open(self, drives: Sequence[Drive], dwell_s: float) -> Sitting:
        request = self._request
        settings = request.settings(drives, dwell_s=dwell_s)
        misses = {drive.axis.name: drive.miss for drive in drives}
        intake = Intake(request.reduction, misses, *settings.needs())
        return Sitting(self.folder, settings, intake, request.conduct)

    def _measure(self, drives: Sequence[Drive], dwell_s: float) -> MsgGenerator[str]:
        request, agent = self._request, self._sitting().agent
        devices = [*request.detectors, *(drive.device for drive in drives)]
        speedup = request.conduct.speedup or largest(devices, "speedup") or 1.0
        clock = BeamClock(speedup, already_s=agent.campaign.spent_s)
        self._helm = helm = Helm(self.folder, agent, self._worker)
        helm.clock, helm.positions = clock.now, (yield from awaited(partial(_watch, drives)))
        self._serving.enter_context(self._serve(helm))
        hardware: dict[str, Any] = {"shutter": request.shutter, "modes": request.modes, "tell": helm.show}
        station = Station(request.detectors, drives, clock, dwell_s, request.conduct.timeout_s, **hardware)
        station.left_at.update(agent.last_asked)
        pilot = Pilot(agent, self._worker, station, helm)
        return (yield from bpp.subs_wrapper(station.attend(pilot.run(self._metadata(drives))), pilot.enqueue))

    def _metadata(self, drives: Sequence[Drive]) -> dict[str, Any]:
        request, md = self._request, dict(self._request.conduct.md or {})
        settings, panel = self._sitting().agent.settings, self._sitting().agent.desk.panel
        num = panel.num and int(panel.num)
        left = (num or 0) - panel.asked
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
        sitting = self._sitting()
        sitting.agent.learn(last_try=True)
        sitting.agent.release(reason)
        sitting.folder.end_open_runs()

    def _close(self) -> None:
        assert self._opening
        if self._opening.exception() is None:
            why = self._sitting().agent.ending
            if self._helm:
                self._helm.show(
                    "ended" if self._sitting().agent.completed else "halted", why or "interrupted"
                )
            try:
                if not self._sitting().folder.journal.broken:
                    self._tidy(why or "the run ended early")
            finally:
                self.findings = self._sitting().close(self._draw)


async def _watch(drives: Sequence[Drive]) -> Readbacks:
    return Readbacks(drives, asyncio.get_running_loop())
