"""How often regions are right, and their bands hold the boundary: `python benchmarks/boundaries.py`."""

import sys
from functools import partial
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "fixtures"))
from alloys import Powders, coverage


def scattered(rng):
    return rng.random((rng.integers(120, 300), 2))


def isotherms(rng):
    ticks = np.linspace(0, 1, rng.integers(8, 14)), np.linspace(0, 1, rng.integers(15, 30))
    return np.stack(np.meshgrid(*ticks), -1).reshape(-1, 2)


for name, count in (("polymorphs", 3), ("eutectic", 4)):
    for design in (scattered, isotherms):
        right, held, widths = 0, [], []
        for seed in range(100, 112):
            powders = Powders(seed, bins=400)
            x = design(powders.rng)
            regions = powders.campaign(x, getattr(powders, name)(x)[1]).regions()
            right += len(regions.phases) == count
            held.append(coverage(regions, partial(powders.regions, name)))
            widths += [np.linalg.norm(curve.high - curve.low, axis=1).mean() / 2 for curve in regions.curves]
        bands = f"bands of ±{np.median(widths):.3f} hold {np.mean(held):.0%}"
        print(f"{name}, {design.__name__}: the right number of regions in {right} of 12; {bands}", flush=True)
