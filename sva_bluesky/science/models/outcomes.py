"""The numbers that an optimising campaign keeps of each measurement, and the models of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...config.axis import RESERVED, validated
from ...config.base import Number
from ...config.objectives import FEATURES, VALUE, Maximise, Objective
from ...errors import UserError
from ..signal.channel import as_numbers
from ..signal.observations import Observations
from ..space.search_space import Space

if TYPE_CHECKING:
    from .outcome_models import OutcomeModels
Feature = Callable[[np.ndarray, np.ndarray], float]  # of (abscissa, pattern)
MIN_BINS = 7
REACH = 2.5  # widths either side of the peak that are fitted


def outcome_names(space: Space, objectives: Sequence[Objective]) -> tuple[list[str], tuple[str, ...]]:
    """All that the objectives and the constraints name, and those of them that must be scalar readings."""
    names = [objective.name for objective in objectives]
    if taken := [name for name in names if name in (*space.names, *RESERVED)]:
        raise UserError(f"an objective needs an outcome, and {taken[0]!r} cannot name one")
    for rule in space.on_outcomes:
        for name in (name for name in rule.names if name not in (*space.names, *names)):
            # A misspelt axis would otherwise pass for an outcome, and its limit would not be kept.
            if not objectives or name.casefold() in map(str.casefold, space.names):
                hint = "" if objectives else ". A constraint on an outcome needs objectives"
                raise UserError(f"{rule.text!r}: no axis is named {name!r}, only {space.names}{hint}")
            names.append(name)
        if rule.is_equality:
            raise UserError(f"{rule.text!r}: an outcome is never exact, so give a range or a Target")
    derived = {VALUE, *FEATURES, *(objective.name for objective in objectives if objective.feature)}
    return names, tuple(name for name in names if name not in derived)


class Outcomes:
    """An outcome is read by name from a measurement. Failing that, it is a feature or the value."""

    def __init__(self, space: Space, observations: Observations, objectives: Sequence[Objective]) -> None:
        self.space, self.observations, self.objectives = space, observations, objectives
        self.constraints = space.on_outcomes
        self._named = {objective.name: objective for objective in objectives}
        self.names, self.readings = outcome_names(space, objectives)
        self._table = np.empty((0, len(self.names)))
        self._models: OutcomeModels | None = None

    def _feature(self, name: str) -> str | Feature | None:
        own = self._named[name].feature if name in self._named else None
        return own or (name if name in FEATURES else None)

    def read(self, point: Mapping[str, Any]) -> list[float]:
        """A measurement's outcomes, with NaN for the value, which changes with every measurement."""
        return [self._read(point, name) for name in self.names]

    def _read(self, point: Mapping[str, Any], name: str) -> float:
        if name in point:
            return float(validated(name, Number, point[name]))
        if name in self.readings or "pattern" not in point:
            pattern = "" if name in self.readings else ' and a "pattern" to take it from'
            raise UserError(f"a measurement lacks the outcome {name!r}{pattern}: it has only {list(point)}")
        if not (feature := self._feature(name)):
            return np.nan
        y, q = (_first(point.get(key)) for key in ("pattern", "abscissa"))
        y, q = as_numbers(y, "a pattern").ravel(), self.observations.abscissa if q is None else q
        q = np.arange(len(y), dtype=float) if q is None else as_numbers(q, "an abscissa").ravel()
        if len(q) != len(y):
            raise UserError(f"the abscissa has {len(q)} values, but the pattern has {len(y)} bins")
        within = self._named[name].within if name in self._named else None
        return float(validated(name, Number, _measure_feature(feature, q, y, within)))

    def add(self, rows: Sequence[Sequence[float]]) -> None:
        self._table, self._models = np.vstack([self._table, rows]), None

    def measured(self) -> dict[str, np.ndarray]:
        columns = zip(self.names, self._table.T, strict=True)
        return {
            name: self.observations.values() if np.isnan(column).any() else column.copy()
            for name, column in columns
        }

    def mapping_share(self) -> float:
        """The weight of the Scientific Value Function among the objectives; 0 if it is not one of them."""
        aim = self._named.get(VALUE)
        if not isinstance(aim, Maximise) or not np.isnan(self._table[:, self.names.index(VALUE)]).any():
            return 0.0
        return (aim.weight or 1) / sum(objective.weight or 1 for objective in self.objectives)

    def models(self) -> "OutcomeModels":
        """The models. They depend on the data alone, so asking for them changes no suggestion."""
        from .outcome_models import OutcomeModels

        if self._models is None:
            space, x, measured = self.space, self.observations.x, self.measured()
            values = dict(zip(space.names, space.from_unit(x).T, strict=True)) | measured
            margins = [rule.margin(values) for rule in self.constraints]
            self._models = OutcomeModels(
                space, x, measured, self.objectives, margins, bool(self.mapping_share())
            )
        return self._models


def _first(value: Any) -> Any:
    """Of several detectors, features are taken from the first."""
    return next(iter(value.values()), None) if isinstance(value, Mapping) else value


def _measure_feature(
    feature: str | Feature, q: np.ndarray, y: np.ndarray, within: Sequence[float] | None
) -> float:
    low, high = within or (-np.inf, np.inf)
    bins = np.flatnonzero(np.isfinite(y) & (q >= low) & (q <= high))
    bins = bins[np.argsort(q[bins])]
    if len(bins) < (1 if callable(feature) else MIN_BINS):
        where = f" from {low:g} to {high:g}; it runs from {q.min():g} to {q.max():g}" if within else ""
        raise UserError(f"the pattern has too few bins for a feature{where}")
    if callable(feature):
        return feature(q[bins], y[bins])
    return _peak(q[bins], y[bins])[FEATURES.index(feature)]


def _peak(q: np.ndarray, y: np.ndarray) -> tuple[float, float, float]:
    """Centre, height above the background and full width at half maximum, of a fitted pseudo-Voigt."""
    from scipy.ndimage import median_filter  # slow imports
    from scipy.optimize import least_squares
    from scipy.signal import find_peaks

    calm = median_filter(y, 3, mode="mirror")  # one hot bin is no peak
    tops, found = find_peaks(np.pad(calm, 1, constant_values=np.median(calm)), prominence=0, width=0)
    if not len(tops):
        return float(q[y.argmax()]), 0.0, float(np.ptp(q))
    tallest = found["prominences"].argmax()
    left, right = np.interp(
        [found[side][tallest] - 1 for side in ("left_ips", "right_ips")], range(len(q)), q
    )
    middle, width, height = (left + right) / 2, right - left, found["prominences"][tallest]
    t = (q - middle) / width
    near = np.abs(t) <= max(REACH, np.sort(np.abs(t))[MIN_BINS - 1])
    t, z = t[near], (y[near] - calm[tops[tallest] - 1]) / height + 1

    def miss(guess: np.ndarray) -> np.ndarray:
        centre, tall, wide, lorentzian, level, slope = guess
        square = (2 * (t - centre) / wide) ** 2
        return tall * (lorentzian / (1 + square) + (1 - lorentzian) * 2**-square) + level + slope * t - z

    bounds = [-1, 0, 0.2, 0, -np.inf, -np.inf], [1, 5, 5, 1, np.inf, np.inf]
    centre, tall, wide = least_squares(miss, [0, 1, 1, 0.3, 0, 0], bounds=bounds).x[:3]
    return float(middle + centre * width), float(tall * height), float(wide * width)
