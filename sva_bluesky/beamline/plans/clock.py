"""Beam time."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class BeamClock:
    """Seconds of beam time. At a beamline that is the wall clock, pauses included.

    A simulator's hardware runs `speedup` times faster, but the agent does not. So only the time spent waiting
    for hardware is multiplied. `hurry`, if set, tells the simulator when that is, so that its clock agrees.
    """

    def __init__(self, speedup: float = 1.0, already_s: float = 0.0) -> None:
        self.speedup = speedup
        self.hurry: Callable[[bool], None] | None = None
        self._zero = time.monotonic() - already_s
        self._pace = (
            already_s,
            time.monotonic(),
            0.0,
        )  # a reading, when it was taken, and how long it runs fast
        self._in_hardware = False
        self._paused_s = 0.0
        self._paused_at: float | None = None

    def now(self) -> float:
        reading, since, fast_s = self._pace
        passed_s = time.monotonic() - since
        return reading + passed_s + min(passed_s, fast_s) * (self.speedup - 1)

    def working(self) -> float:
        """The same, without the pauses."""
        return self.now() - self._paused_s

    @property
    def gained_s(self) -> float:
        """On the wall clock."""
        return self.now() - (time.monotonic() - self._zero)

    def unix_time_in(self, hardware_s: float | None) -> float | None:
        return None if hardware_s is None else time.time() + hardware_s / self.speedup

    def pause(self) -> None:
        if self._paused_at is None:
            self._paused_at = self.now()
            self._set_pace()

    def resume(self) -> None:
        if self._paused_at is not None:
            self._paused_s += self.now() - self._paused_at
            self._paused_at = None
        self._set_pace()

    @contextmanager
    def exposure(self, seconds: float | None) -> Iterator[Callable[[], None]]:
        """It gives a function to call at the trigger.

        A simulator that is told when to hurry does so by itself for an exposure, but not for its readout.
        """

        def triggered() -> None:
            self._pace = self.now(), time.monotonic(), (seconds or 0) / self.speedup

        if self.hurry and seconds:
            self._set_pace()
            yield triggered
        else:
            with self.hardware():
                yield lambda: None

    @contextmanager
    def hardware(self) -> Iterator[None]:
        self._in_hardware = True
        self._set_pace()
        try:
            yield
        finally:
            self._in_hardware = False
            self.resume()  # an abort ends a pause too

    def _set_pace(self) -> None:
        paused = self._paused_at is not None
        if self.hurry:
            self.hurry(paused or self._in_hardware)
        self._pace = self.now(), time.monotonic(), math.inf if self._in_hardware and not paused else 0.0
