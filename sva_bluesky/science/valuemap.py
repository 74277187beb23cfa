"""A smooth map of the scientific value, for pictures. It keeps no state, and needs no torch."""

import numpy as np

from .space import thinned
from .surrogate import CONDITIONED, FITTED, ROUGH, Posterior

LENGTHS = (0.02, 0.04, 0.08, 0.16, 0.32, 0.64)


def value_map(x: np.ndarray, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation at `points` of a GP on the values at `x`, both on the unit cube."""
    if len(x) < 3 or not np.ptp(values):
        return np.full(len(points), np.mean(values) if len(x) else 0.0), np.ones(len(points))
    centred = (values - values.mean())[:, None]

    def posterior(length: float, most: int) -> Posterior:
        rows = thinned(len(x), most)
        return Posterior(x[rows] / length, centred[rows], np.full(len(rows), ROUGH))

    def miss(length: float) -> float:
        return float(np.sum((posterior(length, FITTED).left_out - centred[thinned(len(x), FITTED)]) ** 2))

    length = min(LENGTHS, key=miss)
    best = posterior(length, CONDITIONED)
    return values.mean() + best.mean(points / length)[:, 0], best.deviation(points / length)[:, 0]
