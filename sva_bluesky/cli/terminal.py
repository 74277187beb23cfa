"""What the commands share: their flags, their printing and Ctrl-C."""

import atexit
import inspect
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Annotated, Any, Literal, get_args, get_origin

from cyclopts import Group, Parameter, Token

from ..text import printable


def say(text: object = "") -> None:
    print(printable(text, multiline=True), flush=True)


def converted(convert: Callable[[str], Any]) -> Parameter:
    """For a flag with one word. What `convert` says in a ValueError is shown."""

    def converter(_: Any, tokens: Sequence[Token]) -> Any:
        return convert(tokens[-1].value)

    return Parameter(converter=converter, n_tokens=1)


def _whole(word: str) -> int:
    try:
        return int(word)
    except ValueError:
        raise ValueError("it is not a whole number") from None


WholeFlag = Annotated[int, converted(_whole), Parameter(metavar="N")]  # cyclopts would round 2.7
TextFlag = Annotated[str, converted(str)]  # and read "none" as None


def flags(model: Any, title: str, **fields: Any) -> Iterator[inspect.Parameter]:
    """A group of flags for these fields of a model, each with the field's help and default.

    A keyword has the placeholder for the flag's value, "" for a switch or a choice, or a type to parse it as.
    """
    group = Group.create_ordered(title)
    for name, form in fields.items():
        field = model.model_fields[name]
        if isinstance(form, str):
            form = Annotated[_flag_type(field.annotation, bool(form)), Parameter(metavar=form or None)]
        default: Any = inspect.Parameter.empty
        if not field.is_required():
            form, default = form | None, None if field.default is True else field.default or None
        form = Annotated[form, Parameter(help=" ".join(field.description.split()), group=group)]
        yield inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=form)


def _flag_type(hint: Any, is_open: bool) -> Any:
    """That of a union's first member. What is no number, switch or choice goes to the model as text."""
    if get_origin(hint) is Literal:
        return TextFlag if is_open else hint
    if members := get_args(hint):
        return _flag_type(members[0], is_open)
    return {int: WholeFlag, float: float, bool: bool}.get(hint, TextFlag)


def taking(*groups: Iterator[inspect.Parameter]) -> Callable[[Any], Any]:
    """Puts `flags` in place of a command's `**options`, which then holds those that were given."""

    def add(command: Any) -> Any:
        *own, _ = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*own, *chain(*groups)])
        return command

    return add


@contextmanager
def interrupts() -> Iterator[threading.Event]:
    """An event that Ctrl-C or `kill` sets. An exception amid an import or a write would do harm."""
    asked = threading.Event()
    before = {each: signal.signal(each, lambda *_: asked.set()) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # ophyd takes a second to shut down
