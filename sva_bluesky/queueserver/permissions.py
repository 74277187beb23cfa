"""Whether the queueserver lets the agent's group run the campaign's plans, with their devices."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from inspect import Parameter
from itertools import chain, repeat
from typing import Any

from ..beamline.elapsed import ELAPSED
from ..beamline.proposal import Proposal
from ..config.axis import Axis
from ..errors import UserError
from .campaign_file import CampaignFile
from .client import QueueClient
from .inspection import PLAN, plan_for


def allowed_plans(file: CampaignFile, client: QueueClient, axes: Sequence[Axis]) -> list[str]:
    """The names of the campaign's plans. UserError if one of them could not run."""
    point = Proposal(0, {axis.name: axis.value(axis.low) for axis in axes})
    calls = [plan_for(file, [replace(point, mode=mode)], {}) for mode in file.modes or [None]]
    plans, allowed, existing = (
        client.call(what)[what] for what in ("plans_allowed", "devices_allowed", "devices_existing")
    )
    for call in calls:
        if objection := client.objection(call):
            raise UserError(objection)
    if unknown := [form.name for form in file.allowed_plans if form.name not in plans]:
        raise UserError(f"{unknown[0]} is not among the plans that the agent's group may run")
    # The manager lists no part of an area detector, so only a signal that it knows can be excluded.
    needed = [name for mode in file.modes.values() for name in mode.set if _lists(existing, name)]
    for call in (*calls, *(form.fill(point.position) for form in file.allowed_plans)):
        names = _device_names(call, plans[call["name"]]["parameters"])
        needed += [name for name in names if call["name"] == PLAN or _lists(existing, name)]
    for name in needed:
        if not _lists(allowed, name) and not (name == ELAPSED and file.axes[0].is_time):
            raise UserError(f"{name} is not among the devices that the agent's group may use")
    return [calls[0]["name"], *(form.name for form in file.allowed_plans)]


def _lists(devices: Mapping[str, Any], name: str) -> bool:
    """A device stays in the manager's tree, marked as excluded, if only parts of it are allowed."""
    node: Any = {"components": devices}
    for part in name.split("."):
        if (node := node.get("components", {}).get(part)) is None:
            return False
    return not node.get("excluded")


def _device_names(call: Mapping[str, Any], parameters: Sequence[Mapping[str, Any]]) -> Iterator[str]:
    """The words that the manager would turn into devices. It leaves one that is not allowed as text."""
    by_place = [p["name"] for p in parameters if p["kind"]["value"] <= Parameter.VAR_POSITIONAL]
    plain = {p["name"] for p in parameters if not p.get("convert_device_names", "annotation" not in p)}
    names = chain(by_place, *map(repeat, by_place[-1:]))
    for name, value in (*zip(names, call.get("args", ()), strict=False), *call["kwargs"].items()):
        if name not in plain:
            yield from _words(value)


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _words(part)
