"""Patterns of thousands of bins as a few dozen coordinates, kept up to date as they arrive."""

import numpy as np

KEPT = 64  # directions that survive a compression
BATCH = 32


class Components:
    """An incremental singular value decomposition: `scores` (n, m) on an orthonormal `basis` (m, bins)."""

    def __init__(self) -> None:
        self.basis = np.empty((0, 0))
        self.scores = np.empty((0, 0))
        self.lost = 0.0  # the sum of squares that compression dropped, which is noise
        self.bins: int | None = None  # unknown where only distances were given

    def add(self, features: list[np.ndarray]) -> None:
        for start in range(0, len(features), BATCH):
            self._add(np.array(features[start : start + BATCH]))

    def _add(self, rows: np.ndarray) -> None:
        if self.bins is None:
            self.bins, self.basis = rows.shape[1], rows[:0]
        rest = rows - rows @ self.basis.T @ self.basis
        rest -= rest @ self.basis.T @ self.basis  # twice, to stay orthogonal
        energy, turn = np.linalg.eigh(rest @ rest.T)
        new = energy > max(1e-20 * np.sum(rows**2), 1e-10 * energy[-1])
        self.basis = np.vstack([self.basis, (turn[:, new] / np.sqrt(energy[new])).T @ rest])
        self.scores = np.vstack([np.pad(self.scores, ((0, 0), (0, new.sum()))), rows @ self.basis.T])
        if len(self.basis) >= KEPT + BATCH:
            energy, turn = np.linalg.eigh(self.scores.T @ self.scores)
            self.lost += float(np.maximum(energy[:-KEPT], 0).sum())
            self.basis, self.scores = turn[:, -KEPT:].T @ self.basis, self.scores @ turn[:, -KEPT:]

    def binned(self, factor: int) -> "Components":
        """The same with every `factor` bins joined, which leaves white noise as loud in fewer of them."""
        coarse, bins = Components(), self.basis.shape[1] // factor
        joined = self.basis[:, : bins * factor].reshape(-1, bins, factor).sum(2) / np.sqrt(factor)
        turn, size, coarse.basis = np.linalg.svd(joined, full_matrices=False)
        coarse.scores, coarse.lost, coarse.bins = self.scores @ turn * size, self.lost / factor, bins
        return coarse


def from_distances(apart: np.ndarray) -> Components:
    """Classical scaling: coordinates whose Euclidean distances come closest to those given."""
    from scipy.linalg import eigh

    gram = -0.5 * apart**2
    gram -= gram.mean(0)
    gram -= gram.mean(1, keepdims=True)
    energy, turn = eigh(gram, subset_by_index=(max(len(gram) - KEPT, 0), len(gram) - 1))
    components = Components()
    components.scores = turn * np.sqrt(np.maximum(energy, 0))
    return components


def from_encodings(encodings: Components) -> Components:
    """An embedding's coordinates have no order, brightness or white noise, so only their distances count."""
    scores = encodings.scores - encodings.scores.mean(0)
    components = Components()
    components.scores = np.pad(scores, ((0, 0), (0, max(KEPT - scores.shape[1], 0))))
    return components
