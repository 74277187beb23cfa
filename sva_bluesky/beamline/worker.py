"""What a queueserver's start-up code adds for the agent: a plan for one point, and a look at the devices."""

import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import cache, reduce
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky.run_engine import call_in_bluesky_event_loop
from bluesky.utils import MsgGenerator

from ..config.axis import Axis
from ..errors import UserError
from ..states import OUT_OF_TIME, Ending, Failure
from .devices import AxisDevice, largest
from .elapsed import ELAPSED, Elapsed
from .inspection import inspect_detectors, inspect_motor
from .plans.clock import BeamClock
from .plans.faults import Fault, OutOfTime, blaming
from .plans.modes import Mode
from .plans.point import PointPlan
from .plans.shutter import Shutter
from .plans.termination import handle_signals
from .plans.waiting import awaited
from .proposal import Proposal
from .runs.keys import DARK_RUN

BEGAN_S = "sva_began_s"  # in the start document: the plan's clock, which its event reads again
DRIVING = ("tolerance", "fly", "rate", "rate_units")  # of an axis's options, those that are for its device
_FAULTS: dict[str, tuple[int, Failure | Ending]] = {}  # of each campaign: the latest point that gave no event


# The manager turns names into devices only in the arguments that have no annotation.
def sva_measure(detectors, motors, shutter=None, owners=(), *, axes: list, point: dict, options: dict):  # type: ignore[no-untyped-def]
    """Move to one point and take one event, or take one for each of a few sweeps. `sva run` queues it.

    Parameters
    ----------
    detectors : list
        The devices to expose and read.
    motors : list
        One for each axis.
    shutter : object
        It is open only during the exposure, and darks are taken behind it.
    owners : list
        For each setting in the options, the device that it belongs to.
    axes : list
        Each axis's readback key, limits and options, as in the campaign file.
    point : dict
        The suggestion: its id, position, waypoints and reason.
    options : dict
        The time-out, the Unix time at which the budget ends, the shutter's values, the settings of a mode,
        where the axes were last sent, and the sweeps that follow this one on the fly.
    """
    proposal, clock = Proposal(**point), _clock(options["campaign"], options["speedup"])
    batch = deque([proposal, *(Proposal(**later) for later in options["then"])])
    motors = [Elapsed(options["zero"], clock) if motor == ELAPSED else motor for motor in motors]
    deadline_s = clock.now() + options.get("deadline", math.inf) - time.time()
    md = {
        "plan_name": "sva_measure",
        "detectors": [detector.name for detector in detectors],
        "motors": [motor.name for motor in motors],
        "num_points": len(batch),
        "hints": {"dimensions": [([axis["name"]], "primary") for axis in axes]},
        BEGAN_S: clock.now(),
    }
    settings = {
        _part(owner, path): value for owner, (path, value) in zip(owners, options["set"], strict=True)
    }
    modes = {proposal.mode: Mode(detectors, options["seconds"], settings)} if proposal.mode else None
    kept = shutter and _shutter(options["campaign"], shutter, *options["shutter"])

    def measure(plan: PointPlan) -> MsgGenerator[None]:
        while batch:
            yield from plan.measure(batch[0], deadline_s, continued=lambda: len(batch) > 1)
            batch.popleft()

    def run(plan: PointPlan) -> MsgGenerator[str]:
        dark = kept and kept.dark_run(proposal.mode)
        uid = yield from bps.open_run(md | ({DARK_RUN: dark} if dark else {}))
        if kept:
            kept.run = uid
        yield from bpp.contingency_wrapper(measure(plan), except_plan=_close_run)
        yield from bps.close_run()
        return uid

    try:
        with blaming("reading the motors"):
            devices = yield from awaited(lambda: _inspect_motors(motors, axes, detectors))
        times = options["dwell_s"], options["timeout_s"]
        plan = PointPlan(detectors, devices, clock, *times, shutter=kept, modes=modes)
        plan.left_at.update(options["after"])
        return (yield from plan.attend(run(plan)))
    except OutOfTime:  # which is no failure, and must not stop the queue
        _FAULTS[options["campaign"]] = (batch or [proposal])[0].id, Ending.BUDGET
    except Fault as fault:
        _FAULTS[options["campaign"]] = (batch or [proposal])[0].id, fault.failure
        raise


