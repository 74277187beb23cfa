"""In a plane: each boundary between two regions as a smooth curve, with a 95% band."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial import KDTree

from ..models.surrogate import matern

SAMPLES = 120  # points of a curve
BEND, REACH = 0.15, 0.4  # of the range: a boundary leaves a straight line by about so much, over so far
ROUGH = 0.002  # of the range: no measurement places it better
ROUNDS = 8  # of fitting a curve, and moving each bracket's point to it
NEAR_RIM = 0.1  # of the range
BULGE = 2.0  # away from a bracket, it may bulge by so many times the squared distance


@dataclass(frozen=True, eq=False)
class Boundary:
    """A curve between two regions, with its 95% band. Each array is (m, d), in the axes' units."""

    between: tuple[int, int]
    """The region on the side of `low`, and the region on the side of `high`."""
    points: np.ndarray
    """Points along the curve."""
    low: np.ndarray
    """One edge of the band."""
    high: np.ndarray
    """The other edge of the band."""


def chains(triangles: np.ndarray, labels: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray | None]]]:
    """For each boundary, the (m, 2) edges that it crosses, in order and from the lower label to the higher.

    With them come the triangles in which its two ends meet a third region, or None. A ring repeats an edge.
    """
    linked: dict[tuple[int, int], list[tuple[int, int]]] = {}
    junctions: dict[tuple[int, int], np.ndarray] = {}
    for corners in triangles[np.ptp(labels[triangles], axis=1) > 0]:
        pairs = combinations(corners[np.argsort(labels[corners])].tolist(), 2)
        crossed = [(a, b) for a, b in pairs if labels[a] != labels[b]]
        for edge in crossed:
            linked.setdefault(edge, []).extend(set(crossed) - {edge} if len(crossed) == 2 else ())
        junctions |= dict.fromkeys(crossed, corners) if len(crossed) == 3 else {}
    left = set(linked)
    for start in sorted(linked, key=lambda edge: len(linked[edge])):  # the ends come first
        if start in left:
            chain = [start]
            left.remove(start)
            while following := [edge for edge in linked[chain[-1]] if edge in left]:
                chain.append(following[0])
                left.remove(following[0])
            chain += [start] * (len(linked[start]) == 2)
            yield np.array(chain), [junctions.get(chain[0]), junctions.get(chain[-1])]


def smoothed(first: np.ndarray, last: np.ndarray, outward: np.ndarray) -> tuple[np.ndarray, ...]:
    """A curve that passes between each of `first` and `last`, and the two edges of its band.

    It is a Gaussian process along its own length. Neighbouring brackets may all be the same, as between two
    isotherms, so the band also holds every gentle bulge that its brackets allow.
    """
    middles, spans = (first + last) / 2, last - first
    curve = gaussian_filter1d(middles, 1.5, axis=0, mode="nearest")
    curve[[0, -1]] = middles[[0, -1]]
    along = np.cumulative_sum(np.linalg.norm(np.diff(curve, axis=0), axis=1) + 1e-9, include_initial=True)
    widths = np.linalg.norm(spans, axis=1)
    for looseness in np.r_[1, np.full(ROUNDS, 12), 1]:  # looser points let it settle in few rounds
        ticks = np.linspace(0, along[-1], SAMPLES)
        noise = looseness * widths**2 / 12 + ROUGH**2
        gram, cross = _kernel(along, along) + np.diag(noise), _kernel(ticks, along)
        weights = np.linalg.solve(gram, cross.T).T
        curve = weights @ (middles - middles.mean(0)) + middles.mean(0)
        variance = _kernel(ticks, ticks).diagonal() - np.vecdot(weights, cross)
        normals = np.gradient(curve, axis=0) @ [[0, 1], [-1, 0]]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-300
        lengths = np.cumulative_sum(np.linalg.norm(np.diff(curve, axis=0), axis=1), include_initial=True)
        tree = KDTree(curve)
        own, *ends = (tree.query(points)[1] for points in (middles, first, last))
        normals *= np.sign(np.vecdot(outward, normals[own]).sum()) or 1
        below, above = (np.vecdot(p - curve[i], normals[i]) for p, i in zip((first, last), ends, strict=True))
        along, widths = lengths[own] - lengths[own].min(), np.abs(above - below)
        along = along + 1e-9 * np.arange(len(along))
        along[-1] = along.max()
        # A bracket says only that the curve passes within it, so a wide one must not pull it to its middle.
        middles = first + spans * np.clip(below / (below - above + 1e-300), 0, 1)[:, None]
    sides, deviation = [], 1.96 * np.sqrt(variance.clip(0) + ROUGH**2)
    for sign, slack, at in ((-1, below, ends[0]), (1, above, ends[1])):
        room = np.min(sign * slack + BULGE * (lengths[:, None] - lengths[at]) ** 2, axis=1)
        room = gaussian_filter1d(room, SAMPLES / 40, mode="nearest")
        sides.append(curve + sign * np.maximum(deviation, room)[:, None] * normals)
    return curve, *sides


def to_rim(parts: tuple[np.ndarray, ...], end: int, x: np.ndarray) -> tuple[np.ndarray, ...]:
    """A curve and its band, carried straight on from one end (0 or -1) to a rim that is near it or `x`."""
    tip = parts[0][end]
    way = tip - parts[0][3 if end == 0 else -4]
    way /= np.linalg.norm(way) + 1e-300
    length = np.min(np.abs((way > 0) - tip) / (np.abs(way) + 1e-12))
    is_measured = KDTree(x).query(tip + length * way)[0] < NEAR_RIM
    if not ROUGH < length < NEAR_RIM * (1 + is_measured) or np.abs(tip - 0.5).max() > 0.5:
        return parts
    steps = np.linspace(0, length, 9)[1:, None] * way
    return tuple(
        np.vstack([part, part[-1] + steps] if end else [part[0] + steps[::-1], part]) for part in parts
    )


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 1 + np.outer(a, b) + BEND**2 * matern(a[:, None] / REACH, b[:, None] / REACH)
