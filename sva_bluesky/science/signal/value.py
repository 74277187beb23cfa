"""The Scientific Value Function of Carbone et al., arXiv 2307.13871."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ...config.axis import validated
from ...config.campaign import DISTANCES, Scale
from ...errors import UserError
from ...extras import require
from .denoising import Signal
from .distances import Distance, Metric, call, feature_rows
from .embedding import Embedding, as_embedding, bridged
from .neighbours import Neighbours

Rows = Callable[[Any], np.ndarray]  # part of an (n, n) matrix of distances, given its index
BLOCK = 128  # rows at a time, so that memory grows with n and not its square
REACH = 8.5  # times s: the weight is then below 1e-15


def scientific_value(
    x: ArrayLike,
    y: ArrayLike,
    scale: str = "own",
    g: Distance = "euclidean",
    h: str | Metric = "euclidean",
    abscissa: ArrayLike | None = None,
) -> np.ndarray:
    """U_i = Σ_j g(y_i, y_j) · exp(−h(x_i, x_j)² / 2s²), unscaled: (n, d) and (n, bins) give (n,).

    s is the distance to the nearest distinct neighbour: point i's for "own" (the paper's Eq. 1), point j's
    for "neighbour" (its figures), and the geometric mean of both for "symmetric". Positions are taken in the
    units given. g is one of DISTANCES, and g and h may each be a scipy `cdist` name or a function of two
    rows. g may also be an embedding: a torch module or a function of one pattern. With h="levenshtein", x
    holds a string for each pattern. Bins with a NaN are left out.
    """
    validated("scale", Scale, scale)
    if h == "levenshtein":
        x, places = np.arange(np.size(x)), _edit_rows(x)
    x, y = (np.asarray(v, dtype=float) for v in (x, y))
    x, y = (v[:, None] if v.ndim == 1 else v for v in (x, y))
    if x.ndim != 2 or y.ndim != 2 or len(x) != len(y):
        raise UserError(f"x must be (n, d) and y (n, bins), not {x.shape} and {y.shape}")
    if not len(x):
        return np.zeros(0)
    bins = np.flatnonzero(np.isfinite(y).all(0))
    if not np.isfinite(x).all() or not len(bins):
        raise UserError("x must be finite, and y needs a bin that is finite in every pattern")
    q = None
    if abscissa is not None:
        q = np.asarray(abscissa, dtype=float)
        if q.shape != y.shape[1:]:
            raise UserError(f"the abscissa has shape {q.shape}, but the patterns have {y.shape[1]} bins")
        bins = bins[np.argsort(q[bins])]
    if h != "levenshtein":
        places = _metric_rows(x, h, "h")
    rows: list[np.ndarray] = []
    if isinstance(g := as_embedding(g), Embedding):
        g.extend(rows, [bridged(pattern[bins], bins, np.arange(len(pattern))) for pattern in y], q)
    elif isinstance(g, str) and g in DISTANCES:
        feature_rows(g, x, list(y[:, bins]), q if q is None else q[bins], rows)
    else:
        return weighted_sum(_metric_rows(y[:, bins], g, "g"), places, len(x), scale)
    return weighted_sum(euclidean_rows(rows), places, len(x), scale)


def weighted_sum(g: Rows, h: Rows, count: int, scale: str) -> np.ndarray:
    """h is asked for whole rows. g is asked, by `np.ix_`, only for the pairs near enough to count."""
    # Rows that lie together share their neighbours, so each block gathers round a few landmarks.
    order = np.argsort(h(np.arange(0, count, max(BLOCK, count // BLOCK))).argmin(0), kind="stable")
    blocks = np.split(order, range(BLOCK, count, BLOCK))
    nearest, value = np.empty(count), np.empty(count)
    for rows in blocks:
        nearest[rows] = np.min(apart := h(rows), axis=1, where=apart > 0, initial=np.inf)
    for rows in blocks:
        own, apart = nearest[rows, None], h(rows)
        one, other = {"own": (own, own), "neighbour": (nearest, nearest), "symmetric": (own, nearest)}[scale]
        square = (apart / one) * (apart / other)
        near = np.flatnonzero(square.min(0) < REACH**2)
        value[rows] = (g(np.ix_(rows, near)) * np.exp(-0.5 * square[:, near])).sum(1)
    return value


def euclidean_rows(features: Sequence[np.ndarray] | np.ndarray) -> Rows:
    centred = np.array(features, dtype=float)
    centred -= centred[0].copy()  # keeps precision, and makes identical patterns exactly 0 apart
    norms = np.einsum("ij,ij->i", centred, centred)

    def between(index: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
        rows, columns = index
        total = norms[rows] + norms[columns]
        others = centred if columns.size == len(centred) else centred[columns[0]]
        squares = total - 2 * centred[rows[:, 0]] @ others.T
        return np.sqrt(np.where(squares > 1e-14 * total, squares, 0))

    return between


def _edit_rows(words: Any) -> Rows:
    if np.ndim(words) != 1 or not all(isinstance(word, str) for word in words):
        raise UserError('h="levenshtein" needs x to be a list of strings')
    words = np.array(words, dtype=object)
    fuzz = require("rapidfuzz", "strings")
    edits = fuzz.distance.Levenshtein.distance
    return lambda rows: fuzz.process.cdist(words[rows], words, scorer=edits).astype(float)


def _metric_rows(points: np.ndarray, metric: str | Metric, role: str) -> Rows:
    if callable(metric):
        return cdist(points, points, lambda a, b: call(metric, a, b)).__getitem__
    name = "cityblock" if metric == "manhattan" else metric
    try:
        cdist(points[:1], points[:1], name)
    except (TypeError, ValueError) as error:
        ours = ", ".join(DISTANCES if role == "g" else ("euclidean", "manhattan", "levenshtein"))
        raise UserError(f"{role} must be {ours}, a scipy cdist name or a function, not {metric!r}") from error
    if role == "g":
        return lambda index: cdist(points[index[0][:, 0]], points[index[1][0]], name)
    return lambda rows: cdist(points[rows], points, name)


def scaled(value: np.ndarray) -> np.ndarray:
    """To the range 0 to 1; all 0 when nothing varies."""
    return (value - value.min()) / (np.ptp(value) or 1) if len(value) else value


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


def expected_value(along: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """(g, m, m): the value of the patterns between any two of the positions `along`, were those measured.

    `draws` (d, g, m, k) are the patterns that a model expects there. As in `local_value`, g is the squared
    departure from the neighbours' slope. Each position counts by the length that it stands for.
    """
    low, high, between = np.ix_(along, along, along)
    weight = np.convolve(np.diff(along), [0.5, 0.5]) * (low < between) * (between < high)
    up = (between - low) / np.where(high > low, high - low, 1)
    patterns = np.moveaxis(draws - draws[:, :, :1], 0, 2).reshape(*draws.shape[1:3], -1)
    products = patterns @ patterns.mT / len(draws)
    squares = np.diagonal(products, axis1=1, axis2=2)
    apart = squares[:, :, None] + squares[:, None] - 2 * products
    # Stewart's theorem gives a point's distance from a chord by its distances from the two ends.
    from_low = np.einsum("abj,gaj->gab", weight * (1 - up), apart, optimize=True)
    from_high = np.einsum("abj,gbj->gab", weight * up, apart, optimize=True)
    return np.maximum(from_low + from_high - np.sum(weight * up * (1 - up), axis=2) * apart, 0)
