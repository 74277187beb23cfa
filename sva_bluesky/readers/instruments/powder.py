"""GSAS files, and those of laboratory diffractometers.

geddes reads the patterns. It gives nothing else, so the wavelength, time and positions are looked up here.
"""

import math
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import geddes
import numpy as np

from ...abscissae import TWO_THETA, D, Q
from ...errors import UserError
from ..curves import find_block, read_lines
from ..entry import Entry, check_amount, check_unzipped, titled
from ..header import describe
from ..text import MAX_BYTES, check_bytes, parse_xml, read_text

BINNINGS = {"CONS": TWO_THETA, "COND": D, "CONQ": Q}  # GSAS's others are times of flight
FIELD = 8  # characters, in GSAS's records


class Scan(NamedTuple):
    pattern: Any
    header: list[str]
    rows: str = ""  # Rigaku's, whose third column is the attenuator's factor


def read_gsas(path: Path, axes: Sequence[str] = (), column: str | None = None) -> list[Entry]:
    lines = read_lines(path)
    if not (starts := [i for i, line in enumerate(lines) if re.match(r"BANK\s+\d+\s+\d+", line)]):
        raise UserError("it has no line that starts with BANK, as a GSAS file does")
    banks = [lines[i].split()[1] for i in starts]
    if (column or len(banks) > 1) and column not in banks:
        raise UserError(f"say which bank is the pattern, with --pattern; there are {', '.join(banks)}")
    index = banks.index(column or banks[0])
    words, body = lines[starts[index]].split(), lines[starts[index] + 1 : [*starts, None][index + 1]]
    if {"FXYE", "FXY"} & set(words):
        block, label = (
            find_block(body, offset=starts[index] + 1),
            BINNINGS.get(words[4][:4], "Time of flight (µs)"),
        )
        block.table.names[:] = [label, "I", "error", *block.table.names[3:]][: len(block.table.names)]
        block.table.data[:, 0] /= 100 if label == TWO_THETA else 1  # from hundredths of a degree
        if len(block.table.data) < int(words[2]):
            raise UserError(f"its BANK line promises {words[2]} points, but {len(block.table.data)} follow")
        [entry] = block.entries((), None)
    else:
        # geddes takes the blank fields that fill a record to 80 characters for a sign of free format.
        records = [line[: math.ceil(len(line.rstrip()) / FIELD) * FIELD] for line in body]
        bank = "\n".join(["title", lines[starts[index]], *records])
        entry = _entry(Scan(geddes.read_bytes(bank.encode(), "bank.gsas"), []))
        entry.errors = _deviations(body, entry.y) if "ESD" in words else None
    entry.column = f"bank {banks[index]}"
    describe([entry], "\n".join(lines[: starts[0]]), axes)
    return [entry]


def _deviations(records: list[str], y: np.ndarray) -> np.ndarray | None:
    """Each follows its intensity, after a space or in a field of fixed width."""
    for cell in (r"\S+", rf".{{1,{FIELD}}}"):
        with suppress(ValueError):
            cells = [text for line in records if line[:1] != "#" for text in re.findall(cell, line.rstrip())]
            pairs = np.array(cells[: 2 * len(y)], float).reshape(-1, 2)
            if np.array_equal(pairs[:, 0], y):
                return pairs[:, 1]
    return None


def read_scans(path: Path, axes: Sequence[str] = (), _: str | None = None) -> list[Entry]:
    check_bytes(path)
    scans = {".xrdml": _xrdml, ".ras": _ras, ".rasx": _zipped, ".brml": _zipped}.get(
        path.suffix.lower(), _ranges
    )
    entries = []
    for scan in scans(path):
        entries.append(entry := _entry(scan))
        check_amount(len(entries), len(entry.y))
        describe([entry], "\n".join(scan.header), axes)
    if not entries:
        raise UserError("it holds no scan")
    return entries


def _entry(scan: Scan) -> Entry:
    entry = Entry("", np.array(scan.pattern.y), np.array(scan.pattern.x), TWO_THETA)
    check_amount(1, len(entry.y))
    if scan.rows and (rows := np.loadtxt(scan.rows.splitlines(), ndmin=2)).shape[1] > 2:
        entry.y *= rows[rows[:, 0].argsort(), 2]
    return entry


