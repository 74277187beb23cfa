"""What a beamline's profile has already: a RunEngine and devices. Here the devices are simulated.

    ipython --profile-dir=profiles/simulated

It connects to the simulator on SVA_SIM_PORT, or else starts one that lasts as long as the session.
"""

import atexit
import os
from contextlib import ExitStack

from bluesky import RunEngine

from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect

if "SVA_SIM_PORT" in os.environ:
    beamline = connect(int(os.environ["SVA_SIM_PORT"]), timeout=5)
else:
    _session = ExitStack()
    atexit.register(_session.close)
    beamline = connect(_session.enter_context(launch(frames="sva-campaigns/frames")).port)

RE = RunEngine()
detector, cryostream = beamline.detector, beamline.cryostream
stage_x, stage_y = beamline.stage_x, beamline.stage_y
