"""One detector's patterns, and the distances between them."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from ...config.reduction import MAX_BINS
from ...errors import UserError
from ..series.blocks import LARGE, frozen_base
from ..series.components import MIN_BINS, Curves
from ..series.motion import blurred
from .denoising import Components, Signal, extract, from_distances, from_encodings
from .distances import Distance, call, feature_rows
from .embedding import Embedding, bridged
from .value import Rows, euclidean_rows

BLUR = 5  # bins: wider would hide a sharp peak's splitting
FIRST = 5  # patterns, which settle the bins that count


@dataclass(frozen=True, eq=False)
class Patterns:
    """One detector's usable numbers, and where they lie among all of a campaign's."""

    curves: Curves
    rows: np.ndarray  # of the measurements
    bins: np.ndarray
    width: int  # bins in all


class Channel:
    """Features and components are kept up to date as patterns arrive."""

    def __init__(self, distance: Distance, abscissa_range: Sequence[float] | None) -> None:
        self._distance, self._range = distance, abscissa_range
        self.rows = np.empty(0, int)  # of the campaign's measurements, ascending
        self.patterns: list[np.ndarray] = []
        self._errors: list[np.ndarray | None] = []
        self.abscissa: np.ndarray | None = None
        self._in_range = self._bins = np.empty(0, int)
        self._features: list[np.ndarray] = []
        self._components = Components()
        self._smoothed = Components()  # of the patterns themselves, kept up to date only when asked for
        self._apart: np.ndarray | None = None  # only for a function of two patterns

    def plus(self, x: np.ndarray, measurements: list[tuple[int, Any, Any, Any]]) -> Self:
        """A copy that also holds these (row, pattern, abscissa, errors). `x` has every row's position."""
        new = copy(self)
        new.rows = np.r_[self.rows, [row for row, *_ in measurements]]
        new.patterns = known = list(self.patterns)
        new._errors = list(self._errors)
        for _, pattern, q, errors in measurements:
            y = _checked(pattern, len(known[0]) if known else None)
            if q is not None:
                q = _checked_abscissa(q, len(y))
                new.abscissa = q if new.abscissa is None else new.abscissa
                y = _regridded(y, q, new.abscissa)
            known.append(y)
            new._errors.append(None if errors is None else _checked_errors(errors, len(y)))
        if len(self.patterns) < FIRST or new.abscissa is not self.abscissa:
            new._in_range, new._bins = new._usable_bins()
        afresh = not np.array_equal(new._bins, self._bins) or new.abscissa is not self.abscissa
        new._features, new._components = (
            ([], Components()) if afresh else (self._features[:], copy(self._components))
        )
        new._smoothed = Components() if afresh else copy(self._smoothed)
        new._describe(x[new.rows])
        return new

    def _usable_bins(self) -> tuple[np.ndarray, np.ndarray]:
        """Those in range; and by ascending abscissa, those of them that most of the first patterns fill."""
        q = np.arange(len(self.patterns[0])) if self.abscissa is None else self.abscissa
        low, high = (-np.inf, np.inf) if self._range is None else self._range
        in_range = np.flatnonzero((q >= low) & (q <= high))
        bins = in_range[np.isfinite(self.patterns[:FIRST]).mean(0)[in_range] >= 0.5]
        if self._range is not None and not len(bins):
            held = (
                "no abscissa was given, so it counts bins" if self.abscissa is None else "the abscissa runs"
            )
            raise UserError(f"abscissa_range {(low, high)} holds no data: {held} {_extent(q)}")
        return in_range, bins[np.argsort(q[bins], kind="stable")]

    def _describe(self, x: np.ndarray) -> None:
        """Work out the features of the patterns that have none yet."""
        distance, features, bins, q = self._distance, self._features, self._bins, self.abscissa
        start, in_range = len(features), self._in_range
        rows = [_filled(i, x, self.patterns, bins) for i in range(start, len(x))]
        if isinstance(distance, Embedding):
            distance.extend(
                features, [bridged(y, bins, in_range) for y in rows], q if q is None else q[in_range]
            )
        elif callable(distance):
            features += rows
            before = np.empty((0, 0)) if self._apart is None else self._apart[:start, :start]
            self._apart = apart = np.pad(before, (0, len(rows)))
            for i in range(start, len(x)):
                apart[i, :i] = apart[:i, i] = [call(distance, features[i], other) for other in features[:i]]
        else:
            feature_rows(distance, x, rows, q if q is None else q[bins], features)
        if self._apart is None:
            self._components.add(features[start:])

    def components(self) -> Components:
        if self._apart is not None:
            return from_distances(self._apart)
        return from_encodings(self._components) if isinstance(self._distance, Embedding) else self._components

    @property
    def has_peaks(self) -> bool:
        return len(self._bins) >= MIN_BINS and (
            isinstance(self._distance, Embedding) or not callable(self._distance)
        )

    def smoothed(self, x: np.ndarray) -> np.ndarray:
        """The components of the patterns without their finest noise, whatever the named distance."""
        if not self.has_peaks:
            return self.components().scores
        fresh = (_filled(i, x, self.patterns, self._bins) for i in range(len(self._smoothed.scores), len(x)))
        self._smoothed.add(blurred(y - y.mean(), min(len(y) // 100, BLUR)) for y in fresh)
        return self._smoothed.scores

    def holds(self, rows: np.ndarray) -> np.ndarray:
        """Which of this channel's patterns belong to these rows of the campaign's measurements."""
        return np.flatnonzero(np.isin(self.rows, rows, kind="table"))

    def lines_up_with(self, other: Self) -> bool:
        q, its = self.abscissa, other.abscissa
        return len(self.patterns[0]) == len(other.patterns[0]) and (
            q is None or its is None or np.allclose(q, its)
        )

    def signal(self, x: np.ndarray, own: np.ndarray) -> Signal:
        signal = extract(x[self.rows], self.components, own)
        return replace(signal, rows=self.rows[signal.rows], detectors=(partial(self._curves, x),))

    def _curves(self, x: np.ndarray, rows: np.ndarray) -> Curves:
        """The patterns themselves, for a named or trained distance. A user's own gives coordinates."""
        own = np.searchsorted(self.rows, rows)
        if callable(self._distance) and getattr(self._distance, "selects", True):
            return Curves(self.components().scores[own], None)
        return self._measured(x, own, np.float32 if len(own) * len(self._bins) > LARGE else float)

    def usable(self, x: np.ndarray) -> Patterns:
        curves = self._measured(x, np.arange(len(self.rows)))
        return Patterns(curves, self.rows, self._bins, len(self.patterns[0]))

    def _measured(self, x: np.ndarray, own: np.ndarray, kind: type = float) -> Curves:
        bins, x = self._bins, x[self.rows]
        row, variance = np.dtype((kind, (len(bins),))), None
        y = np.fromiter((_filled(i, x, self.patterns, bins) for i in own), row, len(own))
        if len(stated := [errors for i in own if (errors := self._errors[i]) is not None]) == len(own):
            variance = np.fromiter(
                (np.nan_to_num(each[bins], posinf=0) ** 2 for each in stated), row, len(own)
            )
        q = bins.astype(float) if self.abscissa is None else self.abscissa[bins]
        return Curves(y, q if len(bins) >= MIN_BINS else None, variance)

    def distances(self) -> Rows:
        return euclidean_rows(self._features) if self._apart is None else self._apart.__getitem__


def _extent(q: np.ndarray) -> str:
    return f"from {q.min():g} to {q.max():g}"


def as_numbers(values: Any, what: str) -> np.ndarray:
    try:
        array = np.asarray(values)
        # What is too large is left uncopied, to be refused.
        is_kept = array.size > MAX_BINS or frozen_base(array) is not None
        return array if is_kept else array.astype(float)
    except (TypeError, ValueError) as error:
        raise UserError(f"{what} must be an array of numbers ({error})") from error


def _checked(pattern: Any, bins: int | None) -> np.ndarray:
    y = np.atleast_1d(as_numbers(pattern, "a pattern").squeeze())
    if y.ndim != 1 or not 0 < len(y) <= MAX_BINS:
        raise UserError(f"a pattern must be 1D, with 1 to {MAX_BINS} bins, not of shape {y.shape}")
    if bins is not None and len(y) != bins:
        raise UserError(f"this pattern has {len(y)} bins, but the earlier ones have {bins}")
    if np.isinf(y).any():
        y = np.where(np.isinf(y), np.nan, y)
    if np.isnan(y).all():
        raise UserError("the pattern has no finite value")
    if len(y) > 1 and not np.nan_to_num(y).any():
        raise UserError("the pattern is all zero")
    return y


def _checked_abscissa(abscissa: Any, bins: int) -> np.ndarray:
    q = as_numbers(abscissa, "an abscissa").ravel()
    if len(q) != bins:
        raise UserError(f"the abscissa has {len(q)} values, but the pattern has {bins} bins")
    if not np.isfinite(q).all() or not ((np.diff(q) > 0).all() or (np.diff(q) < 0).all()):
        raise UserError("the abscissa must be finite, and rise or fall throughout")
    return q


def _checked_errors(errors: Any, bins: int) -> np.ndarray:
    sigma = as_numbers(errors, "the errors").ravel()
    if len(sigma) != bins:
        raise UserError(f"there are {len(sigma)} errors, but the pattern has {bins} bins")
    if (sigma < 0).any():
        raise UserError("the errors are standard deviations, so none can be negative")
    return sigma


def _regridded(y: np.ndarray, q: np.ndarray, onto: np.ndarray) -> np.ndarray:
    """A pattern on the campaign's first abscissa, from which a new calibration may differ a little."""
    if np.array_equal(q, onto):
        return y
    if max(abs(q.min() - onto.min()), abs(q.max() - onto.max())) > 0.1 * np.ptp(onto):
        raise UserError(f"this abscissa runs {_extent(q)}, the earlier ones {_extent(onto)}")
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
