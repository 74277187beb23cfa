"""Regret on noisy test problems, against scikit-optimize with twice the evaluations.

    python benchmarks/optimisation.py [SEEDS]

A seed takes about 45 s. Regret is the true value at the point that each optimiser names, less the minimum.
scikit-optimize names its lowest reading. Its model's best measured point is shown too, and the better of the
two is the target.
"""

import sys
import time
import warnings

import numpy as np
from skopt import gp_minimize
from skopt.benchmarks import branin, hart6

import sva_bluesky as sva

PROBLEMS = {  # the regret, the bounds, the noise, and our evaluations
    "Branin": (lambda x: branin(x) - 0.397887, [(-5.0, 10.0), (0.0, 15.0)], 1.0, 30),
    "Hartmann-6": (lambda x: hart6(np.array(x)) + 3.32237, [(0.0, 1.0)] * 6, 0.1, 50),
}


def ours(name, seed):
    (regret, bounds, noise, count), rng = PROBLEMS[name], np.random.default_rng(seed)
    axes = [sva.Axis(f"x{i}", *ends) for i, ends in enumerate(bounds)]
    campaign, began = sva.Campaign(axes, objectives=[sva.Minimise("y")], seed=seed), time.process_time()
    for _ in range(count):
        [point] = campaign.suggest(1)
        campaign.ingest([{**point, "y": rng.normal(regret([point[axis.name] for axis in axes]), noise)}])
    [(_, best, _)] = campaign.get_best_points()
    return regret(list(best.values())), (time.process_time() - began) / count


def theirs(name, seed):
    (regret, bounds, noise, count), rng = PROBLEMS[name], np.random.default_rng(seed)
    began = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # of points that it repeats
        found = gp_minimize(
            lambda x: rng.normal(regret(x), noise), bounds, n_calls=2 * count, random_state=seed
        )
    modelled = found.x_iters[found.models[-1].predict(found.space.transform(found.x_iters)).argmin()]
    return regret(found.x), regret(modelled), (time.process_time() - began) / (2 * count)


def main(seeds=2):
    for name, (_, _, noise, count) in PROBLEMS.items():
        (own, own_s), (lowest, modelled, their_s) = (
            np.array([run(name, seed) for seed in range(seeds)]).T for run in (ours, theirs)
        )
        print(f"{name}, noise {noise}, {seeds} seeds: mean regret, median regret, CPU seconds a point")
        for who, regret, seconds in (
            (f"sva_bluesky after {count}", own, own_s),
            (f"scikit-optimize after {2 * count}", lowest, their_s),
            ("  judged by its model", modelled, their_s),
        ):
            print(f"  {who:28}{regret.mean():7.3f}{np.median(regret):7.3f}{np.median(seconds):7.2f}")
        print(f"  target: a mean of at most {min(lowest.mean(), modelled.mean()):.3f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
