"""What the agent adds to the beamline's own plans, on soft devices that take no time.

python benchmarks/own_plans.py
"""

import tempfile
import time

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import numpy as np
from bluesky import RunEngine
from ophyd.sim import SynAxis, SynSignal
from scipy.special import expit

import sva_bluesky as sva

RNG, BINS = np.random.default_rng(0), np.linspace(0, 1, 3000)
x, energy = SynAxis(name="x"), SynAxis(name="energy")


def absorption(at):
    return expit((at - 0.4 - 0.1 * expit((x.position - 6) / 0.1)) / 0.02) + RNG.normal(0, 0.002, np.shape(at))


camera = SynSignal(lambda: absorption(BINS), name="camera")
i0, it = (
    SynSignal(lambda: 1e5, name="I0"),
    SynSignal(lambda: 1e5 * np.exp(-absorption(energy.position)), name="It"),
)


def seconds(plan):
    began = time.perf_counter()
    RunEngine()(plan)
    return time.perf_counter() - began


def compare(title, detectors, num, step, **options):
    def plain():
        for at in np.linspace(0, 10, num):
            yield from bps.mv(x, at)
            yield from step()

    with tempfile.TemporaryDirectory() as folder:
        quiet = {"folder": folder, "tiled": False, "dashboard": False, "report": lambda text: None}
        plan = sva.explore(detectors, x, 0, 10, num=num, per_step=step, **quiet, **options)
        ours, theirs = seconds(plan), seconds(plain())
        found = ", ".join(f"{t.position:.2f}" for t in plan.campaign.transitions())
    print(f"{title}: {ours:.1f} s, and {theirs:.1f} s without the agent. Found {found}; true 6", flush=True)


for num in (40, 400):
    compare(f"{num} points, each a run of count", [camera], num, lambda: bp.count([camera]))
for count in (100, 1000):
    spectrum = {"pattern": "ln(I0/It)", "abscissa": "energy"}
    compare(
        f"12 scans of {count} energies",
        [i0, it],
        12,
        lambda n=count: bp.scan([i0, it], energy, 0, 1, n),
        **spectrum,
    )
