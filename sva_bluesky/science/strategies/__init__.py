"""Ways to choose the next point, by name."""

from collections.abc import Callable

from ..axes import check_choice
from ..situation import Strategy
from .baselines import Grid, KMeans, Paper, Random, Sobol
from .default import Default

_MAKERS: dict[str, Callable[[str], Strategy]] = {
    "default": lambda _: Default(gp=True),
    "no-gp": lambda _: Default(gp=False),
    "paper": Paper,
    "grid": lambda _: Grid(),
    "random": lambda _: Random(),
    "sobol": lambda _: Sobol(),
    "kmeans": lambda _: KMeans(),
}
STRATEGIES = tuple(_MAKERS)


def make(name: str, acquisition: str) -> Strategy:
    check_choice("strategy", name, STRATEGIES)
    check_choice("acquisition", acquisition, ("ucb", "ei", "pi"))
    return _MAKERS[name](acquisition)
