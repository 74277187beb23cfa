"""The devices' true positions, for whoever watches from another thread."""

import asyncio
import math
import time
from collections.abc import Sequence
from concurrent.futures import Future, wait
from typing import Any

from .devices import Drive

FRESH_S, STALE_S = 0.4, 3.0
PATIENCE_S = 0.2


class Readbacks:
    """Calling it gives the positions, or none if the devices do not answer. Unwatched, it reads nothing."""

    def __init__(self, drives: Sequence[Drive], loop: asyncio.AbstractEventLoop) -> None:
        self._drives, self._loop = drives, loop
        self._latest: dict[str, Any] = {}
        self._reading: Future[None] | None = None
        self._read_at = -math.inf

    def __call__(self) -> dict[str, Any]:
        if (self._reading is None or self._reading.done()) and time.monotonic() - self._read_at > FRESH_S:
            self._reading = asyncio.run_coroutine_threadsafe(self._read(), self._loop)
            wait([self._reading], PATIENCE_S)
        return self._latest if time.monotonic() - self._read_at < STALE_S else {}

    async def _read(self) -> None:
        found = await asyncio.gather(*(drive.position() for drive in self._drives), return_exceptions=True)
        pairs = zip(self._drives, found, strict=True)
        self._latest = {drive.axis.name: at for drive, at in pairs if not isinstance(at, BaseException)}
        self._read_at = time.monotonic()
