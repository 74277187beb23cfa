"""Commands to the hardware, and staging. Each has a time limit."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import bluesky.plan_stubs as bps
from bluesky import Msg
from bluesky.protocols import Status
from bluesky.utils import FailedStatus, MsgGenerator, short_uid

from ...internals import write_timeouts
from ..connection import is_connected
from .clock import BeamClock
from .faults import Fault, OutOfTime, Overdue, Paused, blaming
from .waiting import TaskStatus

GRACE_S = 600.0  # on top of twice the time that a move or an exposure should take
UNKNOWN_S = 7200.0  # when that time is not known: a cryostream crosses its range in 70 minutes
MIN_TIMEOUT_S = 60.0  # of the wall clock, however fast a simulator runs
CHECK_S = 2.0  # between looks at the connections
POLL_S = 0.05
SETTING_S = 60.0  # for one setting to show in its readback, during staging
# bluesky-darkframes and xpdAcq neither open the shutter nor take a dark for a trigger in such a group.
DARK_GROUP = "bluesky-darkframes-trigger"


class Command(NamedTuple):
    group: Hashable
    device: Any
    status: Any
    connected: bool  # when it was sent


class ConnectionWatch:
    """Its status joins a group of commands, and fails if one of their devices loses its connection.

    That ends the RunEngine's wait. ophyd does not fail a status when its IOC goes.
    """

    name, parent = "sva_connections", None

    def __init__(self, commands: Sequence[Command], paused: Callable[[], bool]) -> None:
        self._commands, self._paused = commands, paused
        self.status: TaskStatus | None = None

    def prepare(self, _: None) -> TaskStatus:
        self.status = TaskStatus(self._watch())
        return self.status

    async def _watch(self) -> None:
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        for command in self._commands:
            command.status.add_callback(lambda _: loop.call_soon_threadsafe(changed.set))
        while waiting := [command for command in self._commands if not command.status.done]:
            if not self._paused() and (
                lost := [c.device.name for c in waiting if not is_connected(c.device)]
            ):
                raise ConnectionError(f"{lost[0]} is disconnected")
            with suppress(TimeoutError):
                await asyncio.wait_for(changed.wait(), CHECK_S)
            changed.clear()


class Actions:
    """It waits for each group once, as `mv` and `trigger_and_read` do.

    Preprocessors count on that: xpdAcq's closes the shutter after the first wait on a trigger's group.
    """

    def __init__(self, clock: BeamClock, timeout_s: float | None, abandoned: deque[Any]) -> None:
        self.clock, self._timeout_s = clock, timeout_s
        self.deadline_s = math.inf  # on the beam clock
        self.paused = False  # at any time since this was last cleared
        self.held = False  # while the process handles a signal
        self._abandoned = abandoned  # statuses whose failure no longer matters
        self._sent: list[Command] = []  # that have not been seen to end well
        self._limit_s = self._left_s = 0.0  # of the wall clock: the time limit, and what the budget allows
        self._due = 0.0  # when the first of those is reached

    def perform(
        self,
        commands: Sequence[Msg],
        expected_s: float | None = 0.0,
        keep_s: float = 0.0,
        sent: Callable[[], object] = bool,
        group: str = "sva",
    ) -> MsgGenerator[None]:
        """Start these together, and wait for them all. `keep_s` must be left before the deadline.

        `sent` is called once they are all under way. `group` is the start of their group's name.
        """
        group = short_uid(group)
        self.set_limit(expected_s, keep_s)
        try:
            for command in commands:
                self.require_unbroken()
                yield from self.send(command._replace(kwargs={"group": group}))
            sent()
            self.set_limit(expected_s, keep_s)  # a preprocessor may have taken a dark meanwhile
            yield from self.wait(Msg("wait", group=group))
        except Exception:
            self._abandoned.extend(command.status for command in self._sent)
            raise

    def set_limit(self, expected_s: float | None, keep_s: float = 0.0) -> None:
        """For the waits from now on."""
        usual = UNKNOWN_S if expected_s is None else 2 * expected_s + GRACE_S
        self._limit_s = self._timeout_s or max(usual / self.clock.speedup, MIN_TIMEOUT_S)
        self._left_s = (self.deadline_s - keep_s - self.clock.now()) / self.clock.speedup
        self._due = time.monotonic() + min(self._limit_s, self._left_s)
        if self._left_s <= 0:
            raise OutOfTime

    @property
    def remaining_s(self) -> float:
        """Of the wall clock."""
        return max(0.0, self._due - time.monotonic())

    def overdue(self, what: str) -> Exception:
        if self._left_s < self._limit_s:
            return OutOfTime()
        return Overdue(f"{what} took over {self._limit_s:g} s")

    def send(self, command: Msg) -> MsgGenerator[Any]:
        group = command.kwargs.get("group")
        connected = hasattr(command.obj, "connected") and is_connected(command.obj)
        if isinstance(status := (yield command), Status):
            self._sent = [each for each in self._sent if not (each.status.done and each.status.success)]
            self._sent.append(Command(group, command.obj, status, connected))
        return status

    def wait(self, wait: Msg) -> MsgGenerator[bool]:
        """A wait with a shorter time limit of its own keeps that."""
        group = wait.args[0] if wait.args else wait.kwargs["group"]
        commands = [command for command in self._sent if command.group == group]
        watched = [command for command in commands if command.connected and not command.status.done]
        watch = ConnectionWatch(watched, lambda: self.paused)
        if (own_s := wait.kwargs.get("timeout")) is None or own_s > self.remaining_s:
            own_s, limit = None, {"timeout": self.remaining_s, "error_on_timeout": False}
            wait = wait._replace(kwargs=wait.kwargs | limit)
        self.require_unbroken()
        try:
            if watched:
                yield Msg("prepare", watch, None, group=group)
                self.require_unbroken()
            done = yield wait
        except FailedStatus:  # a preprocessor acts only after a wait that returns
            self._abandoned.extend([*(command.status for command in commands), watch.status])
            yield from bps.wait(group, timeout=0, error_on_timeout=False)
            raise
        finally:
            if watch.status:
                watch.status.cancel()
        self.require_unbroken()
        for command in commands:
            if command.status.done and not command.status.success:  # the RunEngine may not have heard yet
                raise command.status.exception() or RuntimeError("it reported a failure")
        late = ", ".join(command.device.name for command in commands if not command.status.done)
        if own_s is None and (late or done is False):
            raise self.overdue(late or "it")
        return done

    def wait_for(self, wait: Msg) -> MsgGenerator[Any]:
        if (own_s := wait.kwargs.get("timeout")) is not None and own_s <= self.remaining_s:
            return (yield wait)
        try:
            return (yield wait._replace(kwargs=wait.kwargs | {"timeout": self.remaining_s}))
        except TimeoutError:
            raise self.overdue("a wait") from None

    def require_unbroken(self) -> None:
        if self.paused or self.held:
            raise Paused

    def let_finish(self) -> MsgGenerator[None]:
        """Wait until the point can begin afresh."""
        while self.held or (self.remaining_s and not all(command.status.done for command in self._sent)):
            yield from bps.sleep(POLL_S)
        self.abandon()

    def abandon(self) -> bool:
        """Forget the commands that were sent. True if any had not ended well."""
        statuses, self._sent = [command.status for command in self._sent], []
        self._abandoned.extend(statuses)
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
    return write_timeouts(staged_signals(device), SETTING_S)


def staged_signals(device: Any) -> list[Any]:
    """Those that ophyd sets during staging, and puts back afterwards."""
    parts = []
    if hasattr(device, "walk_subdevices"):
        parts = [device, *(part for _, part in device.walk_subdevices(include_lazy=True))]
    return [getattr(part, s) if isinstance(s, str) else s for part in parts for s in part.stage_sigs]
