"""Serves the dashboard from a thread. Until someone calls, it costs a socket and loads nothing."""

import logging
import secrets
import select
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UserError
from .address import Address
from .webhook import announcing

if TYPE_CHECKING:
    from ..agent.handle import AgentHandle
    from .scene import SceneCache

log = logging.getLogger(__name__)
LOOPBACK = "127.0.0.1"


@contextmanager
def serving(
    handle: "AgentHandle", host: str = LOOPBACK, port: int = 0, webhook: str | None = None
) -> Iterator[str]:
    """Yields the address, with its token. A folder keeps both, so that open pages find a restarted agent."""
    folder = handle.folder.resolve()
    earlier = Address.of(folder)
    with ExitStack() as stack:
        listener = stack.enter_context(_listen(host, port, earlier.port if earlier else 0))
        address = _address(listener, host, str(folder))
        if earlier and (earlier.host, earlier.port) == (address.host, address.port):
            address = earlier
        replace(address, live=True).leave()
        stack.callback(_sign_off, address)
        load = partial(_scenes, handle.folder, handle)
        stack.enter_context(_answering(listener, host, address.token, load))
        stack.enter_context(announcing(handle, webhook))
        yield address.url


@contextmanager
def showing(folder: Path, host: str = LOOPBACK, port: int = 0) -> Iterator[str]:
    """The same for a finished folder, in which it writes nothing."""
    scenes = _scenes(folder)
    scenes.latest()  # now, so that a broken folder is reported to the caller, and the page opens at once
    with _listen(host, port) as listener:
        address = _address(listener, host, str(folder))
        with _answering(listener, host, address.token, lambda: scenes):
            yield address.url


def _scenes(folder: Path, handle: "AgentHandle | None" = None) -> "SceneCache":
    from .scene import SceneCache

    return SceneCache(folder, handle)


def _sign_off(address: Address) -> None:
    with suppress(OSError):  # a full disk must not hide why the campaign ended
        replace(address, live=False).leave()


def _listen(host: str, port: int, preferred: int = 0) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    if not host:  # which would mean every interface
        raise UserError(f"the dashboard's host is empty: give an address, such as {LOOPBACK}")
    if preferred and not port:
        with suppress(OSError):
            return socket.create_server((host, preferred), family=family)
    try:
        return socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise UserError(f"the dashboard cannot listen on {host}, port {port}: {error}") from None


def _address(listener: socket.socket, host: str, folder: str) -> Address:
    name = socket.gethostname() if host in ("0.0.0.0", "::") else host
    return Address(name, listener.getsockname()[1], secrets.token_hex(24), folder)


@contextmanager
def _answering(
    listener: socket.socket, host: str, token: str, load: Callable[[], "SceneCache"]
) -> Iterator[None]:
    over = threading.Event()

    def run() -> None:
        while not select.select([listener], [], [], 0.05)[0]:
            if over.is_set():
                return
        try:
            from .web import serve

            with closing(load()) as scenes:
                serve(listener, host, token, scenes, over)
        except Exception:  # the campaign goes on without it
            log.exception("The dashboard failed")
            listener.close()

    thread = threading.Thread(target=run, name="sva-dashboard", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(30)  # longer than it lingers for open pages
