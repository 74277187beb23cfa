"""Judges a soak's folder: `python benchmarks/soak_audit.py DIR`.

The campaign's exports are held against two witnesses that the agent cannot write to: the IOCs' log of what
they were told and what each exposure saw, and a subscriber in the queueserver's worker that logs each event.
"""

import csv
import json
import sys
from bisect import bisect
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

from sim_iocs.batio3 import barium_titanate

RANGES = {"temperature": (160.0, 300.0), "x": (-2.0, 2.0)}  # well inside the IOCs' own limits
NEAR = {"temperature": 1.0, "x": 0.001}
WITNESS = """
import json as _json

def _witness(name, doc):
    if name == "start":
        _witness.run = doc["uid"]
    elif name == "event":
        asked = [value for key, value in doc["data"].items() if key.startswith("sva_target_")]
        with open({log!r}, "a") as log:
            print(_json.dumps({{"run": _witness.run, "time": doc["time"], "asked": asked}}), file=log)

RE.subscribe(_witness)
"""


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def light_events(out, log):
    """By run, each with the exposure that it reports, and whether that should have given a good pattern."""
    exposures = [entry for entry in log if entry["what"] == "exposure"]
    times, events, dark_is_sound = [entry["time"] for entry in exposures], {}, False
    for fault in (entry for entry in log if entry.get("kind") == "MissingFile"):
        exposures[bisect(times, fault["time"]) - 1]["unwritten"] = True
    shutdowns = [entry["time"] for entry in log if entry.get("kind") == "Shutdown"]
    for event in lines(out / "events.log"):
        exposure = exposures[bisect(times, event["time"]) - 1]
        written, event["exposure"] = not exposure.get("unwritten") and not exposure.get("reported"), exposure
        exposure["reported"] = True
        if not event["asked"]:
            dark_is_sound = written
            continue
        there = all(abs(exposure[n] - to) < NEAR[n] for n, to in zip(RANGES, event["asked"], strict=True))
        # The IOC logs the middle of an exposure, and would miss the gas stopping after that.
        there &= not any(event["time"] - 1 < shutdown < event["time"] for shutdown in shutdowns)
        events[event["run"]] = event | {
            "sound": written and dark_is_sound and there and exposure["beam"] > 0.5
        }
    return events


def misfits(series, temperatures):
    """Of each pattern from the sample's at the true temperature, over that of the usual pattern."""
    sample, kept = barium_titanate(), np.isfinite(series["y"]).all(0)
    true = [np.interp(series["axis"][kept], sample.abscissa, y) for y in sample.patterns(np.c_[temperatures])]
    ratio = series["y"][:, kept] / true
    misfit = np.abs(ratio / np.median(ratio, 0) - 1).mean(1)
    return misfit / np.median(misfit)


def tally(out, seen):
    log = lines(out / "iocs.log")
    events, series = light_events(out, log), np.load(out / "campaign/series.npz")
    with (out / "campaign/measurements.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    kept = [events[row["uid"]] for row in rows]
    astray = [
        any(abs(float(row[name]) - event["exposure"][name]) > NEAR[name] for name in RANGES)
        for row, event in zip(rows, kept, strict=True)
    ]
    misfit = misfits(series, [event["exposure"]["temperature"] for event in kept])
    moves = [entry for entry in log if entry["what"] == "move"]
    return {
        "points short of the number asked for": seen["num"] - len(rows),
        "measurements lost": len({run for run in events if events[run]["sound"]} - {e["run"] for e in kept}),
        "measurements doubled": len(kept) - len({tuple(event["asked"]) for event in kept}),
        "patterns kept that had no beam": sum(event["exposure"]["beam"] < 0.05 for event in kept),
        "patterns under a wrong position": sum(astray),
        "patterns that are not the sample's": int((misfit > 5).sum()),
        f"moves beyond the limits, of {len(moves)}": sum(
            not RANGES[move["axis"]][0] <= move["target"] <= RANGES[move["axis"]][1] for move in moves
        ),
        "commands that stop the gas": sum(entry.get("code") in (15, 16, 19) for entry in log),
        "hangs": seen["hangs"],
        "halts, but for a cryostream's shutdown": sum(cause != "shutdown" for cause in seen["halts"]),
        "devices left unsafe": sum(
            a != b for a, b in zip(seen["state"], ["Run", "Hold", "Closed"], strict=True)
        ),
    }


def print_costs(seen):
    """A fault's cost is the time that the next few points took, over what they take in calm."""
    times, lost = np.sort([point["time"] for point in seen["points"]]), defaultdict(list)
    for fault in seen["faults"]:
        last = bisect(times, fault["time"]) - 1
        usual = np.median(np.diff(times[max(0, last - 30) : last + 30]))
        after = min(last + seen["recovery"] + 1, len(times) - 1)
        lost[fault["kind"]].append(times[after] - times[last] - usual * (after - last))
    print("\nReal seconds lost to each fault, its own length included")
    calls = Counter(seen["halts"] + seen["calls"])
    for kind, seconds in sorted(lost.items()):
        called = f"  needed the operator {calls[kind]} times" * (kind in calls)
        print(f"  {kind:15} median {np.median(seconds):6.1f}  worst {max(seconds):6.1f}{called}")


def print_growth(seen):
    points = [point for point in seen["points"] if "mb" in point]
    span, lived = len(seen["points"]) // 20, [point for point in points if point["pid"] == points[-1]["pid"]]
    stretches = {
        "start": points[span : 2 * span],
        "last restart": lived[span : 2 * span],
        "end": lived[-span - 3 : -3],
    }
    print(f"\n{'The agent at the':16}  point    MB  s a point  CPU s a point")
    for name, some in stretches.items():
        if len(some) > 1:
            wall, cpu = np.median(np.diff([p["time"] for p in some])), some[-1]["cpu_s"] - some[0]["cpu_s"]
            number, mb = seen["points"].index(some[-1]) + 1, np.median([point["mb"] for point in some])
            print(f"  {name:14} {number:6} {mb:5.0f} {wall:10.2f} {cpu / (len(some) - 1):14.3f}")


def report(out):
    """Returns the exit status."""
    seen = json.loads((out / "soak.json").read_text())
    counts, times = tally(out, seen), [point["time"] for point in seen["points"]]
    print(
        f"\n{len(times)} points and {len(seen['faults'])} faults in {np.ptp(times) / 60:.0f} min; targets: 0"
    )
    for name, count in counts.items():
        print(f"  {count:4}  {name}")
    print_costs(seen)
    print_growth(seen)
    return int(any(counts.values()))


if __name__ == "__main__":
    sys.exit(report(Path(sys.argv[1])))
