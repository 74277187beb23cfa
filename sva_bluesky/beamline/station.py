"""Plans that measure one point."""

import math
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
from bluesky import Msg
from bluesky.protocols import Triggerable
from bluesky.utils import MsgGenerator, root_ancestor, separate_devices, short_uid

from ..adjudication import Proposal, reverses
from .clock import BeamClock
from .devices import Drive
from .faults import Fault, OutOfTime, Overdue, Paused, blaming
from .note import Note
from .waiting import awaited

GRACE_S = 600.0  # on top of twice the time that a move or an exposure should take
UNKNOWN_S = 7200.0  # when that time is not known: a cryostream crosses its range in 70 minutes
POLL_S = 0.05
JITTER = 0.001  # of the range: a one-way axis that reads this near where it was left has not passed it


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
        self._detectors, self.clock = detectors, clock
        self._drives = {drive.axis.name: drive for drive in drives}
        self.abandoned: deque[Any] = deque(maxlen=100)  # statuses whose failure no longer matters
        self.modelled_s = 0.0  # the travel and settling that the axes predict for the last point
        self._dwell_s, self._timeout_s = dwell_s, timeout_s
        self._exposure_s = dwell_s
        self._note = Note(clock)
        self._targets: dict[str, float] = {}
        # Where the axes probably were before this sitting's first move.
        self.left_at = {d.axis.name: d.axis.high if d.axis.one_way == "down" else d.axis.low for d in drives}
        self._statuses: list[Any] = []  # of the latest moves or triggers
        self._due = 0.0  # and when they must have ended
        self._roots = separate_devices(root_ancestor(detector) for detector in detectors)
        self._staged, self._spoilt = True, False

    def _readbacks(self) -> MsgGenerator[dict[str, float]]:
        found = {}
        for name, drive in self._drives.items():
            with blaming(f"reading {drive.device.name}"):
                found[name] = yield from awaited(drive.position)
        return found

    def position(self) -> MsgGenerator[dict[str, float]]:
        """Where the axes were last sent or, if they are not there, where they are."""
        found = yield from self._readbacks()
        for name, drive in self._drives.items():
            near = min(drive.tolerance, JITTER * drive.axis.span)
            if drive.axis.one_way and abs(found[name] - self.left_at[name]) <= near:
                found[name] = self.left_at[name]
        return found | {n: to for n, to in self._targets.items() if not self._drives[n].miss(found[n], to)}

    def measure(self, proposal: Proposal, deadline_s: float = math.inf) -> MsgGenerator[None]:
        """Move, and take one event, by `deadline_s` on the beam clock. It raises Fault or OutOfTime.

        After a pause or a suspension the point starts afresh, since the beam may have been off and the drives
        moved. The RunEngine's own rewind would check neither, and give ophyd-async two frames for one event.
        """
        self._note.show(proposal)
        yield Msg("null", self._note)  # the RunEngine reports pauses to the objects that it has seen
        while True:
            yield from bps.checkpoint()
            self._note.paused, self.modelled_s = False, 0.0
            try:
                return (yield from bpp.rewindable_wrapper(self._attempt(proposal, deadline_s), False))
            except Paused:
                yield from self._let_finish()

    def _attempt(self, proposal: Proposal, deadline_s: float) -> MsgGenerator[None]:
        arrive_by_s = deadline_s - 1.2 * self._exposure_s
        for stop in proposal.via:
            yield from self._move(stop, arrive_by_s)
        if any(drive.axis.approach for drive in self._drives.values()):
            yield from self._stop_short(proposal.position, arrive_by_s)
        yield from self._move(proposal.position, arrive_by_s)
        with blaming(f"the exposure of {', '.join(d.name for d in self._detectors)}"):
            if self._spoilt:  # start new files, in which frames and events agree again
                yield from self.unstage()
            if not self._staged:
                yield from bps.stage_all(*self._roots)
                self._staged, self._spoilt = True, False
            if self.clock.now() + self._exposure_s > deadline_s:
                raise OutOfTime
            yield from self._expose()

    def _stop_short(self, targets: Mapping[str, float], deadline_s: float) -> MsgGenerator[None]:
        start = yield from self.position()
        stops = {name: drive.short_of(start[name], targets[name]) for name, drive in self._drives.items()}
        if short := {name: stop for name, stop in stops.items() if stop is not None}:
            yield from self._move({**targets, **short}, deadline_s)
            # The campaign does not model this stop, so its wait must count as part of the dwell.
            self.modelled_s -= max(self._drives[name].axis.settle_s for name in short)

    def _move(self, targets: Mapping[str, float], deadline_s: float) -> MsgGenerator[None]:
        start = yield from self.position()
        # A positioner with a `done` signal may never report the end of a move to where it is.
        sent = {n for n, d in self._drives.items() if n in self._targets or getattr(d.device, "done", None)}
        moves = {self._drives[n]: to for n, to in targets.items() if to != start[n] or n not in sent}
        if not moves:
            return
        what = "moving " + ", ".join(f"{drive.device.name} to {to:g}" for drive, to in moves.items())
        if any(reverses(drive.axis, start[drive.axis.name], to) for drive, to in moves.items()):
            raise Fault(f"{what} would reverse a one-way axis")
        legs = [(d.travel_s(start[d.axis.name], to), d.axis.settle_s) for d, to in moves.items()]
        self.modelled_s += max((travel or 0) + settle for travel, settle in legs)
        timeout = max(self._patience(None if travel is None else travel + settle) for travel, settle in legs)
        if (left := (deadline_s - self.clock.now()) / self.clock.speedup) <= 0:
            raise OutOfTime
        self._targets = {name: to for name, to in self._targets.items() if name not in targets}
        with blaming(what), self.clock.hardware():
            try:
                yield from self._act(
                    [Msg("set", d.device, to) for d, to in moves.items()], min(timeout, left)
                )
            except Overdue:
                if left < timeout:
                    raise OutOfTime from None
                raise
            if wait_s := max(drive.wait_s for drive in moves):
                yield from bps.sleep(wait_s / self.clock.speedup)
        found = yield from self._readbacks()
        self._require_unbroken()
        for name, target in targets.items():
            if miss := self._drives[name].miss(found[name], target):
                raise Fault(miss)
        self._targets.update(targets)

    def _expose(self) -> MsgGenerator[None]:
        devices = separate_devices([*self._detectors, *(d.device for d in self._drives.values()), self._note])
        triggers = [Msg("trigger", device) for device in devices if isinstance(device, Triggerable)]
        began, self._spoilt = self.clock.now(), True
        with self.clock.hardware():
            yield from self._act(triggers, self._patience(self._dwell_s or None))
        self._exposure_s = self.clock.now() - began
        yield from bps.create()
        try:
            for device in devices:
                yield from bps.read(device)
            self._require_unbroken()
        except Exception:
            yield from bps.drop()
            raise
        yield from bps.save()
        self._spoilt = False

    def _act(self, commands: Sequence[Msg], timeout_s: float) -> MsgGenerator[None]:
        """Start these together, and wait for them all."""
        group, self._statuses, self._due = short_uid("sva"), [], time.monotonic() + timeout_s
        for command in commands:
            self._require_unbroken()
            if (status := (yield command._replace(kwargs={"group": group}))) is not None:
                self._statuses.append(status)
        self._require_unbroken()
        try:
            yield from bps.wait(group, timeout=timeout_s)
        except TimeoutError:
            raise Overdue(f"it did not finish within {timeout_s:g} s") from None
        self._require_unbroken()

    def _require_unbroken(self) -> None:
        if self._note.paused:
            raise Paused

    def _patience(self, expected_s: float | None) -> float:
        """In seconds of the wall clock."""
        usual = UNKNOWN_S if expected_s is None else 2 * expected_s + GRACE_S
        return self._timeout_s or max(usual / self.clock.speedup, 60)

    def _let_finish(self) -> MsgGenerator[None]:
        self.abandoned.extend(self._statuses)
        while not all(status.done for status in self._statuses) and time.monotonic() < self._due:
            yield from bps.sleep(POLL_S)

    def halt(self) -> MsgGenerator[None]:
        """Stop the drives if anything is still under way. A device that cannot be reached is left alone."""
        statuses, self._statuses = self._statuses, []
        self.abandoned.extend(statuses)
        if all(status.done and status.success for status in statuses):
            return
        for drive in self._drives.values():
            with suppress(Fault), blaming("stopping"):
                yield from awaited(drive.stop)

    def unstage(self) -> MsgGenerator[None]:
        """Close the detectors' files. They are staged again for the next exposure."""
        with blaming("unstaging the detectors"):
            yield from bps.unstage_all(*reversed(self._roots))
        self._staged = False
