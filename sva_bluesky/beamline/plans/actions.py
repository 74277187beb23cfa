"""Commands to the hardware, and staging. Each has a time limit."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any

import bluesky.plan_stubs as bps
from bluesky import Msg
from bluesky.utils import MsgGenerator, short_uid

from ...internals import write_timeouts
from .clock import BeamClock
from .faults import Fault, OutOfTime, Paused, blaming

GRACE_S = 600.0  # on top of twice the time that a move or an exposure should take
UNKNOWN_S = 7200.0  # when that time is not known: a cryostream crosses its range in 70 minutes
MIN_TIMEOUT_S = 60.0  # of the wall clock, however fast a simulator runs
CHECK_S = 2.0  # between looks at the connections: ophyd does not fail a status when its IOC goes
POLL_S = 0.05
SETTING_S = 60.0  # for one setting to show in its readback, during staging


class Actions:
    def __init__(self, clock: BeamClock, timeout_s: float | None, abandoned: deque[Any]) -> None:
        self.clock, self._timeout_s = clock, timeout_s
        self.deadline_s = math.inf  # on the beam clock
        self.paused = False  # at any time since this was last cleared
        self.held = False  # while the process handles a signal
        self._abandoned = abandoned  # statuses whose failure no longer matters
        self._statuses: list[Any] = []  # of the latest commands
        self._due = 0.0  # and when they must have ended

    def perform(
        self,
        commands: Sequence[Msg],
        expected_s: float | None = 0.0,
        keep_s: float = 0.0,
        sent: Callable[[], object] = bool,
    ) -> MsgGenerator[None]:
        """Start these together, and wait for them all. `keep_s` must be left before the deadline.

        `sent` is called once they are all under way.
        """
        usual = UNKNOWN_S if expected_s is None else 2 * expected_s + GRACE_S
        timeout_s = self._timeout_s or max(usual / self.clock.speedup, MIN_TIMEOUT_S)
        if (left_s := (self.deadline_s - keep_s - self.clock.now()) / self.clock.speedup) <= 0:
            raise OutOfTime
        self._statuses, self._due = [], time.monotonic() + min(timeout_s, left_s)
        try:
            if late := (yield from self._finish(commands, sent)):
                raise OutOfTime if left_s < timeout_s else TimeoutError(f"{late} took over {timeout_s:g} s")
        except Exception:
            self._abandoned.extend(self._statuses)
            raise

    def _finish(self, commands: Sequence[Msg], sent: Callable[[], object]) -> MsgGenerator[str]:
        """Returns the names of those that are overdue."""
        group, names = short_uid("sva"), []
        connected = [command.obj for command in commands if getattr(command.obj, "connected", False)]
        for command in commands:
            self.require_unbroken()
            if (status := (yield command._replace(kwargs={"group": group}))) is not None:
                self._statuses.append(status)
                names.append(command.obj.name)
        sent()
        while True:
            self.require_unbroken()
            check_s = max(0.0, min(CHECK_S, self._due - time.monotonic()))
            yield from bps.wait(group, timeout=check_s, error_on_timeout=False)
            self.require_unbroken()
            for status in self._statuses:
                if status.done and not status.success:  # the RunEngine may not have heard of it yet
                    raise status.exception() or RuntimeError("it reported a failure")
            late = ", ".join(n for n, status in zip(names, self._statuses, strict=True) if not status.done)
            if not late or time.monotonic() >= self._due:
                return late
            if lost := [device.name for device in connected if not device.connected]:
                raise ConnectionError(f"{lost[0]} is disconnected")

    def require_unbroken(self) -> None:
        if self.paused or self.held:
            raise Paused

    def let_finish(self) -> MsgGenerator[None]:
        """Wait until the point can begin afresh."""
        while self.held or (not all(s.done for s in self._statuses) and time.monotonic() < self._due):
            yield from bps.sleep(POLL_S)

    def abandon(self) -> bool:
        """Forget the latest commands. True if any had not ended well."""
        statuses, self._statuses = self._statuses, []
        return not all(status.done and status.success for status in statuses)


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
