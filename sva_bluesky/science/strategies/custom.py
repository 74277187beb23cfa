"""A user's strategy. It works in the axes' own units, and only what is allowed gets past it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...config.functions import CampaignState, Strategy
from ...errors import UserError
from ..models.outcomes import Outcomes
from .context import Candidate, StrategyContext


class Custom:
    def __init__(self, strategy: Strategy, outcomes: Outcomes) -> None:
        self._strategy, self._outcomes, self._name = strategy, outcomes, type(strategy).__name__

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        space, rows, outcomes = ctx.space, ctx.rows, self._outcomes
        if not len(allowed := space.cloud[ctx.allowed(space.cloud)]):
            return None
        abscissa = ctx.observations.abscissa
        state = CampaignState(
            axes=space.axes,
            x=ctx.observations.positions[rows],
            y=ctx.observations.y[rows],
            abscissa=None if abscissa is None else abscissa.copy(),
            values=ctx.observations.values()[rows],
            outcomes={name: column[rows] for name, column in outcomes.measured().items()},
            pending=space.to_user(ctx.pending),
            position=space.from_unit(ctx.state.at),
            candidates=space.to_user(allowed),
            cost_s=lambda positions: ctx.seconds(space.to_unit(space.as_rows(positions))),
            points_left=ctx.points_left,
            seconds_left=ctx.seconds_left,
            branch=ctx.branch,
            rng=ctx.rng,
        )
        points = space.to_unit(self._positions(self._strategy.choose(state), ctx))
        within = (np.abs(points - 0.5) <= 0.5).all(1)  # or snapping would move the others to a bound
        return ctx.first(points[within], f"{self._name} chose it") or ctx.farthest(
            f"{self._name} named no position that is allowed, so this is the least measured place"
        )

    def _positions(self, chosen: Any, ctx: StrategyContext) -> np.ndarray:
        dim = ctx.space.dim
        try:
            if isinstance(chosen, Mapping):
                chosen = ctx.space.numbers(chosen)
            rows = np.array(() if chosen is None else chosen, dtype=float, ndmin=1)
            if rows.size and rows.shape[-1] != dim and (dim, rows.ndim) != (1, 1):
                raise UserError(f"it has the shape {rows.shape}")
        except (TypeError, ValueError) as error:
            wanted = f"{{axis: value}}, or rows of {', '.join(ctx.space.names)}"
            raise UserError(f"{self._name}.choose must return {wanted}: {error}") from None
        return rows.reshape(-1, dim)
