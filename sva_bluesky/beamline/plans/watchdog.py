"""A program that writes safe values to PVs once its input ends, which is when its parent dies.

It is run as a file, and imports nothing of this package.
"""

import asyncio
import json
import signal
import sys
from typing import Any

TIMEOUT_S = 10.0


async def write(address: str, value: Any, wait_s: float) -> None:
    """An address with a protocol is ophyd-async's. If the PV changes during the wait, it has a new owner."""
    if "://" in address:
        from ophyd_async.epics.core import epics_signal_rw

        pv: Any = epics_signal_rw(None, address)  # type: ignore[arg-type]
        await pv.connect(timeout=TIMEOUT_S)
        before = await pv.get_value()
        await asyncio.sleep(wait_s)
        if not wait_s or await pv.get_value() == before:
            await pv.set(value, timeout=TIMEOUT_S)
    else:
        from ophyd import EpicsSignal

        pv = EpicsSignal(address, put_complete=True)
        pv.wait_for_connection(TIMEOUT_S)
        before = pv.get()
        await asyncio.sleep(wait_s)
        if not wait_s or pv.get() == before:
            pv.set(value).wait(TIMEOUT_S)


async def main() -> None:
    for pv in json.loads(sys.argv[1]):
        await write(*pv)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a service manager sends it to the parent too
    sys.stdin.read()
    asyncio.run(main())
