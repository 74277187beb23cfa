"""Tiled: a server of the user's, or one embedded in a folder."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ..beamline.tiled_client import connect, open_client
from ..internals import serving_tiled
from . import stacks
from .tidy import TidyRun

STORE = stacks.FOLDER.parts[0]
WRITTEN = (".lock", "journal.sqlite*", STORE, f"{STORE}/**/*")  # what opening the store may change
BATCH_BYTES = 50_000_000


def _fits_a_uri(path: Path) -> bool:
    """Tiled makes URIs of paths without quoting them."""
    return not set(str(path)) & set("#?")


@contextmanager
def writable(folder: Path) -> Iterator[Path]:
    """The folder or, if Tiled could not write to it or name it, a temporary copy without the frames."""
    linked = {*(folder / stacks.FOLDER).glob("*")}
    copied = {path for pattern in WRITTEN for path in folder.glob(pattern)} - linked
    if not folder.is_dir() or (_fits_a_uri(folder) and all(os.access(p, os.W_OK) for p in (folder, *copied))):
        yield folder
        return
    with TemporaryDirectory(prefix="sva-") as temporary:
        for path in sorted({*folder.iterdir(), *copied, *linked}):
            copy = Path(temporary, path.relative_to(folder))
            if path not in copied:
                copy.symlink_to(path)
            elif path.is_dir():
                copy.mkdir()
            else:
                shutil.copyfile(path, copy)
        yield Path(temporary).resolve()


@contextmanager
def client_of(folder: Path, server: Any = None, port: int = 0, api_key: str | None = None) -> Iterator[Any]:
    """A client of `server`. Without one, the folder's store is served on loopback while the block lasts."""
    if server is not None:
        yield connect(server)
        return
    from bluesky_tiled_plugins.exporters import json_seq_exporter
    from tiled.catalog import from_uri
    from tiled.config import Authentication
    from tiled.media_type_registration import default_serialization_registry
    from tiled.server.app import build_app

    # Without this, `run.documents()` is refused.
    default_serialization_registry.register("BlueskyRun", "application/json-seq", json_seq_exporter)
    with ExitStack() as opened:
        folder = opened.enter_context(writable(folder.resolve()))
        _follow_move(store := folder / STORE)
        # SQLAlchemy would take a % in the catalogue's path for an escape, as it does in SimpleTiledServer.
        (alias := Path(opened.enter_context(TemporaryDirectory(prefix="sva-")), STORE)).symlink_to(store)
        linked = stacks.linked_folders(folder / stacks.FOLDER)
        catalog = from_uri(
            alias / "catalog.db",
            writable_storage=[store / "data", f"duckdb:///{store / 'storage.duckdb'}"],
            readable_storage=[store, *(next(filter(_fits_a_uri, [path, *path.parents])) for path in linked)],
            init_if_not_exists=True,
        )
        api_key = api_key or secrets.token_hex(16)
        app = build_app(catalog, authentication=Authentication(single_user_api_key=api_key))
        address = opened.enter_context(serving_tiled(app, port, store))
        client = open_client(f"{address}?api_key={api_key}", trust_env=False)  # a proxy cannot reach loopback
        opened.callback(client.context.close)
        yield client


def _follow_move(store: Path) -> None:
    """Tiled's catalogue holds absolute paths, which go stale when the folder is moved or copied."""
    (store / "data").mkdir(parents=True, exist_ok=True)
    home, catalog = store / "home.txt", store / "catalog.db"
    if home.exists() and catalog.exists() and (was := home.read_text(encoding="utf-8")) != str(store):
        with closing(sqlite3.connect(catalog)) as db, db:
            db.execute("UPDATE assets SET data_uri = replace(data_uri, ?, ?)", (f"{was}/", f"{store}/"))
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
