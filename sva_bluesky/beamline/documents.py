"""From a stream of documents to readings."""

from dataclasses import dataclass, field
from typing import Any

from event_model import DocumentRouter, unpack_datum_page, unpack_event_page

from ..patterns.files import Frames
from .assets import Assets, Document


@dataclass
class Run:
    start: Document
    assets: Assets = field(default_factory=Assets)
    dark: "Reading | None" = None  # the latest


@dataclass(frozen=True)
class Reading:
    """One event, with all that is needed to understand it."""

    run: Run
    descriptor: Document
    event: Document
    dark: "Reading | None"

    @property
    def key(self) -> tuple[str, str, int]:
        """What a repeat after a rewind has in common with the first try."""
        return self.run.start["uid"], self.descriptor.get("name", "primary"), self.event["seq_num"]

    @property
    def is_of_sample(self) -> bool:
        start = self.run.start
        return self.key[1] == "primary" and not (start.get("dark_frame") or start.get("is_calibration"))

    def is_external(self, key: str) -> bool:
        about = self.descriptor["data_keys"][key]
        return bool(about.get("external")) and not self.event.get("filled", {}).get(key)

    def frames(self, key: str) -> Frames:
        return self.run.assets.locate(self.descriptor, self.event, key)

    def value(self, key: str) -> Any:
        """From the event, a file, or a device's configuration. OSError means not yet, KeyError never."""
        if key not in self.descriptor["data_keys"]:
            return self.configuration[key]
        return self.frames(key).read() if self.is_external(key) else self.event["data"][key]

    def dark_value(self, key: str) -> Any:
        """The same key's value in the latest dark, if there is one."""
        return self.dark.value(key) if self.dark and key in self.dark.descriptor["data_keys"] else None

    @property
    def configuration(self) -> dict[str, Any]:
        devices = self.descriptor.get("configuration", {}).values()
        return {key: value for device in devices for key, value in device.get("data", {}).items()}


class Listener(DocumentRouter):
    """Collects readings from any number of runs. Documents of a run whose start it missed are ignored."""

    def __init__(self) -> None:
        super().__init__()
        self._runs: dict[str, Run] = {}
        self._descriptors: dict[str, Document] = {}
        self._readings: dict[tuple[str, str, int], Reading] = {}

    def take(self) -> list[Reading]:
        """The readings since the last call. Of an event repeated by a rewind, only the last try."""
        readings, self._readings = self._readings, {}
        return list(readings.values())

    def start(self, doc: Any) -> None:
        self._runs[doc["uid"]] = Run(doc)

    def stop(self, doc: Any) -> None:
        self._runs.pop(doc["run_start"], None)
        self._descriptors = {uid: d for uid, d in self._descriptors.items() if d["run_start"] in self._runs}

    def descriptor(self, doc: Any) -> None:
        if doc["run_start"] in self._runs:
            self._descriptors[doc["uid"]] = doc

    def event(self, doc: Any) -> Any:
        if descriptor := self._descriptors.get(doc["descriptor"]):
            run = self._runs[descriptor["run_start"]]
            is_dark = descriptor.get("name") == "dark"
            reading = Reading(run, descriptor, doc, None if is_dark else run.dark)
            self._readings[reading.key] = reading
            if is_dark:
                run.dark = reading

    def event_page(self, doc: Any) -> Any:
        for event in unpack_event_page(doc):
            self.event(event)

    # Not every asset document names its run, so each open run is told.

    def resource(self, doc: Any) -> None:
        for run in self._runs.values():
            run.assets.add_resource(doc)

    stream_resource = resource

    def datum(self, doc: Any) -> Any:
        for run in self._runs.values():
            run.assets.add_datum(doc)

    def datum_page(self, doc: Any) -> Any:
        for datum in unpack_datum_page(doc):
            self.datum(datum)

    def stream_datum(self, doc: Any) -> None:
        for run in self._runs.values():
            run.assets.add_stream_datum(doc)
