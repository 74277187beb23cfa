"""Which of a run's data keys mean what."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import SetupError

DARK_RUN = "sc_dk_field_uid"  # xpdAcq's key, in the start document of a light run
# What the plan adds to each event, so that the documents say what was asked for, and why.
PREFIX = "sva_"
ID, REASON, BRANCH, MODE, AUTHOR = (PREFIX + name for name in ("id", "reason", "branch", "mode", "author"))
TARGET, BEAM_S = PREFIX + "target_", PREFIX + "beam_s"
START_S, END_S = PREFIX + "start_s", PREFIX + "end_s"  # of the exposure, on the beam clock
SCANNED = PREFIX + "scanned"  # with per_step: a device that it has moved between its events at this point
# On the fly, each before the axis's name: the readback during the exposure, and where the ramp was to end.
MEAN, FIRST, LAST, UNTIL = (f"{PREFIX}{name}_" for name in ("mean", "first", "last", "until"))
LIMIT = PREFIX + "limit_"  # 1 or -1 if a sensor reads as high or as low as its device can bring it, else 0


@dataclass(frozen=True)
class Keys:
    """The keys that the user named. Any may be left out."""

    pattern: str | list[str] | None = None
    abscissa: str | None = None
    monitor: str | None = None

    @property
    def patterns(self) -> list[str]:
        return [self.pattern] if isinstance(self.pattern, str) else list(self.pattern or ())

    def choose(self, offered: Mapping[str, Any], hinted: Collection[str], settings: Collection[str]) -> str:
        """The first pattern's key: the one named, or the only array, or the only number.

        Hints break a tie within one detector. `offered` holds the detectors' data keys, and `settings` the
        keys of their configuration.
        """
        on_offer = ", ".join(sorted(offered)) or "nothing"
        named = [*(("pattern", key) for key in self.patterns), ("monitor", self.monitor)]
        for option, key in [*named, ("abscissa", None if self.abscissa in settings else self.abscissa)]:
            if key is not None and key not in offered:
                raise SetupError(f"{option}={key!r} is not among the detectors' readings: {on_offer}")
        if self.pattern:
            return self.patterns[0]
        free = {key: about for key, about in offered.items() if key not in (self.abscissa, self.monitor)}
        arrays = [key for key, about in free.items() if is_array(about)]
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


def is_array(about: Mapping[str, Any]) -> bool:
    shape = list(about.get("shape") or ())
    return shape != [1] and (about["dtype"] == "array" or bool(shape) or bool(about.get("external")))


def frame_shape(about: Mapping[str, Any]) -> tuple[int, ...] | None:
    """The shape of one frame, if the descriptor can be believed. Old ones say (x, y, 0), or nothing."""
    shape = about.get("shape") or ()
    if not shape or not all(isinstance(n, int) and n > 0 for n in shape):
        return None
    return tuple(n for n in shape if n > 1)[-2:] or (1,)
