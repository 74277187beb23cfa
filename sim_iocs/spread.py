"""A strip whose composition runs from one metal to another, on a hot stage. The alloy is made up."""

import numpy as np

from sim_iocs.sample import Sample, Span, peaks, poisson, step

Q = np.linspace(1.5, 6.5, 800)
LENGTH_MM, COLD_K, HOT_K = 20.0, 300.0, 500.0
EUTECTIC_SHARE, EUTECTIC_K = 0.58, 395.0
MELTING_K = (478.0, 462.0)  # of the two metals
EXPANSION = 2.5e-5  # of a cell's edge, a kelvin
# The cube's edge in Å, and each reflection's h² + k² + l² and height: face-centred, and body-centred.
FCC = 4.05, np.array([3, 4, 8, 11, 12, 16]), np.array([1, 0.48, 0.27, 0.3, 0.09, 0.04])
BCC = 3.05, np.array([2, 4, 6, 8]), np.array([1, 0.16, 0.3, 0.09])


def fractions(positions: np.ndarray) -> np.ndarray:
    """Of the two metals and their melt, by the lever rule."""
    share, kelvin = positions[:, 0] / LENGTH_MM, positions[:, 1]
    solids = []
    for own, at_eutectic, melting_k in zip(
        (share, 1 - share), (EUTECTIC_SHARE, 1 - EUTECTIC_SHARE), MELTING_K, strict=True
    ):
        heat = np.clip((kelvin - EUTECTIC_K) / (melting_k - EUTECTIC_K), 0, 1)
        liquidus = at_eutectic * (1 - heat) ** 0.75
        solids.append(np.clip(liquidus - own, 0, None) / (liquidus + 1e-9))
    molten = step((kelvin - EUTECTIC_K) / 0.3)[:, None]
    both = (1 - molten) * np.column_stack([1 - share, share]).clip(0, 1) + molten * np.column_stack(solids)
    return np.column_stack([both, 1 - both.sum(1)])


def patterns(positions: np.ndarray) -> np.ndarray:
    shares, swelling = fractions(positions), 1 + EXPANSION * (positions[:, 1:2] - COLD_K)
    light = (
        0.03
        + 0.05 * np.exp(-Q / 2)
        + shares[:, 2:] * peaks(Q, np.array([2.6, 4.8]), np.array([0.25, 0.07]), 0.2)
    )
    for (edge, squares, heights), share in zip((FCC, BCC), shares.T, strict=False):
        light = light + peaks(
            Q, 2 * np.pi * np.sqrt(squares) / edge / swelling, np.outer(share, heights), 0.015
        )
    return light


def phase_diagram() -> Sample:
    axes = Span("x", 0.0, LENGTH_MM, "mm"), Span("temperature", COLD_K, HOT_K, "K")
    return Sample(
        "A eutectic spread on a hot stage", axes, Q, patterns, fractions, poisson(1e4), distance="diffraction"
    )
