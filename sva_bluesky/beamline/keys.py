"""Which of a run's data keys mean what."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..patterns.errors import SetupError

# What the plan adds to each event, so that the documents say what was asked for, and why.
NOTE = "sva_"
ID, REASON, BRANCH, TARGET = (f"{NOTE}{name}" for name in ("id", "reason", "branch", "target_"))


@dataclass(frozen=True)
class Keys:
    """The keys that the user named. Any may be left out."""

    pattern: str | None = None
    abscissa: str | None = None
    monitor: str | None = None

    def choose(self, offered: Mapping[str, Any], hinted: Collection[str], settings: Collection[str]) -> str:
        """The pattern's key: the one named, or the only array, or the only number.

        Hints break a tie within one detector. `offered` holds the detectors' data keys, and `settings` the
        keys of their configuration.
        """
        on_offer = ", ".join(sorted(offered)) or "nothing"
        for option, key in vars(self).items():
            if key is not None and key not in offered and not (option == "abscissa" and key in settings):
                raise SetupError(f"{option}={key!r} is not among the detectors' readings: {on_offer}")
        if self.pattern:
            return self.pattern
        free = {key: about for key, about in offered.items() if key not in (self.abscissa, self.monitor)}
        arrays = [key for key, about in free.items() if _is_array(about)]
        likely = arrays or [key for key, about in free.items() if about["dtype"] in ("number", "integer")]
        if len({free[key].get("object_name") for key in likely}) == 1:
            likely = [key for key in likely if key in hinted] or likely
        if len(likely) != 1:
            example = min(likely, default="KEY")
            raise SetupError(
                f"it is unclear which reading is the pattern. The detectors give: {on_offer}. "
                f"Choose one, as in pattern={example!r}"
            )
        return likely[0]


def _is_array(about: Mapping[str, Any]) -> bool:
    shape = list(about.get("shape") or ())
    return shape != [1] and (about["dtype"] == "array" or bool(shape) or bool(about.get("external")))
