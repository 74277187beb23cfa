"""A run's documents, recast so that Tiled gives back each event with its own frame.

Tiled pairs the nth event with the nth frame in a file, and believes the descriptor's shape and type. A
rewind, an aborted exposure or an old descriptor breaks that, so frames are matched to events here.
"""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from ..patterns.errors import SetupError
from ..patterns.files import Frames, Hdf5Frames
from .documents import Listener, Reading

Pair = tuple[str, dict[str, Any]]
log = logging.getLogger(__name__)


@dataclass
class Column:
    """One data key of one stream."""

    blank: np.ndarray | None = None  # zeros of the true shape and type; it stands in for a lost frame
    external: list[Reading] = field(default_factory=list)  # its events, if the values lie in files
    link: Path | None = None

    def fit(self, value: Any) -> None:
        array = np.asarray(value)
        if array.dtype.kind in "iuf":
            like = array if self.blank is None else self.blank
            self.blank = np.broadcast_to(np.zeros((), np.result_type(like.dtype, array.dtype)), like.shape)

    def conform(self, value: Any) -> Any:
        if self.blank is None:
            return value
        array = np.asarray(value if np.shape(value) == self.blank.shape else self.blank, self.blank.dtype)
        return array if array.ndim else array.item()


class TidyRun:
    """HDF5 frames are linked from the folder `links`. Other frames, and all if it is None, are copied."""

    def __init__(self, documents: Callable[[], Iterable[Pair]], links: Path | None) -> None:
        self._documents = documents
        self._columns: dict[str, dict[str, Column]] = defaultdict(lambda: defaultdict(Column))
        self._last_tries: dict[tuple[str, str, int], str] = {}
        self._descriptors: dict[str, str] = {}  # the first of each stream
        self._external: dict[tuple[str, str, int], Reading] = {}
        for reading in self._readings():
            self._survey(reading)
        for reading in self._external.values():
            for key in _external_keys(reading):
                self._columns[reading.key[1]][key].external.append(reading)
        for stream, columns in self._columns.items():
            for key, column in columns.items():
                if column.external:
                    self._place(stream, key, column, links)

    @property
    def event_bytes(self) -> int:
        columns = [column for stream in self._columns.values() for column in stream.values()]
        return sum(column.blank.nbytes for column in columns if column.blank is not None and not column.link)

    def _readings(self) -> Iterator[Reading]:
        listener = Listener()
        for name, doc in self._documents():
            listener(name, doc)
            yield from listener.take()

    def _survey(self, reading: Reading) -> None:
        self._last_tries[reading.key] = reading.event["uid"]
        self._descriptors.setdefault(reading.key[1], reading.descriptor["uid"])
        external = _external_keys(reading)
        for key, value in reading.event["data"].items():
            if key not in external:
                self._columns[reading.key[1]][key].fit(value)
        if external:
            references = {key: value for key, value in reading.event["data"].items() if key in external}
            slim = {**reading.event, "data": references}
            self._external[reading.key] = Reading(reading.run, reading.descriptor, slim, None)

    def _place(self, stream: str, key: str, column: Column, links: Path | None) -> None:
        first = next((v for reading in column.external if (v := _read(reading, key)) is not None), None)
        if first is None:
            log.warning("%s cannot be read, so Tiled gets the run without it", key)
            return
        column.fit(first)
        if links and first.ndim > 1:
            name = hashlib.sha256(f"{stream}/{key}".encode()).hexdigest()[:8]
            path = links / f"{column.external[0].key[0]}-{name}.h5"
            if _link([_locate(reading, key) for reading in column.external], first, path):
                column.link = path

    def __iter__(self) -> Iterator[Pair]:
        listener, start, stop = Listener(), {}, None
        for name, doc in self._documents():
            listener(name, doc)
            if name == "start":
                yield name, (start := doc)
            elif name == "descriptor":
                yield name, self._descriptor(doc)
            elif name == "stop":
                stop = doc
            for reading in listener.take():
                if self._last_tries[reading.key] == reading.event["uid"]:
                    yield "event", self._event(reading)
        for stream, columns in self._columns.items():
            for key, column in columns.items():
                if column.link:
                    yield from _references(start["uid"], self._descriptors[stream], key, column)
        if stop:
            yield "stop", stop

    def _descriptor(self, doc: dict[str, Any]) -> dict[str, Any]:
        columns, keys = self._columns[doc.get("name", "primary")], {}
        for key, about in doc["data_keys"].items():
            blank, link = columns[key].blank, columns[key].link
            if blank is not None:
                about = {k: v for k, v in about.items() if k not in ("external", "dtype_str", "dims")}
                about |= {"shape": list(blank.shape), "dtype_numpy": blank.dtype.str}
                about["dtype"] = "array" if blank.ndim else "number" if blank.dtype.kind == "f" else "integer"
                keys[key] = about | ({"external": "STREAM:"} if link else {})
            elif not about.get("external"):
                keys[key] = about
        owners = {
            name: [key for key in own if key in keys] for name, own in doc.get("object_keys", {}).items()
        }
        return {"name": "primary", **doc, "data_keys": keys, "object_keys": owners}

    def _event(self, reading: Reading) -> dict[str, Any]:
        event, external, data = reading.event, _external_keys(reading), {}
        for key in reading.descriptor["data_keys"]:
            column = self._columns[reading.key[1]][key]
            if key not in external:
                data[key] = column.conform(event["data"][key])
            elif column.blank is not None and not column.link:
                value = _read(self._external[reading.key], key)
                data[key] = column.conform(column.blank if value is None else value)
        times = {key: event["timestamps"].get(key, event["time"]) for key in data}
        return {**event, "data": data, "timestamps": times, "filled": {}}


