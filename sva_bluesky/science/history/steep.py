"""Where the patterns of one pass change quickly. It is rough, but quick enough to ask after every frame."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import find_objects, label

from ..series.components import GLITCH
from ..series.fitting import SIDE
from .scores import CALM

STEEPER = 2.5  # times the usual slope, which is thermal expansion's
CLEAR = 3  # times the noise
DETAIL = 0.01  # of the spread of all patterns: the polyline follows them so closely
TAIL = 0.02  # of a change: less is not yet part of it
SLIGHT = GLITCH / 3  # of a pattern. A tall background makes a step slight, and a false alarm is cheap.
SMALL = 0.05  # of that spread: a smaller change is not worth going back for


@dataclass(frozen=True)
class Stretch:
    """Rows of a pass, from the last one before a quick change to the first one after it."""

    first: int
    last: int
    middle: int  # the first with half of the change done
    before: np.ndarray
    after: np.ndarray
    over: bool  # whether calm has followed

    @property
    def size(self) -> float:
        return float(np.linalg.norm(self.after - self.before))

    def done(self, z: np.ndarray) -> np.ndarray:
        """How much of the change each pattern shows."""
        return (z - self.before) @ (self.after - self.before) / self.size**2


class Profile:
    """The patterns `z` at ascending `u`, as a polyline with as few corners as their noise allows."""

    def __init__(self, u: np.ndarray, z: np.ndarray, noise: float) -> None:
        self.u, self.z, self.noise = u, z, noise
        self.spread = float(np.linalg.norm(np.ptp(z, axis=0))) if len(z) else 0.0
        self._corners = corners = _corners(u, z, CLEAR * self.noise + DETAIL * self.spread)
        self._lengths = lengths = np.diff(u[corners])
        self._slopes = self.beyond_noise(np.diff(z[corners], axis=0)) / lengths
        self.drift = 0.0  # the usual slope
        if len(lengths):
            self.drift = float(np.quantile(self._slopes, CALM, weights=lengths, method="inverted_cdf"))

    def beyond_noise(self, steps: np.ndarray) -> np.ndarray:
        """The lengths of differences between two rows, less what noise adds."""
        return np.sqrt(np.maximum(np.sum(steps**2, axis=1) - 2 * self.noise**2, 0))

    @cached_property
    def stretches(self) -> list[Stretch]:
        corners, slopes, found = self._corners, self._slopes, []
        least = max(SLIGHT, SMALL * self.spread, 2 * CLEAR * self.noise)
        steep = slopes > STEEPER * self.drift
        # A slope that is the wake of a far steeper one, or its approach, is calm by comparison.
        beside = np.pad(slopes, 1)
        steep &= (slopes > np.maximum(beside[2:], beside[:-2]) / 20) | (slopes * self._lengths > least)
        for (run,) in find_objects(label(steep)[0]) if len(steep) else ():
            first, last = corners[[run.start, run.stop]].tolist()
            if self.beyond_noise(self.z[[last]] - self.z[first]) > least + self.drift * (
                self.u[last] - self.u[first]
            ):
                found.append(self._trimmed(first, last, run.stop < len(slopes)))
        return found

    def _trimmed(self, first: int, last: int, over: bool) -> Stretch:
        """Noise puts the corners of the polyline too far out."""
        whole = Stretch(first, last, last, self.z[first], self.z[last], over)
        done, slack = whole.done(self.z[first : last + 1]), TAIL + self.noise / whole.size
        middle = int(np.argmax(done > 0.5))
        last = first + middle + int(np.argmax(done[middle:] > 1 - slack))
        first += int(np.flatnonzero(done[:middle] < slack)[-1])
        since = np.linalg.norm(self.z[-1] - self.z[last]) * (self.u[last] - self.u[first])
        over |= bool(STEEPER * since < whole.size * (self.u[-1] - self.u[last]))
        # Rows further out average the noise away, unless they have drifted.
        near = self.noise / (self.drift + 1e-12)
        before, after = (
            self.z[rows][np.abs(self.u[rows] - self.u[end]) <= near].mean(0)
            for end, rows in (
                (first, slice(max(first - SIDE + 1, 0), first + 1)),
                (last, slice(last, last + SIDE)),
            )
        )
        return Stretch(first, last, whole.first + middle, before, after, over)


def _corners(u: np.ndarray, z: np.ndarray, tolerance: float) -> np.ndarray:
    """Douglas and Peucker's simplification."""
    corners = {0, len(u) - 1} if len(u) else set()
    spans = [(0, len(u) - 1)]
    for first, last in spans:
        if last - first > 1:
            share = (u[first:last, None] - u[first]) / (u[last] - u[first])
            miss = np.linalg.norm(z[first:last] - z[first] - share * (z[last] - z[first]), axis=1)
            if miss.max() > tolerance:
                corners.add(corner := first + int(miss.argmax()))
                spans += [(first, corner), (corner, last)]
    return np.array(sorted(corners), int)
