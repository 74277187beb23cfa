"""The models' words about their options, for `explore?` and for docs/reference/options.md."""

import textwrap
from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, NamedTuple

from pydantic import BaseModel, TypeAdapter

from .axis import Axis
from .campaign import CampaignConfig
from .reduction import Reduction
from .run import BeamlineConfig, DeviceConfig, RunConfig


class Option(NamedTuple):
    default: Any
    meaning: str


def options_of(model: Any, but: Collection[str] = ()) -> dict[str, Option]:
    if issubclass(model, BaseModel):
        found = {name: (field.default, field.description) for name, field in model.model_fields.items()}
    else:
        schema = TypeAdapter(model).json_schema()["properties"]
        found = {
            field.name: (field.default, schema.get(field.name, {}).get("description"))
            for field in fields(model)
        }
    return {n: Option(d, " ".join((words or "").split())) for n, (d, words) in found.items() if n not in but}


def explore_options() -> dict[str, dict[str, Option]]:
    return {
        "The campaign": options_of(CampaignConfig, but=("start", "modes")),
        "Each axis": options_of(Axis, but=("name", "low", "high", "choices")) | options_of(DeviceConfig),
        "The pattern": options_of(Reduction),
        "The beamline": options_of(BeamlineConfig),
        "The session": options_of(RunConfig),
    }


def as_docstring(groups: Mapping[str, Mapping[str, Option]]) -> str:
    lines = []
    for title, options in groups.items():
        lines += ["", title, "-" * len(title)]
        lines += (
            textwrap.fill(f"{n}: {o.meaning}", 100, subsequent_indent="    ") for n, o in options.items()
        )
    return textwrap.indent("\n".join(lines), "    ")
