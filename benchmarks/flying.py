"""The share of the time in which the detector exposes on the fly, and the rate of large frames.

    python benchmarks/flying.py [--seconds 30] [explore] [queueserver] [frames]

The simulator runs at real speed. Each figure runs from the start of the third exposure to that of the last,
so it leaves out the first dark and the integrator's set-up. The duty is counted from the IOC's own log.
"""

import argparse
import json
import os
import tempfile
import threading
import time
from contextlib import nullcontext
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPHYD_CONTROL_LAYER="caproto")

import h5py
import numpy as np
from bluesky import RunEngine
from event_model import compose_stream_resource
from frames import scene
from ophyd.status import Status

import sva_bluesky as sva
from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.demo.campaigns import tables_of
from sva_bluesky.demo.stack import local_stack
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.serve import serve

EXPOSURE_S, FRAME_S, SIDE, STORED = 1.0, 0.18, 2048, 4
QUIET = {"tiled": False, "report": len}


def duty(log):
    entries = map(json.loads, log.read_text().splitlines())
    ends = [entry["time"] for entry in entries if entry["what"] == "exposure" and entry["beam"] > 0.5][2:]
    return f"{EXPOSURE_S * (len(ends) - 1) / (ends[-1] - ends[0]):.1%} exposing over {len(ends)} frames"


def explore(scratch, seconds):
    """The camera with its files, a shutter and a monitor."""
    with launch(speedup=1, log=scratch / "log") as sim:
        beamline = connect(sim.port)
        beamline.camera.cam.acquire_time.set(EXPOSURE_S).wait()
        options = {"poni": beamline.poni, "pixel_mask": beamline.mask, "monitor": "i0", **QUIET}
        options |= {"shutter": beamline.shutter, "distance": "diffraction", "folder": scratch / "out"}
        detectors = [beamline.camera, beamline.monitor]
        RunEngine()(
            sva.explore(detectors, beamline.cryostream, 150, 155, fly=True, budget_s=seconds, **options)
        )
    return f"{duty(scratch / 'log')} (target 90%)"


def queueserver(scratch, seconds):
    with local_stack(scratch / "stack", partial(launch, speedup=1, log=scratch / "log")) as stack:
        os.environ.update(stack.keys)
        beamline = connect(stack.simulator.port)
        beamline.camera.cam.acquire_time.set(EXPOSURE_S).wait()
        tables = stack.tables() | tables_of(beamline, fly=True) | {"folder": str(scratch / "out")}
        tables["axes"][0]["high"] = 155
        tables["campaign"]["budget_s"] = seconds + 10
        serve(CampaignFile.of(tables), threading.Event(), lambda _: nullcontext(), report=len)
    return f"{duty(scratch / 'log')} (target 80%)"


class Streamer:
    """A detector whose frames are in an HDF5 file already, so that writing them takes no time here."""

    name, parent, exposure_s = "large", None, FRAME_S

    def __init__(self, path):
        parameters = {"dataset": "data", "chunk_shape": [1, SIDE, SIDE]}
        self.stream = compose_stream_resource(
            mimetype="application/x-hdf5", uri=path.as_uri(), data_key="image", parameters=parameters
        )
        self.unsent, self.began = [("stream_resource", self.stream.stream_resource_doc)], []

    def trigger(self):
        indices = {"start": len(self.began), "stop": len(self.began) + 1}
        self.unsent.append(("stream_datum", self.stream.compose_stream_datum(indices)))
        self.began.append((time.monotonic(), time.process_time()))
        threading.Timer(FRAME_S, (status := Status()).set_finished).start()
        return status

    def collect_asset_docs(self):
        documents, self.unsent = self.unsent, []
        return documents

    def read(self):
        return {}

    def describe(self):
        return {"image": {"source": "", "dtype": "array", "shape": [1, SIDE, SIDE], "external": "STREAM:"}}


def frames(scratch, seconds):
    """Each is read from its file, masked, integrated, journalled and decided on."""
    geometry, dark, mask, expose = scene(SIDE)
    count, rng = int(seconds / FRAME_S), np.random.default_rng(0)
    with h5py.File(scratch / "frames.h5", "w") as file:
        file["few"] = [rng.poisson(expose(0) - dark).astype("u2") + dark for _ in range(STORED)]
        layout = h5py.VirtualLayout((count + 2, SIDE, SIDE), "u2")
        for index in range(count + 2):
            layout[index] = h5py.VirtualSource(file["few"])[index % STORED]
        file.create_virtual_dataset("data", layout)
    detector = Streamer(scratch / "frames.h5")
    options = {
        "md": {"calibration_md": geometry},
        "pixel_mask": mask,
        "dark": dark,
        "folder": scratch / "out",
    }
    with launch(speedup=1) as sim:
        axis = connect(sim.port).cryostream, 150, 155
        plan = sva.explore(
            [detector], *axis, fly=True, budget_s=seconds, distance="diffraction", **options, **QUIET
        )
        RunEngine()(plan)
    period_s, cpu_s = np.diff(detector.began[2:], axis=0).mean(0)
    used = f"{cpu_s * 1e3:.0f} ms of CPU each, {len(plan.campaign)} of {len(detector.began)} used"
    return f"{1 / period_s:.2f} a second of at most {1 / FRAME_S:.2f} (target 5), {used}"


def main():
    cases = {case.__name__: case for case in (explore, queueserver, frames)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("cases", nargs="*", default=list(cases))
    args = parser.parse_args()
    for name in args.cases:
        with tempfile.TemporaryDirectory() as scratch:
            found = cases[name](Path(scratch), args.seconds)
        print(f"{name}: {found}; load {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores", flush=True)


if __name__ == "__main__":
    main()
