"""An Oxford Cryostream as an ophyd positioner that is done only once the temperature has settled."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from ophyd import Device, EpicsSignal, EpicsSignalRO, PositionerBase
from ophyd import FormattedComponent as Formatted
from ophyd.status import Status
from ophyd.utils import LimitError

from ..errors import UserError
from ..internals import publish_position
from .limits import tightest

RAMP, HOLD = 11, 13  # STOP, END and PURGE halt the gas, so nothing here sends them
ENDING = ("End", "Purge")  # a person has asked for a shutdown, which a RAMP or a HOLD would cancel
RATES = (1.0, 360.0)  # K/h
STATUS_LAG_S = 10.0  # the status may describe the previous command for this long
PATIENCE_S = 600.0  # for the gas to come to rest once a ramp is over
NETWORK_S = 5.0  # of wall time, for one read or write


@dataclass(frozen=True)
class Suffixes:
    """The defaults are those of the 800 series at NSLS-II."""

    temperature: str = "T-RB"
    target: str = "T:Ramp-SP"
    rate: str = "T:RampRate-SP"
    command: str = "Cmd-Cmd"
    phase: str = "Phs-I"
    mode: str = "Mode-Sts"
    hold: str | None = None  # where each command has a PV of its own; `command` is then the ramp's


DIAMOND = Suffixes("TEMP", "RTEMP", "RRATE", "RAMP.PROC", "PHASE", "RUNMODE", hold="HOLD.PROC")


def _pv(signal: type, suffix: str, **options: Any) -> Any:
    template = f"{{self.prefix}}{{self.suffixes.{suffix}}}"
    return Formatted(signal, template, timeout=NETWORK_S, connection_timeout=NETWORK_S, **options)


class Cryostream(Device, PositionerBase):
    """Ramps at the rate set on the controller.

    A move ends when the controller holds and the reading has stayed within `tolerance` kelvin of the target
    for `settle_s` seconds. `speedup` is for simulators: how many of those seconds pass in a real one.
    The readings are named `key` and `key_setpoint`.
    """

    temperature = _pv(EpicsSignalRO, "temperature", kind="hinted")
    setpoint = _pv(EpicsSignal, "target", kind="normal")
    rate = _pv(EpicsSignal, "rate", kind="config")
    command = _pv(EpicsSignal, "command", kind="omitted")
    hold = _pv(EpicsSignal, "hold", kind="omitted")
    phase = _pv(EpicsSignalRO, "phase", kind="omitted", string=True)
    mode = _pv(EpicsSignalRO, "mode", kind="omitted", string=True)

    rate_units, rate_limits, rate_step = "K/h", RATES, 1.0

    def __init__(
        self,
        prefix: str,
        *,
        name: str,
        limits: tuple[float, float] = (80.0, 400.0),
        tolerance: float = 0.5,
        settle_s: float = 20.0,
        speedup: float = 1.0,
        key: str = "temperature",
        suffixes: Suffixes | None = None,
        **kwargs: Any,
    ) -> None:
        if not (limits[0] < limits[1] and tolerance > 0 and settle_s >= 0 and speedup > 0):
            raise UserError(
                f"{name}: limits must rise, tolerance and speedup be above 0, and settle_s be 0 or more"
            )
        suffixes = suffixes or Suffixes()
        self.suffixes = replace(suffixes, hold=suffixes.hold or suffixes.command)
        super().__init__(prefix, name=name, **kwargs)
        self.temperature.name, self.setpoint.name = key, f"{key}_setpoint"
        self.tolerance, self.settle_s, self.speedup = tolerance, settle_s, speedup
        self._limits = limits
        self._lock = threading.RLock()
        self._status: Status | None = None

    @property
    def limits(self) -> tuple[float, float]:
        """The IOC's drive limits count too: it would ramp to its limit in place of a target beyond that."""
        self.setpoint.wait_for_connection(NETWORK_S)
        return tightest(self._limits, self.setpoint.limits)

    @property
    def egu(self) -> str:
        return "K"

    @property
    def position(self) -> float:
        return float(self.temperature.get(use_monitor=False))

    @property
    def moving(self) -> bool:
        return self._status is not None

    @property
    def speed(self) -> float:
        """Kelvin per second."""
        rate = float(self.rate.get(use_monitor=False))
        if not RATES[0] <= rate <= RATES[1]:
            raise UserError(f"{self.name}: the ramp rate is {rate:g} K/h, but it must be from 1 to 360")
        return rate / 3600

    def check_value(self, target: float) -> None:
        low, high = self.limits
        if not low <= target <= high:
            raise LimitError(f"{self.name}: {target:g} K is outside {low:g} to {high:g} K")

    def move(
        self, target: float, wait: bool = True, timeout: float | None = None, moved_cb: Callable | None = None
    ) -> Status:
        """Without a `timeout`, in real seconds, one is worked out from the distance and the rate."""
        self.check_value(target)
        self._require_run()
        speed = self.speed
        allowed_s = 1.5 * abs(target - self.position) / speed + self.settle_s + PATIENCE_S
        timeout = timeout or self.timeout or allowed_s / self.speedup + NETWORK_S
        status = Status(self)
        if moved_cb is not None:
            status.add_callback(lambda done: moved_cb(done, obj=self))
        with self._lock:
            self._finish(self._status, RuntimeError(f"{self.name}: a newer move replaced this one"))
            self._command_ramp(target)
            self._status = status
        threading.Thread(target=self._watch, args=(status, target, speed, timeout), daemon=True).start()
        if wait:
            try:
                status.wait()
            except KeyboardInterrupt:
                self.stop()
                raise
        return status

    def ramp_to(self, target: float) -> None:
        """Set it going, and do not watch it."""
        self.check_value(target)
        self._require_run()
        self._command_ramp(target)

    def _command_ramp(self, target: float) -> None:
        self.setpoint.put(float(target))
        self.command.put(RAMP)

    def stop(self, *, success: bool = False) -> None:
        """Hold the present temperature, with the gas flowing."""
        with self._lock:
            try:
                if self.phase.get(use_monitor=False) not in ENDING:
                    self.hold.put(HOLD)
            finally:
                self._finish(self._status, None if success else RuntimeError(f"{self.name} was stopped"))

    def _require_run(self) -> str:
        """Returns the phase."""
        if (mode := self.mode.get(use_monitor=False)) != "Run":
            raise RuntimeError(f"{self.name}: the controller is in {mode!r}, not 'Run', and ignores commands")
        if (phase := self.phase.get(use_monitor=False)) in ENDING:
            raise RuntimeError(f"{self.name}: the controller has been told to shut down ({phase})")
        return phase

    def _finish(self, status: Status | None, error: Exception | None) -> None:
        with self._lock:
            if status is not self._status:
                return
            self._status = None
        if status is None:
            return
        if error is None:
            status.set_finished()
        else:
            status.set_exception(error)

    def _watch(self, status: Status, target: float, speed: float, timeout: float) -> None:
        try:
            self._settle(status, target, speed, time.monotonic() + timeout)
        except Exception as error:  # whatever went wrong, the plan must not wait for ever
            reason = str(error).removeprefix(f"{self.name}: ")
            failure = RuntimeError(f"{self.name} did not reach {target:g} K: {reason}")
            failure.__cause__ = error
            self._finish(status, failure)
        else:
            self._finish(status, None)

    def _settle(self, status: Status, target: float, speed: float, deadline: float) -> None:
        """Poll, since a steady reading sends no monitor and a dead IOC sends nothing at all."""
        dwell = max(self.settle_s, STATUS_LAG_S)
        glance = dwell / 4
        state, held_s, last = None, 0.0, time.monotonic()
        while status is self._status:
            phase, reading = self._require_run(), self.position
            publish_position(self, reading)
            now, gap = time.monotonic(), abs(reading - target)
            previous, state = state, (phase == "Hold", gap <= self.tolerance)
            # Time in which nobody looked, on a stalled machine, is no proof of a steady temperature.
            held_s = held_s + min((now - last) * self.speedup, glance) if state == previous else 0.0
            last = now
            if all(state):
                if held_s >= dwell:
                    return
            elif now > deadline:
                raise TimeoutError(f"time ran out at {reading:g} K, in phase {phase}")
            elif phase == "Hold" and held_s > PATIENCE_S:
                raise RuntimeError(f"it holds at {reading:g} K, so the command was ignored or overridden")
            time.sleep(min(1.0, max(glance, 0 if phase == "Hold" else gap / speed / 2) / self.speedup))
