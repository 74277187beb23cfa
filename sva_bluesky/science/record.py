"""The measurements of a campaign, and the distances between their patterns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from .axes import check_choice, check_number
from .components import Components, from_distances
from .distances import DISTANCES, Metric, call, feature_rows
from .value import euclidean_rows, weighted_sum

MAX_POINTS = 20_000
MAX_BINS = 100_000


class Record:
    """Positions are on the unit cube. Features and components are kept up to date as patterns arrive."""

    def __init__(self, dim: int, distance: str | Metric, abscissa_range: Sequence[float] | None) -> None:
        if not callable(distance):
            check_choice("distance, unless it is a function,", distance, DISTANCES)
        if abscissa_range is not None:
            if np.shape(abscissa_range) != (2,):
                raise ValueError(f"abscissa_range must be (low, high), not {abscissa_range!r}")
            check_number("abscissa_range's high end", abscissa_range[1], above=abscissa_range[0])
        self.distance, self.range = distance, abscissa_range
        self.x = np.empty((0, dim))
        self.patterns: list[np.ndarray] = []
        self.abscissa: np.ndarray | None = None
        self._bins = np.empty(0, int)
        self._features: list[np.ndarray] = []
        self._components = Components()
        self._apart = np.empty((0, 0))  # only for a distance given as a function

    def __len__(self) -> int:
        return len(self.x)

    def add(self, x: np.ndarray, patterns: list[Any], abscissae: list[Any]) -> None:
        """Take all of the measurements or, if one is bad, none."""
        if len(self) + len(x) > MAX_POINTS:
            raise ValueError(f"a campaign holds at most {MAX_POINTS} measurements")
        known, abscissa = list(self.patterns), self.abscissa
        for pattern, q in zip(patterns, abscissae, strict=True):
            y = _checked(pattern, len(known[0]) if known else None)
            if q is not None:
                q = _checked_abscissa(q, len(y))
                abscissa = q if abscissa is None else abscissa
                y = _regridded(y, q, abscissa)
            known.append(y)
        x = np.vstack([self.x, x])
        bins = self._usable_bins(known, abscissa)
        afresh = not np.array_equal(bins, self._bins) or abscissa is not self.abscissa
        start, features = (0, []) if afresh else (len(self), list(self._features))
        rows = [_filled(i, x, known, bins) for i in range(start, len(x))]
        if callable(self.distance):
            features += rows
            apart = np.pad(self._apart[:start, :start], (0, len(rows)))
            for i in range(start, len(x)):
                apart[i, :i] = apart[:i, i] = [
                    call(self.distance, features[i], other) for other in features[:i]
                ]
            self._apart = apart
        else:
            q = None if abscissa is None else abscissa[bins]
            feature_rows(self.distance, x, rows, q, features)
            self._components = Components() if afresh else self._components
            self._components.add(features[start:])
        self.x, self.patterns, self.abscissa, self._bins, self._features = x, known, abscissa, bins, features

    def _usable_bins(self, patterns: list[np.ndarray], abscissa: np.ndarray | None) -> np.ndarray:
        """Those in range that most of the first patterns fill, in ascending order of the abscissa."""
        q = np.arange(len(patterns[0])) if abscissa is None else abscissa
        usable = np.isfinite(patterns[:5]).mean(0) >= 0.5
        if self.range is not None:
            usable &= (q >= self.range[0]) & (q <= self.range[1])
            if not usable.any():
                held = "no abscissa was given, so it counts bins" if abscissa is None else "the abscissa runs"
                raise ValueError(f"abscissa_range {tuple(self.range)} holds no data: {held} {_extent(q)}")
        bins = np.flatnonzero(usable)
        return bins[np.argsort(q[bins], kind="stable")]

    def components(self) -> Components:
        return from_distances(self._apart) if callable(self.distance) else self._components

    def value(self) -> np.ndarray:
        if not len(self):
            return np.zeros(0)
        g = self._apart.__getitem__ if callable(self.distance) else euclidean_rows(np.array(self._features))
        return weighted_sum(g, lambda rows: cdist(self.x[rows], self.x), len(self), "neighbour")


def _extent(q: np.ndarray) -> str:
    return f"from {q.min():g} to {q.max():g}"


def _checked(pattern: Any, bins: int | None) -> np.ndarray:
    try:
        y = np.atleast_1d(np.array(pattern, dtype=float).squeeze())
    except (TypeError, ValueError) as error:
        raise ValueError(f"a pattern must be an array of numbers ({error})") from error
    if y.ndim != 1 or not 0 < len(y) <= MAX_BINS:
        raise ValueError(f"a pattern must be 1D, with 1 to {MAX_BINS} bins, not of shape {y.shape}")
    if bins is not None and len(y) != bins:
        raise ValueError(f"this pattern has {len(y)} bins, but the earlier ones have {bins}")
    y[~np.isfinite(y)] = np.nan
    if np.isnan(y).all():
        raise ValueError("the pattern has no finite value")
    if len(y) > 1 and not np.nan_to_num(y).any():
        raise ValueError("the pattern is all zero")
    return y


def _checked_abscissa(abscissa: Any, bins: int) -> np.ndarray:
    q = np.array(abscissa, dtype=float).ravel()
    if len(q) != bins:
        raise ValueError(f"the abscissa has {len(q)} values, but the pattern has {bins} bins")
    if not np.isfinite(q).all() or not ((np.diff(q) > 0).all() or (np.diff(q) < 0).all()):
        raise ValueError("the abscissa must be finite, and rise or fall throughout")
    return q


def _regridded(y: np.ndarray, q: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """A pattern on the campaign's first abscissa, from which a new calibration may differ a little."""
    if np.array_equal(q, onto):
        return y
    if max(abs(q.min() - onto.min()), abs(q.max() - onto.max())) > 0.1 * np.ptp(onto):
        raise ValueError(f"this abscissa runs {_extent(q)}, the earlier ones {_extent(onto)}")
    order = np.argsort(q)
    return np.interp(onto, q[order], y[order])


def _filled(i: int, x: np.ndarray, patterns: list[np.ndarray], bins: np.ndarray) -> np.ndarray:
    """Pattern i on the usable bins. Its empty ones copy the nearest measurement's, so they show no change."""
    y = patterns[i]
    if len(bins) == len(y) and bins[0] == 0 and not np.isnan(y).any():
        return y
    y = y[bins]
    if np.isnan(y).any():
        for j in np.argsort(np.linalg.norm(x - x[i], axis=1), kind="stable"):
            y = np.where(np.isnan(y), patterns[j][bins], y)
            if not np.isnan(y).any():
                break
    return y
