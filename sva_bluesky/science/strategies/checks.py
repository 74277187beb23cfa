"""A frame unlike all others is a fault or a thin phase. One more beside it tells which."""

import numpy as np
from scipy.spatial import KDTree

from .context import StrategyContext

CLOSE = 0.002  # of the range, for each axis that the campaign has
CHECK = "one frame here is unlike all others: a second will tell a fault from a thin phase"


def checks(now: StrategyContext) -> np.ndarray:
    """For each stray frame that has no close neighbour yet, an allowed point beside it."""
    space, found = now.space, []
    steps = np.diag(np.maximum(CLOSE * space.dim, 1.01 * now.fineness))
    for stray in now.signal().strays:
        points = now.legal(stray + np.vstack([steps, -steps]) if space.pool is None else space.pool)
        apart = np.linalg.norm(points - stray, axis=1)
        if len(points) and 1.5 * apart.min() < KDTree(now.covered).query(stray, k=2)[0][1]:
            found.append(points[np.round(apart, 9).argmin()])
    return np.array(found).reshape(-1, space.dim)
