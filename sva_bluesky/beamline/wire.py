"""Documents as bytes: msgpack, with arrays in msgpack-numpy's form, as bluesky-kafka sends them."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgpack
import numpy as np
from event_model import unpack_event_page

from ..errors import UserError

MAX_BYTES = 256_000_000  # of one message
Pair = tuple[str, dict[str, Any]]
NUMBER, LIST = (int, float), (list, np.ndarray)
REQUIRED: dict[str, dict[str, Any]] = {
    "start": {"uid": str, "time": NUMBER},
    "descriptor": {"uid": str, "run_start": str, "data_keys": dict, "name": (str, type(None))},
    "event": {"uid": str, "descriptor": str, "seq_num": int, "time": NUMBER, "data": dict},
    "event_page": {"uid": LIST, "descriptor": str, "seq_num": LIST, "time": LIST, "data": dict},
    "stop": {"run_start": str, "time": NUMBER, "num_events": (dict, type(None))},
}


def pack(message: Any) -> bytes:
    """Also a `serializer` for bluesky's ZMQ `Publisher`."""
    return msgpack.packb(message, default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
        layout = {b"type": value.dtype.str, b"kind": b"", b"shape": value.shape}
        return {b"nd": True, **layout, b"data": value.tobytes()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    return dict(value) if isinstance(value, Mapping) else str(value)


def unpack(body: bytes) -> Any:
    return msgpack.unpackb(body, object_hook=_array, strict_map_key=False)


def _array(found: dict[Any, Any]) -> Any:
    """msgpack-numpy's own decoder would unpickle an array of objects."""
    if b"nd" not in found:
        return found
    if found.get(b"kind") == b"O":
        raise UserError("it holds an array of pickled objects")
    kind = found[b"type"]
    values = np.frombuffer(found[b"data"], kind if isinstance(kind, str) else list(map(tuple, kind)))
    return values.reshape(found[b"shape"]) if found[b"nd"] else values[0].item()


def checked(name: Any, doc: Any) -> Pair:
    """The pair, if it has the outline of a document. A full validation would take a millisecond."""
    if not isinstance(name, str) or not isinstance(doc, dict):
        raise UserError("it is not a name and a document")
    for key, kind in REQUIRED.get(name, {}).items():
        value = doc.get(key)
        if not isinstance(value, kind) or (isinstance(value, int | float) and not abs(value) < 2**63):
            raise UserError(f"its {name} document has no proper {key}")
    return name, doc


def events_in(name: str, doc: Any) -> Iterable[Any]:
    """The events that a document holds. A publisher behind a RunRouter, as nslsii's is, sends only pages."""
    return unpack_event_page(doc) if name == "event_page" else [doc] * (name == "event")
