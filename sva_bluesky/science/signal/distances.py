"""Distances between patterns. Each named one is a map to features, between which it is Euclidean."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ...errors import UserError

Metric = Callable[[np.ndarray, np.ndarray], float]
Distance = str | Callable[..., Any]  # a name, a Metric, or an embedding of one pattern
MAX_STRETCH = 0.03  # between neighbouring patterns
MANY = 500  # patterns; past that many, a stretch is fitted only until its steps are lost in the noise


def unit(y: np.ndarray) -> np.ndarray:
    return y / (np.linalg.norm(y) or 1)


def features(
    name: str, y: np.ndarray, q: np.ndarray | None, like: np.ndarray | None, slack: float
) -> np.ndarray:
    """One pattern's features. `q` ascends; `like` is what the features of its neighbours look like."""
    if name == "euclidean":
        return y
    if name == "wasserstein":
        return _quantiles(y, q)
    if name == "diffraction" and like is not None and len(y) >= 8:
        return unit(_unstretched(unit(y), q, like, slack))
    return unit(y)


def _quantiles(y: np.ndarray, q: np.ndarray | None) -> np.ndarray:
    """The 2-Wasserstein distance is the root mean square between quantile functions."""
    if len(y) < 2:
        return y
    q = np.arange(len(y), dtype=float) if q is None else q
    edges = np.concatenate([[1.5 * q[0] - 0.5 * q[1]], (q[1:] + q[:-1]) / 2, [1.5 * q[-1] - 0.5 * q[-2]]])
    mass = np.cumulative_sum(np.maximum(y, 0) * np.diff(edges), include_initial=True)
    return np.interp((np.arange(len(y)) + 0.5) / len(y) * mass[-1], mass, edges) / np.sqrt(len(y))


def _unstretched(y: np.ndarray, q: np.ndarray | None, like: np.ndarray, slack: float) -> np.ndarray:
    """Stretch `y` along q until it best matches `like`. With no q, the origin is fitted too."""
    from scipy.interpolate import CubicSpline  # a slow import

    grid = np.arange(len(y), dtype=float) if q is None else q
    moves = np.stack([grid] if q is not None else [grid, np.ones(len(y))], 1)
    curve = CubicSpline(grid, y)

    def moved(by: np.ndarray, derivative: int = 0) -> np.ndarray:
        return curve(np.clip(grid + moves @ by, grid[0], grid[-1]), derivative)

    by = np.zeros(moves.shape[1])
    by[0] = _rough_stretch(y, grid, like)
    for _ in range(12):
        warped = moved(by)
        slopes = moved(by, 1)[:, None] * moves
        # Pulling towards the match in proportion to its quality leaves an unrelated pattern where it is.
        terms = np.vstack([slopes.T, warped])
        fit = np.linalg.lstsq(terms @ terms.T, terms @ like, rcond=None)[0]
        step = fit[:-1]
        by[0], by[1:] = np.clip(by[0] + step[0], -2 * MAX_STRETCH, 2 * MAX_STRETCH), by[1:] + step[1:]
        if np.linalg.norm(slopes @ step) < 1e-6 + slack * np.linalg.norm(like - fit @ terms):
            break
    return moved(by)


def _rough_stretch(y: np.ndarray, q: np.ndarray, like: np.ndarray) -> float:
    """A stretch is a shift of log q, which one cross-correlation finds."""
    from scipy.fft import next_fast_len

    if q[-1] <= 0:
        return 0.0
    logs, step = np.linspace(np.log(max(q[0], q[-1] / 20)), np.log(q[-1]), 2 * len(q), retstep=True)
    a, b = (np.interp(np.exp(logs), q, v - np.median(v)) * np.exp(logs / 2) for v in (y, like))
    reach = min(int(MAX_STRETCH / step), len(q))
    size = next_fast_len(len(a) + reach + 1, real=True)
    match = np.fft.irfft(np.fft.rfft(a, size) * np.fft.rfft(b, size).conj(), size)
    lags = np.arange(-reach, reach + 1)
    lag = lags[match[lags].argmax()]
    # Peaks of an unrelated phase line up by chance; only a good match is believed.
    return float(np.expm1(lag * step)) if match[lag] > 0.6 * np.linalg.norm(a) * np.linalg.norm(b) else 0.0


def feature_rows(
    name: str, x: np.ndarray, y: list[np.ndarray], q: np.ndarray | None, done: list[np.ndarray]
) -> None:
    """Extend `done` with the features of patterns `y`, measured at the rows of `x` that follow."""
    for pattern in y:
        like, count = None, len(done)
        if name == "diffraction" and count:
            apart = np.linalg.norm(x[:count] - x[count], axis=1)
            near = np.argsort(apart, kind="stable")[: 2 + 2 * x.shape[1]]
            like = unit(np.average([done[i] for i in near], axis=0, weights=1 / (apart[near] + 1e-9)))
        done.append(features(name, pattern, q, like, slack=0.05 * (count > MANY)))


def call(metric: Metric, a: np.ndarray, b: np.ndarray) -> float:
    distance = float(metric(a, b))
    if not -1e-9 <= distance < np.inf:
        raise UserError(f"the distance function gave {distance}; it must give a finite number, 0 or more")
    return max(distance, 0.0)
