"""From named columns of numbers to patterns: which is the abscissa, which the pattern, and how many."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from itertools import compress
from statistics import mode
from typing import NamedTuple

import numpy as np

from ..errors import UserError
from .abscissae import TO_Q
from .entry import (
    ERRORS,
    UNITS,
    Entry,
    check_amount,
    deviations,
    find_name,
    is_abscissa,
    listed,
    name_abscissa,
    quantity_of,
    unit_in,
)
from .names import UNIT_AFTER

# What a column is, by its name in lower case without brackets.
ABSORPTION = r"x?mu(_?(trans|fluor|fluo))?|norm(trans|fluor)?|chi|abs(orbance|orption)?"
INTENSITY = r"[iy](_?obs|_?exp)?|int(ens\w*|egrated\w*)?|counts?|cps|signal|det(ector)?|data|[fgs]|iq"
INCIDENT, TRANSMITTED, FLUORESCENT = r"i[0o]|izero", r"it|i1|itrans|itr", r"if|iff|ifluor?"
NO_PATTERN = (
    rf"{INCIDENT}|mon(itor)?\d?|epoch|clock|sec(ond)?s?|dt|(\w+[ _])?time|(ring[ _]?)?current|[hkl]|"
    r"d[qrx]|qdev|q?_?resolution|index|pt_no|weights?|w|mask|shadowfactor|qmean"
)
SHORT_ERRORS = r"e|d[iyrgsf]|s[iy]"  # only right after the pattern
NUMBER_IN_NAME = re.compile(r"((?:(?<![^\W_])-)?\d+(?:[.,p]\d+)?)")
MANY = 5  # unnamed columns, of which the second can no longer be trusted to be the pattern
FAR = 10  # steps of the abscissa, by which one damaged value stands out


@dataclass
class Columns:
    names: list[str]  # empty for a column without one
    data: np.ndarray  # a column of text is NaN
    place: Callable[[int], str] = lambda row: f"point {row + 1}"
    along: int | None = None  # the abscissa, if the format states it
    usual: int | None = None  # the pattern by the format's convention, unless a name says more
    units: dict[int, str] = field(default_factory=dict)
    samples: list[str] = field(default_factory=list)  # what each column measured, if the names repeat

    @cached_property
    def stems(self) -> list[str]:
        return [UNITS.sub("", name).strip().lower() for name in self.names]

    @cached_property
    def has_names(self) -> bool:
        """Whether any is known, since a title of as many words as there are columns passes for names."""
        known = self.named(f"x|{ABSORPTION}|{INTENSITY}|{INCIDENT}", range(len(self.names)))
        is_wide = len(self.names) > 2 and is_series(self.names[1:])
        return self.along is not None or bool(known) or is_wide or any(map(is_abscissa, self.names))

    def title(self, index: int) -> str:
        return (self.samples or self.names)[index] or f"number {index + 1}"

    def named(self, meaning: str, among: Sequence[int]) -> list[int]:
        return [i for i in among if re.fullmatch(meaning, self.stems[i])]

    def index(self, wanted: str) -> int | None:
        found = find_name(wanted, self.names)
        is_number = found is None and wanted.isdecimal() and 0 < int(wanted) <= len(self.names)
        return int(wanted) - 1 if is_number else found


class Signal(NamedTuple):
    title: str
    y: np.ndarray
    errors: np.ndarray | None
    column: int


def read_columns(table: Columns, axes: Sequence[str], wanted: str | None) -> list[Entry]:
    """One pattern, one for each column of a wide table, or one for each position of a long table."""
    numeric = np.flatnonzero(finite := np.isfinite(table.data).any(0)).tolist()
    places = {a: i for a in axes if (i := table.index(a)) is not None and i in numeric and i != table.along}
    if len(numeric) - len(places) < 2:  # columns "x y" are no positions on a map
        places = {}
    if len(free := [i for i in numeric if i not in places.values()]) < 2:
        raise UserError("it needs two columns of numbers")
    along = _abscissa(table, free, wanted) if table.along is None else table.along
    if len(gaps := np.flatnonzero(~np.isfinite(table.data[:, along]))):
        raise UserError(f"{table.place(gaps[0])}: the abscissa is not a finite number")
    others = [i for i in free if i != along]
    if len(others) > 1:
        others = [i for i in others if not _repeats(table, along, i)] or others
    abscissae = [along, *sorted({*free} - {along, *others})]
    signals = _wanted(table, others, wanted) if wanted else _chosen(table, abscissae, others)
    sweeps = _sweeps(table.data[:, along], table.data[:, list(places.values())])
    check_amount(len(signals) * len(sweeps), max(map(len, sweeps)))
    lacking = [axis for axis in axes if axis not in places]
    units = {a: table.units.get(i) or unit_in(table.names[i]) for a, i in places.items() if not unit_in(a)}
    entries = []
    for signal, own in zip(signals, _in_titles([s.title for s in signals], lacking), strict=True):
        x = max((i for i in abscissae if i < signal.column), default=along)
        for rows in sweeps:
            entry = _ordered(table, x, signal, rows)
            entry.position = own.position | {a: _level(table.data[rows, i]) for a, i in places.items()}
            entry.units, entry.column, entry.refusal = own.units | units, own.column, own.refusal
            entry.label = own.label + (f":{table.place(rows[0]).split()[-1]}" if len(sweeps) > 1 else "")
            if not wanted and len(signals) == 1 and len(others) > 1:
                _doubt(entry, table, signal)
            entries.append(entry)
    if len(signals) > 1 and (empty := [name for i, name in enumerate(table.names) if not finite[i]]):
        entries[0].notes.append(f"no numbers are in {listed(empty)}")
    if table.has_names and table.stems[along] != "x":
        name_abscissa(entries, table.names[along])
    return entries


def _abscissa(table: Columns, free: list[int], wanted: str | None) -> int:
    """The first that is named as one and runs one way, or else the first that is no row number."""
    for i in free:
        is_clear = len(table.names[i]) > 1 or table.names[i] in "qQ"  # E or R may be errors or a reflectivity
        if is_abscissa(table.names[i]) and (i == free[0] or (is_clear and _one_way(table.data[:, i]))):
            return i
    first = table.data[:, free[0]]
    counts_rows = first[0] in (0, 1) and (np.diff(first) == 1).all()
    if len(free) > 2 and counts_rows and wanted != "2" and _steady(table.data[:, free[1]]):
        return free[1]
    return free[0]


def _repeats(table: Columns, along: int, index: int) -> bool:
    """Each pattern of a wide table may have its own abscissa. Names such as col1 and col3 do not show it."""
    first, following, own = (_template(table.names[i]) for i in (along, min(along + 1, index), index))
    x, values = table.data[:, along], table.data[:, index]
    if own != first or index < along:
        return np.array_equal(values, x)
    return first != following or bool(np.abs(values - x).max() <= 0.01 * np.ptp(x))


def _one_way(values: np.ndarray) -> bool:
    steps = np.diff(values)
    return bool(max(np.sum(steps > 0), np.sum(steps < 0)) > 0.6 * np.count_nonzero(steps))


def _steady(values: np.ndarray) -> bool:
    """Like an abscissa, but for one damaged value. A few intensities may look so by chance."""
    rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
    return len(values) >= 10 and int(min(np.sum(~rising), np.sum(~falling))) <= 2


def _chosen(table: Columns, abscissae: list[int], others: list[int]) -> list[Signal]:
    """By the columns' names alone, so that all files of a series give the same column."""
    names, along = table.names, abscissae[0]
    paired = [i for i in others if i - 1 in abscissae]
    are_pairs = len(paired) > 1 and all(i in paired or ERRORS.search(names[i]) for i in others)
    if are_pairs and len(table.named(f"{ABSORPTION}|{INTENSITY}", paired)) != 1:  # not I and its background
        return [_signal(table, i) for i in paired]
    if len(others) == 1 or (not (names[others[0]] and table.has_names) and len(others) < MANY - 1):
        return [_signal(table, next((i for i in others if i > along), others[0]))]
    unfit = {*table.named(NO_PATTERN, others), *table.named(SHORT_ERRORS, others[1:])}
    unfit |= {i for i in others if ERRORS.search(names[i]) or is_abscissa(names[i]) or not names[i]}
    unfit -= {i for i in others if quantity_of(names[i]) and quantity_of(names[i]) not in TO_Q}  # Q, R, dR
    fit = [i for i in others if i not in unfit]
    beams = [table.named(meaning, others) for meaning in (INCIDENT, TRANSMITTED, FLUORESCENT)]
    if len(fit) > 1 and not beams[0] and is_series([table.title(i) for i in fit]):
        return [_signal(table, i) for i in fit]
    found = table.named(ABSORPTION, fit)
    found = [i for i in found if "mu" in names[i].lower()] or found
    if not found and beams[0] and "energy" in names[along].lower() and (beams[1] or beams[2]):
        if not (beams[1] and beams[2]):
            i0, other = names[beams[0][0]], names[(beams[1] or beams[2])[0]]
            return _wanted(table, others, f"ln({i0}/{other})" if beams[1] else f"{other}/{i0}")
    elif not found:
        found = [table.usual] if table.usual in fit else table.named(INTENSITY, fit) or fit
    if len(found) != 1:
        counts = Counter(table.title(i) for i in others if names[i])
        known = (
            listed((name + f" ({n} times)" * (n > 1) for name, n in counts.items()), 30)
            or f"{len(names)}, without names"
        )
        raise UserError(
            f"say which column is the pattern, with --pattern; there are {known}. It takes a name, a number, "
            'a ratio such as "ln(i0/it)", or "*" if each column is a pattern'
        )
    signal, errors = _signal(table, found[0]), [i for i in others if ERRORS.fullmatch(names[i])]
    if signal.errors is None and len(fit) == len(errors) == 1:
        signal = signal._replace(errors=deviations(table.data[:, errors[0]], names[errors[0]]))
    return [signal]


