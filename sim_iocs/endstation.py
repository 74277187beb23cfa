"""The devices around one sample."""

import asyncio
import json
from pathlib import Path

import numpy as np

from sim_iocs.absorption import AbsorptionIoc
from sim_iocs.beam import BeamIoc
from sim_iocs.cryostream import CryostreamIoc
from sim_iocs.detectors import EXPOSURE_S, CameraIoc, Hdf5Ioc, SpectrometerIoc
from sim_iocs.faults import FaultsIoc
from sim_iocs.frames import FrameMaker
from sim_iocs.furnace import SAMPLE_LAG_S, FurnaceIoc
from sim_iocs.motor import MotorIoc
from sim_iocs.process import SimulatorOptions
from sim_iocs.pvs import Clock, Ioc, audit
from sim_iocs.robot import RobotIoc
from sim_iocs.sample import Span
from sim_iocs.specimen import Specimen
from sim_iocs.thermal import ROOM_K, Controller

EXPOSURES_S = (0.001, 3600.0)
COLUMNS = ("x", "y", "temperature")
LOOKS = 8  # at where the sample is, during an exposure
FINEST, MAX_INSTANTS = 0.003, 16  # a frame sums one pattern for each such share of the range that it covers
CRYOSTREAM_PLUS_K = (80.0, 500.0)


class Endstation:
    """The detectors see the sample where it really is."""

    def __init__(self, options: SimulatorOptions, frames: Path) -> None:
        self._sample = sample = options.mount()
        self._rng = np.random.default_rng(options.seed)
        self._frame_maker = FrameMaker(options.dark)
        self._clock = clock = Clock(options.speedup)
        spans = {axis.name: axis for axis in sample.axes}
        start = spans["temperature"].low if "temperature" in spans else ROOM_K
        lag_s = (
            (SAMPLE_LAG_S if sample.furnace else Specimen.lag_s) if options.lag_s is None else options.lag_s
        )
        specimen = Specimen(start, lag_s, options.offset, options.hysteresis, sample.gaps)
        controller = _controller(options, spans.get("temperature"), start, specimen)
        self.faults = faults = FaultsIoc()
        self.beam = BeamIoc(clock, self._rng.spawn(1)[0])
        faults.offer("BeamDump", self.beam.dump)
        self.cryostream = CryostreamIoc(controller, clock, faults)
        self._heater: CryostreamIoc | FurnaceIoc = self.cryostream
        if sample.furnace:
            controller.specimen = None
            self._heater = FurnaceIoc(start, specimen, clock, np.random.default_rng(options.seed))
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
            "Xas:": AbsorptionIoc(sample.abscissa, self._expose, self._rng.spawn(1)[0]),
            "": Ioc(),
        }
        if sample.furnace:
            self.iocs["Furnace:"] = self._heater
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
            "furnace": sample.furnace,
            "cryostream_limits": (controller.low, controller.high),
            "cryostream_scale": controller.scale,
        }
        text = json.dumps(info)
        self.iocs[""].setting("RealTime", 0.0, clock.slow_down, units="s")
        self.iocs[""].readback("Info", text, max_length=len(text) + 1)

    async def run(self) -> None:
        await asyncio.gather(self._publish(), *(motor.run() for motor in self.motors.values()))

    async def _publish(self) -> None:
        while True:
            await asyncio.sleep(max(0.1, 1 / self._clock.speedup))
            await self._heater.publish()
            await self.beam.publish()

    async def crash(self) -> None:
        """What the end of an IOC does. Settings are kept, and the cryostream's controller carries on."""
        self.camera.abort()
        await self.writer.end_capture()
        for motor in self.motors.values():
            await motor.stop()

    def _state(self) -> list[float]:
        """The time, the stage's x and y, and the temperatures that the sample has caught up with."""
        return [
            self._clock.now(),
            *(motor.position() for motor in self.motors.values()),
            *self._heater.felt(),
        ]

    async def _expose(self, seconds: float) -> tuple[np.ndarray, float, float]:
        """The mean pattern along the way, the exposure's length, and the share of it that had beam."""
        seconds = float(np.clip(np.nan_to_num(seconds), *EXPOSURES_S))
        began, lit_before = self.beam.lit()
        self._clock.hurry_through(seconds)
        states = [self._state()]
        while (left_s := began + seconds - states[-1][0]) > 0:
            await self._clock.sleep(min(left_s, seconds / LOOKS))
            states.append(self._state())
        ended, lit = self.beam.lit()
        share = round((lit - lit_before) / (ended - began), 6)
        await self.beam.count(share * seconds)
        (times, *columns), sample = np.transpose(states), self._sample
        own = [COLUMNS.index(axis.name) for axis in sample.axes]
        moved = max(np.ptp(columns[i]) / (a.high - a.low) for i, a in zip(own, sample.axes, strict=True))
        count = int(np.clip(np.ceil(moved / FINEST), 1, MAX_INSTANTS))
        instants = began + seconds * (np.arange(count) + 0.5) / count
        way = np.transpose([np.interp(instants, times, column) for column in columns])
        audit(
            "exposure", **dict(zip(COLUMNS, way.mean(0).tolist(), strict=False)), seconds=seconds, beam=share
        )
        return sample.patterns(np.hstack([way[:, own], way[:, len(COLUMNS) :]])).mean(0), seconds, share

    async def _spectrum(self, seconds: float) -> np.ndarray:
        """It reports a rate, so a longer exposure only lowers the noise."""
        pattern, seconds, share = await self._expose(seconds)
        clean = pattern * share
        return clean + (self._sample.noise(clean, self._rng) - clean) * np.sqrt(EXPOSURE_S / seconds)

    async def _frame(self, seconds: float) -> np.ndarray:
        pattern, seconds, share = await self._expose(seconds)
        q = self._sample.abscissa
        pattern = pattern if self._rings or self._sample.furnace else np.full(len(q), 0.01)
        return self._frame_maker.frame(q, pattern * share, seconds, self._rng)


def _controller(options: SimulatorOptions, span: Span | None, start: float, specimen: Specimen) -> Controller:
    low, high = (span.low, span.high) if span and options.replay else CRYOSTREAM_PLUS_K
    return Controller(
        low,
        high,
        start=start,
        overshoot=options.overshoot,
        specimen=specimen,
        scale=min(1.0, (high - low) / 100),
        seed=options.seed,
    )
