"""What each event says of the point that it answers."""

import time
from collections.abc import Callable, Mapping
from typing import Any

from ..proposal import Proposal
from ..runs.keys import AUTHOR, BEAM_S, BRANCH, ID, MODE, REASON, TARGET
from .clock import BeamClock

KINDS = {str: "string", int: "integer"}


class SuggestionSignal:
    """Reads as the suggestion being measured. The RunEngine also tells it of every pause and suspension."""

    name = "sva"
    parent = None
    hints: Any = {"fields": []}  # noqa: RUF012  # keeps it out of live tables

    def __init__(self, clock: BeamClock, on_pause: Callable[[], None]) -> None:
        self._clock, self._on_pause = clock, on_pause
        self._values: dict[str, Any] = {}

    def show(self, proposal: Proposal) -> None:
        texts = {
            REASON: proposal.reason,
            BRANCH: proposal.branch,
            MODE: proposal.mode,
            AUTHOR: proposal.author,
        }
        self._values = {ID: int(proposal.id), **{key: str(text or "") for key, text in texts.items()}}
        for name, value in proposal.position.items():  # Tiled takes a column's type from its first value
            self._values[TARGET + name] = value if isinstance(value, str) else float(value)

    def add(self, values: Mapping[str, float | str]) -> None:
        self._values |= values

    def read(self) -> dict[str, Any]:
        values = self._values | {BEAM_S: self._clock.now()}
        return {key: {"value": value, "timestamp": time.time()} for key, value in values.items()}

    def describe(self) -> dict[str, Any]:
        return {
            key: {"source": "sva", "dtype": KINDS.get(type(reading["value"]), "number"), "shape": []}
            for key, reading in self.read().items()
        }

    def pause(self) -> None:
        self._clock.pause()
        self._on_pause()

    def resume(self) -> None:
        self._clock.resume()
