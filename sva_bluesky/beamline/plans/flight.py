"""Exposures on the move: the way to a sweep, the sweep, and where the axis was meanwhile."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import bluesky.plan_stubs as bps
import numpy as np
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ...config.travel import TRAILING_S
from ...states import State
from ...text import shown
from ..devices import AxisDevice, without_jitter
from ..proposal import Proposal
from ..runs.keys import FIRST, LAST, MEAN
from .actions import Actions
from .clock import BeamClock
from .faults import Fault, blaming
from .mover import Mover, Tell
from .ramp import NEARLY, Leg, Ramp
from .waiting import TaskStatus, awaited

READINGS, MIN_READING_S = 20, 0.04  # of the readback in an exposure, and the wall time between two
CATCH_UP = 0.1  # of an exposure: a sweep takes in a way to its start that is no longer than this


@dataclass
class Course:
    """The latest leg, for as long as nothing else is known to have moved or stopped the device."""

    leg: Leg | None = None
    trailing: float = 0.0  # how far the readback was from it, when last seen


_courses: WeakKeyDictionary[BeamClock, Course] = WeakKeyDictionary()  # the queueserver's plans share a clock


class Flight(Mover):
    """For one axis. It goes by the ramp's setpoint, which the readback trails, and never past a sweep."""

    def __init__(self, motors: Sequence[AxisDevice], actions: Actions, tell: Tell) -> None:
        super().__init__(motors, actions, tell)
        [self._motor], self._clock = motors, actions.clock
        self._axis, self._ramp = self._motor.axis, Ramp(self._motor, actions.clock)
        self._course = _courses.setdefault(actions.clock, Course())
        self._sweep, self._id = (0.0, 0.0), 0
        self._begun: int | None = None  # the id of the latest sweep, which a pause must not take back
        self._seen: list[tuple[float, float]] = []  # the clock and the readback, during an exposure

    def recall(self, positions: Any) -> None:
        """A readback's noise would hold up a slow ramp on a one-way axis."""
        if not self._course.leg:
            super().recall(positions)

    def position(self) -> MsgGenerator[dict[str, Any]]:
        """Where the latest sweep ends or, if the axis is not on that course, where it is."""
        return {self._axis.name: (yield from self._located()).end}

    def _located(self) -> MsgGenerator[Leg]:
        name, motor, course = self._axis.name, self._motor, self._course
        if self._seen and self._clock.now() - self._seen[-1][0] < MIN_READING_S:
            read = self._seen[-1][1]  # each reading takes from the time for exposures
        else:
            with blaming(f"reading {motor.device.name}"):
                read = yield from awaited(motor.position)
        super().recall([{name: self._ramp.sent}] if self._ramp.sent is not None else [])
        leg, now_s = None if self._ramp.cut_short else course.leg, self._clock.now()
        if leg and abs(read - leg.at(now_s)) <= motor.tolerance + course.trailing:
            return leg
        course.leg, course.trailing, self._ramp.sent = None, 0.0, None
        at = without_jitter(self._axis, read, self.left_at.get(name), motor.tolerance)
        super().recall([{name: at}, self.left_at])
        at = self._furthest.get(name, at)
        return Leg(at, at, now_s, 0.0) if not motor.miss(read, at) else Leg(read, at, now_s, np.inf)

    def joins(self, proposal: Proposal, exposure_s: float) -> bool:
        """Whether its exposure can begin without a wait."""
        leg, axis = self._course.leg, self._axis
        if not (leg and proposal.sweep):
            return False
        first, last = proposal.sweep[axis.name]
        return self._is_near(leg.at(self._clock.now()), first, last, exposure_s)

    def _is_near(self, at: float, first: float, last: float, exposure_s: float) -> bool:
        """Whether a sweep can take in the way to its start. A wide one can take more, if that lies ahead."""
        onward = (first - at) * (last - first) > 0
        slack_s = CATCH_UP * exposure_s + onward * self._axis.travel_s(first, last) / 2
        leg = self._course.leg
        usual = TRAILING_S * abs(leg.end - leg.start) / leg.seconds if leg and leg.seconds else 0.0
        follows = self._course.trailing <= self._motor.tolerance + usual
        return follows and self._axis.travel_s(at, first) <= slack_s

    def go_to(self, proposal: Proposal, keep_s: float) -> MsgGenerator[None]:
        """A point without a sweep is reached at full speed, and then settles."""
        name, axis, self.modelled_s = self._axis.name, self._axis, 0.0
        first, last = proposal.sweep[name] if proposal.sweep else [proposal.position[name]] * 2
        leg = yield from self._located()
        if axis.reverses(first, last) or self._motor.miss(self._allowed(last), last):
            raise Fault(f"moving {self._motor.device.name} to {shown(last)} would reverse a one-way axis")
        at = leg.at(self._clock.now())
        first = sorted((first, at, last))[1] if proposal.id == self._begun else first
        self._id = proposal.id
        self._sweep = first, last = self._allowed(first), self._allowed(last)
        way_s, settle_s = axis.travel_s(at, first), 0.0 if proposal.sweep else axis.settle_s
        if settle_s or not self._is_near(at, first, last, keep_s):
            self.modelled_s, what = way_s + settle_s, f"{self._motor.device.name} to {shown(first)}"
            self._tell(State.MOVING, what, self._clock.unix_time_in(self.modelled_s))
            with blaming(f"moving {what}"), self._clock.hardware():
                way = Msg("set", self._ramp, self._set_out(at, first, way_s), True)
                yield from self._actions.perform([way], way_s, keep_s + settle_s)
                yield from bps.sleep(settle_s / self._clock.speedup)
        elif not self._course.leg:
            self._set_out(at, at, 0.0)

    def _allowed(self, target: float) -> float:
        furthest = self._furthest.get(self._axis.name, target)
        return furthest if self._axis.reverses(furthest, target) else target

    def _set_out(self, start: float, end: float, seconds: float) -> Leg:
        self._course.leg = leg = Leg(start, end, self._clock.now(), seconds)
        self._ramp.cut_short = False
        return leg

    def start(self, exposure_s: float) -> MsgGenerator[None]:
        """Begin the sweep that `go_to` has led to."""
        assert self._course.leg
        self._begun = self._id
        at, last = self._course.leg.at(self._clock.now()), self._sweep[1]
        leg = self._set_out(at, last, max(exposure_s, self._axis.travel_s(at, last)))
        with blaming(f"ramping {self._motor.device.name}"):
            yield from self._actions.perform([Msg("set", self._ramp, leg)])

    @contextmanager
    def tracking(self, exposure_s: float) -> Iterator[None]:
        """Reads the axis for as long as the block lasts."""

        async def track() -> None:
            while not self._actions.paused:
                await self._look()
                await asyncio.sleep(max(exposure_s / READINGS / self._clock.speedup, MIN_READING_S))

        self._seen, self._tracker = [], TaskStatus(track())
        try:
            yield
        finally:
            self._tracker.cancel()

    async def _look(self) -> None:
        before_s, value = self._clock.now(), await self._motor.position()
        self._seen.append(((before_s + self._clock.now()) / 2, value))

    def covered(self, start_s: float, end_s: float) -> MsgGenerator[dict[str, float]]:
        """The readback's mean between those times and its value at each, under their data keys."""
        with blaming(f"ramping {self._motor.device.name}"):
            if error := self._tracker.exception():
                raise error
            yield from awaited(self._look)
            with self._clock.hardware() if self._ramp.is_travelling else nullcontext():
                yield from awaited(self._ramp.finish)
        if leg := self._course.leg:
            super().recall([{self._axis.name: leg.end}])
            self._course.trailing = abs(self._seen[-1][1] - leg.at(self._seen[-1][0]))
        return summary(self._axis.name, self._seen, start_s, end_s)

    def complete(self) -> MsgGenerator[None]:
        """Let the last sweep reach its end, from which the next plan goes on."""
        leg = None if self._ramp.cut_short else self._course.leg
        if leg and (left_s := leg.began_s + leg.seconds - self._clock.now()) > NEARLY * leg.seconds:
            with self._clock.hardware():
                yield from bps.sleep(left_s / self._clock.speedup)

    def stoppers(self) -> list[Any]:
        return [self._ramp]

    def stop(self) -> MsgGenerator[None]:
        yield from super().stop()
        yield from awaited(self._ramp.restored)
        if self._ramp.cut_short:
            self._course.leg = None


