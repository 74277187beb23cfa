"""Predicts the signal at any position, with a GP whose kernel BoTorch fits."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky
from scipy.linalg.lapack import dtrtri
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ..signal.denoising import Signal
from ..signal.neighbours import Neighbours
from ..space.search_space import thinned

CONDITIONED = 320  # the most measurements behind one prediction
FITTED = 128  # the most that the kernel is fitted to
GROWTH = 1.25  # of the data, between fits
ROUGH = 0.1  # the share of a rough quantity's variance that is taken for noise
Kernel = tuple[np.ndarray, float]  # length scales and variance
DISTINCT = 0.3  # of the largest distance: a pattern this far from all mixtures of known phases is a new one
TRACE = 0.02  # a smaller share counts as none
DRIFT_SCALE = 8  # brings what is left after unmixing to the size of the logarithms


class Shares(NamedTuple):
    phases: np.ndarray  # (p, k) the most extreme patterns
    of_phases: np.ndarray  # (n, p)
    noise: np.ndarray  # (p,)


def unmix(z: np.ndarray, noise: np.ndarray) -> Shares:
    phases = extremes(z, noise, DISTINCT)
    inverse = np.linalg.pinv(phases[1:] - phases[0], rcond=1e-6)
    inverse = np.column_stack([-inverse.sum(1), inverse])
    return Shares(phases, (z - phases[0]) @ inverse + np.eye(len(phases))[0], np.sqrt(noise**2 @ inverse**2))


class LogShares:
    """The logarithm of each phase's share, which stays smooth across even a sharp boundary.

    What mixing the phases cannot explain, such as a drifting peak, is modelled as it is.
    """

    def __init__(self, z: np.ndarray, noise: np.ndarray) -> None:
        self._phases, shares, blur = unmix(z, noise)
        sides, offsets = self._phases[1:] - self._phases[0], z - self._phases[0]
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


def matern(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Matérn 5/2 between positions that are in units of the length scales."""
    return matern_at(cdist(a, b))


def matern_at(apart: np.ndarray) -> np.ndarray:
    r = apart * np.sqrt(5)
    kernel = (r / 3 + 1) * r + 1
    kernel *= np.exp(np.negative(r, out=r), out=r)
    return kernel


