"""Azimuthal integration: pyFAI's own table of pixel shares, applied as one sparse product."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.ndimage import convolve1d
from scipy.sparse import csc_array

from .geometry import Geometry

MAX_DEFAULT_BINS = 4000
BLOCKS = 4  # to a side of the chequerboard that splits a frame into two halves
RING_BINS = 31  # what is wider counts as background
AGREEMENT = 0.5  # the correlation between the two halves that shows rings
FAINTEST = 0.005  # of the mean counts: weaker detail is no ring
SHARPER = 1.5  # times, for narrow rings to fit plainly better
NARROW = 0.05  # the least share of fine detail in a pattern of narrow rings
ROUNDER = 5  # times less variance along the rings, for broad ones to fit plainly better


class Fit(NamedTuple):
    sharpness: float  # the covariance of the two halves' fine detail
    agreement: float  # their correlation
    explained: float  # how much of the pixels' variance depends on Q alone


@dataclass(frozen=True)
class Table:
    q: np.ndarray
    shares: csc_array  # bins x pixels
    acceptance: np.ndarray  # solid angle and polarisation, by pixel


@lru_cache(maxsize=2)  # 90 MB each for 2048 x 2048
def table(geometry: Geometry, shape: tuple[int, ...], bins: int | None, polarization: float | None) -> Table:
    """About one bin to a pixel, over the whole detector, so that no mask can change the bins."""
    from pyFAI.units import to_unit

    integrator, unit = geometry.integrator(shape), to_unit("q_A^-1")
    # This comes first: with parallax, building the table leaves wrong angles of incidence in pyFAI's cache.
    acceptance, detector = integrator.solidAngleArray(shape), integrator.detector
    q, radius = (integrator.center_array(shape, name) for name in (unit, "r_m"))
    bins = bins or int(np.clip(np.ptp(radius) / min(detector.pixel1, detector.pixel2), 10, MAX_DEFAULT_BINS))
    extent = float(q.min()), float(q.max())
    engine = integrator.setup_sparse_integrator(shape, bins, detector.mask, extent, unit=unit, algo="CSC")
    if polarization is not None:
        acceptance = acceptance * integrator.polarization(shape, polarization)
    shares = csc_array(tuple(map(np.asarray, engine.lut)), shape=(bins, q.size))
    return Table(np.array(engine.bin_centers) * unit.scale, shares, acceptance.astype(np.float32))


class Rings:
    """Integrates images that are 0 wherever they are not valid. A bin without pixels is NaN."""

    def __init__(self, table: Table, flat: np.ndarray | None) -> None:
        self.q, self._shares = table.q, table.shares
        self._weights = table.acceptance if flat is None else table.acceptance * np.nan_to_num(flat)
        self._valid = self._norm = np.zeros(0)

    def integrate(self, image: np.ndarray, valid: np.ndarray) -> np.ndarray:
        if not np.array_equal(valid, self._valid):  # gaps and masks seldom change
            self._valid, self._norm = valid, self._sums(self._weights * valid)
        return _ratio(self._sums(image), self._norm)

    def _sums(self, image: np.ndarray) -> np.ndarray:
        return (self._shares @ np.ravel(image).astype(np.float32, copy=False)).astype(float)

    def fits_flipped(self, image: np.ndarray, valid: np.ndarray) -> bool | None:
        """Whether the rings fit plainly better with the frame upside down. None if it shows no rings."""
        sample = image[valid][:: valid.size // 100_000 + 1]
        image = np.clip(image, *np.quantile(sample, [0.001, 0.999])) * valid  # hot pixels have no say
        own, flipped = self._fit(image, valid), self._fit(image[::-1], valid[::-1])
        if max(own.agreement, flipped.agreement) < AGREEMENT:
            return None
        if flipped.agreement < AGREEMENT or flipped.explained <= own.explained:
            return False
        variance = image[valid].var()
        sharper = flipped.sharpness > max(SHARPER * own.sharpness, NARROW * flipped.explained)
        return bool(sharper or variance - own.explained > ROUNDER * (variance - flipped.explained))

    def _fit(self, image: np.ndarray, valid: np.ndarray) -> Fit:
        """Rings are in both colours of a chequerboard. Noise and single spots are not."""
        rows, columns = (np.arange(n) * BLOCKS // n % 2 == 0 for n in image.shape)
        halves = [rows[:, None] == columns, rows[:, None] != columns]
        signal = np.array([self._sums(image * half) for half in halves])
        pixels = np.array([self._sums(valid & half) for half in halves])
        if np.count_nonzero(weight := pixels.min(0)) < RING_BINS:
            return Fit(0, 0, 0)
        level = signal.sum() / pixels.sum()
        means = np.nan_to_num(_ratio(signal.sum(0), pixels.sum(0)))
        explained = np.average((means - level) ** 2, weights=pixels.sum(0))
        background = _ratio(*(convolve1d(sums, np.ones(RING_BINS)) for sums in (signal, pixels)))
        detail = np.nan_to_num(_ratio(signal, pixels) - background)
        (a, both), (_, b) = (detail * weight) @ detail.T / weight.sum()
        return Fit(both, both / max(np.sqrt(a * b), (FAINTEST * level) ** 2, 1e-300), explained)


def _ratio(signal: np.ndarray, norm: np.ndarray) -> np.ndarray:
    return np.divide(signal, norm, out=np.full(norm.shape, np.nan), where=norm > 0)
