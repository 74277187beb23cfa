"""Runs a demo's campaigns with `explore`, on a RunEngine in this process."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from threading import Event
from types import SimpleNamespace
from typing import Any

from ..config.demo import DemoConfig
from .archivist import archivist
from .campaigns import PACE, Facility, Tables, devices_of, folders


@contextmanager
def facility(config: DemoConfig, iocs: Any) -> Iterator[Facility]:
    def run(tables: Tables, stop: Event, **options: Any) -> bool:
        plan = _plan(SimpleNamespace(**devices_of(beamline)), tables, tiled=config.tiled or False, **options)
        _run_until(plan, stop)
        if (tables["folder"] / SETTINGS).exists() and not config.tiled and not store(tables["folder"]):
            options["report"]("Writing to Tiled failed. The journal holds every run.")
            return False
        return not plan.gave_up

    with iocs() as simulator, archivist(folders(config)) as store:
        from ..beamline.simulated import connect
        from ..storage.folder import SETTINGS

        beamline = connect(simulator.port)
        yield beamline, run


def _plan(devices: SimpleNamespace, tables: Tables, **options: Any) -> Any:
    """The call of `explore` that says what a campaign file with these tables would."""
    from ..api import explore

    axes = {attrgetter(axis["device"])(devices): axis for axis in tables["axes"]}
    return explore(
        [getattr(devices, name) for name in tables["detectors"]],
        *(part for motor, axis in axes.items() for part in (motor, axis["low"], axis["high"])),
        resolution={motor.name: axis["resolution"] for motor, axis in axes.items()},
        **{name: value for name, value in tables["axes"][0].items() if name in ("approach", "fly", *PACE)},
        shutter=getattr(devices, tables["shutter"]["device"]) if "shutter" in tables else None,
        **{name: tables[name] for name in ("folder", "sample", "abscissa_label", "dashboard")},
        **tables["campaign"] | tables.get("pattern", {}) | options,
    )


def _run_until(plan: Any, stop: Event) -> None:
    from bluesky import RunEngine
    from bluesky.run_engine import TransitionError
    from bluesky.utils import DuringTask, RunEngineInterrupted

    from ..beamline.plans.faults import Fault

    class AbortOnStop(DuringTask):
        def block(self, finished: Event) -> None:
            aborted = False
            while not finished.wait(0.1):
                if stop.is_set() and not aborted and engine.state == "running":
                    aborted = True
                    with suppress(TransitionError):  # it has just ended
                        engine.abort("interrupted")

    engine = RunEngine(context_managers=[], during_task=AbortOnStop())
    engine.log.logger.disabled = True  # it would log every error, which is raised too, with a traceback
    engine.loop.set_exception_handler(_unless_cancelled)
    with suppress(RunEngineInterrupted, Fault):  # the summary names the fault
        engine(plan)


def _unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An abort cancels the RunEngine's wait for a move, which it then tries to complete all the same."""
    if not isinstance(context.get("exception"), asyncio.InvalidStateError):
        loop.default_exception_handler(context)
