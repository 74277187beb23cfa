"""An Oxford Cryostream and the sample in its gas, stepped once per beamline second. No I/O or clock."""

import math
from collections import deque
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from sim_iocs.specimen import Specimen, share

PHASES = ("Ramp", "Cool", "Plat", "Hold", "End", "Purge", "Delete Phase", "Load Program", "Save Program",
          "Soak", "Wait")  # fmt: skip
MODES = ("Startup", "Startup Fail", "Startup OK", "Run", "Setup", "Shutdown OK", "Shutdown Fail")
MAX_RATE = 360.0  # K/h
ROOM_K = 295.0
STATUS_LAG_S = 2
STARTUP_S = 5
GAS_LAG_S = 3.0
OVERSHOOT_PEAK_S = 6.0
WARM_UP_S = 120.0  # how fast nozzle and sample drift to the room once the gas has stopped


class Command(IntEnum):
    RESTART = 10
    RAMP = 11
    PLAT = 12
    HOLD = 13
    COOL = 14
    END = 15
    PURGE = 16
    PAUSE = 17
    RESUME = 18
    STOP = 19


class ControllerStatus(NamedTuple):
    temperature: float
    phase: str
    mode: str
    flow: float  # l/min


class Order(NamedTuple):
    phase: str
    target: float
    rate: float = MAX_RATE


@dataclass
class Controller:
    low: float
    high: float
    start: float
    overshoot: float = 1.0  # K beyond the end of a long ramp at full rate
    specimen: Specimen | None = None  # in the gas
    scale: float = 1.0  # shrinks the 0.01 K step, the noise and the overshoot for a narrow range
    seed: int = 0

    def __post_init__(self) -> None:
        self.mode = "Run"
        self.setpoint = self.gas = self.start
        self._order = Order("Hold", self.start)
        self._paused: Order | None = None
        self._seconds = self._countdown = 0
        self._ramped = 0.0
        self.surge = 0.0  # K of overshoot on top of the usual, at the end of the next ramp
        self._bump = (0, 0.0)  # when the last ramp ended, and its overshoot
        self._rng = np.random.default_rng(self.seed)
        self._reports = deque([self._report()], maxlen=STATUS_LAG_S + 1)

    @property
    def status(self) -> ControllerStatus:
        """What the controller reports, which is a little out of date."""
        return self._reports[0]

    def command(self, code: int, target: float = math.nan, rate: float = MAX_RATE, minutes: int = 0) -> None:
        """Like the real one, it ignores without a word whatever it cannot do."""
        in_range = self.low <= target <= self.high
        if self.mode != "Run":
            if code == Command.RESTART and self.mode.startswith("Shutdown"):
                self.mode, self._countdown = "Startup", STARTUP_S
        elif code == Command.STOP:
            self.mode = "Shutdown OK"
        elif code == Command.RAMP and in_range and 1 <= rate <= MAX_RATE:
            self._begin("Ramp", target, rate)
            self._bump = (self._seconds, 0.0)  # the gas that would have overshot is now on its way
        elif code == Command.COOL and in_range and target <= self.setpoint:
            self._begin("Cool", target)
        elif code == Command.PLAT and 1 <= minutes <= 1440:
            self._begin("Plat", self.setpoint)
            self._countdown = 60 * minutes
        elif code == Command.HOLD:
            self._begin("Hold", self.setpoint)
        elif code == Command.END:
            self._begin("End", 300.0)
        elif code == Command.PURGE:
            self._begin("Purge", ROOM_K)
        elif code == Command.PAUSE and self._paused is None:
            self._paused, self._order = self._order, Order("Hold", self.setpoint)
        elif code == Command.RESUME and self._paused is not None:
            self._order, self._paused = self._paused, None

    def advance_to(self, seconds: float) -> None:
        while self._seconds + 1 <= seconds:
            self._seconds += 1
            if self.mode == "Run":
                self._follow_order()
                self.gas += (self.setpoint + self._excess() - self.gas) * share(GAS_LAG_S)
            else:
                self._idle()
            if self.specimen:
                self.specimen.follow(self.gas)
            self._reports.append(self._report())

    def _begin(self, phase: str, target: float, rate: float = MAX_RATE) -> None:
        self._order, self._paused, self._ramped = Order(phase, self._rounded(target), rate), None, 0.0

    def _follow_order(self) -> None:
        phase, target, rate = self._order
        if phase == "Plat":
            self._countdown -= 1
            if self._countdown <= 0:
                self._begin("Hold", target)
        elif abs(target - self.setpoint) > rate / 3600:
            move = math.copysign(rate / 3600, target - self.setpoint)
            self.setpoint += move
            self._ramped += move
        elif phase in ("End", "Purge"):
            self.mode = "Shutdown OK"
        elif phase != "Hold":
            # A short ramp has had no time to wind the control loop up.
            wound_up = math.tanh(self._ramped / (5 * self.scale)) * rate / MAX_RATE
            height = self.overshoot * self.scale * wound_up + math.copysign(self.surge, wound_up)
            self.setpoint, self._bump, self.surge = target, (self._seconds, height), 0.0
            self._begin("Hold", target)

    def _excess(self) -> float:
        began, height = self._bump
        t = (self._seconds - began) / OVERSHOOT_PEAK_S
        return 1.1 * height * t * math.exp(1 - t)  # the gas's lag takes a tenth off the peak

    def _idle(self) -> None:
        self.gas += (ROOM_K - self.gas) * share(WARM_UP_S)
        if self.mode == "Startup":
            self._countdown -= 1
            if self._countdown <= 0:
                self.mode, self.setpoint = "Run", self.gas
                self._begin("Hold", self.gas)

    def _report(self) -> ControllerStatus:
        flow = 0.0 if self.mode != "Run" else 10.0 if self._order.phase == "Cool" else 5.0
        reading = self._rounded(self.gas + self._rng.normal(0, 0.02 * self.scale))
        return ControllerStatus(reading, self._order.phase, self.mode, flow)

    def _rounded(self, kelvin: float) -> float:
        return round(kelvin / self.scale, 2) * self.scale
