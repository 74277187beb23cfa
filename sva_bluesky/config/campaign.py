"""The options of a Campaign: how it chooses points, and when it ends."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    StrictStr,
    WrapValidator,
    model_validator,
)

from ..errors import UserError
from .axis import Axis, Listed
from .base import Config, Flag, NotNegative, Positive, Whole
from .functions import Acquisition, OrStoredName, Strategy
from .objectives import Objective, Range, parse_objectives

MAX_POINTS = 20_000
ENDS = ("num", "budget_s", "precision", "candidates")  # the options that can end a campaign
MODEL_SUFFIX = ".safetensors"
StrategyName = Literal["default", "no-gp", "paper", "grid", "random", "sobol", "kmeans"]
AcquisitionName = Literal["ei", "ucb", "pi"]
DistanceName = Literal["euclidean", "cosine", "wasserstein", "diffraction"]
Scale = Literal["own", "neighbour", "symmetric"]
STRATEGIES: tuple[str, ...] = get_args(StrategyName)
DISTANCES: tuple[str, ...] = get_args(DistanceName)


def is_model_file(value: object) -> bool:
    """Whether a distance is the path of one that `sva train` made."""
    return isinstance(value, PathLike) or (isinstance(value, str) and value.lower().endswith(MODEL_SUFFIX))


def _two_modes(modes: Mapping[str, float]) -> Mapping[str, float]:
    if len(modes) != 2 or "" in modes:
        raise UserError(f'give two names with their seconds, as {{"quick": 5, "slow": 60}}, not {modes!r}')
    return modes


Count = Annotated[Whole, Field(ge=1, le=MAX_POINTS)]
Distance = Annotated[
    DistanceName | Callable[..., Any],
    OrStoredName,
    WrapValidator(lambda value, check: value if is_model_file(value) else check(value)),
]


class CampaignConfig(Config):
    """Every option of `Campaign` but its axes."""

    seed: Annotated[Whole, Field(ge=0, lt=2**63)] = 0
    """The same seed and data give the same points."""
    strategy: Annotated[StrategyName | Strategy, OrStoredName] = "default"
    """How points are chosen: "default", "no-gp", "paper", "grid" (needs `num`), "random", "sobol", "kmeans",
    or your own `sva.Strategy`."""
    acquisition: Annotated[AcquisitionName | Acquisition | None, OrStoredName] = None
    """For objectives and for strategy "paper": "ei", "ucb", "pi", or your own `sva.Acquisition`. Without it,
    "ei" for objectives, and "ucb" with β = 10 for "paper"."""
    objectives: Annotated[Sequence[InstanceOf[Objective]], BeforeValidator(parse_objectives)] = ()
    """What to optimise: up to six of `Maximise`, `Minimise` and `Target`. Without objectives, the agent maps
    the sample."""
    constraints: Annotated[
        Sequence[StrictStr], Listed, BeforeValidator(lambda v: v or ()), AfterValidator(tuple)
    ] = ()
    """Comparisons of axes or outcomes, as texts such as "T <= 250"."""
    distance: Distance | Mapping[str, Distance] = "euclidean"
    """How patterns are compared: "euclidean", "cosine", "wasserstein", "diffraction", a function of two
    patterns, an embedding of one pattern, or a trained model. With several detectors or modes, give {key:
    distance}. Every named distance gives the same transitions from the same data."""
    abscissa_range: Range | Mapping[str, Range | None] | None = None
    """(low, high): use only this part of each pattern. Without an abscissa, the numbers count bins. With
    several detectors or modes, give {key: (low, high)}."""
    scale: Scale = "neighbour"
    """For `values()`: which point's nearest neighbour sets the length scale of the value function. It is
    "own", "neighbour" or "symmetric"."""
    own_units: Flag = False
    """For `values()` on several axes: positions keep their units, and are not scaled to their ranges."""
    candidates: Any = None
    """An (n, d) array of the only positions that may be measured. The agent leaves out a position that is
    outside the bounds or the mask, or within `resolution` of a measured one."""
    mask: Annotated[Callable[..., Any] | None, OrStoredName] = None
    """A function that gets one array for each axis, and returns true where a point may be measured. A move
    may still cross the other places."""
    modes: Annotated[Mapping[StrictStr, Positive], AfterValidator(_two_modes)] | None = None
    """A quick and a slow measurement, with the seconds that each adds to `dwell_s`: {"quick": 5, "slow": 60}.
    """
    dwell_s: NotNegative = 0.0
    """The seconds that one measurement takes."""
    budget_s: Positive | None = None
    """The total beam time, in seconds. The agent suggests no point that would end later."""
    num: Count | None = None
    """The total number of points. Give it if you know it, because the strategy plans with it."""
    precision: Positive | None = None
    """On one axis: stop when the whole range is seen and every transition is known within this many axis
    units, or when more points would not help."""
    start: Mapping[str, Any] | None = None
    """{axis: position}: where the axes are at the start. The default is the low end, or the high end for
    one_way="down"."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if isinstance(self.strategy, type):
            raise UserError(f"strategy takes an object, not its class: write {self.strategy.__name__}()")
        return self


def without_effect(axes: Sequence[Axis], config: CampaignConfig) -> dict[str, str]:
    """The options that are given but would change nothing, each with a sentence that says why."""
    reasons = {}
    acquires = config.strategy == "paper" or (config.strategy == "default" and config.objectives)
    if config.acquisition and not acquires:
        reasons["acquisition"] = 'it needs objectives with the default strategy, or strategy="paper"'
    if names := [axis.name for axis in axes if axis.backoff and not axis.approach]:
        reasons["backoff"] = f"it is the length of a run-up, and {names[0]} has no approach"
    if config.own_units and len(axes) == 1:
        reasons["own_units"] = "on one axis, the value is the same in any units"
    if len(config.objectives) == 1 and config.objectives[0].weight:
        reasons["weight"] = "it weighs objectives against each other, and there is only one"
    return {option: f"{option} would have no effect: {reason}" for option, reason in reasons.items()}
