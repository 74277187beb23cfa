"""The errors, time and memory of `Campaign.phases()`: `python benchmarks/phases.py`."""

import resource
import sys
import time
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "fixtures"))
from alloys import Powders, fraction_error

SAMPLES = {"ramp": 1, "solid_solution": 2, "eutectic": 2, "polymorphs": 2}  # and their axes
POINTS, BINS = 5000, 3000

for name in ("ramp", "eutectic"):
    powders = Powders(0, BINS, width=8)
    x = powders.rng.random((POINTS, SAMPLES[name]))
    truth, y = map(np.vstack, zip(*map(getattr(powders, name), np.split(x, 100)), strict=True))
    campaign = powders.campaign(x, y)
    began = time.process_time()
    error = fraction_error(campaign.phases().fractions, truth)
    seconds, peak_gb = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}, {POINTS} x {BINS}: {seconds:.1f} s, {peak_gb:.2f} GB, fractions off by {error:.3f}")
    del campaign

for name, dim in SAMPLES.items():
    errors = []
    for seed in range(100, 120):
        width, counts, points = np.exp(
            np.random.default_rng(seed).uniform(*np.log([[2, 100, 60], [25, 3e4, 250]]))
        )
        powders = Powders(seed, 1000, width, counts)
        x = powders.rng.random((int(points), dim))
        truth, y = getattr(powders, name)(x)
        found = powders.campaign(x, y).phases().fractions
        errors += [fraction_error(found, truth)] if found.shape == truth.shape else []
    worst = f"{np.median(errors):.3f}, at worst {max(errors):.3f}"
    print(f"{name}: the right number of phases in {len(errors)} of 20; fractions off by {worst}")
