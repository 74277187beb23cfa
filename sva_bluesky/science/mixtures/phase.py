"""One phase: a pattern whose peaks move, and change a little in height, from place to place."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d
from scipy.spatial.distance import cdist

from ..series.motion import blurred, moved

DRIFT = 0.8  # of a peak's height: the most that it changes along a whole axis. More is another phase.
KEPT = 0.7  # of a fitted drift: where a drift and another phase explain the same, the phase then wins
REACH = 0.4  # of the range: over so far, the strain may leave a straight line
BEND = 0.3  # the size of that departure, as a multiple of one pattern's own
SPREAD = 0.02  # of the range: patterns that lie closer together than this tell of no trend


def peak_width(y: np.ndarray) -> int:
    """In bins: the shift at which a pattern's slopes stop matching themselves."""
    slope = np.gradient(blurred(y, 3))
    match = np.fft.irfft(np.abs(np.fft.rfft(slope, 2 * len(y))) ** 2)[: len(y) // 8 + 2]
    return int(match.argmin())


@dataclass(frozen=True, eq=False)
class Phase:
    """Positions are on the unit cube, and everything else is in bins."""

    centre: np.ndarray  # (d,) where `pattern` holds
    pattern: np.ndarray  # (m,)
    lever: np.ndarray  # (m,) how far a strain of 1 moves each bin
    drift: np.ndarray  # (d, m) the pattern's change along each axis
    speed: np.ndarray  # (d, m) each peak's motion along each axis, beyond that of the strain
    box: np.ndarray  # (2, d) where it was seen. The drift is not carried further.
    knots: np.ndarray  # (j, d) and
    bends: np.ndarray  # (j,): the strain as a sum of kernels

    @classmethod
    def of(cls, at: np.ndarray, pattern: np.ndarray, lever: np.ndarray) -> Self:
        """As one measurement shows it."""
        still = np.zeros((len(at), len(pattern)))
        return cls(at, pattern, lever, still, still, np.array([at, at]), at[None], np.zeros(1))

    def strain(self, x: np.ndarray) -> np.ndarray:
        return _kernel(x, self.knots) @ self.bends

    def mean_strain(self) -> np.ndarray:
        """(d,): the part of the peaks' own motion that is a strain of the whole pattern."""
        weighted = np.gradient(blurred(self.pattern, 3)) ** 2 * self.lever
        return self.speed @ weighted / (self.lever @ weighted + 1e-300)

    def shifts(self, x: np.ndarray, strain: np.ndarray) -> np.ndarray:
        return (x - self.centre) @ self.speed + np.outer(strain, self.lever)

    def unmoved(self, x: np.ndarray) -> np.ndarray:
        return self.pattern + (np.clip(x, *self.box) - self.centre) @ self.drift

    def at(self, x: np.ndarray, strain: np.ndarray) -> np.ndarray:
        shifts, bins = self.shifts(x, strain), np.arange(len(self.pattern))
        source = np.rint(bins - shifts).astype(int).clip(0, len(bins) - 1)  # a peak takes its speed along
        return moved(self.unmoved(x), -np.take_along_axis(shifts, source, 1))

    def unseen(self, strain: np.ndarray) -> np.ndarray:
        """(n, m): the bins at the ends, into which peaks may have moved from beyond the pattern."""
        bins, strain = np.arange(len(self.pattern)), strain[:, None]
        return (bins < strain * self.lever[0]) | (bins > bins[-1] + strain * self.lever[-1])

    def strained(self, x: np.ndarray, strain: np.ndarray, weight: np.ndarray) -> Self:
        """With a smooth strain through these: a Gaussian process's mean. Weights run from 0 to 1."""
        seen = weight > 0.01 * weight.max()
        x, noise = x[seen], np.diag(1e-2 * weight.max() / weight[seen])
        return replace(self, knots=x, bends=np.linalg.solve(_kernel(x, x) + noise, strain[seen]))

    def refitted(
        self, x: np.ndarray, strain: np.ndarray, misses: np.ndarray, weight: np.ndarray, alone: bool
    ) -> Self:
        """Given what it misses of some patterns: a straight line through each bin, once the peaks are still.

        The part of that line's slope which looks like motion becomes motion, as in Lucas and Kanade's method.
        A phase that is known to be `alone` keeps all of its drift.
        """
        weight = weight / weight.sum()
        still = self.unmoved(x) + moved(misses, self.shifts(x, strain))
        middle = weight @ x
        offsets = x - middle
        spread = offsets.T * weight @ offsets + SPREAD**2 * np.eye(len(middle))
        mean = weight @ still
        drift = np.linalg.solve(spread, offsets.T * weight) @ (still - mean)
        width = peak_width(mean)
        slope = np.gradient(blurred(mean, width // 2))
        power = blurred(slope**2, 2 * width).clip(0)
        power += (
            2 * np.median(power) + 1e-3 * power.max() + 1e-300
        )  # where there is only noise, nothing moves
        faster = -blurred(blurred(drift, width // 2) * slope, 2 * width) / power
        drift = (1 if alone else KEPT) * (drift + faster * np.gradient(mean))
        height = maximum_filter1d(mean, width | 1) - minimum_filter1d(mean, 8 * width + 1)
        # The pattern stays aligned with the first centre, so the motion needs no new origin.
        speed = blurred((self.speed + faster) * power, width) / blurred(power, width)
        drift = np.clip(drift, -DRIFT * height, DRIFT * height)
        seen = x[weight > 0.1 * weight.max()]
        return replace(
            self,
            pattern=mean + (self.centre - middle) @ drift,
            drift=drift,
            speed=speed,
            box=np.array([seen.min(0), seen.max(0)]),
        )


def _kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return 100 * (1 + (a - 0.5) @ (b - 0.5).T) + BEND**2 * np.exp(
        -cdist(a, b, "sqeuclidean") / (2 * REACH**2)
    )
