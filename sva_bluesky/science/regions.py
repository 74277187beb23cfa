"""On two or more axes: regions of like patterns, and the boundaries between them."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from .signal import Signal
from .space import Space


@dataclass(frozen=True)
class RegionMap:
    labels: np.ndarray
    boundaries: np.ndarray
    between: np.ndarray
    _space: Space = field(repr=False)
    _x: np.ndarray = field(repr=False)

    def label_at(self, positions: ArrayLike) -> np.ndarray:
        return self.labels[KDTree(self._x).query(self._space.to_unit(np.asarray(positions)))[1]]


def find_regions(signal: Signal, space: Space, measured: np.ndarray) -> RegionMap:
    return RegionMap(np.zeros(len(measured), int), measured[:0], np.zeros((0, 2), int), space, measured)
