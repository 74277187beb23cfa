"""The default strategy: look everywhere once, then measure where interpolation is worst.

With objectives, it is a small design and then the acquisition's maximum.
"""

from collections.abc import Callable

import numpy as np

from ...config.functions import Acquisition
from ...config.objectives import Target
from ..models.outcomes import Outcomes
from ..models.surrogate import Surrogate
from ..space.search_space import sobol
from .adaptive_1d import Adaptive1D
from .adaptive_nd import AdaptiveND
from .context import CHECK, Candidate, StrategyContext, beside_strays
from .isotherms import Isotherms, slow_axis

SWEEP = 13  # 12 gaps, which halve to 25, 49 and 97 points: just within the round numbers that people ask for
FIRST_LOOK = 6.5  # points per axis; on two axes, a 3 x 3 lattice and the centres of its cells
ONE_WAY_POINTS = 48  # per sweep of one axis, when the campaign has no set end
FIRST_DESIGN = 2  # points per axis before the model is believed
NAMES = {"ei": "expected improvement", "ucb": "upper confidence bound", "pi": "probability of improvement"}
INSET = 0.08  # of the range: a first point on the rim would tell of half as much
GOLDEN = (5**0.5 - 1) / 2
NEAR, CROWD = 0.02, 3  # so many points, within this share of the range, have settled a place
TRIED = 256  # points in each round of the search
STRIDES = (0.2, 0.1, 0.05, 0.02, 0.005)


class Default:
    def __init__(self, dim: int, gp: bool, one_pass: bool = True) -> None:
        self._line, self._area = Adaptive1D(gp), AdaptiveND(Surrogate(dim) if gp else None)
        self._isotherms = Isotherms(dim, gp) if one_pass else None

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        slow = slow_axis(ctx.space.axes) if ctx.space.pool is None else None
        if self._isotherms and slow is not None:
            candidate = self._isotherms.choose(ctx, slow)
            if candidate or not ctx.farthest(""):  # otherwise the pass is over, and the campaign is not
                return candidate
        if ctx.cost.one_way.any():
            return _advance(ctx)
        if ctx.space.dim == 1:
            return _sweep(ctx) or self._line.choose(ctx)
        if len(ctx.covered) < min(FIRST_LOOK * ctx.space.dim, ctx.points_left):
            return ctx.farthest("an early point, far from all measured points")
        return ctx.first(beside_strays(ctx), CHECK) or self._area.choose(ctx)


def _sweep(ctx: StrategyContext) -> Candidate | None:
    """The next point of one even pass over the axis, a coarser one if the points are few."""
    cost, seen = ctx.cost, ctx.covered[:, 0]
    low, high = ctx.space.cloud.min(), ctx.space.cloud.max()
    began = seen[0] if len(seen) else ctx.state.at[0]
    way = cost.sides(ctx.branch)[0] or (1 if began <= (low + high) / 2 else -1)
    ramp_s = cost.up_s[0] if way > 0 else cost.down_s[0]
    trip_s = ramp_s * (high - seen.max(initial=low) if way > 0 else seen.min(initial=high) - low)
    stops = min(SWEEP - len(seen), max(ctx.affordable() / 2, 1))
    if len(seen) and stops > 0 and 0 < (time_s := ctx.seconds_left - stops * ctx.each_s) < trip_s:
        step = way * time_s / ramp_s / np.ceil(stops)
        return ctx.first(ctx.state.at[None] + step, "a pass over as much of the range as the time allows")
    total = len(seen) + min(ctx.points_left, max(ctx.affordable(trip_s), 0))
    count = next((count for count in (SWEEP, 7) if total >= 1.2 * count), 4)
    ticks = ctx.space.snap(np.linspace(low, high, count)[::way, None])
    slack = np.r_[0.1, np.full(count - 2, 0.45), 0.1] * (high - low) / (count - 1)
    return ctx.first(ticks[ctx.room(ticks) > slack], "the first pass over the whole range")


