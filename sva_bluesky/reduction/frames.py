"""A detector's numbers as floats, with NaN wherever they are not counts."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from ..errors import UselessFrame
from ..states import Failure
from .files import Frames
from .limits import check_size

FULL_SCALE = [2.0**bits - 1 for bits in (12, 14, 15, 16, 20, 24, 31, 32)] + [2.0**31, 2.0**32]  # as float32
MARKERS = 3  # a detector has no more negative codes than this; noise has more


def clean(reading: ArrayLike | Frames, saturation: float | None = None) -> np.ndarray:
    """A new array: one spectrum or one image. The array's own shape counts, and a stack is averaged."""
    total, count = None, 0
    padding: np.ndarray | None = None
    for raw in _each(reading):
        frame = _marked(raw, saturation)
        if is_blank(frame):  # a writer's fill for a frame that it lost
            padding = frame
        else:
            total, count = frame if total is None else np.add(total, frame, out=total), count + 1
    if total is None:
        assert padding is not None
        return padding
    return total / count if count > 1 else total


def _each(reading: ArrayLike | Frames) -> Iterable[np.ndarray]:
    for part in reading if isinstance(reading, Frames) else [reading]:
        raw = np.atleast_1d(np.squeeze(part))
        if raw.dtype.kind not in "biuf" or not raw.size:
            raise UselessFrame(f"the reading holds no numbers: {part!r:.60}")
        check_size(raw.shape)
        yield from raw.reshape(-1, *raw.shape[-2:])


def _marked(raw: np.ndarray, saturation: float | None) -> np.ndarray:
    values = raw.astype(np.float32 if raw.ndim > 1 and raw.dtype != np.float64 else float, order="C")
    low, top = float(np.fmin.reduce(raw, None)), float(np.fmax.reduce(raw, None))
    if math.isinf(low) or math.isinf(top):
        return _marked(np.where(np.isinf(raw), np.nan, raw), saturation)
    if raw.size > 1 and (limit := _limit(raw, low, top, saturation)) <= top:
        full = raw >= limit
        if (full | ~(raw >= 0)).all():
            raise UselessFrame("every pixel is saturated")
        values[full] = np.nan
    if raw.ndim > 1 and low < 0:
        values[_gaps(values, low)] = np.nan
    return values


def _limit(raw: np.ndarray, low: float, top: float, saturation: float | None) -> float:
    """The least value that is no count."""
    full: bool | np.bool = raw.dtype.kind in "iu" and top == np.iinfo(raw.dtype).max
    # Channel Access, JSON and file writers widen types. What gives the old limit away is a tie at the top.
    if not full and top in FULL_SCALE:
        full = low == top or (raw.ndim > 1 and (top > 2**30 or np.count_nonzero(raw == top) > 1))
    return min(top if full else math.inf, saturation or math.inf)


def _gaps(image: np.ndarray, low: float) -> np.ndarray:
    """A few whole negative numbers mark gaps. Other negatives are the noise of a corrected frame."""
    coded = image < 0
    if (negative := image[coded]).size and (negative != np.rint(negative)).any():
        coded &= image == np.rint(image)
        negative = image[coded]
    if len(np.unique(negative[:: len(negative) // 10_000 + 1])) <= MARKERS:
        return coded
    return image == (low if low in (-(2.0**15), -(2.0**31)) else np.nan)


def is_blank(values: np.ndarray) -> bool:
    """Whether it holds only NaN and zeros. A counter may well read 0."""
    if values.size == 1:
        return bool(np.isnan(values).all())
    return not (np.fmax.reduce(values, None) > 0 or np.fmin.reduce(values, None) < 0)


def require_signal(values: np.ndarray) -> None:
    if is_blank(values):
        if np.isnan(values).all():
            raise UselessFrame("every value is NaN or marks a bad pixel")
        raise UselessFrame("every value is zero", Failure.BLANK)


def coarsened(image: np.ndarray, valid: np.ndarray, most: int) -> np.ndarray:
    """Means over square blocks, in a row, for an image that has no geometry. It is 0 where not valid."""
    side = math.ceil(math.sqrt(image.size / most))

    def sums(array: np.ndarray) -> np.ndarray:
        strips = [array[row : row + side].sum(0, dtype=float) for row in range(0, len(array), side)]
        return np.add.reduceat(strips, np.arange(0, array.shape[1], side), 1).ravel()

    with np.errstate(invalid="ignore"):
        return sums(image) / sums(valid)
