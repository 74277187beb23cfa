"""When to try again, and how long a point takes. Both runners share these. Times are beam seconds."""

import math
from collections import deque

import numpy as np

from ..states import Failure

AT_ONCE = 4  # tries during an outage, before it begins to wait between them
MAX_OUTAGE_WAIT_S = 60.0
FIRST_WAIT_S, MAX_WAIT_S = 0.25, 30.0  # after the failures of a device or a plan
SHORT_GAP = 0.1  # of an exposure
OF_THE_HARDWARE = (Failure.UNREACHABLE, Failure.DEVICE, Failure.PLAN)


class RetryPolicy:
    """A lost beam or IOC is waited for. All else may fail only so often in a row."""

    def __init__(self, max_failures: int, timeout_s: float) -> None:
        self._max_failures, self._timeout_s = max_failures, timeout_s
        self.reset()

    def reset(self) -> None:
        self.failures = self.outages = 0  # since the last good measurement
        self.last: tuple[Failure, str] | None = None
        self.outage_s = 0.0  # how long it has lasted
        self._began_s: float | None = None
        self._failed_s: float | None = None  # when the latest try was over

    def note(self, failure: Failure, reason: str) -> None:
        self.outages += failure.is_outage
        self.failures += not failure.is_outage
        self.last, self._failed_s = (failure, reason), None

    def end_outage(self) -> None:
        self.outages, self.outage_s, self._began_s = 0, 0.0, None

    def waits(self, now_s: float) -> bool:
        """Whether it is too soon for another try. The wait doubles with each."""
        if self.last is None:
            return False
        self._failed_s = now_s if self._failed_s is None else self._failed_s
        wait_s = 0.0
        if self.last[0] in OF_THE_HARDWARE:
            wait_s = min(FIRST_WAIT_S * 2 ** min(self.failures + self.outages - 1, 10), MAX_WAIT_S)
        if self.outages:
            self._began_s = now_s if self._began_s is None else self._began_s
            self.outage_s = now_s - self._began_s
        if self.is_waiting:
            wait_s = max(
                wait_s, min(2 ** min(self.outages - AT_ONCE, 10), MAX_OUTAGE_WAIT_S, self._timeout_s)
            )
        return now_s - self._failed_s < wait_s

    @property
    def is_waiting(self) -> bool:
        return self.outages >= AT_ONCE

    @property
    def exhausted(self) -> str | None:
        """Why it gives up, once it does."""
        tries = max(self.failures, self.outages if self.outage_s >= self._timeout_s else 0)
        if self.last and tries >= self._max_failures:
            return f"{tries} tries in a row failed; the last: {self.last[1]}"
        return None


class PointTimer:
    """What recent points took besides their travel and their mode's seconds."""

    def __init__(self) -> None:
        self._dwells: deque[float] = deque(maxlen=10)
        self._start_s = -math.inf  # of the latest frame on the fly

    def note(self, dwell_s: float) -> None:
        self._dwells.append(max(0.0, dwell_s))

    def note_frame(self, start_s: float, end_s: float) -> None:
        """From its trigger to its event. A ramp goes on through a short gap, and waits in a longer one."""
        period_s, self._start_s = start_s - self._start_s, start_s
        if end_s > start_s:
            self.note(float(np.clip(period_s, end_s - start_s, (1 + SHORT_GAP) * (end_s - start_s))))

    def dwell_s(self, quantile: float) -> float | None:
        return float(np.quantile(self._dwells, quantile)) if self._dwells else None

    @property
    def spare_s(self) -> float:
        """A long move that ends a second late is all wasted. Fewer points timed need a wider margin."""
        return float(np.median(self._dwells)) * (0.25 + 1 / len(self._dwells)) if self._dwells else 0.0
