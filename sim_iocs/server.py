"""The simulator's process: mounts a sample, and serves every IOC until its stdin closes."""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from caproto.asyncio.server import Context

from sim_iocs.endstation import Endstation
from sim_iocs.process import LOOPBACK, SimulatorOptions
from sim_iocs.pvs import AUDIT


async def serve(endstation: Endstation, port: int) -> None:
    async def restart(down_s: float) -> None:
        context.pvdb = {}  # so no search is answered
        for circuit in list(context.circuits):
            circuit.client.close()
        await endstation.crash()
        loop.call_later(down_s, setattr, context, "pvdb", pvs)

    endstation.faults.offer("Restart", restart)
    pvs = {
        f"SIM{port}:{prefix}{suffix}": pv
        for prefix, ioc in endstation.iocs.items()
        for suffix, pv in ioc.pvs.items()
    }
    context = Context(pvs, [LOOPBACK])

    async def run_devices(_: object) -> None:
        for listener in context.tcp_sockets.values():  # or each small reply may wait 40 ms for an ACK
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await endstation.run()

    server = asyncio.create_task(context.run(startup_hook=run_devices))
    loop = asyncio.get_running_loop()
    ended = asyncio.Event()
    loop.add_reader(sys.stdin, ended.set)
    loop.add_signal_handler(signal.SIGTERM, ended.set)
    server.add_done_callback(lambda _: ended.set())
    await ended.wait()
    if server.done():
        server.result()


def main() -> None:
    options = SimulatorOptions(**json.loads(sys.argv[1]))
    logging.getLogger("caproto").setLevel(logging.ERROR)  # it warns of every slow moment on a busy machine
    if options.log:
        AUDIT.addHandler(logging.FileHandler(options.log))
        AUDIT.setLevel(logging.INFO)
    with ExitStack() as stack:
        beacons = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))  # stands in for a repeater
        beacons.bind((LOOPBACK, 0))
        os.environ.update(
            EPICS_CA_SERVER_PORT=str(options.port),
            EPICS_CAS_AUTO_BEACON_ADDR_LIST="NO",
            EPICS_CAS_BEACON_ADDR_LIST=LOOPBACK,
            EPICS_CAS_BEACON_PORT=str(beacons.getsockname()[1]),
        )
        frames = options.frames or stack.enter_context(tempfile.TemporaryDirectory(prefix="sva-frames-"))
        endstation = Endstation(options, Path(frames))
        stack.callback(endstation.writer.close)
        os.chdir(frames)
        loop = asyncio.new_event_loop()
        loop.run_until_complete(serve(endstation, options.port))
    os._exit(0)  # some of caproto's tasks can miss being cancelled, and would be waited for


if __name__ == "__main__":
    main()
