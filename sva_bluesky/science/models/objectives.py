"""What to optimise, as plain data: `asdict` of an objective is accepted in its place."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from ...errors import UserError
from ..space.axes import check_choice, check_number
from .features import FEATURES, Feature

MAX_OBJECTIVES = 6
VALUE = "value"  # names the Scientific Value Function


@dataclass(frozen=True)
class Objective:
    """An outcome, by name, and what is wanted of it.

    name: a scalar reading, one of FEATURES, or "value" for the Scientific Value Function.
    feature: takes the outcome from the pattern. One of FEATURES, or a function of (abscissa, pattern).
    within: (low, high) of the abscissa, where the feature is looked for.
    weight: its share when several objectives are joined into one.
    """

    goal: str = field(init=False)
    name: str
    _: KW_ONLY
    feature: str | Feature | None = None
    within: Sequence[float] | None = None
    weight: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name[:1] in ("", "_"):
            raise UserError(f"an objective needs the name of an outcome, not {self.name!r}")
        if callable(self.feature):
            try:
                inspect.signature(self.feature).bind("abscissa", "pattern")
            except TypeError:
                raise UserError(f"{self.name}: feature must take two arrays, (abscissa, pattern)") from None
        elif self.feature is not None:
            check_choice(f"{self.name}: feature, unless it is a function,", self.feature, FEATURES)
        if self.weight is not None:
            check_number(f"{self.name}: weight", self.weight, above=0)
        if self.within is not None:
            if not isinstance(self.within, list | tuple) or len(self.within) != 2:
                raise UserError(f"{self.name}: within must be (low, high), not {self.within!r}")
            if self.feature is None and self.name not in FEATURES:
                raise UserError(f"{self.name}: within needs a feature of the pattern")
            low = check_number(f"{self.name}: within's low end", self.within[0])
            high = check_number(f"{self.name}: within's high end", self.within[1], above=low)
            object.__setattr__(self, "within", (low, high))

    def utility(self, outcome: Any) -> Any:
        """Larger is better. It takes arrays and tensors."""
        return outcome

    def __str__(self) -> str:
        return f"{self.goal} {self.name}"


@dataclass(frozen=True)
class Maximise(Objective):
    goal: str = field(default="maximise", init=False)


@dataclass(frozen=True)
class Minimise(Objective):
    goal: str = field(default="minimise", init=False)

    def utility(self, outcome: Any) -> Any:
        return -outcome


@dataclass(frozen=True)
class Target(Objective):
    goal: str = field(default="target", init=False)
    target: float

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "target", check_number(f"{self.name}: target", self.target))

    def utility(self, outcome: Any) -> Any:
        return -abs(outcome - self.target)

    def __str__(self) -> str:
        return f"bring {self.name} to {self.target:g}"


GOALS: dict[str, Any] = {"maximise": Maximise, "minimise": Minimise, "target": Target}


def checked(given: Sequence[Objective | Mapping[str, Any]]) -> tuple[Objective, ...]:
    if not isinstance(given, list | tuple) or len(given) > MAX_OBJECTIVES:
        raise UserError(f"objectives must be a list of up to {MAX_OBJECTIVES}, such as [Maximise('yield')]")
    objectives = tuple(item if isinstance(item, Objective) else _from_mapping(item) for item in given)
    if len({objective.name for objective in objectives}) < len(objectives):
        raise UserError("each outcome can have one objective only")
    if len({objective.weight is None for objective in objectives}) > 1:
        raise UserError("give every objective a weight, for one best point, or none, for a Pareto set")
    return objectives


def _from_mapping(item: Any) -> Objective:
    if not isinstance(item, Mapping):
        raise UserError(f"an objective is a Maximise, Minimise or Target, or its dictionary, not {item!r}")
    check_choice("an objective's goal", item.get("goal"), tuple(GOALS))
    try:
        return GOALS[item["goal"]](**{k: v for k, v in item.items() if k != "goal" and v is not None})
    except TypeError as error:
        raise UserError(f"cannot read the objective {dict(item)}: {error}") from None
