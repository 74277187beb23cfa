"""What really changes with position: the patterns without their noise, flux changes and stray frames."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from . import faults
from .components import Components
from .neighbours import Neighbours

MOST = 40  # components
QUARTILE = 0.319  # a quarter of Gaussian noise lies within so many standard deviations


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
    scores, white, edge = _above_noise(components)
    scores, around = scores[rows], Neighbours(x)
    if (components.bins or 0) > 1:
        scores = faults.steady_flux(scores, around, white)
    stray = faults.strays(scores, around, white)
    strays = x[stray]
    if stray.any():
        x, scores, rows = x[~stray], scores[~stray], rows[~stray]
        around = Neighbours(x)
    z, energy = _principal(scores - scores.mean(0))
    z = z[:, energy > max(edge, 1e-14 * np.sum(scores**2))][:, :MOST]
    noise = np.full(z.shape[1], white)
    if z.shape[1] and len(x) >= 8 + 2 * x.shape[1]:
        z, noise = _without_correlated_noise(z, around, white, edge / len(x))
    size = float(np.linalg.norm(np.ptp(z, axis=0))) or 1.0
    return Signal(x, z / size, np.maximum(noise / size, 1e-7), rows, strays)


def _principal(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal coordinates and their sums of squares, the strongest first."""
    energy, turn = np.linalg.eigh(scores.T @ scores)
    return scores @ turn[:, ::-1], np.maximum(energy[::-1], 0)


def _above_noise(components: Components) -> tuple[np.ndarray, float, float]:
    """The components that white noise cannot explain, that noise, and the sum of squares that it reaches."""
    scores, energy = _principal(components.scores)
    count, bins = len(scores), components.bins
    rank = min(count, bins or count)
    half = min(rank // 2, MOST)
    white = edge = 0.0
    if bins is None:
        edge = 3 * float(energy[half]) if count >= 8 else 0.0
    elif rank >= 8 and bins >= 16:
        white = np.sqrt((energy[half:].sum() + components.lost) / ((count - half) * (bins - half)))
        edge = 1.2 * white**2 * (np.sqrt(count) + np.sqrt(bins)) ** 2  # Marchenko and Pastur's, with a margin
    return scores[:, energy > max(edge, 1e-15 * energy.sum())], float(white), edge


def _without_correlated_noise(
    z: np.ndarray, around: Neighbours, white: float, edge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Such noise passes the edge but, unlike signal, does not follow position. Returns signal and noise."""
    count = len(z)

    def scatter(values: np.ndarray) -> np.ndarray:
        return np.quantile(np.abs(around.miss(values)), 0.25, axis=0) / QUARTILE

    parts = z / z.std(0)
    jumps = (parts[:, None] - parts[around.index[:, :2]]).reshape(2 * count, -1)
    if count >= 5 * z.shape[1]:  # enough to unmix the roughest combinations from the smoothest
        turn = np.linalg.eigh(jumps.T @ jumps)[1]
        parts, jumps = parts @ turn, jumps @ turn
    alike = 1 - np.mean(jumps**2, axis=0) / 2
    follows = (scatter(parts) < 0.25) | (alike > np.clip(2.5 / np.sqrt(count), 0.2, 0.35))
    loadings = parts.T @ z / count
    z = _principal(parts[:, follows] @ loadings[follows])[0][:, : follows.sum()]
    # Scatter also holds real detail, so it is believed only up to the loudest noise seen elsewhere.
    loudest = max(np.sum(loadings[~follows] ** 2, axis=1).max(initial=0) - edge, 0) + (white**2 or edge)
    return z, np.clip(scatter(z), white, np.sqrt(loudest) if edge else np.inf)
