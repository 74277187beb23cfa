"""Composition against temperature, against the best lattice in equal time: `python benchmarks/diagram.py`."""

import sys
import time
from pathlib import Path

from scipy.stats import gmean

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "fixtures"))
from alloys import HotStage, Powders

STAGE = HotStage(heat_s=2400, settle_s=45, cross_s=10, dwell_s=15, budget_s=9000)

for name in ("slanted", "polymorphs", "eutectic"):
    leads, began, points = [], time.process_time(), 0
    for seed in range(100, 104):
        powders = Powders(seed)
        x = STAGE.mapped(powders, name).x
        leads.append(STAGE.best_lattice(powders, name) / powders.error(name, x))
        points += len(x)
    spread, each_ms = f"{min(leads):.1f} to {max(leads):.1f}", 1e3 * (time.process_time() - began) / points
    print(
        f"{name}: {gmean(leads):.1f} times below the best lattice ({spread}); {each_ms:.0f} ms a point",
        flush=True,
    )
