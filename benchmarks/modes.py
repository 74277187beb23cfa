"""Two modes against either alone in equal time: `python benchmarks/modes.py [SEEDS [FIRST [CASE...]]]`."""

import sys
from typing import NamedTuple

import numpy as np
from scipy.special import expit

import sva_bluesky as sva
from sim_iocs.batio3 import TRANSITIONS_K, barium_titanate
from sim_iocs.sample import random_phases

MODES = {"quick": 5, "slow": 60}
Q = np.linspace(1, 6, 300)
MISSED = 0.05  # of the range: the error charged for a transition that is not reported within this distance


class Sample(NamedTuple):
    measure: object  # of a position and a mode
    truth: object  # the transitions; on a wafer, a function that labels positions
    axes: tuple = (sva.Axis("x", 0, 1),)
    budget_s: float = 1800
    distance: str = "euclidean"
    modes: dict = MODES


def transitions(rng):
    """Three places, and a function that gives how far each transition has gone."""
    at, scales = np.array([0.2, 0.5, 0.8]) + rng.uniform(-0.1, 0.1, 3), 10 ** rng.uniform(-3.3, -2.1, 3)
    return at, lambda x: expit((x - at) / scales)


def mixture(rng, sizes):
    """A pattern that changes by so much at each transition."""
    first, *others = random_phases(Q, len(sizes) + 1, rng)
    return lambda done: first + (done * sizes) @ others


def exposures(rng, seconds=(1, 56), sizes=(1, 0.4, 0.12), rate=60):
    """Counting noise. By default 4 s of each measurement go on the readout."""
    (at, done), pattern = transitions(rng), mixture(rng, rng.permutation(sizes))
    flux = dict(zip(MODES, rate * np.array(seconds), strict=True))
    return Sample(lambda x, mode: rng.poisson(flux[mode] * (pattern(done(x)) + 0.1)), at)


def spectrum(rng, done=None):
    """The slow mode adds a spectrum. One of the transitions shows in that alone."""
    at, done = transitions(rng) if done is None else (None, done)
    sizes = rng.permutation([1, 0.5, 0])
    diffraction, absorption = mixture(rng, sizes), mixture(rng, 0.5 + 0.5 * (sizes == 0))

    def measure(x, mode):
        patterns = {"xrd": diffraction(done(x)) + rng.normal(0, 0.03, len(Q))}
        if mode == "slow":
            patterns["xas"] = 1e-3 * (absorption(done(x)) + rng.normal(0, 0.03, len(Q)))
        return patterns

    return Sample(measure, at)


def drifting(rng):
    """Peaks that slide by two widths over the range, with two to five transitions of any size."""
    count = rng.integers(2, 6)
    at, scales = (
        (np.arange(count) + rng.uniform(0.3, 0.7, count)) / count,
        10 ** rng.uniform(-3.3, -2.1, count),
    )
    pattern, noise = mixture(rng, 10 ** rng.uniform(-0.8, 0, count)), {"quick": 0.06, "slow": 0.012}

    def measure(x, mode):
        return np.interp(Q / (1 + 0.02 * x), Q, pattern(expit((x - at) / scales))) + rng.normal(
            0, noise[mode], len(Q)
        )

    return Sample(measure, at, budget_s=2400, distance="diffraction")


def two_probes(rng):
    """Diffraction or a spectrum, never both. Each misses one of three transitions."""
    (at, done), sizes = transitions(rng), rng.permutation([[1, 0], [1, 1], [0, 1]]).T
    patterns = dict(zip(MODES, [mixture(rng, own) for own in sizes], strict=True))
    return Sample(lambda x, mode: patterns[mode](done(x)) + rng.normal(0, 0.03, len(Q)), at)


