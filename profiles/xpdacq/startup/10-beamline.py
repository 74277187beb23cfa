# ruff: noqa: F821  (IPython runs the start-up files in one namespace)
"""A powder beamline's profile, in the style of xpdAcq. It knows nothing of the agent.

It needs `pip install xpdacq bluesky-darkframes`, whose preprocessors take the darks and work the shutter.
"""

import os

import bluesky.plan_stubs as bps
import bluesky.plans as bp
from bluesky import RunEngine
from ophyd import Component, EpicsSignal, EpicsSignalRO
from ophyd.areadetector import AreaDetector, HDF5Plugin, SingleTrigger
from ophyd.areadetector.filestore_mixins import FileStoreHDF5IterativeWrite
from ophyd.pv_positioner import PVPositionerIsClose
from ophyd.signal import EpicsSignalBase
from xpdacq.preprocessors import DarkPreprocessor, ShutterConfig, ShutterPreprocessor

EpicsSignalBase.set_defaults(timeout=20, connection_timeout=20)


class Writer(HDF5Plugin, FileStoreHDF5IterativeWrite):
    pass


class Detector(SingleTrigger, AreaDetector):
    hdf5 = Component(Writer, "HDF1:", write_path_template="./", read_path_template=os.path.abspath("frames"))


class Eurotherm(PVPositionerIsClose):
    setpoint = Component(EpicsSignal, "SP")
    readback = Component(EpicsSignalRO, "PV:RBV", kind="hinted")
    atol, rtol = 1.0, 0.0


pe1c = Detector(f"{PREFIX}Det:", name="pe1", read_attrs=["hdf5"], configuration_attrs=["cam"])
fs = EpicsSignal(f"{PREFIX}Beam:Shutter", name="fs", string=True, put_complete=True)
eurotherm = Eurotherm(f"{PREFIX}Furnace:", name="eurotherm", egu="K", limits=(290, 1300))
eurotherm.readback.name = "temperature"

xrun = RunEngine()
xrun.md["calibration_md"] = {
    "wavelength": 0.3738e-10,
    "dist": 0.25,
    "poni1": 0.0172,
    "poni2": 0.002064,
    "rot1": 0.0,
    "rot2": 0.0,
    "rot3": 0.0,
    "pixel1": 172e-6,
    "pixel2": 172e-6,
}
_shutter = ShutterConfig(fs, "Open", "Closed")
xrun.preprocessors += [
    DarkPreprocessor(
        detector=pe1c, max_age=1800, locked_signals=[pe1c.cam.acquire_time], shutter_config=_shutter
    ),
    ShutterPreprocessor(detector=pe1c, shutter_config=_shutter),
]


def ct(dets, exposure):
    """One exposure of so many seconds, as a run of its own."""
    [det] = dets
    yield from bps.mv(det.cam.acquire_time, exposure)
    md = {"sp_type": "ct", "sp_time_per_frame": exposure, "sp_computed_exposure": exposure}
    yield from bp.count(dets, md=md)
