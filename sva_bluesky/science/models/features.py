"""Numbers taken from a pattern: its tallest peak's position, height and width."""

from collections.abc import Callable, Sequence

import numpy as np

from ...config.objectives import FEATURES
from ...errors import UserError

Feature = Callable[[np.ndarray, np.ndarray], float]  # of (abscissa, pattern)
MIN_BINS = 7
REACH = 2.5  # widths either side of the peak that are fitted


def measure(feature: str | Feature, q: np.ndarray, y: np.ndarray, within: Sequence[float] | None) -> float:
    low, high = within or (-np.inf, np.inf)
    bins = np.flatnonzero(np.isfinite(y) & (q >= low) & (q <= high))
    bins = bins[np.argsort(q[bins])]
    if len(bins) < (1 if callable(feature) else MIN_BINS):
        where = f" from {low:g} to {high:g}; it runs from {q.min():g} to {q.max():g}" if within else ""
        raise UserError(f"the pattern has too few bins for a feature{where}")
    if callable(feature):
        return feature(q[bins], y[bins])
    return _peak(q[bins], y[bins])[FEATURES.index(feature)]


def _peak(q: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """Centre, height above the background and full width at half maximum, of a fitted pseudo-Voigt."""
    from scipy.ndimage import median_filter  # slow imports
    from scipy.optimize import least_squares
    from scipy.signal import find_peaks

    calm = median_filter(y, 3, mode="mirror")  # one hot bin is no peak
    tops, found = find_peaks(np.pad(calm, 1, constant_values=np.median(calm)), prominence=0, width=0)
    if not len(tops):
        return float(q[y.argmax()]), 0.0, float(np.ptp(q))
    tallest = found["prominences"].argmax()
    left, right = np.interp(
        [found[side][tallest] - 1 for side in ("left_ips", "right_ips")], range(len(q)), q
    )
    middle, width, height = (left + right) / 2, right - left, found["prominences"][tallest]
    t = (q - middle) / width
    near = np.abs(t) <= max(REACH, np.sort(np.abs(t))[MIN_BINS - 1])
    t, z = t[near], (y[near] - calm[tops[tallest] - 1]) / height + 1

    def miss(guess: np.ndarray) -> np.ndarray:
        centre, tall, wide, lorentzian, level, slope = guess
        square = (2 * (t - centre) / wide) ** 2
        return tall * (lorentzian / (1 + square) + (1 - lorentzian) * 2**-square) + level + slope * t - z

    bounds = [-1, 0, 0.2, 0, -np.inf, -np.inf], [1, 5, 5, 1, np.inf, np.inf]
    centre, tall, wide = least_squares(miss, [0, 1, 1, 0.3, 0, 0], bounds=bounds).x[:3]
    return float(middle + centre * width), float(tall * height), float(wide * width)
