"""CPU time and memory of a decision in a large campaign: `python benchmarks/decisions.py`."""

import resource
import time

import numpy as np

import sva_bluesky as sva

POINTS, BINS, DECISIONS = 5000, 4000, 20


def measure(axes, rng):
    q = np.linspace(0, 1, BINS)
    phases = np.exp(-(((q - np.array([[0.3], [0.7]])) / 0.005) ** 2))

    def point(position):
        share = 1 / (1 + np.exp(-80 * (np.linalg.norm(list(position.values())) / np.sqrt(len(axes)) - 0.5)))
        return {**position, "pattern": [share, 1 - share] @ phases + 0.03 * rng.standard_normal(BINS)}

    campaign = sva.Campaign([sva.Axis(name, 0, 1) for name in axes])
    for _ in range(POINTS // 250):
        campaign.ingest([point(dict(zip(axes, x, strict=True))) for x in rng.random((250, len(axes)))])
    seconds = []
    for _ in range(DECISIONS):
        began = time.process_time()
        [asked] = campaign.suggest(1)
        campaign.ingest([point({name: asked[name] for name in axes}) | {"_id": asked["_id"]}])
        seconds.append(time.process_time() - began)
    return seconds


for axes in ("x", "xy", "xyz", "xyzuvw"):
    seconds = measure(axes, np.random.default_rng(0))
    peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(
        f"{len(axes)} axes: mean {np.mean(seconds):.2f} s, worst {max(seconds):.2f} s, peak {peak_gb:.2f} GB"
    )
