"""What can be found wrong with the devices before anything moves."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.protocols import Readable, Triggerable
from bluesky.utils import MsgGenerator

from ..beamline.actions import UNKNOWN_S
from ..beamline.devices import Drive, inspect_detectors, inspect_motor, writes_files
from ..beamline.waiting import awaited
from ..patterns.errors import SetupError
from .exports import COLUMNS
from .request import Request


def check_devices(request: Request) -> MsgGenerator[list[Drive]]:
    if (yield Msg("RE_class")) is None:
        raise RuntimeError(
            "explore chooses each point from the last, so only a RunEngine can step through it"
        )
    drives = []
    for motor in request.motors:
        drive = yield from awaited(partial(inspect_motor, motor.device, motor.axis, motor.options))
        if drive.axis.name in COLUMNS:
            raise ValueError(f"an axis cannot be named {drive.axis.name!r}: the exports have such a column")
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


def _check_way(drive: Drive, now: float, request: Request) -> None:
    axis = drive.axis
    first, last = (axis.low, axis.high) if axis.one_way == "up" else (axis.high, axis.low)
    gone = (now - first) / (last - first)
    state = f"{drive.device.name} may only go {axis.one_way}, and is already at {now:g}"
    if gone > 1 + drive.tolerance / axis.span:
        raise ValueError(f"{state}, beyond the range of {axis.low:g} to {axis.high:g}")
    if gone * axis.span > drive.tolerance:
        request.conduct.report(f"{state}: only {now:g} to {last:g} can be measured.")


def _check_keys(
    request: Request,
    detectors: Sequence[Any],
    drives: Sequence[Drive],
    needs: tuple[list[str], bool],
    expose: bool = False,
) -> MsgGenerator[None]:
    """`expose` is for detectors that cannot list their keys before their first frame."""
    if expose:
        for detector in detectors:
            if isinstance(detector, Triggerable):
                yield from bps.trigger(detector, group="sva-trial")
        yield from bps.wait("sva-trial", timeout=request.conduct.timeout_s or UNKNOWN_S)
    offer = yield from awaited(partial(inspect_detectors, detectors, drives))
    reduction = request.reduction
    if request.modes:  # one mode may lack the detectors of another
        reduction = replace(
            reduction, pattern=[k for k in reduction.keys.patterns if k in offer.keys] or None
        )
    reduction.check(offer.keys, offer.hinted, offer.settings, *needs)
