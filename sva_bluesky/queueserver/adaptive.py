"""Suggestions in the wire format of bluesky-adaptive 0.3 and 0.4, as orders."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..agent.adjudication.commands import MAX_POINTS, PlanCall, Point, Suggest
from ..errors import UserError
from .forms import PlanForm

NAME = "agent_suggestions"  # of the document. Others on the topic are commands for those agents.
MAX_VALUES = 10_000  # in one plan's arguments


def as_order(doc: Mapping[str, Any], endstation: str, forms: Mapping[str, PlanForm]) -> Suggest | None:
    """None if it is for other endstations. As in the old adjudicator, it replaces its author's last."""
    try:
        if (batch := doc["suggestions"].get(endstation)) is None:
            return None
        if len(batch) > MAX_POINTS:
            raise UserError(f"{len(batch)} suggestions at once are over the limit of {MAX_POINTS}")
        # A batch shares one suggestion_uid, so that cannot tell its points apart.
        points = [_point(one, f"{doc['uid']}/{endstation}/{n}", forms) for n, one in enumerate(batch)]
        return Suggest(author=doc["agent_name"], points=points, replace=True)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"it is not an {NAME} message: {error!r}") from None


def _point(suggestion: Mapping[str, Any], key: str, forms: Mapping[str, PlanForm]) -> Point:
    room = [MAX_VALUES]
    args, kwargs = (
        _plain(suggestion.get("plan_args", []), room),
        _plain(suggestion.get("plan_kwargs", {}), room),
    )
    plan, position = PlanCall(name=suggestion["plan_name"], args=args, kwargs=kwargs), {}
    reason = f"suggestion {suggestion['suggestion_uid']}"
    try:
        position = forms[plan.name].read(plan.args, plan.kwargs) if plan.name in forms else {}
    except ValueError as error:  # without a position, the adjudicator drops it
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