def _xrdml(path: Path) -> Iterator[Scan]:
    """geddes gets one scan at a time, since it would parse the whole file for each."""
    from lxml.etree import tostring

    root = parse_xml(path.read_bytes())
    for scan in root.iter("{*}scan"):
        header = [f"wavelength = {scan.getparent().findtext('.//{*}kAlpha1')}"]
        header.append(f"start = {scan.findtext('.//{*}startTimeStamp')}")
        for node in scan.iter("{*}positions", "{*}nonAmbientPoints"):
            if values := node.findtext("{*}commonPosition") or node.findtext("{*}nonAmbientValues"):
                name = titled(node.get("axis") or node.get("type"), node.get("unit"))
                header.append(f"{name} = {np.array(values.split(), float).mean()}")
        alone = b"<xrdMeasurements><xrdMeasurement>%s</xrdMeasurement></xrdMeasurements>" % tostring(scan)
        yield Scan(geddes.read_bytes(alone, path.name), header)


def _ras(path: Path) -> Iterator[Scan]:
    for text in read_text(path).split("*RAS_HEADER_START")[1:]:
        pattern = geddes.read_bytes(f"*RAS_HEADER_START{text}".encode(), path.name)
        head, _, rest = text.partition("*RAS_INT_START")
        fields = dict(re.findall(r'^\*(\S+) +"(.*)"', head, re.M))
        began = re.sub(r"(\d\d)/(\d\d)/(?:20)?(\d\d)", r"20\3-\1-\2", fields.get("MEAS_SCAN_START_TIME", ""))
        header = [f"start = {began}", f"wavelength = {fields.get('HW_XG_WAVE_LENGTH_ALPHA1')}"]
        for key, value in fields.items():
            if "AXIS_POSITION-" in key:
                name, unit = (fields.get(key.replace("POSITION", part), "") for part in ("NAME", "UNIT"))
                key = titled(name, unit)
            header.append(f"{key} = {value}")
        yield Scan(pattern, header, rest.partition("*RAS_INT_END")[0])


def _zipped(path: Path) -> Iterator[Scan]:
    """Bruker's .brml and Rigaku's .rasx, which have an XML file about each scan."""
    check_unzipped(path, 5 * MAX_BYTES)
    with zipfile.ZipFile(path) as archive:
        found = [re.fullmatch(r".*(?:RawData|Conditions)(\d+)\.xml", name) for name in archive.namelist()]
        for index, name in enumerate(sorted(filter(None, found), key=lambda name: int(name[1]))):
            if archive.getinfo(name[0]).file_size > MAX_BYTES // 4:
                raise UserError(
                    f"{name[0]} is larger than {MAX_BYTES // 4 // 10**6} MB, the limit for a scan"
                )
            root = parse_xml(archive.read(name[0]))
            header = [f"start = {node.text}" for node in root.iter("{*}StartTime", "{*}TimeStampStarted")]
            for node in root.iter("{*}WavelengthKalpha1", "{*}WaveLengthAlpha1"):
                header.append(f"wavelength = {node.get('Value') or node.text}")
            for node in root.iter("{*}Axis", "{*}Position"):
                axis = node.get("Name") or node.getparent().get("LogicName", "")
                header.append(
                    f"{titled(axis, node.get('Unit'))} = {node.get('Position') or node.get('Value')}"
                )
            profile = re.sub(r"[^/]*$", f"Profile{name[1]}.txt", name[0], count=1)
            rows = archive.read(profile).decode("utf-8-sig") if profile in archive.NameToInfo else ""
            yield Scan(geddes.read(str(path), index=index), header, rows)


def _ranges(path: Path) -> Iterator[Scan]:
    """Bruker's .raw and .uxd. geddes does not say how many scans there are, so ask until there is none."""
    content = path.read_bytes()
    header = [f"wavelength = {value.decode()}" for value in re.findall(rb"\n_WL1 *= *([\d.]+)", content)]

    def fault(index: int) -> str:
        try:
            geddes.read_bytes(content, path.name, index=index)
        except ValueError as error:
            return re.sub(r"\d", "", str(error))
        return ""

    for index in count():
        try:
            yield Scan(geddes.read_bytes(content, path.name, index=index), header)
        except ValueError:
            if index and fault(index) == fault(len(content)):  # it fails as a scan past the end does
                return
            raise
