"""From a stream of documents to readings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from event_model import DocumentRouter, unpack_datum_page, unpack_event_page

from .runs.assets import Assets, Document, FrameLocation
from .runs.keys import DARK_RUN
from .runs.reading import Reading, Run, is_dark_run

__all__ = ["Listener", "Reading", "is_dark_run"]

Recall = Callable[[str], Iterable[tuple[str, Any]]]  # the documents of a run, given its uid
MAX_OPEN = 100  # runs; beyond that, the oldest has lost its stop document
MAX_DARKS = 8  # runs whose darks are kept for later ones
MAX_RESOURCES = 256  # that outlive their run, as when a detector stays staged
MAX_DATUMS = 1000  # that any run can use


class Listener(DocumentRouter):
    """Collects readings from any number of runs. Documents of a run whose start it missed are ignored.

    `recall` fetches a dark run that a light one names, and that was not received.
    """

    def __init__(self, recall: Recall | None = None) -> None:
        super().__init__()
        self._recall = recall
        self._runs: dict[str, Run] = {}
        self._descriptors: dict[str, Document] = {}
        self._resources: dict[str, Document] = {}
        self._datums: dict[str, FrameLocation] = {}
        self._dark_runs: dict[str, Run] = {}
        self._readings: dict[tuple[str, str, int], Reading] = {}

    def take(self) -> list[Reading]:
        """The readings since the last call. Of an event repeated by a rewind, only the last try."""
        readings, self._readings = self._readings, {}
        return list(readings.values())

    def start(self, doc: Any) -> None:
        self._runs[doc["uid"]] = Run(doc, Assets(self._datums))
        if len(self._runs) > MAX_OPEN:
            self._forget(next(iter(self._runs)))
        if isinstance(uid := doc.get(DARK_RUN), str):
            if uid not in self._dark_runs and self._recall:
                earlier = Listener()
                for name, document in self._recall(uid):
                    earlier(name, document)
                    earlier.take()
                self._dark_runs |= earlier._dark_runs
            if uid in self._dark_runs:
                self._keep_darks(self._dark_runs[uid])

    def stop(self, doc: Any) -> None:
        if run := self._runs.get(doc.get("run_start")):
            for descriptor in self._descriptors.values():
                if descriptor["run_start"] == doc["run_start"]:
                    self._fly(run, descriptor)
            run.stop = doc
            self._forget(doc["run_start"])

    def _fly(self, run: Run, descriptor: Document) -> None:
        """A flying detector gives stream datums and no events. Each of its frames is a reading."""
        keys = descriptor["data_keys"]
        if keys and descriptor.get("name", "primary") not in run.latest:
            for seq_num in run.assets.seq_nums(descriptor, next(iter(keys))):
                self.event(bare_event(descriptor, seq_num))

    def _forget(self, uid: str) -> None:
        self._runs.pop(uid).stopped = True
        self._descriptors = {k: d for k, d in self._descriptors.items() if d["run_start"] != uid}
        idle = [k for k, resource in self._resources.items() if resource["run_start"] not in self._runs]
        for key in idle[:-MAX_RESOURCES]:
            del self._resources[key]

    def _keep_darks(self, run: Run) -> None:
        self._dark_runs.pop(run.start["uid"], None)
        self._dark_runs[run.start["uid"]] = run
        if len(self._dark_runs) > MAX_DARKS:
            del self._dark_runs[next(iter(self._dark_runs))]

    def descriptor(self, doc: Any) -> None:
        if doc["run_start"] in self._runs:
            self._descriptors[doc["uid"]] = doc

    def event(self, doc: Any) -> Any:
        if not (descriptor := self._descriptors.get(doc["descriptor"])):
            return
        run = self._runs[descriptor["run_start"]]
        bare = Reading(run, descriptor, doc).with_places()
        run.latest.pop(bare.stream, None)
        named = self._dark_runs.get(str(run.start.get(DARK_RUN)))
        earlier = [*(named.latest.values() if named else ()), *run.latest.values()]
        self._readings[bare.key] = replace(
            bare,
            before={name: r for name, r in run.latest.items() if not r.is_dark},
            darks=tuple(r for r in earlier if r.is_dark),
        )
        run.latest[bare.stream] = bare
        if bare.is_dark:
            self._keep_darks(run)

    def event_page(self, doc: Any) -> Any:
        for event in unpack_event_page(doc):
            self.event(event)

    def resource(self, doc: Any) -> None:
        # Old resources do not name their run.
        self._resources[doc["uid"]] = {"run_start": next(reversed(self._runs), ""), **doc}

    stream_resource = resource

    def datum(self, doc: Any) -> Any:
        if resource := self._resources.get(doc["resource"]):
            self._datums[doc["datum_id"]] = place = FrameLocation(resource, doc["datum_kwargs"])
            if run := self._runs.get(resource["run_start"]):
                run.assets.datums[doc["datum_id"]] = place
            if len(self._datums) > MAX_DATUMS:
                del self._datums[next(iter(self._datums))]

    def datum_page(self, doc: Any) -> Any:
        for datum in unpack_datum_page(doc):
            self.datum(datum)

    def stream_datum(self, doc: Any) -> None:
        descriptor, resource = (
            self._descriptors.get(doc["descriptor"]),
            self._resources.get(doc["stream_resource"]),
        )
        if descriptor and resource:
            self._runs[descriptor["run_start"]].assets.add_stream_datum(doc, resource)


def bare_event(descriptor: Document, seq_num: int) -> dict[str, Any]:
    """An event without data, the same whenever it is made."""
    uid = descriptor["uid"]
    place = {"uid": f"{uid}-{seq_num}", "descriptor": uid, "seq_num": seq_num, "time": descriptor["time"]}
    return {**place, "data": {}, "timestamps": {}, "filled": {}}
