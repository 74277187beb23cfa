"""Ways to choose the next point, by name."""

from ..axes import check_choice
from ..situation import Strategy
from .baselines import Grid, KMeans, Paper, Random, Sobol
from .default import Default

STRATEGIES = ("default", "no-gp", "paper", "grid", "random", "sobol", "kmeans")


def make(name: str, acquisition: str, dim: int) -> Strategy:
    check_choice("strategy", name, STRATEGIES)
    check_choice("acquisition", acquisition, ("ucb", "ei", "pi"))
    every: list[Strategy] = [
        Default(dim, gp=True),
        Default(dim, gp=False),
        Paper(acquisition),
        Grid(),
        Random(),
        Sobol(),
        KMeans(),
    ]
    return every[STRATEGIES.index(name)]
