"""Plans that bring the axes to a point, and check that they are there."""

import math
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

import bluesky.plan_stubs as bps
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ...config.travel import travel_s
from ...states import State
from ...text import shown
from ..devices import AxisDevice, pseudo_parent, without_jitter
from ..proposal import Proposal
from .actions import Actions
from .clock import BeamClock
from .faults import Fault, blaming
from .waiting import awaited

SENDING_S = 1.0  # at most, for a setpoint to reach its controller
Position = Mapping[str, Any]
Tell = Callable[[State, str, float | None], None]  # also a detail, and the Unix time at which it should end
# Through the queueserver each point is a plan of its own, but a campaign's plans all share its clock.
_histories: WeakKeyDictionary[BeamClock, Any] = WeakKeyDictionary()


class Mover:
    def __init__(self, motors: Sequence[AxisDevice], actions: Actions, tell: Tell) -> None:
        self._motors = {motor.axis.name: motor for motor in motors}
        self._actions, self._tell = actions, tell
        self._reached: dict[str, Any] = {}  # the targets of moves that ended well
        self._furthest: dict[str, float]  # of all setpoints and readbacks, for a one-way axis
        self._ramps: dict[str, tuple[float, float]]  # for a bare setpoint: its value, and when that is due
        self._furthest, self._ramps = _histories.setdefault(actions.clock, ({}, {}))
        self.left_at: dict[str, Any] = {}  # the latest targets, at first those of an earlier session or plan
        self.modelled_s = 0.0  # the travel and settling that the axes predict for the last point

    @property
    def readables(self) -> list[Any]:
        """What each event reads besides the detectors."""
        return [motor.device for motor in self._motors.values()]

    def recall(self, positions: Iterable[Position]) -> None:
        """Setpoints and readbacks, behind which a one-way axis is never sent."""
        for name, at in (item for position in positions for item in position.items()):
            if name in self._motors and (way := self._motors[name].axis.one_way) and math.isfinite(at):
                both = [at, self._furthest.get(name, float(at))]
                self._furthest[name] = max(both) if way == "up" else min(both)

    def _readbacks(self) -> MsgGenerator[dict[str, Any]]:
        found = {}
        for name, motor in self._motors.items():
            with blaming(f"reading {motor.device.name}"):
                found[name] = yield from awaited(motor.position)
        self.recall([found, self.left_at])
        return found

    def _nominal(self, readbacks: Position) -> dict[str, Any]:
        """Where the axes were last sent or, if they are not there, where they are."""
        there = {n: to for n, to in self._reached.items() if not self._motors[n].miss(readbacks[n], to)}
        return {**readbacks, **there}

    def position(self) -> MsgGenerator[dict[str, Any]]:
        """As a campaign needs it. An axis that is at none of its choices counts as at the first.

        A one-way axis within its tolerance of its latest target counts as there, so that it can be repeated.
        """
        found = self._nominal((yield from self._readbacks()))
        for name, motor in self._motors.items():
            if (axis := motor.axis).choices:
                found[name] = found[name] if found[name] in axis.choices else axis.choices[0]
            elif axis.one_way:
                furthest = self._furthest[name]
                left_at = self.left_at.get(name, without_jitter(axis, furthest, None))
                found[name] = furthest if motor.miss(furthest, left_at) else left_at
        return found

    def go_to(self, proposal: Proposal, keep_s: float) -> MsgGenerator[None]:
        """`keep_s` of the budget must be left on arrival."""
        self.modelled_s = 0.0
        for stop in proposal.via:
            yield from self.move(stop, keep_s)
        if any(motor.axis.approach for motor in self._motors.values()):
            yield from self._stop_short(proposal.position, keep_s)
        yield from self.move(proposal.position, keep_s)

    def _stop_short(self, targets: Position, keep_s: float) -> MsgGenerator[None]:
        start = self._nominal((yield from self._readbacks()))
        stops = {name: motor.short_of(start[name], targets[name]) for name, motor in self._motors.items()}
        if short := {name: stop for name, stop in stops.items() if stop is not None}:
            yield from self.move({**targets, **short}, keep_s)
            # The campaign does not model this stop, so its wait must count as part of the dwell.
            self.modelled_s -= max(self._motors[name].axis.settle_s for name in short)

    def move(self, targets: Position, keep_s: float) -> MsgGenerator[None]:
        readbacks = yield from self._readbacks()
        start = self._nominal(readbacks)
        # A positioner with a `done` signal may never report the end of a move to where it is.
        known = {n for n, m in self._motors.items() if n in self._reached or getattr(m.device, "done", None)}
        moves = {name: to for name, to in targets.items() if to != start[name] or name not in known}
        if not moves:
            return
        self._reached = {name: to for name, to in self._reached.items() if name not in targets}
        yield from self._travel(readbacks, moves, keep_s)
        readbacks = yield from self._readbacks()
        self._actions.require_unbroken()
        for name, target in targets.items():
            motor = self._motors[name]
            if not motor.sensor and (miss := motor.miss(readbacks[name], target)):
                raise Fault(miss)
        self._reached.update(targets)

    def _travel(self, start: Position, moves: Position, keep_s: float) -> MsgGenerator[None]:
        motors, clock = {name: self._motors[name] for name in moves}, self._actions.clock
        what = ", ".join(f"{motors[name].device.name} to {shown(to)}" for name, to in moves.items())
        setpoints = {name: self._setpoint(name, start[name], to) for name, to in moves.items()}
        commands = _commands({motors[name].device: to for name, to in setpoints.items() if to is not None})
        ramps = {name: self._ramp_s(name, start[name], to) for name, to in moves.items()}
        ramp_s, wait_s = max(ramps.values()), max(motor.wait_s for motor in motors.values())
        # An axis that is sent to where it is still settles, as one from an unknown position does.
        moved = {name: start[name] for name, to in moves.items() if to != start[name]}
        modelled_s = max(travel_s([motor.axis for motor in motors.values()], [moved, moves]), ramp_s + wait_s)
        expected_s = modelled_s if all(motor.axis.speed for motor in motors.values()) else None
        self.modelled_s += modelled_s
        self.left_at.update(moves)
        self.recall([moves])
        self._tell(State.MOVING, what, clock.unix_time_in(expected_s))
        with blaming(f"moving {what}"), clock.hardware():
            began = time.monotonic()
            yield from self._actions.perform(commands, expected_s, keep_s + ramp_s + wait_s)
            sent = min(time.monotonic(), began + SENDING_S)  # if it took longer, the device was on its way
            self._ramps.update({name: (moves[name], sent + s / clock.speedup) for name, s in ramps.items()})
            if rest_s := max(0.0, sent + ramp_s / clock.speedup - time.monotonic()) + wait_s / clock.speedup:
                yield from bps.sleep(rest_s)

    def _setpoint(self, name: str, readback: Any, target: Any) -> Any:
        """What to send. A one-way axis that has passed its target stays, if that is near enough: None."""
        motor, furthest = self._motors[name], self._furthest.get(name, target)
        if not motor.axis.reverses(furthest, target):
            return target
        if not motor.miss(readback, target):
            return None
        if motor.miss(furthest, target):
            raise Fault(f"moving {motor.device.name} to {shown(target)} would reverse a one-way axis")
        return furthest

    def _ramp_s(self, name: str, setpoint: Any, target: Any) -> float:
        """The longest that the thing behind a bare setpoint can take to follow it to the target."""
        motor, speedup, now = self._motors[name], self._actions.clock.speedup, time.monotonic()
        if motor.has_readback or motor.axis.choices:
            return 0.0
        ours, due = self._ramps.get(name, (math.nan, now))
        # Someone else's setpoint may have been written a moment ago, with the sample anywhere in the range.
        origins = [setpoint, motor.axis.low, motor.axis.high] if motor.miss(setpoint, ours) else [setpoint]
        seconds = max(0.0, due - now) * speedup + max(motor.axis.travel_s(at, target) for at in origins)
        self._ramps[name] = target, now + seconds / speedup
        return seconds

    def stoppers(self) -> list[Any]:
        """Each has a coroutine `stop`."""
        return list(self._motors.values())

    def stop(self) -> MsgGenerator[None]:
        """A device that cannot be reached is left alone."""
        for motor in self.stoppers():
            with suppress(Fault), blaming("stopping"):
                yield from awaited(motor.stop)


def _commands(setpoints: Mapping[Any, Any]) -> list[Msg]:
    """Axes of one PseudoPositioner move as one, since a second move would abort the first."""
    parents = [pseudo_parent(device) for device in setpoints]
    merged: dict[Any, Any] = {}
    for (device, to), parent in zip(setpoints.items(), parents, strict=True):
        if parent is not None and parents.count(parent) > 1:
            merged.setdefault(parent, {})[device.attr_name] = to
        else:
            merged[device] = to
    return [Msg("set", *pair) for pair in merged.items()]
