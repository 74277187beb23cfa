"""A smooth map of the scientific value, for pictures. It keeps no state, and needs no torch."""

import numpy as np
from scipy.spatial import KDTree

from .surrogate import CONDITIONED, ROUGH, Posterior

LENGTHS = (0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64)


def value_map(x: np.ndarray, values: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and deviation at `points` of a GP on the values at `x`, both on the unit cube."""
    if len(x) < 3 or not np.ptp(values):
        return np.full(len(points), np.mean(values) if len(x) else 0.0), np.ones(len(points))
    x, values = _pooled(x, values)
    # Points crowd where the value is high, so each counts by the room around it.
    room = KDTree(x).query(x, [min(3, len(x))])[0][:, 0] ** x.shape[1] + 1e-300
    usual = np.quantile(values, 0.5, weights=room, method="inverted_cdf")
    centred = (values - usual)[:, None]
    fits = {length: Posterior(x / length, centred, np.full(len(x), ROUGH)) for length in LENGTHS}
    length = min(fits, key=lambda length: np.sum((fits[length].left_out - centred) ** 2))
    return usual + fits[length].mean(points / length)[:, 0], fits[length].deviation(points / length)[:, 0]


def _pooled(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Means over cells, if there are too many. Leaving points out would overstate the uncertainty."""
    cell, side = np.arange(len(x)), 2e-3
    while cell.max() >= CONDITIONED:
        cell, side = np.unique(np.floor(x / side), axis=0, return_inverse=True)[1].ravel(), 1.3 * side
    means = np.array([np.bincount(cell, column) for column in (*x.T, values)]) / np.bincount(cell)
    return means[:-1].T, means[-1]
