"""The default strategy when there are objectives: a small design, then the acquisition's maximum."""

from collections.abc import Callable

import numpy as np

from ...config.functions import Acquisition
from ...config.objectives import Target
from ..models.outcomes import Outcomes
from ..space.search_space import sobol
from .context import Candidate, StrategyContext
from .default import Default

FIRST = 2  # points per axis before the model is believed
NAMES = {"ei": "expected improvement", "ucb": "upper confidence bound", "pi": "probability of improvement"}
INSET = 0.08  # of the range: a first point on the rim would tell of half as much
GOLDEN = (5**0.5 - 1) / 2
NEAR, CROWD = 0.02, 3  # so many points, within this share of the range, have settled a place
TRIED = 256  # points in each round of the search
STRIDES = (0.2, 0.1, 0.05, 0.02, 0.005)


class Optimise:
    def __init__(self, outcomes: Outcomes, acquisition: str | Acquisition) -> None:
        self._outcomes, self.acquisition = outcomes, acquisition
        self._mapper = Default(outcomes.space.dim, gp=True)

    def choose(self, now: StrategyContext) -> Candidate | None:
        space = now.space
        # The value is highest where points already are, so the exploring strategy takes its share of turns.
        if now.travel.one_way.any() or now.turn * GOLDEN % 1 < self._outcomes.mapping_share():
            return self._mapper.choose(now)
        if len(now.measured) < 3 or len(now.covered) < FIRST * space.dim + 1:
            inset = np.where(space.step > INSET, -space.step / 2, INSET)  # few steps get an equal share each
            design = inset + (1 - 2 * inset) * sobol(space.dim, 4 * now.turn + 256, now.seed)
            return now.first(space.spread(design), "a first look")
        belief = self._outcomes.belief()
        promise = belief.acquisition(self.acquisition, now.pending, now.turn)
        leaders = belief.x[np.r_[belief.best, np.argsort(-belief.merit, kind="stable")[:4]]]
        points = _search(now, promise, leaders)
        # A target that is met is met, but a maximum may be only a local one.
        crowd = np.sum(np.abs(now.covered[:, None] - points).max(2) < NEAR)
        if crowd >= CROWD and now.turn % 2 and not all(isinstance(o, Target) for o in belief.objectives):
            points = _search(now, lambda at: np.log(now.room(at) * belief.chance(at) + 1e-300), leaders)
            return now.first(points, "the best place is well measured, and a better one could hide here")
        name = NAMES[self.acquisition] if isinstance(self.acquisition, str) else "acquisition function"
        return now.first(points, f"the {name} is highest here")


def _search(
    now: StrategyContext, promise: Callable[[np.ndarray], np.ndarray], leaders: np.ndarray
) -> np.ndarray:
    """The allowed point of most promise for its time, or none.

    The search needs no gradient, so it takes choices, steps, masks and candidates alike.
    """
    space, rng = now.space, now.rng

    def worth(points: np.ndarray) -> np.ndarray:
        return promise(points) + np.log(now.appeal(points))

    def around(centres: np.ndarray, stride: float) -> np.ndarray:
        moves = rng.standard_normal((TRIED, space.dim)) * np.maximum(stride, 0.7 * space.step)
        moves *= rng.random(moves.shape) < max(0.5, 2 / space.dim)
        return np.clip(rng.choice(centres, TRIED) + moves, *space.box)

    cloud = (
        space.cloud[now.allowed(space.cloud)] if space.pool is not None else rng.choice(space.cloud, TRIED)
    )
    points = now.legal(
        np.vstack([rng.permutation(cloud)[: 4 * TRIED], now.scatter(TRIED), around(leaders, 0.1)])
    )
    if not len(points):
        return points
    values = worth(points)
    for stride in STRIDES:
        more = np.unique(now.legal(around(points[np.argsort(-values, kind="stable")[:8]], stride)), axis=0)
        if len(more):
            points, values = np.vstack([points, more]), np.r_[values, worth(more)]
    return points[np.argsort(-values, kind="stable")[:1]]
