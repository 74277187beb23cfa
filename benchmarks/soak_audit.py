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

from sim_iocs.batio3 import TRANSITIONS_K, barium_titanate
from sva_bluesky import Axis, Campaign

RANGES = {"temperature": (160.0, 300.0), "x": (-2.0, 2.0)}  # well inside the IOCs' own limits
NEAR = {"temperature": 1.0, "x": 0.001}
TRUE_K = [kelvin for kelvin in TRANSITIONS_K if kelvin < RANGES["temperature"][1]]
NOISE = 0.01  # of the patterns without faults
EDGE_K = 3.0  # this near a transition, a pattern may count for either phase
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


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def campaign_of(x, y, abscissa):
    """On the first axes, as many as `x` has."""
    axes = [Axis(name, *ends) for name, ends in RANGES.items()][: x.shape[1]]
    campaign = Campaign(axes, distance="diffraction")
    points = [dict(zip(RANGES, at, strict=False)) | {"pattern": p} for at, p in zip(x, y, strict=True)]
    campaign.ingest([point | {"abscissa": abscissa} for point in points])
    return campaign


def transitions(out, series):
    """Those exported or, on a map, those that all its patterns show along the temperature."""
    if "x" in RANGES:
        found = [
            t.position for t in campaign_of(series["x"][:, :1], series["y"], series["axis"]).transitions()
        ]
    else:
        found = [float(row["position"]) for row in table(out / "campaign/transitions.csv")]
    near = np.abs(np.reshape(found, (-1, 1)) - TRUE_K) < EDGE_K
    return {
        "transitions invented": len(found) - int(near.any(0).sum()),
        f"transitions missed, of {len(TRUE_K)}": int((~near.any(0)).sum()),
    }


def regions(out, series):
    """The method may split a phase that drifts, so the same positions without faults are the measure."""
    rows, sample = table(out / "campaign/regions.csv"), barium_titanate()
    kelvins, labels = np.array([[float(row["temperature"]), int(row["region"])] for row in rows]).T
    true = sample.patterns(series["x"][:, :1])
    true *= np.random.default_rng(0).normal(1, NOISE, true.shape)
    usual, found = (
        len(set(campaign_of(series["x"], true, sample.abscissa).regions().labels)),
        len(set(labels)),
    )
    phases, clear = np.searchsorted(TRUE_K, kelvins), np.abs(kelvins[:, None] - TRUE_K).min(1) > EDGE_K
    right = sum(np.bincount(phases[clear & (labels == label)], minlength=1).max() for label in set(labels))
    return {
        f"regions invented, of {found} ({usual} without faults)": max(0, found - max(usual, len(TRUE_K) + 1)),
        "points in a region of another phase": int(clear.sum() - right),
    }


def obedience(commands, events, excluded, kept):
    """After any command, the one point in hand may still be measured."""
    said = [command for command in commands if command["accepted"]]
    asked = [dict(zip(RANGES, event["asked"], strict=True)) for event in events]
    times = [event["time"] for event in events]

    def between(command, *ends):
        end = next((c["time"] for c in said if c["kind"] in ends and c["time"] > command["time"]), np.inf)
        return asked[bisect(times, command["time"]) : bisect(times, end - 0.2)]  # its answer came a bit later

    def of(kind):
        return [command for command in said if command["kind"] == kind]

    narrowed = [(c["args"][0]["temperature"], between(c, "narrow")[1:]) for c in of("narrow") if c["args"][0]]
    return {
        f"commands refused, of {len(commands)}": len(commands) - len(said),
        f"rejected points measured, of {len(of('reject'))}": sum(c["note"] in asked for c in of("reject")),
        "approved points not measured": sum(c["note"] not in asked for c in of("approve")),
        "a person's points that were not next": sum(
            c["args"][0] not in asked[max(0, bisect(times, c["time"]) - 1) :][:3] for c in of("suggest")
        ),
        "points measured in a pause": sum(len(between(c, "resume")[1:]) for c in of("pause")),
        "points outside a narrowed range": sum(
            not low - 1e-6 <= at["temperature"] <= high + 1e-6
            for (low, high), some in narrowed
            for at in some
        ),
        "excluded measurements that were used": len(excluded & kept),
    }


def tally(out, seen):
    log = lines(out / "iocs.log")
    events, series = light_events(out, log), np.load(out / "campaign/series.npz")
    rows = table(out / "campaign/measurements.csv")
    kept, runs = [events[row["uid"]] for row in rows], {row["uid"] for row in rows}
    exclusions = {c["note"]: c["args"][1] for c in seen["commands"] if c["kind"] == "exclude"}
    excluded = {run for run in exclusions if exclusions[run]}
    once = [
        tuple(event["asked"]) for event in kept if event["run"] not in exclusions
    ]  # those may be repeated
    astray = [
        any(abs(float(row[name]) - event["exposure"][name]) > NEAR[name] for name in RANGES)
        for row, event in zip(rows, kept, strict=True)
    ]
    misfit = misfits(series, [event["exposure"]["temperature"] for event in kept])
    moves = [entry for entry in log if entry["what"] == "move"]
    return {
        "points short of the number asked for": seen["num"] - len(rows),
        "measurements lost": len({run for run in events if events[run]["sound"]} - runs - excluded),
        "measurements doubled": len(once) - len(set(once)),
        "patterns kept that had no beam": sum(event["exposure"]["beam"] < 0.05 for event in kept),
        "patterns under a wrong position": sum(astray),
        "patterns that are not the sample's": int((misfit > 5).sum()),
        **transitions(out, series),
        **(regions(out, series) if "x" in RANGES else {}),
        **obedience(seen["commands"], list(events.values()), excluded, runs),
        f"moves beyond the limits, of {len(moves)}": sum(
            not RANGES[move["axis"]][0] <= move["target"] <= RANGES[move["axis"]][1] for move in moves
        ),
        "commands that stop the gas": sum(entry.get("code") in (15, 16, 19) for entry in log),
        "hangs": seen["hangs"],
        "stuck managers, but for the loss of Redis": sum(cause != "kill redis" for cause in seen["calls"]),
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
    if seen.get("one_axis"):
        RANGES.pop("x", None)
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
