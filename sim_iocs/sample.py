"""What a simulated sample is, and the shapes that samples are built from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Field = Callable[[np.ndarray], np.ndarray]  # (n, d) positions -> a row for each
Noise = Callable[[np.ndarray, np.random.Generator], np.ndarray]  # a clean pattern -> a measured one

Q_LABEL = "Q (1/Å)"


class InputError(ValueError):
    """An option or a series file is wrong, and the message names the cause."""


class Span(NamedTuple):
    name: str
    low: float
    high: float
    units: str = ""


def white(sigma: float) -> Noise:
    return lambda pattern, rng: pattern + rng.normal(0, sigma, pattern.shape)


def poisson(counts: float) -> Noise:
    """Counting noise, where an intensity of 1 is worth `counts` photons."""
    return lambda pattern, rng: rng.poisson(pattern * counts) / counts


@dataclass(frozen=True)
class Sample:
    title: str
    axes: tuple[Span, ...]
    abscissa: np.ndarray
    patterns: Field  # free of noise
    truth: Field  # what a campaign should recover: phase fractions where there are phases
    noise: Noise = lambda pattern, rng: pattern
    abscissa_label: str = Q_LABEL
    distance: str = "euclidean"  # the distance between patterns that suits it
    outline: np.ndarray | None = None  # rows (a, b): the sample lies where every a·x + b <= 0
    # For each transition, the kelvin by which it comes later on cooling. `patterns` then takes a further
    # column for each: the temperature that it has caught up with. Without those, the sample is being heated.
    gaps: tuple[float, ...] = ()
    transitions: tuple[float, ...] = ()  # on heating
    furnace: bool = False  # in place of the cryostream

    @property
    def bounds(self) -> np.ndarray:
        """(2, d): the low ends, then the high ends."""
        return np.array([(axis.low, axis.high) for axis in self.axes]).T

    def measure(self, position: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self.noise(self.patterns(np.atleast_2d(position))[0], rng)


def step(x: np.ndarray) -> np.ndarray:
    """The logistic function, in a form that cannot overflow."""
    return 0.5 + 0.5 * np.tanh(x / 2)


def in_sequence(progress: np.ndarray) -> np.ndarray:
    """(n, k) progress through k successive transitions -> (n, k + 1) phase fractions."""
    return -np.diff(progress, axis=1, prepend=1.0, append=0.0)


def peaks(abscissa: np.ndarray, centres: np.ndarray, heights: np.ndarray, sigma: float) -> np.ndarray:
    """A sum of Gaussians over the last axis of `centres` and `heights`."""
    shapes = np.exp(-0.5 * ((abscissa - centres[..., None]) / sigma) ** 2)
    return (heights[..., None] * shapes).sum(axis=-2)


def random_phases(abscissa: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, bins): six random peaks for each phase, over a constant background."""
    low, width = abscissa[0], np.ptp(abscissa)
    centres = low + width * rng.uniform(0.05, 0.95, (count, 6))
    return 0.1 + peaks(abscissa, centres, rng.uniform(0.3, 1, (count, 6)), width / 120)
