"""Tells the user, by a POST of JSON, when a campaign halts or ends."""

import html
import json
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from ..states import State

if TYPE_CHECKING:
    from ..agent.handle import AgentHandle

log = logging.getLogger(__name__)
WAITS_S = (0, 1, 3)  # before each try
TIMEOUT_S = 5


@contextmanager
def announcing(handle: "AgentHandle", url: str | None) -> Iterator[None]:
    if url is None:
        yield
        return
    leaving = threading.Event()

    def run() -> None:
        told = last = False
        while not last:
            last = leaving.wait(0.5)
            over = last or handle.state.is_over  # a whole status would read the devices
            if over and not told:
                _post(url, _message(handle))
            told = over

    thread = threading.Thread(target=run, name="sva-webhook", daemon=True)
    thread.start()
    try:
        yield
    finally:
        leaving.set()
        thread.join()


def _message(handle: "AgentHandle") -> dict[str, Any]:
    status = handle.status()
    state, why = (status.state, status.detail) if status.state.is_over else (State.HALTED, "interrupted")
    text = f"The campaign in {handle.folder} has {state} after {status.points} points: {why}"
    facts = {"state": state, "reason": why, "points": status.points, "folder": str(handle.folder)}
    return {"text": html.escape(text, quote=False), **facts}  # as Slack wants its text


def _post(url: str, message: dict[str, Any]) -> None:
    from http.client import HTTPException
    from urllib.request import Request, urlopen

    for wait_s in WAITS_S:
        time.sleep(wait_s)
        try:
            request = Request(url, json.dumps(message).encode(), {"Content-Type": "application/json"})
            with urlopen(request, timeout=TIMEOUT_S):
                return
        except (OSError, HTTPException, ValueError) as error:
            problem = f"{type(error).__name__} {getattr(error, 'code', '')}".strip()
    log.warning("The webhook was not told that the campaign has %s: %s", message["state"], problem)
