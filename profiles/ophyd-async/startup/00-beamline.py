"""A beamline's own start-up file, with ophyd-async devices. It knows nothing of the agent.

Its PVs are those of `sva sim ceramic`, and SVA_SIM_PORT is that simulator's port.
"""

import os

import numpy as np
from bluesky import RunEngine
from ophyd_async.core import (
    Array1D,
    AsyncStatus,
    StandardReadable,
    StandardReadableFormat,
    init_devices,
    wait_for_value,
)
from ophyd_async.epics.core import epics_signal_r, epics_signal_rw

PREFIX = f"SIM{os.environ['SVA_SIM_PORT']}:"
os.environ |= {
    "EPICS_CA_ADDR_LIST": f"127.0.0.1:{os.environ['SVA_SIM_PORT']}",
    "EPICS_CA_AUTO_ADDR_LIST": "NO",
}


class Eurotherm(StandardReadable):
    tolerance = 1.0

    def __init__(self, prefix, name=""):
        with self.add_children_as_readables(StandardReadableFormat.HINTED_SIGNAL):
            self.readback = epics_signal_r(float, prefix + "PV:RBV")
        with self.add_children_as_readables(StandardReadableFormat.CONFIG_SIGNAL):
            self.ramp_rate = epics_signal_rw(float, prefix + "RR")
        self.setpoint = epics_signal_rw(float, prefix + "SP")
        super().__init__(name)

    @AsyncStatus.wrap
    async def set(self, target):
        await self.setpoint.set(target)
        await wait_for_value(self.readback, lambda at: abs(at - target) < self.tolerance, timeout=None)


class Diffractometer(StandardReadable):
    def __init__(self, prefix, name=""):
        with self.add_children_as_readables():
            self.counts = epics_signal_r(Array1D[np.float64], prefix + "Intensity")
        with self.add_children_as_readables(StandardReadableFormat.CONFIG_SIGNAL):
            self.q = epics_signal_r(Array1D[np.float64], prefix + "Abscissa")
            self.acquire_time = epics_signal_rw(float, prefix + "AcquireTime")
        self.acquire = epics_signal_rw(int, prefix + "Acquire")
        super().__init__(name)

    @AsyncStatus.wrap
    async def trigger(self):
        await self.acquire.set(1, timeout=None)


RE = RunEngine()
with init_devices():
    furnace = Eurotherm(PREFIX + "Furnace:")
    sample_T = epics_signal_r(float, PREFIX + "Furnace:TC:RBV")
    diffractometer = Diffractometer(PREFIX + "Spec:")
