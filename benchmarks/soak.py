"""A long campaign through the queueserver, with seeded faults and kills.

    python benchmarks/soak.py [--points 2000] [--each 3] [--seed 0] [--out DIR]

`sva run` maps barium titanate over temperature and x, with the camera, the monitor and darks. This script is
the night's bad luck, and also the operator: it starts the agent again when that has died or halted, and the
manager when the agent asks for that. What was lost, doubled or moved is judged in soak_audit.py. It takes
about an hour, and exits with 1 if a target is missed.
"""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPHYD_CONTROL_LAYER="caproto", no_proxy="127.0.0.1")

import psutil
import tomli_w
from soak_audit import RANGES, WITNESS, report

from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.demo.campaigns import tables_of
from sva_bluesky.demo.stack import PARTS, local_stack
from sva_bluesky.storage.journal import Journal

SPEEDUP = 1000
HANG_S = 300  # without a new point
DOWN_S = 5  # for which a killed server stays away
RECOVERY = 4  # points, after which a fault is taken to be over
SIZES = {
    "beam_dump": 2 * 3600,
    "stuck_motor": 1,
    "stopped_motor": 1,
    "overshoot": 8,
    "late_file": 2,
    "missing_file": 1,
    "restart": DOWN_S,
}
OUTAGES = (*SIZES, *(f"kill {part}" for part in PARTS))
ENDINGS = ("shutdown", "kill agent", "stop agent")  # these end the agent's process


def schedule(points, each, chance):
    """The first and last tenths are calm, for timing. One agent lives through the second half, for memory."""
    slots = range(points // 10, points - points // 10, RECOVERY + 2)
    early = chance.sample([slot for slot in slots if slot < points / 2], each * len(ENDINGS))
    others = chance.sample([slot for slot in slots if slot not in early], each * len(OUTAGES))
    return sorted(zip(early + others, ENDINGS * each + OUTAGES * each, strict=True))


class Soak:
    def __init__(self, out, stack, points):
        self.out, self.stack, self.beamline = out, stack, connect(stack.simulator.port)
        self.points, self.faults, self.hangs, self.halts, self.calls = [], [], 0, [], []
        self._row, self._fed = 0, time.time()
        tables = stack.tables() | tables_of(self.beamline) | {"folder": str(out / "campaign")}
        devices = {"temperature": "cryostream", "x": "x"}
        tables["axes"] = [
            {"name": name, "device": devices[name], "low": low, "high": high}
            for name, (low, high) in RANGES.items()
        ]
        tables["campaign"]["num"] = points
        (out / "campaign.toml").write_text(tomli_w.dumps(tables))
        self.start_agent()
        self._log = (out / "agent.log").open()

    def start_agent(self):
        command = [Path(sys.executable).with_name("sva"), "run", self.out / "campaign.toml"]
        with (self.out / "agent.log").open("ab") as log:
            self.agent = psutil.Popen(command, stdout=log, stderr=log, env=os.environ | self.stack.keys)

    def cause(self, fault):
        say(f"{fault} at point {len(self.points)}")
        self.faults.append({"kind": fault, "time": time.time(), "point": len(self.points)})
        if fault.endswith("agent"):
            self.agent.send_signal(signal.SIGKILL if fault == "kill agent" else signal.SIGTERM)
            self._await_agent()
            self.start_agent()
        elif fault.startswith("kill"):
            part = fault.removeprefix("kill ")
            if part == "iocs":
                self.stack.simulator.process.kill()
            self.stack.stop(part)
            time.sleep(DOWN_S)
            self.stack.start(part)
        else:
            getattr(self.beamline.faults, fault).put(SIZES.get(fault, 1))

    def _await_agent(self):
        try:
            self.agent.wait(HANG_S)
        except (psutil.TimeoutExpired, subprocess.TimeoutExpired):
            self._hang()

    def _hang(self):
        say("HANG")
        self.hangs += 1
        self.agent.kill()
        self.agent.wait()

    def watch(self):
        """Note new points, and do what an operator would. False once the campaign has ended."""
        status = self.agent.poll()
        self._count()
        if status == 0:
            return False
        if status is None and "restart it" in self._log.read():
            say("the agent asks for the manager to be restarted")
            self.calls.append(self.faults[-1]["kind"])
            self.stack.restart("manager")
        if status is None and time.time() - self._fed < HANG_S:
            return True
        if status is None:
            self._hang()
            self.stack.restart("manager")
        else:
            self.halts.append(self.faults[-1]["kind"] if self.faults else "nothing")
            say(f"the agent halted with status {status}, after {self.halts[-1]}")
        if self.beamline.cryostream.mode.get() != "Run":
            self.beamline.cryostream.command.put(10)  # RESTART
        self._fed = time.time()
        self.start_agent()
        return self.hangs + len(self.halts) <= len(self.faults) + 1

    def _count(self):
        with suppress(ValueError), closing(Journal(self.out / "campaign/journal.sqlite", True)) as journal:
            for measurement in journal.measurements(after=self._row):
                self._row, self._fed = measurement.row, time.time()
                self.points.append({"time": measurement.time, "pid": self.agent.pid, **self._weigh()})
                if len(self.points) % 100 == 0:
                    say(f"{len(self.points)} points, {self.points[-1].get('mb', 0):.0f} MB")

    def _weigh(self):
        with suppress(psutil.Error):
            if self.agent.status() != psutil.STATUS_ZOMBIE:
                return {"mb": self.agent.memory_info().rss / 1e6, "cpu_s": sum(self.agent.cpu_times()[:2])}
        return {}


def say(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--points", type=int, default=2000)
    parser.add_argument("--each", type=int, default=3, help="faults of each kind; one for 130 points at most")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a new folder for the campaign and the logs")
    args = parser.parse_args()
    if args.points < 130 * args.each:
        parser.error(f"{args.each} faults of each kind need {130 * args.each} points")
    out = (args.out or Path(tempfile.mkdtemp(prefix="sva-soak-")) / "night").resolve()
    out.mkdir(parents=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the agent is ended too
    chance = random.Random(args.seed)
    due = schedule(args.points, args.each, chance)
    iocs = partial(
        launch, speedup=SPEEDUP, seed=args.seed, frames=out / "frames", log=out / "iocs.log", dark=2
    )
    say(f"the logs are in {out}")
    with local_stack(out / "facility", iocs, WITNESS.format(log=str(out / "events.log"))) as stack:
        soak, calm_from = Soak(out, stack, args.points), 0
        try:
            while soak.watch():
                if due and len(soak.points) >= max(due[0][0], calm_from):
                    time.sleep(chance.random())  # so that it strikes at any moment of a point
                    soak.cause(due.pop(0)[1])
                    calm_from = len(soak.points) + RECOVERY + 2
                time.sleep(0.25)
        finally:
            with suppress(psutil.Error):
                soak.agent.kill()
        beamline = soak.beamline
        state = [
            signal.get() for signal in (beamline.cryostream.mode, beamline.cryostream.phase, beamline.shutter)
        ]
    seen = {name: getattr(soak, name) for name in ("points", "faults", "hangs", "halts", "calls")}
    (out / "soak.json").write_text(
        json.dumps(seen | {"num": args.points, "state": state, "recovery": RECOVERY})
    )
    return report(out)


if __name__ == "__main__":
    sys.exit(main())
