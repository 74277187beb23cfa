"""Runs that Tiled or databroker has stored, as documents in the order in which they were taken.

Tiled's own replay needs an exporter that servers often lack, holds the whole run in memory, and after a
rewind gives events the wrong frames.
"""

import logging
import math
from collections.abc import Iterable, Iterator, Mapping
from copy import deepcopy
from heapq import merge
from typing import Any
from urllib.parse import unquote, urlparse

import h5py
import numpy as np

from ..errors import UserError
from ..internals import tiled_http
from ..reduction.limits import MAX_PIXELS
from .documents import bare_event
from .runs.keys import DARK_RUN
from .runs.reading import is_dark_run
from .tiled_client import connect, status_of
from .wire import Pair, events_in

log = logging.getLogger(__name__)
BLOCK = 4_000_000  # values in one request
ASSETS = ("resource", "stream_resource", "datum", "datum_page", "stream_datum")


def catalog(source: Any) -> Any:
    """A Tiled client, given one, its address or a databroker Broker."""
    return connect(source if isinstance(source, str) or hasattr(type(source), "search") else source.v2)


def find(runs: Any, query: Mapping[str, Any] | None = None, since: float | None = None) -> list[str]:
    """The uids of the runs whose start documents hold these values, oldest first."""
    from tiled.queries import Key

    for key, value in (query or {}).items():
        runs = runs.search(Key(f"start.{key}") == value)
    if since is not None:
        runs = runs.search(Key("start.time") >= since)
    starts = ((run.metadata.get("start"), uid) for uid, run in runs.items())
    return [uid for _, uid in sorted((start["time"], uid) for start, uid in starts if start)]


def replay(runs: Any, uids: Iterable[str]) -> Iterator[Pair]:
    """Each run, after the run with its dark. A uid may be cut short. A run without a stop gives none."""
    last_dark, last = None, None
    for uid in uids:
        run = _named(runs, uid)
        dark = run.metadata["start"].get(DARK_RUN)
        if isinstance(dark, str) and dark not in (last_dark, last) and dark in runs:
            yield from documents_of(runs[dark], darks_only=True)
        last_dark, last = dark, run.metadata["start"]["uid"]
        yield from documents_of(run)


def _named(runs: Any, uid: str) -> Any:
    from tiled.queries import Like

    try:
        return runs[uid]
    except KeyError:  # a facility's catalogue has tried the prefix itself; a plain container has not
        like = [] if hasattr(runs, "scan_id") else runs.search(Like("start.uid", f"{uid}%")).keys()[:2]
    if len(like) != 1:
        raise UserError(f"{'several' if like else 'no'} runs have a uid that begins with {uid!r}")
    return runs[like[0]]


def documents_of(run: Any, darks_only: bool = False) -> Iterator[Pair]:
    """`darks_only` leaves out the measurements of a run that has both, and then its stop document."""
    start, stop = (_plain(run.metadata.get(name)) for name in ("start", "stop"))
    whole = not darks_only or is_dark_run(start)
    if not any(spec.name == "BlueskyRun" and (spec.version or "").startswith("3.") for spec in run.specs):
        yield from _reordered(run.documents())  # MongoDB keeps the documents themselves
        return
    yield "start", start
    nodes = dict(run.base.items())
    if "streams" in nodes and "data_keys" not in nodes["streams"].metadata:  # an earlier layout
        nodes = dict(nodes["streams"].items())
    ended_well = bool(stop) and stop.get("exit_status") == "success"
    streams = [
        _stream_documents(getattr(node, "base", node), _plain(node.metadata), name, start["uid"], ended_well)
        for name, node in nodes.items()
        if whole or name.startswith("dark")
    ]
    yield from (pair for _, pair in merge(*streams, key=lambda timed: timed[0]))
    if stop and whole:
        yield "stop", stop


def _reordered(documents: Iterable[Pair]) -> Iterator[Pair]:
    """Each event comes by itself, after all that it may refer to, and in the order of time."""
    order = ["start", "descriptor", *ASSETS]
    kept = [(name, dict(doc)) for name, doc in documents if doc]
    yield from sorted((pair for pair in kept if pair[0] in order), key=lambda pair: order.index(pair[0]))
    events = [event for pair in kept for event in events_in(*pair)]
    yield from (("event", event) for event in sorted(events, key=lambda event: event["time"]))
    yield from (pair for pair in kept if pair[0] == "stop")


def _plain(value: Any) -> Any:
    """Tiled's metadata is a read-only view."""
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, Mapping) else value


