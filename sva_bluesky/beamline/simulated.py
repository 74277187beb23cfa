"""ophyd devices for the simulated beamline, which describes itself in one PV."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Thread
from typing import Any

import numpy as np
import ophyd
from ophyd import Component, Device, EpicsMotor, EpicsSignal, EpicsSignalRO
from ophyd.areadetector import AreaDetector, HDF5Plugin, SingleTrigger
from ophyd.areadetector.filestore_mixins import FileStoreHDF5IterativeWrite
from ophyd.pv_positioner import PVPositionerIsClose
from ophyd.signal import EpicsSignalBase
from ophyd.status import Status

from ..config.axis import Axis
from ..errors import UserError
from ..internals import limit_triggers
from .cryostream import Cryostream

LOOPBACK = "127.0.0.1"
NETWORK_S = 20.0  # generous, because the simulator shares a machine that may be busy
THINKING_S = 10.0  # at most, for which the simulator keeps to real time between two exposures on the fly
FURNACE: dict[str, Any] = {"speed": 0.5, "speed_down": 0.25, "settle_s": 200.0, "resolution": 0.1}
_ports: set[int] = set()


class FileWriter(HDF5Plugin, FileStoreHDF5IterativeWrite):
    pass


class Camera(SingleTrigger, AreaDetector):
    # The IOC runs in its frames folder. ophyd could not write a path beyond ASCII to a PV.
    hdf5 = Component(FileWriter, "HDF1:", write_path_template="./", read_path_template="/", root="/")
    speedup = 1.0

    @property
    def exposure_s(self) -> float:
        return float(self.cam.acquire_time.get() * self.cam.num_images.get())

    def stage(self) -> None:
        limit_triggers(self, 2 * self.exposure_s / self.speedup + NETWORK_S)
        super().stage()


class Spectrometer(Device):
    intensity = Component(EpicsSignalRO, "Intensity", kind="normal")
    abscissa = Component(EpicsSignalRO, "Abscissa", kind="config")
    acquire_time = Component(EpicsSignal, "AcquireTime", kind="config")
    acquire = Component(EpicsSignal, "Acquire", kind="omitted")
    speedup = 1.0

    @property
    def exposure_s(self) -> float:
        return float(self.acquire_time.get())

    def trigger(self) -> Status:
        timeout = self.exposure_s / self.speedup + NETWORK_S
        status = Status(self, timeout=timeout)
        self.acquire.put(1, use_complete=True, timeout=timeout, callback=lambda **_: status.set_finished())
        return status


class Furnace(PVPositionerIsClose):
    """As a beamline's profile has a Eurotherm. It is done long before its sample has followed."""

    setpoint = Component(EpicsSignal, "SP", kind="normal")
    readback = Component(EpicsSignalRO, "PV:RBV", kind="hinted")
    working = Component(EpicsSignalRO, "WSP:RBV", kind="omitted")
    ramp_rate = Component(EpicsSignal, "RR", kind="config")
    atol, rtol = 1.0, 0.0

    def stop(self, *, success: bool = False) -> None:
        self.setpoint.put(self.working.get(use_monitor=False))
        super().stop(success=success)


class FastShutter(EpicsSignal):
    open_str, close_str = "Open", "Closed"


class Faults(Device):
    """A `put` causes or arms one. docs/reference/simulator.md says what each number means."""

    beam_dump = Component(EpicsSignal, "BeamDump", lazy=True)
    stuck_motor = Component(EpicsSignal, "StuckMotor", lazy=True)
    stopped_motor = Component(EpicsSignal, "StoppedMotor", lazy=True)
    shutdown = Component(EpicsSignal, "Shutdown", lazy=True)
    overshoot = Component(EpicsSignal, "Overshoot", lazy=True)
    late_file = Component(EpicsSignal, "LateFile", lazy=True)
    missing_file = Component(EpicsSignal, "MissingFile", lazy=True)
    restart = Component(EpicsSignal, "Restart", lazy=True)


