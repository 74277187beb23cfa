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
    """What to optimise: up to six of `Maximise`, `Minimise` and `Target`. Without any, it explores."""
    constraints: Annotated[
        Sequence[StrictStr], Listed, BeforeValidator(lambda v: v or ()), AfterValidator(tuple)
    ] = ()
    """Comparisons of axes or outcomes, as texts such as "T <= 250"."""
    distance: Distance | Mapping[str, Distance] = "euclidean"
    """How patterns are compared: "euclidean", "cosine", "wasserstein", "diffraction", a function of two
    patterns, an embedding of one, or a trained model. With several detectors or modes, {key: distance}.
    Transitions are found alike with every named distance."""
    abscissa_range: Range | Mapping[str, Range | None] | None = None
    """(low, high): only these bins count. Without an abscissa it counts bins. With several detectors or
    modes, {key: (low, high)}."""
    scale: Scale = "neighbour"
    """For `values()`: whose nearest neighbour sets the value function's length: "own", "neighbour" or
    "symmetric"."""
    own_units: Flag = False
    """For `values()` on several axes: positions keep their units, and are not scaled to their ranges."""
    candidates: Any = None
    """An (n, d) array of the only positions that exist. Those outside the bounds or the mask, or within
    `resolution` of a measured one, are left out."""
    mask: Annotated[Callable[..., Any] | None, OrStoredName] = None
    """A function of one array per axis, true where a point may be measured. Moves may cross the rest."""
    modes: Annotated[Mapping[StrictStr, Positive], AfterValidator(_two_modes)] | None = None
    """A quick and a slow measurement, with the seconds that each adds to `dwell_s`: {"quick": 5, "slow": 60}.
    """
    dwell_s: NotNegative = 0.0
    """Seconds at each point."""
    budget_s: Positive | None = None
    """Seconds in all. No suggestion would overrun it."""
    num: Count | None = None
    """Points in all. Give it if you know it, since the strategy plans with it."""
    precision: Positive | None = None
    """On one axis: stop once the range is swept and every transition is known within so many units, or more
    points would not help."""
    start: Mapping[str, Any] | None = None
    """{axis: position} when the clock starts. Without it, each low end; the high end for one_way="down"."""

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
