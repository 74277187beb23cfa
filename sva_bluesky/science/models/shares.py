"""Shares that sum to 1, at any position: the softmax of Gaussian processes, at their most probable values.

Within a phase the data only say that its logit leads. So the logits are free to be smooth, and a boundary,
however sharp, carries on as it ran.
"""

from functools import cache

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import log_softmax, softmax

from ..space.search_space import sobol
from .surrogate import matern

KNOTS = 64  # whose kernels stand for the whole process. Their length scale is the range.
STEEP = 60  # the logits' standard deviation: a boundary may be about a hundredth of the range wide
COUNTS = 100  # a measured share is as sure as one from so many draws
STEPS = 40


class SharesGP:
    def __init__(self, dim: int) -> None:
        self._dim, self._weights = dim, np.zeros((0, KNOTS))

    def _features(self, points: np.ndarray) -> np.ndarray:
        knots, whiten = _basis(self._dim)
        return matern(points, knots) @ whiten

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(m, d) positions to (m, k) shares."""
        return softmax(self._features(points) @ self._weights.T, 1)

    def fit(self, x: np.ndarray, shares: np.ndarray) -> None:
        """By Newton's method, from the last fit if that is the better start."""
        features, count = self._features(x), shares.shape[1]

        def loss(weights: np.ndarray) -> float:
            return np.sum(weights**2) / 2 - COUNTS * np.sum(shares * log_softmax(features @ weights.T, 1))

        weights = min([np.zeros((count, KNOTS)), *[self._weights] * (len(self._weights) == count)], key=loss)
        for _ in range(STEPS):
            fitted = softmax(features @ weights.T, 1)
            slope = weights + COUNTS * (fitted - shares).T @ features
            mixed = fitted.max(1) < 1 - 1e-7  # the others add no curvature
            each = (fitted[mixed, :, None] * features[mixed, None]).reshape(-1, weights.size)
            curvature = np.eye(weights.size) - COUNTS * each.T @ each
            for start in range(0, weights.size, KNOTS):
                own = slice(start, start + KNOTS)
                curvature[own, own] += COUNTS * each[:, own].T @ features[mixed]
            step, now = cho_solve(cho_factor(curvature), slope.ravel()).reshape(weights.shape), loss(weights)
            if np.sum(step * slope) < 0.1:
                break
            while loss(weights - step) > now:
                step /= 2
            weights = weights - step
        self._weights = weights


@cache
def _basis(dim: int) -> tuple[np.ndarray, np.ndarray]:
    """The knots, and the matrix that turns their kernels into features with independent weights."""
    knots = 1.1 * sobol(dim, KNOTS, 0) - 0.05
    return knots, STEEP * np.linalg.inv(np.linalg.cholesky(matern(knots, knots) + 1e-8 * np.eye(KNOTS))).T
