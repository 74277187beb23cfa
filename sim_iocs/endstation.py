"""The devices around one sample."""

import asyncio
import json
from pathlib import Path

import numpy as np

from sim_iocs.beam import BeamIoc
from sim_iocs.cryostream import CryostreamIoc
from sim_iocs.detectors import EXPOSURE_S, CameraIoc, Hdf5Ioc, SpectrometerIoc
from sim_iocs.faults import FaultsIoc
from sim_iocs.frames import FrameMaker
from sim_iocs.motor import MotorIoc
from sim_iocs.process import SimulatorOptions
from sim_iocs.pvs import Clock, Ioc, audit
from sim_iocs.robot import RobotIoc
from sim_iocs.sample import Span
from sim_iocs.thermal import ROOM_K, Controller

EXPOSURES_S = (0.001, 3600.0)
CRYOSTREAM_PLUS_K = (80.0, 500.0)


class Endstation:
    """The detectors see the sample where it really is."""

    def __init__(self, options: SimulatorOptions, frames: Path) -> None:
        self._sample = sample = options.mount()
        self._rng = np.random.default_rng(options.seed)
        self._frame_maker = FrameMaker(options.dark)
        self._clock = clock = Clock(options.speedup)
        spans = {axis.name: axis for axis in sample.axes}
        controller = _controller(options, spans.get("temperature"))
        self.faults = faults = FaultsIoc()
        self.beam = BeamIoc(clock, self._rng.spawn(1)[0])
        faults.offer("BeamDump", self.beam.dump)
        self.cryostream = CryostreamIoc(controller, clock, faults)
        self.motors = {n: MotorIoc(spans.get(n, Span(n, -5.0, 5.0, "mm")), clock, faults) for n in "xy"}
        self.writer = Hdf5Ioc(faults)
        self.camera = CameraIoc(self._frame, self.writer)
        self.iocs: dict[str, Ioc] = {
            "Fault:": faults,
            "Beam:": self.beam,
            "Cryo:": self.cryostream,
            "X": self.motors["x"],
            "Y": self.motors["y"],
            "Det:cam1:": self.camera,
            "Det:HDF1:": self.writer,
            "Spec:": SpectrometerIoc(sample.abscissa, self._spectrum),
            "Robot:": RobotIoc(clock, self._rng.spawn(1)[0]),
            "": Ioc(),
        }
        self._rings = options.replay is None and options.sample == "batio3"
        calibration = (frames / "camera.poni", frames / "camera-mask.npy")
        if self._rings:
            self._frame_maker.save(*calibration)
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

    async def run(self) -> None:
        await asyncio.gather(self._publish(), *(motor.run() for motor in self.motors.values()))

    async def _publish(self) -> None:
        while True:
            await asyncio.sleep(max(0.1, 1 / self._clock.speedup))
            await self.cryostream.publish()
            await self.beam.publish()

    async def crash(self) -> None:
        """What the end of an IOC does. Settings are kept, and the cryostream's controller carries on."""
        self.camera.abort()
        await self.writer.end_capture()
        for motor in self.motors.values():
            await motor.stop()

    async def _expose(self, seconds: float) -> tuple[np.ndarray, float, float]:
        """Where the sample is half way through, the exposure's length, and the share of it that had beam."""
        seconds = float(np.clip(np.nan_to_num(seconds), *EXPOSURES_S))
        began, lit_before = self.beam.lit()
        await self._clock.sleep(seconds / 2)
        where = {name: motor.position() for name, motor in self.motors.items()}
        where["temperature"] = self.cryostream.sample_temperature()
        await self._clock.sleep(began + seconds - self._clock.now())
        ended, lit = self.beam.lit()
        share = round((lit - lit_before) / (ended - began), 6)
        await self.beam.count(share * seconds)
        audit("exposure", **where, seconds=seconds, beam=share)
        return np.array([[where[axis.name] for axis in self._sample.axes]]), seconds, share

    async def _spectrum(self, seconds: float) -> np.ndarray:
        """It reports a rate, so a longer exposure only lowers the noise."""
        position, seconds, share = await self._expose(seconds)
        clean = self._sample.patterns(position)[0] * share
        return clean + (self._sample.noise(clean, self._rng) - clean) * np.sqrt(EXPOSURE_S / seconds)

    async def _frame(self, seconds: float) -> np.ndarray:
        position, seconds, share = await self._expose(seconds)
        q = self._sample.abscissa
        pattern = self._sample.patterns(position)[0] if self._rings else np.full(len(q), 0.01)
        return self._frame_maker.frame(q, pattern * share, seconds, self._rng)


def _controller(options: SimulatorOptions, span: Span | None) -> Controller:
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
