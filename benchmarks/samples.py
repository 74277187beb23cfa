"""Three samples on one heater, against three campaigns: `python benchmarks/samples.py`."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "fixtures"))
from alloys import Changer

ALONE_S = 8000
errors = {"three campaigns": [], "one pass in half the time": []}
for seed in range(4):
    changer = Changer(dict(zip("ABC", np.random.default_rng(seed).uniform(380, 820, 3), strict=True)))
    shared = changer.run(changer.campaign(budget_s=1.5 * ALONE_S))
    for label, place in changer.places.items():
        alone = changer.run(changer.campaign(budget_s=ALONE_S).sample(label), label=label)
        for own, campaign in zip(errors.values(), (alone, shared.sample(label)), strict=True):
            own.append(
                min(
                    ((abs(t.position - place), t.uncertainty) for t in campaign.transitions()),
                    default=(600, 600),
                )
            )
for name, own in errors.items():
    miss, interval = np.median(own, axis=0)
    print(f"{name}: median error {miss:.3f} K, largest {max(own)[0]:.2f} K, interval ±{interval:.2f} K")
