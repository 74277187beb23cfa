"""Each pattern as a few numbers. Unlike the signal, they do not assume that it follows position."""

from collections.abc import Sequence

import numpy as np
from scipy.special import ndtri

from ..series.components import monitored_flux, off_line

CALM = 0.4  # of the rows of a pass, and of its range: so much is taken to lie away from any transition
EDGE = 6  # noise alone gives components up to so many times the variance of the weaker ones
EXTREME = 9  # deviations: noise alone spans less
MANY = 10  # rows, from which the noise of each component is known


def new_ground(u: np.ndarray) -> np.ndarray:
    """Which rows lie above all earlier ones."""
    return u > np.maximum.accumulate(np.r_[-np.inf, u[:-1]]) + 1e-9


def outward(x: np.ndarray) -> np.ndarray:
    """Which rows break new ground, on either side of the first."""
    return new_ground(x) | new_ground(-x)


class Scores:
    """Rows are in the order measured. Each detector gives its components, and whether it has peaks.

    In `z`, patterns have unit length whatever the flux, and plain numbers have a spread of 1.
    `noise` is the length of one row's noise.
    """

    def __init__(self, x: np.ndarray, detectors: Sequence[tuple[np.ndarray, bool]]) -> None:
        first = np.flatnonzero(outward(x))
        first = first[x[first].argsort()]
        self._detectors, parts, noises = [], [np.zeros((len(x), 0))], [np.zeros(0)]
        for scores, has_peaks in detectors:
            energy, turn = np.linalg.eigh(scores.T @ scores)
            energy = np.pad(energy, (max(min(len(x), 64) - len(energy), 0), 0))  # exact data has fewer
            y = (
                scores
                @ turn[
                    :,
                    energy[len(energy) - len(turn) :]
                    >= min(EDGE * np.quantile(energy, 0.3, method="lower"), energy[-1]),
                ]
            )
            size = np.linalg.norm(y if has_peaks else np.ptp(y, axis=0)[None], axis=1, keepdims=True) + 1e-300
            noise = _scatter(x[first], (y / size)[first])
            clear = (np.ptp(y / size, axis=0) > EXTREME * noise) | (len(first) < MANY)
            clear[-1:] = True  # the strongest holds the flux
            self._detectors.append((y[:, clear], has_peaks))
            parts.append((y / size)[:, clear])
            noises.append(noise[clear])
        self.z, self._noises = np.hstack(parts), np.concatenate(noises)
        self.noise = float(np.linalg.norm(self._noises))

    def mixtures(self, rows: np.ndarray, sides: list[np.ndarray]) -> tuple[np.ndarray, float]:
        """These rows, scaled so that a mixture of the two `sides` among them stays one; and their noise."""
        parts = []
        for y, has_peaks in self._detectors:
            flux = (
                monitored_flux(y[rows], sides)
                if has_peaks
                else np.full(len(rows), np.linalg.norm(np.ptp(y, axis=0)))
            )
            own = y[rows] / (flux[:, None] + 1e-300)
            parts.append(own / np.linalg.norm(own, axis=1).mean() if has_peaks else own)
        return np.hstack(parts), float(np.median(self._noises))


def _scatter(u: np.ndarray, z: np.ndarray) -> np.ndarray:
    """The noise of each component. `u` ascends."""
    if len(u) < 3:
        return np.zeros(z.shape[1])
    return np.quantile(np.abs(off_line(u, z)), CALM, axis=0, method="lower") / ndtri(0.5 + CALM / 2)
