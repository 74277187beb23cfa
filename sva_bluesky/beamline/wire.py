"""Documents as bytes: msgpack, with arrays in msgpack-numpy's form, as bluesky-kafka sends them."""

from collections.abc import Mapping
from typing import Any

import msgpack
import numpy as np
from event_model import DocumentNames, schemas

MOST_BYTES = 256_000_000  # of one message
Pair = tuple[str, dict[str, Any]]
REQUIRED = {name.value: schemas[name].get("required", ()) for name in DocumentNames}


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
        raise ValueError("it holds an array of pickled objects")
    kind = found[b"type"]
    values = np.frombuffer(found[b"data"], kind if isinstance(kind, str) else list(map(tuple, kind)))
    return values.reshape(found[b"shape"]) if found[b"nd"] else values[0].item()


def checked(name: Any, doc: Any) -> Pair:
    """The pair, if it has the outline of a document. A full validation would take a millisecond."""
    if not isinstance(name, str) or not isinstance(doc, dict):
        raise ValueError("it is not a name and a document")
    if missing := [key for key in REQUIRED.get(name, ()) if key not in doc]:
        raise ValueError(f"its {name} document has no {missing[0]}")
    return name, doc
