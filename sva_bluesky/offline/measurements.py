"""From entries to a campaign that holds them, and to where it would measure next."""

import ctypes
import math
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from ..config.analysis import ReadConfig
from ..errors import UserError
from ..readers.abscissae import align
from ..readers.entry import Entry, check_amount, listed
from ..reduction.reducer import Pattern
from ..science import Axis
from ..science.series.blocks import LARGE
from ..states import Failure
from ..storage.exports import COLUMNS
from ..storage.records import Measurement
from ..storage.settings import Settings
from .loaded import LoadedData
from .naming import apply_names, apply_wavelength, count_from_start, summary, unify_units

KEPT = ("distance", "abscissa_range", "scale", "own_units", "constraints", "modes")  # of a recorded campaign
UNLIKE = 10  # axes whose spans differ so many times are taken to be in unlike units
LEG, JITTER = 10, 0.01  # a ramp's fewest points, and the share of its span by which it may step back
NUMBERED = "number"  # the axis of patterns that have no position
WAY = re.compile(  # in a name. A group is the way down. "setup" is no way, but "rampUp" is
    r"(?i:(cool|decreas|decompress)|heat|warm|increas|compress)"
    r"|(?:(?<![A-Za-z])|(?<=ramp)|(?<=[a-z])(?=[A-Z]))(?i:(down)|up)(?![a-z])"
)
TIMES = ("s", "min", "h")  # units of an axis that cannot go back
DISAGREE = 3  # times as much as the repeats that are most alike, which differ by their noise


def prepare(data: LoadedData, options: ReadConfig) -> tuple[list[Entry], list[str]]:
    """Refuse what is useless, and put the rest on one abscissa. Returns those, and the names of the axes."""
    for entry in data.entries:
        entry.refusal = entry.refusal or _objection(entry)
    if not (good := [entry for entry in data.entries if not entry.refusal]):
        reasons = by_reason(data.refused)
        blank = data.entries and all(entry.failure is Failure.BLANK for entry in data.entries)
        fault = "every frame holds only noise" if blank else "there is no pattern to analyse"
        raise UserError("\n".join([f"{fault}.", *reasons, *data.notes]))
    check_amount(len(good), len(good[0].y))
    names = list(options.axes or dict.fromkeys(name for entry in good for name in entry.position))
    if not names:
        names = [NUMBERED]
        for number, entry in enumerate(good, 1):
            entry.position = {NUMBERED: float(number)}
        if len(good) > 1:
            data.notes.append(
                "No positions were given (--names, --positions or --axes), so they are numbered."
            )
    for name in names:
        if name in COLUMNS:
            raise UserError(f"an axis cannot be named {name!r}, which is a column of the exports")
        if lacking := [entry.label for entry in good if name not in entry.position]:
            fault = f"no {name} is given for {listed(lacking, 3)}. Give --names or --positions"
            raise UserError("\n".join([fault, *data.notes]))
    data.notes += unify_units(good, names) + count_from_start(good, names)
    apply_names(good, names, options)
    if len(names) == 1 and names != [NUMBERED] and (ordered := _in_named_order(good, names[0])):
        good, data.entries = ordered, ordered + [entry for entry in data.entries if entry.refusal]
        data.notes.append(f"The names say which way {names[0]} went. The way up was taken to come first.")
    data.summary = summary(good, names)
    data.notes += apply_wavelength(good, options.wavelength)
    if not data.recorded:  # a campaign has its own way, and the values should be the live ones
        data.notes += align(good)
        good = [entry for entry in good if not entry.refusal]
    if gappy := [entry.label for entry in good if entry.flux is None and not np.isfinite(entry.y).all()]:
        data.notes.append(f"Empty or infinite values, which count as no change: {listed(gappy, 3)}.")
    return good, names


