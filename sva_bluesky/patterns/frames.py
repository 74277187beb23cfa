"""A detector's numbers as floats, with NaN wherever they are not counts."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .errors import UselessFrame

FULL_SCALE = [2.0**bits - 1 for bits in (12, 14, 15, 16, 20, 24, 31, 32)]


def clean(reading: ArrayLike) -> np.ndarray:
    """One spectrum or one image. The array's own shape counts, and a stack of images is averaged."""
    raw = np.atleast_1d(np.squeeze(reading))
    if raw.dtype.kind not in "biuf" or not raw.size:
        raise UselessFrame(f"the reading holds no numbers: {reading!r:.60}")
    values = raw.astype(np.float32 if raw.ndim > 1 and raw.dtype != np.float64 else float)
    if raw.size > 1:
        full = raw == np.iinfo(raw.dtype).max if raw.dtype.kind in "iu" else np.zeros(raw.shape, bool)
        # Channel Access and file writers widen types, which hides the largest value.
        if full.all() or (float(raw.flat[0]) in FULL_SCALE and (raw == raw.flat[0]).all()):
            raise UselessFrame("every pixel is saturated")
        values[full] = np.nan
    values[np.isinf(values)] = np.nan
    if raw.ndim > 1 and (negative := values < 0).any() and not (values[negative] % 1).any():
        values[negative] = np.nan  # whole negative numbers mark gaps; fractions are a corrected frame's noise
    return values.reshape(-1, *values.shape[-2:]).mean(0) if values.ndim > 2 else values


def require_signal(values: np.ndarray) -> None:
    if np.isnan(values).all():
        raise UselessFrame("every value is NaN or marks a bad pixel")
    if values.size > 1 and not np.nan_to_num(values).any():  # a counter may well read 0
        raise UselessFrame("every value is zero")


def coarsened(image: np.ndarray, most: int) -> np.ndarray:
    """Means over square blocks, in a row, for an image that has no geometry."""
    side = math.ceil(math.sqrt(image.size / most))
    rows, columns = (np.arange(0, length, side) for length in image.shape)

    def sums(array: np.ndarray) -> np.ndarray:
        return np.add.reduceat(np.add.reduceat(array, rows, 0, dtype=float), columns, 1).ravel()

    with np.errstate(invalid="ignore"):
        return sums(np.nan_to_num(image)) / sums(np.isfinite(image))
