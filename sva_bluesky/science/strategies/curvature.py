"""On one axis: what a straight line across each gap between measurements misses."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

STEEP = 6  # a change this quick would cover the spread of all patterns so many times over the range
RUNS = (4, 6, 10, 16, 26, 42)  # points that a parabola is fitted to


def curvature(x: np.ndarray, z: np.ndarray, noise: float, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The t² term of a parabola through each run of `size` points, and its variance from noise."""
    t = sliding_window_view(x, size)
    span = t[:, -1:] - t[:, :1]
    t = (t - t.mean(1, keepdims=True)) / span
    second, third = (np.mean(t**power, axis=1, keepdims=True) for power in (2, 3))
    bow = t**2 - second - t * third / second  # t² without its straight part
    weights = bow / np.sum(bow**2, axis=1, keepdims=True) / span**2
    bend = np.einsum("nm,nkm->nk", weights, sliding_window_view(z, size, axis=0))
    return bend, noise * np.sum(weights**2, axis=1)


def missed(x: np.ndarray, z: np.ndarray, sigma: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each gap: the integral of the squared error, where to cut it, and whether it is gentle."""
    noise, gaps = float(np.sum(sigma**2)), np.arange(len(x) - 1)
    length, change = np.diff(x), np.sum(np.diff(z, axis=0) ** 2, axis=1)
    bend, blur = curvature(x, z, noise, 3)
    ends = np.clip([gaps - 1, gaps], 0, len(bend) - 1)
    at_ends = np.maximum(np.sum(bend**2, axis=1) - blur, 0)[ends]
    square = 0.7 * at_ends.max(0) + 0.3 * at_ends.min(0)
    arched = (np.sum(bend[ends[0]] * bend[ends[1]], axis=1) > 0) & (ends[0] != ends[1])

    # Noise hides a gentle bend and feigns a sharp one, so take the longest run that agrees with all shorter.
    # Until something steep has shown itself, it takes more proof that a bend is not noise.
    deviations = 2.2 if ((np.sqrt(change) - 3 * np.sqrt(noise)) / length).max() > STEEP else 3.6
    disagree = (1 + deviations / np.sqrt(len(sigma))) ** 2
    shorter = [(bend[end], blur[end]) for end in ends]
    longest, agrees = np.zeros(len(gaps)), np.ones(len(gaps), bool)
    for size in (size for size in RUNS if size <= len(x)):
        centred = np.clip(gaps + 1 - size // 2, 0, len(x) - size)
        bend, blur = (v[centred] for v in curvature(x, z, noise, size))
        for other, its_blur in shorter:
            agrees &= np.sum((bend - other) ** 2, axis=1) < disagree * its_blur
        square = np.where(agrees, np.maximum(np.sum(bend**2, axis=1) - blur, 0.1 * blur), square)
        longest[agrees] = size
        shorter.append((bend, blur))

    # Next to a step the bend is the step's. Unless it arches, a gap holds only as much as its ends differ.
    cap = 0.1 * length * (np.maximum(change - 2 * noise, 0) + 0.3 * noise)
    error = np.minimum(square * length**5 / 30, np.maximum(cap, arched * at_ends.min(0) * length**5 / 30))

    # Where one neighbour is far steeper, its tail ends near that side.
    slope = np.pad(np.sqrt(change) / length, 1, mode="edge")
    pull = np.maximum(np.stack([slope[:-2], slope[2:]]) / (slope[1:-1] + 1e-12), 1) ** 0.4
    return error, np.where(longest > 0, 0.5, np.clip(pull[1] / pull.sum(0), 0.2, 0.8)), longest >= 10
