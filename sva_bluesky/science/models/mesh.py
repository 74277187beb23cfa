"""Linear interpolation over a Delaunay mesh: its error, and how much of that a new point would remove."""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay, KDTree, QhullError
from scipy.special import roots_jacobi

from ..signal.neighbours import Neighbours

Predict = Callable[[np.ndarray], np.ndarray]


def triangulate(x: np.ndarray) -> Delaunay | None:
    """None past three axes, where a mesh is too large, and for points that lie on a line or a plane."""
    try:
        return Delaunay(x) if x.shape[1] <= 3 else None
    except QhullError:
        return None


def edges(mesh: Delaunay | None, x: np.ndarray) -> np.ndarray:
    """(m, 2) rows of `x` that are joined in the mesh or, without one, are neighbours."""
    if mesh is not None:
        return np.vstack([mesh.simplices[:, pair] for pair in combinations(range(x.shape[1] + 1), 2)])
    near = Neighbours(x).index
    return np.column_stack([np.repeat(np.arange(len(x)), near.shape[1]), near.ravel()])


def interpolate(mesh: Delaunay | None, x: np.ndarray, values: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Linear within the mesh over `x`, and the nearest value outside it."""
    from scipy.interpolate import LinearNDInterpolator  # a slow import

    nearest = values[KDTree(x).query(points)[1]]
    linear = nearest if mesh is None else LinearNDInterpolator(mesh, values)(points)
    return np.where(np.isnan(linear), nearest, linear)


@cache
def quadrature(dim: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss points of a simplex, as barycentric coordinates, and their weights."""
    points, weights = np.ones((1, 1)), np.ones(1)
    for axis in range(dim):
        nodes, shares = roots_jacobi(order, dim - 1 - axis, 0)
        rest = np.repeat(points[:, -1], order)
        part = rest * np.tile((nodes + 1) / 2, len(points))
        points = np.column_stack([np.repeat(points[:, :-1], order, axis=0), part, rest - part])
        weights = np.outer(weights, shares).ravel()
    return points, weights / weights.sum()


def volume(corners: np.ndarray) -> np.ndarray:
    return np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])) / math.factorial(corners.shape[2])


def error(predict: Predict, corners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """∫ |prediction − interpolation|² over each cell: corners (m, d+1, d), values (m, d+1, k)."""
    dim = corners.shape[2]
    points, weights = quadrature(dim, 4 if dim == 2 else 2)
    straight = points @ values
    predicted = predict((points @ corners).reshape(-1, dim)).reshape(straight.shape)
    return np.sum((predicted - straight) ** 2, axis=2) @ weights * volume(corners)


def removed(mesh: Delaunay, predict: Predict, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each point inside the mesh: the error that it would remove, and the mean error round it now.

    A new point replaces every cell whose circumsphere holds it by a fan from itself to that cavity's walls.
    """
    cavity = mesh.plane_distance(points) > 1e-13
    owner, cell = np.nonzero(cavity)
    cells, cell_of = np.unique(cell, return_inverse=True)
    vertices, vertex_of = np.unique(mesh.simplices[cells], return_inverse=True)
    corners, values = mesh.points[mesh.simplices[cells]], predict(mesh.points[vertices])[vertex_of]
    before = np.bincount(owner, error(predict, corners, values)[cell_of], len(points))
    size = np.bincount(owner, volume(corners)[cell_of], len(points))

    beyond = mesh.neighbors[cell]
    pair, apex = np.nonzero((beyond < 0) | ~cavity[owner[:, None], beyond])
    corners, values, fan = corners[cell_of[pair]], values[cell_of[pair]], np.arange(len(pair))
    corners[fan, apex], values[fan, apex] = points[owner[pair]], predict(points)[owner[pair]]
    after = np.bincount(owner[pair], error(predict, corners, values), len(points))
    return before - after, before / np.maximum(size, 1e-30)
