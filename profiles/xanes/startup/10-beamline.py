# ruff: noqa: F821  (IPython runs the start-up files in one namespace)
"""An absorption beamline's profile, with a scan like that of NSLS-II's BMM. It knows nothing of the agent."""

import bluesky.plans as bp
import numpy as np
from bluesky import RunEngine, SupplementalData
from cycler import cycler
from ophyd import Component, Device, EpicsSignal, EpicsSignalRO
from ophyd.pv_positioner import PVPositionerIsClose
from ophyd.signal import EpicsSignalBase
from ophyd.status import Status

EpicsSignalBase.set_defaults(timeout=20, connection_timeout=20)


class Electrometer(Device):
    I0 = Component(EpicsSignalRO, "I0", kind="hinted")
    It = Component(EpicsSignalRO, "It", kind="hinted")
    acquire = Component(EpicsSignal, "Acquire", kind="omitted")

    def trigger(self):
        status = Status(self)
        self.acquire.put(1, use_complete=True, callback=lambda **_: status.set_finished())
        return status


class Furnace(PVPositionerIsClose):
    setpoint = Component(EpicsSignal, "SP")
    readback = Component(EpicsSignalRO, "PV:RBV", kind="hinted")
    atol, rtol = 1.0, 0.0


quadem = Electrometer(f"{PREFIX}Xas:", name="quadem")
quadem.I0.name, quadem.It.name = "I0", "It"
energy = EpicsSignal(f"{PREFIX}Xas:Energy_RBV", f"{PREFIX}Xas:Energy", name="dcm_energy", put_complete=True)
dwell_time = EpicsSignal(f"{PREFIX}Xas:IntegrationTime", name="dwell_time", put_complete=True)
ring = EpicsSignalRO(f"{PREFIX}Beam:Current", name="ring_current")
furnace = Furnace(f"{PREFIX}Furnace:", name="furnace", egu="K", limits=(290, 1300))
furnace.readback.name = "temperature"

RE = RunEngine()
RE.preprocessors.append(SupplementalData(baseline=[ring]))


def xafs(e0=8979, edge_step=1.0):
    """One spectrum, in fine steps across the edge, and with more time at each energy above it."""
    grid = e0 + np.r_[np.arange(-25, -5, 5), np.arange(-5, 30, edge_step), np.arange(30, 100, 10)]
    times = np.where(grid < e0 + 30, 0.5, 1.0)
    md = {"plan_name": "scan_nd xafs transmission", "XDI": {"Element": {"symbol": "Cu", "edge": "K"}}}
    return (yield from bp.scan_nd([quadem], cycler(energy, grid) + cycler(dwell_time, times), md=md))
