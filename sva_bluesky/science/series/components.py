"""The patterns of one part of a series as a few components, free of flux, offset and steady motion.

Sizes are shares of a whole pattern, in which each bin counts by its own noise.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.ndimage import grey_opening, median_filter, uniform_filter1d
from scipy.special import chdtr, chdtri

from .blocks import blocks
from .motion import blurred, moved, stretches, unstretched, velocity

MIN_BINS = 16  # fewer numbers have no peaks and no flux, and are taken as they are
MAX_COMPONENTS = 8  # of one part; later ones hold too little to pass ODDNESS
NOISE_EDGE = 2.5  # white noise spreads its components' variances up to so many times their lower quartile
ODDNESS = 0.02  # of the largest component: how far any real curve departs from a formula
GLITCH = 0.03  # of a pattern: so much may change when a grain turns or ice falls off
GLITCH_STRETCH = 5e-4  # and so far may the abscissa stretch when the sample moves in the beam
BACKGROUND = 3  # terms of a polynomial across the pattern, which may change freely
STRAY = 20  # a frame with so many times the variance of those around it is left out
AWAY = 0.4  # the least cosine between the ways to a noisy row from its neighbours; it is 0.5 or more
SPIKE, SPIKE_ROWS = 6, 4  # a spike is so many times what the next bins show, in so many frames at most
TOP_UP = 2.0  # the largest factor by which the flux is taken to change across a transition


@dataclass(frozen=True, eq=False)
class Curves:
    """One detector's rows, in order of position. Without an abscissa `q`, they are plain coordinates."""

    y: np.ndarray
    q: np.ndarray | None  # ascending
    variance: np.ndarray | None = None  # of each number, where the detector or the file states it

    def rows(self, which: np.ndarray) -> "Curves":
        if np.array_equal(every := np.arange(len(self.y)), every[which]):
            return self
        return Curves(self.y[which], self.q, None if self.variance is None else self.variance[which])

    def averaged(self, groups: "Groups") -> "Curves":
        if len(groups.counts) == len(self.y):
            return self
        variance = None if self.variance is None else groups.mean(self.variance) / groups.counts[:, None]
        return Curves(groups.mean(self.y).astype(self.y.dtype, copy=False), self.q, variance)

    @cached_property
    def scale(self) -> np.ndarray:
        """The abscissa from the point that a stretch leaves in place."""
        assert self.q is not None
        return self.q - min(self.q[0], 0)

    @cached_property
    def stretch(self) -> np.ndarray:
        return np.zeros(len(self.y)) if self.q is None else stretches(self.y, self.scale)

    @cached_property
    def still(self) -> np.ndarray:
        """Unstretched; or for plain coordinates, scaled to a spread of 1."""
        if self.q is None:
            return (self.y - self.y[0]) / (
                np.linalg.norm(np.ptp(self.y, axis=0)) + 1e-9 * np.abs(self.y).max() or 1
            )
        return unstretched(self.y, self.scale, self.stretch)


