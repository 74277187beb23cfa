"""What a campaign is, as its folder remembers it."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..beamline.proposal import OWN
from ..campaign import Campaign
from ..errors import UserError
from ..learning import SUFFIX, load_distance
from ..science import Axis
from .database import FORMAT

# These set the pace and the end. Any other change would mix two experiments in one folder.
MAY_CHANGE = {
    "num",
    "budget_s",
    "precision",
    "acquisition",
    "dwell_s",
    "speed",
    "speed_down",
    "settle_s",
    "units",
}
DEFAULTS = {  # of Campaign's options, as settings.json would have them
    name: list(option.default) if isinstance(option.default, tuple) else option.default
    for name, option in inspect.signature(Campaign).parameters.items()
    if name not in ("axes", "start")
}
SHARED = {"num", "budget_s", "dwell_s", "modes"}  # by all campaigns in a folder
FUNCTION = "function "
MARGIN = 0.05  # of a range: how far beyond it someone else's measurement is still of use


@dataclass(frozen=True)
class Settings:
    axes: tuple[Axis, ...]
    options: dict[str, Any]  # Campaign's
    source: dict[str, Any] = field(default_factory=dict)  # the sample, the detectors and their reduction
    companions: dict[str, dict[str, Any]] = field(default_factory=dict)  # more campaigns: what they change

    def __post_init__(self) -> None:
        for name, own in self.companions.items():
            if name == OWN or not isinstance(own, Mapping):
                raise UserError('companions are named options, as in {"wide": {"strategy": "sobol"}}')
            if unknown := own.keys() - (DEFAULTS.keys() - SHARED):
                raise UserError(f"the companion {name!r} cannot have its own {min(unknown)}")

    def campaign(self, **functions: Any) -> Campaign:
        """An empty campaign. A function is stored by name only, so settings from a file need it again."""
        options = self.options | functions
        for option, value in options.items():
            if isinstance(value, str) and value.startswith(FUNCTION):
                raise UserError(f"this campaign's {option} is the {value}: pass it again, as {option}=")
        return Campaign(
            self.axes, **options | {"distance": load_distance(options.get("distance", "euclidean"))}
        )

    def with_models(self, place: Callable[[Path], Path]) -> "Settings":
        """The same, with each trained model's path changed."""

        def moved(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: moved(each) for key, each in value.items()}
            is_model = isinstance(value, Path) or (isinstance(value, str) and value.lower().endswith(SUFFIX))
            return place(Path(value).expanduser()) if is_model else value

        return replace(self, options=moved(self.options), companions=moved(self.companions))

    def needs(self) -> tuple[list[str], bool]:
        """The scalar readings that its campaigns learn from, and whether any of them needs a pattern."""
        campaigns = [self.campaign(**own) for own in ({}, *self.companions.values())]
        names = {name for campaign in campaigns for name in campaign.outcome_names}
        return sorted(names), any(campaign.needs_pattern for campaign in campaigns)

    def astray(self, position: Mapping[str, Any]) -> str | None:
        """Why a measurement that nobody here asked for lies too far out to learn from."""
        for axis in self.axes:
            value, margin = position.get(axis.name), MARGIN * axis.span
            if isinstance(value, float | int) and not axis.low - margin <= value <= axis.high + margin:
                return f"{axis.name}: {value:g} is outside this campaign's {axis.low:g} to {axis.high:g}"
        return None

    def to_json(self) -> str:
        def plain(value: Any) -> Any:
            if isinstance(value, Path):
                return value.name  # a model, which the folder holds
            if is_dataclass(value) and not callable(value):
                return {each.name: getattr(value, each.name) for each in fields(value)}
            if callable(value):
                return FUNCTION + getattr(value, "__name__", type(value).__name__)
            return np.asarray(value).tolist()

        axes = [asdict(axis) for axis in self.axes]
        whole = {"format": FORMAT, "axes": axes, "campaign": self.options, "source": self.source}
        return (
            json.dumps(whole | {"companions": self.companions}, indent=1, default=plain, allow_nan=False)
            + "\n"
        )

    def summary(self) -> dict[str, Any]:
        """For a start document."""
        stored = json.loads(self.to_json())
        stored["campaign"].pop("candidates", None)
        return {"axes": stored["axes"], **stored["campaign"]}

    @classmethod
    def read(cls, path: Path) -> "Settings":
        try:
            stored = json.loads(path.read_bytes())
            if stored["format"] <= FORMAT:
                axes = tuple(Axis(**axis) for axis in stored["axes"])
                found = cls(axes, stored["campaign"], stored["source"], stored.get("companions", {}))
                return found.with_models(lambda model: path.with_name(model.name))
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is not a campaign's settings: {error!r}") from None
        raise UserError(f"{path} has format {stored['format']}, but this release reads {FORMAT}. Upgrade it")

    def conflicts(self, earlier: "Settings") -> list[str]:
        """The differences that forbid carrying on, in words."""
        was, now = earlier._identity(), self._identity()
        names = ["axes"] if was["axes"] != now["axes"] else list(was | now)
        return [
            f"{n} was {was.get(n)!r:.70}, not {now.get(n)!r:.70}" for n in names if was.get(n) != now.get(n)
        ]

    def _identity(self) -> dict[str, Any]:
        stored = json.loads(self.to_json())
        flat = {
            "axes": [axis.name for axis in self.axes],
            **stored["source"],
            **DEFAULTS,
            **stored["campaign"],
        }
        for axis in stored["axes"]:
            flat |= {f"{axis['name']}'s {k}": value for k, value in axis.items() if k not in MAY_CHANGE}
        return {name: value for name, value in flat.items() if name not in MAY_CHANGE}
