"""What really changes with position: the patterns without their noise, flux changes and stray frames."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from .components import Components

MOST = 40  # components
QUANTILE, OF_NORMAL = 0.35, 0.454  # this quantile of |noise| is so many standard deviations


@dataclass(frozen=True)
class Signal:
    x: np.ndarray  # (n, d) on the unit cube, in the order measured, strays left out
    z: np.ndarray  # (n, k), scaled to a spread of about 1; k is 0 while nothing varies
    noise: np.ndarray  # (k,) standard deviations
    rows: np.ndarray  # (n,) into the record
    strays: np.ndarray  # (m, d) positions of frames that are unlike all others


def extract(x: np.ndarray, get_components: Callable[[], Components], rows: np.ndarray) -> Signal:
    """The signal in the given rows of a record."""
    x = x[rows]
    if len(rows) < 3:
        return Signal(x, np.zeros((len(rows), 0)), np.zeros(0), rows, x[:0])
    components = get_components()
    scores, white, edge = _above_noise(components, rows)
    around = Neighbours(x)
    if (components.bins or 0) > 1:
        scores = _steady_flux(scores, around, white)
    stray = _strays(scores, around, white)
    strays = x[stray]
    if stray.any():
        x, scores, rows = x[~stray], scores[~stray], rows[~stray]
        around = Neighbours(x)
    z, energy = _principal(scores - scores.mean(0))
    z = z[:, energy > max(edge, 1e-20 * np.sum(scores**2))][:, :MOST]
    noise = np.full(z.shape[1], white)
    if len(x) >= 8 + 2 * x.shape[1]:
        # Correlated noise passes the edge, but unlike signal it does not follow position.
        noise = np.maximum(white, np.quantile(np.abs(around.miss(z)), QUANTILE, axis=0) / OF_NORMAL)
        rough = np.sqrt(np.mean((z - z[around.index[:, 0]]) ** 2, axis=0) / 2)
        spread = z.std(0)
        follows = (spread > 3 * noise) | (rough < spread * (1 - min(0.5, 3 / np.sqrt(len(x)))))
        z, noise = z[:, follows], noise[follows]
    size = float(np.linalg.norm(np.ptp(z, axis=0))) or 1.0
    return Signal(x, z / size, np.maximum(noise / size, 1e-7), rows, strays)


def _principal(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal coordinates and their sums of squares, the strongest first."""
    energy, turn = np.linalg.eigh(scores.T @ scores)
    return scores @ turn[:, ::-1], np.maximum(energy[::-1], 0)


def _above_noise(components: Components, rows: np.ndarray) -> tuple[np.ndarray, float, float]:
    """The components that white noise cannot explain, that noise, and the sum of squares that it reaches."""
    scores, energy = _principal(components.scores)
    count, bins = len(scores), components.bins
    rank = min(count, bins or count)
    half = min(rank // 2, MOST)
    white = edge = 0.0
    if bins is None:
        edge = 3 * float(energy[min(half, len(energy) - 1)]) if count >= 8 else 0.0
    elif rank >= 8 and bins >= 16:
        white = np.sqrt((energy[half:].sum() + components.lost) / ((count - half) * (bins - half)))
        edge = 1.2 * white**2 * (np.sqrt(count) + np.sqrt(bins)) ** 2
    keep = energy > max(edge, 1e-14 * energy.sum())
    return scores[rows][:, keep], float(white), edge


class Neighbours:
    """Each point's nearest others, and the weights that predict it from them by a local polynomial."""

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
        self.weights = (terms @ np.linalg.inv(normal)[..., :1])[..., 0]

    def miss(self, values: np.ndarray) -> np.ndarray:
        """The errors of those predictions, scaled so that pure noise keeps its size."""
        predicted = np.einsum("nm,nmk->nk", self.weights, values[self.index])
        return (values - predicted) / np.sqrt(1 + np.sum(self.weights**2, axis=1, keepdims=True))


def _steady_flux(scores: np.ndarray, around: Neighbours, white: float) -> np.ndarray:
    """Divide out brightness that goes with time or chance, and not with position.

    The monitor is the weighted sum of bins that varies least. Mixing phases or shifting peaks leaves it at 1.
    """
    flux = scores @ np.linalg.lstsq(scores, np.ones(len(scores)), rcond=None)[0]
    if flux.min() < 0.05 or np.linalg.norm(scores, axis=1).min() < 10 * white:
        return scores
    level = np.log(flux)
    by_place = np.abs(level - np.median(level[around.index[:, :2]], axis=1)).mean()
    by_time, by_chance = np.abs(np.diff(level)).mean(), np.abs(level - np.median(level)).mean()
    if by_place < min(1.2 * by_time, 0.8 * by_chance):
        return scores
    return scores / flux[:, None]


def _strays(scores: np.ndarray, around: Neighbours, white: float) -> np.ndarray:
    """Frames far from every other, at places where the neighbours agree with each other."""
    count, dim = around.x.shape
    stray = np.zeros(count, bool)
    if count < 6 + 2 * dim or not scores.shape[1]:
        return stray
    near = around.index
    if dim == 1:  # the one on either side
        order = np.argsort(around.x[:, 0], kind="stable")
        near = np.empty((count, 2), int)
        near[order] = np.column_stack([np.r_[order[2], order[:-1]], np.r_[order[1:], order[-3]]])
    others = scores[near[:, : 2 * dim]]
    spread = 2 * np.linalg.norm(others - others.mean(1, keepdims=True), axis=2).max(1)
    nearest = np.linalg.norm(others - scores[:, None], axis=2).min(1)
    bar = 3 * np.maximum(spread, np.quantile(nearest, QUANTILE)) + 5 * white + 1e-6 * np.abs(scores).max()
    for i in np.flatnonzero(nearest > bar):
        stray[i] = np.partition(np.linalg.norm(scores - scores[i], axis=1), 1)[1] > bar[i]
    return stray if stray.mean() <= 0.25 else np.zeros(count, bool)
