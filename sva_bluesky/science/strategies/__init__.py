"""Ways to choose the next point, by name."""

from ...config.campaign import CampaignConfig
from ..models.outcomes import Outcomes
from .baselines import EvenRamp, Grid, KMeans, Paper, Random, Sobol
from .context import UnitStrategy
from .custom import Custom
from .default import Default, Optimise

PLAIN: dict[str, type[UnitStrategy]] = {"grid": Grid, "random": Random, "sobol": Sobol, "kmeans": KMeans}


def make(config: CampaignConfig, outcomes: Outcomes) -> UnitStrategy:
    name, acquisition = config.strategy, config.acquisition
    if not isinstance(name, str):
        return Custom(name, outcomes)
    if outcomes.space.axes[0].fly:
        return EvenRamp()
    if name == "paper":
        return Paper(acquisition or "ucb")
    if outcomes.objectives and name == "default":
        return Optimise(outcomes, acquisition or "ei")
    return PLAIN[name]() if name in PLAIN else Default(outcomes.space.dim, gp=name == "default")
