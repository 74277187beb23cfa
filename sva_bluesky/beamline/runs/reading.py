"""One event, with all that is needed to understand it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ...reduction.files import Frames
from .assets import Assets, Document, FrameLocation, PathMap, frames_at, relocated


def is_dark_run(start: Document) -> bool:
    return bool(start.get("dark_frame"))


@dataclass
class Run:
    start: Document
    assets: Assets = field(default_factory=Assets)
    latest: dict[str, "Reading"] = field(default_factory=dict)  # by stream, the newest last
    stopped: bool = False
    stop: Document | None = None  # unless that was lost


@dataclass(frozen=True)
class Reading:
    run: Run
    descriptor: Document
    event: Document
    before: Mapping[str, "Reading"] = field(default_factory=dict)  # the latest of each other stream
    darks: tuple["Reading", ...] = ()  # of this run, or of the one that it names; the newest last
    places: Mapping[str, FrameLocation | None] = field(default_factory=dict)  # as known when it came
    unfinished: str = ""  # for one that stands for a whole scan: why that is not whole

    @property
    def stream(self) -> str:
        return self.descriptor.get("name", "primary")

    @property
    def key(self) -> tuple[str, str, int]:
        """What a repeat after a rewind has in common with the first try."""
        return self.run.start["uid"], self.stream, self.event["seq_num"]

    @property
    def data_keys(self) -> Mapping[str, Any]:
        return self.descriptor["data_keys"]

    @property
    def is_dark(self) -> bool:
        if is_dark_run(self.run.start) and self.stream == "primary":
            return True
        return self.stream.partition("_")[0] == "dark" and not self.stream.endswith("_monitor")

    def is_external(self, key: str) -> bool:
        filled = self.event.get("filled", {}).get(key) or not isinstance(self.event["data"].get(key, ""), str)
        return bool(self.data_keys[key].get("external")) and not filled

    def frames(self, key: str, path_map: PathMap | None = None) -> Frames:
        """OSError means that the documents have not said yet."""
        if not (place := self._place(key)):
            raise OSError(f"no document says where {key} of event {self.event['seq_num']} is")
        return frames_at(place, self.data_keys[key]["shape"], path_map or {})

    def _place(self, key: str) -> FrameLocation | None:
        return self.places.get(key) or self.run.assets.place(self.event, key)

    def source(self, key: str, path_map: PathMap | None = None) -> Any:
        """The value in the event or in a device's configuration, or else its unread `Frames`."""
        if key not in self.data_keys:
            return self.configuration()[key]
        return self.frames(key, path_map) if self.is_external(key) else self.event["data"][key]

    def value(self, key: str, path_map: PathMap | None = None, folder: Path | None = None) -> Any:
        """OSError means not yet, KeyError never. `folder` is the campaign's, for a stored run."""
        if not isinstance(source := self.source(key, path_map), Frames):
            return source
        return (relocated(source, folder) if folder else source).read()

    def configuration(self, device: str | None = None) -> dict[str, Any]:
        devices = self.descriptor.get("configuration", {})
        chosen = devices.values() if device is None else [devices.get(device, {})]
        return {key: value for about in chosen for key, value in about.get("data", {}).items()}

    def with_places(self) -> "Reading":
        return replace(
            self, places={key: self._place(key) for key in self.data_keys if self.is_external(key)}
        )

    def alone(self) -> "Reading":
        """A copy without the rest of its run, to send to another process."""

        def cut(reading: Reading) -> Reading:
            return Reading(
                Run(reading.run.start), reading.descriptor, reading.event, places=reading.with_places().places
            )

        last = {name: cut(reading) for name, reading in self.run.latest.items() if name == "baseline"}
        return replace(
            cut(self),
            run=Run(self.run.start, latest=last, stopped=self.run.stopped),
            before={name: cut(reading) for name, reading in self.before.items()},
            darks=tuple(map(cut, self.darks)),
            unfinished=self.unfinished,
        )
