"""Several detectors' signals as one, each in units of its own noise."""

from functools import reduce

import numpy as np
from scipy.spatial import KDTree

from .denoising import Signal

QUIETEST = 0.007  # of a signal's spread: with less noise than this, one detector would drown the others


def join(signals: list[Signal]) -> Signal:
    """Of the same measurements. A frame that is a stray in any detector is one in all."""
    if len(signals) == 1:
        return signals[0]
    rows = reduce(np.intersect1d, [signal.rows for signal in signals])
    z = [signal.z[np.isin(signal.rows, rows)] for signal in signals]
    return _side_by_side(signals, signals[0].x[np.isin(signals[0].rows, rows)], z, rows)


def blend(a: Signal, b: Signal) -> Signal:
    """Of two modes, at the positions of both.

    Where the sparser was not measured, it is copied from a place that is near and looks alike to the denser.
    That is good enough for a picture, but not for an error bar.
    """
    sparse, dense = sorted([a, b], key=lambda signal: len(signal.x))
    if not len(sparse.x):
        return dense
    x, rows = np.vstack([dense.x, sparse.x]), np.r_[dense.rows, sparse.rows]
    everywhere = np.vstack([dense.z, dense.z[KDTree(dense.x).query(sparse.x)[1]]])
    looks, count = np.hstack([x, everywhere]), len(dense.x)
    copied = np.vstack([sparse.z[KDTree(looks[count:]).query(looks[:count])[1]], sparse.z])
    order = np.argsort(rows)
    return _side_by_side([dense, sparse], x[order], [everywhere[order], copied[order]], rows[order])


def _side_by_side(signals: list[Signal], x: np.ndarray, parts: list[np.ndarray], rows: np.ndarray) -> Signal:
    units = [max(float(np.sqrt(np.mean(s.noise**2))), QUIETEST) if s.noise.size else 1 for s in signals]
    z = np.hstack([part / unit for part, unit in zip(parts, units, strict=True)])
    noise = np.concatenate([signal.noise / unit for signal, unit in zip(signals, units, strict=True)])
    size = float(np.linalg.norm(np.ptp(z, axis=0))) if z.size else 0.0
    strays = np.unique(np.vstack([signal.strays for signal in signals]), axis=0)
    return Signal(x, z / (size or 1), noise / (size or 1), rows, strays)
