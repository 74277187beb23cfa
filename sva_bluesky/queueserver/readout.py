"""The axes' true positions for the dashboard, since no document tells of them during a move."""

import math
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from .campaign_file import CampaignFile
from .client import QueueClient
from .inspection import read_position

EVERY_S, STALE_S = 2.0, 5.0
Position = Mapping[str, Any]


class Readout:
    """Calling it never waits. It asks the worker, through a client of its own, only when it is called."""

    def __init__(self, file: CampaignFile, queue: QueueClient, otherwise: Callable[[], Position]) -> None:
        self._file, self._queue, self._otherwise = file, queue, otherwise
        self._thread = ThreadPoolExecutor(1, "sva-readout")
        self._reading: Future[None] | None = None
        self._position: Position = {}
        self._asked_at = self._read_at = -STALE_S

    def __call__(self) -> Position:
        now = time.monotonic()
        if now - self._asked_at > EVERY_S and (self._reading is None or self._reading.done()):
            self._asked_at, self._reading = now, self._thread.submit(self._read)
        return self._position if now - self._read_at < STALE_S else self._otherwise()

    def _read(self) -> None:
        self._position, self._read_at = read_position(self._file, self._queue), time.monotonic()

    def close(self) -> None:
        self._asked_at = math.inf
        self._thread.shutdown()
        self._queue.close()