def _close_run(error: Exception) -> MsgGenerator[None]:
    if isinstance(error, OutOfTime):
        yield from bps.close_run("abort", OUT_OF_TIME[1])
    else:
        yield from bps.close_run(getattr(error, "exit_status", "fail"), str(error))


@cache  # one for a campaign, like its shutter, so that darks and what is known of the axes outlast a plan
def _clock(campaign: str, speedup: float) -> BeamClock:
    return BeamClock(speedup)


@cache
def _shutter(campaign: str, device: Any, open: Any, closed: Any, dark_every_s: float) -> Shutter | None:
    return Shutter.of(device if open is None else (device, open, closed), dark_every_s)


def _part(device: Any, path: Sequence[str]) -> Any:
    return reduce(getattr, path, device)


async def _inspect_motors(
    motors: Sequence[Any], axes: Sequence[Mapping[str, Any]], detectors: Sequence[Any]
) -> list[AxisDevice]:
    devices = []
    for motor, given in zip(motors, axes, strict=True):
        axis = Axis(**{name: value for name, value in given.items() if name not in DRIVING})
        devices.append(await inspect_motor(motor, axis, {**given, "readback": axis.name}, detectors))
    return devices


def inspector(namespace: Mapping[str, Any]) -> Callable[..., dict[str, Any]]:
    """The function `sva_inspect`, for the devices in a namespace. It only reads."""
    handle_signals()  # start-up code runs on the main thread, and plans do not

    def find(name: str) -> Any:
        if name == ELAPSED and name not in namespace:
            return Elapsed()
        first, *rest = name.split(".")
        try:
            return _part(namespace[first], rest)
        except (KeyError, AttributeError):
            raise UserError(f"the queueserver's environment has no device {name}") from None

    def sva_inspect(
        detectors: Any = (),
        motors: Any = (),
        axes: Any = (),
        signals: Any = (),
        shutter: Any = (),
        fault_of: Any = (),
        sensors: Any = (),
    ) -> dict[str, Any]:
        """`shutter` is empty, or its name and two values. `fault_of` is a campaign and a point's id.

        `sensors` are the detectors on which an axis's readback may be.
        """
        if fault_of:
            id, kind = _FAULTS.get(fault_of[0], (None, None))
            return {
                "fault": str(kind) if id == fault_of[1] else None,
                "busy": namespace["RE"].state != "idle",
            }
        for signal in signals:
            find(signal)
        if shutter:
            _shutter("", find(shutter[0]), *shutter[1:], 0)
        looking = _look(list(map(find, detectors)), list(map(find, motors)), axes, list(map(find, sensors)))
        return call_in_bluesky_event_loop(looking)

    return sva_inspect


async def _look(
    detectors: list[Any], motors: list[Any], axes: list[Any], sensors: list[Any]
) -> dict[str, Any]:
    devices = await _inspect_motors(motors, axes, sensors)
    offer = await inspect_detectors(detectors, devices)
    return {
        "axes": [asdict(device.axis) for device in devices],
        "tolerances": [device.tolerance for device in devices],
        "position": {device.axis.name: await device.position() for device in devices},
        "offer": [_outline(offer.keys), sorted(offer.hinted), sorted(offer.settings)],
        "exposure_s": largest(detectors, "exposure_s"),
        "speedup": largest([*detectors, *motors], "speedup"),
        "rate": next((device.rate.signal.name for device in devices if device.rate), None),
    }


def _outline(keys: Mapping[str, Any]) -> dict[str, Any]:
    kept = ("dtype", "shape", "external", "object_name")  # the rest need not be JSON
    return {key: {name: about[name] for name in kept if name in about} for key, about in keys.items()}
