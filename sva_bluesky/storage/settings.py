"""What a campaign is, as its folder remembers it."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ..beamline.proposal import OWN
from ..campaign import Campaign
from ..config.campaign import CampaignConfig, is_model_file, without_effect
from ..config.functions import FUNCTION, Strategy, stored_name
from ..errors import UserError
from ..learning import load_distance
from ..science import Axis
from ..science.validation import validate
from .database import FORMAT

# These set the pace and the end. Any other change would mix two experiments in one folder.
PACE = {"num", "budget_s", "precision", "acquisition", "dwell_s"}
PACE |= {"speed", "speed_down", "settle_s", "units", "fly"}
DEFAULTS = {  # as settings.json would have them
    name: list(value) if isinstance(value, tuple) else value
    for name, value in CampaignConfig()
    if name != "start"
}
SHARED = {"num", "budget_s", "dwell_s", "modes"}  # by all campaigns in a folder
MARGIN = 0.05  # of a range: how far beyond it someone else's measurement is still of use


@dataclass(frozen=True)
class Settings:
    axes: tuple[Axis, ...]
    options: dict[str, Any]  # Campaign's
    source: dict[str, Any] = field(default_factory=dict)  # the sample, the detectors and their reduction
    companions: Mapping[str, Mapping[str, Any]] = field(
        default_factory=dict
    )  # more campaigns: what they change

    def __post_init__(self) -> None:
        for name, own in self.companions.items():
            if name == OWN or not isinstance(own, Mapping):
                raise UserError('companions are named options, as in {"wide": {"strategy": "sobol"}}')
            if unknown := own.keys() - (DEFAULTS.keys() - SHARED):
                raise UserError(f"the companion {name!r} cannot have its own {min(unknown)}")

    def campaign(self, **changes: Any) -> Campaign:
        """An empty campaign. A function is stored by name only, so settings from a file need it again."""
        config = CampaignConfig.parse(self.options | changes)
        return Campaign.from_config(
            self.axes, config.model_copy(update={"distance": load_distance(config.distance)})
        )

    def with_models(self, place: Callable[[Path], Path]) -> "Settings":
        """The same, with each trained model's path changed."""

        def moved(value: Any) -> Any:
            if isinstance(value, Mapping):
                return {key: moved(each) for key, each in value.items()}
            return place(Path(value).expanduser()) if is_model_file(value) else value

        return replace(self, options=moved(self.options), companions=moved(self.companions))

    def without_functions(self) -> "Settings":
        """A folder holds only their names. The companions are left out too."""
        coded = [
            name for name, value in json.loads(self.to_json())["campaign"].items() if FUNCTION in str(value)
        ]
        coded += ["constraints"] * ("objectives" in coded)
        return replace(self, options={k: v for k, v in self.options.items() if k not in coded}, companions={})

    def needs(self) -> tuple[list[str], bool]:
        """The scalar readings that its campaigns learn from, and whether any of them needs a pattern.

        It refuses options that are wrong, or that would have no effect.
        """
        found = []
        for own in ({}, *self.companions.values()):
            config = CampaignConfig.parse({**self.options, **own})
            found.append(validate(self.axes, config))
            for option, why in without_effect(self.axes, config).items():
                if option in own or len(found) == 1:  # a companion may inherit it in vain
                    raise UserError(why)
        if self.axes[0].fly and not self.options.get("dwell_s"):
            raise UserError("fly needs dwell_s, the seconds of one exposure, which the detectors do not tell")
        return sorted({name for needs in found for name in needs.outcome_names}), any(
            n.pattern for n in found
        )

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
            if callable(value) or isinstance(value, Strategy):
                return stored_name(value)
            if is_dataclass(value):
                return {each.name: getattr(value, each.name) for each in fields(value)}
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
        config = CampaignConfig.parse(self.options)  # an objective can be spelt in several ways
        stored = json.loads(replace(self, options=config.changed()).to_json())
        idle = without_effect(self.axes, config)  # which format 2 could hold
        if "own_units" in idle:
            del stored["campaign"]["own_units"]
        if "weight" in idle:
            stored["campaign"]["objectives"][0]["weight"] = None
        for axis in stored["axes"]:
            axis["backoff"] = axis["approach"] and axis["backoff"]
        flat = {
            "axes": [axis.name for axis in self.axes],
            **stored["source"],
            **DEFAULTS,
            **stored["campaign"],
        }
        for axis in stored["axes"]:
            flat |= {f"{axis['name']}'s {k}": value for k, value in axis.items() if k not in PACE}
        return {name: value for name, value in flat.items() if name not in PACE}