def _stream_documents(
    node: Any, metadata: Mapping[str, Any], name: str, run: str, ended_well: bool
) -> Iterator[tuple[float, Pair]]:
    """Each with its time. Of an event that a rewind repeated, only the last try."""
    descriptors = _descriptors(metadata, name, run)
    yield from ((-math.inf, ("descriptor", descriptor)) for descriptor in descriptors)
    keys, parts = descriptors[0]["data_keys"], dict(node.items())
    rows = _rows([part for key, part in parts.items() if key not in keys])
    arrays = {key: part for key, part in parts.items() if key in keys}
    if not rows and arrays:  # a flying detector
        count = min(part.shape[0] for part in arrays.values())
        rows = [{"seq_num": n + 1, "time": descriptors[0]["time"]} for n in range(count)]
    seq_nums = [row["seq_num"] for row in rows]
    columns = {key: StoredArray(part, keys[key], seq_nums, ended_well) for key, part in arrays.items()}
    resources = {key: {"uid": f"{run}/{name}/{key}", "run_start": run, "data_key": key} for key in columns}
    for key, column in columns.items():
        if column.file:
            yield -math.inf, ("stream_resource", resources[key] | column.file)
    for seq_num, row in sorted({row["seq_num"]: row for row in rows}.items()):
        time = row["time"]
        descriptor = [descriptors[0], *(d for d in descriptors if d["time"] <= time)][-1]
        data = {key: row[key] for key in keys if key in row}
        for key, column in columns.items():
            if (index := column.index.get(seq_num)) is not None and column.file:
                owners = {"stream_resource": resources[key]["uid"], "descriptor": descriptor["uid"]}
                spans = {"indices": _one(index), "seq_nums": _one(seq_num)}
                yield time, ("stream_datum", {"uid": f"{resources[key]['uid']}/{seq_num}", **owners, **spans})
            elif index is not None and (value := column.read(index)) is not None:
                data[key] = value
        filled = {key: True for key in data if keys[key].get("external")}
        times = {key: row.get(f"ts_{key}", time) for key in data}
        event = bare_event(descriptor, seq_num) | {"time": time, "data": data, "timestamps": times}
        yield time, ("event", event | {"filled": filled})


def _descriptors(stream: Mapping[str, Any], name: str, run: str) -> list[dict[str, Any]]:
    """A stream's metadata is its first descriptor. Of each later one, Tiled keeps only what has changed."""
    owned: dict[str, list[str]] = {}
    for key, about in stream["data_keys"].items():
        if device := about.get("object_name"):
            owned.setdefault(device, []).append(key)
    first = {
        key: stream[key] for key in ("uid", "time", "data_keys", "configuration", "hints") if key in stream
    }
    found: list[dict[str, Any]] = [first | {"name": name, "run_start": run, "object_keys": owned}]
    for change in stream.get("_config_updates", ()):
        settings = deepcopy(found[-1].get("configuration", {}))
        for device, new in change.get("configuration", {}).items():
            for part in ("data", "timestamps"):
                settings.setdefault(device, {}).setdefault(part, {}).update(new.get(part, {}))
        found.append(found[-1] | {"uid": change["uid"], "time": change["time"], "configuration": settings})
    return found


def _one(number: int) -> dict[str, int]:
    return {"start": number, "stop": number + 1}


def _rows(tables: list[Any]) -> list[dict[str, Any]]:
    """A wide table is stored as several."""
    import dask

    with dask.config.set({"dataframe.convert-string": False}):  # or a column of arrays may become text
        pieces = [
            [row for n in range(t.structure().npartitions) for row in t.read_partition(n).to_dict("records")]
            for t in tables
        ]
    return [{key: value for part in row for key, value in part.items()} for row in zip(*pieces, strict=False)]


class StoredArray:
    """An array with a row, or several, for each event."""

    def __init__(self, array: Any, about: Mapping[str, Any], seq_nums: list[int], ended_well: bool) -> None:
        self._array = array
        self._block: tuple[int, Any] = 0, []  # the last rows read, and the index of the first
        distinct, length = sorted(set(seq_nums)), array.shape[0]
        per = array.metadata.get("frame_per_point") or (about["shape"] or [1])[0] or 1
        joined = len(array.shape) <= len(about["shape"]) and length in (
            per * len(seq_nums),
            per * len(distinct),
        )
        self._per = per if joined else 1
        count = length // self._per
        # With more frames than events, only a run that was cut short shows which are spare: the last.
        order = distinct if count == len(distinct) else seq_nums
        if count > len(seq_nums) and ended_well:
            log.warning(
                "%s has %d frames for %d events, which cannot be paired", array.uri, count, len(order)
            )
            order = []
        self.index = {seq_num: index for index, seq_num in enumerate(order[:count])}
        self.file = self._local_file(count) if about.get("external") and count else None

    def _local_file(self, count: int) -> dict[str, Any] | None:
        """The fields of a stream resource, if this machine can read the frames without the server."""
        [source] = self._array.data_sources()
        if source.mimetype != "application/x-hdf5" or len(source.assets) != 1:
            return None
        uri, dataset = source.assets[0].data_uri, source.parameters.get("dataset")
        try:
            with h5py.File(unquote(urlparse(uri).path), "r", swmr=True) as file:
                shape = file[dataset].shape
        except (OSError, KeyError, TypeError):
            return None
        # Tiled believes an old descriptor's (x, y, 0), and then knows only the number of frames.
        size, frames = math.prod(self._array.shape), count * self._array.metadata.get("frame_per_point", 1)
        if shape[0] % count or (math.prod(shape) != size if size else shape[0] != frames):
            return None
        parameters = {"dataset": dataset, "multiplier": shape[0] // count}
        return {"mimetype": source.mimetype, "uri": uri, "parameters": parameters}

    def read(self, index: int) -> Any:
        """None if the server cannot read it either."""
        first, block = self._block
        if not first <= index < first + len(block) // self._per:
            size = self._per * math.prod(n or 1 for n in self._array.shape[1:])
            try:
                if size > 10 * MAX_PIXELS:
                    raise MemoryError(f"one event holds {size:,} values")
                block = self._array[index * self._per : (index + BLOCK // size + 1) * self._per]
            except (tiled_http().HTTPStatusError, MemoryError) as error:
                if (status_of(error) or 0) > 500:
                    raise  # the server is away, and a later try may work
                log.warning("%s cannot be read: %.200s", self._array.uri, error)
                self.index = {}
                return None
            self._block = first, block = index, block
        rows = block[(index - first) * self._per :][: self._per]
        return np.array(rows if self._per > 1 else rows[0])
