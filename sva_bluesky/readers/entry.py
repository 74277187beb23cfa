"""One pattern as a file holds it, and the names that files give to things."""

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ..abscissae import D_NM, Q_NM, RADIANS, TWO_THETA, D, Q, R
from ..config.campaign import MAX_POINTS
from ..config.reduction import MAX_BINS
from ..errors import UserError
from ..states import Failure

MAX_NUMBERS = 200_000_000
ANGSTROM, NANOMETRE = r"Å|Å|angs|ångs|(?<![a-z])a(ng)?(?![a-z])", r"(?<![a-z])nm|nano"
QUANTITIES = {  # by the start of a name, and then by the unit. The first unit is the usual one
    r"q(?![a-z])": {ANGSTROM: Q, NANOMETRE: Q_NM},
    r"(2|two)[-_ *]?(theta|th|θ)|tth": {"deg|°": TWO_THETA, "rad(?!ial)": RADIANS},
    r"r(?![a-z\d])": {ANGSTROM: R},
    r"d([-_ ]?spacing)?(?![a-z*\d])": {ANGSTROM: D, NANOMETRE: D_NM},
}
KNOWN = {label for labels in QUANTITIES.values() for label in labels.values()}
OTHER_UNIT = re.compile(r"(?<![a-z])([cmnuµ]?m|px|pixels?)(?![a-z])|%", re.I)
SPECTRAL = re.compile(
    r"e($|[ _(\[])|(\w+[ _])?energy|wave(length|number)|lambda|raman|angle|tof|freq|ppm", re.I
)
ERRORS = re.compile(
    r"(?<![a-z])(?<!azimuthal_)(err(or)?s?|sig(mas?)?|esds?|su|std(ev)?|idev|variances?|uncertaint\w+)(?![a-z])",
    re.I,
)
CLOCK = "s since 1970"  # the unit of a position that was a timestamp
UNITS = re.compile(r"\s*[(\[](.*)[)\]]$")


@dataclass
class Entry:
    label: str = ""  # its source. A reader gives only the place in its file: ":12" for a row or frame
    y: np.ndarray = field(default_factory=lambda: np.empty(0))
    abscissa: np.ndarray | None = None
    quantity: str = ""  # what the abscissa is, if that is known
    unit_assumed: bool = False  # the file names the quantity, but not its unit
    wavelength: float | None = None  # in Å
    form: str = ""  # the format of its file
    column: str = ""  # the column or dataset that is the pattern
    time: float | None = None  # of the measurement, in seconds since 1970
    position: dict[str, Any] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # of the position
    refusal: str | None = None
    failure: Failure = Failure.FRAME  # the kind of the refusal, if there is one
    notes: list[str] = field(default_factory=list)  # what the user should know of how it was read
    flux: float | None = None
    shape: tuple[int, ...] = ()  # of the frame, if it was one
    scatters: bool | None = None  # as in `Pattern`
    errors: np.ndarray | None = None  # the standard deviation of each value of `y`, if the file states it
    seq_num: int = 1
    recorded: dict[str, Any] = field(default_factory=dict)  # further fields of its `Measurement`


@lru_cache(4096)
def stated_quantity(name: str) -> tuple[str, bool]:
    """The known abscissa that a name means, if any, and whether its unit had to be assumed."""
    for start, labels in QUANTITIES.items():
        if (found := re.match(start, name.strip(), re.I)) and not ERRORS.search(name):
            rest = name.strip()[found.end() :]
            if stated := [label for unit, label in labels.items() if re.search(unit, rest, re.I)]:
                return stated[-1], False
            if not OTHER_UNIT.search(rest):
                return next(iter(labels.values())), True
    return stated_quantity(unit) if "_" in (unit := unit_in(name)) else ("", False)  # as "radial [q_A^-1]"


def quantity_of(name: str) -> str:
    return stated_quantity(name)[0]


def is_abscissa(name: str) -> bool:
    return bool(quantity_of(name) or SPECTRAL.match(name))


def name_abscissa(entries: Iterable[Entry], name: str) -> None:
    quantity, assumed = stated_quantity(name)
    for entry in entries:
        entry.quantity, entry.unit_assumed = quantity or name, assumed


def titled(name: str, unit: str | None) -> str:
    return f"{name} ({unit})" if unit and not UNITS.search(name) else name


def unit_in(title: str) -> str:
    return found[1] if (found := UNITS.search(title)) else ""


def find_name(wanted: str, names: Sequence[str]) -> int | None:
    """The name itself or, failing that, one that differs only in case or by units in brackets."""
    for plain in (str, lambda name: UNITS.sub("", name).casefold()):
        found = [i for i, name in enumerate(names) if plain(name) == plain(wanted)]
        if len(found) > 1:
            raise UserError(f"{wanted!r} is the name of {len(found)} columns")
        if found:
            return found[0]
    return None


def named_values(wanted: Sequence[str], values: Mapping[str, Any]) -> dict[str, Any]:
    """Of those wanted names that `find_name` finds."""
    names = list(values)
    return {name: values[names[i]] for name in wanted if (i := find_name(name, names)) is not None}


def errors_beside(name: str, others: Sequence[str]) -> str | None:
    """Which of the `others`, arrays of the same shape, holds the errors of the array `name`."""
    for stem in (name, ""):  # as I_errors or I_sigma, or else plainly errors
        found = [other for other in others if ERRORS.search(other) and _bare(other) == _bare(stem)]
        if found := [other for other in found if other != name]:
            return found[0]
    return None


def _bare(name: str) -> str:
    return ERRORS.sub("", name).strip(" _.-").casefold()


def deviations(errors: Any, name: str) -> np.ndarray:
    """Standard deviations, from errors that their name may call variances."""
    return np.abs(errors, dtype=float) ** (0.5 if "variance" in name.lower() else 1)


def cause(error: Exception) -> str:
    """Why a file cannot be read. Each library fails in its own way on a damaged one."""
    text = error.strerror if isinstance(error, OSError) and error.strerror else str(error)
    return (
        text if isinstance(error, ValueError | OSError) else f"it is damaged ({type(error).__name__}: {text})"
    )


def listed(names: Iterable[object], most: int = 8) -> str:
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")


def check_amount(patterns: int, bins: int) -> None:
    if patterns > MAX_POINTS or bins > MAX_BINS or patterns * bins > MAX_NUMBERS:
        raise UserError(
            f"{patterns:,} patterns of {bins:,} bins are too many: the limits are {MAX_POINTS:,} patterns, "
            f"{MAX_BINS:,} bins and {MAX_NUMBERS:,} numbers in all"
        )


def check_unzipped(path: Path, limit: int = 10 * MAX_NUMBERS) -> None:
    with zipfile.ZipFile(path) as archive:
        if (size := sum(member.file_size for member in archive.infolist())) > limit:
            raise UserError(f"it unpacks to {size / 1e9:.1f} GB; the limit is {limit / 1e9:g} GB")
