"""The Scientific Value Function of Carbone et al., arXiv 2307.13871."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from .axes import check_choice
from .distances import DISTANCES, Metric, call, feature_rows

SCALES = ("own", "neighbour", "symmetric")
Rows = Callable[[slice], np.ndarray]  # some rows of an (n, n) matrix of distances
BLOCK = 512  # rows at a time, so that memory grows with n and not its square


def scientific_value(
    x: ArrayLike,
    y: ArrayLike,
    scale: str = "own",
    g: str | Metric = "euclidean",
    h: str | Metric = "euclidean",
    abscissa: ArrayLike | None = None,
) -> np.ndarray:
    """U_i = Σ_j g(y_i, y_j) · exp(−h(x_i, x_j)² / 2s²), unscaled: (n, d) and (n, bins) give (n,).

    s is the distance to the nearest distinct neighbour: point i's for "own" (the paper's Eq. 1), point j's
    for "neighbour" (its figures), and the geometric mean of both for "symmetric". Positions are taken in the
    units given. g is one of DISTANCES, and g and h may each be a scipy `cdist` name or a function of two
    rows. Bins with a NaN are left out.
    """
    check_choice("scale", scale, SCALES)
    x, y = (np.asarray(v, dtype=float) for v in (x, y))
    x, y = (v[:, None] if v.ndim == 1 else v for v in (x, y))
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y):
        raise ValueError(f"x must be (n, d) and y (n, bins), not {x.shape} and {y.shape}")
    if not len(x):
        return np.zeros(0)
    bins = np.flatnonzero(np.isfinite(y).all(0))
    if not np.isfinite(x).all() or not len(bins):
        raise ValueError("x must be finite, and y needs a bin that is finite in every pattern")
    q = None
    if abscissa is not None:
        q = np.asarray(abscissa, dtype=float)
        if q.shape != y.shape[1:]:
            raise ValueError(f"the abscissa has shape {q.shape}, but the patterns have {y.shape[1]} bins")
        bins = bins[np.argsort(q[bins])]
        q = q[bins]
    y = y[:, bins]
    if isinstance(g, str) and g in DISTANCES:
        rows: list[np.ndarray] = []
        feature_rows(g, x, list(y), q, rows)
        return weighted_sum(euclidean_rows(np.array(rows)), _metric_rows(x, h, "h"), len(x), scale)
    return weighted_sum(_metric_rows(y, g, "g"), _metric_rows(x, h, "h"), len(x), scale)


def weighted_sum(g: Rows, h: Rows, count: int, scale: str) -> np.ndarray:
    blocks = [slice(start, start + BLOCK) for start in range(0, count, BLOCK)]
    nearest = np.concatenate([np.min(d := h(rows), axis=1, where=d > 0, initial=np.inf) for rows in blocks])
    value = np.empty(count)
    for rows in blocks:
        own, neighbour = nearest[rows, None], nearest[None, :]
        square = {"own": (own, own), "neighbour": (neighbour, neighbour), "symmetric": (own, neighbour)}[
            scale
        ]
        apart = h(rows)
        value[rows] = (g(rows) * np.exp(-0.5 * (apart / square[0]) * (apart / square[1]))).sum(1)
    return value


def euclidean_rows(features: np.ndarray) -> Rows:
    centred = features - features[0]  # keeps precision, and makes identical patterns exactly 0 apart
    norms = np.einsum("ij,ij->i", centred, centred)

    def rows(part: slice) -> np.ndarray:
        total = norms[part, None] + norms
        squares = total - 2 * centred[part] @ centred.T
        return np.sqrt(np.where(squares > 1e-14 * total, squares, 0))

    return rows


def _metric_rows(points: np.ndarray, metric: str | Metric, role: str) -> Rows:
    if callable(metric):
        return cdist(points, points, lambda a, b: call(metric, a, b)).__getitem__
    name = "cityblock" if metric == "manhattan" else metric
    try:
        cdist(points[:1], points[:1], name)
    except (TypeError, ValueError) as error:
        ours = ", ".join(DISTANCES if role == "g" else DISTANCES[:1])
        raise ValueError(
            f"{role} must be {ours}, a scipy cdist name or a function, not {metric!r}"
        ) from error
    return lambda part: cdist(points[part], points, name)


def scaled(value: np.ndarray) -> np.ndarray:
    """To the range 0 to 1; all 0 when nothing varies."""
    return (value - value.min()) / (np.ptp(value) or 1) if len(value) else value