class Groups(NamedTuple):
    """Runs of neighbouring rows, each to be averaged."""

    edges: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.diff(self.edges)

    def mean(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.float32:  # summed in double precision, for which reduceat would copy them all
            means = (values[start:stop].mean(0, float) for start, stop in pairwise(self.edges))
            return np.fromiter(means, (float, values.shape[1:]), len(self.counts))
        first, last = self.edges[[0, -1]]
        return (np.add.reduceat(values[first:last], self.edges[:-1] - first).T / self.counts).T


class Reduced(NamedTuple):
    z: np.ndarray  # (n, k) without their straight trend; for patterns, the first is the stretch
    floor: np.ndarray  # (k,) the least noise that each is taken to have
    glitch: np.ndarray  # (k,) the largest change of each that an instrument may feign
    variance: np.ndarray  # (n,) of each row, as a multiple of the usual
    path: np.ndarray  # (n, m) with the trend, but without the stretch
    freedom: int  # how many of the path's components hold noise
    white: float = 0  # the white noise that is left in one row of the path
    motion: float = 0  # how fast the peaks' steady motion changed the pattern, before it was taken out
    faint: bool = False  # whether the last of `z` is of the bins between the peaks, which the others hold too


def standardised(y: np.ndarray) -> np.ndarray:
    centred = y - y.mean(-1, keepdims=True)
    return centred / (np.sqrt(np.mean(centred**2, axis=-1, keepdims=True)) + 1e-300)


def off_line(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """How far each inner row lies from the line between its neighbours, scaled to equal its noise."""
    share = ((x[1:-1] - x[:-2]) / (x[2:] - x[:-2]))[:, None]
    return (y[1:-1] - (1 - share) * y[:-2] - share * y[2:]) / np.sqrt(1 + share**2 + (1 - share) ** 2)


def bin_noise(x: np.ndarray, y: np.ndarray, standardise: bool = False) -> np.ndarray:
    # The largest may be transitions: a fifth of them, or the three that one step spoils.
    count = max(len(y) - 2, 0)
    kept = max(count - max(count // 5, 3), 1)
    share = (kept + 0.5) / (count + 0.5)
    usual = chdtr(3, chdtri(1, 1 - share)) / share  # what those kept average, for a Gaussian of variance 1
    mean, spread = 0, 1
    if standardise:
        moments = [(own.mean(1, float), own.std(1, float)) for own in (y[rows] for rows in blocks(*y.shape))]
        mean, spread = np.hstack(moments)[:, :, None]
    parts = ((y[:, bins] - mean) / (spread + 1e-300) for bins in blocks(*y.T.shape))
    miss = np.concatenate([np.sort(off_line(x, part) ** 2, axis=0)[:kept].mean(0) for part in parts])
    return np.sqrt(uniform_filter1d(miss, 5).clip(0) / usual)


def row_variance(
    x: np.ndarray, y: np.ndarray, counts: np.ndarray | int = 1, scaled: Callable[..., np.ndarray] = np.asarray
) -> np.ndarray:
    """What each `scaled` row shares with neither neighbour, as a multiple of one frame's usual variance."""
    around, products = np.r_[1, : len(y), -2], []
    for rows in blocks(*y.shape):
        part = scaled(y[around[rows.start : rows.stop + 2]].astype(float, copy=False))
        before, after = part[1:-1] - part[:-2], part[1:-1] - part[2:]
        products.append([np.vecdot(a, b) for a, b in ((before, before), (after, after), (before, after))])
    left, right, own = np.hstack(products)
    # Noise sends a row off the same way from both. Drift on one side and a step on the other seldom do.
    own *= own > AWAY * np.sqrt(left * right)
    # An end has one neighbour, from which it may differ by twice what the next gap suggests.
    gaps = np.diff(x)
    own[[0, -1]] -= 4 * np.maximum(gaps[[0, -1]] / gaps[[1, -2]], 1) ** 2 * [right[1], left[-2]]
    nearest = np.minimum(left, right)
    return np.maximum(np.minimum(own, nearest) / (np.median(nearest * counts) / 2 + 1e-8), 1 / counts)


def without_spikes(curves: Curves) -> Curves:
    """What shows in a single bin for a few frames is the detector's. A lasting change is kept."""
    if curves.q is None:
        return curves
    y, around = np.empty_like(curves.y), np.r_[1, : len(curves.q), -2]
    for bins in blocks(*y.T.shape):
        part = curves.y.T[around[bins.start : bins.stop + 2]]
        padded = np.pad(part, ((0, 0), (SPIKE_ROWS, SPIKE_ROWS)), mode="edge")
        # SciPy's median filter is many times quicker in one dimension.
        usual = median_filter(padded.ravel(), 2 * SPIKE_ROWS + 1).reshape(padded.shape)[
            :, SPIKE_ROWS:-SPIKE_ROWS
        ]
        size = np.abs(part - usual)
        beside = np.maximum(np.maximum(size[2:], size[:-2]), size[1:-1].mean(1, keepdims=True))
        y.T[bins] = np.where(size[1:-1] > SPIKE * beside, usual[1:-1], part[1:-1])
    return replace(curves, y=y)


def strays(x: np.ndarray, curves: Curves) -> np.ndarray:
    variance = (
        row_variance(x, curves.still) if curves.q is None else row_variance(x, curves.y, 1, standardised)
    )
    return variance > STRAY * median_filter(variance, 5, mode="mirror")


def components(x: np.ndarray, curves: Curves, groups: Groups, ends: list[slice] | None = None) -> Reduced:
    """`x` has one position a group.

    With `ends`, the groups on either side of a step, nothing is unstretched and the flux is read so that both
    are equally bright. A mixture of the two then stays a mixture, in the same shares.
    """
    if curves.q is None:
        y, stretch, per_stretch, motion = groups.mean(curves.still), 0 * x, 1.0, 0.0
        between = np.zeros(y.shape[1])
    else:
        y, stretch, per_stretch, between, motion = _weighted(x, curves, groups, ends)
    variance = row_variance(x, y, groups.counts)
    if curves.variance is not None:
        stated = groups.mean(curves.variance).mean(1) / groups.mean(curves.y).var(1).clip(1e-300)
        variance = np.maximum(variance, stated / (np.median(stated) or 1) / groups.counts)
    root, calm = np.sqrt(variance)[:, None], variance < 4 * np.median(variance)
    y, line = (y - np.average(y, 0, 1 / variance)) / root, np.linalg.qr(np.vander(x, 2) / root)[0]
    gram, detrend = y @ y.T, np.eye(len(x)) - line @ line.T
    energy, main = _principal(detrend @ gram @ detrend)
    above = np.sum(energy > NOISE_EDGE * energy[2 + len(x) // 4])  # two of them went with the trend
    main = main[:, : np.clip(above, 1, len(x) // 2)]
    # A weak new peak is lost among what strong ones do, so the bins between those are also read alone.
    faint = detrend @ _principal((y * between) @ y.T)[1][:, :1]
    z = root * np.hstack([detrend @ (stretch[:, None] / root), main, faint])
    spread = np.ptp(z[calm], axis=0)
    floor = ODDNESS * np.r_[np.maximum(spread[:-1], spread[1:-1].max()), spread[-1]].clip(GLITCH)
    glitch = np.r_[GLITCH_STRETCH * per_stretch, np.full(len(floor) - 1, GLITCH)]
    z = _without_glitches(x, z, glitch)
    keep = np.ptp(z[calm], axis=0) > glitch / 3  # a kink shows a third of its size once the trend is gone
    # White noise adds about the same energy to every component, so the weakest one's is taken from all.
    white = max(np.linalg.eigvalsh(gram)[1], 0)
    path = _principal(gram - white * np.eye(len(x)))[1]
    return Reduced(
        z[:, keep],
        floor[keep],
        glitch[keep],
        variance,
        root * path,
        min(y.shape[1], MAX_COMPONENTS),
        float(np.sqrt(white * np.sqrt(len(x) / y.shape[1]))),
        motion,
        bool(keep[-1]),
    )


def _weighted(
    x: np.ndarray, curves: Curves, groups: Groups, ends: list[slice] | None
) -> tuple[np.ndarray, np.ndarray, float, np.ndarray, float]:
    """Patterns of about unit length without their stretch.

    Also that stretch, its size for a stretch of 1, the bins between the peaks, and `Reduced.motion`.
    """
    q, t = curves.scale, x - (x[0] + x[-1]) / 2
    y, logs = (
        (groups.mean(curves.y), 0 * x) if ends else (groups.mean(curves.still), groups.mean(curves.stretch))
    )
    shifts = np.outer(t, speed := velocity(t, standardised(y)))
    y = moved(y, shifts)
    unit = standardised(y)
    noise = bin_noise(x, unit)
    if curves.variance is not None:
        stated = groups.mean(curves.variance) / (groups.counts * y.var(1).clip(1e-300))[:, None]
        noise = np.maximum(noise, np.sqrt(np.median(stated, axis=0)))
    weight = 1 / np.hypot(noise, np.median(noise) / 2 + 1e-3)  # no bin is trusted far more than most
    # A peak that moves out of the range has not vanished.
    source = np.arange(len(q)) + shifts[[0, -1]]
    reach = np.interp(source, np.arange(len(q)), q, -np.inf, np.inf)[:, None] * np.exp(
        [[logs.min()], [logs.max()]]
    )
    covered = ((reach >= q[0]) & (reach <= q[-1])).all((0, 1))
    weight *= covered if covered.mean() > 0.5 else 1
    smooth = np.linalg.qr(np.vander(np.linspace(-1, 1, len(q)), BACKGROUND) * weight[:, None])[0]
    level, y = np.abs(y.mean(1)), y * weight
    y -= y @ smooth @ smooth.T
    flux = monitored_flux(y, ends)
    # Peaks that fade on a background that stays have not lost their flux, and must not be scaled back up.
    kept = np.minimum(level / (np.quantile(level, 0.75) + 1e-300), 1)
    y /= np.maximum(flux, kept * np.quantile(flux, 0.75) / TOP_UP)[:, None] + 1e-300
    way = -np.gradient(unit.mean(0), q) * q * weight / (np.linalg.norm(unit * weight, axis=1).mean() + 1e-300)
    size = float(np.linalg.norm(way)) or 1.0
    rest = y @ way / size
    motion = float(np.linalg.norm(way * np.gradient(q) / np.where(q, q, np.inf) * speed))
    return y - np.outer(rest, way / size), rest + size * logs, size, _between_peaks(unit), motion


def _between_peaks(y: np.ndarray) -> np.ndarray:
    """Near 1 in the bins that hold no peak at one end of the rows or the other, and else near 0."""
    ends = blurred(np.array([end.mean(0) for end in np.array_split(y, 4)[::3]]), 3).min(0)
    height = ends - grey_opening(ends, len(ends) // 10 + 1)
    return 1 / (1 + (height / (ODDNESS * height.max() + 1e-300)) ** 2)


def monitored_flux(y: np.ndarray, ends: list[slice] | list[np.ndarray] | None) -> np.ndarray:
    """Read by a monitor: the weighted sum of bins that is most nearly the same for all rows, or both ends.

    Unlike a pattern's length, such a sum leaves a steady mixing of two phases steady.
    """
    lengths = np.linalg.norm(y, axis=1)
    rows = np.array([y[end].mean(0) for end in ends]) if ends else y
    gram = rows @ rows.T
    usual = np.sqrt(gram.trace() / len(rows))
    if ends and gram.diagonal().min() * TOP_UP**2 < gram.max():  # the peaks themselves fade
        return np.full(len(y), np.sqrt(gram.max()))
    ridge = (ODDNESS * gram.trace() + 1e-300) * np.eye(len(rows))
    return np.maximum(
        usual * y @ (np.linalg.solve(gram + ridge, np.ones(len(rows))) @ rows), lengths / TOP_UP
    )


def _principal(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The energies of all components in ascending order, and the scores of the strongest."""
    energy, turn = np.linalg.eigh(gram)
    return energy, (turn * np.sqrt(energy.clip(0)))[:, ::-1][:, :MAX_COMPONENTS]


def _without_glitches(x: np.ndarray, z: np.ndarray, glitch: np.ndarray) -> np.ndarray:
    """Close the lone jumps that stand far out of the noise, but are small enough to be the instrument's."""
    steps, gaps = np.diff(z, axis=0), np.diff(x)[:, None]
    jumps = steps - gaps * median_filter(steps / gaps, (5, 1), mode="mirror")
    size = np.minimum(np.abs(jumps), 2 * np.abs(steps))
    beside = np.pad(np.abs(jumps), ((1, 1), (0, 0)))
    alone = size > 3 * np.maximum(beside[2:], beside[:-2])  # or it is part of a slope
    alone &= np.abs(steps) > np.maximum(*(np.roll(np.abs(steps), way, axis=0) for way in (1, -1)))
    around = np.pad(z, ((2, 2), (0, 0)), mode="edge")
    alone &= (around[5:] - around[:-5]) * jumps > jumps**2 / 2  # it lasts
    jumps *= alone & (size > 5 * np.quantile(size, 0.75, axis=0)) & (np.abs(jumps) < glitch)
    return z - np.cumulative_sum(jumps, axis=0, include_initial=True)
