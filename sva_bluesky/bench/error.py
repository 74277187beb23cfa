"""The paper's metric: the mean squared error of the truth, interpolated linearly between measured points."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial import Delaunay, KDTree, QhullError

from sim_iocs.sample import Sample

from ..science.models import mesh
from ..science.space.search_space import sobol

PROBES = 2**13


class Judge:
    """Scores designs at `probes`, or all over the sample."""

    def __init__(self, sample: Sample, probes: np.ndarray | None = None) -> None:
        self._truth, (self._low, high) = sample.truth, sample.bounds
        self._span = high - self._low
        self._probes = sobol(len(high), PROBES, 0) if probes is None else (probes - self._low) / self._span
        # Neighbours in turn make each search of a triangulation short.
        self._probes = self._probes[KDTree(self._probes).indices]
        self._expected = self._truth(self._low + self._probes * self._span)

    def error(self, x: np.ndarray) -> float:
        x = np.unique(x, axis=0)
        guess = interpolate((x - self._low) / self._span, self._truth(x), self._probes)
        return float(np.mean((guess - self._expected) ** 2))


def interpolate(x: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Linear within the hull of the distinct, sorted `x`; the nearest value outside it."""
    if x.shape[1] == 1 and len(x) > 1:
        return make_interp_spline(x[:, 0], values, k=1)(np.clip(at[:, 0], x[0, 0], x[-1, 0]))
    try:
        cells = Delaunay(x)  # on any number of axes, unlike the strategy's own mesh
    except (QhullError, ValueError):  # too few points to have a hull
        cells = None
    return mesh.interpolate(cells, x, values, at)
