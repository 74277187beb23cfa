"""JCAMP-DX, and canSAS's XML."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import UserError
from ..columns import Columns, read_columns
from ..entry import Entry, check_amount, titled
from ..header import describe
from ..text import check_bytes, parse_xml, read_text

MAX_REPEATS = 10**6
JCAMP_UNITS = {
    "1/CM": "Wavenumber (1/cm)",
    "NANOMETERS": "Wavelength (nm)",
    "MICROMETERS": "Wavelength (µm)",
    "HZ": "Frequency (Hz)",
}


def read_jcamp(path: Path, axes: Sequence[str] = (), _: str | None = None) -> list[Entry]:
    """An entry for each block that holds a spectrum. nmrglue decodes every compression of the standard."""
    from nmrglue.fileio import jcampdx

    tables = "".join(
        re.findall(r"##\s*(?:XY ?DATA|DATA ?TABLE).*([^#]*)", re.sub(r"\$\$.*", "", read_text(path)))
    )
    if sum(10 ** len(digits) for digits in re.findall(r"[S-Zs](\d{1,9})", tables)) > MAX_REPEATS:
        raise UserError("it repeats more values than patterns can have")  # before nmrglue makes them all
    with warnings.catch_warnings(action="ignore"):  # of empty fields. The number of points is checked below
        first, decoded = jcampdx.read(str(path))
        others = [block for key, blocks in first.items() if key.startswith("_datatype_") for block in blocks]
        blocks = [(block, jcampdx.getdataarray(block)) for block in others if "XYDATA" in block]
    blocks += [(block, None) for block in others if "XYPOINTS" in block]
    blocks += [(first, decoded)] if decoded is not None and "FIRSTX" in first else []
    if not blocks:
        raise UserError("it has no XYDATA or XYPOINTS. Peak tables and NTUPLES are not read")
    check_amount(len(blocks), 1)
    return [_spectrum({key: str(values[0]) for key, values in block.items()}, y, axes) for block, y in blocks]


def _spectrum(fields: dict[str, str], y: Any, axes: Sequence[str]) -> Entry:
    def value(key: str, usual: str = "") -> float:
        try:
            return float(fields.get(key, usual).replace(",", ".").replace(" ", ""))
        except ValueError:
            raise UserError(f"its field {key} must be a number") from None

    if "XYPOINTS" in fields:
        pairs = np.array(re.findall(r"[^\s,;]+", fields["XYPOINTS"].partition("\n")[2]), float).reshape(-1, 2)
        data = pairs * [value("XFACTOR", "1"), value("YFACTOR", "1")]
    else:
        y = np.empty(0) if y is None else y
        value("YFACTOR", "1")  # nmrglue would go on without it
        data = np.c_[np.linspace(value("FIRSTX"), value("LASTX"), len(y)), y]
    if len(data) != value("NPOINTS", str(len(data))) or not len(data):
        raise UserError(f"NPOINTS promises {fields.get('NPOINTS', 'some')} points, but {len(data)} follow")
    unit = fields.get("XUNITS", "")
    names = [JCAMP_UNITS.get(unit.upper(), unit), fields.get("YUNITS", "").lower()]
    [entry] = read_columns(Columns(names, data, along=0), (), None)
    lines = [
        f"{key.lstrip('$.')} = {text}" for key, text in fields.items() if not key.startswith(("XY", "_"))
    ]
    describe([entry], "\n".join(lines), axes)
    return entry


def read_cansas(path: Path, axes: Sequence[str] = (), column: str | None = None) -> list[Entry]:
    """An entry for each SASdata element."""
    check_bytes(path)
    entries = []
    for data in parse_xml(path.read_bytes()).iter("{*}SASdata"):
        if not (points := data.findall("{*}Idata")):
            continue
        tags = [tag for tag in ("Q", "I", "Idev") if (points[0].findtext(f"{{*}}{tag}") or "").strip()]
        names = [titled(tag, points[0].find(f"{{*}}{tag}").get("unit")) for tag in tags]
        rows = [[point.findtext(f"{{*}}{tag}") or "nan" for tag in tags] for point in points]
        found = read_columns(Columns(names, np.array(rows, float), along=0), (), column)
        header = [
            f"{titled(node.get('name') or node.tag.rpartition('}')[2], node.get('unit'))} = {text}"
            for part in data.getparent().iterchildren("{*}SASsample", "{*}SASinstrument", "{*}SASprocess")
            for node in part.iter("{*}*")
            if (text := (node.text or "").strip())
        ]
        describe(found, "\n".join([*header, f"time = {data.get('timestamp')}"]), axes)
        entries += found
    if not entries:
        raise UserError("it holds no SASdata")
    return entries
