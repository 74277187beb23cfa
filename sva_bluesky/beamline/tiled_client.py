"""A client of a Tiled server. Its key is never shown or stored."""

from http import HTTPStatus
from inspect import signature
from typing import Any
from urllib.parse import parse_qs, urlparse

from ..errors import UserError
from ..internals import tiled_http

ANSWER_S = 20.0


def connect(server: Any) -> Any:
    """A client, given one or a server's address."""
    if not isinstance(server, str):
        if not hasattr(server, "create_container"):
            raise UserError("tiled must be True, False, a Tiled server's address or a Tiled client")
        return server
    try:
        # Tiled's client would try again for 45 s.
        tiled_http().head(address(server), timeout=ANSWER_S, trust_env=_knows_proxies())
        return open_client(server)
    except Exception as error:  # its text may hold the address, and the address a key
        raise ConnectionError(f"cannot use Tiled at {address(server)}: {describe(error)}") from None


def open_client(uri: str, direct: bool = False) -> Any:
    """The key travels in a header, since addresses end up in logs. `direct` goes past any HTTP proxy."""
    from tiled.client import from_uri

    base, _, query = uri.partition("?")
    options = {"trust_env": False} if direct and _knows_proxies() else {}
    return from_uri(base, api_key=parse_qs(query).get("api_key", [None])[0], **options)


def _knows_proxies() -> bool:
    """Earlier releases of Tiled's client never use the proxy that the environment names."""
    from tiled.client import from_uri

    return "trust_env" in signature(from_uri).parameters


def address(server: Any) -> str:
    """A server's address without any key or password, fit to be shown and stored."""
    if server is None:
        return "embedded"
    parts = urlparse(server if isinstance(server, str) else server.uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def status_of(error: Exception) -> HTTPStatus | None:
    """The server's answer, if the error is one."""
    if isinstance(error, tiled_http().HTTPStatusError) and error.response.status_code in set(HTTPStatus):
        return HTTPStatus(error.response.status_code)
    return None


def describe(error: Exception) -> str:
    """An error of Tiled's client, without its text, which may hold a key."""
    if isinstance(error, UserError):
        return str(error)
    status = status_of(error)
    return f"{status} {status.phrase}" if status else type(error).__name__


def is_mongodb(client: Any) -> bool:
    """Whether databroker keeps this catalog in MongoDB. The layout for SQL has version 3."""
    return any(s.name == "CatalogOfBlueskyRuns" and s.version == "1" for s in client.specs)
