"""Who may use the dashboard: the holder of its token, from its own page or from a program."""

import ipaddress
import secrets
import socket

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

MAX_BYTES = 1_000_000  # in one request; only the latest releases of FastAPI can enforce a limit
NO_TOKEN = "the token in the address is missing, incomplete or out of date"
CLOSED_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>No access · sva</title>
<body style="font: 17px/1.5 system-ui, sans-serif; max-width: 36em; margin: 15vh auto; padding: 1em">
<h1>This address does not open the dashboard</h1>
<p>{}.</p>
<p>The agent printed the whole address when it started. The address ends with <code>?token=</code> and a long
code. To see it again, run <code>sva status</code> with the campaign's folder, on the agent's machine.</p>
"""


class Guard:
    """There is no cookie, which the browser would also send to every other port of the machine."""

    def __init__(self, app: ASGIApp, host: str, token: str) -> None:
        self._app, self._token = app, token.encode()
        self._names = {"localhost", host.lower()}
        self._public = host != "localhost" and not ((ip := _ip(host)) and ip.is_loopback)
        if self._public:
            self._names |= {socket.gethostname().lower(), socket.getfqdn().lower()}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(request := HTTPConnection(scope))
        app = _closed(request, refusal) if refusal else _too_long(request) or self._app
        await app(scope, receive, send)

    def _refusal(self, request: HTTPConnection) -> str | None:
        headers = request.headers
        host = headers.get("host", "").lower()
        name = (host if host.endswith("]") else host.rsplit(":", 1)[0]).strip("[]")
        # A stranger's name that leads here is DNS rebinding. Any port will do, for an ssh tunnel.
        if name not in self._names and not ((ip := _ip(name)) and (self._public or ip.is_loopback)):
            return "the dashboard does not answer to that host name"
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return "requests from other origins are refused"
        token = headers.get("authorization", "").rpartition(" ")[2] or request.query_params.get("token", "")
        if not secrets.compare_digest(token.encode(), self._token):
            return NO_TOKEN
        return None


def _closed(request: HTTPConnection, refusal: str) -> Response:
    """A page for a person, and JSON for a program."""
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(CLOSED_PAGE.format(refusal.capitalize()), 403)
    return JSONResponse({"detail": refusal}, 403)


def _too_long(request: HTTPConnection) -> Response | None:
    if "transfer-encoding" in request.headers:
        return JSONResponse({"detail": "a request must give its Content-Length"}, 411)
    if int(request.headers.get("content-length", 0)) > MAX_BYTES:
        return JSONResponse({"detail": f"a request may hold at most {MAX_BYTES} bytes"}, 413)
    return None


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None
