"""Plans that measure one point."""

import math
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.protocols import Stoppable, Triggerable
from bluesky.utils import (
    FailedPause,
    FailedStatus,
    MsgGenerator,
    RunEngineControlException,
    root_ancestor,
    separate_devices,
    short_uid,
)

from ..adjudication import Proposal
from .clock import BeamClock
from .devices import Drive
from .note import Note
from .waiting import awaited

GRACE_S = 600.0  # on top of twice the time that a move or an exposure should take
UNKNOWN_S = 7200.0  # when that time is not known: a cryostream crosses its range in 70 minutes
POLL_S = 0.05


class Fault(RuntimeError):
    """A device failed, timed out or did not arrive."""


class OutOfTime(Exception):
    """A move was cut short, because the budget would not have covered the exposure."""


@contextmanager
def blaming(what: str) -> Iterator[None]:
    try:
        yield
    except (RunEngineControlException, FailedPause, Fault, OutOfTime):
        raise
    except Exception as error:  # drivers raise what they like
        cause = error.__cause__ if isinstance(error, FailedStatus) and error.__cause__ else error
        raise Fault(f"{what} failed: {str(cause) or type(cause).__name__}") from error


class Station:
    """Staged detectors and drives. Every wait has an end, and no exposure starts before the drives arrive."""

    def __init__(
        self,
        detectors: Sequence[Any],
        drives: Sequence[Drive],
        clock: BeamClock,
        dwell_s: float = 0.0,
        timeout_s: float | None = None,
    ) -> None:
        self.detectors, self.clock = detectors, clock
        self.drives = {drive.axis.name: drive for drive in drives}
        self.abandoned: deque[Any] = deque(maxlen=100)  # statuses whose failure no longer matters
        self.modelled_s = 0.0  # the travel and settling that the axes predict for the last point
        self._dwell_s, self._timeout_s = dwell_s, timeout_s
        self._exposure_s = dwell_s
        self._note = Note(clock)
        self._targets: dict[str, float] = {}
        self._statuses: list[Any] = []
        self._roots = separate_devices(root_ancestor(detector) for detector in detectors)
        self._staged, self._spoilt = True, False

    def readbacks(self) -> MsgGenerator[dict[str, float]]:
        found = {}
        for name, drive in self.drives.items():
            with blaming(f"reading {drive.device.name}"):
                found[name] = yield from awaited(drive.position)
        return found

    def position(self) -> MsgGenerator[dict[str, float]]:
        """Where the axes were last sent or, if they are not there, where they are."""
        found = yield from self.readbacks()
        return found | {n: to for n, to in self._targets.items() if not self.drives[n].miss(found[n], to)}

    def measure(self, proposal: Proposal, deadline_s: float = math.inf) -> MsgGenerator[None]:
        """Move, and take one event, by `deadline_s` on the beam clock. It raises Fault or OutOfTime."""
        self._note.show(proposal)
        yield Msg("null", self._note)  # the RunEngine reports pauses to the objects that it has seen
        self.modelled_s = 0.0
        while True:
            yield from bps.checkpoint()
            for stop in proposal.path:
                yield from self._move(stop, deadline_s - 1.2 * self._exposure_s)
            if self.clock.now() + self._exposure_s > deadline_s:
                raise OutOfTime
            with blaming(f"the exposure of {', '.join(d.name for d in self.detectors)}"):
                if self._spoilt:  # start new files, in which frames and events agree again
                    yield from self.unstage()
                if not self._staged:
                    yield from bps.stage_all(*self._roots)
                    self._staged = True
                self._spoilt = True
                if (yield from bpp.rewindable_wrapper(self._expose(), False)):
                    self._spoilt = False
                    return

    def _move(self, targets: Mapping[str, float], deadline_s: float) -> MsgGenerator[None]:
        start = yield from self.position()
        # A positioner with a `done` signal may never report the end of a move to where it is.
        sent = {n for n, d in self.drives.items() if n in self._targets or getattr(d.device, "done", None)}
        drives = [self.drives[n] for n in targets if targets[n] != start[n] or n not in sent]
        if not drives:
            return
        legs = [(d.travel_s(start[d.axis.name], targets[d.axis.name]), d.axis.settle_s) for d in drives]
        self.modelled_s += max((travel or 0) + settle for travel, settle in legs)
        timeout = max(self._patience(None if travel is None else travel + settle) for travel, settle in legs)
        left = (deadline_s - self.clock.now()) / self.clock.speedup
        if left <= 0:
            raise OutOfTime
        what = ", ".join(f"{d.device.name} to {targets[d.axis.name]:g}" for d in drives)
        group, self._statuses = short_uid("move"), []
        self._targets = {name: to for name, to in self._targets.items() if name not in targets}
        with blaming(f"moving {what}"), self.clock.hardware():
            for drive in drives:
                status = yield from bps.abs_set(drive.device, targets[drive.axis.name], group=group)
                self._statuses.append(status)
            try:
                yield from bps.wait(group, timeout=min(timeout, left))
            except TimeoutError:
                if left < timeout:
                    raise OutOfTime from None
                raise Fault(f"moving {what} did not finish within {timeout:g} s") from None
            if wait_s := max(drive.wait_s for drive in drives):
                yield from bps.sleep(wait_s / self.clock.speedup)
        found = yield from self.readbacks()
        for name, target in targets.items():
            if miss := self.drives[name].miss(found[name], target):
                raise Fault(miss)
        self._targets.update(targets)

    def _patience(self, expected_s: float | None) -> float:
        """In seconds of the wall clock."""
        usual = UNKNOWN_S if expected_s is None else 2 * expected_s + GRACE_S
        return self._timeout_s or max(usual / self.clock.speedup, 60)

    def _expose(self) -> MsgGenerator[bool]:
        """One event, or none if a pause or a suspender came in between, since the beam may have been off.

        A rewind would trigger again at once, and ophyd-async would then report two frames for one event.
        """
        devices = [*self.detectors, *(drive.device for drive in self.drives.values()), self._note]
        devices = separate_devices(devices)
        pauses, began = self._note.pauses, self.clock.now()
        group, self._statuses, timeout = short_uid("trigger"), [], self._patience(self._dwell_s or None)
        with self.clock.hardware():
            for device in devices:
                if isinstance(device, Triggerable):
                    self._statuses.append((yield from bps.trigger(device, group=group)))
            try:
                yield from bps.wait(group, timeout=timeout)
            except TimeoutError:
                raise TimeoutError(f"it did not finish within {timeout:g} s") from None
        if self._note.pauses > pauses:
            yield from self._let_finish(timeout)
            return False
        self._exposure_s = self.clock.now() - began
        yield from bps.create()
        try:
            for device in devices:
                yield from bps.read(device)
        except Exception:
            yield from bps.drop()
            raise
        whole = self._note.pauses == pauses
        yield from bps.save() if whole else bps.drop()
        return whole

    def _let_finish(self, timeout_s: float) -> MsgGenerator[None]:
        statuses = [status for status in self._statuses if status is not None]
        self.abandoned.extend(statuses)
        deadline = time.monotonic() + timeout_s
        while not all(status.done for status in statuses) and time.monotonic() < deadline:
            yield from bps.sleep(POLL_S)

    def halt(self) -> MsgGenerator[None]:
        """Stop the drives if one is still on its way. A device that cannot be reached is left alone."""
        busy = [status for status in self._statuses if status is not None and not status.done]
        self.abandoned.extend(self._statuses)
        for drive in self.drives.values():
            if busy and isinstance(drive.device, Stoppable):
                with suppress(Fault), blaming("stopping"):
                    yield from bps.stop(drive.device)
        self._statuses = []

    def unstage(self) -> MsgGenerator[None]:
        """Close the detectors' files. They are staged again for the next exposure."""
        with blaming("unstaging the detectors"):
            yield from bps.unstage_all(*reversed(self._roots))
        self._staged = False
