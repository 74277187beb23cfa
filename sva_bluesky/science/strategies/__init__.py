"""Ways to choose the next point, by name."""

from ..models.outcomes import Outcomes
from ..space.axes import check_choice
from .baselines import Grid, KMeans, Paper, Random, Sobol
from .context import Strategy
from .default import Default
from .optimise import Optimise

PLAIN: dict[str, type[Strategy]] = {"grid": Grid, "random": Random, "sobol": Sobol, "kmeans": KMeans}
STRATEGIES = ("default", "no-gp", "paper", *PLAIN)


def make(name: str, acquisition: str | None, outcomes: Outcomes) -> Strategy:
    check_choice("strategy", name, STRATEGIES)
    check_choice("acquisition", acquisition, (None, "ucb", "ei", "pi"))
    if name == "paper":
        return Paper(acquisition or "ucb")
    if outcomes.objectives and name == "default":
        return Optimise(outcomes, acquisition or "ei")
    return PLAIN[name]() if name in PLAIN else Default(outcomes.space.dim, gp=name == "default")
