"""Where to measure next: between measured points, since nothing says that others are possible or safe."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from ..campaign import Campaign
from ..config.campaign import MAX_POINTS
from ..science import Axis
from ..science.models.mesh import triangulate
from ..science.signal.neighbours import Neighbours
from ..storage.records import Measurement


def candidates(axes: Sequence[Axis], measurements: Sequence[Measurement]) -> np.ndarray | None:
    """On several axes: the measured positions, and those half way between neighbours."""
    if len(axes) == 1 or any(axis.integer or axis.choices for axis in axes):
        return None
    x = np.unique([[m.position[axis.name] for axis in axes] for m in measurements], axis=0)
    if len(x) < 2:
        return None
    unit = x / [axis.span for axis in axes]
    if mesh := triangulate(unit):
        edges = np.vstack([mesh.simplices[:, pair] for pair in combinations(range(len(axes) + 1), 2)])
    else:  # many axes, or fractions that sum to 1
        near = Neighbours(unit).index[:, :20]
        edges = np.column_stack([np.repeat(np.arange(len(x)), near.shape[1]), near.ravel()])
    return np.vstack([x, x[np.unique(np.sort(edges), axis=0)].mean(1)])


def next_points(campaign: Campaign, count: int) -> list[dict[str, Any]]:
    if not count or not np.ptp(campaign.x, axis=0).any():
        return []
    # A campaign plans for the points that it has left. Without an end, it would begin a long sweep.
    campaign.extend(num=min(len(campaign) + count, MAX_POINTS))
    points = campaign.suggest(count)
    campaign.release(points)
    campaign.extend(num=MAX_POINTS)
    return [
        {
            "position": {axis.name: point[axis.name] for axis in campaign.axes},
            "reason": f"on the way {point.branch}, {point.reason}" if point.branch else str(point.reason),
        }
        for point in points
    ]
