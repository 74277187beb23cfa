"""What a transition does to the pattern, peak by peak."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy.ndimage import find_objects, label

from .blocks import blocks
from .components import Curves, bin_noise, standardised
from .motion import blurred, evenly_spread, moved, velocity
from .shapes import Form, Shape

MAX_CHANGES = 4
FAINTEST = 0.2  # of the clearest change: less is not listed, and counts as outside a peak
SIDE = 3  # rows that are averaged on either side


class How(StrEnum):
    """What a peak does as the axis rises."""

    APPEARS = "appears"
    """The peak appears or grows."""
    VANISHES = "vanishes"
    """The peak vanishes or fades."""
    SPLITS = "splits"
    """The peak splits or becomes wider."""
    MERGES = "merges"
    """Peaks merge, or a peak becomes narrower."""
    SHIFTS = "shifts"
    """The peak moves."""


@dataclass(frozen=True)
class Change:
    """A part of the pattern that changes at a transition."""

    how: How
    """What the peak does as the axis rises. See `How`."""
    position: float
    """The position of the peak on the abscissa. Without an abscissa, the number of its bin."""
    low: float
    """The low end of the part that changes."""
    high: float
    """The high end of the part that changes."""


def changes(x: np.ndarray, curves: Curves, shape: Shape, rows: slice) -> tuple[Change, ...]:
    """The clearest first. `rows` reach to the neighbouring transitions."""
    x, y, q = x[rows], curves.y[rows], curves.q
    done = shape(x) / shape(x).max()
    if q is None or len(x) < 4:
        return ()
    # An onset goes on changing, and is best seen before its peaks have moved far.
    apart = np.abs(x - shape.at)
    sides = [
        np.flatnonzero(side)
        for side in (done <= max(0.05, done.min()), done >= (0.95 if shape.form.is_step else 0.4))
    ]
    calm = sides[0] if len(sides[0]) > SIDE and not shape.form.is_step else np.arange(len(x))
    calm = calm[evenly_spread(x[calm] - shape.at)]
    speed = velocity(x[calm] - shape.at, standardised(y[calm].astype(float)))
    near = [side[np.argsort(apart[side])[: max(SIDE, len(side) // 8)]] for side in sides]

    def mean(side: np.ndarray) -> np.ndarray:
        parts = (side[rows] for rows in blocks(len(side), len(q)))
        return np.sum([moved(y[own], np.outer(x[own] - shape.at, speed)).sum(0) for own in parts], 0) / len(
            side
        )

    before, after = map(mean, near)
    if shape.form is Form.BELOW:
        before, after = after, before
    noise = bin_noise(x, y, standardise=True)
    noise = np.hypot(noise, np.median(noise) + 1e-3)
    after = _like(after, before, noise)
    width = _peak_width(before + after)
    size = np.sqrt(blurred(((after - before) / noise) ** 2, width).clip(0))
    size -= np.median(size)
    runs = [run for (run,) in find_objects(label(size > FAINTEST * size.max())[0])]
    runs = sorted(runs, key=lambda run: -size[run].max())[:MAX_CHANGES]
    return tuple(_change(q, before, after, run, width) for run in runs)


def _like(after: np.ndarray, before: np.ndarray, noise: np.ndarray) -> np.ndarray:
    """With the flux under which most bins stay as they were."""
    ratios, weights = after / np.where(before, before, np.inf), np.abs(before) / noise
    flux = np.quantile(ratios, 0.5, weights=weights + 1e-300, method="inverted_cdf")
    return after / flux if flux > 0 else after


def _peak_width(y: np.ndarray) -> int:
    """In bins at half height, from how soon the pattern's slope turns."""
    slope = np.gradient(blurred(y, 3))
    return int(
        np.clip(3 * np.linalg.norm(slope) / (np.linalg.norm(np.gradient(slope)) + 1e-300), 3, len(y) / 5)
    )


def _change(q: np.ndarray, before: np.ndarray, after: np.ndarray, run: slice, width: int) -> Change:
    """Compare the peak's area, centre and breadth, each by how much of a Gaussian it would change."""
    bins = np.arange(max(run.start - width, 0), min(run.stop + width, len(q)))
    peaks = np.array([before[bins], after[bins]])
    peaks = np.maximum(peaks - np.linspace(peaks[:, 0], peaks[:, -1], len(bins), axis=1), 0) + 1e-300
    area = peaks.sum(1)
    centre = peaks @ bins / area
    breadth = np.sqrt(np.vecdot(peaks, (bins - centre[:, None]) ** 2) / area + 0.1)
    gain, wider = 2 * np.diff(area)[0] / area.sum(), 2 * np.diff(breadth)[0] / breadth.sum()
    amounts = {
        How.APPEARS if gain > 0 else How.VANISHES: np.inf if abs(gain) > 1 else abs(gain),
        How.SPLITS if wider > 0 else How.MERGES: abs(wider) * np.sqrt(3 / 4),
        How.SHIFTS: np.ptp(centre) / breadth.mean() * np.sqrt(1 / 2),
    }
    position = np.interp(centre @ area / area.sum(), np.arange(len(q)), q)
    return Change(
        max(amounts, key=amounts.__getitem__), float(position), float(q[run.start]), float(q[run.stop - 1])
    )
