"""Time per point of `explore` against `list_scan` over the same points, IOCs and storage.

    python benchmarks/overhead.py [--points 30] [--speedup 5000]

The simulator runs as fast as it can, so that travel hides as little as possible. The GP's time, in
`Campaign.suggest`, is taken out. Both sides start and write an embedded Tiled store. Each figure is the
median of three tries.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from unittest import mock

os.environ.update(OMP_NUM_THREADS="1", OPHYD_CONTROL_LAYER="caproto")

import bluesky.plan_stubs as bps
import numpy as np
from bluesky import RunEngine
from bluesky.plans import list_scan
from bluesky_tiled_plugins import TiledWriter
from tiled.client import from_uri
from tiled.server import SimpleTiledServer

import sva_bluesky as sva
from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect

TRIES = 3


def run_explore(RE, beamline, folder, points):
    """The positions asked for, and the seconds in the run and in all."""
    suggest, thinking, documents = sva.Campaign.suggest, [], []

    def timed(*args):
        began = time.perf_counter()
        suggestions = suggest(*args)
        thinking.append(time.perf_counter() - began)
        return suggestions

    bounds = [
        item for m, a in zip(beamline.motors, beamline.axes, strict=True) for item in (m, a.low, a.high)
    ]
    options = {"distance": beamline.distance, "poni": beamline.poni, "pixel_mask": beamline.mask}
    plan = sva.explore([beamline.detector], *bounds, num=points, folder=folder, report=len, **options)
    began = time.perf_counter()
    with mock.patch.object(sva.Campaign, "suggest", timed):
        RE(plan, lambda _, doc: documents.append(doc))
    total = time.perf_counter() - began
    events = [doc["data"] for doc in documents if "seq_num" in doc]
    positions = [[event[f"sva_target_{axis.name}"] for event in events] for axis in beamline.axes]
    return positions, np.array([documents[-1]["time"] - documents[0]["time"], total]) - sum(thinking)


def run_list_scan(RE, beamline, folder, positions):
    documents = []
    plan = list_scan(
        [beamline.detector], *(i for pair in zip(beamline.motors, positions, strict=True) for i in pair)
    )
    began = time.perf_counter()
    with SimpleTiledServer(folder, readable_storage=[beamline.frames]) as server:
        RE(plan, [lambda _, doc: documents.append(doc), TiledWriter(from_uri(server.uri))])
    return np.array([documents[-1]["time"] - documents[0]["time"], time.perf_counter() - began])


def compare(RE, beamline, scratch, points):
    def home():
        RE(bps.mv(*(i for m, a in zip(beamline.motors, beamline.axes, strict=True) for i in (m, a.low))))

    home()
    positions, ours = run_explore(RE, beamline, scratch / "explore", points)
    home()
    return ours / points, run_list_scan(RE, beamline, scratch / "scan", positions) / points


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--points", type=int, default=30)
    parser.add_argument("--speedup", type=float, default=5000)
    args, RE = parser.parse_args(), RunEngine()
    print(f"{'ms per point':34}{'explore':>9}{'list_scan':>11}{'ratio':>7}")
    for sample in ("batio3", "sine-wafer"):
        with tempfile.TemporaryDirectory() as scratch, launch(sample, speedup=args.speedup) as sim:
            beamline = connect(sim.port)
            compare(RE, beamline, Path(scratch, "warm-up"), 2)  # imports, and first connections
            tries = [compare(RE, beamline, Path(scratch, str(i)), args.points) for i in range(TRIES)]
        ours, plain = np.median(tries, axis=0)
        for span, a, b in zip(("start to stop", "with storage, exports"), ours, plain, strict=True):
            print(f"{sample:12}{span:22}{a * 1e3:9.0f}{b * 1e3:11.0f}{a / b:7.2f}")


if __name__ == "__main__":
    main()
