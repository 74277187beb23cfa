"""How peaks move along the abscissa, and patterns without that motion. Rows are in order of position."""

import numpy as np
from scipy.fft import next_fast_len
from scipy.ndimage import uniform_filter1d

from .blocks import blocks

MAX_STRETCH = 0.05  # between neighbouring patterns
UNLIKE, ALIKE = 0.7, 0.9  # correlations: peaks of another phase reach the first by chance, but not the second
BLURS = (27, 9, 3, 3)  # in bins: each finds a motion of about its own size, and leaves the rest to the next
PAIRS = 9  # of patterns, whose median gives a steady motion. A few transitions among them do not move it.


def blurred(y: np.ndarray, bins: int) -> np.ndarray:
    """Under a triangle that is so many bins wide at half height."""
    return uniform_filter1d(uniform_filter1d(y, bins | 1, mode="nearest"), bins | 1, mode="nearest")


def moved(y: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Each bin read from so many bins further on. This B-spline blurs equally at any fraction of a bin."""
    count, bins = y.shape
    source = np.clip(np.arange(bins) + by, 0, bins - 1)
    nearest = np.rint(source)
    t, flat = source - nearest, np.hstack([y[:, :1], y, y[:, -1:]]).ravel()
    index = nearest.astype(int) + (bins + 2) * np.arange(count)[:, None]
    left, middle, right = flat[index], flat[index + 1], flat[index + 2]
    return middle + (right - left) * t / 2 + (left + right - 2 * middle) * (t**2 / 2 + 1 / 8)


def stretches(y: np.ndarray, q: np.ndarray) -> np.ndarray:
    """The logarithm of each pattern's stretch. A stretch shifts log q, which a cross-correlation finds."""
    logs, step = np.linspace(np.log(max(q[0], q[-1] / 20)), np.log(q[-1]), 2 * len(q), retstep=True)
    bins = np.arange(len(q))
    source = np.interp(np.exp(logs), q, bins)
    reach = int(min(MAX_STRETCH / step, len(q) / 4)) + 2
    size, matches = next_fast_len(len(logs) + reach, real=True), []
    for rows in blocks(len(y), size):
        gradients = np.gradient(blurred(y[rows.start : rows.stop + 1].astype(float, copy=False), 3), axis=1)
        slopes = np.array([np.interp(source, bins, row) for row in gradients])
        slopes *= np.sqrt(np.gradient(source))  # so that each bin counts once
        slopes /= np.linalg.norm(slopes, axis=1, keepdims=True) + 1e-300
        spectra = np.fft.rfft(slopes, size)
        matches.append(np.fft.irfft(spectra[1:] * spectra[:-1].conj(), size)[:, np.arange(-reach, reach + 1)])
    match = np.vstack(matches)
    top = match[:, 1:-1].argmax(1) + 1
    left, peak, right = (match[np.arange(len(top)), top + i] for i in (-1, 0, 1))
    lag = top - reach + np.clip((right - left) / (2 * (2 * peak - left - right) + 1e-300), -1, 1)
    total = np.cumulative_sum(lag * step * np.interp(peak, [UNLIKE, ALIKE], [0, 1]), include_initial=True)
    return total - total.mean()


def unstretched(y: np.ndarray, q: np.ndarray, logs: np.ndarray) -> np.ndarray:
    bins, still = np.arange(len(q)), np.empty_like(y)
    for i, log in enumerate(logs):
        still[i] = moved(y[i : i + 1], np.interp(q * np.exp(log), q, bins) - bins)[0]
    return still


def evenly_spread(x: np.ndarray) -> np.ndarray:
    """The few rows that `velocity` looks at."""
    return np.unique(np.searchsorted(x, np.linspace(x[0], x[-1], PAIRS + 1)).clip(0, len(x) - 1))


def velocity(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For the peaks at each bin at x = 0, their usual bins per unit of x: Lucas and Kanade's optical flow."""
    rows = evenly_spread(x)
    x, y, speed = x[rows], y[rows], np.zeros(y.shape[1])
    for blur in BLURS:
        still, window = blurred(moved(y, np.outer(x, speed)), blur), 5 * blur
        slope = np.gradient(still[1:] + still[:-1], axis=1) / 2
        power = blurred(slope**2, window).clip(0)
        change = blurred(slope * np.diff(still, axis=0), window) / np.diff(x)[:, None]
        # Where there is only noise, the speed stays as the last blur left it.
        rates = np.sort(change / (power + 2 * np.median(power[:, ::8]) + 1e-6 * power.max() + 1e-12), axis=0)
        speed -= (rates[len(rates) // 2] + rates[(len(rates) - 1) // 2]) / 2
        weight = np.sqrt(power.mean(0)) + 1e-6
        speed = blurred(speed * weight, window) / blurred(weight, window)
    return speed
