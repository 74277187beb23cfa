"""An optimisation's answers, as plain arrays for tables and pictures."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...config.axis import Axis
from ...config.objectives import Objective

if TYPE_CHECKING:
    from ..models.outcome_models import OutcomeModels

MAX_CUTS = 4
TICKS = 81


@dataclass(frozen=True)
class Cut:
    """The model of the first objective along one axis, through the best point."""

    axis: Axis
    x: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    acquisition: np.ndarray  # as a share of its highest on any cut; NaN where no point may go


@dataclass(frozen=True)
class Optimum:
    """Arrays have a value for each measurement. `mean` and `sd` are the model's, by outcome."""

    objectives: Sequence[Objective]
    is_pareto: bool
    rows: np.ndarray  # of the best measurement or the Pareto set; none while none is feasible
    positions: list[dict[str, Any]]  # of those rows
    measured: dict[str, np.ndarray]
    mean: dict[str, np.ndarray]
    sd: dict[str, np.ndarray]
    feasible: np.ndarray
    leaders: dict[str, np.ndarray]  # by objective: the best row up to each measurement, or -1
    cuts: list[Cut]

    @classmethod
    def of(
        cls, models: "OutcomeModels", x: np.ndarray, acquisition: Callable[[np.ndarray], np.ndarray] | None
    ) -> "Optimum":
        places = models.places[models.best]
        x = np.where(places == models.x[models.best], x[models.best], models.space.to_user(places))
        merits = models.utilities if models.is_pareto else [models.merit] * len(models.objectives)
        leaders = {
            o.name: _leaders(m, models.feasible) for o, m in zip(models.objectives, merits, strict=True)
        }
        return cls(
            models.objectives,
            models.is_pareto,
            models.best,
            [models.space.named(row) for row in x],
            dict(models.measured),
            models.mean,
            models.sd,
            models.feasible,
            leaders,
            _cuts(models, acquisition) if acquisition and len(models.best) else [],
        )

    def points(self, ids: Sequence[Hashable | None]) -> list[tuple[Any, dict[str, Any], dict[str, float]]]:
        """In bluesky-adaptive's form. A measurement without an id goes by its row."""
        return [
            (row if ids[row] is None else ids[row], position, self.outcomes(row))
            for row, position in zip(self.rows.tolist(), self.positions, strict=True)
        ]

    def outcomes(self, row: int) -> dict[str, float]:
        means = {name: float(mean[row]) for name, mean in self.mean.items()}
        return means | {f"{name}_sd": float(sd[row]) for name, sd in self.sd.items()}


def _leaders(merit: np.ndarray, feasible: np.ndarray) -> np.ndarray:
    merit = np.where(feasible, merit, -np.inf)
    leads = merit > np.r_[-np.inf, np.maximum.accumulate(merit)[:-1]]
    return np.maximum.accumulate(np.where(leads, np.arange(len(merit)), -1))


def _cuts(models: "OutcomeModels", acquisition: Callable[[np.ndarray], np.ndarray]) -> list[Cut]:
    space, parts = models.space, []
    for i, axis in enumerate(space.axes[:MAX_CUTS]):
        points = np.tile(models.places[models.best[0]], (TICKS, 1))
        points[:, i] = np.linspace(0, 1, TICKS)
        points = np.unique(points if space.pool is not None else space.snap(points), axis=0)
        merit = np.where(space.inside(points), acquisition(points), np.nan)
        mean, sd = models.predict(points, models.objectives[0].name)
        parts.append((axis, axis.low + points[:, i] * axis.span, mean, sd, merit))
    top = max(np.nanmax(part[-1], initial=-1e300) for part in parts)
    return [Cut(*part[:-1], np.exp(part[-1] - top)) for part in parts]
