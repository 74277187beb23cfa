"""A run's documents, recast so that Tiled gives back each event with its own frame.

Tiled pairs the nth event with the nth frame in a file, and believes the descriptor's shape and type. A
rewind, an aborted exposure or an old descriptor breaks that, so frames are matched to events here.
"""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..beamline.documents import Listener, Reading
from ..beamline.runs.assets import PathMap
from ..errors import SetupError
from ..reduction.files import Frames
from . import stacks

Pair = tuple[str, dict[str, Any]]
log = logging.getLogger(__name__)


@dataclass
class Column:
    """One data key of one stream."""

    blank: np.ndarray | None = None  # zeros of the true shape and type; it stands in for a lost frame
    stack: Path | None = None  # the file that holds the values, if the events do not

    def fit(self, value: Any) -> None:
        array = np.asarray(value)
        if array.dtype.kind in "iuf":
            like = array if self.blank is None else self.blank
            self.blank = np.broadcast_to(np.zeros((), np.result_type(like.dtype, array.dtype)), like.shape)

    def conform(self, value: Any) -> Any:
        if self.blank is None:
            return value
        fits = value is not None and np.shape(value) == self.blank.shape
        array = np.asarray(value if fits else self.blank, self.blank.dtype)
        return array if array.ndim else array.item()


class TidyRun:
    """Building it writes each key's images as one stack in `folder`. Without a folder, events carry them.

    `documents` is called once for each pass over the run, which need not fit in memory.
    """

    def __init__(
        self,
        uid: str,
        documents: Callable[[], Iterable[Pair]],
        folder: Path | None,
        path_map: PathMap | None = None,
    ) -> None:
        self.uid, self._documents, self._path_map = uid, documents, path_map
        self._columns: dict[tuple[str, str], Column] = defaultdict(Column)
        self._last_tries: dict[tuple[str, str, int], str] = {}
        self._descriptors: dict[str, str] = {}  # the first of each stream
        for _, _, readings in self._replay():
            for reading in readings:
                self._survey(reading)
        self._counts = Counter(stream for _, stream, _ in self._last_tries)
        for (stream, key), column in self._columns.items():
            if folder and column.blank is not None and column.blank.ndim > 1:
                name = hashlib.sha256(f"{stream}/{key}".encode()).hexdigest()[:8]
                folder.mkdir(parents=True, exist_ok=True)
                column.stack = folder / f"{uid}-{name}.h5"
                if not stacks.link(
                    column.stack, [self._place(r, key) for r in self._of(stream)], column.blank
                ):
                    frames = (column.conform(self._value(r, key)) for r in self._of(stream))
                    stacks.copy(column.stack, frames, self._counts[stream], column.blank)

    @property
    def event_bytes(self) -> int:
        return sum(c.blank.nbytes for c in self._columns.values() if c.blank is not None and not c.stack)

    def _replay(self) -> Iterator[tuple[str, dict[str, Any], list[Reading]]]:
        listener = Listener()
        for name, doc in self._documents():
            listener(name, doc)
            yield name, doc, listener.take()

    def _survey(self, reading: Reading) -> None:
        self._last_tries[reading.key] = reading.event["uid"]
        self._descriptors.setdefault(reading.key[1], reading.descriptor["uid"])
        for key in reading.descriptor["data_keys"]:
            column = self._columns[reading.key[1], key]
            if column.blank is None or not reading.is_external(key):  # of files, the first is enough
                column.fit(self._value(reading, key))

    def _kept(self, readings: list[Reading]) -> list[Reading]:
        return [reading for reading in readings if self._last_tries[reading.key] == reading.event["uid"]]

    def _of(self, stream: str) -> Iterator[Reading]:
        return (r for _, _, readings in self._replay() for r in self._kept(readings) if r.key[1] == stream)

    def __iter__(self) -> Iterator[Pair]:
        for name, doc, readings in self._replay():
            if name == "start":
                yield name, doc
            elif name == "descriptor":
                yield name, self._descriptor(doc)
            yield from (("event", self._event(reading)) for reading in self._kept(readings))
            if name == "stop":
                yield from self._references()
                yield name, doc

    def _descriptor(self, doc: dict[str, Any]) -> dict[str, Any]:
        keys = {}
        for key, about in doc["data_keys"].items():
            column = self._columns[doc.get("name", "primary"), key]
            if (blank := column.blank) is not None:
                about = {k: v for k, v in about.items() if k not in ("external", "dtype_str", "dims")}
                about |= {"shape": list(blank.shape), "dtype_numpy": blank.dtype.str}
                about["dtype"] = "array" if blank.ndim else "number" if blank.dtype.kind == "f" else "integer"
                keys[key] = about | ({"external": "STREAM:"} if column.stack else {})
            elif about.get("external"):
                log.warning("%s cannot be read, so Tiled gets run %s without it", key, self.uid)
            else:
                keys[key] = about
        owners = {name: [k for k in own if k in keys] for name, own in doc.get("object_keys", {}).items()}
        return {"name": "primary", **doc, "data_keys": keys, "object_keys": owners}

    def _event(self, reading: Reading) -> dict[str, Any]:
        event, data = reading.event, {}
        for key, about in reading.descriptor["data_keys"].items():
            column = self._columns[reading.key[1], key]
            if not column.stack and (column.blank is not None or not about.get("external")):
                data[key] = column.conform(self._value(reading, key))
        times = {key: event["timestamps"].get(key, event["time"]) for key in data}
        return {**event, "data": data, "timestamps": times, "filled": {}}

    def _references(self) -> Iterator[Pair]:
        for (stream, key), column in self._columns.items():
            if column.stack:
                uid, count = column.stack.stem, self._counts[stream]
                layout = {"dataset": stacks.DATASET, "chunk_shape": [1]}
                uri = f"file://localhost{column.stack}"  # Tiled does not decode %20 and the like
                file = {"mimetype": "application/x-hdf5", "uri": uri, "parameters": layout}
                yield "stream_resource", {"uid": uid, "run_start": self.uid, "data_key": key, **file}
                rows = {"indices": {"start": 0, "stop": count}, "seq_nums": {"start": 1, "stop": count + 1}}
                owners = {"stream_resource": uid, "descriptor": self._descriptors[stream]}
                yield "stream_datum", {"uid": f"{uid}/0", **owners, **rows}

    def _place(self, reading: Reading, key: str) -> Frames | None:
        with suppress(OSError, SetupError):
            return reading.frames(key, self._path_map) if reading.is_external(key) else None
        return None

    def _value(self, reading: Reading, key: str) -> Any:
        """None for what cannot be read."""
        with suppress(OSError, SetupError):
            value = reading.value(key, self._path_map)
            return value.reshape(()) if reading.is_external(key) and value.size == 1 else value
        return None
