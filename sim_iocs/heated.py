"""Powders that decompose, order magnetically or have hysteresis. Their cells are made up."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sim_iocs.sample import Sample, Span, in_sequence, peaks, poisson, step

Q = np.linspace(1.0, 6.0, 1000)
BACKGROUND = 0.02 + 0.03 * np.exp(-Q / 2)
PEAK_SIGMA, PEAKS = 0.015, 14
EXPANSION = 2e-5  # of the cell's edge, a kelvin
COUNTS = 2e4
NEEL_K = 240.0


class Change(NamedTuple):
    kelvin: float  # half way, on heating
    width: float
    gap: float = 0.0  # by which it comes later on cooling


def _lines(count: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The centres and the heights of the peaks of so many unrelated phases."""
    rng = np.random.default_rng(seed)
    return rng.uniform(1.3, 5.7, (count, PEAKS)), rng.uniform(0.1, 1, (count, PEAKS)) ** 2


def _powder(title: str, span: Span, changes: Sequence[Change], seed: int, furnace: bool = False) -> Sample:
    centres, heights = _lines(len(changes) + 1, seed)
    places, widths, gaps = np.transpose(changes)

    def fractions(x: np.ndarray) -> np.ndarray:
        felt = x[:, 1:] if x.shape[1] > 1 else x
        # What has reacted is no longer there for an earlier transition to act on.
        return in_sequence(np.maximum.accumulate(step((felt - places) / widths)[:, ::-1], axis=1)[:, ::-1])

    def patterns(x: np.ndarray) -> np.ndarray:
        moved = centres / (1 + EXPANSION * (x[:, :1, None] - span.low))
        return BACKGROUND + peaks(Q, moved, heights * fractions(x)[..., None], PEAK_SIGMA).sum(axis=1)

    return Sample(
        title,
        (span,),
        Q,
        patterns,
        fractions,
        poisson(COUNTS),
        distance="diffraction",
        gaps=tuple(gaps),
        transitions=tuple(places),
        furnace=furnace,
    )


def hydrate() -> Sample:
    changes = Change(235.0, 0.8), Change(380.0, 1.2, math.inf)
    return _powder("A hydrate that decomposes", Span("temperature", 150.0, 445.0, "K"), changes, seed=1)


def spin_crossover() -> Sample:
    span = Span("temperature", 150.0, 350.0, "K")
    return _powder("A spin crossover with hysteresis", span, [Change(262.0, 0.7, 14.0)], seed=2)


def ceramic() -> Sample:
    changes = Change(575.0, 2.0, 25.0), Change(940.0, 4.0, math.inf)
    span = Span("temperature", 300.0, 1100.0, "K")
    return _powder("A ceramic that reacts in a furnace", span, changes, seed=3, furnace=True)


def antiferromagnet() -> Sample:
    """Below the Néel point, weak new peaks grow and the cell shrinks, both with the square of the order."""
    (nuclear, magnetic), (strong, weak) = _lines(2, seed=4)

    def order(x: np.ndarray) -> np.ndarray:
        return np.clip(1 - x / NEEL_K, 0, None) ** (2 * 0.35)

    def patterns(x: np.ndarray) -> np.ndarray:
        cell = 1 + EXPANSION * (x - NEEL_K) - 5e-4 * order(x)
        extra = peaks(Q, magnetic[:4] / cell, 0.3 * weak[:4] * order(x), PEAK_SIGMA)
        return BACKGROUND + peaks(Q, nuclear / cell, strong, PEAK_SIGMA) + extra

    axes = (Span("temperature", 150.0, 350.0, "K"),)
    return Sample(
        "An antiferromagnet",
        axes,
        Q,
        patterns,
        order,
        poisson(COUNTS),
        distance="diffraction",
        transitions=(NEEL_K,),
    )
