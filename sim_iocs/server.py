"""The simulator's process: mounts a sample, and serves every IOC until its stdin closes."""

import asyncio
import json
import logging
import os
import signal
import socket
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import numpy as np
from caproto.asyncio.server import Context

from sim_iocs.cryostream import CryostreamIoc
from sim_iocs.detectors import CameraIoc, Hdf5Ioc, SpectrometerIoc
from sim_iocs.frames import Geometry
from sim_iocs.motor import MotorIoc
from sim_iocs.process import LOOPBACK, Options
from sim_iocs.pvs import Clock, Ioc
from sim_iocs.sample import Span
from sim_iocs.thermal import ROOM_K, Controller

CRYOSTREAM_PLUS_K = (80.0, 500.0)


class Endstation:
    """The devices around one sample. The detectors see it where it really is."""

    def __init__(self, options: Options, frames: Path) -> None:
        self._sample = sample = options.mount()
        self._rng = np.random.default_rng(options.seed)
        self._geometry = Geometry()
        clock = Clock(options.speedup)
        spans = {axis.name: axis for axis in sample.axes}
        controller = _controller(options, spans.get("temperature"))
        self.cryostream = CryostreamIoc(controller, clock)
        self.motors = {name: MotorIoc(spans.get(name, Span(name, -5.0, 5.0, "mm")), clock) for name in "xy"}
        self.writer = Hdf5Ioc()
        self.iocs: dict[str, Ioc] = {
            "Cryo:": self.cryostream,
            "X": self.motors["x"],
            "Y": self.motors["y"],
            "Det:cam1:": CameraIoc(self._frame, self.writer, clock),
            "Det:HDF1:": self.writer,
            "Spec:": SpectrometerIoc(sample.abscissa, self._spectrum, clock),
            "": Ioc(),
        }
        self._rings = options.replay is None and options.sample == "batio3"
        calibration = (frames / "camera.poni", frames / "camera-mask.npy")
        if self._rings:
            self._geometry.save(*calibration)
        # What a beamline scientist would tell a visitor, and nothing of where the transitions are.
        info = {
            "title": sample.title,
            "axes": sample.axes,
            "outline": None if sample.outline is None else sample.outline.tolist(),
            "distance": sample.distance,
            "abscissa_label": sample.abscissa_label,
            "speedup": options.speedup,
            "frames": str(frames),
            "calibration": [str(path) for path in calibration] if self._rings else None,
            "cryostream_limits": (controller.low, controller.high),
            "cryostream_scale": controller.scale,
        }
        text = json.dumps(info)
        self.iocs[""].readback("Info", text, max_length=len(text) + 1)

    def _position(self) -> np.ndarray:
        now = {name: motor.position() for name, motor in self.motors.items()}
        now["temperature"] = self.cryostream.sample_temperature()
        return np.array([[now[axis.name] for axis in self._sample.axes]])

    def _spectrum(self, seconds: float) -> np.ndarray:
        return self._sample.measure(self._position(), self._rng)

    def _frame(self, seconds: float) -> np.ndarray:
        q = self._sample.abscissa
        pattern = self._sample.patterns(self._position())[0] if self._rings else np.full(len(q), 0.01)
        return self._geometry.frame(q, pattern, seconds, self._rng)


def _controller(options: Options, span: Span | None) -> Controller:
    low, high = (span.low, span.high) if span and options.replay else CRYOSTREAM_PLUS_K
    return Controller(
        low,
        high,
        start=span.low if span else ROOM_K,
        overshoot=options.overshoot,
        lag_s=options.lag_s,
        offset=options.offset,
        hysteresis=options.hysteresis,
        scale=min(1.0, (high - low) / 100),
        seed=options.seed,
    )


async def serve(station: Endstation, port: int) -> None:
    pvs = {
        f"SIM{port}:{prefix}{suffix}": pv
        for prefix, ioc in station.iocs.items()
        for suffix, pv in ioc.pvs.items()
    }
    context = Context(pvs, [LOOPBACK])

    async def run_devices(_: object) -> None:
        for listener in context.tcp_sockets.values():  # or each small reply may wait 40 ms for an ACK
            listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await asyncio.gather(station.cryostream.run(), *(motor.run() for motor in station.motors.values()))

    server = asyncio.create_task(context.run(startup_hook=run_devices))
    loop = asyncio.get_running_loop()

    def end() -> None:
        loop.remove_reader(sys.stdin)
        server.cancel()

    loop.add_reader(sys.stdin, end)
    loop.add_signal_handler(signal.SIGTERM, end)
    with suppress(asyncio.CancelledError):
        await server


def main() -> None:
    options = Options(**json.loads(sys.argv[1]))
    logging.getLogger("caproto").setLevel(logging.ERROR)  # it warns of every slow moment on a busy machine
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
        station = Endstation(options, Path(frames))
        stack.callback(station.writer.close)
        os.chdir(frames)
        asyncio.run(serve(station, options.port))


if __name__ == "__main__":
    main()