def _wanted(table: Columns, others: list[int], wanted: str) -> list[Signal]:
    alike = [i for i in others if find_name(wanted, [table.names[i]]) is not None]
    if len(alike) > 1 and len({table.names[i] for i in alike}) == 1:
        return [_signal(table, i) for i in alike]
    if (index := table.index(wanted)) in others:
        return [_signal(table, index)]
    if ratio := re.fullmatch(r"(?:ln|log)\((.+)/(.+)\)|(.+)/(.+)", wanted):
        top, bottom = (table.index(name.strip()) for name in ratio.groups() if name)
        if top is not None and bottom is not None:
            with np.errstate(all="ignore"):
                y = table.data[:, top] / table.data[:, bottom]
                return [Signal(wanted, np.log(y) if ratio[1] else y, None, top)]
    fit = [i for i in others if not (ERRORS.search(table.names[i]) or quantity_of(table.names[i]) in TO_Q)]
    if found := [i for i in fit if fnmatch(table.names[i], wanted) or fnmatch(table.title(i), wanted)]:
        return [_signal(table, i) for i in found]
    known = listed(filter(None, table.names), 30) or f"unnamed, so give a number from 2 to {len(table.names)}"
    raise UserError(f"no column of the pattern is named {wanted!r}; the columns are {known}")


