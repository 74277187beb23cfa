"""Forecasts the value per unit of the axis just ahead of a pass, from how it has been growing."""

from contextlib import suppress

import numpy as np

from .surrogate import GROWTH, Posterior

RECENT = 48  # gaps that the GP sees
FRAMES = 16  # to the GP's unit of length. As in the value function, distances count neighbours.
ROUGH = 0.04  # the variance of the growth that even exact patterns leave unexplained


class Forecast:
    """A GP on the growth of the value's logarithm from one gap to the next. BoTorch fits its kernel."""

    def __init__(self) -> None:
        self._kernel, self._fitted_at = (np.array([0.2]), 1.0), 4

    def growth(self, logs: np.ndarray, variances: np.ndarray) -> tuple[float, float]:
        """The mean and the deviation of the next gap's logarithm, less the last one's."""
        if len(logs) < 2:
            return 0.0, 0.0
        y, noise = np.diff(logs)[-RECENT:, None], ROUGH + (variances[1:] + variances[:-1])[-RECENT:]
        x = np.arange(-len(y), 0.0)[:, None] / FRAMES
        if len(logs) >= GROWTH**2 * self._fitted_at:
            from .gp import hyperparameters

            self._fitted_at = len(logs)
            with suppress(np.linalg.LinAlgError):  # a ramp cannot wait, so the last good kernel serves
                self._kernel = hyperparameters(x, y, noise, self._kernel)
        (length, variance), ahead = self._kernel, np.zeros((1, 1))
        posterior = Posterior(x / length, y, noise / variance)
        return posterior.mean(ahead).item(), posterior.deviation(ahead).item()
