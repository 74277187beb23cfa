"""Measurements that repeat an earlier one, and whether the sample had come back by then."""

import numpy as np
from scipy.spatial import KDTree

BESIDE = 0.002  # of the range: a repeat lies so far from the first, since no place is measured twice
SAME = 0.25  # the distance between two sets of fractions that still counts as none


def repeats(x: np.ndarray, fractions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of measurements in the order taken: the rows that repeat an earlier one, and those that belie it."""
    first, second = KDTree(x).query_pairs(1.5 * BESIDE, output_type="ndarray").T
    return second, second[np.linalg.norm(fractions[first] - fractions[second], axis=1) > SAME]