@dataclass(frozen=True)
class SimulatedBeamline:
    """Connected devices, and what a campaign needs to know of them. Times are the beamline's."""

    title: str
    cryostream: Cryostream
    furnace: Furnace | None  # for a sample that needs one
    stage_x: EpicsMotor
    stage_y: EpicsMotor
    camera: Camera
    spectrometer: Spectrometer
    detector: Camera | Spectrometer  # the one that suits the sample
    shutter: FastShutter
    monitor: EpicsSignalRO  # counts during the latest exposure
    ring_current: EpicsSignalRO
    faults: Faults
    robot: "Robot"
    motors: tuple[Any, ...]  # one for each axis
    axes: tuple[Axis, ...]
    inside: Callable[..., np.ndarray] | None  # a campaign's mask, where the sample does not fill its box
    speedup: float
    distance: str
    abscissa_label: str
    frames: Path
    poni: Path | None
    mask: Path | None  # of pixels

    @property
    def exposure_s(self) -> float:
        return self.detector.exposure_s


def connect(port: int, timeout: float = 60.0) -> SimulatedBeamline:
    """Connect to the simulator on `port`. From then on this process looks for PVs on loopback only."""
    search_on_loopback(port, timeout)
    prefix = f"SIM{port}:"
    info = json.loads(EpicsSignalRO(f"{prefix}Info", name="info", string=True).get())
    speedup, scale, frames = info["speedup"], info["cryostream_scale"], Path(info["frames"])
    limits = tuple(info["cryostream_limits"])
    cryostream = Cryostream(
        f"{prefix}Cryo:", name="cryostream", limits=limits, tolerance=0.5 * scale, speedup=speedup
    )
    x, y = EpicsMotor(f"{prefix}X", name="x"), EpicsMotor(f"{prefix}Y", name="y")
    spectrometer = Spectrometer(f"{prefix}Spec:", name="spectrometer")
    camera = _camera(f"{prefix}Det:", frames)
    camera.speedup = spectrometer.speedup = speedup
    shutter = FastShutter(f"{prefix}Beam:Shutter", name="shutter", string=True, put_complete=True)
    monitor = EpicsSignalRO(f"{prefix}Beam:I0", name="i0")
    ring_current = EpicsSignalRO(f"{prefix}Beam:Current", name="ring_current")
    robot = Robot(f"{prefix}Robot:", name="robot", speedup=speedup)
    # A PV that is half connected when its IOC ends holds up ophyd's one thread for connecting, for 10 s.
    for device in (cryostream, x, y, spectrometer, shutter, monitor, ring_current, robot):
        device.wait_for_connection(timeout=NETWORK_S)
    real_time = EpicsSignal(f"{prefix}RealTime", name="real_time")
    real_time.wait_for_connection(timeout=NETWORK_S)
    furnace = _furnace(f"{prefix}Furnace:") if info["furnace"] else None
    motors = {"temperature": furnace or cryostream, "x": x, "y": y}
    for motor in motors.values():
        motor.hurry = lambda fast: real_time.put(0.0 if fast else THINKING_S)

    def axis(name: str, low: float, high: float, units: str) -> Axis:
        if furnace:
            return Axis(name, low, high, units=units, **FURNACE)
        if name == "temperature":
            speed, settle_s, resolution = cryostream.speed, cryostream.settle_s, 0.1 * scale
        else:
            speed, settle_s, resolution = float(motors[name].velocity.get()), 0.0, (high - low) / 10_000
        return Axis(name, low, high, speed=speed, settle_s=settle_s, resolution=resolution, units=units)

    poni, mask = map(Path, info["calibration"]) if info["calibration"] else (None, None)
    return SimulatedBeamline(
        title=info["title"],
        cryostream=cryostream,
        furnace=furnace,
        stage_x=x,
        stage_y=y,
        camera=camera,
        spectrometer=spectrometer,
        detector=camera if poni else spectrometer,
        shutter=shutter,
        monitor=monitor,
        ring_current=ring_current,
        faults=Faults(f"{prefix}Fault:", name="faults"),
        robot=robot,
        motors=tuple(motors[name] for name, *_ in info["axes"]),
        axes=tuple(axis(*span) for span in info["axes"]),
        inside=partial(within, np.array(info["outline"])) if info["outline"] else None,
        speedup=speedup,
        distance=info["distance"],
        abscissa_label=info["abscissa_label"],
        frames=frames,
        poni=poni,
        mask=mask,
    )


def within(outline: np.ndarray, *coordinates: np.ndarray) -> np.ndarray:
    """Whether a·x + b <= 0 for every row (a, b) of `outline`."""
    return (np.stack(coordinates, axis=-1) @ outline[:, :-1].T + outline[:, -1] <= 0).all(axis=-1)