def _signal(table: Columns, index: int) -> Signal:
    """With the errors that follow it, before any other signal."""
    errors, stems = None, table.stems
    for i in range(index + 1, len(stems)):
        owner = re.sub("^d|dev$", "", ERRORS.sub("", stems[i]).strip(" _"))
        if owner != stems[index] and (is_abscissa(owner) or owner == "x") and owner in stems[:index]:
            continue  # as dq or q_error
        if ERRORS.search(table.names[i]) or table.named(SHORT_ERRORS, [i]):
            errors = deviations(table.data[:, i], table.names[i])
        break
    return Signal(table.title(index), table.data[:, index], errors, index)


def _doubt(entry: Entry, table: Columns, signal: Signal) -> None:
    if len(entry.y) > 2 and not np.ptp(entry.y):
        entry.refusal = f"its column {signal.title} is constant. Name the pattern's column with --pattern"
    elif signal.errors is None and (
        not (table.has_names and table.names[signal.column]) or signal.column == table.usual
    ):
        entry.notes.append(f"the column {signal.title} is the pattern; --pattern names another")


def _template(name: str) -> str:
    return NUMBER_IN_NAME.sub("#", name)


def is_series(names: list[str]) -> bool:
    """As I_300K and I_310K. D1, D2 and D3 are more likely a detector's channels."""
    return any(unit or not _counts(values) for values, unit in _varied(names))


def _varied(titles: list[str]) -> list[tuple[np.ndarray, str]]:
    """Each number by which the titles differ, with its unit. If their words differ too, it needs a unit."""
    is_alike, numbers = len(set(map(_template, titles))) == 1, []
    for parts in map(NUMBER_IN_NAME.split, titles):
        units = [found[1] if (found := UNIT_AFTER.match(text.lstrip(" °"))) else "" for text in parts[2::2]]
        own = [
            (float(re.sub("[,p]", ".", text)), unit) for text, unit in zip(parts[1::2], units, strict=True)
        ]
        numbers.append([(value, unit) for value, unit in own if unit or is_alike])
    if titles[0].startswith("number ") or len({tuple(unit for _, unit in own) for own in numbers}) > 1:
        return []
    fields = [(np.array([value for value, _ in own]), own[0][1]) for own in zip(*numbers, strict=True)]
    return [(values, unit) for values, unit in fields if np.ptp(values)]


