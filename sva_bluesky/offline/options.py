"""What to read, and how. docs/analyse.md describes each option."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from typing import Any

from ..config.reduction import Reduction
from ..errors import UserError
from ..readers.entry import Entry
from ..readers.names import Names
from ..science.space.axes import check_number
from ..storage.settings import Settings


@dataclass(frozen=True)
class Options:
    axes: tuple[str, ...] = ()
    names: Names | None = None
    positions: str | PathLike[str] | None = None
    wavelength: float | None = None
    query: Mapping[str, Any] | None = None
    uids: Sequence[str] = ()
    skip_bad: bool = False
    trust_pickle: bool = False
    scheduler: str | None = None
    progress: bool = False
    reduction: dict[str, Any] = field(default_factory=dict)  # those of a `Reduction` that were given

    @classmethod
    def parse(cls, **given: Any) -> "Options":
        given = {{"mask": "pixel_mask"}.get(k, k): value for k, value in given.items() if value is not None}
        reduction = {name: given.pop(name) for name in Reduction.model_fields if name in given}
        if unknown := set(given) - {f.name for f in fields(cls)}:
            raise UserError(f"there is no option {min(unknown)!r}; docs/analyse.md lists them")
        for name in ("axes", "uids"):
            words = given.get(name, ())
            given[name] = tuple(
                word.strip() for word in (words.split(",") if isinstance(words, str) else words)
            )
            if not all(given[name]) or len(set(given[name])) < len(given[name]):
                raise UserError(f"{name} must be distinct names with commas between them, not {words!r}")
        if "names" in given:
            given["names"] = Names(given["names"])
        if "wavelength" in given:
            check_number("wavelength", given["wavelength"], above=0)
        Reduction.parse(reduction)
        return cls(**given, reduction=reduction)

    @property
    def sought(self) -> tuple[str, ...]:
        """The numbers to look for beside each pattern."""
        return (*self.axes, *filter(None, map(self.reduction.get, ("monitor", "exposure"))))


@dataclass
class LoadedData:
    """All that some inputs hold."""

    entries: list[Entry] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    recorded: Settings | None = None  # of the campaign that took them, if one did
    title: str = ""
