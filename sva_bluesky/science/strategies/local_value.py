"""The Scientific Value Function as the default strategy uses it: local, and blind to noise and slopes."""

import numpy as np

from ..signal.denoising import Signal
from ..signal.neighbours import Neighbours


def local_value(signal: Signal) -> tuple[np.ndarray, np.ndarray]:
    """Each measurement's value, and the spacing s of its neighbours.

    This is Eq. 1 over the nearest neighbours, as a weighted mean. g is a pattern's squared departure
    from their common slope, less the noise, because interpolation already gets a steady slope right.
    """
    x, z = signal.x, signal.z
    near = np.column_stack([np.arange(len(x)), Neighbours(x).index])
    offsets = x[near] - x[:, None]
    apart = np.linalg.norm(offsets, axis=2)
    spacing = apart[:, min(x.shape[1] + 1, apart.shape[1] - 1), None] + 1e-12
    weight = np.exp(-0.5 * (apart / spacing) ** 2)
    terms = np.concatenate([np.ones_like(apart)[..., None], offsets / spacing[..., None]], axis=2)
    weighted = (terms * weight[..., None]).mT
    slope = np.linalg.solve(weighted @ terms + 1e-6 * np.eye(terms.shape[2]), weighted @ z[near])
    g = np.sum((z[near] - terms @ slope) ** 2, axis=2)
    return np.maximum(np.sum(g * weight, axis=1) / weight.sum(1) - 2 * np.sum(signal.noise**2), 0), spacing[
        :, 0
    ]
