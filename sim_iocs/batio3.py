"""Barium titanate's powder pattern against temperature, from its four lattices."""

import itertools

import numpy as np

from sim_iocs.sample import Sample, Span, in_sequence, peaks, poisson, step

TRANSITIONS_K = (183.0, 278.0, 393.0)
WIDTH_K = 0.8  # of the logistic step: 10% to 90% takes 3.5 K
Q = np.linspace(0.2, 6.0, 1200)
PEAK_SIGMA = 0.012

# Pseudo-cubic cells: a temperature (K), the edges there (Å), their expansion (Å/K) and the angles (degrees).
LATTICES = (
    (150.0, (4.004, 4.004, 4.004), (2.0e-5, 2.0e-5, 2.0e-5), (89.85, 89.85, 89.85)),  # rhombohedral
    (230.0, (3.986, 4.017, 4.017), (4.0e-5, 1.0e-5, 1.0e-5), (89.84, 90.0, 90.0)),  # orthorhombic
    (300.0, (3.993, 3.993, 4.035), (6.5e-5, 6.5e-5, -5.0e-5), (90.0, 90.0, 90.0)),  # tetragonal
    (400.0, (4.008, 4.008, 4.008), (4.0e-5, 4.0e-5, 4.0e-5), (90.0, 90.0, 90.0)),  # cubic
)
# One of each Friedel pair, out to the end of Q.
HKL = np.array(
    [hkl for hkl in itertools.product(range(-3, 4), repeat=3) if hkl > (0, 0, 0) and np.dot(hkl, hkl) <= 14]
)
_SIGN = (-1.0) ** HKL
# Ba at the corner, Ti at the centre and O on the faces, each scattering as its atomic number.
_STRUCTURE_FACTOR = 56 + _SIGN.prod(axis=1) * (22 + 8 * _SIGN.sum(axis=1))
_BACKGROUND = 0.01 + 0.02 * np.exp(-Q / 2)


def _phase_pattern(phase: int, kelvin: float) -> np.ndarray:
    reference, edges, expansion, angles = LATTICES[phase]
    cell = np.add(edges, np.multiply(expansion, kelvin - reference))
    alpha, beta, gamma = np.cos(np.radians(angles))
    metric = np.outer(cell, cell) * [[1, gamma, beta], [gamma, 1, alpha], [beta, alpha, 1]]
    q = 2 * np.pi * np.sqrt(((HKL @ np.linalg.inv(metric)) * HKL).sum(axis=1))
    heights = _STRUCTURE_FACTOR**2 * np.exp(-0.04 * q**2) / q**2  # form factors and Lorentz factor
    return peaks(Q, q, heights / 5000, PEAK_SIGMA)


def barium_titanate(transitions: tuple[float, ...] = TRANSITIONS_K) -> Sample:
    def fractions(x: np.ndarray) -> np.ndarray:
        return in_sequence(step((x - transitions) / WIDTH_K))

    def patterns(x: np.ndarray) -> np.ndarray:
        result = np.tile(_BACKGROUND, (len(x), 1))
        shares = fractions(x)
        for row, phase in np.argwhere(shares > 1e-6):
            result[row] += shares[row, phase] * _phase_pattern(phase, x[row, 0])
        return result

    axes = (Span("temperature", 150.0, 445.0, "K"),)
    title = "Barium titanate against temperature"
    return Sample(
        title,
        axes,
        Q,
        patterns,
        fractions,
        poisson(1e5),
        distance="diffraction",
        transitions=tuple(transitions),
    )
