"""The position of one step, with an error bar that holds whether or not any point fell on its slope."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ..space.search_space import thinned

TEN_TO_NINETY = 2 * np.log(9)  # a logistic step's width, in units of its scale
ODDNESS = 0.03  # of its height: how far a real step is taken to depart from the fitted shape
MAX_FITTED = 400  # points; more are thinned
Shape = Callable[[np.ndarray, np.ndarray], np.ndarray]  # of the distance from the centre, and one parameter


class Step(NamedTuple):
    position: float
    uncertainty: float  # half of a 95% interval
    width: float | None  # None for an onset, which has only one end


def fit_step(x: np.ndarray, y: np.ndarray, noise: float, low: float, high: float) -> Step:
    """Fit a step on a steady drift, placed between `low` and `high`.

    It is logistic, unless it far better fits an onset: a power of the distance on one side and nothing on the
    other, as at a continuous transition.
    """
    keep = thinned(len(x), MAX_FITTED)
    x, y = x[keep], y[keep]
    noise = float(np.hypot(noise, ODDNESS * np.ptp(y)))
    scales = np.log(np.array([1 / 300, 1 / 2.5]) * (high - low))
    misfit, position, uncertainty, scale = _fit(
        lambda t, s: expit(t / np.exp(s)), x, y, noise, [low, high], scales
    )
    step = Step(position, uncertainty, TEN_TO_NINETY * float(np.exp(scale)))
    for onset in (lambda t, p: np.maximum(t, 0) ** p, lambda t, p: np.maximum(-t, 0) ** p):
        its_misfit, position, uncertainty, _ = _fit(onset, x, y, noise, [low, high], [0.1, 0.7])
        if len(x) >= 10 and its_misfit < min(misfit / 2, (3 + len(x) / 8) * noise**2):
            misfit, step = its_misfit, Step(position, uncertainty, None)

    # If one gap holds nearly all of the change, the step may be anywhere in it.
    gap = int(np.abs(np.diff(y)).argmax())
    if (
        abs(y[gap + 1] - y[gap]) > 0.9 * np.ptp(y[(x >= low) & (x <= high)])
        and x[gap] <= step.position <= x[gap + 1]
    ):
        return step._replace(
            uncertainty=max(step.uncertainty, float(np.abs(x[gap : gap + 2] - step.position).max()))
        )
    return step


def _fit(
    shape: Shape, x: np.ndarray, y: np.ndarray, noise: float, *limits: ArrayLike
) -> tuple[float, float, float, float]:
    """The least misfit, the centre, half of its 95% interval, and the shape's parameter.

    Their posterior is summed on a grid that closes in on it. A poor fit counts as noise, and widens it.
    """
    drift = np.linalg.qr(np.vander(x - x.mean(), 2 if len(x) >= 7 else 1))[0]
    y = y - drift @ (drift.T @ y)
    freedom, box = max(len(x) - drift.shape[1] - 1, 1), np.array(limits, dtype=float)
    for _ in range(4):
        centres, others = np.linspace(box[0, 0], box[0, 1], 81), np.linspace(box[1, 0], box[1, 1], 25)
        steps = shape(x - centres[:, None, None], others[:, None])
        steps -= steps @ drift @ drift.T
        height = steps @ y / (np.sum(steps**2, axis=2) + 1e-30)
        misfit = np.sum((y - height[..., None] * steps) ** 2, axis=2) + 3 * noise**2
        weight = (misfit.min() / misfit) ** ((freedom + 3) / 2)
        for side, (grid, share) in enumerate([(centres, weight.sum(1)), (others, weight.sum(0))]):
            likely = np.flatnonzero(share > 1e-3 * share.max())
            box[side] = grid[np.clip([likely[0] - 2, likely[-1] + 2], 0, len(grid) - 1)]
    weight /= weight.sum()
    below = np.cumsum(weight.sum(1)) - weight.sum(1) / 2
    lower, centre, upper = np.interp([0.025, 0.5, 0.975], below, centres)
    return (
        float(misfit.min()),
        float(centre),
        float(max(centre - lower, upper - centre)),
        float(others @ weight.sum(0)),
    )
