"""The events that `per_step` makes of the sample. Each gets the readbacks and the suggestion."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bluesky import Msg
from bluesky.utils import MsgGenerator, separate_devices

from ...runs.keys import END_S, SCANNED, START_S
from ..clock import BeamClock
from ..suggestion import SuggestionSignal
from .runs import StepRuns


class StepEvents:
    """For one try at one point. `others` end with the suggestion. `of_mode` renames a stream."""

    def __init__(
        self,
        stream: str,
        runs: StepRuns,
        others: Sequence[Any],
        clock: BeamClock,
        of_mode: Callable[[str], str],
    ) -> None:
        self._stream, self._runs, self._others, self._clock = stream, runs, others, clock
        self._of_mode = of_mode
        self._suggestion: SuggestionSignal = others[-1]
        self._suggestion.add({START_S: clock.now(), END_S: clock.now(), SCANNED: ""})
        self.read: list[Any] | None = None  # into the open event, if that is of the sample
        self._settings: dict[Any, str] | None = None  # at the latest event
        self._is_exposing = False

    @property
    def has_any(self) -> bool:
        return self._settings is not None

    def begins(self, msg: Msg) -> bool:
        return msg.command == "create" and self._is_of_sample(msg)

    def ends(self, msg: Msg) -> bool:
        return msg.command == "save" and self.read is not None

    def _is_of_sample(self, msg: Msg) -> bool:
        return _stream_of(msg) == self._stream and not self._runs.is_dark(msg.run)

    def expose(self) -> None:
        """At each trigger with beam."""
        if not self._is_exposing:
            self._suggestion.add({START_S: self._clock.now()})
        self._is_exposing = True

    def adapted(self, msg: Msg) -> Msg:
        """A declared stream must name all its devices. In the campaign's run, each mode has a stream."""
        if msg.command == "declare_stream" and self._is_of_sample(msg) and not msg.kwargs.get("collect"):
            msg = msg._replace(args=(*msg.args, *self._unread(msg.args)))
        if (stream := _stream_of(msg)) not in ("primary", "dark") or msg.run in self._runs.own:
            return msg
        args = () if msg.command == "create" else msg.args
        return msg._replace(args=args, kwargs=msg.kwargs | {"name": self._of_mode(stream)})

    def _unread(self, read: Sequence[Any]) -> list[Any]:
        """No data key may come twice, so a device is left out if its part or its parent was read."""
        count = len(separate_devices(read))
        return [device for device in self._others if len(separate_devices([*read, device])) > count]

    def complete(self, save: Msg, sets: Mapping[Any, Msg]) -> MsgGenerator[None]:
        """`sets` holds the latest message that set each device."""
        settings = {device: repr(msg.args) for device, msg in sets.items()}
        before = settings if self._settings is None else self._settings
        moved = [device.name for device in settings if before.get(device) != settings[device]]
        self._suggestion.add({END_S: self._clock.now()} | ({SCANNED: moved[0]} if moved else {}))
        self._settings, self._is_exposing = settings, False
        for device in self._unread(self.read or []):
            yield Msg("read", device, run=save.run)


def _stream_of(msg: Msg) -> str:
    return msg.kwargs.get("name") or (msg.args[0] if msg.command == "create" and msg.args else "")
