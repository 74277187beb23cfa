"""The forms that `per_step` may have."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from typing import Any

from bluesky.utils import MsgGenerator, ensure_generator

from ....errors import UserError


class Form(Enum):
    """By the names of its first arguments. The first two are those that bluesky's `scan` takes."""

    AXES = ("detectors", "step", "pos_cache")
    ONE_AXIS = ("detectors", "motor", "step")
    DETECTORS = ("detectors",)
    BARE = ()


class Step:
    def __init__(self, function: Callable[..., Any], axes: int) -> None:
        self._function, self._form = function, _form(function)
        self._cache: dict[Any, Any] = defaultdict(lambda: None)
        self.moves = self._form in (Form.AXES, Form.ONE_AXIS)  # whether it is expected to move the axes
        if self._form is Form.ONE_AXIS and axes > 1:
            raise UserError(
                f"per_step takes (detectors, motor, step), which is for one axis, but there are {axes}. "
                "Give it the arguments (detectors, step, pos_cache)"
            )

    def __repr__(self) -> str:
        return repr(self._function)

    def will_move(self, targets: Mapping[Any, Any]) -> bool:
        """A step skips the devices that its `pos_cache` shows at their targets."""
        return self.moves and any(self._cache[device] != to for device, to in targets.items())

    def forget(self) -> None:
        self._cache.clear()

    def plan(self, detectors: Sequence[Any], targets: Mapping[Any, Any]) -> MsgGenerator[Any]:
        rest = {Form.AXES: (dict(targets), self._cache), Form.ONE_AXIS: next(iter(targets.items()))}
        arguments = [list(detectors), *rest.get(self._form, ())]
        made = self._function(*arguments[: len(self._form.value)])
        if not hasattr(made, "__iter__"):
            raise UserError(f"per_step must return a plan, not {made!r:.60}. Is a `yield from` missing?")
        return ensure_generator(made)


def _form(function: Any) -> Form:
    if not callable(function):
        raise UserError(
            "per_step must be a function that makes a new plan for each point, as in "
            f"per_step=lambda: count([det]), not {function!r:.60}"
        )
    signature = inspect.signature(function)
    names = tuple(signature.parameters)
    for form in Form:
        count = len(form.value)
        try:
            signature.bind(*form.value)
        except TypeError:
            continue
        if names[:count] == form.value or (form is Form.DETECTORS and names[0] == "dets"):
            return form
    raise UserError(
        "per_step must take (detectors, step, pos_cache) or (detectors, motor, step), as in bluesky's scan, "
        f"or only (detectors), or no arguments. This one takes ({', '.join(names)})"
    )
