"""The best point or the Pareto set, as the models judge them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Optimum:
    pass
