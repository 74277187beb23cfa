"""Runs that Tiled or databroker has stored, as documents in the order in which they were taken."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import merge
from typing import Any

from ..errors import UserError
from .runs.reading import DARK_RUN
from .runs.stored import Pair, stream_documents
from .tiled_client import connect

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
    whole = not darks_only or start.get("dark_frame")
    if not any(spec.name == "BlueskyRun" and (spec.version or "").startswith("3.") for spec in run.specs):
        yield from _reordered(run.documents())  # MongoDB keeps the documents themselves
        return
    yield "start", start
    nodes = dict(run.base.items())
    if "streams" in nodes and "data_keys" not in nodes["streams"].metadata:  # an earlier layout
        nodes = dict(nodes["streams"].items())
    ended_well = bool(stop) and stop.get("exit_status") == "success"
    streams = [
        stream_documents(getattr(node, "base", node), _plain(node.metadata), name, start["uid"], ended_well)
        for name, node in nodes.items()
        if whole or name.startswith("dark")
    ]
    yield from (pair for _, pair in merge(*streams, key=lambda timed: timed[0]))
    if stop and whole:
        yield "stop", stop


def _reordered(documents: Iterable[Pair]) -> Iterator[Pair]:
    order = ["start", "descriptor", *ASSETS, "event", "stop"]
    kept = [(name, dict(doc)) for name, doc in documents if doc]
    yield from sorted(kept, key=lambda pair: order.index(pair[0].replace("event_page", "event")))


def _plain(value: Any) -> Any:
    """Tiled's metadata is a read-only view."""
    return {key: _plain(item) for key, item in value.items()} if isinstance(value, Mapping) else value