def summary(axis: str, seen: Sequence[tuple[float, float]], start_s: float, end_s: float) -> dict[str, float]:
    path = np.interp(np.linspace(start_s, end_s, 10 * READINGS), *np.transpose(seen))
    return {MEAN + axis: float(path.mean()), FIRST + axis: float(path[0]), LAST + axis: float(path[-1])}


class TimeFlight(Flight):
    """Time cannot be driven, and a point that is overdue is measured at once."""

    def position(self) -> MsgGenerator[dict[str, Any]]:
        now = yield from awaited(self._motor.position)
        return {self._axis.name: min(now, self._axis.high)}

    def joins(self, proposal: Proposal, exposure_s: float) -> bool:
        return proposal.path[0][self._axis.name] <= self._motor.device.now() + CATCH_UP * exposure_s

    def go_to(self, proposal: Proposal, keep_s: float) -> MsgGenerator[None]:
        name, device = self._axis.name, self._motor.device
        first = proposal.sweep[name][0] if proposal.sweep else proposal.position[name]
        self.modelled_s = wait_s = max(0.0, first - device.now())
        if wait_s and not (proposal.sweep and self.joins(proposal, keep_s)):
            self._tell(State.WAITING, f"until {first:g} s", self._clock.unix_time_in(wait_s))
            with self._clock.hardware():
                yield from self._actions.perform([Msg("set", device, first)], wait_s, keep_s)

    def start(self, exposure_s: float) -> MsgGenerator[None]:
        yield from ()

    def stoppers(self) -> list[Any]:
        return [self._motor]
