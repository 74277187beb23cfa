"""Tiled: a server of the user's, or one embedded in a folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from ..beamline.tiled_client import connect, open_client
from . import stacks
from .tidy import TidyRun

STORE = stacks.FOLDER.parts[0]
BATCH_BYTES = 50_000_000


@contextmanager
def client_of(folder: Path, server: Any = None, **options: Any) -> Iterator[Any]:
    """A client of `server`. Without one, the folder's store is served on loopback while the block lasts.

    `options` are SimpleTiledServer's.
    """
    if server is not None:
        yield connect(server)
        return
    from bluesky_tiled_plugins.exporters import json_seq_exporter
    from tiled.media_type_registration import default_serialization_registry
    from tiled.server import SimpleTiledServer

    # Without this, `run.documents()` is refused.
    default_serialization_registry.register("BlueskyRun", "application/json-seq", json_seq_exporter)
    _follow_move(store := folder / STORE)
    readable = [store, *stacks.linked_folders(folder / stacks.FOLDER)]
    with SimpleTiledServer(store, readable_storage=readable, **options) as embedded:
        client = open_client(embedded.uri, trust_env=False)  # a proxy cannot reach loopback
        try:
            yield client
        finally:
            client.context.close()


def _follow_move(store: Path) -> None:
    """Tiled's catalogue holds absolute paths, which go stale when the folder is moved or copied."""
    store.mkdir(exist_ok=True)
    home = store / "home.txt"
    if home.exists() and (was := home.read_text(encoding="utf-8")) != str(store):
        with closing(sqlite3.connect(store / "catalog.db")) as catalog, catalog:
            catalog.execute("UPDATE assets SET data_uri = replace(data_uri, ?, ?)", (f"{was}/", f"{store}/"))
    home.write_text(str(store), encoding="utf-8")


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
