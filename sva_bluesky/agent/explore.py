"""`explore`: check the devices, open the folder, run the loop, and keep the results whatever happens."""

from collections.abc import Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ..beamline.clock import BeamClock
from ..beamline.devices import Drive, number
from ..beamline.station import Station
from ..beamline.waiting import pardoning, result_of
from ..science import Campaign
from .checks import check_devices
from .findings import Findings
from .pilot import Pilot
from .request import Request
from .sitting import Draw, Sitting


class Exploration(Generator[Msg, Any, str | None]):
    """A plan that can be asked for its results. Like `scan`, it returns its run's uid."""

    def __init__(self, request: Request, draw: Draw | None = None) -> None:
        self.folder = request.folder
        self.findings: Findings | None = None
        self._request, self._draw = request, draw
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

    def _sitting(self) -> Sitting:
        if self._opening is None:
            raise RuntimeError("this plan has not run yet: pass it to RE() first")
        return self._opening.result()

    def _run(self) -> MsgGenerator[str | None]:
        request = self._request
        drives = yield from check_devices(request)
        dwell_s = request.campaign["dwell_s"] or _largest(request.detectors, "exposure_s") or 0.0
        self._opening = self._worker.submit(Sitting, request, drives, request.campaign | {"dwell_s": dwell_s})
        closing = None
        try:
            try:
                agent = (yield from result_of(self._opening)).agent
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
            self._worker.shutdown()

    def _measure(self, drives: Sequence[Drive], dwell_s: float) -> MsgGenerator[str]:
        request, agent = self._request, self._sitting().agent
        devices = [*request.detectors, *(drive.device for drive in drives)]
        speedup = request.conduct.speedup or _largest(devices, "speedup") or 1.0
        clock = BeamClock(speedup, already_s=agent.campaign.spent_s)
        station = Station(request.detectors, drives, clock, dwell_s, request.conduct.timeout_s)
        station.left_at.update(agent.last_asked)
        pilot = Pilot(agent, self._worker, station, request.conduct)
        plan = bpp.subs_wrapper(bpp.stage_wrapper(pilot.run(self._metadata(drives)), devices), pilot.enqueue)
        return (yield from pardoning(plan, station.abandoned))

    def _metadata(self, drives: Sequence[Drive]) -> dict[str, Any]:
        request, md = self._request, dict(self._request.conduct.md or {})
        settings, num = self._sitting().agent.settings, request.campaign["num"]
        left = int(num or 0) - len(self.campaign)
        args = [item for d in drives for item in (repr(d.device), d.axis.low, d.axis.high)]
        return {
            "plan_name": "explore",
            "detectors": [detector.name for detector in request.detectors],
            "motors": [drive.device.name for drive in drives],
            "plan_args": {"detectors": list(map(repr, request.detectors)), "args": args, "num": num},
            "sva": {"folder": str(self.folder), **settings.summary()},
            **({"num_points": left, "num_intervals": left - 1} if num else {}),
            **md,
            "hints": {"dimensions": [([d.axis.name], "primary") for d in drives], **md.get("hints", {})},
        }

    def _close(self) -> None:
        assert self._opening
        if self._opening.exception() is None:
            self.findings = self._sitting().close(self._draw)


def _largest(devices: Sequence[Any], attribute: str) -> float | None:
    return max(filter(None, map(partial(number, attribute=attribute), devices)), default=None)
