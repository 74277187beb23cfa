"""What the text around a pattern says of it: settings, the time, the wavelength and the abscissa.

Settings are looked up by name, so "T = 300 K", "T (K): 300", XDI's "Sample.T: 300" and JSON all serve.
"""

import re
from collections.abc import Sequence

from .entry import CLOCK, KNOWN, UNITS, Entry, listed, name_abscissa, stated_quantity
from .text import NUMBER
from .times import STAMP, time_in

VALUE = (
    r"""["']?[ \t]*(?:[(\[](?P<before>[^)\]\n]*)[)\]])?[ \t]*[:=,; \t][ \t]*["']?"""
    rf"(?:(?P<stamp>(?:[a-z]{{3}} )?(?:{STAMP}))|(?P<number>(?>\d+,\d+|{NUMBER}))(?![-:/.,]\d)"
    r"[ \t]*(?P<after>(?:°\w?|%|[^\W\d_]{1,4}|kelvin|angstroms?)(?![\w/]|[ \t]*[:=]))?)"
)
UNIT_SETTING = re.compile(
    r"""\b(?:(q|x|radial|axis|int)[ _.]?)?units?["']?\s*[:=]\s*["']?([^"',\n]+)""", re.I
)
RECIPROCAL = re.compile(
    r"(?:1 ?/ ?|inverse |reciprocal )(?:nm|nanom|Å|Å|angs|A\b)"
    r"|(?<![a-z])(?:nm|Å|Å|A|ang\w*)[$^{(]*(?:-1|⁻¹)(?!\d)",
    re.I,
)
MENTIONS = {  # in a sentence
    "2theta": r"(2|two)[-_ ]?(theta|θ)(?![a-z])|\b(2th|tth)(_deg|_rad)?\b",
    "q": rf"\bq( values?| *[(\[]| in\b|(?=[_ /]*({RECIPROCAL.pattern})))",
}
UNPAIRED = "its header names "
OF_MEASUREMENT = re.compile(r"^#D |^\W*\d{4}|date|time|start|acqui", re.I)
OF_OTHER_EVENT = re.compile(r"calib|(?<![a-z])end|finish|stop|process|reduc|creat|modif|dark", re.I)


def describe(entries: Sequence[Entry], text: str, axes: Sequence[str]) -> None:
    """Fill in what the entries lack."""
    stamps = (line for line in text.split("\n") if ":" in line and OF_MEASUREMENT.search(line))
    time = next(filter(None, (time_in(line) for line in stamps if not OF_OTHER_EVENT.search(line))), None)
    lengths = {_in_angstroms(*pair) for pair in _settings("wavelength", text).items()}
    found = {axis: _settings(axis, text) for axis in axes}
    for axis in (axis for axis in axes if len(found[axis]) > 1):  # such as the detector's and the sample's
        found[axis] = next(filter(None, (_settings(f"sample{s}{axis}", text) for s in " _.")), found[axis])
    for entry in entries:
        entry.time = entry.time or time
        entry.wavelength = entry.wavelength or (max(lengths) if len(lengths) == 1 else None)
        for axis, values in found.items():
            if len(values) == 1 and axis not in entry.position:
                [(entry.position[axis], unit)] = values.items()
                entry.units = entry.units | {axis: unit}
            elif axis not in entry.position and values:
                entry.notes.append(
                    f"its header gives several values of {axis}. Give --axes the whole name of one"
                )
        if entry.abscissa is not None and (entry.unit_assumed or not entry.quantity):
            _find_abscissa(entry, text)
        if set(axes) - set(entry.position):
            entry.notes += re.findall(f"^{UNPAIRED}.*", text, re.M)


def paired(names: Sequence[str], values: Sequence[str]) -> list[str]:
    """Lines of a header, from a list of motors and a list of their positions."""
    if values and len(names) != len(values):
        return [f"{UNPAIRED}{len(names)} motors ({listed(names, 4)}) but gives {len(values)} positions"]
    return [f"{name} = {value}" for name, value in zip(names, values, strict=False)]


def _settings(name: str, text: str) -> dict[float, str]:
    """Each value with its unit. "Sample temperature" counts only if there is no plain "temperature"."""
    whole, partial = dict[float, str](), dict[float, str]()
    for found in re.finditer(rf"(?<![^\W_]){re.escape(UNITS.sub('', name))}{VALUE}", text, re.I):
        before = text[text.rfind("\n", 0, found.start()) + 1 : found.start()][-40:]
        is_whole = not re.search(r"[^\W\d] ?$", before) or re.search(r"[:=]\s*[^\s,]+( \S\S?)? $", before)
        own = whole if is_whole else partial
        if not found["stamp"]:
            unit = found["before"] or found["after"] or ""
            own[float(found["number"].replace(",", "."))] = "" if UNITS.search(name) else unit
        elif time := time_in(found["stamp"]):
            own[time] = CLOCK
    return whole or (partial if len(name) > 3 and name.lower() != "time" else {})


def _in_angstroms(length: float, unit: str) -> float:
    return length * (1e10 if length < 1e-6 else 10 if unit == "nm" else 1)  # pyFAI gives metres


def _find_abscissa(entry: Entry, text: str) -> None:
    """From a setting such as "q_unit = 1/nm", or else a sentence. If those disagree, nothing is taken."""
    stem = entry.quantity.split()[0] if entry.quantity in KNOWN else ""
    names = [
        value if stated_quantity(value)[0] else f"{stem or key} ({value})"
        for key, value in UNIT_SETTING.findall(text)
    ]
    names += [f"Q ({found[0]})" for found in RECIPROCAL.finditer(text if stem == "Q" else "")]
    if not any(stated_quantity(name) in {(label, False) for label in KNOWN} for name in names):
        # A line such as "2theta offset = 0.1" is about something else.
        lines = [
            line for line in text.split("\n") if not re.search(r"[:=]\s*[-+]?\d+(?![\d/θ]|[- ]?th)|-->", line)
        ]
        names = [
            f"{kind} {line[found.start() + 1 : found.end() + 30]}"
            for line in lines
            for kind, mention in MENTIONS.items()
            if (found := re.search(mention, line, re.I))
        ]
    said = {stated_quantity(name): name for name in names if stated_quantity(name)[0]}
    kinds = {label[0] for label, _ in said} | {*stem[:1]}
    stated = [name for (_, assumed), name in said.items() if not assumed] or list(said.values())
    if len(kinds) == 1 and len(stated) == 1:
        name_abscissa([entry], stated[0])
