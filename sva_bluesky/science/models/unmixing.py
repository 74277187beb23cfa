"""What the GP is asked to model: something smoother than the signal, from which it follows."""

import numpy as np
from scipy.spatial.distance import cdist

DISTINCT = 0.3  # of the largest distance: a pattern this far from all mixtures of known phases is a new one
TRACE = 0.02  # a smaller share counts as none
DRIFT_SCALE = 8  # brings what is left after unmixing to the size of the logarithms


class LogShares:
    """The logarithm of each phase's share, which stays smooth across even a sharp boundary.

    What mixing the phases cannot explain, such as a drifting peak, is modelled as it is.
    """

    def __init__(self, z: np.ndarray, noise: np.ndarray) -> None:
        self._phases = phases = extremes(z, noise, DISTINCT)
        sides, offsets = phases[1:] - phases[0], z - phases[0]
        unmix = np.linalg.pinv(sides, rcond=1e-6)
        unmix = np.column_stack([-unmix.sum(1), unmix])
        shares = offsets @ unmix + np.eye(len(phases))[0]
        blur = np.sqrt(noise**2 @ unmix**2)
        self._floor = np.maximum(TRACE, 1.5 * blur)
        self._low = np.minimum(shares.min(0) + 4 * blur, 0)
        self._drifts = np.linalg.svd(sides)[2][len(sides) :]
        shares -= self._low
        self.targets = np.column_stack(
            [np.arcsinh(shares / self._floor), DRIFT_SCALE * offsets @ self._drifts.T]
        )
        runner_up = np.sort(shares, axis=1)[:, -2]
        self.noise = np.mean(blur**2) / (np.mean(self._floor**2) + runner_up**2)  # of each row of targets

    def back(self, targets: np.ndarray) -> np.ndarray:
        """The signal that predicted targets stand for."""
        logs, drift = np.split(targets, [len(self._phases)], axis=-1)
        shares = np.sinh(np.clip(logs, 0, 20)) * self._floor + 1e-9
        shares = shares / shares.sum(-1, keepdims=True) * (1 - self._low.sum()) + self._low
        return shares @ self._phases + drift @ self._drifts / DRIFT_SCALE


def extremes(z: np.ndarray, noise: np.ndarray, distinct: float) -> np.ndarray:
    """The most extreme patterns: each the farthest from all mixtures of those before."""
    rows = [int(np.linalg.norm(z, axis=1).argmax())]
    rest = z - z[rows[0]]
    bar = distinct * np.linalg.norm(rest, axis=1).max()
    while (far := np.linalg.norm(rest, axis=1)).max() > bar:
        rows.append(int(far.argmax()))
        rest = rest - np.outer(rest @ rest[rows[-1]], rest[rows[-1]]) / far.max() ** 2
    phases = z[rows]
    for _ in range(3):  # an extreme is also an extreme of the noise, so move to the middle of its like
        alike = cdist(phases / noise, z / noise, "sqeuclidean") < 6 + 2 * len(noise)
        phases = alike @ z / alike.sum(1, keepdims=True)
    return phases
