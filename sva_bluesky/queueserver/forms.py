"""A plan's call with blanks for the position. It is filled to queue a plan, and read to judge another's."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..agent.adjudication.commands import PlanCall
from ..beamline.proposal import Proposal
from ..errors import UserError

ANYTHING = "*"
BLANK = re.compile(r"\{(.+)\}")


class PlanForm(PlanCall):
    """An argument "{NAME}", at any depth, stands for that axis's position, and "*" for anything."""

    def blanks(self) -> set[str]:
        return {name for leaf in _leaves([self.args, self.kwargs]) if (name := _blank(leaf))}

    def fill(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"name": self.name, "args": _fill(self.args, values), "kwargs": _fill(self.kwargs, values)}

    def read(self, args: list[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What a call puts in the blanks. It may add `md`; any other difference raises ValueError."""
        found: dict[str, Any] = {}
        free = {"md": ANYTHING} if "md" in kwargs else {}
        _match(self.args, args, found, "args")
        _match(self.kwargs | free, kwargs, found, "kwargs")
        return found

    def objection(self, proposal: Proposal) -> str | None:
        """The limits are held against a proposal's position, so its plan must go there and nowhere else."""
        assert proposal.plan
        try:
            found = self.read(proposal.plan["args"], proposal.plan["kwargs"])
        except ValueError as error:
            return f"{self.name} is not allowed with these arguments: {error}"
        return None if found == proposal.position else f"its plan goes to {found}, not to its position"


def _blank(value: Any) -> str | None:
    return found[1] if isinstance(value, str) and (found := BLANK.fullmatch(value)) else None


def _leaves(form: Any) -> Iterator[Any]:
    if isinstance(form, dict | list):
        for part in form.values() if isinstance(form, dict) else form:
            yield from _leaves(part)
    else:
        yield form


def _fill(form: Any, values: Mapping[str, Any]) -> Any:
    if isinstance(form, dict):
        return {key: _fill(part, values) for key, part in form.items()}
    if isinstance(form, list):
        return [_fill(part, values) for part in form]
    return values[name] if (name := _blank(form)) else form


def _match(form: Any, given: Any, found: dict[str, Any], where: str) -> None:
    if name := _blank(form):
        usable = isinstance(given, str) or (type(given) in (int, float) and math.isfinite(given))
        if not usable or found.setdefault(name, given) != given:
            raise UserError(f"{where} is {given!r:.80}, which is not one position of {name}")
    elif isinstance(form, dict) and isinstance(given, dict) and form.keys() == given.keys():
        for key, part in form.items():
            _match(part, given[key], found, f"{where}[{key!r}]")
    elif isinstance(form, list) and isinstance(given, list) and len(form) == len(given):
        for index, part in enumerate(form):
            _match(part, given[index], found, f"{where}[{index}]")
    elif form not in (ANYTHING, given):
        raise UserError(f"{where} is {given!r:.80}, not {form!r:.80}")