def _advance(ctx: StrategyContext) -> Candidate | None:
    cost, dim = ctx.cost, ctx.space.dim
    points = ctx.space.cloud[ctx.allowed(ctx.space.cloud)]
    if not len(points):
        return None
    way = cost.one_way
    along, here = points @ way, ctx.state.at @ way
    start, rest = (ctx.covered @ way).min(initial=here), along.max() - here
    left = min(
        ctx.points_left,
        np.floor(ctx.affordable(rest * float(np.where(way > 0, cost.up_s, cost.down_s) @ np.abs(way)))),
    )
    if np.isinf(left):
        left = np.ceil(rest * ONE_WAY_POINTS * 4 ** min(dim - 1, 2))
    reach = start + (along.max() - start) * ctx.turn / max(ctx.turn + left - 1, 1)
    points = points[along <= max(reach, along.min()) + 1e-9]
    return ctx.candidate(
        points[np.round(ctx.room(points), 9).argmax()],
        "an early point, which does not skip range on the one-way axis",
    )


class Optimise:
    def __init__(self, outcomes: Outcomes, acquisition: str | Acquisition) -> None:
        self._outcomes, self.acquisition = outcomes, acquisition
        self._mapper = Default(outcomes.space.dim, gp=True, one_pass=False)

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        space = ctx.space
        # The value is highest where points already are, so the exploring strategy takes its share of turns.
        if ctx.cost.one_way.any() or ctx.turn * GOLDEN % 1 < self._outcomes.mapping_share():
            return self._mapper.choose(ctx)
        if len(ctx.measured) < 3 or len(ctx.covered) < FIRST_DESIGN * space.dim + 1:
            inset = np.where(space.step > INSET, -space.step / 2, INSET)  # few steps get an equal share each
            design = inset + (1 - 2 * inset) * sobol(space.dim, 4 * ctx.turn + 256, ctx.seed)
            return ctx.first(space.spread(design), "an early point, to get an overview")
        models = self._outcomes.models()
        acquisition = models.acquisition(self.acquisition, ctx.pending, ctx.turn)
        leaders = models.x[np.r_[models.best, np.argsort(-models.merit, kind="stable")[:4]]]
        points = _search(ctx, acquisition, leaders)
        # A target that is met is met, but a maximum may be only a local one.
        crowd = np.sum(np.abs(ctx.covered[:, None] - points).max(2) < NEAR)
        if crowd >= CROWD and ctx.turn % 2 and not all(isinstance(o, Target) for o in models.objectives):
            points = _search(ctx, lambda at: np.log(ctx.room(at) * models.chance(at) + 1e-300), leaders)
            return ctx.first(points, "the best place is well measured, and a better one could be here")
        name = NAMES[self.acquisition] if isinstance(self.acquisition, str) else "acquisition function"
        return ctx.first(points, f"the model gives the highest {name} here")


def _search(
    ctx: StrategyContext, acquisition: Callable[[np.ndarray], np.ndarray], leaders: np.ndarray
) -> np.ndarray:
    """The allowed point with the highest acquisition for its time, or none.

    The search needs no gradient, so it takes choices, steps, masks and candidates alike.
    """
    space, rng = ctx.space, ctx.rng

    def merit(points: np.ndarray) -> np.ndarray:
        return acquisition(points) + np.log(ctx.cost_weight(points))

    def around(centres: np.ndarray, stride: float) -> np.ndarray:
        moves = rng.standard_normal((TRIED, space.dim)) * np.maximum(stride, 0.7 * space.step)
        moves *= rng.random(moves.shape) < max(0.5, 2 / space.dim)
        return np.clip(rng.choice(centres, TRIED) + moves, *space.box)

    cloud = (
        space.cloud[ctx.allowed(space.cloud)] if space.pool is not None else rng.choice(space.cloud, TRIED)
    )
    points = ctx.legal(
        np.vstack([rng.permutation(cloud)[: 4 * TRIED], ctx.scatter(TRIED), around(leaders, 0.1)])
    )
    if not len(points):
        return points
    values = merit(points)
    for stride in STRIDES:
        more = np.unique(ctx.legal(around(points[np.argsort(-values, kind="stable")[:8]], stride)), axis=0)
        if len(more):
            points, values = np.vstack([points, more]), np.r_[values, merit(more)]
    return points[np.argsort(-values, kind="stable")[:1]]
