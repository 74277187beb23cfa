"""Time as an axis, for a reaction at a fixed temperature."""

import asyncio
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..config.axis import Axis
from ..errors import UserError
from .plans.clock import BeamClock
from .plans.waiting import TaskStatus

ELAPSED = "elapsed"  # it stands in place of a device


class Elapsed:
    """Reads the seconds since `zero`, a Unix time. To set it is to wait."""

    name, parent = ELAPSED, None

    def __init__(self, zero: float | None = None, clock: BeamClock | None = None) -> None:
        self.zero, self.clock = zero or time.time(), clock or BeamClock()
        self._waiting: TaskStatus | None = None

    def __repr__(self) -> str:
        return repr(self.name)

    def now(self) -> float:
        return time.time() - self.zero + self.clock.gained_s

    def read(self) -> dict[str, Any]:
        return {self.name: {"value": self.now(), "timestamp": time.time()}}

    def describe(self) -> dict[str, Any]:
        return {self.name: {"source": "sva", "dtype": "number", "shape": [], "units": "s"}}

    def set(self, target: float) -> TaskStatus:
        async def wait() -> None:
            while (left_s := target - self.now()) > 0:
                await asyncio.sleep(left_s / self.clock.speedup)

        self._waiting = TaskStatus(wait())
        return self._waiting

    def stop(self, *, success: bool = True) -> None:
        if self._waiting:
            self._waiting.cancel()


def time_axis(asked: Axis) -> Axis:
    """It goes one way, at a second a second."""
    axis = replace(asked, name=ELAPSED, speed=1.0, units="s")
    if asked.speed not in (None, 1) or asked.one_way == "down" or asked.speed_down or asked.approach:
        raise UserError(f"{ELAPSED} time takes no speed, approach or one_way")
    if asked.choices or asked.low < 0:
        raise UserError(f"the range of {ELAPSED} time is in seconds from the start, as in 0, 3600")
    return replace(axis, one_way="up")


def check_alone(is_time: Sequence[bool]) -> None:
    """Given, for each axis, whether it is time."""
    if len(is_time) > 1 and any(is_time):
        raise UserError(f"{ELAPSED} time must be the only axis")


def zero_of(stored: float | None, beam_s: float) -> float:
    """A reaction goes on between two sessions. A simulator's has gone on for longer than the wall clock."""
    return min(stored or math.inf, time.time() - beam_s)
