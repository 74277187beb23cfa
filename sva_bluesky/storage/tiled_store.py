"""Tiled: a server of the user's, or one embedded in a folder."""

import logging
import os
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ..beamline.tiled_client import connect, describe, is_mongodb, open_client, status_of
from ..errors import UserError
from ..internals import serving_tiled
from . import stacks
from .tidy import TidyRun

log = logging.getLogger(__name__)
STORE = stacks.FOLDER.parts[0]
WRITTEN = (".lock", "journal.sqlite*", STORE, f"{STORE}/**/*")  # what opening the store may change
BATCH_BYTES = 50_000_000
DENIED = (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
TRIAL = "sva-check"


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
        client = open_client(f"{address}?api_key={api_key}", direct=True)  # a proxy cannot reach loopback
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


def store(client: Any, run: TidyRun) -> bool:
    """Whether the run is there now. A whole one is left alone, and half of one is completed or replaced."""
    from bluesky_tiled_plugins import TiledWriter

    known = run.uid in client
    if known and client[run.uid].metadata.get("stop"):
        return True
    if is_mongodb(client):
        # A frame would not fit in an event, so the references stay. It ignores a document that it has.
        for name, doc in run.original():
            client.post_document(name, doc)
        return True
    delete = partial(client.delete_contents, run.uid, recursive=True, external_only=False)
    if known and _refusal(delete, DENIED):
        log.warning("Tiled holds half of run %s, and the key may not delete it. Have it deleted", run.uid)
        return False
    batch = min(200, BATCH_BYTES // (run.event_bytes + 1) + 1)
    writer = TiledWriter(client, batch_size=batch, max_array_size=run.table_limit)
    for name, doc in run:
        writer(name, doc)
    return True


def check_writable(client: Any) -> None:
    """UserError if `store` would be refused. It writes nothing, and so needs no right to delete.

    Tiled checks the key and its storage before it looks at a request, so the requests are wrong on purpose.
    """
    from tiled.client.utils import handle_error
    from tiled.structures.array import ArrayStructure
    from tiled.structures.core import Spec, StructureFamily
    from tiled.structures.data_source import DataSource

    def create() -> None:  # an array, with a spec that is only for containers
        source = DataSource(StructureFamily.array, ArrayStructure.from_array(np.zeros(1)))
        client.new(StructureFamily.array, [source], key=TRIAL, specs=[Spec("composite")])

    def fill() -> None:
        link = client.item["links"]["self"].replace("/metadata", "/array/full", 1)
        handle_error(client.context.http_client.put(f"{link.rstrip('/')}/{TRIAL}", content=b""))

    try:
        if is_mongodb(client):
            _refusal(lambda: client.post_document("start", {}), [HTTPStatus.BAD_REQUEST])
        else:
            _refusal(create, [HTTPStatus.BAD_REQUEST])
            _refusal(fill, [HTTPStatus.NOT_FOUND])
    except Exception as error:
        advice = ". The key needs the scopes create:node, write:metadata and write:data"
        raise UserError(
            f"it refuses a write: {describe(error)}{advice * (status_of(error) in DENIED)}"
        ) from None


def _refusal(request: Callable[[], Any], expected: Container[HTTPStatus | None]) -> bool:
    """Whether the request got one of these answers. Any other error is raised."""
    try:
        request()
    except Exception as error:
        if status_of(error) in expected:
            return True
        raise
    return False
