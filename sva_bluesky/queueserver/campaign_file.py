"""The campaign file: TOML in, and the agent's own objects out."""

# ruff: noqa: RUF012  (pydantic copies a default)
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import ConfigDict, Field, JsonValue, ValidationInfo, field_validator, model_validator

from ..agent.adjudication.commands import Name
from ..beamline.elapsed import check_alone
from ..config.axis import Axis
from ..config.base import Flag, refuse_unknown
from ..config.campaign import ENDS, CampaignConfig, is_model_file
from ..config.reduction import FILES, Reduction
from ..config.run import RunConfig, SessionConfig
from ..errors import UserError
from ..storage.exports import COLUMNS
from ..storage.settings import DEFAULTS, Settings
from . import sections as s
from .forms import PlanForm

MAX_BYTES = 10_000_000  # room for a long list of candidates


class CampaignFile(SessionConfig):
    """Paths are relative to the file."""

    model_config = ConfigDict(allow_inf_nan=False)

    sample: Name
    """Its runs get this `sample_name`. It learns from every run that has it, also those taken by hand or
    earlier."""
    folder: s.Place
    """Where the campaign is kept. The same command on the same folder carries on."""
    detectors: list[Name] = []
    """Their names in the queueserver."""
    watch_only: Flag = False
    """As `--watch-only`: give advice, and queue nothing. It then needs no [queue]."""
    prior: list[s.Place] = []
    """Files of past data for a new campaign: whatever `sva analyse` reads."""
    match: dict[str, s.Value] = {}
    """Other values by which to know the sample's runs from their start documents, in place of
    `sample_name`."""
    md: dict[str, JsonValue] = {}
    """More metadata for its runs."""
    axes: Annotated[list[s.AxisSection], Field(min_length=1)]
    """One [[axes]] table for each: `name`, which is the readback's data key, and `low` and `high`, or
    `choices`. Then `device`, `tolerance`, `rate`, `rate_units` and any option of an axis."""
    campaign: CampaignConfig = Field(default_factory=CampaignConfig)
    """The options of the campaign, but for `start` and `modes`."""
    companions: dict[Name, dict[str, Any]] = {}
    """[companions.NAME]: more campaigns that take turns with it, each with the options that it changes."""
    pattern: Reduction = Field(default_factory=Reduction)
    """How frames become patterns."""
    modes: dict[Name, s.ModeSection] = {}
    """[modes.NAME]: a quick and a slow measurement."""
    shutter: s.ShutterSection | None = None
    """A fast shutter, for darks."""
    plan: PlanForm | None = None
    """The beamline's own plan, in place of `sva_measure`."""
    allowed_plans: list[PlanForm] = []
    """One [[allowed_plans]] table for each plan that other agents may ask for."""
    queue: s.QueueSection | None = None
    """The queueserver's manager."""
    documents: s.DocumentsSection
    """Where the documents come from."""
    suggestions: s.SuggestionsSection | None = None
    """Where other agents' suggestions come from."""
    kafka: s.KafkaSection | None = None
    """The brokers, for `topics`."""
    tiled: s.TiledSection | None = None
    """The beamline's Tiled server. Without it, the runs go to a store in the folder."""

    @classmethod
    def read(cls, path: Path, **changes: Any) -> Self:
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES} bytes, so it is no campaign file")
        try:
            return cls.of(tomllib.loads(path.read_text(encoding="utf-8-sig")) | changes, path.parent)
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8") from None
        except (ValueError, RecursionError) as error:  # tomllib's are ValueErrors too
            raise UserError(f"{path}: {error}") from None

    @classmethod
    def of(cls, tables: Mapping[str, Any], home: Path = Path()) -> Self:
        """Relative paths start at `home`."""
        return cls.parse(tables, home)

    @field_validator("campaign", "companions", "pattern", mode="before")
    @classmethod
    def _paths(cls, given: Any, info: ValidationInfo) -> Any:
        def placed(key: str, value: Any) -> Any:
            if isinstance(value, dict):
                return {name: placed(key if key in FILES else name, part) for name, part in value.items()}
            is_file = key in FILES if info.field_name == "pattern" else is_model_file(value)
            return str(s.beside(value, info)) if is_file and isinstance(value, str) else value

        if info.field_name == "campaign" and isinstance(given, dict):
            refuse_unknown(given, [name for name in DEFAULTS if name != "modes"])
        return placed("", given)

    @field_validator("md", "match")
    @classmethod
    def _metadata(cls, given: dict[str, Any]) -> dict[str, Any]:
        for key in given:
            if key in ("uid", "time", "sample_name") or key.startswith("sva") or set(key) & set("./"):
                raise UserError(f"{key} cannot be set here")
        return given

    @model_validator(mode="after")
    def _whole(self) -> Self:
        if taken := {section.name for section in self.axes} & set(COLUMNS):
            raise UserError(f"an axis cannot be named {taken.pop()!r}: the exports have such a column")
        if bool(self.documents.topics or self.suggestions) != bool(self.kafka):
            idle = "[kafka] would have no effect: neither [documents] nor [suggestions] has topics"
            raise UserError(idle if self.kafka else "topics need a [kafka] table with its servers")
        if not self.watch_only:
            self._check_plans()
        self.pattern.check_modes(self.modes)
        settings = self.settings()
        for name, own in self.companions.items():
            try:
                CampaignConfig.parse(settings.options | own)
            except UserError as error:
                raise UserError(f"companions.{name}: {error}") from None
        if not any(section.fly for section in self.axes):  # that waits for the devices' speed and exposure
            settings.needs()
        return self

    def _check_plans(self) -> None:
        if not self.queue:
            raise UserError("it needs a [queue] table with the manager's address, or watch_only = true")
        check_alone([section.is_time for section in self.axes])
        runs_out = self.axes[0].is_time and self.axes[0].fly
        if not runs_out and all(getattr(self.campaign, end) is None for end in ENDS):
            raise UserError(
                "say under [campaign] when to stop: num (points), budget_s (seconds) or precision"
            )
        if not self.plan and not all(self.groups()):
            raise UserError("name the detectors, or give the beamline's own [plan]")
        if self.suggestions and not self.allowed_plans:
            raise UserError("[suggestions] would have no effect: name their plans in [[allowed_plans]]")
        names = {section.name for section in self.axes}
        forms = [(form, names) for form in self.allowed_plans]
        if len({form.name for form in self.allowed_plans}) < len(forms):
            raise UserError("allowed_plans names a plan twice")
        if self.plan:
            forms.append((self.plan, names | ({"mode"} if self.modes else set())))
            if self.needs_own_plan() or self.timeout_s:
                raise UserError(
                    "fly, elapsed time, approach, timeout_s, [shutter] and a mode's set need sva_measure, "
                    "so leave out [plan]"
                )
        for form, wanted in forms:
            if form.blanks() != wanted:
                blanks = ", ".join(f'"{{{name}}}"' for name in sorted(wanted))
                raise UserError(f"the arguments of {form.name} must hold {blanks}, and no other blank")

    def needs_own_plan(self) -> bool:
        """Whether it asks for what only sva_measure does."""
        sets = any(mode.set for mode in self.modes.values())
        return sets or bool(self.shutter) or any(a.axis.approach or a.fly or a.is_time for a in self.axes)

    def groups(self) -> list[list[str]]:
        """The detectors of each mode."""
        return [mode.detectors or self.detectors for mode in self.modes.values()] or [self.detectors]

    def wanted(self) -> dict[str, Any]:
        """What the start document of a run of this sample holds."""
        return self.match or {"sample_name": self.sample}

    def settings(self, axes: Sequence[Axis] = (), exposure_s: float | None = None) -> Settings:
        """With the `axes` and the exposure as the devices have them, if that is known."""
        modes = {name: mode.seconds for name, mode in self.modes.items()} or None
        options = DEFAULTS | {"dwell_s": 0.0 if modes else exposure_s or 0.0, "modes": modes}
        source = {"sample": self.sample, "detectors": self.detectors, "match": self.match or None}
        axes = axes or [section.axis for section in self.axes]
        return Settings(tuple(axes), options | self.campaign.changed(), source, self.companions)

    def config(self, **more: Any) -> RunConfig:
        shared = {name: getattr(self, name) for name in (*SessionConfig.model_fields, "md", "sample")}
        return RunConfig.parse(shared | {"tiled": not self.tiled} | more)
