"""A shutter, and when the darks taken behind it must be renewed."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from bluesky.protocols import Configurable, Movable
from bluesky.utils import maybe_await

from ...config.axis import validated
from ...config.base import NotNegative
from ...errors import UserError

DARK_EVERY_S = 1800.0
CLOSE_S, POLL_S = 10.0, 0.01  # when it is closed outside a plan
# Not the whole configuration, which also holds file names and other things that change from point to point.
SHAPES_THE_DARK = re.compile(r"exposure|(acquire|count|integration)_time|num_images|images_per|gain|_bin_")


@dataclass
class Dark:
    taken_s: float  # on the beam clock
    exposure: dict[str, str]
    run: str | None
    served: list[Mapping[str, Any]] = field(default_factory=list)  # the positions that it was used for


@dataclass
class Shutter:
    """It remembers each mode's latest dark, so that one can serve several plans."""

    device: Any
    open: Any
    closed: Any
    dark_every_s: float = DARK_EVERY_S
    darks: dict[str | None, Dark] = field(default_factory=dict)
    run: str | None = None  # the open one, for `dark_run`

    @classmethod
    def of(cls, given: Any, dark_every_s: float = DARK_EVERY_S) -> "Shutter | None":
        """From (device, open, closed), or a device that has `open_str` and `close_str`. None stays None."""
        dark_every_s = validated("dark_every_s", NotNegative, dark_every_s)
        if given is None:
            return None
        if hasattr(given, "open_str") and hasattr(given, "close_str"):
            given = given, given.open_str, given.close_str
        listed = isinstance(given, list | tuple) and len(given) == 3
        if not (listed and isinstance(given[0], Movable) and given[1] != given[2]):
            raise UserError("give the shutter with the values that open and close it: shutter=(device, 1, 0)")
        return cls(given[0], given[1], given[2], dark_every_s)

    def begin_closing(self) -> Any:
        """The status, or None if the device refuses, as it does while it is still opening."""
        with suppress(Exception):
            return self.device.set(self.closed)
        return None

    async def keep_closing(self, status: Any = None) -> None:
        """Try until the device says that it is closed, for a plan that can send no message."""
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_S):
                while not (status and status.done and status.success):
                    status = status if status and not status.done else self.begin_closing()
                    await asyncio.sleep(POLL_S)

    def dark_run(self, mode: str | None = None) -> str | None:
        """The run that holds this mode's latest dark, for the next run's `sc_dk_field_uid`."""
        return self.darks[mode].run if mode in self.darks else None

    def needs_dark(
        self, mode: str | None, now_s: float, exposure: dict[str, str], position: Mapping[str, Any]
    ) -> bool:
        """A position that comes twice may have failed because of its dark, and so gets a new one."""
        dark = self.darks.get(mode)
        if dark is None or dark.exposure != exposure or position in dark.served:
            return True
        return not 0 <= now_s - dark.taken_s <= self.dark_every_s


async def exposure_of(detectors: Sequence[Any]) -> dict[str, str]:
    found = {}
    for detector in detectors:
        if isinstance(detector, Configurable):
            found.update(await maybe_await(detector.read_configuration()))
    return {key: str(reading["value"]) for key, reading in found.items() if SHAPES_THE_DARK.search(key)}
