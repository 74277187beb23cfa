"""A client of a Tiled server. Its key is never shown or stored."""

from typing import Any
from urllib.parse import parse_qs, urlparse

from ..errors import UserError

ANSWER_S = 20.0


def connect(server: Any) -> Any:
    """A client, given one or a server's address."""
    if not isinstance(server, str):
        if not hasattr(server, "create_container"):
            raise UserError("tiled must be True, False, a Tiled server's address or a Tiled client")
        return server
    import httpx2

    try:
        httpx2.head(address(server), timeout=ANSWER_S)  # Tiled's client would try again for 45 s
        return open_client(server)
    except Exception as error:  # its text may hold the address, and the address a key
        raise ConnectionError(f"cannot use Tiled at {address(server)}: {type(error).__name__}") from None


def open_client(uri: str, **options: Any) -> Any:
    """The key travels in a header, since addresses end up in logs."""
    from tiled.client import from_uri

    base, _, query = uri.partition("?")
    return from_uri(base, api_key=parse_qs(query).get("api_key", [None])[0], **options)


def address(server: Any) -> str:
    """A server's address without any key or password, fit to be shown and stored."""
    if server is None:
        return "embedded"
    parts = urlparse(server if isinstance(server, str) else server.uri)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
