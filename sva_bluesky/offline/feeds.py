"""Where documents come from: a catalog of runs, a file, or a live stream."""

import gzip
import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from ..beamline import past, tiled_client
from ..beamline.credentials import kafka_options
from ..beamline.sources import KafkaSource, Source, ZmqSource
from ..config.analysis import ReadConfig
from ..errors import UserError
from ..extras import require
from ..internals import tiled_http
from ..storage import tiled_store
from ..storage.folder import SETTINGS, Folder

Pair = tuple[str, dict[str, Any]]
Feed = Callable[[bool], Iterable[Pair]]  # what is new since the last call, given whether more is expected
ASK_EVERY_S = 5  # of a catalog that is being watched


def open_feed(given: Any, uids: Sequence[str], options: ReadConfig, stack: ExitStack) -> Feed:
    if isinstance(given, str) and given.startswith(("tcp://", "kafka://")):
        source = stack.enter_context(closing(_listen(given, options)))
        return lambda _: (pair for pairs in iter(source.poll, []) for pair in pairs)
    if isinstance(given, Path) and not given.is_dir():
        pairs = _in_file(given)
        return lambda _: pairs
    return Catalog(past.catalog(_client(given, stack)), uids, options)


def _listen(address: str, options: ReadConfig) -> Source:
    if "@" in address:
        raise UserError("an address must hold no password, since others can see it. Use --kafka-file")
    if address.startswith("tcp://"):
        return ZmqSource(address, "", options.trust_pickle, options.server_key, options.secret_key)
    servers, _, topics = address.removeprefix("kafka://").partition("/")
    if not topics:
        raise UserError(f"{address} names no topic: write kafka://HOST:PORT/TOPIC")
    if not (servers or options.kafka_file):
        raise UserError(f"{address} names no broker: write kafka://HOST:PORT/TOPIC, or give --kafka-file")
    return KafkaSource(servers, topics.split(","), kafka_options(options.kafka_file))


def home_of(path: Path) -> Path | None:
    """The campaign's folder that this is, or whose store it is."""
    return next((p for p in (path.resolve(), path.resolve().parent) if (p / SETTINGS).exists()), None)


def _client(given: Any, stack: ExitStack) -> Any:
    if isinstance(given, Path):
        if home := home_of(given):
            return stack.enter_context(stack.enter_context(closing(Folder(home))).tiled())
        if given.resolve().name != tiled_store.STORE:
            raise UserError(f"{given} is the store of a Tiled server: start that, and give its address")
        return stack.enter_context(tiled_store.client_of(given.resolve().parent))
    if isinstance(given, str) and given.startswith("databroker:"):
        catalogs, name = require("databroker", "databroker").catalog, given.removeprefix("databroker:")
        if name not in list(catalogs):
            raise UserError(f"databroker has no catalog {name!r}, only {', '.join(catalogs) or 'none'}")
        try:
            return catalogs[name]
        except Exception as error:  # of the database, the server or the profile's own text
            why = tiled_client.describe(error)
            raise ConnectionError(f"cannot open databroker's catalog {name!r}: {why}") from None
    if not any(hasattr(type(given), sign) for sign in ("startswith", "search", "v2")):
        raise UserError(f"an input is a path, an address, or a Tiled or databroker object, not {given!r:.60}")
    return given


class Catalog:
    """A run without a stop document is replayed each time, since it may have grown."""

    def __init__(self, client: Any, uids: Sequence[str], options: ReadConfig) -> None:
        self._client, self._uids, self._query = client, uids, options.query
        self._stopped: set[str] = set()
        self._due = 0.0

    def __call__(self, filling: bool) -> Iterator[Pair]:
        if filling and time.monotonic() < self._due:
            return
        try:
            for name, doc in self._documents():
                if name == "stop":
                    self._stopped.add(doc["run_start"])
                yield name, doc
        except tiled_http().HTTPError as error:
            where = tiled_client.address(self._client)
            raise ConnectionError(
                f"reading Tiled at {where} failed: {tiled_client.describe(error)}"
            ) from None
        self._due = time.monotonic() + ASK_EVERY_S

    def _documents(self) -> Iterator[Pair]:
        if "start" in self._client.metadata:  # one run
            return past.documents_of(self._client)
        uids = self._uids or past.find(self._client, self._query)
        return past.replay(self._client, [uid for uid in uids if uid not in self._stopped])


def _in_file(path: Path) -> Iterator[Pair]:
    """[name, document] pairs: one to a line, or a JSON list of them, or a mapping of such lists."""
    by_line, number = ".jsonl" in path.name.lower(), 1
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            for number, text in enumerate(file if by_line else [file.read()], 1):  # noqa: B007
                whole = [json.loads(text)] * by_line or json.loads(text) if text.strip() else []
                runs = whole.values() if isinstance(whole, dict) else [whole]
                yield from [(str(name), dict(doc)) for run in runs for name, doc in run]
        except json.JSONDecodeError as error:
            raise UserError(f"{path}: line {number - 1 + error.lineno}: {error.msg}") from None
        except (UnicodeError, EOFError, zlib.error) as error:
            raise UserError(f"{path} is damaged, or is not UTF-8 text: {error}") from None
        except (TypeError, ValueError, RecursionError):
            raise UserError(f"{path}: line {number}: expected [name, document] pairs") from None
