"""Axes, distances, the value function, the GP, strategies and answers. No I/O, threads or clock."""

from .axes import Axis
from .campaign import Campaign, Suggestion
from .distances import DISTANCES
from .regions import RegionMap
from .strategies import STRATEGIES
from .transitions import Gap, Transition
from .value import scientific_value

__all__ = [
    "DISTANCES",
    "STRATEGIES",
    "Axis",
    "Campaign",
    "Gap",
    "RegionMap",
    "Suggestion",
    "Transition",
    "scientific_value",
]
