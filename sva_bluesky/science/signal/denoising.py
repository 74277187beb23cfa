"""What really changes with position: the patterns without their noise, flux changes and stray frames."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

import numpy as np

from ..series.components import Curves
from .neighbours import Neighbours, steady_flux, stray_frames

MAX_COMPONENTS = 40
CLEAR = 20  # a component this many times above the noise edge is surely real
QUARTILE = 0.319  # a quarter of Gaussian noise lies within so many standard deviations
KEPT = 64  # directions that survive a compression
BATCH = 32


class Components:
    """An incremental singular value decomposition: `scores` (n, m) on an orthonormal `basis` (m, bins)."""

    def __init__(self) -> None:
        self.basis = np.empty((0, 0))
        self.scores = np.empty((0, 0))
        self.lost = 0.0  # the sum of squares that compression dropped, which is noise
        self.bins: int | None = None  # unknown where only distances were given

    def add(self, features: Iterable[np.ndarray]) -> None:
        waiting = iter(features)
        while batch := list(islice(waiting, BATCH)):
            self._add(np.array(batch))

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


@dataclass(frozen=True, eq=False)
class Signal:
    x: np.ndarray  # (n, d) on the unit cube, in the order measured, strays left out
    z: np.ndarray  # (n, k), scaled to a spread of about 1; k is 0 while nothing varies
    noise: np.ndarray  # (k,) standard deviations
    rows: np.ndarray  # (n,) into the measurements
    strays: np.ndarray  # (m, d) positions of frames that are unlike all others
    detectors: tuple[Callable[[np.ndarray], Curves], ...] = ()  # each gives its patterns at some of `rows`

    @property
    def is_one_pattern(self) -> bool:
        """Whether it comes from a single detector's patterns, which can be unmixed into phases."""
        return (
            len(self.detectors) == 1 and len(self.rows) > 0 and self.detectors[0](self.rows[:1]).q is not None
        )


def min_points(dim: int) -> int:
    """With fewer points than this, noise cannot be told from change."""
    return 8 + 2 * dim


def extract(x: np.ndarray, get_components: Callable[[], Components], rows: np.ndarray) -> Signal:
    """The signal in the given rows of the measurements."""
    x = x[rows]
    if len(rows) < 3:
        return Signal(x, np.zeros((len(rows), 0)), np.zeros(0), rows, x[:0])
    components = get_components()
    scores, white, edge = _above_noise(components)
    for _ in range(2):  # a faint signal may rise out of the noise in coarser bins
        if (components.bins or 0) < 128 or not edge or scores.var(0).sum() * len(scores) > CLEAR * edge:
            break
        components = components.binned(3)
        coarse = _above_noise(components)
        if coarse[0].var(0).sum() / coarse[2] >= scores.var(0).sum() / edge:
            scores, white, edge = coarse
    scores, around = scores[rows], Neighbours(x)
    if (components.bins or 0) > 1:
        scores = steady_flux(scores, around, CLEAR * edge)
    stray = stray_frames(scores, around, white)
    strays = x[stray]
    if stray.any():
        x, scores, rows = x[~stray], scores[~stray], rows[~stray]
        around = Neighbours(x)
    z, energy = _principal(scores - scores.mean(0))
    z = z[:, energy > max(edge, 1e-14 * np.sum(scores**2))][:, :MAX_COMPONENTS]
    noise = np.full(z.shape[1], white)
    if z.shape[1] and len(x) >= min_points(x.shape[1]):
        z, noise = _without_correlated_noise(z, around, white, edge / len(x))
    size = float(np.linalg.norm(np.ptp(z, axis=0))) or 1.0
    return Signal(x, z / size, np.maximum(noise / size, 1e-7), rows, strays)


