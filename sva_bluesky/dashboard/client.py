"""Follow and steer a running campaign from Python, through the dashboard's API."""

import json
import time
import uuid
from collections.abc import Mapping, Sequence
from http.client import HTTPException
from os import PathLike
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import ProxyHandler, Request, build_opener

from ..beamline.proposal import Verdict
from ..errors import UserError
from ..states import QueueMode
from .address import Address

TIMEOUT_S = 120  # a command waits for the agent to finish a fit
WAITS_S = (0.2, 1, 3)  # before a command whose reply was lost is sent again


def connect(where: str | PathLike[str], author: str = "person") -> "Client":
    """The agent that runs in a folder, or at an address with its token. `author` signs the commands."""
    if str(where).startswith(("http://", "https://")):
        client = Client(str(where), author)
    elif (address := Address.of(Path(where).expanduser().resolve())) and address.live:
        client = Client(address.url, author)
    else:
        raise ConnectionError(f"no agent of yours is running in {where}")
    client.status()
    return client


class Client:
    """Each command returns the adjudicator's `Verdict`. A malformed one raises UserError."""

    def __init__(self, url: str, author: str = "person") -> None:
        self.url, self.author = url, author
        try:
            parts = urlsplit(url)
        except ValueError as error:
            raise UserError(f"that is not a dashboard's address: {error}") from None
        self._root = f"{parts.scheme}://{parts.netloc}"
        self._token = parse_qs(parts.query).get("token", [""])[0]
        self._opener = build_opener(ProxyHandler({}))  # the token is no proxy's business

    def __repr__(self) -> str:
        return f"<the agent at {self._root}>"

    def status(self) -> dict[str, Any]:
        """The state, the mode, the positions and the budget. On the fly, `rate` is the rate per second."""
        return self._call("status")

    def about(self) -> dict[str, Any]:
        """The title and the axes."""
        return self._call("about")

    def log(self, last: int = 100) -> dict[str, Any]:
        """All measurements, the `open` suggestions, and the last decisions and commands (`orders`)."""
        return self._call(f"log?last={last:d}")

    def answer(self) -> list[str]:
        """What has been found so far, in words. It waits until the answer includes every point."""
        return self._call("view")["answer"]

    def suggest(
        self,
        positions: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        author: str | None = None,
        replace: bool = False,
        **options: Any,
    ) -> Verdict:
        """Suggest one position, or a list of them. "Measure here" does the same, with priority 1.

        The options are `reason`, `priority`, `repeat`, `insist`, `expires_in_s`, `mode` and `key`.
        """
        several = [positions] if isinstance(positions, Mapping) else positions
        points = [{"position": position, **options} for position in several]
        return self._send("suggest", points=points, replace=replace, author=author or self.author)

    def pause(self) -> Verdict:
        """Finish the present point, and then wait."""
        return self.set_mode(QueueMode.PAUSED)

    def resume(self) -> Verdict:
        """End the pause, and return to the mode from before it."""
        return self._send("resume")

    def set_mode(self, mode: str, keep_pause: bool = False) -> Verdict:
        """Set "auto", "review" or "paused". With `keep_pause`, the mode starts only after the pause."""
        return self._send("mode", mode=mode, keep_pause=keep_pause)

    def approve(self, id: int) -> Verdict:
        """Approve a point that waits. The ids are in `log()["open"]`."""
        return self._send("review", id=id, approve=True)

    def reject(self, id: int) -> Verdict:
        """Reject a point that waits."""
        return self._send("review", id=id, approve=False)

    def narrow(self, ranges: Mapping[str, tuple[float, float]]) -> Verdict:
        """Measure only within {axis: (low, high)}. `{}` gives the whole range back."""
        return self._send("narrow", ranges=ranges)

    def exclude(self, row: int, excluded: bool = True) -> Verdict:
        """Leave out the point with the number `row`. With `excluded=False`, use it again."""
        return self._send("exclude", row=row, excluded=excluded)

    def extend(self, num: int | None = None, budget_s: float | None = None) -> Verdict:
        """Set a new total of points or of seconds."""
        return self._send("extend", num=num, budget_s=budget_s)

    def _send(self, kind: str, **fields: Any) -> Verdict:
        """Every try has the same id, so the agent carries the command out only once."""
        command = {"kind": kind, "author": self.author, "request_id": uuid.uuid4().hex, **fields}
        for tries, wait_s in enumerate((0, *WAITS_S)):
            time.sleep(wait_s)
            try:
                return Verdict(**self._call("orders", command))
            except ConnectionError as error:
                if not tries and isinstance(error, ConnectionRefusedError):  # so nothing was sent
                    raise
                lost = error
        raise ConnectionError(f"{lost}. The command may have been carried out: look at the log")

    def _call(self, path: str, body: Any = None) -> Any:
        data = None if body is None else json.dumps(body, default=lambda array: array.tolist()).encode()
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            request = Request(f"{self._root}/api/{path}", data, headers)
            with self._opener.open(request, timeout=TIMEOUT_S) as reply:
                return json.load(reply)
        except HTTPError as error:
            with error:
                is_json = error.headers.get_content_type() == "application/json"
                raise UserError(json.load(error).get("detail") if is_json else str(error)) from None
        except (OSError, HTTPException, ValueError) as error:  # also a reply that is not HTTP, or not JSON
            cause = getattr(error, "reason", error)
            kind = ConnectionRefusedError if isinstance(cause, ConnectionRefusedError) else ConnectionError
            raise kind(f"no agent answers at {self._root}: {cause}") from None
