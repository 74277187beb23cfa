"""The position of one step, with an error bar that holds whether or not any point fell on its slope."""

import numpy as np
from scipy.special import expit

from .space import thinned

TEN_TO_NINETY = 2 * np.log(9)  # a logistic step's width, in units of its scale
ODDNESS = 0.03  # of its height: how far a real step is taken to depart from a logistic one
MOST = 400  # points; more are thinned


def fit_step(
    x: np.ndarray, y: np.ndarray, noise: float, low: float, high: float
) -> tuple[float, float, float]:
    """Fit a logistic step on a steady drift, with its centre between `low` and `high`.

    Returns the centre, half of its 95% interval and the width. The posterior of centre and width
    is summed on a grid that closes in on it. A poor fit counts as extra noise, and so widens the interval.
    """
    keep = thinned(len(x), MOST)
    x, y = x[keep], y[keep]
    drift = np.linalg.qr(np.vander(x - x.mean(), 2 if len(x) >= 7 else 1))[0]
    noise = np.hypot(noise, ODDNESS * np.ptp(y))
    y = y - drift @ (drift.T @ y)
    freedom = max(len(x) - drift.shape[1] - 1, 1)
    box = np.array([[low, high], np.log(np.array([1 / 300, 1 / 2.5]) * (high - low))])
    for _ in range(4):
        centres, logs = np.linspace(box[0, 0], box[0, 1], 81), np.linspace(box[1, 0], box[1, 1], 25)
        steps = expit((x - centres[:, None, None]) / np.exp(logs)[:, None])
        steps -= steps @ drift @ drift.T
        height = steps @ y / (np.sum(steps**2, axis=2) + 1e-30)
        misfit = np.sum((y - height[..., None] * steps) ** 2, axis=2) + 3 * noise**2
        weight = (misfit.min() / misfit) ** ((freedom + 3) / 2)
        for side, (grid, share) in enumerate([(centres, weight.sum(1)), (logs, weight.sum(0))]):
            likely = np.flatnonzero(share > 1e-3 * share.max())
            box[side] = grid[np.clip([likely[0] - 2, likely[-1] + 2], 0, len(grid) - 1)]
    weight /= weight.sum()
    lower, centre, upper = np.interp(
        [0.025, 0.5, 0.975], np.cumsum(weight.sum(1)) - weight.sum(1) / 2, centres
    )
    width = TEN_TO_NINETY * np.exp(logs) @ weight.sum(0)
    return float(centre), float(max(centre - lower, upper - centre)), float(width)
