"""The fields of a phase diagram: the sets of phases that exist together over an area."""

import numpy as np
from scipy.spatial import Delaunay, KDTree

from ..models import mesh

PRESENT = 0.05  # a smaller fraction does not count
GRADUAL = 6.0  # per range: fractions that change faster than this are crossing a boundary
INNER = 3  # points, which show that a field is more than a boundary
# Fractions of one phase. On an even slope, a quarter of the area above each also lies above the one before.
# The coarser pair finds a phase whose own drift passes for a trace of another.
LEVELS = (0.975, 0.9, 0.6)
PURE = 0.65  # of such an area: if so much lies above the higher level, it is more than the end of a slope


def fields(
    x: np.ndarray, fractions: np.ndarray, cells: Delaunay | None, edges: np.ndarray, cloud: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """(r, k) which phases each field holds, and (n,) the field of each measurement, or -1 if it fits two."""
    sets, own = np.unique(
        fractions >= np.minimum(PRESENT, fractions.max(1)[:, None]), axis=0, return_inverse=True
    )
    a, b = np.vstack([edges, edges[:, ::-1]]).T
    slopes = np.abs(fractions[a] - fractions[b]).max(1) / (np.linalg.norm(x[a] - x[b], axis=1) + 1e-12)
    steep = (slopes > GRADUAL) & (sets[own[b]] <= sets[own[a]]).all(1)  # a jump to other phases may be steep
    mixed = np.where(sets[own], fractions, 1).min(1) > 3 * PRESENT
    alike = np.bincount(a, own[a] == own[b], len(x)) / np.bincount(a, minlength=len(x)).clip(1)
    inner = mixed & (alike >= 0.5) & ~np.isin(np.arange(len(x)), a[steep])
    single = sets.sum(1) == 1
    wide = ~single & (np.bincount(own, inner, len(sets)) >= INNER)
    shares = mesh.interpolate(cells, x, fractions, cloud)
    areas = np.mean(shares > np.reshape(LEVELS, (-1, 1, 1)), axis=1)
    pure = np.any(areas[:-1] > PURE * np.maximum(areas[1:], 0.03), axis=0)
    alone = (pure | ~sets[wide].any(0)) & np.isin(np.arange(len(pure)), fractions.argmax(1))
    kept = np.vstack([sets[wide], np.eye(len(alone), dtype=bool)[alone]])
    # Any other point joins the field that holds most of it and, among those, the nearest.
    exact = (sets[own][:, None] == kept).all(2)
    apart = [KDTree(x[rows]).query(x)[0] if rows.any() else np.zeros(len(x)) for rows in exact.T]
    unsure = ~exact.any(1) & ((sets[own][:, None] <= kept).all(2).sum(1) > 1)
    return kept, np.where(unsure, -1, (exact + fractions @ kept.T - np.transpose(apart)).argmax(1))


def brackets(fractions: np.ndarray, a: np.ndarray, b: np.ndarray, phases: tuple[int, int]) -> np.ndarray:
    """(2, m): how far from points `a` to points `b` one phase overtakes the other, at the least and the most.

    The logit of their ratio is taken to be straight, and each fraction to be unsure by `PRESENT`.
    """
    pair = fractions[:, phases] + 1e-9
    lead = np.abs(pair[:, 0] / pair.sum(1) - 0.5) + np.array([[-PRESENT], [PRESENT]])
    least, most = np.arctanh(2 * np.clip(lead, 1e-9, 0.5 - 1e-15))
    return np.array([least[a] / (least[a] + most[b]), most[a] / (most[a] + least[b])])
