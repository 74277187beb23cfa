"""Whether the signals that a plan needs are connected. A beamline's device often has others that are not."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any
from weakref import WeakSet

from bluesky.protocols import Readable
from bluesky.utils import maybe_await

from ..errors import UserError

CONNECT_S, LAST_S = 5.0, 1.0  # for the signals that are needed, and then for the rest
ANSWER_S = 20.0
COMMANDS = ("setpoint", "readback", "actuate", "done", "stop_signal", "acquire")  # needed, even if not read
_waited_for: WeakSet[Any] = WeakSet()  # the queueserver's plans would each wait for the rest again


def _needed(device: Any) -> list[Any]:
    if not hasattr(device, "walk_signals") or hasattr(device, "motor_done_move"):
        return [device]  # an EpicsMotor refuses to move unless all of it is connected
    read = {*device.read_attrs, *device.configuration_attrs}
    signals = device.walk_signals()
    return [each.item for each in signals if each.dotted_name in read or each.item.attr_name in COMMANDS]


def is_connected(device: Any) -> bool:
    """ophyd-async's devices do not tell, and fail their statuses instead."""
    return all(getattr(part, "connected", True) for part in _needed(device))


def _wait_for(device: Any) -> None:
    for part in _needed(device):
        part.wait_for_connection(timeout=CONNECT_S)
    if device not in _waited_for:
        with suppress(TimeoutError):  # a positioner knows its position only from its first monitor
            device.wait_for_connection(timeout=LAST_S)
        _waited_for.add(device)


@asynccontextmanager
async def asking(device: Any) -> AsyncIterator[None]:
    """Waits for the connection, and names the device in each error of the block."""
    try:
        async with asyncio.timeout(ANSWER_S):
            if hasattr(device, "wait_for_connection"):
                await asyncio.to_thread(_wait_for, device)
            yield
    except UserError:
        raise
    except ValueError as error:
        raise UserError(f"{device.name}: {error}") from None
    except Exception as error:  # each control layer has errors of its own
        raise ConnectionError(f"{device.name} is not connected: {error or 'no answer'}") from None


async def check_connection(device: Any) -> None:
    """For a device that is only set, such as a shutter. It is in no document, so any name will do."""
    async with asking(device):
        if isinstance(device, Readable):
            await maybe_await(device.describe())
