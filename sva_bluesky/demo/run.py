"""`sva demo`: start the simulator, run each campaign in this process or as a service, and tidy up."""

import os
import shutil
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from threading import Event
from typing import Any

from ..config.demo import DOTS, DemoConfig
from ..errors import UserError
from ..text import printable
from .campaigns import campaigns, folders

SPEEDUP, DOTS_SPEEDUP = 300.0, 3000.0
FLYING_SPEEDUP = 100.0  # on the fly, the network's delays become errors of position
REPEATER_PORT = "EPICS_CA_REPEATER_PORT"


@contextmanager
def simulator(sample: str | None, **options: Any) -> Iterator[Any]:
    """`sim_iocs.launch`, for a user's options."""
    from sim_iocs import SAMPLES, InputError, launch

    if sample and options["replay"]:
        raise UserError("give a sample or --replay, not both")
    try:
        with launch(sample or SAMPLES[0], **options) as running:
            yield running
    except InputError as error:
        raise UserError(str(error)) from None


def run_demo(config: DemoConfig, stop: Event, report: Callable[[str], None]) -> bool:
    """False if `stop` ended it early, a campaign gave up, or its runs could not be stored."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the IOCs need the other core
    os.environ["OPHYD_CONTROL_LAYER"] = "caproto"
    if config.via:
        from .via_queue import facility
    else:
        from .in_process import facility

    is_dots = config.sample == DOTS
    usual = DOTS_SPEEDUP if is_dots else FLYING_SPEEDUP if config.fly else SPEEDUP
    speedup = usual if config.speedup is None else config.speedup
    # The robot stands beside any sample, and writes no frames.
    sample, frames = ("four-phase", None) if is_dots else (config.sample, config.out / "frames")
    physics = {"speedup": speedup, "seed": config.campaign.get("seed", 0), "hysteresis": config.hysteresis}
    iocs = partial(simulator, sample, replay=config.replay, frames=frames, **physics)
    with _tidying(config), _own_repeater(), facility(config, iocs) as (beamline, run):
        for tables in campaigns(config, beamline):
            title = f"{tables['sample']}, at {speedup:g} times real speed"
            progress = Progress(title, report)
            if stop.is_set() or not run(tables, stop, progress=progress, report=report):
                return False
    return True


@contextmanager
def _own_repeater() -> Iterator[None]:
    """Channel Access clients sign in with this machine's repeater, which may serve a real beamline."""
    before = os.environ.get(REPEATER_PORT)
    with socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        os.environ[REPEATER_PORT] = str(sink.getsockname()[1])
        try:
            yield
        finally:
            os.environ[REPEATER_PORT] = before or "5065"  # the default


@contextmanager
def _tidying(config: DemoConfig) -> Iterator[None]:
    """Some mistakes show only once the simulator runs. If no campaign began, take back the folders made."""
    from ..storage.folder import SETTINGS, check_usable

    out = config.out
    for folder in {out, *folders(config)}:
        check_usable(folder)
    had_out, new = out.exists(), [out / name for name in ("frames", "stack") if not (out / name).exists()]
    try:
        yield
    finally:
        if not (folders(config)[0] / SETTINGS).exists():
            for path in new:
                shutil.rmtree(path, ignore_errors=True)
            if not had_out:
                with suppress(OSError):
                    out.rmdir()


class Progress:
    """Reports a line before each point."""

    def __init__(self, title: str, report: Callable[[str], None]) -> None:
        self._title, self._report = title, report
        self._first: tuple[float, float] | None = None  # the wall clock and the beam clock

    def __call__(self, campaign: Any, proposal: Any) -> None:
        from ..beamline.proposal import OWN
        from ..science.results.findings import duration, per_minute

        if self._first is None:
            self._first = time.monotonic(), campaign.spent_s
            self._report(printable(self._title))
            if len(campaign):
                self._report(f"Carrying on from {len(campaign)} points.")
        wall_s, beam_s = time.monotonic() - self._first[0], campaign.spent_s - self._first[1]
        left_s, position = campaign.time_left_s(), proposal.position
        left = f"about {duration(left_s * wall_s / beam_s)} left" if beam_s > 0 and left_s is not None else ""
        where = ", ".join(f"{a.name} {position[a.name]:6.4g} {a.units}".strip() for a in campaign.axes)
        for first, last in (proposal.sweep or {}).values():
            where += f" {per_minute((last - first) / campaign.dwell_s, campaign.axes[0].units):>13}"
        why = proposal.reason if proposal.author == OWN else f"{proposal.author}: {proposal.reason}"
        number = f"{len(campaign) + max(campaign.num_pending, 1):3}" + (
            f"/{campaign.num}" if campaign.num else ""
        )
        self._report(
            printable(f"{number}  {where}  beam time {duration(campaign.spent_s):>10}  {left:17}  {why}")
        )
