"""What a campaign is, as its folder remembers it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..science import Axis, Campaign

FORMAT = 1
# These set the pace and the end. Any other change would mix two experiments in one folder.
MAY_CHANGE = {"num", "budget_s", "precision", "dwell_s", "speed", "speed_down", "settle_s", "units"}
FUNCTION = "function "


@dataclass(frozen=True)
class Settings:
    axes: tuple[Axis, ...]
    options: dict[str, Any]  # Campaign's
    source: dict[str, Any] = field(default_factory=dict)  # the sample, the detectors and their reduction

    def campaign(self, **functions: Any) -> Campaign:
        """An empty campaign. A function is stored by name only, so settings from a file need it again."""
        options = self.options | functions
        for option, value in options.items():
            if isinstance(value, str) and value.startswith(FUNCTION):
                raise ValueError(f"this campaign's {option} is the {value}: pass it again, as {option}=")
        return Campaign(self.axes, **options)

    def to_json(self) -> str:
        def plain(value: Any) -> Any:
            if callable(value):
                return FUNCTION + getattr(value, "__name__", type(value).__name__)
            return np.asarray(value).tolist()

        axes = [asdict(axis) for axis in self.axes]
        whole = {"format": FORMAT, "axes": axes, "campaign": self.options, "source": self.source}
        return json.dumps(whole, indent=1, default=plain, allow_nan=False) + "\n"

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
                return cls(
                    tuple(Axis(**axis) for axis in stored["axes"]), stored["campaign"], stored["source"]
                )
        except (ValueError, KeyError, TypeError) as error:
            raise ValueError(f"{path} is not a campaign's settings: {error!r}") from None
        raise ValueError(f"{path} has format {stored['format']}, but this release reads {FORMAT}. Upgrade it")

    def conflicts(self, earlier: "Settings") -> list[str]:
        """The differences that forbid carrying on, in words."""
        was, now = earlier._identity(), self._identity()
        names = ["axes"] if was["axes"] != now["axes"] else list(was | now)
        return [
            f"{n} was {was.get(n)!r:.70}, not {now.get(n)!r:.70}" for n in names if was.get(n) != now.get(n)
        ]

    def _identity(self) -> dict[str, Any]:
        stored = json.loads(self.to_json())
        flat = {"axes": [axis.name for axis in self.axes], **stored["source"], **stored["campaign"]}
        for axis in stored["axes"]:
            flat |= {f"{axis['name']}'s {k}": value for k, value in axis.items() if k not in MAY_CHANGE}
        return {name: value for name, value in flat.items() if name not in MAY_CHANGE}
