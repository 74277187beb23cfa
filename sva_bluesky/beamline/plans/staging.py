"""Staging that cannot hang, and that gets over an unstaging that broke off."""

from contextlib import AbstractContextManager
from typing import Any

import bluesky.plan_stubs as bps
from bluesky.utils import MsgGenerator

from ...internals import write_timeouts
from .faults import Fault, blaming

SETTING_S = 60.0  # for one setting to show in its readback


def stage(device: Any) -> MsgGenerator[None]:
    try:
        with blaming(f"staging {device.name}"), _impatient(device):
            yield from bps.stage_all(device)
    except Fault:  # ophyd refuses a device that is partly staged
        with blaming(f"staging {device.name}"), _impatient(device):
            yield from bps.unstage_all(device)
            yield from bps.stage_all(device)


def unstage(device: Any) -> MsgGenerator[None]:
    with blaming(f"unstaging {device.name}"), _impatient(device):
        yield from bps.unstage_all(device)


def _impatient(device: Any) -> AbstractContextManager[None]:
    """ophyd blocks the RunEngine until each readback follows, and by default for ever.

    That of a file writer never does when its disk is full.
    """
    parts = []
    if hasattr(device, "walk_subdevices"):
        parts = [device, *(part for _, part in device.walk_subdevices(include_lazy=True))]
    signals = [getattr(part, s) if isinstance(s, str) else s for part in parts for s in part.stage_sigs]
    return write_timeouts(signals, SETTING_S)
