"""A long campaign through the queueserver, with seeded faults, kills and commands.

    python benchmarks/soak.py [--points 2000] [--each 3] [--commands 15] [--one-axis] [--seed 0] [--out DIR]

`sva run` maps barium titanate over temperature and x, with the camera, the monitor and darks. This script
causes the faults, and is also the operator: it steers, starts the agent again when that has died or halted,
and restarts the manager when the agent asks for that. soak_audit.py judges the result. It takes about 40
minutes, and exits with 1 if a target is missed.
"""

import argparse
import bisect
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
from soak_relay import Relay

from sim_iocs import launch
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.dashboard.client import connect as connect_agent
from sva_bluesky.demo.campaigns import tables_of
from sva_bluesky.demo.stack import PARTS, local_stack
from sva_bluesky.errors import UserError
from sva_bluesky.queueserver.client import STUCK
from sva_bluesky.storage.journal import Journal

SPEEDUP = 1000
DARK = 10  # counts in a pixel in a second, where the sample gives 3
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
OUTAGES = (*SIZES, *(f"kill {part}" for part in PARTS), "looks idle", "pause at an end")
ENDINGS = ("shutdown", "kill agent", "stop agent", "stop at an end")  # these end the agent's process
COMMANDS = ("suggest", "pause", "review", "narrow", "exclude", "extend")
UNDO_AFTER = 15  # points, so that faults and restarts fall in between
HELD = """
import os as _os
import bluesky.plan_stubs as _bps

def held(file: str):
    while _os.path.exists(file):
        yield from _bps.sleep(0.02)
"""


