"""The benchmark's samples by name. Each seed gives another layout, so no strategy is lucky throughout."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np
from scipy.ndimage import gaussian_filter1d

from sim_iocs.batio3 import TRANSITIONS_K, barium_titanate
from sim_iocs.sample import Field, Noise, Sample, Span, peaks, poisson, random_phases, white
from sim_iocs.samples import four_phase, sine_wafer

from ..errors import UserError
from . import shapes
from .shapes import Rng

Q = np.linspace(1, 6, 300)
FLOOR = white(0.01)  # peaks are about 1 high


def _axes(d: int) -> tuple[Span, ...]:
    return tuple(Span(name, 0.0, 1.0) for name in "xyzuvw"[:d])


def _mixture(shape: Callable[[Rng, int], Field], d: int, rng: Rng) -> Sample:
    fractions = shape(rng, d)
    phases = random_phases(Q, fractions(np.zeros((1, d))).shape[1], rng)
    return Sample("", _axes(d), Q, lambda x: fractions(x) @ phases, fractions, FLOOR)


def _drifting(d: int, rng: Rng) -> Sample:
    """Peaks that slide by several widths across the sample, and change height at each transition."""
    fractions, tilt = shapes.steps(rng, d), rng.dirichlet(np.full(d, 3))
    centres, heights = np.linspace(1.6, 5.2, 4) + rng.uniform(-0.3, 0.3, 4), rng.uniform(0.1, 1, (4, 4))

    def patterns(x: np.ndarray) -> np.ndarray:
        return 0.1 + peaks(Q, np.outer(1 + 0.05 * x @ tilt, centres), fractions(x) @ heights, 0.05)

    return Sample("", _axes(d), Q, patterns, patterns, FLOOR)


def correlated() -> Noise:
    """A background that wanders from frame to frame, over about a twentieth of the pattern."""

    def noise(pattern: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        wander = gaussian_filter1d(rng.normal(size=len(pattern)), len(pattern) / 40)
        return FLOOR(pattern, rng) + 0.03 * wander / np.sqrt(np.mean(wander**2))

    return noise


def flux() -> Noise:
    """A beam that decays by a quarter between refills, and jitters by 3%."""
    frames = count()
    return lambda pattern, rng: FLOOR(pattern * (1 - next(frames) % 17 / 64) * rng.normal(1, 0.03), rng)


def outlier() -> Noise:
    """The twelfth frame is spoilt by spikes."""
    frames = count(1)

    def noise(pattern: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        spikes = 5.0 * (rng.random(len(pattern)) < 0.03) if next(frames) == 12 else 0.0
        return FLOOR(pattern + spikes, rng)

    return noise


# Each call starts a new series of frames.
NOISES: dict[str, Callable[[], Noise]] = {
    "white": lambda: white(0.05),
    "poisson": lambda: poisson(200),
    "correlated": correlated,
    "faint": lambda: white(0.4),
    "flux": flux,
    "outlier": outlier,
}
SHAPES: dict[str, Callable[[Rng], Sample]] = {
    "four-phase": lambda rng: four_phase(int(rng.integers(2**31)), shift=rng.uniform(-5, 5)),
    "batio3": lambda rng: barium_titanate(tuple(TRANSITIONS_K + rng.uniform(-8, 8, 3))),
    "steps": partial(_mixture, shapes.steps, 1),
    "thin-phase": partial(_mixture, shapes.thin_phase, 1),
    "hidden-phase": partial(_mixture, shapes.hidden_phase, 1),
    "precursor": partial(_mixture, shapes.precursor, 1),
    "drifting": partial(_drifting, 1),
    "smooth": partial(_mixture, shapes.smooth, 1),
    "sine-wafer": lambda rng: sine_wafer(shift=rng.random()),
    "thin-phase-2d": partial(_mixture, shapes.thin_phase, 2),
    "hidden-phase-2d": partial(_mixture, shapes.hidden_phase, 2),
    "rings": partial(_mixture, shapes.rings, 2),
    "islands": partial(_mixture, shapes.islands, 2),
    "grains": partial(_mixture, shapes.grains, 2),
    "many-grains": partial(_mixture, partial(shapes.grains, count=14), 2),
    "drifting-2d": partial(_drifting, 2),
    "smooth-2d": partial(_mixture, shapes.smooth, 2),
    "grains-3d": partial(_mixture, shapes.grains, 3),
    "grains-4d": partial(_mixture, partial(shapes.grains, count=3), 4),
    "grains-5d": partial(_mixture, partial(shapes.grains, count=3), 5),
}
ALL = (*SHAPES, *(f"{shape}+{noise}" for shape in ("steps", "grains") for noise in NOISES))


def build(name: str, seed: int) -> Sample:
    """`name` is a shape, or shape+noise. Every strategy meets the same sample for the same seed."""
    shape, plus, noise = name.partition("+")
    if shape not in SHAPES:
        raise UserError(
            f"there is no sample {shape!r}. Give a series.npz, all, or any of {', '.join(SHAPES)}"
        )
    if plus and noise not in NOISES:
        raise UserError(f"there is no noise {noise!r}. Choose from {', '.join(NOISES)}")
    sample = SHAPES[shape](np.random.default_rng([seed, *shape.encode()]))
    return replace(sample, title=name, noise=NOISES[noise]() if plus else sample.noise)
