"""The simulated hardware, on loopback, for as long as the session lasts. A real beamline has no such file."""

import atexit
import logging
import os
from contextlib import ExitStack

from sim_iocs import launch

logging.getLogger("caproto").setLevel(logging.CRITICAL)  # or each late monitor prints a traceback on exit
SPEEDUP = 500
_session = ExitStack()
atexit.register(_session.close)
_simulator = _session.enter_context(launch("copper-oxide", speedup=SPEEDUP))
_simulator.wait_ready()
PREFIX = f"SIM{_simulator.port}:"
os.environ.update(
    OPHYD_CONTROL_LAYER="caproto",
    EPICS_CA_AUTO_ADDR_LIST="NO",
    EPICS_CA_ADDR_LIST=f"127.0.0.1:{_simulator.port}",
)
