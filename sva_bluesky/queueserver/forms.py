"""A plan's call with blanks for the position. It is filled to queue a plan, and read to judge another's.

Others' calls come in the wire format of bluesky-adaptive 0.3 and 0.4.
"""

import math
import re
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ConfigDict, JsonValue, ValidationError

from ..agent.adjudication.commands import MAX_POINTS, Name, PlanCall, Point, Suggest
from ..beamline.proposal import Proposal
from ..config.base import Config
from ..errors import UserError

SUGGESTIONS = "agent_suggestions"  # the document's name. Others on the topic are commands for those agents.
MAX_VALUES = 10_000  # in one plan's arguments
ANYTHING = "*"
BLANK = re.compile(r"\{(.+)\}")


class PlanForm(Config):
    """An argument "{NAME}", at any depth, stands for that axis's position, and "*" for anything."""

    model_config = ConfigDict(allow_inf_nan=False)

    name: Name
    """The plan's, in the queueserver."""
    args: list[JsonValue] = []  # noqa: RUF012
    """Its positional arguments."""
    kwargs: dict[str, JsonValue] = {}  # noqa: RUF012
    """Its keyword arguments."""

    def blanks(self) -> set[str]:
        self.fill(asked := defaultdict[str, int](int))
        return set(asked)

    def fill(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"name": self.name, "args": _fill(self.args, values), "kwargs": _fill(self.kwargs, values)}

    def read(self, args: list[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """What a call puts in the blanks. It may add `md`; any other difference raises UserError."""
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
        except UserError as error:
            return f"{self.name} is not allowed with these arguments: {error}"
        return None if found == proposal.position else f"its plan goes to {found}, not to its position"


def _blank(value: Any) -> str | None:
    return found[1] if isinstance(value, str) and (found := BLANK.fullmatch(value)) else None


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


def as_command(doc: Mapping[str, Any], endstation: str, forms: Mapping[str, PlanForm]) -> Suggest | None:
    """None if it is for other endstations. As in the old adjudicator, it replaces its author's last."""
    try:
        batches = doc["suggestions"]  # with pydantic 1, releases before 0.3.2 send their keys as bytes
        if (batch := batches.get(endstation, batches.get(endstation.encode()))) is None:
            return None
        if len(batch) > MAX_POINTS:
            raise UserError(f"{len(batch)} suggestions at once are over the limit of {MAX_POINTS}")
        uid = doc["uid"] if "uid" in doc else doc["suggestions_uid"]  # before 0.3.2
        # A batch shares one suggestion_uid, so that cannot tell its points apart.
        points = [_point(one, f"{uid}/{endstation}/{n}", forms) for n, one in enumerate(batch)]
        return Suggest(author=doc["agent_name"], points=points, replace=True)
    except (KeyError, TypeError, AttributeError, RecursionError, ValidationError) as error:
        raise UserError(f"it is not an {SUGGESTIONS} message: {error!r}") from None


def _point(suggestion: Mapping[str, Any], key: str, forms: Mapping[str, PlanForm]) -> Point:
    room = [MAX_VALUES]
    args, kwargs = _plain([suggestion.get("plan_args", []), suggestion.get("plan_kwargs", {})], room)
    plan, position = PlanCall(name=suggestion["plan_name"], args=args, kwargs=kwargs), {}
    reason = f"suggestion {suggestion.get('suggestion_uid') or suggestion['ask_uid']}"  # before 0.3.2
    try:
        position = forms[plan.name].read(plan.args, plan.kwargs) if plan.name in forms else {}
    except UserError as error:  # without a position, the adjudicator drops it
        reason += f", whose arguments are not allowed: {error}"
    return Point.model_validate({"position": position, "plan": plan, "key": key, "reason": reason})


def _plain(value: Any, room: list[int]) -> Any:
    """Agents put NumPy's arrays in their arguments."""
    room[0] -= value.size if isinstance(value, np.ndarray) else 1
    if room[0] < 0:
        raise UserError(f"a plan's arguments hold over {MAX_VALUES} values")
    if isinstance(value, dict):
        return {key: _plain(part, room) for key, part in value.items()}
    if isinstance(value, list):
        return [_plain(part, room) for part in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