def _external_keys(reading: Reading) -> list[str]:
    return [key for key in reading.descriptor["data_keys"] if reading.is_external(key)]


def _locate(reading: Reading, key: str) -> Frames | None:
    try:
        return reading.frames(key)
    except (OSError, SetupError):
        return None


def _read(reading: Reading, key: str) -> np.ndarray | None:
    try:
        value = reading.value(key)
    except (OSError, SetupError):
        return None
    return value.reshape(()) if value.size == 1 else value


def _link(places: list[Frames | None], like: np.ndarray, path: Path) -> bool:
    """Write a file of a few kB that shows the frames in the order of their events, if they allow it."""
    layout = h5py.VirtualLayout((len(places), *like.shape), like.dtype)
    sources: dict[tuple[str, str], h5py.VirtualSource] = {}
    for row, place in enumerate(places):
        if not isinstance(place, Hdf5Frames):
            return False
        if (place.path, place.dataset) not in sources:
            try:  # this fails for a file whose writer died, which a link would show as zeros
                with h5py.File(place.path) as file:
                    sources[place.path, place.dataset] = h5py.VirtualSource(file[place.dataset])
            except (OSError, KeyError):
                return False
        source = sources[place.path, place.dataset]
        if place.rows.stop <= source.shape[0] and (len(place.rows), *source.shape[1:]) == like.shape:
            layout[row] = source[place.rows.start : place.rows.stop]
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w", libver="latest") as file:
        file.create_virtual_dataset("frames", layout)
    return True


def _references(run: str, descriptor: str, key: str, column: Column) -> Iterator[Pair]:
    assert column.link
    uid, count = column.link.stem, len(column.external)
    resource = {"uid": uid, "run_start": run, "data_key": key, "mimetype": "application/x-hdf5"}
    parameters = {"dataset": "/frames", "chunk_shape": [1]}
    yield "stream_resource", resource | {"uri": column.link.as_uri(), "parameters": parameters}
    rows = {"indices": {"start": 0, "stop": count}, "seq_nums": {"start": 1, "stop": count + 1}}
    yield "stream_datum", {"uid": f"{uid}/0", "stream_resource": uid, "descriptor": descriptor, **rows}


def linked_folders(links: Path) -> set[Path]:
    """Where the frames behind these links lie."""
    folders = set()
    for path in links.glob("*.h5"):
        with h5py.File(path) as file:
            folders |= {Path(source.file_name).parent for source in file["frames"].virtual_sources()}
    return folders
