"""What the measurements around each one say it should have been. This shows the flux and stray frames."""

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


def steady_flux(scores: np.ndarray, around: Neighbours, clear: float) -> np.ndarray:
    """Divide out brightness that goes with time or chance, and not with position. Rows are in time order.

    The monitor is the weighted sum of bins that varies least. Mixing phases or shifting peaks leaves it at 1.
    It uses only components whose sum of squares exceeds `clear`, as it would fit the noise of the others.
    """
    strong = scores[:, np.sum(scores**2, axis=0) > clear]
    flux = strong @ np.linalg.lstsq(strong, np.ones(len(scores)), rcond=None)[0]
    if flux.min() < 1e-3:
        return scores
    level, x = np.log(flux), around.x
    by_time = np.mean(np.diff(level) ** 2)
    if x.shape[1] == 1:
        if abs(np.sign(np.diff(x[:, 0])).sum()) == len(x) - 1:  # one sweep cannot tell time from position
            by_time = np.var(level) * 2
        by_place = np.mean(np.diff(level[np.argsort(x[:, 0], kind="stable")]) ** 2)
    else:
        by_place = np.mean((level - level[around.index[:, 0]]) ** 2)
    if by_place < 0.6 * by_time:
        return scores
    steady = scores / flux[:, None]
    # On a rough sample brightness is only one of many things that vary, and belongs to it like the rest.
    floor = 1e-9 * np.abs(scores).max()
    before, after = (np.log(np.linalg.norm(around.miss(v), axis=1) + floor).mean() for v in (scores, steady))
    in_steps = np.median(np.diff(level) ** 2) < 0.02 * by_time
    return steady if after < before - 0.15 or by_place > 2 * by_time or in_steps else scores


def stray_frames(scores: np.ndarray, around: Neighbours, white: float) -> np.ndarray:
    """Which frames are far from every other, at places where the neighbours agree with each other."""
    count, dim = around.x.shape
    stray = np.zeros(count, bool)
    if count < 6 + 2 * dim or not scores.shape[1]:
        return stray
    near = around.index[:, : 2 * dim]
    if dim == 1:  # the one on either side
        order, near = np.argsort(around.x[:, 0], kind="stable"), np.empty((count, 2), int)
        near[order] = np.column_stack([np.r_[order[2], order[:-1]], np.r_[order[1:], order[-3]]])
    others = scores[near]
    spread = 2 * np.linalg.norm(others - others.mean(1, keepdims=True), axis=2).max(1)
    nearest = np.linalg.norm(others - scores[:, None], axis=2).min(1)
    noise = 4 * white * np.sqrt(scores.shape[1] + 2) + 1e-6 * np.abs(scores).max()
    bar = 3 * np.maximum(spread, np.quantile(nearest, 0.25)) + noise
    for i in np.flatnonzero(nearest > bar):
        stray[i] = np.partition(np.linalg.norm(scores - scores[i], axis=1), 1)[1] > bar[i]
    return stray if stray.mean() <= 0.25 else np.zeros(count, bool)
