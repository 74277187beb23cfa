"""The phase fractions while a campaign runs: cheap for each point, and quick to show a new phase."""

import numpy as np

from ..models.surrogate import GROWTH, extremes
from ..series.components import Curves
from ..signal.denoising import Signal
from .phase import Phase
from .search import learnt
from .unmixing import CLEAR, FEW, Metric, all_unmixed, not_negative

TRACE = 0.03  # a smaller fraction is taken for none
HINT = 0.055  # of a pattern: a miss that may be a new phase. A false alarm costs only a few points.
APART = 0.25  # of the signal's spread: without patterns, a signal so far from all mixtures is a new phase


class Tracker:
    def __init__(self) -> None:
        self._phases: list[Phase] = []
        self._metric: Metric | None = None
        self._fractions, self._misfit = np.zeros((0, 0)), np.zeros(0)
        self._brightness = np.zeros(0)
        self._fitted_at = self._unknown_at = 0

    def fractions(self, x: np.ndarray, rows: np.ndarray, signal: Signal) -> tuple[np.ndarray, np.ndarray]:
        """Positions, and their fractions. `x` and `rows` are the measurements', with the stray frames."""
        if signal.is_one_pattern:
            fractions = self._of_patterns(x, rows, signal)
        else:
            x, fractions = signal.x, _of_signal(signal)
        fractions = np.maximum(fractions - TRACE, 0)
        return x, fractions[:, fractions.any(0)] / fractions.sum(1, keepdims=True)

    def _of_patterns(self, x: np.ndarray, rows: np.ndarray, signal: Signal) -> np.ndarray:
        """What no phase explains counts as one more, from the first pattern that shows it."""
        [curves], known = signal.detectors, len(self._misfit)
        if self._metric and known < len(x):
            mix = all_unmixed(self._phases, x[known:], curves(rows[known:]).y, self._metric)
            shares = mix.amounts / self._brightness + 1e-12
            self._fractions = np.vstack([self._fractions, shares / shares.sum(1, keepdims=True)])
            self._misfit = np.r_[self._misfit, mix.misfit]
        if len(x) >= GROWTH * self._fitted_at or np.count_nonzero(self._unknown()) > self._unknown_at + FEW:
            self._fit(x, curves(rows))
        unknown = self._unknown()[:, None]
        return np.hstack([self._fractions * (1 - unknown), unknown])

    def _unknown(self) -> np.ndarray:
        miss = np.sqrt(self._misfit) * (self._misfit > max(HINT**2, CLEAR * np.median(self._misfit)))
        return miss / max(miss.max(), 0.5)  # a whole phase that is like another misses by about that

    def _fit(self, x: np.ndarray, curves: Curves) -> None:
        lever = curves.scale / np.gradient(curves.scale)
        self._phases, self._metric = learnt(x, curves.y, lever, known=self._phases)
        mix = all_unmixed(self._phases, x, curves.y, self._metric)
        self._fractions, self._misfit, self._brightness = mix.fractions, mix.misfit, mix.brightness
        self._fitted_at, self._unknown_at = len(x), int(np.count_nonzero(self._unknown()))


def _of_signal(signal: Signal) -> np.ndarray:
    """Each as a mixture of the most extreme."""
    if not signal.z.shape[1]:
        return np.ones((len(signal.x), 1))
    whole = 10.0  # the weight of the condition that shares sum to 1
    phases = np.insert(extremes(signal.z, signal.noise, APART), 0, whole, axis=1)
    return np.array([not_negative(phases.T, np.r_[whole, z]) for z in signal.z])
