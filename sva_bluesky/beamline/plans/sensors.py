"""Axes whose readback is a sensor on another device. Points are in the sensor's units.

The device is moved as any other, so its limits, arrival and direction are checked by its own reading.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import bluesky.plan_stubs as bps
import numpy as np
from bluesky.utils import MsgGenerator

from ..devices import AxisDevice
from ..elapsed import Elapsed
from ..proposal import Proposal
from ..runs.keys import FIRST, LAST, UNTIL
from .actions import Actions
from .clock import BeamClock
from .flight import Flight, TimeFlight, summary
from .follower import FOLLOWS, Follower, Pair
from .mover import Mover, Position, Tell

UNPROVEN = 5  # tolerances, that a ramp goes on before its sensor must have followed


def mover_for(motors: Sequence[AxisDevice], actions: Actions, tell: Tell) -> Mover:
    if any(isinstance(motor.device, Elapsed) for motor in motors):
        return TimeFlight(motors, actions, tell)
    flies = any(motor.axis.fly for motor in motors)
    if any(motor.sensor for motor in motors):
        return (SensorFlight if flies else SensorMover)(motors, actions, tell)
    return (Flight if flies else Mover)(motors, actions, tell)


class SensorMover(Mover):
    def __init__(self, motors: Sequence[AxisDevice], actions: Actions, tell: Tell) -> None:
        super().__init__(motors, actions, tell)
        self._devices = Mover([motor.driven or motor for motor in motors], actions, tell)
        self._followers = {
            motor.axis.name: Follower(motor, actions, tell) for motor in motors if motor.sensor
        }

    @property
    def readables(self) -> list[Any]:
        return [
            *super().readables,
            *(part for each in self._followers.values() for part in (each.sensor, each)),
        ]

    def recall(self, positions: Iterable[Position]) -> None:
        super().recall(positions := list(positions))
        self._devices.recall(positions)

    def _own(self, position: Position) -> dict[str, Any]:
        """The same position, as the devices' names and setpoints."""
        own = {name: to for name, to in position.items() if name not in self._followers}
        sensed = [(each, position[name]) for name, each in self._followers.items() if name in position]
        return own | {each.driven.axis.name: each.setpoint(to) for each, to in sensed}

    def _travel(self, start: Position, moves: Position, keep_s: float) -> MsgGenerator[None]:
        followers, devices = [each for name, each in self._followers.items() if name in moves], self._devices
        wait_s = max((each.motor.wait_s for each in followers), default=0.0)
        keep_s, devices.modelled_s = keep_s + wait_s, 0.0
        at = yield from devices.position()
        for follower in followers:
            yield from follower.begin(at[follower.driven.axis.name], keep_s)
        self.left_at.update(moves)
        self.recall([moves])
        sent = yield from self._send(self._own(moves), keep_s)
        self.modelled_s += devices.modelled_s
        for follower in followers:
            own, target = follower.driven.axis.name, moves[follower.motor.axis.name]
            yield from follower.arrive(target, sent[own], partial(self._correct, own, keep_s), keep_s)
        with self._actions.clock.hardware():
            yield from bps.sleep(wait_s / self._actions.clock.speedup)

    def _correct(self, own: str, keep_s: float, setpoint: float) -> MsgGenerator[float]:
        return (yield from self._send({own: setpoint}, keep_s))[own]

    def _send(self, setpoints: dict[str, Any], keep_s: float) -> MsgGenerator[dict[str, Any]]:
        """A one-way device stays where it is, if the offset would take it back."""
        at = yield from self._devices.position()
        for axis in (each.driven.axis for each in self._followers.values()):
            if axis.name in setpoints and axis.reverses(at[axis.name], setpoints[axis.name]):
                setpoints[axis.name] = at[axis.name]
        yield from self._devices.move(setpoints, keep_s)
        return setpoints


@dataclass
class Sweeps:
    """Of the sensor, since it was last at rest."""

    planned: float = math.nan  # where the latest was to end
    heading: float = 0.0  # its sign is that of the latest that moved
    stalled: bool = False  # the sensor has not kept up with them


_sweeps: WeakKeyDictionary[BeamClock, Sweeps] = WeakKeyDictionary()  # the queueserver's plans share a clock