def _in_titles(titles: list[str], axes: Sequence[str]) -> list[Entry]:
    """The label and position of each column of a wide table."""
    if len(titles) == 1:
        return [Entry(column=titles[0])]
    entries = [
        Entry(f":{title.removeprefix('number ')}", column=f"{titles[0]} to {titles[-1]}") for title in titles
    ]
    placed, varied = entries, _varied(titles)
    usual_form = mode(forms := list(map(_template, titles)))
    alike = [form == usual_form for form in forms]
    if not varied and 2 * sum(alike) > len(alike) and is_series(series := list(compress(titles, alike))):
        placed, varied = list(compress(entries, alike)), _varied(series)
        for entry, is_alike in zip(entries, alike, strict=True):  # such as a baseline
            entry.refusal = None if is_alike else "its name gives no position, as those of the others do"
    if len(varied) != len(axes):  # a counter, as in scan1_300K, is no position
        most = np.inf if any(unit for _, unit in varied) else 1  # beside a quantity, it may skip scans
        varied = [own for own in varied if own[1] or not _counts(own[0], most)] or varied
    if 0 < len(axes) <= len(with_units := [own for own in varied if own[1]]):
        varied = with_units
    for count, (values, unit) in enumerate(varied[-len(axes) :]):
        usual = "temperature" if unit in ("K", "C") else f"number {count + 1}" if count else "number"
        axis = axes[count] if axes else usual
        for entry, value in zip(placed, values.tolist(), strict=True):
            entry.position[axis], entry.units[axis] = value, unit
    return entries


def _counts(values: np.ndarray, most: float = 1) -> bool:
    steps = np.diff(values)
    return bool(1 <= steps.min() <= steps.max() <= most)


def _level(values: np.ndarray) -> float:
    return float(values[0] if (values == values[0]).all() else values.mean())


def _sweeps(x: np.ndarray, positions: np.ndarray) -> list[np.ndarray]:
    """The rows of each pattern of a long table."""
    rows, steps = np.arange(len(x)), np.diff(x)
    if not positions.size or (not _turns_back(steps) and np.mean(steps == 0) < 0.4):
        return [rows]
    changes = np.diff(positions, axis=0).any(1)
    restarts = np.abs(steps) > np.ptp(x) / 2
    way = 1 if np.sum(steps > 0) >= np.sum(steps < 0) else -1
    if np.mean(steps * way > 0) > 0.6 and (restarts := restarts & (steps * way < 0)).any():
        return np.split(rows, np.flatnonzero(restarts) + 1)  # the position may be a noisy reading
    if changes.mean() <= 0.5:
        return np.split(rows, np.flatnonzero(changes) + 1)
    _, group = np.unique(positions, axis=0, return_inverse=True)
    rows = np.lexsort((x, group))
    return sorted(np.split(rows, np.flatnonzero(np.diff(group[rows])) + 1), key=min)


def _turns_back(steps: np.ndarray) -> bool:
    forth, back = sorted([steps[steps > 0].sum(), -steps[steps < 0].sum()], reverse=True)
    return bool(back > forth / 3)


def _ordered(table: Columns, along: int, signal: Signal, rows: np.ndarray) -> Entry:
    """Rows are sorted where the abscissa steps back a little, and averaged where it repeats."""
    x, y = table.data[rows, along], signal.y[rows]
    errors = None if signal.errors is None else signal.errors[rows]
    if len(x) < 2:
        raise UserError(f"{table.place(rows[0])} is the only row of its pattern")
    steps = np.diff(x)
    if (steps > 0).all() or (steps < 0).all():
        return Entry("", y, x, errors=errors)
    steps *= 1 if np.sum(steps > 0) >= np.sum(steps < 0) else -1
    worst = int(steps.argmin())
    back, around = -steps[worst], np.r_[np.inf, steps, np.inf][[worst, worst + 2]]
    is_stray = back > FAR * np.median(np.abs(steps)) and around.max() >= back
    if is_stray or _turns_back(steps) or np.mean(steps == 0) > 0.6 or not np.isfinite(steps).all():
        advice = (
            "" if is_stray else ". If it holds several patterns, name their position's column with --axes"
        )
        raise UserError(
            f"{table.place(rows[worst + 1])}: the abscissa must rise or fall throughout, "
            f"but {x[worst + 1]:g} follows {x[worst]:g}{advice}"
        )
    x, group, counts = np.unique(x, return_inverse=True, return_counts=True)
    if errors is not None:
        errors = np.sqrt(np.bincount(group, errors**2)) / counts
    note = "the abscissa repeats or steps back, so the rows were sorted and repeats were averaged"
    return Entry("", np.bincount(group, y) / counts, x, errors=errors, notes=[note])
