"""Beam time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class BeamClock:
    """Seconds of beam time. At a beamline that is the wall clock, pauses included.

    A simulator's hardware runs `speedup` times faster, but the agent does not. So only the time spent waiting
    for hardware is multiplied.
    """

    def __init__(self, speedup: float = 1.0, already_s: float = 0.0) -> None:
        self.speedup = speedup
        self._zero = time.monotonic() - already_s
        self._paused_s = 0.0
        self._paused_at: float | None = None

    def now(self) -> float:
        return time.monotonic() - self._zero

    def working(self) -> float:
        """The same, without the pauses."""
        return self.now() - self._paused_s

    def unix_time_in(self, hardware_s: float | None) -> float | None:
        return None if hardware_s is None else time.time() + hardware_s / self.speedup

    def pause(self) -> None:
        if self._paused_at is None:
            self._paused_at = self.now()

    def resume(self) -> None:
        if self._paused_at is not None:
            self._paused_s += self.now() - self._paused_at
            self._paused_at = None

    @contextmanager
    def hardware(self) -> Iterator[None]:
        began = self.working()
        try:
            yield
        finally:
            self.resume()  # an abort ends a pause too
            self._zero -= (self.working() - began) * (self.speedup - 1)
