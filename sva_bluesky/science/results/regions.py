"""On two or more axes: the regions of a sample, and the boundaries between them."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import cdist

from ..mixtures.repeats import repeats
from ..models import mesh
from ..models.surrogate import extremes
from ..signal.denoising import Signal, min_points
from ..signal.neighbours import Neighbours
from ..space.search_space import Space, lattice
from .boundaries import ROUGH, Boundary, chains, smoothed, to_rim
from .fields import brackets, fields
from .phases import letter

DISTINCT = 0.07  # of the spread of all patterns: closer patterns are one phase
SHARP = 2.0  # a boundary changes this many times faster than the calmer region beside it
BROAD = 0.4  # of the range: a change that takes longer is no boundary
MAX_PHASES = 48
HOLE = 0.2  # of the range: even between measurements, nothing is known so far from the nearest
WHOLES = (1, 100)  # to which the three parts of a ternary sum


@dataclass(frozen=True)
class RegionMap:
    """The regions of a map, numbered from 0 with the largest first. One region can have separate patches."""

    labels: np.ndarray
    """(n,): the region of each measurement."""
    boundaries: np.ndarray
    """(m, d): points on the boundaries."""
    between: np.ndarray
    """(m, 2): the regions on the two sides of each of those points."""
    _space: Space = field(repr=False)
    _label: Callable[[np.ndarray], np.ndarray] = field(repr=False)
    curves: tuple[Boundary, ...] = ()
    """On two axes or a ternary: each `Boundary`."""
    phases: tuple[tuple[int, ...], ...] = ()
    """The numbers of the phases in each region. It is empty if the regions do not come from phases."""
    whole: float | None = None  # in a ternary, what its parts sum to

    def name(self, region: int) -> str:
        """The letters of its phases, such as "α + β", or else its number."""
        return " + ".join(map(letter, self.phases[region])) if self.phases else str(region)

    def label_at(self, positions: ArrayLike) -> np.ndarray:
        """The region at each of (k, d) positions, or -1 outside the mask and far from all measurements."""
        positions = self._space.as_rows(positions)
        return np.where(self._space.exists(positions), self._label(self._space.to_unit(positions)), -1)


def find_regions(
    signal: Signal, space: Space, measured: np.ndarray, fractions: np.ndarray | None
) -> RegionMap:
    """From the phase `fractions` of the measurements or, where they have none, from the signal."""
    whole = _whole(space, space.from_unit(measured))
    dim = 2 if whole else space.dim  # a ternary's third part follows from the others
    x, rows = signal.x[:, :dim], signal.rows
    if len(x) < min_points(dim) or not signal.z.shape[1]:
        x, rows, fractions = measured[:, :dim], np.arange(len(measured)), np.ones((len(measured), 1))
    cells, edges = _meshed(x)
    covers = _coverage(x, cells)
    if of_phases := fractions is not None:
        shares = fractions[rows]
        members, own = fields(x, shares, cells, edges, space.cloud[:, :dim])
        if any(axis.is_slow for axis in space.axes):  # a sample that had not come back has another history
            own[np.isin(rows, repeats(measured, fractions)[1])] = -1
        x, rows, shares, own = (each[own >= 0] for each in (x, rows, shares, own))
        cells, edges = _meshed(x)
    else:
        shares = _merged(_shares(signal.z, _typical(signal, Neighbours(x).index)), signal, edges)
        members, own = np.eye(shares.shape[1], dtype=bool), shares.argmax(1)
    areas = np.bincount(own[KDTree(x).query(space.cloud[:, :dim])[1]], minlength=len(members))
    order = [region for region in np.argsort(-areas, kind="stable") if region in own]
    members, own = members[order], np.argmax(own[:, None] == order, axis=1)
    plane = Map(x, cells, own, shares, members)
    labels = plane.label(measured[:, :dim])
    labels[rows] = own

    def placed(points: np.ndarray) -> np.ndarray:
        positions = space.low[:dim] + points * space.span[:dim]
        return np.column_stack([positions, (whole or 0) - positions.sum(1)])[:, : space.dim]

    chosen = x[:, [bool(axis.choices) for axis in space.axes[:dim]]]  # nothing lies between two labels
    a, b = edges[(np.ptp(own[edges], axis=1) > 0) & ~np.ptp(chosen[edges], axis=1).any(1)].T
    crossings = plane.crossings(a, b).mean(0)
    inside = space.exists(placed(crossings)) & covers(crossings)
    curves = [] if chosen.size else plane.curves
    return RegionMap(
        labels,
        placed(crossings[inside]),
        np.sort(np.column_stack([own[a], own[b]]))[inside],
        space,
        lambda at: np.where(covers(at[:, :dim]), plane.label(at[:, :dim]), -1),
        tuple(Boundary(c.between, *map(placed, (c.points, c.low, c.high))) for c in curves),
        tuple(tuple(np.flatnonzero(held).tolist()) for held in members) if of_phases else (),
        whole,
    )


def _meshed(x: np.ndarray) -> tuple[Delaunay | None, np.ndarray]:
    cells = mesh.triangulate(x)
    return cells, np.unique(np.sort(mesh.edges(cells, x)), axis=0) if len(x) > 1 else np.zeros((0, 2), int)


def _coverage(x: np.ndarray, cells: Delaunay | None) -> Callable[[np.ndarray], np.ndarray]:
    """Which points lie among the measurements, or no further outside them than they lie apart."""
    tree, scale = KDTree(np.unique(x, axis=0)), np.sqrt(x.shape[1] / 2)
    spacing = np.quantile(np.minimum(tree.query(tree.data, 2)[0][:, 1], HOLE), 0.9)

    def covers(points: np.ndarray) -> np.ndarray:
        within = cells is None or cells.find_simplex(points, tol=1e-9) >= 0
        return tree.query(points)[0] <= scale * np.where(within, HOLE, 1.5 * spacing)

    return covers


def _whole(space: Space, positions: np.ndarray) -> float | None:
    """Three axes whose values always sum to it, or two from 0 to it whose sum may not exceed it."""
    sums = positions.sum(1)
    for whole in WHOLES if positions.min() > -0.01 * np.abs(sums).max() else ():
        if space.dim == 3 and len(sums) > 3 and np.allclose(sums, whole, rtol=0.011):
            return whole
        if space.dim == 2 and space.partial and (space.limits == [[0], [whole]]).all():
            grid = lattice([np.arange(0.025, 1, 0.1), np.arange(0.05, 1, 0.1)])
            if (space.inside(grid) == (grid.sum(1) < 1)).all():
                return whole
    return None


class Map:
    """On the unit cube: points `x`, each in its `own` region. `members` says which shares a region holds."""

    def __init__(
        self, x: np.ndarray, cells: Delaunay | None, own: np.ndarray, shares: np.ndarray, members: np.ndarray
    ) -> None:
        self._x, self._cells, self._own, self._shares, self._members = x, cells, own, shares, members
        self.curves = self._curves(cells.simplices) if cells is not None and x.shape[1] == 2 else []

    def label(self, points: np.ndarray) -> np.ndarray:
        """By the mesh and, close to a curve, by its side."""
        held = np.eye(len(self._members), dtype=bool)[self._own]
        away = np.transpose([KDTree(self._x[rows]).query(points)[0] for rows in held.T]) + 1e-9
        # Nearness counts too, or a long thin cell on the rim would bring in a region from afar.
        labels = (mesh.interpolate(self._cells, self._x, held + 0.1, points) / away**2).argmax(1)
        nearest = np.full(len(points), HOLE)
        for curve in self.curves:
            apart, i = KDTree(curve.points).query(points)
            on_rim = np.abs(curve.points[i] - 0.5).max(1) > 0.5 - ROUGH  # nothing lies beyond such an end
            beside = on_rim | ((i > 0) & (i < len(curve.points) - 1))
            beside &= (apart < nearest) & np.isin(labels, curve.between)
            side = np.vecdot(points - curve.points[i], (curve.high - curve.low)[i]) > 0
            labels[beside], nearest[beside] = np.take(curve.between, side[beside]), apart[beside]
        return labels

    def crossings(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """(2, m, d): the ends of the part of each edge in which the boundary lies."""
        parts, own = np.tile([[0.0], [1.0]], len(a)), self._own
        for pair in np.unique(np.column_stack([own[a], own[b]]), axis=0):
            if len(phases := self._members[pair].nonzero()[1]) == 2:  # one phase on either side
                rows = (own[a] == pair[0]) & (own[b] == pair[1])
                parts[:, rows] = brackets(self._shares, a[rows], b[rows], tuple(phases))
        return self._x[a] + parts[..., None] * (self._x[b] - self._x[a])

    def _curves(self, triangles: np.ndarray) -> list[Boundary]:
        x, curves = self._x, []
        sides = np.linalg.norm(x[triangles] - x[np.roll(triangles, 1, axis=1)], axis=2)
        for edges, junctions in chains(triangles[sides.max(1) < 2 * HOLE], self._own):
            a, b = edges.T
            if len(edges) < 2:
                continue
            (first, last), outward = self.crossings(a, b), x[b] - x[a]
            parts = smoothed(first, last, outward)
            for end, corners in zip((0, -1), junctions, strict=True):
                if corners is not None:  # the three curves meet
                    meeting = self.crossings(corners, np.roll(corners, 1)).mean((0, 1))
                    fading = np.exp(-np.linalg.norm(parts[0] - parts[0][end], axis=1) / 0.02)[:, None]
                    parts = tuple(part + fading * (meeting - parts[0][end]) for part in parts)
                else:
                    parts = to_rim(parts, end, x)
            curves.append(Boundary((int(self._own[a[0]]), int(self._own[b[0]])), *parts))
        return curves


def _typical(signal: Signal, near: np.ndarray) -> np.ndarray:
    """Patterns that may be phases: the extreme ones, and any between them that hold still over an area."""
    z, noise = signal.z, float(np.linalg.norm(signal.noise))
    distinct = max(DISTINCT, 4 * noise)
    phases = extremes(z, signal.noise, min(distinct, 0.5))
    calm = z[np.linalg.norm(z[near[:, :4]] - z[:, None], axis=2).max(1) < DISTINCT / 4 + 2 * noise]
    while len(calm) and len(phases) < MAX_PHASES and (far := cdist(calm, phases).min(1)).max() > distinct:
        phases = np.vstack([phases, calm[far.argmax()]])
    return phases


def _shares(z: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """Each pattern as a mixture of phases, the nearer ones where there is a choice."""
    offsets = phases - z[:, None]
    gram = offsets @ offsets.mT
    gram += np.eye(len(phases)) * (0.05 * gram + 1e-9)
    shares = np.maximum(np.linalg.solve(gram, np.ones(len(phases))), 0)
    return shares / shares.sum(1, keepdims=True)


def _merged(shares: np.ndarray, signal: Signal, edges: np.ndarray) -> np.ndarray:
    """Join phases that only drift into each other, and those that too few measurements show."""
    length, change = (np.linalg.norm(v[edges[:, 0]] - v[edges[:, 1]], axis=1) for v in (signal.x, signal.z))

    slope = change / (length + 1e-12)

    def speed(among: np.ndarray) -> float:
        return np.average(slope[among], weights=length[among] ** 2 + 1e-30) if among.any() else np.inf

    while True:
        shares = shares[:, np.unique(shares.argmax(1))]
        own = shares.argmax(1)
        a, b = np.sort(own[edges]).T
        within = [speed((a == i) & (b == i)) + 1e-30 for i in range(shares.shape[1])]
        sharpness = {}
        for i, j in np.unique(np.column_stack([a, b])[a != b], axis=0):
            across = (a == i) & (b == j)
            quick = np.median(slope[across])
            apart = np.linalg.norm(signal.z[own == i].mean(0) - signal.z[own == j].mean(0))
            sharpness[i, j] = min(quick / min(within[i], within[j]) / SHARP, BROAD * quick / (apart + 1e-30))
            if np.isinf(max(within[i], within[j])):  # no two neighbours share it: it joins the most alike
                sharpness[i, j] = -1 / (apart + 1e-30)
        if not sharpness or min(sharpness.values()) >= 1:
            return shares
        i, j = min(sharpness, key=sharpness.__getitem__)
        shares[:, i] += shares[:, j]
        shares[:, j] = 0