def _principal(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Principal coordinates and their sums of squares, the strongest first."""
    energy, turn = np.linalg.eigh(scores.T @ scores)
    return scores @ turn[:, ::-1], np.maximum(energy[::-1], 0)


def _above_noise(components: Components) -> tuple[np.ndarray, float, float]:
    """The components that white noise cannot explain, its size in them, and the energy that it reaches."""
    energy, turn = np.linalg.eigh(components.scores.T @ components.scores)
    energy, turn = np.maximum(energy[::-1], 0), turn[:, ::-1]
    count, bins = len(components.scores), components.bins or 0
    half = min(count // 2, (bins or count) // 2, MAX_COMPONENTS)
    keep, white, edge = energy > 1e-15 * energy.sum(), 0.0, 0.0
    if count >= 8 and not bins:
        edge = 3 * float(energy[half])
    elif count >= 8 and bins >= 16:
        variance = (energy[half:].sum() + components.lost) / ((count - half) * (bins - half))
        edge = 1.2 * variance * (np.sqrt(count) + np.sqrt(bins)) ** 2  # Marchenko and Pastur's, with a margin
        # Brighter frames are noisier, and pass it. Their components give them away by being jagged.
        shapes = turn.T @ components.basis
        smooth = np.sum(shapes[:, 1:] * shapes[:, :-1], axis=1) > 0.1 + 2 / np.sqrt(bins)
        keep &= (energy > CLEAR * edge) | ((energy > edge) & smooth)
        # Counting noise is loudest on the peaks, which is where the signal lies.
        by_bin = (energy[~keep] @ shapes[~keep] ** 2 + components.lost / bins) / max(count - keep.sum(), 1)
        white = np.sqrt(np.median(shapes[keep] ** 2 @ by_bin) if keep.any() else variance)
    return components.scores @ turn[:, keep & (energy > edge)], float(white), edge


def _without_correlated_noise(
    z: np.ndarray, around: Neighbours, white: float, edge: float
) -> tuple[np.ndarray, np.ndarray]:
    """Such noise passes the edge but, unlike signal, does not follow position. Returns signal and noise."""
    count = len(z)

    def scatter(values: np.ndarray) -> np.ndarray:
        misses = np.abs(around.miss(values))
        usual = misses <= 3.5 * np.quantile(misses, 0.25, axis=0) / QUARTILE
        return np.sqrt(np.sum(misses**2 * usual, axis=0) / usual.sum(0))

    parts = z / z.std(0)
    jumps = (parts[:, None] - parts[around.index[:, :2]]).reshape(2 * count, -1)
    if count >= 5 * z.shape[1]:  # enough to unmix the roughest combinations from the smoothest
        turn = np.linalg.eigh(jumps.T @ jumps)[1]
        parts, jumps = parts @ turn, jumps @ turn
    alike = 1 - np.mean(jumps**2, axis=0) / 2
    rough, loadings = scatter(parts), parts.T @ z / count
    follows = (rough < 0.25) | (alike > np.clip(2.5 / np.sqrt(count), 0.2, 0.35))
    # Among many noisy components some follow by chance, so one no louder than those needs clearer proof.
    loudness = np.sum(loadings**2, axis=1)
    follows &= (loudness > 6 * _third(loudness[~follows])) | (alike > 0.7) | (rough < 0.05)
    # Noise never repeats, so where neighbours often match closely, all that is much louder is real.
    match = np.quantile(np.linalg.norm(z[:, None] - z[around.index[:, :4]], axis=2).min(1), 0.2)
    suspects = loudness[~follows]
    ways = np.clip(suspects.sum() / (suspects.max(initial=0) + 1e-300), 1, 5)  # with few, chance matches more
    follows |= loudness > (20 * match / ways) ** 2
    z = _principal(parts[:, follows] @ loadings[follows])[0][:, : follows.sum()]
    # Scatter also holds real detail, so it is believed only up to a noise that three other components share.
    most = np.sqrt(max(_third(loudness[~follows]) - edge, 0) + (white**2 or edge)) if edge else np.inf
    return z, np.clip(scatter(z), white, most)


def _third(values: np.ndarray) -> float:
    """The third largest, or 0."""
    return float(np.sort(np.r_[0, 0, 0, values])[-3])
