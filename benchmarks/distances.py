"""The distances side by side on BaTiO3: `python benchmarks/distances.py [series.npz [SEEDS]]`.

The series needs `fractions` (n, 4) of the phases as well. Without a file, a simulated one is used.
"""

import sys
import time
from pathlib import Path

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.stats import gmean

import sva_bluesky as sva
from sim_iocs.batio3 import barium_titanate
from sva_bluesky.learning import training

CIFS = sorted((Path(__file__).parents[1] / "examples" / "batio3").glob("*.cif"))
COUNTS = (16, 20, 25, 30)


def simulated():
    sample, rng, x = barium_titanate(), np.random.default_rng(0), np.linspace(150, 445, 60)[:, None]
    y = np.array([sample.measure(position, rng) for position in x])
    return {"x": x, "axis": sample.abscissa, "y": y, "fractions": sample.truth(x)}


def explore(series, distance, num):
    x = series["x"][:, 0]
    campaign = sva.Campaign([sva.Axis("T", x[0], x[-1])], distance=distance, candidates=x[:, None], num=num)
    while points := campaign.suggest(1):
        y = series["y"][np.abs(x - points[0]["T"]).argmin()]
        campaign.ingest([{**points[0], "pattern": y, "abscissa": series["axis"]}])
    return campaign


def error(series, measured):
    """The paper's: the phase fractions, interpolated between the measured points."""
    x, fractions = series["x"][:, 0], series["fractions"]
    rows = np.unique(np.abs(x - measured).argmin(1))
    return np.mean((make_interp_spline(x[rows], fractions[rows], k=1)(x) - fractions) ** 2)


def crossings(series):
    """Where each phase overtakes the one before."""
    x, lead = series["x"][:, 0], np.diff(series["fractions"], axis=1)
    rows = np.flatnonzero(np.diff(series["fractions"].argmax(1)))
    return np.array([np.interp(0, lead[i : i + 2, k], x[i : i + 2]) for k, i in enumerate(rows)])


def trained(series, seeds):
    patterns = series["y"], series["axis"]
    for name, train in [
        ("CNNs", lambda seed: training.from_phases(CIFS, patterns, seed=seed)),
        ("autoencoder", lambda seed: training.from_patterns(patterns, seed=seed)),
    ]:
        for seed in range(seeds):
            began = time.process_time()
            model = train(seed)
            print(f"  (trained in {time.process_time() - began:.0f} s of CPU; the target is a few minutes)")
            yield f"{name}, seed {seed}", model


def main(path=None, seeds=1):
    series = dict(np.load(path)) if path else simulated()
    truth, x = crossings(series), series["x"]
    grids = [error(series, x[np.linspace(0, len(x) - 1, num).round().astype(int)]) for num in COUNTS]
    print(f"True transitions: {truth.round()}. First, the fractions' error over a grid's at {COUNTS} points.")
    for name, distance in [("euclidean",) * 2, ("diffraction",) * 2, *trained(series, int(seeds))]:
        runs = {num: explore(series, distance, num) for num in (*COUNTS, len(x))}
        line = f"{name:20}{gmean([error(series, runs[num].x) for num in COUNTS]) / gmean(grids):6.2f}"
        for num in (COUNTS[-1], len(x)):
            line += f"   from {num}: {np.round([t.position for t in runs[num].transitions()])!s:22}"
        print(line, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
