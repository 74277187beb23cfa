"""The numbers that an optimising campaign keeps of each measurement, and the models of them."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ...config.axis import RESERVED, validated
from ...config.base import Number
from ...config.objectives import FEATURES, VALUE, Maximise, Objective
from ...errors import UserError
from ..signal.observations import Observations
from ..space.search_space import Space
from . import features

if TYPE_CHECKING:
    from .outcome_models import OutcomeModels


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

    def __init__(
        self,
        space: Space,
        record: Observations,
        objectives: Sequence[Objective],
        values: Callable[[], np.ndarray],
    ) -> None:
        self.space, self.record, self.objectives, self.values = space, record, objectives, values
        self.constraints = space.on_outcomes
        self._named = {objective.name: objective for objective in objectives}
        self.names, self.readings = outcome_names(space, objectives)
        self._table = np.empty((0, len(self.names)))
        self._belief: OutcomeModels | None = None

    def _feature(self, name: str) -> str | features.Feature | None:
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
        y, q = np.asarray(y, dtype=float).ravel(), self.record.abscissa if q is None else q
        q = np.arange(len(y), dtype=float) if q is None else np.asarray(q, dtype=float).ravel()
        if len(q) != len(y):
            raise UserError(f"the abscissa has {len(q)} values, but the pattern has {len(y)} bins")
        within = self._named[name].within if name in self._named else None
        return float(validated(name, Number, features.measure(feature, q, y, within)))

    def add(self, rows: Sequence[Sequence[float]]) -> None:
        self._table, self._belief = np.vstack([self._table, rows]), None

    def measured(self) -> dict[str, np.ndarray]:
        columns = zip(self.names, self._table.T, strict=True)
        return {name: self.values() if np.isnan(column).any() else column.copy() for name, column in columns}

    def mapping_share(self) -> float:
        """The weight of the Scientific Value Function among the objectives; 0 if it is not one of them."""
        aim = self._named.get(VALUE)
        if not isinstance(aim, Maximise) or not np.isnan(self._table[:, self.names.index(VALUE)]).any():
            return 0.0
        return (aim.weight or 1) / sum(objective.weight or 1 for objective in self.objectives)

    def belief(self) -> "OutcomeModels":
        """The models. They depend on the data alone, so asking for them changes no suggestion."""
        from .outcome_models import OutcomeModels

        if self._belief is None:
            space, x, measured = self.space, self.record.x, self.measured()
            values = dict(zip(space.names, (space.low + x * space.span).T, strict=True)) | measured
            margins = [rule.margin(values) for rule in self.constraints]
            self._belief = OutcomeModels(
                space, x, measured, self.objectives, margins, bool(self.mapping_share())
            )
        return self._belief


def _first(value: Any) -> Any:
    """Of several detectors, features are taken from the first."""
    return next(iter(value.values()), None) if isinstance(value, Mapping) else value
