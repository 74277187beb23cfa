"""Axes, distances, the value function, the GP, strategies and answers. No I/O, threads or clock."""

from .asker import Suggestion
from .axes import Axis
from .campaign import Campaign
from .distances import DISTANCES
from .objectives import Maximise, Minimise, Objective, Target
from .optimum import Optimum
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
    "Maximise",
    "Minimise",
    "Objective",
    "Optimum",
    "RegionMap",
    "Suggestion",
    "Target",
    "Transition",
    "scientific_value",
]
