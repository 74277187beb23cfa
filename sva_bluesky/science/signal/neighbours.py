"""What the measurements around each one say it should have been."""

import numpy as np
from scipy.spatial import KDTree


class Neighbours:
    """Each point's nearest others, and the weights that predict it: a parabola on one axis, else a plane."""

    def __init__(self, x: np.ndarray) -> None:
        count, dim = x.shape
        most = min(count - 1, 4 if dim == 1 else 3 * dim + 2)
        apart, index = KDTree(x).query(x, k=most + 1)
        others = np.argsort(index == np.arange(count)[:, None], axis=1, kind="stable")[:, :most]
        self.x = x
        self.index, apart = np.take_along_axis(index, others, 1), np.take_along_axis(apart, others, 1)
        offsets = (x[self.index] - x[:, None]) / (apart[:, -1:, None] + 1e-12)
        terms = np.concatenate([offsets[..., :1] ** 0, offsets, *[offsets**2] * (dim == 1)], axis=2)
        normal = terms.mT @ terms + np.diag(1e-4 * (np.arange(terms.shape[2]) > 0))
        self._weights = (terms @ np.linalg.inv(normal)[..., :1])[..., 0]

    def predict(self, values: np.ndarray) -> np.ndarray:
        return np.einsum("nm,nmk->nk", self._weights, values[self.index])

    def miss(self, values: np.ndarray) -> np.ndarray:
        """The errors of those predictions, scaled so that pure noise keeps its size."""
        return (values - self.predict(values)) / np.sqrt(1 + np.sum(self._weights**2, axis=1, keepdims=True))
