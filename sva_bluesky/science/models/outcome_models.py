"""What the models make of the measurements: which are feasible, which are best, and where to try next."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from ...config.functions import Acquisition
from ...config.objectives import VALUE, Objective, Target
from ..space.search_space import Space, sobol, thinned
from . import bayes

MAX_COUNT = 200  # measurements behind a model
RIVALS = 16  # measurements that may be the best, for noisy EI
MAX_PENDING = 24
SURE = (0.9, 0.5)  # how likely the best point is to meet the constraints on outcomes; the first if any is
NODES = ndtri((np.arange(33) + 0.5) / 33)[:, None]


class OutcomeModels:
    """`margins` holds, for each constraint on outcomes, by how much each measurement met it.

    If the campaign `maps`, the value is an objective, and other turns see to it.
    """

    def __init__(
        self,
        space: Space,
        x: np.ndarray,
        measured: Mapping[str, np.ndarray],
        objectives: Sequence[Objective],
        margins: Sequence[np.ndarray],
        maps: bool,
    ) -> None:
        self.space, self.x, self.measured, self.objectives = space, x, measured, objectives
        self._rows = np.arange(len(x))
        if len(x) > MAX_COUNT:  # half are the best readings, and half an even share of the rest
            ranks = [
                np.argsort(-o.utility(measured[o.name]))[: MAX_COUNT // 2 // len(objectives)]
                for o in objectives
            ]
            self._rows = np.unique(np.concatenate([*ranks, thinned(len(x), MAX_COUNT // 2)]))
        extremes = (o for o in objectives if not isinstance(o, Target))
        worst = {o.name: min(measured[o.name], key=o.utility) for o in extremes}
        self._models = {name: self._fit(y, worst.get(name)) for name, y in measured.items()}
        self._margins = [self._fit(np.nan_to_num(m, neginf=-_size(m), posinf=_size(m))) for m in margins]
        bands = {name: self.predict(x, name) for name in measured}
        self.mean, self.sd = ({name: band[part] for name, band in bands.items()} for part in (0, 1))
        self.weights = np.array([o.weight or 1.0 for o in objectives])
        self._sought = np.array([not (maps and o.name == VALUE) for o in objectives])
        self.is_pareto = len(objectives) > 1 and objectives[0].weight is None

    def _inputs(self, points: np.ndarray) -> np.ndarray:
        """Centred, with a column for each choice, so that no two choices are nearer than any others."""
        columns = []
        for axis, along in zip(self.space.axes, points.T[..., None], strict=True):
            chosen = np.round(along * axis.span) == np.arange(len(axis.choices or ()))
            columns.append(chosen / np.sqrt(2) if axis.choices else along - 0.5)
        return np.hstack(columns)

    def _fit(self, y: np.ndarray, worst: float | None = None) -> bayes.Model:
        return bayes.Model(self._inputs(self.x[self._rows]), y[self._rows], worst)

    def predict(self, points: np.ndarray, name: str) -> np.ndarray:
        return self._models[name].predict(self._inputs(points))

    def chance(self, points: np.ndarray) -> np.ndarray:
        """That each point meets every constraint on outcomes."""
        each = (ndtr(np.divide(*model.predict(self._inputs(points)))) for model in self._margins)
        return reduce(np.multiply, each, np.ones(len(points)))

    @cached_property
    def places(self) -> np.ndarray:
        """The measured points, moved back inside where a readback lies just over a limit; NaN if far over."""
        return self.space.excused(self.x)

    @cached_property
    def feasible(self) -> np.ndarray:
        chance = self.chance(self.x) * np.isfinite(self.places[:, 0])
        return chance >= next((sure for sure in SURE if chance.max() >= sure), 1)

    @cached_property
    def utilities(self) -> np.ndarray:
        """(objectives, n), as expected: a point that is on target but uncertain counts as a miss."""
        return np.array(
            [o.utility(self.mean[o.name] + NODES * self.sd[o.name]).mean(0) for o in self.objectives]
        )

    @cached_property
    def _ranges(self) -> np.ndarray:
        spreads = [self._models[o.name].spread for o in self.objectives]
        return np.maximum(np.ptp(self.utilities, axis=1), 1e-3 * np.array(spreads))

    @cached_property
    def merit(self) -> np.ndarray:
        """The weighted sum of the objectives, each scaled to its range over the measurements."""
        return (self.weights / self._ranges) @ self.utilities

    @cached_property
    def best(self) -> np.ndarray:
        """The row of the best measurement, or those of the Pareto set; none while none is feasible."""
        rows = np.flatnonzero(self.feasible)
        if not self.is_pareto or not len(rows):
            return rows[np.argsort(-self.merit[rows], kind="stable")[:1]]
        rows = rows[bayes.undominated(self.utilities.T[rows])]
        # A gain that may be noise is no reason to accept a clear loss in another objective.
        sd = np.array([self.sd[o.name] for o in self.objectives])
        for row in rows[np.argsort(self.merit[rows], kind="stable")]:
            lead = (self.utilities[:, rows] - self.utilities[:, [row]]) / np.hypot(sd[:, rows], sd[:, [row]])
            if ((lead.min(0) > -1) & (lead.max(0) > 2)).any():
                rows = rows[rows != row]
        return rows[np.argsort(-self.utilities[0, rows], kind="stable")]

    def _score(self, turn: int) -> Callable[[Sequence[Any]], Any]:
        """Joins the outcomes. For a Pareto set it is ParEGO's Chebyshev sum, with new weights every turn."""
        top, scales = self.utilities.max(1), self.weights / self.weights.sum() / self._ranges
        if self.is_pareto:
            front = self.utilities[:, self.best] if len(self.best) else self.utilities
            shares = np.diff(np.sort(sobol(len(top) - 1, turn + 2, 0)[turn]), prepend=0, append=1)
            shares = (shares + 1e-3) * self._sought
            extent = np.maximum(np.ptp(front, axis=1), 0.2 * self._ranges)
            top, scales = front.max(1) + 0.5 * extent, shares / extent  # aiming beyond it stretches the front

        def score(outcomes: Sequence[Any]) -> Any:
            parts = [
                (o.utility(y) - float(level)) * float(scale)
                for o, y, level, scale in zip(self.objectives, outcomes, top, scales, strict=True)
                if scale
            ]
            worst = reduce(lambda a, b: (a + b - abs(a - b)) / 2, parts)  # a minimum, of arrays or tensors
            return worst + 0.05 * sum(parts) if self.is_pareto else sum(parts)

        return score

    def acquisition(
        self, name: str | Acquisition, pending: np.ndarray, turn: int
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The log of what measuring at each point promises, beside the points that are pending."""
        score, names = self._score(turn), [o.name for o in self.objectives]
        draws = np.random.default_rng(0).standard_normal((len(names), 64, 1))
        outcomes = [self.mean[n] + np.vstack([z, -z]) * self.sd[n] for n, z in zip(names, draws, strict=True)]
        scores = score(outcomes).mean(0)
        best = scores[self.feasible].max(initial=scores.min() - 0.1)
        # Among many points near a target, one is bound to be on it. Noisy EI would be content with that.
        rivals = None
        if not any(isinstance(o, Target) for o in self.objectives) and self.feasible.any():
            hopes = (scores + 2 * score(outcomes).std(0))[self.feasible]
            rivals = self._inputs(self.x[self.feasible][np.argsort(-hopes, kind="stable")[:RIVALS]])
        models, pending = [self._models[n] for n in names], self._inputs(pending[-MAX_PENDING:])
        function = bayes.acquisition(name, models, self._margins, score, best, rivals, pending, turn)
        if callable(name):
            # Its scale is unknown, and travel and constraints must weigh against it: the best tenth of the
            # space is taken to span a factor of ten.
            spread = function(self._inputs(self.space.cloud[thinned(len(self.space.cloud), 512)]))
            top, tenth = np.quantile(spread, [1, 0.9], method="lower")
            unit = (top - tenth if -np.inf < tenth < top else 1) / np.log(10)
            return lambda at: (function(self._inputs(at)) - top) / unit + np.log(self.chance(at) + 1e-300)

        def worth(points: np.ndarray) -> np.ndarray:
            value = function(self._inputs(points))
            if name == "ucb":  # BoTorch's takes no constraints
                value = np.log(np.logaddexp(0, 20 * (value - best)) * self.chance(points) + 1e-300)
            return value

        return worth


def _size(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
