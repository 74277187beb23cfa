"""What can be varied, over what range, and what it costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cache
from numbers import Real
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, StrictStr, TypeAdapter, with_config

from ..errors import UserError
from .base import Flag, NotNegative, Number, Positive, Whole, plain_errors

RESERVED = ("pattern", "abscissa")
SLOW_S = 60  # to cross a slow axis
DEGREES = {"k", "kelvin", "mk", "c", "°c", "degc", "deg c", "celsius", "℃"}
MAX_CHOICES = 100
ROUNDING = 1e-9  # of an axis's range
_adapter = cache(TypeAdapter)


def _listed(value: Any) -> Any:
    if isinstance(value, str):
        raise UserError(f"give a list, not the one text {value!r:.80}")
    return value.tolist() if hasattr(value, "tolist") else value


Listed = BeforeValidator(_listed)


def validated(name: str, kind: Any, value: Any) -> Any:
    """One value as the given pydantic type, or a UserError that names it."""
    with plain_errors({name: value}):
        return _adapter(dict[str, kind]).validate_python({name: value})[name]


def validate_fields(options: Any) -> None:
    """Holds each field of a frozen, named dataclass to its annotation."""
    for field in fields(options):
        if (value := getattr(options, field.name)) is not field.default:
            vars(options)[field.name] = validated(f"{options.name}: {field.name}", field.type, value)


@with_config(ConfigDict(use_attribute_docstrings=True))
@dataclass(frozen=True)
class Axis:
    """One thing to vary: `Axis("T", 150, 445, speed=0.1)` or `Axis("solvent", choices=["water", "oil"])`."""

    name: StrictStr
    """Its key in suggestions and measurements."""
    low: Number = math.nan
    """The low end of its range."""
    high: Number = math.nan
    """The high end of its range."""
    speed: Positive | None = None
    """Units per second. Without it, travel takes no time."""
    speed_down: Positive | None = None
    """The speed going down, if it differs from `speed`."""
    settle_s: NotNegative = 0.0
    """Seconds to wait after each move."""
    resolution: Positive | None = None
    """The smallest step, counted from `low`. Without it, a millionth of the range."""
    approach: Literal["up", "down", "both"] | None = None
    """Reach every point moving "up", or moving "down". "both" maps the two branches apart, on one axis only:
    the first half of the points or time goes up, the second down."""
    backoff: Positive | None = None
    """The length of the run-up for `approach`, cut short at the bounds. It must exceed the hysteresis.
    Without it, a tenth of the range."""
    one_way: Literal["up", "down"] | None = None
    """Only move "up", or only "down", for a sample that melts or reacts. One axis at most."""
    units: StrictStr = ""
    """For messages and labels. A temperature without a `speed` is taken for a heater, and crossed once."""
    integer: Flag = False
    """Whole numbers only. Suggestions hold an `int`."""
    choices: Annotated[Sequence[StrictStr | Flag | Whole | Number], Listed] | None = None
    """Labels in place of `low` and `high`, such as ["water", "toluene"]. Suggestions and measurements hold
    the label; `x`, `candidates`, `mask` and `predict` use its index. An optimisation takes them as unordered.
    Beside one other axis, each is a sample with transitions of its own."""
    fly: Flag = False
    """Expose while the axis moves, at a rate that the agent sets, up to `speed`. For a campaign of one axis.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name[:1] in ("", "_") or self.name in RESERVED:
            raise UserError(f"an axis needs a name, without a leading _ and not in {RESERVED}: {self.name!r}")
        validate_fields(self)
        if self.choices is not None:
            self._count_choices(tuple(self.choices))
        if math.isnan(self.span):
            raise UserError(f"{self.name}: give low and high, or choices")
        if self.integer:
            vars(self)["resolution"] = step = self.resolution or 1.0
            if self.low % 1 or self.high % 1 or step % 1:
                raise UserError(f"{self.name}: an integer axis needs whole numbers as its ends and its step")
        if self.low >= self.high:
            raise UserError(f"{self.name}: low ({self.low:g}) must be below high ({self.high:g})")
        if self.resolution and self.resolution > self.span:
            raise UserError(f"{self.name}: resolution {self.resolution:g} exceeds the range, {self.span:g}")
        if self.one_way and self.approach:
            raise UserError(f"{self.name}: give one_way or approach, not both: a run-up needs a reversal")
        if self.fly and not self.speed:
            raise UserError(f"{self.name}: fly needs speed, the fastest ramp in units per second")
        if self.fly and (self.choices or self.integer or self.approach):
            raise UserError(f"{self.name}: an axis that flies takes no choices, integer or approach")

    def _count_choices(self, choices: tuple[Any, ...]) -> None:
        if not 2 <= len(set(choices)) == len(choices) <= MAX_CHOICES:
            raise UserError(f"{self.name}: choices must be a list of 2 to {MAX_CHOICES} different labels")
        counted = {"low": 0.0, "high": len(choices) - 1.0, "resolution": 1.0}
        if self.approach or any(getattr(self, k) not in (v, None, math.nan) for k, v in counted.items()):
            raise UserError(f"{self.name}: an axis of choices takes no low, high, resolution or approach")
        vars(self).update(counted, choices=choices)

    def __str__(self) -> str:
        span = " or ".join(map(str, self.choices or ())) or f"{self.low:g} to {self.high:g} {self.units}"
        return f"{self.name} ({span.strip()})"

    @property
    def span(self) -> float:
        return self.high - self.low

    @property
    def is_slow(self) -> bool:
        """Whether it is known to be too slow to move to and fro, or cannot turn back."""
        return (
            bool(self.fly or self.one_way)
            or max(self.travel_s(0, self.span), self.travel_s(self.span, 0)) >= SLOW_S
        )

    @property
    def is_temperature(self) -> bool:
        return self.units.casefold() in DEGREES

    @property
    def one_pass(self) -> bool:
        """Whether it is to be crossed once. Few heaters tell their speed, and nearly all are slow."""
        return self.is_slow or (self.is_temperature and not self.speed and not self.choices)

    @property
    def is_time(self) -> bool:
        return self.units == "s" and self.speed == 1 and self.one_way == "up"

    @property
    def start(self) -> float:
        """The end from which it sets out, unless it is known to be elsewhere."""
        return self.high if self.one_way == "down" else self.low

    def travel_s(self, start: float, end: float) -> float:
        """The seconds of a move between two numbers, without the settling."""
        speed = (self.speed_down if end < start else None) or self.speed
        return abs(end - start) / speed if speed else 0.0

    def reverses(self, start: float, end: float) -> bool:
        """Whether this move goes against `one_way`."""
        if self.one_way is None:
            return False
        return (end - start if self.one_way == "down" else start - end) > ROUNDING * self.span

    def number(self, value: Any) -> float:
        """A position as a number: for a choice, its place in the list."""
        if not self.choices:
            return float(validated(self.name, Number, value))
        if not isinstance(value, str | Real) or value not in self.choices:
            raise UserError(f"{self.name} must be one of {', '.join(map(repr, self.choices))}, not {value!r}")
        return float(self.choices.index(value))

    def value(self, number: float) -> Any:
        """A position as users write it: a float, an int or a choice."""
        if self.choices:
            return self.choices[round(number)]
        return round(number) if self.integer else float(number)


def changer(axes: Sequence[Axis]) -> int | None:
    """Of two axes: the one of choices, each a sample that shares the other."""
    chosen = [i for i, axis in enumerate(axes) if axis.choices]
    return chosen[0] if len(axes) == 2 and len(chosen) == 1 else None
