"""Beam time."""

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
        self._pace = already_s, time.monotonic(), 1.0  # a reading, when it was taken, and the rate since
        self._in_hardware = False
        self._paused_s = 0.0
        self._paused_at: float | None = None

    def now(self) -> float:
        reading, since, rate = self._pace
        return reading + (time.monotonic() - since) * rate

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
    def hardware(self) -> Iterator[None]:
        self._in_hardware = True
        self._set_pace()
        try:
            yield
        finally:
            self._in_hardware = False
            self.resume()  # an abort ends a pause too

    def _set_pace(self) -> None:
        fast = self._in_hardware and self._paused_at is None
        if self.hurry:
            self.hurry(fast or self._paused_at is not None)
        self._pace = self.now(), time.monotonic(), self.speedup if fast else 1.0
