"""What to optimise, as plain data: `asdict` of an objective is accepted in its place."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, ConfigDict, StrictStr, with_config

from ..errors import UserError
from .axis import Listed, validate_fields, validated
from .base import Number, Positive
from .functions import OrStoredName

MAX_OBJECTIVES = 6
VALUE = "value"  # names the Scientific Value Function
PeakFeature = Literal["peak_position", "peak_height", "peak_width"]
FEATURES: tuple[str, ...] = get_args(PeakFeature)


def _ascending(ends: Sequence[float]) -> tuple[float, float]:
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise UserError(f"give (low, high), with low below high, not {ends!r:.80}")
    return ends[0], ends[1]


Range = Annotated[Sequence[Number], Listed, AfterValidator(_ascending)]


@with_config(ConfigDict(use_attribute_docstrings=True))
@dataclass(frozen=True)
class Objective:
    """An outcome, by name, and what is wanted of it."""

    goal: str = field(init=False)
    name: StrictStr
    """A scalar reading; a feature's name; or "value", the Scientific Value Function. A reading of that name
    comes first."""
    _: KW_ONLY
    feature: Annotated[PeakFeature | Callable[..., float] | None, OrStoredName] = None
    """Takes the outcome from the pattern: "peak_position", "peak_height", "peak_width", or a function of
    (abscissa, pattern)."""
    within: Range | None = None
    """(low, high) of the abscissa, where the feature is looked for."""
    weight: Positive | None = None
    """Given for every objective, it joins them into one. Each is first scaled to its range over the
    measurements."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name[:1] in ("", "_"):
            raise UserError(f"an objective needs the name of an outcome, not {self.name!r}")
        validate_fields(self)
        if callable(self.feature):
            try:
                inspect.signature(self.feature).bind("abscissa", "pattern")
            except TypeError:
                raise UserError(f"{self.name}: feature must take two arrays, (abscissa, pattern)") from None
        if self.within and self.feature is None and self.name not in FEATURES:
            raise UserError(f"{self.name}: within needs a feature of the pattern")

    def utility(self, outcome: Any) -> Any:
        """Larger is better. It takes arrays and tensors."""
        return outcome

    def __str__(self) -> str:
        return f"{self.goal} {self.name}"


@dataclass(frozen=True)
class Maximise(Objective):
    """An objective: make the outcome `name` as high as possible."""

    goal: str = field(default="maximise", init=False)


@dataclass(frozen=True)
class Minimise(Objective):
    """An objective: make the outcome `name` as low as possible."""

    goal: str = field(default="minimise", init=False)

    def utility(self, outcome: Any) -> Any:
        return -outcome


@dataclass(frozen=True)
class Target(Objective):
    """An objective: bring the outcome `name` to the value `target`."""

    goal: str = field(default="target", init=False)
    target: Number
    """The value to bring the outcome to."""

    def utility(self, outcome: Any) -> Any:
        return -abs(outcome - self.target)

    def __str__(self) -> str:
        return f"bring {self.name} to {self.target:g}"


GOALS: dict[str, Any] = {"maximise": Maximise, "minimise": Minimise, "target": Target}


def parse_objectives(given: Any) -> tuple[Objective, ...]:
    if not isinstance(given := given or (), list | tuple) or len(given) > MAX_OBJECTIVES:
        raise UserError(f"it must be a list of up to {MAX_OBJECTIVES}, such as [Maximise('yield')]")
    objectives = tuple(item if isinstance(item, Objective) else _from_mapping(item) for item in given)
    if len({objective.name for objective in objectives}) < len(objectives):
        raise UserError("each outcome can have one objective only")
    if len({objective.weight is None for objective in objectives}) > 1:
        raise UserError("give every objective a weight, for one best point, or none, for a Pareto set")
    return objectives


def _from_mapping(item: Any) -> Any:
    if not isinstance(item, Mapping):
        raise UserError(f"an objective is a Maximise, Minimise or Target, or its dictionary, not {item!r}")
    goal = validated("goal", Literal[*GOALS], item.get("goal"))
    try:
        return GOALS[goal](**{k: v for k, v in item.items() if k != "goal" and v is not None})
    except TypeError as error:
        raise UserError(f"cannot read the objective {dict(item)}: {error}") from None
