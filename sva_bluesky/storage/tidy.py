"""A run's documents, recast so that Tiled gives back each event with its own frame.

Tiled pairs the nth event with the nth frame in a file, and believes the descriptor's shape and type. A
rewind, an aborted exposure or an old descriptor breaks that, so frames are matched to events here.
"""

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..beamline.documents import Listener, Reading
from ..beamline.runs.assets import PathMap, relocated
from ..beamline.runs.keys import is_array
from ..beamline.wire import Pair
from ..errors import SetupError
from ..reduction.files import Frames
from . import stacks

log = logging.getLogger(__name__)
TABLE_LIMIT = 16  # TiledWriter's default


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _table_name(key: str, taken: Container[str]) -> str:
    """The key, or one like it if Tiled's tables would refuse it. Its timestamps' column adds ts_."""
    name = re.sub(r"""['"`;\\%()=+]|--""", "_", key if re.match("[A-Za-z]", key) else f"key_{key}")
    if name.lower() in taken or len(f"ts_{name}".encode()) > 63:
        return f"{name.encode()[:51].decode(errors='ignore')}_{_digest(key)}"
    return name


@dataclass
class TidyColumn:
    """One data key of one stream."""

    name: str  # in Tiled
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

    `documents` is called once for each pass over the run, which need not fit in memory. Lost frames are
    looked for in `campaign`, which is by default the campaign's folder that holds `folder`.
    """

    def __init__(
        self,
        uid: str,
        documents: Callable[[], Iterable[Pair]],
        folder: Path | None,
        path_map: PathMap | None = None,
        campaign: Path | None = None,
    ) -> None:
        self._campaign = campaign or (folder and stacks.campaign_of(folder))
        self.uid, self.original, self._path_map = uid, documents, path_map
        self._columns: dict[tuple[str, str], TidyColumn] = {}
        self._last_tries: dict[tuple[str, str, int], str] = {}
        self._descriptors: dict[str, str] = {}  # the first of each stream
        for _, _, readings in self._replay():
            for reading in readings:
                self._survey(reading)
        self._counts = Counter(stream for _, stream, _ in self._last_tries)
        for (stream, key), column in self._columns.items():
            if folder and column.blank is not None and column.blank.ndim > 1:
                folder.mkdir(parents=True, exist_ok=True)
                column.stack = folder / f"{uid}-{_digest(f'{stream}/{key}')}.h5"
                column.stack.unlink(missing_ok=True)  # in a writable copy, it is a link
                if not stacks.link(
                    column.stack, [self._place(r, key) for r in self._of(stream)], column.blank
                ):
                    frames = (column.conform(self._value(r, key)) for r in self._of(stream))
                    stacks.copy(column.stack, frames, self._counts[stream], column.blank)

    @property
    def event_bytes(self) -> int:
        return sum(c.blank.nbytes for c in self._columns.values() if c.blank is not None and not c.stack)

    @property
    def table_limit(self) -> int:
        """The largest sum of sides of an array in a table. Earlier writers fail to put a matrix there."""
        shapes = [c.blank.shape for c in self._columns.values() if c.blank is not None and not c.stack]
        return min([TABLE_LIMIT, *(sum(shape) - 1 for shape in shapes if len(shape) > 1)])

    def _replay(self) -> Iterator[tuple[str, dict[str, Any], list[Reading]]]:
        listener = Listener()
        for name, doc in self.original():
            listener(name, doc)
            yield name, doc, listener.take()

    def _survey(self, reading: Reading) -> None:
        self._last_tries[reading.key] = reading.event["uid"]
        self._descriptors.setdefault(reading.stream, reading.descriptor["uid"])
        for key, about in reading.data_keys.items():
            column = self._column(reading.stream, key, about)
            if column.blank is None or not reading.is_external(key):  # of files, the first is enough
                column.fit(self._value(reading, key))

    def _column(self, stream: str, key: str, about: Mapping[str, Any]) -> TidyColumn:
        if (stream, key) not in self._columns:
            taken = {column.name.lower() for (s, _), column in self._columns.items() if s == stream}
            self._columns[stream, key] = TidyColumn(key if is_array(about) else _table_name(key, taken))
        return self._columns[stream, key]

    def _kept(self, readings: list[Reading]) -> list[Reading]:
        return [reading for reading in readings if self._last_tries[reading.key] == reading.event["uid"]]

    def _of(self, stream: str) -> Iterator[Reading]:
        return (r for _, _, readings in self._replay() for r in self._kept(readings) if r.stream == stream)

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
        keys, names = {}, {}
        for key, about in doc["data_keys"].items():
            column = self._column(doc.get("name", "primary"), key, about)
            if (blank := column.blank) is not None:
                about = {k: v for k, v in about.items() if k not in ("external", "dtype_str", "dims")}
                about |= {"shape": list(blank.shape), "dtype_numpy": blank.dtype.str}
                about["dtype"] = "array" if blank.ndim else "number" if blank.dtype.kind == "f" else "integer"
                about |= {"external": "STREAM:"} if column.stack else {}
            elif about.get("external"):
                log.warning("%s cannot be read, so Tiled gets run %s without it", key, self.uid)
                continue
            keys[column.name], names[key] = about, column.name
        owners = {o: [names[k] for k in own if k in names] for o, own in doc.get("object_keys", {}).items()}
        return {"name": "primary", **doc, "data_keys": keys, "object_keys": owners}

    def _event(self, reading: Reading) -> dict[str, Any]:
        event, data, times = reading.event, {}, {}
        for key, about in reading.data_keys.items():
            column = self._column(reading.stream, key, about)
            if not column.stack and (column.blank is not None or not about.get("external")):
                data[column.name] = column.conform(self._value(reading, key))
                times[column.name] = event["timestamps"].get(key, event["time"])
        return {**event, "data": data, "timestamps": times, "filled": {}}

    def _references(self) -> Iterator[Pair]:
        for (stream, _), column in self._columns.items():
            if column.stack:
                uid, count = column.stack.stem, self._counts[stream]
                layout = {"dataset": stacks.DATASET, "chunk_shape": [1], "join_method": "stack"}
                uri = f"file://localhost{column.stack}"  # Tiled does not decode %20 and the like
                file = {"mimetype": "application/x-hdf5", "uri": uri, "parameters": layout}
                yield "stream_resource", {"uid": uid, "run_start": self.uid, "data_key": column.name, **file}
                rows = {"indices": {"start": 0, "stop": count}, "seq_nums": {"start": 1, "stop": count + 1}}
                owners = {"stream_resource": uid, "descriptor": self._descriptors[stream]}
                yield "stream_datum", {"uid": f"{uid}/0", **owners, **rows}

    def _place(self, reading: Reading, key: str) -> Frames | None:
        with suppress(OSError, SetupError):
            if self._campaign and reading.is_external(key):
                return relocated(reading.frames(key, self._path_map), self._campaign)
        return None

    def _value(self, reading: Reading, key: str) -> Any:
        """None for what cannot be read."""
        with suppress(OSError, SetupError):
            value = reading.value(key, self._path_map, self._campaign)
            return value.reshape(()) if reading.is_external(key) and value.size == 1 else value
        return None
