"""The runs of a campaign with `per_step`: the step's own, or else the campaign's."""

from collections.abc import Hashable, Mapping
from typing import Any

import bluesky.plan_stubs as bps
from bluesky import Msg
from bluesky.utils import MsgGenerator

from ...runs.keys import DARK_RUN
from ..shutter import Shutter

# Of the campaign's metadata, what would be untrue of a run that is for one point.
OF_ALL_POINTS = ("num_points", "num_intervals", "hints")
OF_THE_PLAN = ("plan_name", "plan_args", "detectors", "motors", *OF_ALL_POINTS)


class StepRuns:
    """The campaign's run opens only once a step needs one. With `one_each`, it ends with each point."""

    def __init__(self, shutter: Shutter | None, one_each: bool) -> None:
        self._shutter, self._one_each = shutter, one_each
        self.md: dict[str, Any] = {}  # the campaign's
        self.point: dict[str, Any] = {}  # what a start document says of the point being measured
        self.latest: str | None = None  # the uid of the latest run
        self.own: dict[Hashable, Mapping[str, Any]] = {}  # the metadata of the step's open runs, by run key
        self._is_open = self._made_own = False

    def is_open(self, key: Hashable) -> bool:
        return key in self.own or (key is None and self._is_open)

    def is_dark(self, key: Hashable) -> bool:
        return bool(self.own.get(key, {}).get("dark_frame"))

    def need(self, msg: Msg) -> MsgGenerator[None]:
        """A run for this message. A step that makes runs of its own may trigger a device between them."""
        if msg.run is None and not self.is_open(None) and not (self._made_own and msg.command == "trigger"):
            md = self._for_point({}, OF_ALL_POINTS) if self._one_each else self.md
            yield from self._open(Msg("open_run", **md))
            self._is_open = True

    def open_own(self, msg: Msg) -> MsgGenerator[str]:
        if msg.run is None:
            self._made_own = True
            yield from self.close("success", None)
        md = self._for_point(msg.kwargs, OF_THE_PLAN)
        uid = yield from self._open(msg._replace(kwargs=md))
        self.own[msg.run] = md
        return uid

    def _for_point(self, own: Mapping[str, Any], left_out: tuple[str, ...]) -> dict[str, Any]:
        shared = {key: value for key, value in self.md.items() if key not in left_out}
        dark = self._shutter and self._shutter.dark_run(self.point["mode"])
        named = {DARK_RUN: dark} if dark and not own.get("dark_frame") else {}
        return {**named, **own, **shared, "sva": self.md.get("sva", {}) | self.point}

    def _open(self, msg: Msg) -> MsgGenerator[str]:
        self.latest = uid = yield msg
        if self._shutter:
            self._shutter.run = uid
        return uid

    def close_own(self, msg: Msg) -> MsgGenerator[str]:
        uid = yield msg
        self.own.pop(msg.run, None)
        return uid

    def end_point(self, status: str, reason: str | None) -> MsgGenerator[None]:
        for key in reversed(list(self.own)):
            yield from self.close_own(Msg("close_run", exit_status=status, reason=reason, run=key))
        if self._one_each:
            yield from self.close(status, reason)

    def close(self, status: str, reason: str | None) -> MsgGenerator[None]:
        """The campaign's run, if that is open."""
        if self._is_open:
            self._is_open = False
            yield from bps.close_run(status, reason)