class Posterior:
    """A GP of zero mean, conditioned in numpy: a decision asks it thousands of small questions."""

    def __init__(self, x: np.ndarray, targets: np.ndarray, nugget: np.ndarray) -> None:
        self._x = x
        self._root = dtrtri(cholesky(matern(x, x) + np.diag(nugget), lower=True), lower=1)[0]
        self._weights = self._root.T @ (self._root @ targets)
        precision = np.sum(self._root**2, axis=0)[:, None]
        self.left_out = targets - self._weights / precision  # each predicted from the others
        self._size = np.sqrt(np.mean(self._weights**2 / precision, axis=0))  # as those misses show it

    def mean(self, points: np.ndarray) -> np.ndarray:
        parts = np.array_split(points, 1 + len(points) // 64)  # small enough for the cache
        return np.vstack([matern(part, self._x) @ self._weights for part in parts])

    def deviation(self, points: np.ndarray) -> np.ndarray:
        left = 1 - np.sum((self._root @ matern(self._x, points)) ** 2, axis=0)
        return np.sqrt(np.maximum(left, 0))[:, None] * self._size


class LocalGP:
    """The signal at any position. Many measurements are cut into tiles, each with a GP on those nearest."""

    def __init__(self, x: np.ndarray, shares: LogShares, kernel: Kernel) -> None:
        self._shares, self._lengths = shares, kernel[0]
        self._x, self._centre = x / self._lengths, shares.targets.mean(0)
        self._targets = shares.targets - self._centre
        self._nugget = shares.noise / (kernel[1] * np.mean(self._targets**2) + 1e-30) + 1e-5
        self._tiles = KDTree(
            self._x, leafsize=CONDITIONED if len(x) <= CONDITIONED else CONDITIONED // 2
        ).tree
        self._posteriors: dict[int, Posterior] = {}

    def __call__(self, points: np.ndarray) -> np.ndarray:
        """(m, d) positions to (m, k) signals."""
        return self._shares.back(self._by_tile(Posterior.mean, points) + self._centre)

    def variance(self, points: np.ndarray) -> np.ndarray:
        """The posterior variance of the signal at each point."""
        mean = self._by_tile(Posterior.mean, points) + self._centre
        draws = np.random.default_rng(0).standard_normal((8, 1, mean.shape[1]))
        spread = self._by_tile(Posterior.deviation, points) * np.vstack([draws, -draws])
        return self._shares.back(mean + spread).var(0).sum(1)

    def miss(self, rows: np.ndarray) -> float:
        """Among these measurements, how far off each is predicted when it is left out."""
        left_out = self._condition(rows).left_out + self._centre
        apart = self._shares.back(left_out) - self._shares.back(self._shares.targets[rows])
        return float(np.linalg.norm(apart, axis=1).mean())

    def _condition(self, rows: np.ndarray) -> Posterior:
        return Posterior(self._x[rows], self._targets[rows], self._nugget[rows])

    def _by_tile(self, ask: Callable[[Posterior, np.ndarray], np.ndarray], points: np.ndarray) -> np.ndarray:
        points = points / self._lengths
        answers = np.empty((len(points), len(self._centre)))
        work = [(self._tiles, np.arange(len(points)))]
        for node, rows in work:
            if len(rows) and isinstance(node, KDTree.leafnode):
                answers[rows] = ask(self._posterior(node.idx), points[rows])
            elif len(rows):
                below = points[rows, node.split_dim] < node.split
                work += [(node.less, rows[below]), (node.greater, rows[~below])]
        return answers

    def _posterior(self, tile: np.ndarray) -> Posterior:
        if tile[0] not in self._posteriors:
            members = self._x[tile]
            outside = np.linalg.norm(self._x - np.clip(self._x, members.min(0), members.max(0)), axis=1)
            self._posteriors[tile[0]] = self._condition(np.argsort(outside, kind="stable")[:CONDITIONED])
        return self._posteriors[tile[0]]


class Surrogate:
    """Refits warm as the data grows, and only conditions in between. A failed fit raises LinAlgError."""

    def __init__(self, dim: int) -> None:
        self.error_ratio = 1.0  # the GP's misses as a share of those of a local plane, up to 1
        self._kernel: Kernel = (np.full(dim, 0.3), 1.0)
        self._fitted_at = 0

    def fit(self, signal: Signal) -> LocalGP:
        x, z, shares = signal.x, signal.z, LogShares(signal.z, signal.noise)
        refitted = self._refit_if_due(x, shares.targets, shares.noise)
        gp = LocalGP(x, shares, self._kernel)
        if refitted:
            rows = thinned(len(x), CONDITIONED)
            plane = np.linalg.norm(z[rows] - Neighbours(x[rows]).predict(z[rows]), axis=1).mean()
            self.error_ratio = min(gp.miss(rows) / (plane + 1e-30), 1.0)
        return gp

    def _refit_if_due(self, x: np.ndarray, targets: np.ndarray, noise: np.ndarray) -> bool:
        if len(x) < GROWTH * self._fitted_at:
            return False
        from .gp import hyperparameters

        self._fitted_at = len(x)  # first, so that after a failure the last good kernel serves a while
        rows, centred = thinned(len(x), FITTED), targets - targets.mean(0)
        strongest = centred @ np.linalg.svd(centred, full_matrices=False)[2][:2].T
        size = np.mean(strongest**2) + 1e-30
        y, noise = strongest[rows] / np.sqrt(size), noise[rows] / size + 1e-2
        self._kernel = hyperparameters(x[rows], y, noise, self._kernel)
        return True
