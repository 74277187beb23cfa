"""The base of every model of options, and errors in plain words."""

import difflib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from typing import Annotated, Any, ParamSpec, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from ..errors import UserError

P = ParamSpec("P")
T = TypeVar("T")
MAX_COMPLAINTS = 5


def _plain(value: Any) -> Any:
    """NumPy's scalars as Python's."""
    return value.item() if getattr(value, "shape", None) == () else value


Number = Annotated[float, Field(strict=True, allow_inf_nan=False), BeforeValidator(_plain)]
Positive = Annotated[float, Field(strict=True, allow_inf_nan=False, gt=0), BeforeValidator(_plain)]
NotNegative = Annotated[float, Field(strict=True, allow_inf_nan=False, ge=0), BeforeValidator(_plain)]
Whole = Annotated[int, Field(strict=True), BeforeValidator(_plain)]
Flag = Annotated[bool, Field(strict=True), BeforeValidator(_plain)]


class Config(BaseModel):
    """Each field is an option, and the docstring below it is what the manual and `--help` say of it."""

    model_config = ConfigDict(
        frozen=True, arbitrary_types_allowed=True, use_attribute_docstrings=True, defer_build=True
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any], context: Any = None) -> Self:
        """Like the constructor, but a mistake raises UserError."""
        with plain_errors(given):
            return cls.model_validate(given, context=context)

    @classmethod
    def pick(cls, given: Mapping[str, Any]) -> Self:
        """From those of the given options that are its own."""
        return cls.parse({name: value for name, value in given.items() if name in cls.model_fields})

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            refuse_unknown(given, list(cls.model_fields))
        return given

    def changed(self) -> dict[str, Any]:
        """The options that differ from their defaults."""
        defaults = {name: field.default for name, field in type(self).model_fields.items()}
        return {n: v for n, v in self if getattr(v, "ndim", 0) or v != defaults[n]}


def refuse_unknown(given: Mapping[str, Any], known: Sequence[str]) -> None:
    if unknown := next((str(name) for name in given if name not in known), None):
        like = difflib.get_close_matches(unknown, known, 1)
        hint = f"Did you mean {like[0]}?" if like else f"The options are {', '.join(known)}"
        raise UserError(f"there is no option {unknown}. {hint}")


def naming_unknown_options(function: Callable[P, T]) -> Callable[P, T]:
    """A misspelt keyword gets a UserError with the likely option, in place of Python's TypeError."""
    known = list(inspect.signature(function).parameters)

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        refuse_unknown(options, known)
        return function(*args, **options)

    return checked


@contextmanager
def plain_errors(given: Any) -> Iterator[None]:
    """Turns pydantic's report on `given` into a UserError with a sentence for each option."""
    try:
        yield
    except ValidationError as error:
        faults: dict[str, list[Any]] = {}
        for fault in error.errors():
            faults.setdefault(_place(given, fault), []).append(fault)
        # Of a union's errors, the deepest is that of the member that was meant.
        meant = [place for place in faults if not any(other.startswith(f"{place}.") for other in faults)]
        raise UserError("; ".join(_complaint(p, faults[p]) for p in meant[:MAX_COMPLAINTS])) from None


def _place(given: Any, fault: Any) -> str:
    """The keys that lead to a fault, without the names of a union's members. Lists count from 1."""
    keys = []
    for key in fault["loc"]:
        if isinstance(given, Mapping) and key in given:
            keys.append(str(key))
        elif isinstance(given, list | tuple) and isinstance(key, int) and key < len(given):
            keys.append(str(key + 1))
        else:
            continue
        given = given[key]
    is_absent = fault["type"] == "missing" and isinstance(fault["loc"][-1], str)
    return ".".join([*keys, fault["loc"][-1]] if is_absent else keys)


def _complaint(place: str, faults: list[Any]) -> str:
    if own := [str(fault["ctx"]["error"]) for fault in faults if fault["type"] == "value_error"]:
        return f"{place}: {own[0]}" if place else own[0]
    if faults[0]["type"] == "missing":
        return f"{place} is missing"
    wanted = dict.fromkeys(fault["msg"].partition(" should ")[2] or fault["msg"] for fault in faults)
    return f"{place} must {' or '.join(wanted).replace(' or be ', ' or ')}, not {faults[0]['input']!r:.80}"
