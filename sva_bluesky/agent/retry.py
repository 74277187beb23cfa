"""How long failures and outages are put up with."""

AT_ONCE = 4  # tries during an outage, before it begins to wait between them
LONGEST_WAIT_S = 60.0


class RetryPolicy:
    """A lost beam or IOC is waited for. All else may fail only so often in a row. Times are beam seconds."""

    def __init__(self, most_failures: int, timeout_s: float) -> None:
        self.failures: list[str] = []  # since the last good measurement, like `outages`
        self.outages: list[str] = []
        self.now_s = 0.0
        self._most, self._timeout_s = most_failures, timeout_s
        self._began_s = 0.0
        self._failed_s: float | None = None  # when the latest try was over

    def note(self, reason: str, outage: bool) -> None:
        if outage and not self.outages:
            self._began_s = self.now_s
        (self.outages if outage else self.failures).append(reason)
        self._failed_s = None

    def reset(self) -> None:
        self.failures.clear()
        self.outages.clear()

    @property
    def tries(self) -> int:
        return len(self.failures) + len(self.outages)

    def waits(self, now_s: float) -> bool:
        """Whether it is too soon for another try."""
        self.now_s = now_s
        self._failed_s = now_s if self._failed_s is None else self._failed_s
        doubling = 2.0 ** min(len(self.outages) - AT_ONCE, 10)
        return self.is_waiting and now_s - self._failed_s < min(doubling, LONGEST_WAIT_S, self._timeout_s)

    @property
    def is_waiting(self) -> bool:
        return len(self.outages) >= AT_ONCE

    @property
    def exhausted(self) -> str | None:
        """Why it gives up, once it does."""
        waited = self.now_s - self._began_s >= self._timeout_s
        for tries in (self.failures, self.outages if waited else []):
            if len(tries) >= self._most:
                return f"{len(tries)} tries in a row failed; the last: {tries[-1]}"
        return None
