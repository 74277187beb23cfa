"""Finds a feasible region that random points would miss, such as ten fractions that sum to 1 or less."""

from collections.abc import Callable

import numpy as np

WALKERS = 1024
ROUNDS = 60
Function = Callable[[np.ndarray], np.ndarray]


def walk_in(points: np.ndarray, shortfall: Function, snap: Function) -> np.ndarray:
    """Points spread over where the shortfall is 0, or none.

    This is subset simulation: keep the best fifth, let copies of them wander without getting worse than that
    fifth, and repeat.
    """
    rng = np.random.default_rng(0)
    points = rng.permutation(points)
    for _ in range(ROUNDS):
        short = shortfall(points)
        level = np.sort(short)[min(len(short), WALKERS) // 5]
        points = rng.choice(points[short <= level], WALKERS)
        for _ in range(8 if level else 40):
            stride = (rng.permutation(points) - rng.permutation(points)) * rng.random((WALKERS, 1)) ** 2
            moved = snap(points + stride)
            points = np.where((shortfall(moved) <= level)[:, None], moved, points)
        if not level:
            break
    return points[shortfall(points) == 0]
