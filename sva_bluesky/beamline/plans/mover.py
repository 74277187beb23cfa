"""Plans that bring the axes to a point, and check that they are there."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import bluesky.plan_stubs as bps
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ...states import State
from ..devices import JITTER, AxisDevice, shown, without_jitter  # noqa: F401
from ..proposal import Proposal
from .actions import Actions
from .faults import Fault, blaming
from .waiting import awaited

Tell = Callable[[State, str, float | None], None]  # also a detail, and the Unix time at which it should end


class Mover:
    def __init__(self, drives: Sequence[AxisDevice], actions: Actions, tell: Tell) -> None:
        self._drives = {drive.axis.name: drive for drive in drives}
        self._actions, self._tell = actions, tell
        self._targets: dict[str, Any] = {}
        # Where the axes probably were before this sitting's first move.
        self.left_at = {d.axis.name: d.axis.high if d.axis.one_way == "down" else d.axis.low for d in drives}
        self.modelled_s = 0.0  # the travel and settling that the axes predict for the last point

    def _readbacks(self) -> MsgGenerator[dict[str, Any]]:
        found = {}
        for name, drive in self._drives.items():
            with blaming(f"reading {drive.device.name}"):
                found[name] = yield from awaited(drive.position)
        return found

    def position(self) -> MsgGenerator[dict[str, Any]]:
        """As a campaign needs it: an axis that is at none of its choices counts as at the first."""
        found = yield from self._whereabouts()
        for name, drive in self._drives.items():
            if drive.axis.choices and found[name] not in drive.axis.choices:
                found[name] = drive.axis.choices[0]
        return found

    def _whereabouts(self) -> MsgGenerator[dict[str, Any]]:
        """Where the axes were last sent or, if they are not there, where they are."""
        found = yield from self._readbacks()
        for name, drive in self._drives.items():
            if drive.axis.one_way:
                found[name] = without_jitter(drive.axis, found[name], self.left_at[name], drive.tolerance)
        return found | {n: to for n, to in self._targets.items() if not self._drives[n].miss(found[n], to)}

    def go_to(self, proposal: Proposal, keep_s: float) -> MsgGenerator[None]:
        """`keep_s` of the budget must be left on arrival."""
        self.modelled_s = 0.0
        for stop in proposal.via:
            yield from self._move(stop, keep_s)
        if any(drive.axis.approach for drive in self._drives.values()):
            yield from self._stop_short(proposal.position, keep_s)
        yield from self._move(proposal.position, keep_s)

    def _stop_short(self, targets: Mapping[str, Any], keep_s: float) -> MsgGenerator[None]:
        start = yield from self._whereabouts()
        stops = {name: drive.short_of(start[name], targets[name]) for name, drive in self._drives.items()}
        if short := {name: stop for name, stop in stops.items() if stop is not None}:
            yield from self._move({**targets, **short}, keep_s)
            # The campaign does not model this stop, so its wait must count as part of the dwell.
            self.modelled_s -= max(self._drives[name].axis.settle_s for name in short)

    def _move(self, targets: Mapping[str, Any], keep_s: float) -> MsgGenerator[None]:
        start, clock = (yield from self._whereabouts()), self._actions.clock
        # A positioner with a `done` signal may never report the end of a move to where it is.
        sent = {n for n, d in self._drives.items() if n in self._targets or getattr(d.device, "done", None)}
        moves = {self._drives[n]: to for n, to in targets.items() if to != start[n] or n not in sent}
        if not moves:
            return
        what = ", ".join(f"{drive.device.name} to {shown(to)}" for drive, to in moves.items())
        if any(d.axis.reverses(start[d.axis.name], to) for d, to in moves.items()):
            raise Fault(f"moving {what} would reverse a one-way axis")
        modelled_s = max(
            d.axis.settle_s + (0 if d.axis.choices else d.axis.travel_s(start[d.axis.name], to))
            for d, to in moves.items()
        )
        expected_s = modelled_s if all(drive.axis.speed for drive in moves) else None
        self.modelled_s += modelled_s
        self._targets = {name: to for name, to in self._targets.items() if name not in targets}
        self._tell(State.MOVING, what, clock.unix_time_in(expected_s))
        with blaming(f"moving {what}"), clock.hardware():
            commands = [Msg("set", drive.device, to) for drive, to in moves.items()]
            yield from self._actions.perform(commands, expected_s, keep_s)
            if wait_s := max(drive.wait_s for drive in moves):
                yield from bps.sleep(wait_s / clock.speedup)
        found = yield from self._readbacks()
        self._actions.require_unbroken()
        for name, target in targets.items():
            if miss := self._drives[name].miss(found[name], target):
                raise Fault(miss)
        self._targets.update(targets)

    def stop(self) -> MsgGenerator[None]:
        """A device that cannot be reached is left alone."""
        for drive in self._drives.values():
            with suppress(Fault), blaming("stopping"):
                yield from awaited(drive.stop)
