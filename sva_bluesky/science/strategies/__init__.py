"""Ways to choose the next point, by name."""

from ...config.campaign import CampaignConfig
from ..models.outcomes import Outcomes
from .adaptive_1d import Adaptive1D
from .baselines import EvenRamp, Grid, KMeans, Paper, Random, Sobol
from .context import UnitStrategy
from .custom import Custom
from .default import Default, Optimise
from .one_pass.strategy import OnePass, UnlessMemory

PLAIN: dict[str, type[UnitStrategy]] = {"grid": Grid, "random": Random, "sobol": Sobol, "kmeans": KMeans}


def make(config: CampaignConfig, outcomes: Outcomes) -> UnitStrategy:
    name, acquisition = config.strategy, config.acquisition
    if not isinstance(name, str):
        return Custom(name, outcomes)
    space, gp = outcomes.space, name == "default"
    if space.axes[0].fly and name == "grid":
        return EvenRamp()
    if name == "paper":
        return Paper(acquisition or "ucb")
    if outcomes.objectives and name == "default":
        return Optimise(outcomes, acquisition or "ei")
    if name in PLAIN:
        return PLAIN[name]()
    default = Default(space.dim, gp)
    if space.dim > 1 or config.modes or space.axes[0].approach:  # the user has said how to reach each point
        return default
    return OnePass(gp, UnlessMemory(Adaptive1D(gp))) if space.axes[0].one_pass else UnlessMemory(default)
