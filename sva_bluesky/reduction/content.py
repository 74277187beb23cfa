"""What a frame holds: the sample's features, or only the detector's noise and dark."""

import math
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import median_filter

SIGMAS = 6.0  # noise alone passes this about once in 10,000 patterns of 100,000 bins
MIN_BINS = 32  # fewer cannot tell noise from features
MIN_COMPARED = 8
MIN_GAIN = 0.02
PATCHES, PATCH = 8, 16  # a first look takes so many patches a side, of so many pixels


def noise(y: np.ndarray) -> float:
    """The standard deviation of a bin, from second differences, of which peaks change only a few."""
    y = y[np.isfinite(y)]
    return float(np.median(np.abs(np.diff(y, 2)))) / (0.6745 * math.sqrt(6)) if len(y) > 2 else 0.0


def binned(*arrays: np.ndarray) -> Iterator[tuple[int, list[np.ndarray]]]:
    """As they are, and as means of 4, 16... bins, in which broad, faint features rise above the noise."""
    width, count = 1, len(arrays[0])
    while count // width >= MIN_COMPARED:
        yield width, [y[: count // width * width].reshape(-1, width).mean(1) for y in arrays]
        width *= 4


def correlated(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether the two rise and fall together, beyond chance."""
    for _, pair in binned(*finite(a, b)):
        da, db = np.diff(pair)
        shared, total = max(da @ db, 0) ** 2, (da @ da) * (db @ db)
        if shared * len(da) > SIGMAS**2 * (total - shared) and shared:
            return True
    return False


def finite(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The bins that both have. Patterns of different lengths have none."""
    kept = np.isfinite(a) & np.isfinite(b) if len(a) == len(b) else slice(0)
    return a[kept], b[kept]


def is_flat(y: np.ndarray) -> bool:
    """Whether it looks like noise around one level. A pattern without noise is never a detector's dark."""
    y = y[np.isfinite(y)]
    if len(y) < MIN_BINS or not (sigma := noise(y)):
        return False
    level = y.mean()
    return all(np.abs(means - level).max() * width**0.5 < SIGMAS * sigma for width, [means] in binned(y))


def only_lost(y: np.ndarray, bright: np.ndarray) -> bool:
    """Whether `y` has fewer counts than `bright`, and more nowhere. A transition moves counts about."""
    y, bright = finite(y, bright)
    if len(y) < MIN_COMPARED:
        return False
    lost = bright - y
    lost -= min(np.median(lost), 0)  # a dark may drift
    chance = SIGMAS * noise(lost)
    scaled = [(width, means * width**0.5) for width, [means] in binned(lost)]
    # Bins of few pixels are noisier than the rest, so a gain counts only as a share of the whole loss.
    gained = max(np.maximum(-sums - chance, 0).sum() * width**0.5 for width, sums in scaled[:3])
    return bool(gained <= MIN_GAIN * abs(lost.sum()) and max(sums.max() for _, sums in scaled) > chance)


def lacks_sample(y: np.ndarray, bright: np.ndarray) -> bool:
    """Whether `y` is `bright` with its main features gone. A fainter sample would keep some of them."""
    y, bright = finite(y, bright)
    if len(y) < MIN_COMPARED or not np.ptp(bright) or is_flat(bright) or not only_lost(y, bright):
        return False
    # Broad features show in the variance. Sharp ones show even on a dark that varies more than they do.
    gone = np.cov(y, bright)[0, 1] < np.var(bright, ddof=1) / 2 or _kept(bright, y) < 0.5
    return gone and not correlated(y, bright - y)


def has_own_features(y: np.ndarray, bright: np.ndarray) -> bool:
    """A dark's features are in every frame of its detector, at the same height. Any others are a sample's."""
    return abs(_kept(*finite(y, bright)) - 1) > 0.5


def is_dark_of(y: np.ndarray, bright: np.ndarray) -> bool:
    """For a `y` that lacks the sample: whether the background is gone too, and it has nothing of its own."""
    lost = np.subtract(*finite(bright, y))
    return np.median(lost) > SIGMAS * noise(lost) / math.sqrt(len(lost)) and not has_own_features(y, bright)


def _kept(y: np.ndarray, other: np.ndarray) -> float:
    """How tall the strongest features of `y` are in `other`, as a share. NaN if it has none."""
    own, theirs = (each - median_filter(each, len(y) // 4 | 1, mode="mirror") for each in (y, other))
    strong = np.abs(own) > max(SIGMAS / 2 * noise(y), np.abs(own).max() / 2)
    return (
        float(np.median(theirs[strong] / own[strong])) if np.abs(own).max() > SIGMAS * noise(y) else math.nan
    )


def scatters(image: np.ndarray, valid: np.ndarray) -> bool:
    """Whether a diffraction frame holds more than its detector makes: offsets of rows and columns, and noise.

    Rings, halos and spots all leave neighbouring pixels alike once those offsets are taken out.
    """
    if min(image.shape) < MIN_BINS:
        return True
    starts = (np.linspace(0, side - PATCH, PATCHES).astype(int) for side in image.shape)
    patches = np.ix_(*(np.unique(start[:, None] + np.arange(PATCH)) for start in starts))
    return _has_shapes(image[patches], valid[patches]) or _has_shapes(image, valid)


def _has_shapes(image: np.ndarray, valid: np.ndarray) -> bool:
    rest = np.where(valid, image, 0).astype(float)
    np.minimum(rest, np.quantile(rest, 0.999), out=rest)  # or a few hot pixels would be most of the noise
    for axis in (0, 1) * 4:  # a mask couples the rows to the columns, so once is not enough
        rest -= valid * rest.sum(axis, keepdims=True) / np.maximum(valid.sum(axis, keepdims=True), 1)
    while min(rest.shape) >= MIN_COMPARED:
        # Each product is weighed by its own size, so uneven noise counts for nothing.
        products = np.r_[(rest[1:] * rest[:-1]).ravel(), (rest[:, 1:] * rest[:, :-1]).ravel()]
        if products.sum() >= SIGMAS * np.sum(products**2) ** 0.5:  # norm would wake BLAS's threads
            return True
        rows, columns = (side // 4 for side in rest.shape)
        rest = rest[: 4 * rows, : 4 * columns].reshape(rows, 4, columns, 4).sum((1, 3))
    return False
