"""The tables of a campaign file. docs/queueserver.md describes each key."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, model_validator

from ..agent.adjudication.commands import Name
from ..beamline.plans.shutter import DARK_EVERY_S
from ..errors import UserError
from ..science import Axis

Seconds = Annotated[float, Field(gt=0)]


def beside(path: str | Path, info: ValidationInfo) -> Path:
    """A path is relative to the file that names it."""
    return Path(info.context or "", Path(path).expanduser()).resolve()


def refuse_unknown(given: Mapping[str, Any], known: Collection[str]) -> None:
    if unknown := next((key for key in given if key not in known), None):
        like = difflib.get_close_matches(unknown, known, 1)
        hint = f"Did you mean {like[0]}?" if like else f"The keys are {', '.join(known)}"
        raise UserError(f"{unknown} is an unknown key. {hint}")


def _no_secret(address: str) -> str:
    if "@" in address or "api_key=" in address:
        raise UserError("keep keys and passwords out of this file: they are taken from the environment")
    return address


Place = Annotated[Path, Field(strict=False), AfterValidator(beside)]
Address = Annotated[str, Field(min_length=1), AfterValidator(_no_secret)]


class Section(BaseModel):
    """Keys in PASSED_ON are kept as `model_extra`, for the class whose options they are to check."""

    model_config = ConfigDict(extra="allow", strict=True, allow_inf_nan=False)
    PASSED_ON: ClassVar[Collection[str]] = ()

    @model_validator(mode="before")
    @classmethod
    def _known(cls, given: Any) -> Any:
        if isinstance(given, dict):
            refuse_unknown(given, [*cls.model_fields, *cls.PASSED_ON])
        return given


class AxisSection(Section):
    PASSED_ON = tuple(field.name for field in fields(Axis))[1:]
    name: Name
    device: Name | None = None
    tolerance: Annotated[float, Field(gt=0)] | None = None

    @property
    def axis(self) -> Axis:
        return Axis(self.name, **self.model_extra or {})


class ModeSection(Section):
    seconds: Annotated[float, Field(ge=0)] = 0.0
    set: dict[str, bool | int | float | str] = {}
    detectors: list[Name] = []


class ShutterSection(Section):
    device: Name
    open: int | str | None = None
    closed: int | str | None = None
    dark_every_s: Annotated[float, Field(ge=0)] = DARK_EVERY_S


class QueueSection(Section):
    address: Annotated[Address, Field(pattern="^(tcp|ipc|https?)://")]
    user: Name = "sva"
    group: Name = "primary"
    start: bool = False
    outage_s: Seconds = 1800.0
    plan_timeout_s: Seconds = 6 * 3600.0


class DocumentsSection(Section):
    zmq: Address | None = None
    prefix: str = ""
    pickle: bool = False
    topics: list[Name] = []

    @model_validator(mode="after")
    def _one_source(self) -> "DocumentsSection":
        if bool(self.zmq) == bool(self.topics):
            raise UserError("give either zmq, the proxy's address, or topics, for Kafka")
        return self


class SuggestionsSection(Section):
    topics: Annotated[list[Name], Field(min_length=1)]
    endstation: Name


class KafkaSection(Section):
    servers: Address
    config: dict[str, bool | int | str] = {}


class TiledSection(Section):
    address: Annotated[Address, Field(pattern="^https?://")]
    store: bool = False
