"""Which patterns show where the sample has been, and not where it is."""

import numpy as np
from scipy.spatial.distance import cdist

from ..series.components import GLITCH
from ..space.search_space import JITTER
from .scores import Scores, outward
from .steep import SMALL

UNLIKE = 4  # times the noise
ROUNDS = 6  # in which rows join the curve, those with the longest run-up first
BOW = 0.16  # patterns of unit length mix along an arc, which leaves its chord by this times its square


def remembered(x: np.ndarray, scores: Scores) -> np.ndarray:
    """Past the first position there is no curve to leave, so a sample that passes it changed stays so."""
    side = np.sign(x - x[:1]) * (np.abs(x - x[:1]) > JITTER)
    passes = np.flatnonzero(side * side[np.flatnonzero(side)[:1]].sum() < 0)
    if len(passes) and (before := _remembered(x[: passes[0]], scores.z[: passes[0]], scores.noise))[-1]:
        return np.pad(before, (0, len(x) - len(before)), constant_values=True)
    return _remembered(x, scores.z, scores.noise)


def _remembered(x: np.ndarray, z: np.ndarray, noise: float) -> np.ndarray:
    """Rows are in the order measured. Those on new ground give the curve of a sample without a past.

    A later row shows memory if it lies off that curve, on the way from the pattern before it. So do the rows
    that follow it, until one is on the curve again. A thin phase is off the curve too, but not on that way.
    """
    known, index = outward(x), np.arange(len(x))
    if known.all() or known.sum() < 2:
        return np.zeros(len(x), bool)
    tolerance = max(UNLIKE * noise, GLITCH, SMALL * float(np.linalg.norm(np.ptp(z, axis=0))))
    away = np.abs(x - x[0])
    run_up = away - away[np.maximum.accumulate(index * (np.diff(away, prepend=0) < 0))]
    later = np.flatnonzero(~known)
    for rows in np.array_split(later[np.argsort(-run_up[later], kind="stable")], ROUNDS):
        known[rows] = _off_curve(x, z, known, rows)[0] < tolerance
    for _ in range(2):  # a phase that appears twice may pass for memory once, but other rows then show it
        rows = np.flatnonzero(~known)
        miss, expected = _off_curve(x, z, known, rows)
        rows, expected, miss = (v[miss > tolerance] for v in (rows, expected, miss))
        came_from = z[known][cdist(z[rows - 1], z[known]).argmin(1)]
        begins = rows[_off_chord(z[rows], expected, came_from)[0] < miss / 2]
        begins = np.r_[begins, _other_curve(x, z, known, rows, miss)]
        off = np.isin(index, rows)
        latest = np.maximum.accumulate(index * np.isin(index, begins))
        known = ~(off & (latest > np.maximum.accumulate(index * ~off)))
    return ~known


def _other_curve(
    x: np.ndarray, z: np.ndarray, known: np.ndarray, rows: np.ndarray, miss: np.ndarray
) -> np.ndarray:
    """Of the rows off the curve, those that run alongside it, where it was only ever seen before them.

    A product that has cooled a long way is unlike the pattern before it, since its peaks have moved.
    """
    order = x[rows].argsort(kind="stable")
    rows, miss = rows[order], miss[order]
    unlike = np.linalg.norm(np.diff(z[rows], axis=0), axis=1) > np.minimum(miss[1:], miss[:-1]) / 2
    ends = np.flatnonzero(unlike) + 1
    curve = np.flatnonzero(known)[x[known].argsort(kind="stable")]
    steps = np.linalg.norm(np.diff(z[curve], axis=0), axis=1)
    # A stray or a blurred row is like neither of its neighbours, and proves nothing.
    doubt = np.minimum(np.r_[steps, np.inf], np.r_[np.inf, steps])
    found = [rows[:0]]
    for own, off in zip(np.split(rows, ends), np.split(miss, ends), strict=True):
        passed = (x[curve] > x[own].min(initial=np.inf)) & (x[curve] < x[own].max(initial=-np.inf))
        if passed.any() and curve[passed].max() < own.min() and doubt[passed].min() < off.min() / 2:
            found.append(own)
    return np.concatenate(found)


def _off_curve(
    x: np.ndarray, z: np.ndarray, known: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    curve = np.flatnonzero(known)[x[known].argsort(kind="stable")]
    above = np.searchsorted(x[curve], x[rows]).clip(1, len(curve) - 1)
    return _off_chord(z[rows], z[curve[above - 1]], z[curve[above]])


def _off_chord(z: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How far each pattern is from all mixtures of two others, and the nearest of those."""
    square = np.sum((b - a) ** 2, axis=1)
    share = np.clip(np.vecdot(z - a, b - a) / (square + 1e-300), 0, 1)
    nearest = a + share[:, None] * (b - a)
    return np.linalg.norm(z - nearest, axis=1) - 4 * share * (1 - share) * BOW * square, nearest
