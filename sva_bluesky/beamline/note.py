"""A soft device through which the plan speaks in its own documents."""

import time
from typing import Any

from ..adjudication import Proposal
from .clock import BeamClock
from .keys import BRANCH, ID, REASON, TARGET


class Note:
    """Reads as the suggestion being measured. The RunEngine also tells it of every pause and suspension."""

    name = "sva"
    parent = None
    hints: Any = {"fields": []}  # noqa: RUF012  # keeps it out of live tables

    def __init__(self, clock: BeamClock) -> None:
        self.paused = False  # at any time since this was last cleared
        self._clock = clock
        self._values: dict[str, Any] = {}

    def show(self, proposal: Proposal) -> None:
        targets = {TARGET + name: value for name, value in proposal.position.items()}
        self._values = {ID: proposal.id, REASON: proposal.reason, BRANCH: proposal.branch or "", **targets}

    def read(self) -> dict[str, Any]:
        return {key: {"value": value, "timestamp": time.time()} for key, value in self._values.items()}

    def describe(self) -> dict[str, Any]:
        kinds = {ID: "integer", REASON: "string", BRANCH: "string"}
        return {
            key: {"source": "sva", "dtype": kinds.get(key, "number"), "shape": []} for key in self._values
        }

    def pause(self) -> None:
        self.paused = True
        self._clock.pause()

    def resume(self) -> None:
        self._clock.resume()
