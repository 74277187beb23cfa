"""Phase maps on the unit cube. Each draws its layout from `rng`, and gives fractions for (n, d) positions."""

import numpy as np

from sim_iocs.sample import Field, in_sequence, step

Rng = np.random.Generator


def _coordinate(rng: Rng, d: int) -> Field:
    """A distance across the cube, from about 0 to 1, whose contours are tilted and bent."""
    if d == 1:
        return lambda x: x
    across, along = np.linalg.qr(rng.normal(size=(d, 2)))[0].T
    bend, phase = rng.uniform(0.03, 0.08), rng.uniform(0, 2 * np.pi)
    return lambda x: (0.5 + (x - 0.5) @ across + bend * np.sin(5 * x @ along + phase))[:, None]


def _edge(d: int) -> float:
    """The scale of a boundary's logistic step. More axes get fewer points each, so theirs are wider."""
    return (0.0015, 0.008, 0.015)[d - 1] if d <= 3 else 0.03


def steps(rng: Rng, d: int) -> Field:
    """Three transitions, from sharp to broad."""
    across, at = _coordinate(rng, d), np.array([0.2, 0.5, 0.8]) + rng.uniform(-0.1, 0.1, 3)
    widths = _edge(d) * rng.permutation([1, 2, 5])
    return lambda x: in_sequence(step((across(x) - at) / widths))


def thin_phase(rng: Rng, d: int) -> Field:
    """A narrow phase between two different ones."""
    across, at = _coordinate(rng, d), rng.uniform(0.25, 0.7) + np.array([0, 0.025 * d])
    return lambda x: in_sequence(step((across(x) - at) / _edge(d)))


def hidden_phase(rng: Rng, d: int) -> Field:
    """A narrow phase with the same one on both sides: nothing hints at it until a point lands in it."""
    across, at = _coordinate(rng, d), rng.uniform(0.15, 0.8) + np.array([0, 0.03 * d + 0.01])
    merge = np.array([[1, 0], [0, 1], [1, 0]])
    return lambda x: in_sequence(step((across(x) - at) / _edge(d))) @ merge


def precursor(rng: Rng, d: int) -> Field:
    """A still narrower hidden phase, of which a few per cent form well before it and last well beyond it."""
    across, at = _coordinate(rng, d), rng.uniform(0.15, 0.85)
    most, reach = rng.uniform(0.05, 0.15), rng.uniform(0.015, 0.03) * d

    def fractions(x: np.ndarray) -> np.ndarray:
        outside = np.abs(across(x) - at) - 0.01 * d
        inside = step(-outside / _edge(d))
        share = inside + (1 - inside) * most * np.exp(-np.maximum(outside, 0) / reach)
        return np.column_stack([1 - share, share])

    return fractions


def rings(rng: Rng, d: int) -> Field:
    centre, radii = rng.uniform(0.4, 0.6, d), np.cumsum(rng.uniform(0.1, 0.16, 3))
    return lambda x: in_sequence(step((np.linalg.norm(x - centre, axis=1)[:, None] - radii) / _edge(d)))


def islands(rng: Rng, d: int) -> Field:
    """Four small phases in a sea, one in each quadrant."""
    centres = np.array([[0.25, 0.25], [0.25, 0.75], [0.75, 0.25], [0.75, 0.75]])
    centres, radii = centres + rng.uniform(-0.1, 0.1, (4, d)), rng.uniform(0.06, 0.12, 4)

    def fractions(x: np.ndarray) -> np.ndarray:
        land = step((radii - np.linalg.norm(x[:, None] - centres, axis=2)) / _edge(d))
        return np.column_stack([1 - land.sum(axis=1), land])

    return fractions


def grains(rng: Rng, d: int, count: int = 4) -> Field:
    """Voronoi cells with soft walls."""
    centres = rng.uniform(0.05, 0.95, (count, d))
    apart = np.linalg.norm(centres[:, None] - centres, axis=2) + np.eye(count)

    def fractions(x: np.ndarray) -> np.ndarray:
        squares = ((x[:, None] - centres) ** 2).sum(axis=2)
        depth = (squares[:, None, :] - squares[:, :, None]) / (2 * apart)  # in cell i, from its wall with j
        weights = step(depth / _edge(d)).prod(axis=2)
        return weights / weights.sum(axis=1, keepdims=True)

    return fractions


def smooth(rng: Rng, d: int) -> Field:
    """Three phases that mix gently everywhere, with nothing to find."""
    waves, phases = rng.normal(size=(d, 3)), rng.uniform(0, 2 * np.pi, 3)
    waves *= rng.uniform(2, 4, 3) / np.linalg.norm(waves, axis=0)

    def fractions(x: np.ndarray) -> np.ndarray:
        weights = 2 + np.sin(x @ waves + phases)
        return weights / weights.sum(axis=1, keepdims=True)

    return fractions
