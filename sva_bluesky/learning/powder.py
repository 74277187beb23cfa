"""Powder patterns as they might be measured, and how a measured one compares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.signal import fftconvolve, peak_widths

from .crystals import Phase

STRETCH = 0.006  # the most that thermal expansion or a calibration is taken to change Q
STRAIN = 0.001  # the usual change of the cell's shape
WIDER = 1.4  # peaks are up to so many times wider or narrower than expected
FINE = 4  # sticks are placed on a grid this much finer


@dataclass(frozen=True)
class Powder:
    phases: Sequence[Phase]
    q: np.ndarray  # evenly spaced, in 1/Å
    width: float  # of the first peaks, at half height

    def ideal(self) -> np.ndarray:
        """Each phase's pattern, with nothing varied."""
        places = [np.linalg.norm(phase.vectors, axis=1) for phase in self.phases]
        sticks = [self._sticks(q, p.intensities / q**2) for p, q in zip(self.phases, places, strict=True)]
        return np.array([self._broadened(row, self.width, 0.3) for row in sticks])

    def draw(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Patterns (count, bins), and the share of each phase in them. Half are mixtures of two."""
        shares = np.zeros((count, len(self.phases)))
        for row in shares:
            second = rng.random() * rng.integers(2)
            row[rng.choice(len(row), 2, replace=False)] = 1 - second, second
        return np.array([self._pattern(row, rng) for row in shares]), shares

    def _pattern(self, shares: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        (stretch, bend), sticks = rng.uniform(-STRETCH, STRETCH, 2), np.zeros(FINE * len(self.q))
        lorentz, thermal = rng.uniform(1, 3), rng.uniform(0, 0.02)
        texture = rng.uniform(0, 0.2) * rng.standard_normal(len(self.q) // 16 + 2)
        for i in np.flatnonzero(shares).tolist():
            phase = self.phases[i]
            q = phase.strained(STRAIN * rng.standard_normal((3, 3)))
            q *= 1 + stretch + bend * (q / self.q[-1]) ** 2  # a wrong detector distance bends the scale
            own = self._sticks(
                q, phase.intensities * q**-lorentz * np.exp(-thermal * q**2 + rng.normal(0, 0.05, len(q)))
            )
            sticks += shares[i] * own / (own.sum() or 1)
        width, tails = self.width * WIDER ** rng.uniform(-1, 1), rng.uniform(0, 0.7)
        along = np.linspace(0, 1, len(self.q))
        y = (1 - along) * self._broadened(sticks, width, tails)
        y += along * self._broadened(sticks, width * rng.uniform(1, 2.5), tails)
        y *= np.exp(np.interp(along, np.linspace(0, 1, len(texture)), texture))
        background = np.interp(along, np.linspace(0, 1, 6), rng.random(6))
        y = np.maximum(y / y.max(), 0) + 10 ** rng.uniform(-3, -1) * background
        return y + 10 ** rng.uniform(-3.5, -1.7) * np.sqrt(y + 0.01) * rng.standard_normal(len(y))

    def _sticks(self, q: np.ndarray, heights: np.ndarray) -> np.ndarray:
        half = (self.q[1] - self.q[0]) / 2
        return np.histogram(q, FINE * len(self.q), (self.q[0] - half, self.q[-1] + half), weights=heights)[0]

    def _broadened(self, sticks: np.ndarray, width: float, tails: float) -> np.ndarray:
        """With a pseudo-Voigt profile, of which `tails` is Lorentzian."""
        half = FINE * width / (self.q[1] - self.q[0]) / 2
        t = np.arange(-int(24 * half), int(24 * half) + 1) / half
        profile = (1 - tails) * 2 ** -(t**2) + tails / (1 + t**2)
        return fftconvolve(sticks, profile / profile.sum(), "same").reshape(-1, FINE).mean(1)


def peak_width(y: np.ndarray, q: np.ndarray) -> float:
    """The width of the tallest peak at half its height. `q` ascends."""
    _, _, left, right = peak_widths(np.r_[y.min(), y, y.min()], [y.argmax() + 1])
    return float(np.ptp(np.interp(np.r_[left, right] - 1, np.arange(len(q)), q)))


def matches(
    y: np.ndarray, q: np.ndarray, ideal: np.ndarray, ideal_q: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Factors by which a pattern's Q may be too large, and how well (to 1) it then matches the best phase."""
    step = 5e-4
    logs = np.arange(np.log(0.2), np.log(300), step)

    def peaks(values: np.ndarray, at: np.ndarray) -> np.ndarray:
        above = np.interp(np.exp(logs), at, np.maximum(values - np.median(values), 0), 0, 0)
        return above / (np.linalg.norm(above) or 1)

    match = np.max([fftconvolve(peaks(y, q), peaks(row, ideal_q)[::-1]) for row in ideal], axis=0)
    return np.exp(step * np.arange(1 - len(logs), len(logs))), match