def _in_named_order(good: list[Entry], name: str) -> list[Entry] | None:
    """Up and then down, by words such as heat and cool. None if times or the names' own order say more."""
    x = np.array([entry.position[name] for entry in good])
    if x.dtype.kind != "f" or all(e.time or not e.form for e in good) or good[0].units.get(name) in TIMES:
        return None
    words = [WAY.findall(entry.label) for entry in good]
    ways = np.array([(-1 if any(own[-1]) else 1) if own else 0 for own in words])
    ways[ways == 0] = -1 if ways.min() == 0 else 1  # often only one way is named
    legs = np.split(ways * x, np.flatnonzero(np.diff(ways)) + 1)
    if len(legs) == 1 or min(np.ptp(x[ways == way]) for way in (1, -1)) == 0:
        return None
    if all(len(leg) > 1 and np.diff(leg).min() >= -JITTER * np.ptp(x) for leg in legs):
        return None
    return [good[i] for i in np.lexsort((ways * x, -ways))]


def by_reason(refused: list[tuple[str, str]]) -> list[str]:
    """A line for each of the first few reasons."""
    sources = defaultdict[str, dict[str, None]](dict)
    for source, reason in refused:
        sources[reason][source] = None
    return [f"  {listed(names, 3)}: {reason}" for reason, names in list(sources.items())[:8]]


def _objection(entry: Entry) -> str | None:
    for name, value in entry.position.items():
        if isinstance(value, float) and not np.isfinite(value):
            return f"its {name} is not a finite number"
    if not (finite := np.isfinite(entry.y)).any():
        return "it has no finite value"
    return "every value is zero" if finite.size > 1 and not entry.y[finite].any() else None


def settings_for(data: LoadedData, good: list[Entry], names: list[str], chosen: dict[str, Any]) -> Settings:
    """`chosen` holds the user's own options of the campaign. The rest suit the data."""
    if data.recorded and [axis.name for axis in data.recorded.axes] == names:
        axes = list(data.recorded.axes)  # on a slow axis, the live answer allowed for the sample's memory
        usual = {name: value for name, value in data.recorded.options.items() if name in KEPT}
    else:
        axes = _axes(good, names, data.notes)
        if len(axes) == 1 and _mark_branches(good, axes[0].name):
            data.notes.append(f"{axes[0].name} goes there and back, so the two ways are analysed apart.")
            axes = [replace(axes[0], approach="both")]
        elif len(axes) == 1 and (passes := _passes(good, axes[0].name)) > 1:
            data.notes.append(
                f"{axes[0].name} covers its range {passes} times, and all count as one series. "
                "If they differ, as heating and cooling do, analyse each on its own."
            )
        if len(axes) == 1 and (unlike := _unlike_repeats(good, axes[0].name)):
            data.notes.append(
                f"{unlike[0].label} and {unlike[1].label} have the same {axes[0].name} but differ. "
                "All count as one series. If they belong to different ramps, analyse each on its own."
            )
        spans, units = [axis.span for axis in axes], {axis.units for axis in axes}
        alike = len(units - {""}) < 2 and ("" not in units or max(spans) < UNLIKE * min(spans))
        if not alike and len(axes) > 1 and "own_units" not in chosen:
            data.notes.append(
                "The axes seem to be in unlike units, so each counts by its range (--own-units)."
            )
        usual = {"own_units": alike}
    return Settings(tuple(axes), usual | chosen)


def _axes(good: list[Entry], names: list[str], notes: list[str]) -> list[Axis]:
    if texts := [name for name in names if any(isinstance(e.position[name], str) for e in good)]:
        labels = {name: sorted({str(e.position[name]) for e in good}) for name in texts}
        is_label = all(isinstance(e.position[name], str) for name in texts for e in good)
        if not is_label or len(texts) == len(names) or min(map(len, labels.values())) < 2:
            raise UserError(f"{texts[0]} holds text, but an axis needs numbers, or several samples' labels")
        found = {axis.name: axis for axis in _axes(good, [n for n in names if n not in texts], notes)}
        found |= {name: Axis(name, choices=own) for name, own in labels.items()}
        return [found[name] for name in names if name in found]
    ranges = {name: (min(v := [e.position[name] for e in good]), max(v)) for name in names}
    varied = [name for name, (low, high) in ranges.items() if low < high] or names
    notes += [f"{n} is {ranges[n][0]:g} throughout, so it is no axis." for n in names if n not in varied]
    axes = []
    for name in varied:
        unit = next(filter(None, (entry.units.get(name) for entry in good)), "")
        low, high = ranges[name]
        margin = 0 if low < high else 0.05 * abs(low) or 1
        axes.append(Axis(name, low - margin, high + margin, units=unit))
    return axes


