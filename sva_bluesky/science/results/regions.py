"""On two or more axes: regions of like patterns, and the boundaries between them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ..models import mesh
from ..models.surrogate import extremes
from ..signal.denoising import Signal, min_points
from ..signal.neighbours import Neighbours
from ..space.search_space import Space

DISTINCT = 0.07  # of the spread of all patterns: closer patterns are one phase
SHARP = 2.0  # a boundary changes this many times faster than the calmer region beside it
BROAD = 0.4  # of the range: a change that takes longer is no boundary
MAX_PHASES = 48


@dataclass(frozen=True)
class RegionMap:
    """Regions are numbered from 0, the largest first. Separate patches of one pattern share a number."""

    labels: np.ndarray  # (n,) of each measurement
    boundaries: np.ndarray  # (m, d) points on the boundaries
    between: np.ndarray  # (m, 2) the regions that each of those divides
    _space: Space = field(repr=False)
    _label: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    def label_at(self, positions: ArrayLike) -> np.ndarray:
        """The region at each of (k, d) positions, or -1 outside the mask and far from all candidates."""
        positions = self._space.as_rows(positions)
        return np.where(self._space.exists(positions), self._label(self._space.to_unit(positions)), -1)


def find_regions(signal: Signal, space: Space, measured: np.ndarray) -> RegionMap:
    x, z = signal.x, signal.z
    if not z.shape[1] or len(x) < min_points(space.dim):
        none = np.zeros((0, 2), int)
        return RegionMap(np.zeros(len(measured), int), x[:0], none, space, lambda at: np.zeros(len(at), int))
    cells, near = mesh.triangulate(x), Neighbours(x).index
    edges = np.unique(np.sort(mesh.edges(cells, x)), axis=0)
    shares = _merged(_shares(z, _typical(signal, near)), signal, edges)

    def label(points: np.ndarray) -> np.ndarray:
        return mesh.interpolate(cells, x, shares, points).argmax(1)

    shares = shares[:, np.argsort(-np.bincount(label(space.cloud), minlength=shares.shape[1]), kind="stable")]
    own, labels = shares.argmax(1), label(measured)
    labels[signal.rows] = own
    a, b = edges[own[edges[:, 0]] != own[edges[:, 1]]].T
    lead_a, lead_b = shares[a, own[a]] - shares[a, own[b]], shares[b, own[b]] - shares[b, own[a]]
    crossings = space.from_unit(x[a] + (lead_a / (lead_a + lead_b + 1e-30))[:, None] * (x[b] - x[a]))
    inside = space.exists(crossings)
    return RegionMap(
        labels, crossings[inside], np.sort(np.column_stack([own[a], own[b]]))[inside], space, label
    )


def _typical(signal: Signal, near: np.ndarray) -> np.ndarray:
    """Patterns that may be phases: the extreme ones, and any between them that hold still over an area."""
    z, noise = signal.z, float(np.linalg.norm(signal.noise))
    distinct = max(DISTINCT, 4 * noise)
    phases = extremes(z, signal.noise, min(distinct, 0.5))
    calm = z[np.linalg.norm(z[near[:, :4]] - z[:, None], axis=2).max(1) < DISTINCT / 4 + 2 * noise]
    while len(calm) and len(phases) < MAX_PHASES and (far := cdist(calm, phases).min(1)).max() > distinct:
        phases = np.vstack([phases, calm[far.argmax()]])
    return phases


def _shares(z: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Each pattern as a mixture of phases, the nearer ones where there is a choice."""
    offsets = phases - z[:, None]
    gram = offsets @ offsets.mT
    gram += np.eye(len(phases)) * (0.05 * gram + 1e-9)
    shares = np.maximum(np.linalg.solve(gram, np.ones(len(phases))), 0)
    return shares / shares.sum(1, keepdims=True)


def _merged(shares: np.ndarray, signal: Signal, edges: np.ndarray) -> np.ndarray:
    """Join phases that only drift into each other, and those that too few measurements show."""
    length, change = (np.linalg.norm(v[edges[:, 0]] - v[edges[:, 1]], axis=1) for v in (signal.x, signal.z))

    slope = change / (length + 1e-12)

    def speed(among: np.ndarray) -> float:
        return np.average(slope[among], weights=length[among] ** 2 + 1e-30) if among.any() else np.inf

    while True:
        shares = shares[:, np.unique(shares.argmax(1))]
        own = shares.argmax(1)
        a, b = np.sort(own[edges]).T
        within = [speed((a == i) & (b == i)) + 1e-30 for i in range(shares.shape[1])]
        sharpness = {}
        for i, j in np.unique(np.column_stack([a, b])[a != b], axis=0):
            across = (a == i) & (b == j)
            quick = np.median(slope[across])
            apart = np.linalg.norm(signal.z[own == i].mean(0) - signal.z[own == j].mean(0))
            sharpness[i, j] = min(quick / min(within[i], within[j]) / SHARP, BROAD * quick / (apart + 1e-30))
            if np.isinf(max(within[i], within[j])):  # no two neighbours share it: it joins the most alike
                sharpness[i, j] = -1 / (apart + 1e-30)
        if not sharpness or min(sharpness.values()) >= 1:
            return shares
        i, j = min(sharpness, key=sharpness.__getitem__)
        shares[:, i] += shares[:, j]
        shares[:, j] = 0