def _furnace(prefix: str) -> Furnace:
    furnace = Furnace(prefix, name="furnace", egu="K", limits=(290, 1300))
    furnace.readback.name = "temperature"
    furnace.wait_for_connection(timeout=NETWORK_S)
    return furnace


def _camera(prefix: str, frames: Path) -> Camera:
    camera = Camera(prefix, name="camera", read_attrs=["hdf5"], configuration_attrs=["cam"])
    camera.hdf5.read_path_template = str(frames).replace("%", "%%")  # ophyd passes it through strftime
    # A short exposure could end before the monitor that staging asks for has begun.
    monitored = threading.Event()
    camera.cam.acquire.subscribe(lambda **_: monitored.set())
    monitored.wait(NETWORK_S)
    return camera


def _wait_for_port(port: int, timeout: float) -> None:
    """A search for PVs backs off for seconds if the server is not there yet."""
    if not 0 < port <= 65535:
        raise UserError(f"The port must be from 1 to 65535, not {port}")
    deadline = time.monotonic() + timeout
    while time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex((LOOPBACK, port)) == 0:
                return
        time.sleep(0.02)
    raise ConnectionError(f"No simulator answers on {LOOPBACK}:{port}. Start one with `sva sim`")


def search_on_loopback(port: int, timeout: float = 60.0) -> None:
    """Wait for an IOC on this port, and look for PVs only there and on the ports of earlier calls."""
    _wait_for_port(port, timeout)
    _ports.add(port)
    # caproto reads these at every search, whereas pyepics reads them once.
    os.environ["EPICS_CA_ADDR_LIST"] = " ".join(f"{LOOPBACK}:{known}" for known in _ports)
    os.environ["EPICS_CA_AUTO_ADDR_LIST"] = "NO"
    ophyd.set_cl("caproto")
    with suppress(RuntimeError):  # ophyd keeps its timeouts once any signal exists
        EpicsSignalBase.set_defaults(timeout=NETWORK_S, connection_timeout=NETWORK_S, write_timeout=NETWORK_S)


LONGEST_STEP_S = 3600.0


def _setting(suffix: str) -> Component:
    return Component(EpicsSignal, f"{suffix}_RBV", write_pv=suffix, put_complete=True, limits=True)


class Robot(Device):
    """Its three settings are a campaign's motors, and it is the detector: a trigger makes one batch."""

    ratio = _setting("Ratio")
    temperature = _setting("Temperature")
    duration = _setting("Duration")
    spectrum = Component(EpicsSignalRO, "Spectrum", kind="normal")
    wavelength = Component(EpicsSignalRO, "Wavelength", kind="config")
    quantum_yield = Component(EpicsSignalRO, "Yield", kind="normal")
    state = Component(EpicsSignalRO, "State", string=True, kind="omitted")
    prepare_batch = Component(EpicsSignal, "Prepare", kind="omitted")
    react = Component(EpicsSignal, "React", kind="omitted")
    measure = Component(EpicsSignal, "Measure", kind="omitted")

    def __init__(self, prefix: str, *, speedup: float = 1.0, **options: Any) -> None:
        super().__init__(prefix, **options)
        self.speedup = speedup
        self._timeout = LONGEST_STEP_S / speedup + NETWORK_S
        for setting in (self.ratio, self.temperature, self.duration):
            setting.name = setting.attr_name
        self.quantum_yield.name = "yield"

    @property
    def exposure_s(self) -> float:
        """About how long a batch takes, for planning."""
        return 60 * float(np.mean(self.duration.limits))

    def trigger(self) -> Status:
        status = Status(self)
        Thread(target=self._synthesise, args=[status], daemon=True).start()
        return status

    def _synthesise(self, status: Status) -> None:
        steps = ((self.prepare_batch, "Prepared"), (self.react, "Reacted"), (self.measure, "Measured"))
        try:
            for command, expected in steps:
                done = Status(command, timeout=self._timeout)
                command.put(1, timeout=self._timeout, callback=lambda done=done, **_: done.set_finished())
                done.wait()
                if (state := self.state.get(use_monitor=False)) != expected:
                    raise RuntimeError(f"{self.name} should be {expected}, but is in the state {state}")
        except Exception as error:  # the RunEngine raises it in the plan
            status.set_exception(error)
        else:
            status.set_finished()
