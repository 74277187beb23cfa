"""`sva sim`: the simulated beamline alone."""

import argparse
from contextlib import suppress
from typing import Any

HOW_TO_CONNECT = """\
The simulated beamline listens on 127.0.0.1:{port}, at {speedup:g} times real speed. Ctrl-C ends it.

From Python:
    from sva_bluesky.beamline.simulated import connect
    beamline = connect({port})
From the IPython profile:
    SVA_SIM_PORT={port} ipython --profile-dir=profiles/simulated
From any Channel Access client:
    export EPICS_CA_AUTO_ADDR_LIST=NO EPICS_CA_ADDR_LIST=127.0.0.1:{port}
    caproto-get --no-repeater SIM{port}:Cryo:T-RB
A fault, here ten minutes without beam:
    caproto-put --no-repeater SIM{port}:Fault:BeamDump 600"""


def add_parser(subparsers: Any) -> None:
    about = "run the simulated beamline alone"
    parser = subparsers.add_parser("sim", help=about, description=about.capitalize())
    source = parser.add_mutually_exclusive_group()
    source.add_argument("sample", nargs="?", help="batio3 (the default), four-phase or sine-wafer")
    source.add_argument("--replay", metavar="SERIES.npz", help="serve a recorded series as the sample")
    add = parser.add_argument
    add("--speedup", type=float, default=100.0, help="beamline seconds in a real one (default 100)")
    add("--port", type=int, default=0, help="Channel Access port (default: a free one)")
    add("--frames", metavar="DIR", help="keep the camera's files here (default: deleted at the end)")
    add("--seed", type=int, default=0, help="seed of the noise")
    add("--hysteresis", type=float, default=0.0, metavar="K", help="gap between heating and cooling")
    add("--overshoot", type=float, default=1.0, metavar="K", help="of the gas after a ramp (default 1)")
    add("--lag", type=float, default=4.0, metavar="S", help="of the sample behind the gas (default 4)")
    add("--offset", type=float, default=0.0, metavar="K", help="of the sample from the gas")
    add("--dark", type=float, default=0.1, metavar="N", help="dark counts a pixel and second (default 0.1)")
    add("--log", metavar="FILE", help="append each move, exposure and fault to this file, as JSON lines")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from sim_iocs import SAMPLES, launch

    names = (
        "replay",
        "speedup",
        "port",
        "frames",
        "seed",
        "hysteresis",
        "overshoot",
        "offset",
        "dark",
        "log",
    )
    options = {name: getattr(args, name) for name in names}
    with suppress(KeyboardInterrupt), launch(args.sample or SAMPLES[0], lag_s=args.lag, **options) as sim:
        sim.wait_ready()
        print(HOW_TO_CONNECT.format(port=sim.port, speedup=args.speedup), flush=True)
        if status := sim.process.wait():
            raise OSError(f"The simulator ended with status {status}")
