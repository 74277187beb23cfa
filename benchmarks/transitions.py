"""How well transitions are found and placed, and how fast: `python benchmarks/transitions.py [FIRST COUNT]`.

The samples are those of series.py, with seeds from FIRST on. Seeds below 10000 were seen in tuning.
"""

import resource
import sys
import time
from collections import defaultdict

import numpy as np
from series import KINDS, draw

import sva_bluesky as sva

NEAR = 0.04  # of the range: a transition reported further from the true one counts as invented
NAMED = {"splitting": "continuous", "order": "continuous", "kink": "kink"}


def told(series):
    campaign = sva.Campaign([sva.Axis("x", 0, 1)])
    campaign.ingest(
        [{"x": x, "pattern": y, "abscissa": series.abscissa} for x, y in zip(series.x, series.y, strict=True)]
    )
    return campaign


def speed():
    for count in (500, 1000, 2000):
        series = draw(4, "distortion", count, bins=3000)
        began = time.process_time()
        campaign = told(series)
        ingested = time.process_time()
        found = campaign.findings().transitions
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(
            f"{len(series.x)} patterns of 3000 bins: {ingested - began:.1f} s to ingest, "
            f"{time.process_time() - ingested:.1f} s for all answers, {peak_gb:.2f} GB; {len(found)} found"
        )


def accuracy(first=10000, count=540):
    hits, invented = defaultdict(list), defaultdict(list)
    for series in map(draw, range(first, first + count)):
        found = told(series).transitions()
        near = [t for t in found if abs(t.position - series.at) < NEAR and series.kind != "none"][:1]
        invented[series.kind].append(len(found) - len(near))
        for t in near:
            named = t.kind == NAMED.get(series.kind, "step")
            hits[series.kind].append([named, abs(t.position - series.at) <= t.uncertainty, t.uncertainty])
    print("| Sample | Series | Found | Kind right | Within the interval | Median interval | Invented |")
    for kind in KINDS:
        named, covered, bars = np.reshape(hits[kind], (-1, 3)).T
        bar = f"±{np.median(bars):.4f}" if len(bars) else ""
        cells = [
            kind,
            len(invented[kind]),
            len(bars),
            int(named.sum()),
            int(covered.sum()),
            bar,
            sum(invented[kind]),
        ]
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    speed()
    accuracy(*map(int, sys.argv[1:]))
