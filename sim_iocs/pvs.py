"""What the IOCs share: a table of PVs with hooks, the beamline's clock, and a log."""

import asyncio
import json
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any

import numpy as np
from caproto import (
    AccessRights,
    ChannelByte,
    ChannelChar,
    ChannelData,
    ChannelDouble,
    ChannelEnum,
    ChannelInteger,
    ChannelString,
)

OnWrite = Callable[[Any], Awaitable[None]]
MAX_SLOW_S = 60.0
AUDIT = logging.getLogger("sim_iocs.audit")


def audit(what: str, **facts: Any) -> None:
    """Log what the hardware was told or did, so that a client's own account can be checked."""
    AUDIT.info(json.dumps({"time": time.time(), "what": what, **facts}))


class Clock:
    """Beamline seconds since start-up."""

    def __init__(self, speedup: float) -> None:
        self.speedup = speedup
        self._reading, self._since = 0.0, time.monotonic()
        self._slow = 0.0, 0.0  # the real seconds after `_since` between which it keeps to real time

    def now(self) -> float:
        passed_s = time.monotonic() - self._since
        slow_s = min(max(passed_s, self._slow[0]), self._slow[1]) - self._slow[0]
        return self._reading + slow_s + (passed_s - slow_s) * self.speedup

    async def slow_down(self, seconds: float) -> None:
        """Keep to real time for so long from now, as a client asks while it thinks. 0 ends that."""
        self._keep_real_time(0.0, min(seconds, MAX_SLOW_S) if seconds > 0 else 0.0)

    def hurry_through(self, seconds: float) -> None:
        """Put off what is left of the real time, until so many beamline seconds have passed."""
        if (left_s := self._slow[1] - (time.monotonic() - self._since)) > 0:
            self._keep_real_time(seconds / self.speedup, left_s)

    def _keep_real_time(self, after_s: float, for_s: float) -> None:
        self._reading, self._since, self._slow = self.now(), time.monotonic(), (after_s, after_s + for_s)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds / self.speedup)


class _Hooks(ChannelData):
    """Hooks run for a client's reads and writes, never for the IOC's own."""

    writable = False
    on_write: OnWrite | None = None
    before_read: Callable[[], Awaitable[None]] | None = None

    def check_access(self, hostname: str, username: str) -> AccessRights:
        return AccessRights.READ | AccessRights.WRITE if self.writable else AccessRights.READ

    async def read(self, data_type: Any) -> Any:
        if self.before_read:
            await self.before_read()
        return await super().read(data_type)

    async def write_from_dbr(self, *args: Any, **kwargs: Any) -> None:
        await super().write_from_dbr(*args, **kwargs)
        if self.on_write:
            await self.on_write(self.value)


class _Double(_Hooks, ChannelDouble):
    async def verify_value(self, data: Any) -> Any:
        return data  # each device deals with a value out of range as the real one does


class _Byte(_Hooks, ChannelByte): ...


class _Integer(_Hooks, ChannelInteger): ...


class _Enum(_Hooks, ChannelEnum): ...


class _String(_Hooks, ChannelString): ...


class _LongString(_Hooks, ChannelChar): ...


def _channel(value: Any, **metadata: Any) -> _Hooks:
    if "enum_strings" in metadata:
        return _Enum(value=value, **metadata)
    if isinstance(value, bytes):
        return _Byte(value=value, **metadata)
    if isinstance(value, str):
        kind = _LongString if "max_length" in metadata else _String
        return kind(value=value, string_encoding="utf-8", **metadata)
    return (_Double if isinstance(value, float | np.ndarray) else _Integer)(value=value, **metadata)


class Ioc:
    """PVs by suffix. A PV's type follows its first value; `max_length` makes a string a long one."""

    def __init__(self) -> None:
        self.pvs: dict[str, _Hooks] = {}

    def __getitem__(self, suffix: str) -> Any:
        return self.pvs[suffix].value

    def readback(self, suffix: str, value: Any, **metadata: Any) -> _Hooks:
        self.pvs[suffix] = _channel(value, **metadata)
        return self.pvs[suffix]

    def setting(self, suffix: str, value: Any, on_write: OnWrite | None = None, **metadata: Any) -> None:
        pv = self.readback(suffix, value, **metadata)
        pv.writable, pv.on_write = True, on_write

    def pair(self, suffix: str, value: Any, on_write: OnWrite | None = None, **metadata: Any) -> None:
        """A setting and its _RBV twin, which follows once `on_write` has done its work."""

        async def follow(written: Any) -> None:
            if on_write:
                await on_write(written)
            await self.post(suffix, self[suffix])

        self.setting(suffix, value, follow, **metadata)
        self.readback(f"{suffix}_RBV", value, **metadata)

    async def post(self, suffix: str, value: Any) -> None:
        """Publish a change, on the _RBV twin too if there is one."""
        for name in (suffix, f"{suffix}_RBV"):
            if name in self.pvs and self[name] != value:
                await self.pvs[name].write(value)
