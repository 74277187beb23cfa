"""Azimuthal integration: pyFAI's own table of pixel shares, applied as one sparse product."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.sparse import csc_array

from .geometry import Geometry

MOST_BINS = 4000  # unless more are asked for
BLOCKS = 4  # to a side of the chequerboard that splits a frame into two halves
RING_BINS = 31  # what is wider counts as background
AGREEMENT = 0.5  # the correlation between the two halves that shows rings
PLAINLY = 1.5  # times as sharp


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
    detector = integrator.detector
    q, radius = (integrator.center_array(shape, name) for name in (unit, "r_m"))
    bins = bins or int(np.clip(np.ptp(radius) / min(detector.pixel1, detector.pixel2), 10, MOST_BINS))
    extent = float(q.min()), float(q.max())
    engine = integrator.setup_sparse_integrator(shape, bins, detector.mask, extent, unit=unit, algo="CSC")
    acceptance = integrator.solidAngleArray(shape)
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
        """Whether the rings are plainly sharper with the frame upside down. None if it shows no rings."""
        sample = image[valid][:: valid.size // 100_000 + 1]
        image = np.clip(image, *np.quantile(sample, [0.001, 0.999])) * valid  # hot pixels have no say
        own, own_agreement = self._sharpness(image, valid)
        flipped, agreement = self._sharpness(image[::-1], valid[::-1])
        if max(agreement, own_agreement) < AGREEMENT:
            return None
        return agreement >= AGREEMENT and flipped > PLAINLY * own

    def _sharpness(self, image: np.ndarray, valid: np.ndarray) -> tuple[float, float]:
        """The covariance and correlation of two halves' fine detail. Rings are in both; noise is not."""
        rows, columns = (np.arange(n) * BLOCKS // n % 2 == 0 for n in image.shape)
        details, weights = [], []
        for half in (black := rows[:, None] ^ columns, ~black):
            signal, norm = self._sums(image * half), self._sums(self._weights * (valid & half))
            near = (np.convolve(sums, np.ones(RING_BINS))[RING_BINS // 2 :] for sums in (signal, norm))
            details.append(np.nan_to_num(_ratio(signal, norm) - _ratio(*near)[: len(norm)]))
            weights.append(norm)
        (a, b), weight = details, np.minimum(*weights)
        if np.count_nonzero(weight) < RING_BINS:
            return 0.0, 0.0
        covariance = np.average(a * b, weights=weight)
        spread = np.sqrt(np.average(a * a, weights=weight) * np.average(b * b, weights=weight))
        # Rings are at least a few percent of the level. The solid angle alone leaves less.
        return covariance, covariance / max(spread, (0.02 * np.abs(image).mean()) ** 2, 1e-300)


def _ratio(signal: np.ndarray, norm: np.ndarray) -> np.ndarray:
    return np.divide(signal, norm, out=np.full(len(norm), np.nan), where=norm > 0)