def schedule(points, each, commands, chance):
    """The first and last tenths are calm, for timing. One agent lives through the second half, for memory."""
    slots = range(points // 10, points - points // 10, RECOVERY + 2)
    early = chance.sample([slot for slot in slots if slot < points / 2], each * len(ENDINGS))
    later = OUTAGES * each + COMMANDS * commands
    others = chance.sample([slot for slot in slots if slot not in early], len(later))
    return sorted(zip(early + others, ENDINGS * each + later, strict=True))


def until(condition):
    deadline = time.time() + HANG_S
    while not (found := condition()):
        if time.time() > deadline:
            raise TimeoutError(f"{condition} is still not true")
        time.sleep(0.005)
    return found


class Person:
    """Steers through the dashboard's API. `said` has each accepted command, with the time of its answer."""

    def __init__(self, folder, chance, num):
        self.said, self.num, self._folder, self._chance = [], num, folder, chance
        self._excluded = []

    def send(self, kind, *args, note=None, **options):
        verdict = getattr(connect_agent(self._folder), kind)(*args, **options)
        self.said.append({"kind": kind, "time": time.time(), "args": args, "note": note, **vars(verdict)})

    def _read(self, what, **options):
        with closing(Journal(self._folder / "journal.sqlite", read_only=True)) as journal:
            return getattr(journal, what)(**options)

    def suggest(self):
        ranges = RANGES | connect_agent(self._folder).status()["ranges"]
        self.send("suggest", {name: self._chance.uniform(*ends) for name, ends in ranges.items()}, priority=1)

    def pause(self):
        self.send("pause")
        time.sleep(2)
        self.send("resume")

    def review(self):
        def offered():
            time.sleep(0.1)
            found = [d.proposal for d in self._read("decisions", only_open=True) if d.outcome == "waiting"]
            return found[0] if found else None

        self.send("set_mode", "review")
        for kind in self._chance.sample(["reject", "reject", "approve"], 3):
            proposal = until(offered)
            self.send(kind, proposal.id, note=proposal.position)
        self.send("set_mode", "auto")

    def narrow(self):
        low, high = RANGES["temperature"]
        start = self._chance.uniform(low, high - 40)
        self.send("narrow", {"temperature": (start, start + 40)})
        return "widen"

    def widen(self):
        self.send("narrow", {})

    def exclude(self):
        measurement = self._chance.choice(self._read("measurements"))
        self.send("exclude", measurement.row, True, note=measurement.run)
        if self._chance.random() < 0.5:
            self._excluded.append(measurement)
            return "take_back"
        return None

    def take_back(self):
        measurement = self._excluded.pop(0)
        self.send("exclude", measurement.row, False, note=measurement.run)

    def extend(self):
        self.num += 1
        self.send("extend", self.num)


class Soak:
    def __init__(self, out, stack, person):
        self._person = person
        self.out, self.stack, self.beamline = out, stack, connect(stack.simulator.port)
        self.points, self.faults, self.hangs, self.halts, self.calls = [], [], 0, [], []
        self._row, self._fed = 0, time.time()
        tables = stack.tables() | tables_of(self.beamline) | {"folder": str(out / "campaign")}
        devices = {"temperature": "cryostream", "x": "x"}
        tables["axes"] = [
            {"name": name, "device": devices[name], "low": low, "high": high}
            for name, (low, high) in RANGES.items()
        ]
        self._relay = Relay(stack.control, stack.keys["QSERVER_ZMQ_PUBLIC_KEY"])
        tables["campaign"]["num"], tables["queue"]["address"] = person.num, self._relay.address
        (out / "campaign.toml").write_text(tomli_w.dumps(tables))
        self.beamline.faults.beam_dump.put(1e9)  # the campaign begins without beam
        self.start_agent()
        until(lambda: (out / "agent.log").read_text().count('"refused"') > 5 or time.sleep(0.5))
        self.beamline.faults.beam_dump.put(0)
        self._log = (out / "agent.log").open()

    def start_agent(self):
        command = [Path(sys.executable).with_name("sva"), "run", self.out / "campaign.toml"]
        key = {"TILED_API_KEY": self.stack.keys["TILED_API_KEY"]}
        with (self.out / "agent.log").open("ab") as log:
            self.agent = psutil.Popen(command, stdout=log, stderr=log, env=os.environ | key)

    def cause(self, fault):
        say(f"{fault} at point {len(self.points)}")
        self.faults.append({"kind": fault, "time": time.time(), "point": len(self.points)})
        if fault == "looks idle":
            self._relay.idle_until = time.time() + 2
        elif fault.endswith("at an end"):
            self._take_back_at_an_end(fault == "stop at an end")
        elif fault.endswith("agent"):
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

    def _take_back_at_an_end(self, stop):
        """The agent's item waits alone behind someone's plan, which ends just before the removal arrives."""
        hold = self.out / "hold"

        def end_theirs():
            hold.unlink()
            with self.stack.queue() as second:
                until(lambda: second.call("queue_get")["running_item"].get("name") != "held")

        def waits_behind():
            found = queue.call("queue_get")
            return found["running_item"].get("name") == "held" and found["items"]

        with self.stack.queue() as queue:
            hold.touch()
            queue.call("queue_item_add", item={"item_type": "plan", "name": "held", "args": [str(hold)]})
            until(waits_behind)
        self._relay.before_removal.append(end_theirs)
        if stop:
            self.agent.terminate()
            self._await_agent()
            self.start_agent()
        else:
            self._person.pause()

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
        if status is None and STUCK in self._log.read():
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
        with suppress(UserError), closing(Journal(self.out / "campaign/journal.sqlite", True)) as journal:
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
    parser.add_argument("--each", type=int, default=3, help="faults of each kind")
    parser.add_argument("--commands", type=int, default=15, help="commands of each kind")
    parser.add_argument("--one-axis", action="store_true", help="the temperature alone")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, help="a new folder for the campaign and the logs")
    args = parser.parse_args()
    if args.points < (least := 150 * args.each + 50 * args.commands):
        parser.error(f"so many faults and commands need {least} points")
    if args.one_axis:
        del RANGES["x"]
    out = (args.out or Path(tempfile.mkdtemp(prefix="sva-soak-")) / "night").resolve()
    out.mkdir(parents=True)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that the agent is ended too
    chance = random.Random(args.seed)
    due = schedule(args.points, args.each, args.commands, chance)
    iocs = partial(
        launch, speedup=SPEEDUP, seed=args.seed, frames=out / "frames", log=out / "iocs.log", dark=DARK
    )
    say(f"the logs are in {out}")
    with local_stack(out / "facility", iocs, WITNESS.format(log=str(out / "events.log")) + HELD) as stack:
        person = Person(out / "campaign", chance, args.points - args.commands)
        soak, calm_from = Soak(out, stack, person), 0
        try:
            while soak.watch():
                if due and len(soak.points) >= max(due[0][0], calm_from):
                    time.sleep(chance.random())  # so that it strikes at any moment of a point
                    if (kind := due.pop(0)[1]) in OUTAGES + ENDINGS:
                        soak.cause(kind)
                        calm_from = len(soak.points) + RECOVERY + 2
                    elif undo := getattr(person, kind)():
                        bisect.insort(due, (len(soak.points) + UNDO_AFTER, undo))
                time.sleep(0.25)
        finally:
            with suppress(psutil.Error):
                soak.agent.kill()
        beamline = soak.beamline
        state = [
            signal.get() for signal in (beamline.cryostream.mode, beamline.cryostream.phase, beamline.shutter)
        ]
    seen = {"one_axis": args.one_axis} | {
        name: getattr(soak, name) for name in ("points", "faults", "hangs", "halts", "calls")
    }
    (out / "soak.json").write_text(
        json.dumps(seen | {"num": person.num, "commands": person.said, "state": state, "recovery": RECOVERY})
    )
    return report(out)


if __name__ == "__main__":
    sys.exit(main())
