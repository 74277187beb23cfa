"""Draws from a posterior on the unit cube, by sequential Monte Carlo."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

LogLikelihood = Callable[[np.ndarray], np.ndarray]
MOVES = 5  # of each draw, at each stage
MAX_STAGES = 40  # each halves the volume at least, so the last is far finer than any data


def tempered(
    draws: np.ndarray, known: LogLikelihood, new: LogLikelihood, rng: np.random.Generator
) -> np.ndarray:
    """From (n, d) draws that allow for one likelihood to as many that allow for another too."""
    logs, weight = np.column_stack([known(draws), new(draws)]), 0.0
    for _ in range(MAX_STAGES):
        # The largest further weight that leaves half of the draws in effect.
        steps = (1 - weight) * np.geomspace(1, 1e-6, 60)
        shares = softmax(steps[:, None] * logs[:, 1], axis=1)
        step = np.argmax(np.sum(shares**2, axis=1) * len(draws) < 2)
        marks = (rng.random() + np.arange(len(draws))) / len(draws)
        kept = np.searchsorted(shares[step].cumsum(), marks).clip(max=len(draws) - 1)
        draws, logs, weight = draws[kept], logs[kept], weight + steps[step]
        for _ in range(MOVES):
            trial = _moved(draws, rng)
            its = np.column_stack([known(trial), new(trial)])
            better = np.log(rng.random(len(draws))) < (its - logs) @ [1, weight]
            draws[better], logs[better] = trial[better], its[better]
        if not step:
            break
    return draws


def _moved(draws: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Ter Braak's differential evolution, along all coordinates or some. Rarely, one is drawn afresh."""
    count, dim = draws.shape
    apart = draws[rng.permutation(count)] - draws[rng.permutation(count)]
    some = rng.random((count, dim)) < rng.choice([0.4, 1.0], (count, 1))
    trial = draws + 10 ** rng.uniform(-0.8, 0, (count, 1)) * apart * some
    afresh = (rng.random((count, 1)) < 0.1) & (np.arange(dim) == rng.integers(dim, size=(count, 1)))
    trial = np.where(afresh.any(1, keepdims=True), np.where(afresh, rng.random((count, dim)), draws), trial)
    return np.where(((trial > 0) & (trial < 1)).all(1, keepdims=True), trial, draws)
