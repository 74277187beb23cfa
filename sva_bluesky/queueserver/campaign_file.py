"""The campaign file: TOML in, and the agent's own objects out."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, JsonValue, ValidationError, ValidationInfo, field_validator, model_validator

from ..agent.adjudication.commands import Name
from ..config.reduction import FILES, Reduction
from ..config.run import RunConfig
from ..errors import UserError
from ..science import Axis
from ..storage.exports import COLUMNS
from ..storage.settings import DEFAULTS, Settings
from . import sections as s
from .forms import PlanForm

MAX_BYTES = 10_000_000  # room for a long list of candidates
ENDS = ("num", "budget_s", "precision", "candidates")


# ruff: noqa: RUF012  (pydantic copies a default)
class CampaignFile(s.Section):
    PASSED_ON = (
        *("abscissa_label", "adjudicator", "beam_timeout_s", "dashboard", "file_timeout_s"),
        *("max_failures", "speedup", "timeout_s", "webhook"),
    )
    sample: Name
    folder: s.Place
    detectors: list[Name] = []
    watch_only: bool = False
    prior: list[s.Place] = []
    match: dict[str, bool | int | float | str] = {}
    md: dict[str, JsonValue] = {}
    axes: Annotated[list[s.AxisSection], Field(min_length=1)]
    campaign: dict[str, Any] = {}
    companions: dict[Name, dict[str, Any]] = {}
    pattern: dict[str, Any] = {}
    modes: dict[Name, s.ModeSection] = {}
    shutter: s.ShutterSection | None = None
    plan: PlanForm | None = None
    allowed_plans: list[PlanForm] = []
    queue: s.QueueSection | None = None
    documents: s.DocumentsSection
    suggestions: s.SuggestionsSection | None = None
    kafka: s.KafkaSection | None = None
    tiled: s.TiledSection | None = None

    @classmethod
    def read(cls, path: Path, **changes: Any) -> Self:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES} bytes, so it is no campaign file")
        try:
            return cls.of(tomllib.loads(path.read_text(encoding="utf-8-sig")) | changes, path.parent)
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise UserError(f"{path}: {error}") from None

    @classmethod
    def of(cls, tables: Mapping[str, Any], home: Path = Path()) -> Self:
        """Relative paths start at `home`."""
        try:
            return cls.model_validate(tables, context=home)
        except ValidationError as error:
            raise UserError("; ".join(map(_complaint, error.errors()[:5]))) from None

    @field_validator("campaign")
    @classmethod
    def _campaign(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        s.refuse_unknown(given, [name for name in DEFAULTS if name != "modes"])
        if str(given.get("distance")).endswith(".safetensors"):
            return given | {"distance": str(s.beside(given["distance"], info))}
        return given

    @field_validator("pattern")
    @classmethod
    def _pattern(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        s.refuse_unknown(given, [field.name for field in fields(Reduction)])
        return {k: s.beside(v, info) if k in FILES and isinstance(v, str) else v for k, v in given.items()}

    @field_validator("md", "match")
    @classmethod
    def _metadata(cls, given: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        for key in given:
            if key in ("uid", "time", "sample_name") or key.startswith("sva") or set(key) & set("./"):
                raise UserError(f"{key} cannot be set here")
        return given

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if taken := {section.name for section in self.axes} & set(COLUMNS):
            raise UserError(f"an axis cannot be named {taken.pop()!r}: the exports have such a column")
        if (self.documents.topics or self.suggestions) and not self.kafka:
            raise UserError("topics need a [kafka] table with its servers")
        if not self.watch_only:
            self._check_plans()
        try:  # each of these checks its own options
            self.settings().needs(), self.reduction(), self.config()
        except (TypeError, AttributeError) as error:
            raise UserError(f"an option has a value of the wrong kind: {error}") from None
        return self

    def _check_plans(self) -> None:
        if not self.queue:
            raise UserError("it needs a [queue] table with the manager's address, or watch_only = true")
        if all(self.campaign.get(end) is None for end in ENDS):
            raise UserError(
                "say under [campaign] when to stop: num (points), budget_s (seconds) or precision"
            )
        if not self.plan and not all(self.groups()):
            raise UserError("name the detectors, or give the beamline's own [plan]")
        names = {section.name for section in self.axes}
        forms = [(form, names) for form in self.allowed_plans]
        if len({form.name for form in self.allowed_plans}) < len(forms):
            raise UserError("allowed_plans names a plan twice")
        if self.plan:
            forms.append((self.plan, names | ({"mode"} if self.modes else set())))
            if self.needs_own_plan():
                raise UserError("approach, [shutter] and a mode's set need sva_measure, so leave out [plan]")
        for form, wanted in forms:
            if form.blanks() != wanted:
                blanks = ", ".join(f'"{{{name}}}"' for name in sorted(wanted))
                raise UserError(f"the arguments of {form.name} must hold {blanks}, and no other blank")

    def needs_own_plan(self) -> bool:
        """Whether it asks for what only sva_measure does."""
        sets = any(mode.set for mode in self.modes.values())
        return sets or bool(self.shutter) or any(section.axis.approach for section in self.axes)

    def groups(self) -> list[list[str]]:
        """The detectors of each mode."""
        return [mode.detectors or self.detectors for mode in self.modes.values()] or [self.detectors]

    def wanted(self) -> dict[str, Any]:
        """What the start document of a run of this sample holds."""
        return self.match or {"sample_name": self.sample}

    def settings(self, axes: Sequence[Axis] = (), exposure_s: float | None = None) -> Settings:
        """With the `axes` and the exposure as the devices have them, if that is known."""
        options = DEFAULTS | {"dwell_s": 0.0 if self.modes else exposure_s or 0.0} | self.campaign
        if self.modes:
            options["modes"] = {name: mode.seconds for name, mode in self.modes.items()}
        source = {"sample": self.sample, "detectors": self.detectors, "match": self.match or None}
        return Settings(
            tuple(axes or (section.axis for section in self.axes)), options, source, self.companions
        )

    def reduction(self) -> Reduction:
        return Reduction(**self.pattern)

    def config(self, **more: Any) -> RunConfig:
        """Without a Tiled server, the runs go to a store in the folder."""
        checks = {form.name: form.objection for form in self.allowed_plans}
        more |= self.model_extra or {}
        return RunConfig(md=self.md, sample=self.sample, tiled=not self.tiled, allowed_plans=checks, **more)


def _complaint(error: Mapping[str, Any]) -> str:
    where = ".".join(str(part + 1) if isinstance(part, int) else part for part in error["loc"])
    plain = {"missing": "this key is missing", "extra_forbidden": "this key is unknown"}
    what = plain.get(error["type"], error["msg"].removeprefix("Value error, "))
    return f"{where}: {what}" if where else what
