"""Axes, distances, the value function, the GP, strategies and answers. No I/O, threads or clock."""

from ..config.axis import Axis
from ..config.campaign import DISTANCES, STRATEGIES
from ..config.objectives import Maximise, Minimise, Objective, Target
from .results.boundaries import Boundary
from .results.branches import Lag
from .results.optimum import Optimum
from .results.phases import Phases
from .results.regions import RegionMap
from .results.transitions import Gap, Kind, Transition, Unplaced
from .series.changes import Change, How
from .signal.value import scientific_value

__all__ = [
    "DISTANCES",
    "STRATEGIES",
    "Axis",
    "Boundary",
    "Change",
    "Gap",
    "How",
    "Kind",
    "Lag",
    "Maximise",
    "Minimise",
    "Objective",
    "Optimum",
    "Phases",
    "RegionMap",
    "Target",
    "Transition",
    "Unplaced",
    "scientific_value",
]
