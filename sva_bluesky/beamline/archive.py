"""Tiled: a server of the user's, or one embedded in a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlparse

from .stacks import linked_folders
from .tidy import TidyRun

BATCH_BYTES = 50_000_000


def stacks_in(store: Path) -> Path:
    return store / "data" / "stacks"


@contextmanager
def client_of(store: Path, server: Any = None) -> Iterator[Any]:
    """A client of `server`. Without one, `store` is served on loopback for as long as the block lasts."""
    if server is not None:
        yield connect(server)
        return
    from bluesky_tiled_plugins.exporters import json_seq_exporter
    from tiled.media_type_registration import default_serialization_registry
    from tiled.server import SimpleTiledServer

    # Without this, `run.documents()` is refused.
    default_serialization_registry.register("BlueskyRun", "application/json-seq", json_seq_exporter)
    with SimpleTiledServer(store, readable_storage=[store, *linked_folders(stacks_in(store))]) as embedded:
        client = _open(embedded.uri, trust_env=False)  # a proxy cannot reach loopback
        try:
            yield client
        finally:
            client.context.close()


def connect(server: Any) -> Any:
    """A client, given one or a server's address."""
    if not isinstance(server, str):
        if not hasattr(server, "create_container"):
            raise ValueError("tiled must be True, False, a Tiled server's address or a Tiled client")
        return server
    try:
        return _open(server)
    except Exception as error:  # its text may hold the address, and the address a key
        raise ConnectionError(f"cannot use Tiled at {address(server)}: {type(error).__name__}") from None


def _open(uri: str, **options: Any) -> Any:
    """The key travels in a header, since addresses end up in logs."""
    from tiled.client import from_uri

    base, _, query = uri.partition("?")
    return from_uri(base, api_key=parse_qs(query).get("api_key", [None])[0], **options)


def address(server: Any) -> str:
    """A server's address without any key or password, fit to be shown and stored."""
    parts = urlparse(server if isinstance(server, str) else server.uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def store(client: Any, run: TidyRun) -> None:
    """Write a run once: one that is whole is left alone, and half of one is replaced."""
    from bluesky_tiled_plugins import TiledWriter

    if run.uid in client:
        if client[run.uid].metadata.get("stop"):
            return
        client.delete_contents(run.uid, recursive=True, external_only=False)
    writer = TiledWriter(client, batch_size=min(200, BATCH_BYTES // (run.event_bytes + 1) + 1))
    for name, doc in run:
        writer(name, doc)
