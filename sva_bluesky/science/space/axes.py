"""What can be varied, over what range, and what it costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from ...errors import UserError

RESERVED = ("pattern", "abscissa")
MAX_CHOICES = 100
ROUNDING = 1e-9  # of an axis's range


def check_number(what: str, value: Any, *, least: float = -math.inf, above: float = -math.inf) -> float:
    """Return `value` as a float, or say what is wrong with it."""
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise UserError(f"{what} must be a finite number, not {value!r}")
    if float(value) < least or float(value) <= above:
        bound = f"at least {least:g}" if float(value) < least else f"above {above:g}"
        raise UserError(f"{what} must be {bound}, not {value}")
    return float(value)


def check_count(what: str, value: Any, least: int, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UserError(f"{what} must be a whole number from {least} to {most}, not {value!r}")


def check_choice(what: str, value: Any, choices: tuple[Any, ...]) -> None:
    if not isinstance(value, str | None) or value not in choices:
        raise UserError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


@dataclass(frozen=True)
class Axis:
    """One thing to vary, from `low` to `high`.

    speed, speed_down: units per second; `speed` serves both ways unless `speed_down` is given.
        Without a speed, travel is free.
    settle_s: the wait after each move.
    resolution: the smallest step, counted from `low`.
    approach: "up" or "down" reaches every point moving that way; "both" maps the two branches apart.
    backoff: the length of that run-up. It should exceed the hysteresis. Default: a tenth of the range.
    one_way: "up" or "down" never reverses, for a sample that melts or reacts.
    integer: whole numbers only.
    choices: labels, in place of `low` and `high`, which then count them from 0.
    """

    name: str
    low: float = math.nan
    high: float = math.nan
    speed: float | None = None
    speed_down: float | None = None
    settle_s: float = 0.0
    resolution: float | None = None
    approach: str | None = None
    backoff: float | None = None
    one_way: str | None = None
    units: str = ""
    integer: bool = False
    choices: Sequence[str | float] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or self.name[:1] in ("", "_") or self.name in RESERVED:
            raise UserError(f"an axis needs a name, without a leading _ and not in {RESERVED}: {self.name!r}")
        if self.choices is not None:
            self._count_choices(self.choices)
        self._number("low")
        self._number("high")
        self._number("settle_s", least=0)
        for option in ("speed", "speed_down", "resolution", "backoff"):
            if getattr(self, option) is not None:
                self._number(option, above=0)
        if self.integer:
            object.__setattr__(self, "resolution", self.resolution or 1.0)
            if any(number % 1 for number in (self.low, self.high, self.resolution or 1)):
                raise UserError(f"{self.name}: an integer axis needs whole numbers as its ends and its step")
        if self.low >= self.high:
            raise UserError(f"{self.name}: low ({self.low:g}) must be below high ({self.high:g})")
        if self.resolution and self.resolution > self.span:
            raise UserError(f"{self.name}: resolution {self.resolution:g} exceeds the range, {self.span:g}")
        check_choice(f"{self.name}: approach", self.approach, (None, "up", "down", "both"))
        check_choice(f"{self.name}: one_way", self.one_way, (None, "up", "down"))
        if self.one_way and self.approach:
            raise UserError(f"{self.name}: give one_way or approach, not both: a run-up needs a reversal")

    def _count_choices(self, choices: Any) -> None:
        if not (
            isinstance(choices, list | tuple)
            and all(isinstance(choice, str | int | float) for choice in choices)
            and 2 <= len(set(choices)) == len(choices) <= MAX_CHOICES
        ):
            raise UserError(f"{self.name}: choices must be a list of 2 to {MAX_CHOICES} different labels")
        counted = {"low": 0, "high": len(choices) - 1, "resolution": 1}
        if self.approach or any(getattr(self, k) not in (v, None, math.nan) for k, v in counted.items()):
            raise UserError(f"{self.name}: an axis of choices takes no low, high, resolution or approach")
        for field, value in {**counted, "choices": tuple(choices)}.items():
            object.__setattr__(self, field, value)

    def _number(self, field: str, **bounds: float) -> None:
        object.__setattr__(self, field, check_number(f"{self.name}: {field}", getattr(self, field), **bounds))

    def __str__(self) -> str:
        span = " or ".join(map(str, self.choices or ())) or f"{self.low:g} to {self.high:g} {self.units}"
        return f"{self.name} ({span.strip()})"

    @property
    def span(self) -> float:
        return self.high - self.low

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
            return check_number(self.name, value)
        if not isinstance(value, str | Real) or value not in self.choices:
            raise UserError(f"{self.name} must be one of {', '.join(map(repr, self.choices))}, not {value!r}")
        return float(self.choices.index(value))

    def value(self, number: float) -> Any:
        """A position as users write it: a float, an int or a choice."""
        if self.choices:
            return self.choices[round(number)]
        return round(number) if self.integer else float(number)
