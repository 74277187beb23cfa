"""What runs in the stack's own processes.

The worker leaves each run in a spool folder, from which Tiled's process takes it. So an outage of Tiled or
of the proxy neither fails a plan nor loses a run.
"""

import logging
import os
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import msgpack

from sva_bluesky.beamline import wire

LOOPBACK = "127.0.0.1"


def simulated_namespace() -> dict[str, Any]:
    """What a beamline's start-up code has already: devices, plans and a RunEngine that publishes."""
    from bluesky import RunEngine
    from bluesky.callbacks.zmq import Publisher
    from bluesky.plans import count, list_scan, scan
    from event_model import RunRouter

    from sva_bluesky.beamline.simulated import connect
    from sva_bluesky.demo.campaigns import devices_of

    beamline, engine = connect(int(os.environ["SVA_SIM_PORT"])), RunEngine()
    engine.subscribe(Publisher(os.environ["SVA_PROXY"], serializer=wire.pack))
    if spool := os.environ.get("SVA_SPOOL"):
        engine.subscribe(RunRouter([lambda _, start: ([partial(_spool, Path(spool), [])], [])]))
    return {"RE": engine, **devices_of(beamline), "count": count, "list_scan": list_scan, "scan": scan}


def _spool(folder: Path, run: list[bytes], name: str, doc: dict[str, Any]) -> None:
    run.append(wire.pack([name, doc]))
    if name == "stop":
        draft = folder / f"{time.time_ns()}.draft"
        draft.write_bytes(msgpack.packb(run))
        draft.rename(draft.with_suffix(".run"))


def serve_proxy(port: str, publish_port: str) -> None:
    from bluesky.callbacks.zmq import Proxy

    Proxy((LOOPBACK, int(publish_port)), (LOOPBACK, int(port))).start()


def serve_tiled(port: str, folder: str, spool: str) -> None:
    from sva_bluesky.storage import stacks, tiled_store
    from sva_bluesky.storage.tidy import TidyRun

    with tiled_store.client_of(Path(folder), port=int(port), api_key=os.environ["TILED_API_KEY"]) as client:
        while True:
            for path in sorted(Path(spool).glob("*.run")):
                try:
                    pairs = [wire.unpack(message) for message in msgpack.unpackb(path.read_bytes())]
                    tiled_store.store(client, TidyRun(pairs[0][1]["uid"], pairs.copy, folder / stacks.FOLDER))
                    path.unlink()
                except Exception:  # one odd run must not keep the others out
                    logging.exception("Storing %s failed", path)
                    path.rename(path.with_suffix(".failed"))
            time.sleep(0.1)


if __name__ == "__main__":
    {"proxy": serve_proxy, "tiled": serve_tiled}[sys.argv[1]](*sys.argv[2:])  # type: ignore[operator]