def _mark_branches(good: list[Entry], name: str) -> bool:
    """Of a ramp that turns once. Taken as one, its hysteresis would read as further transitions."""
    x = np.array([entry.position[name] for entry in good])
    for sign, ways in ((1, ("up", "down")), (-1, ("down", "up"))):
        turn = int(np.argmax(sign * x)) + 1
        legs = (sign * x[:turn], -sign * x[turn:])
        if all(_is_ramp(leg, np.ptp(x)) for leg in legs):
            for i, entry in enumerate(good):
                entry.recorded = entry.recorded | {"branch": ways[i >= turn]}
            return True
    return False


def _passes(good: list[Entry], name: str) -> int:
    """How many ramps start anew, as when files named a_* and b_* are each sorted by temperature."""
    x = np.array([entry.position[name] for entry in good])
    legs = np.split(x, np.flatnonzero(np.abs(np.diff(x)) > np.ptp(x) / 2) + 1)
    return sum(_is_ramp(leg, np.ptp(x)) or _is_ramp(-leg, np.ptp(x)) for leg in legs)


def _unlike_repeats(good: list[Entry], name: str) -> tuple[Entry, Entry] | None:
    """Files named 300K_a and 300K_b may be two ramps, which the order of the names has shuffled together."""
    pairs = [
        (a, b) for a, b in pairwise(good) if a.form and not a.time and a.position[name] == b.position[name]
    ]
    if len(pairs := [(a, b) for a, b in pairs if a.y.shape == b.y.shape]) < LEG:
        return None

    def shape(entry: Entry) -> np.ndarray:
        y = np.nan_to_num(entry.y, posinf=0, neginf=0)
        return y / (np.linalg.norm(y) or 1)

    gaps = [np.linalg.norm(shape(a) - shape(b)) for a, b in pairs]
    return pairs[np.argmax(gaps)] if max(gaps) > DISAGREE * np.quantile(gaps, 0.25) + 1e-9 else None


def _is_ramp(x: np.ndarray, span: float) -> bool:
    """It rises over half of the span or more, but for a readback's jitter."""
    return len(x) >= LEG and np.ptp(x) > span / 2 and (np.maximum.accumulate(x) - x).max() < JITTER * span


def share_memory(good: list[Entry]) -> None:
    """Many patterns become the rows of one read-only matrix, which a campaign takes without a copy."""
    for name in ("y", "errors"):
        shapes = {np.shape(getattr(entry, name)) for entry in good}
        if len(shapes) == 1 and len(good) * math.prod(shape := shapes.pop()) > LARGE:
            whole = np.empty((len(good), *shape))
            for entry, row in zip(good, whole, strict=True):
                row[:] = getattr(entry, name)
                setattr(entry, name, row)
            whole.flags.writeable = False
            with suppress(AttributeError, OSError, TypeError):  # glibc would keep what the rows took before
                ctypes.CDLL(None).malloc_trim(0)


def as_measurements(entries: list[Entry], axes: tuple[Axis, ...]) -> list[Measurement]:
    taken, found = Counter[tuple[str, int]](), []
    for entry in entries:
        seq_num = entry.seq_num + taken[entry.label, entry.seq_num]  # the journal needs each pair once
        taken[entry.label, entry.seq_num] += 1
        m = Measurement(entry.label, seq_num, "", entry.time or 0.0, None, {}, {}, None)
        if entry.refusal:
            m = replace(m, refusal=entry.refusal, failure=entry.failure)
        else:
            pattern = Pattern(entry.y, entry.abscissa, entry.flux, entry.y.shape, errors=entry.errors)
            m = replace(m, position={axis.name: entry.position[axis.name] for axis in axes}, pattern=pattern)
        found.append(replace(m, **entry.recorded))
    return found