class SensorFlight(Flight):
    """The device ramps by as much as each sweep asks, and the campaign is told where the sensor then is.

    To steer a ramp by a sensor that lags would make it swing. So only a device at rest is corrected.
    """

    def __init__(self, motors: Sequence[AxisDevice], actions: Actions, tell: Tell) -> None:
        self._follower = Follower(motors[0], actions, tell)
        super().__init__([self._follower.driven], actions, tell)
        self._name, self._response = motors[0].axis.name, self._follower.response
        self._sweeps = _sweeps.setdefault(actions.clock, Sweeps())
        self._sensed: list[tuple[float, float]] = []  # the clock and the sensor, during an exposure
        self._asked: Sequence[float] = 0.0, 0.0  # the ends of the latest sweep

    @property
    def readables(self) -> list[Any]:
        return [*super().readables, self._follower.sensor, self._follower]

    def position(self) -> MsgGenerator[dict[str, Any]]:
        yield from super().position()
        if self._course.leg and self._response.latest:
            return {self._name: self._response.latest.reading}
        return {self._name: (yield from self._follower.reading())}

    def _ends(self, proposal: Proposal) -> Sequence[float]:
        return proposal.sweep[self._name] if proposal.sweep else [proposal.position[self._name]] * 2

    def _between(self, proposal: Proposal, first: float, last: float) -> Proposal:
        """The proposal for the device, between two setpoints."""
        own, ends = self._axis.name, (self._allowed(first), self._allowed(last))
        return replace(proposal, position={own: sum(ends) / 2}, sweep={own: ends})

    def _own(self, proposal: Proposal, first: float, last: float) -> Proposal:
        """A sweep that begins where the one before it was to end goes on from wherever that did end."""
        latest = self._response.latest
        shift = latest.reading - first if latest and math.isclose(first, self._sweeps.planned) else 0.0
        return self._between(proposal, *(self._follower.setpoint(at + shift, 1.0) for at in (first, last)))

    def _turns(self, first: float, last: float) -> bool:
        return (last - first) * self._sweeps.heading < 0

    def joins(self, proposal: Proposal, exposure_s: float) -> bool:
        ends = self._ends(proposal)
        if not (proposal.sweep and self._response.latest) or self._sweeps.stalled or self._turns(*ends):
            return False
        return super().joins(self._own(proposal, *ends), exposure_s)

    def go_to(self, proposal: Proposal, keep_s: float) -> MsgGenerator[None]:
        """A sample that lags would run on during a sweep that turns back, so it is brought to its end."""
        (first, last), way_s = self._ends(proposal), 0.0
        at = (yield from super().position())[self._axis.name]
        self._follower.limit = 0
        if not self.joins(proposal, keep_s):
            first = last if self._turns(first, last) else first
            way_s = yield from self._bring_to_rest(proposal, at, first, keep_s)
            sweeps = self._sweeps
            sweeps.planned, sweeps.heading, sweeps.stalled = first, 0.0, False
        self._asked = first, last
        yield from super().go_to(self._own(proposal, first, last), keep_s)
        self.modelled_s += way_s

    def _bring_to_rest(
        self, proposal: Proposal, at: float, target: float, keep_s: float
    ) -> MsgGenerator[float]:
        """From the setpoint `at`. Returns the seconds of travel that the axis predicts."""
        follower, response, ways = self._follower, self._response, list[float]()

        def move(setpoint: float) -> MsgGenerator[float]:
            yield from Flight.go_to(self, self._between(proposal, setpoint, setpoint), keep_s)
            ways.append(self.modelled_s)
            return self._allowed(setpoint)

        yield from follower.begin(at, keep_s)
        if self._sweeps.stalled and response.latest:
            beyond = self._axis.high if self._sweeps.heading > 0 else self._axis.low
            goes_on = proposal.sweep and not self._turns(*self._ends(proposal))
            goes_on = goes_on and not follower.motor.miss(target, response.latest.reading)
            follower.note_limit(beyond, at, (yield from follower.wait(math.nan, at, keep_s)))
            if goes_on:
                return 0.0
        if self._sweeps.heading:  # the sample is still on its way, which may make up for a move back
            response.proof = None
        yield from follower.arrive(target, (yield from move(follower.setpoint(target))), move, keep_s)
        if not proposal.sweep:
            with self._clock.hardware():
                yield from bps.sleep(self._axis.settle_s / self._clock.speedup)
        return sum(ways)

    @contextmanager
    def tracking(self, exposure_s: float) -> Iterator[None]:
        self._sensed = []
        with super().tracking(exposure_s):
            yield

    async def _look(self) -> None:
        await super()._look()
        before_s, value = self._clock.now(), await self._follower.motor.position()
        self._sensed.append(((before_s + self._clock.now()) / 2, value))

    def covered(self, start_s: float, end_s: float) -> MsgGenerator[dict[str, float]]:
        found = yield from super().covered(start_s, end_s)
        found |= summary(self._name, self._sensed, start_s, end_s)
        response, sweeps, (first, last), axis = self._response, self._sweeps, self._asked, self._axis
        response.latest = now = Pair(self._sweep[1], self._sensed[-1][1])
        sweeps.planned, sweeps.heading = last, (last - first) or sweeps.heading
        at_end = last != first and now.setpoint == (axis.high if last > first else axis.low)
        moved = found[LAST + self._name] - found[FIRST + self._name]
        sweeps.stalled = at_end and moved / (last - first) < FOLLOWS
        step, shown = np.abs(np.subtract(now, response.proof or now))
        if not response.proof or shown >= FOLLOWS * step > FOLLOWS * UNPROVEN * self._motor.tolerance:
            response.proof = now
        elif step > UNPROVEN * self._motor.tolerance:
            sweeps.stalled = True
        return found | {UNTIL + self._name: now.reading}