def batio3(rng):
    """Drifting peaks, a weak beam, and a cryostream that takes 49 minutes to cross the range."""
    at = TRANSITIONS_K + rng.uniform(-8, 8, 3)
    sample, flux = barium_titanate(tuple(at)), {"quick": 1000, "slow": 56_000}
    axis = sva.Axis("x", 150, 445, speed=0.1)
    return Sample(
        lambda x, mode: rng.poisson(flux[mode] * sample.patterns(x[None])[0]),
        at,
        (axis,),
        14_400,
        "diffraction",
    )


def wafer(rng):
    """Three round patches, of which one shows in the spectrum alone."""
    centres = np.array([[0.25, 0.3], [0.75, 0.3], [0.5, 0.75]]) + rng.uniform(-0.04, 0.04, (3, 2))

    def done(x):
        return expit((0.2 - np.linalg.norm(x[..., None, :] - centres, axis=-1)) / 0.005)

    axes = (sva.Axis("x", 0, 1), sva.Axis("y", 0, 1))
    return Sample(spectrum(rng, done).measure, lambda x: done(x).round() @ [1, 2, 3], axes, 4200)


CASES = {
    "exposures": exposures,
    "spectrum": spectrum,
    "no-readout": lambda rng: exposures(rng, seconds=(5, 60), rate=12),
    "all-clear": lambda rng: exposures(rng, sizes=(1, 1, 1), rate=600),
    "too-noisy": lambda rng: exposures(rng, seconds=(0.005, 56)),
    "close-costs": lambda rng: spectrum(rng)._replace(modes={"quick": 20, "slow": 40}),
    "far-costs": lambda rng: spectrum(rng)._replace(modes={"quick": 10, "slow": 300}, budget_s=4800),
    "batio3": batio3,
    "batio3-short": lambda rng: batio3(rng)._replace(budget_s=5400),
    "slow-probes": lambda rng: two_probes(rng)._replace(
        axes=(sva.Axis("x", 0, 1, speed=1 / 3000),), budget_s=9000
    ),
    "wafer": wafer,
    "drifting": drifting,
    "two-probes": two_probes,
}


def run(sample, only):
    pace = {"dwell_s": sample.modes[only]} if only else {"modes": sample.modes}
    campaign = sva.Campaign(sample.axes, budget_s=sample.budget_s, distance=sample.distance, **pace)
    while points := campaign.suggest(1):
        [point] = points
        x = np.array([point[axis.name] for axis in sample.axes])
        campaign.ingest([{**point, "pattern": sample.measure(x, only or point.mode)}])
    return campaign


def errors(sample, campaign):
    """Each transition's error and the number invented; on a wafer, the share of it in the wrong region."""
    if callable(sample.truth):
        probes = np.random.default_rng(0).random((4000, 2))
        table = np.zeros((50, 7))
        np.add.at(table, (campaign.regions().label_at(probes), sample.truth(probes).astype(int)), 1)
        return [1 - table.max(1).sum() / len(probes)], 0
    found = [t.position for t in campaign.transitions()]
    apart = np.abs(np.subtract.outer(found, sample.truth)) / sample.axes[0].span
    return apart.min(0, initial=MISSED), max(len(found) - np.sum(apart.min(0, initial=1) < MISSED), 0)


def main(seeds=4, first=2000, *cases):
    print("Target: both modes are never much worse than the better one alone. Errors are in % of the range.")
    print(f"{'case':12}{'modes':7}{'mean':>7}{'median':>8}{'missed':>8}{'invented':>10}")
    for case in cases or ("exposures", "spectrum"):
        for only in (*MODES, None):
            scores = []
            for seed in range(int(first), int(first) + int(seeds)):
                sample = CASES[case](np.random.default_rng(seed))
                scores.append(errors(sample, run(sample, only)))
            error = 100 * np.concatenate([own for own, _ in scores])
            row = f"{case:12}{only or 'both':7}{error.mean():7.3f}{np.median(error):8.3f}"
            counts = f"{np.sum(error >= 100 * MISSED):5}/{len(error):<2}{sum(n for _, n in scores):10}"
            print(row + ("" if callable(sample.truth) else counts), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
