"""Kinds of noise, for patterns whose peaks are about 1 high. Each call starts a new series of frames."""

from collections.abc import Callable
from itertools import count

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sim_iocs.sample import Noise, poisson, white

_floor = white(0.01)


def correlated() -> Noise:
    """A background that wanders from frame to frame, over about a twentieth of the pattern."""

    def noise(pattern: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        wander = gaussian_filter1d(rng.normal(size=len(pattern)), len(pattern) / 40)
        return _floor(pattern, rng) + 0.03 * wander / np.sqrt(np.mean(wander**2))

    return noise


def flux() -> Noise:
    """A beam that decays by a quarter between refills, and jitters by 3%."""
    frames = count()
    return lambda pattern, rng: _floor(pattern * (1 - next(frames) % 17 / 64) * rng.normal(1, 0.03), rng)


def outlier() -> Noise:
    """The twelfth frame is spoilt by spikes."""
    frames = count(1)

    def noise(pattern: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        spikes = 5.0 * (rng.random(len(pattern)) < 0.03) if next(frames) == 12 else 0.0
        return _floor(pattern + spikes, rng)

    return noise


NOISES: dict[str, Callable[[], Noise]] = {
    "white": lambda: white(0.05),
    "poisson": lambda: poisson(200),
    "correlated": correlated,
    "faint": lambda: white(0.4),
    "flux": flux,
    "outlier": outlier,
}
