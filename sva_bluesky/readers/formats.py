"""Which reader takes which file. docs/reference/file-formats.md has the same table for users."""

import codecs
import re
from collections.abc import Callable, Iterable, Sequence
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import images
from .arrays import read_netcdf, read_series
from .curves import read_curves
from .entry import Entry
from .instruments.powder import read_gsas, read_scans
from .instruments.spec import read_spec
from .instruments.spectra import read_cansas, read_jcamp
from .tables import read_spectra


class FileKind(Enum):
    CURVE = auto()  # a 1D pattern
    COLUMNS = auto()  # text that may be one
    IMAGE = auto()
    HDF5 = auto()
    TABLE = auto()  # of spectra
    SERIES = auto()
    POSITIONS = auto()  # of other files
    CUSTOM = auto()  # the user has a reader for it


CURVE, COLUMNS, IMAGE, HDF5, TABLE, SERIES, POSITIONS, CUSTOM = FileKind


class Format(NamedTuple):
    name: str
    kind: FileKind
    read: Callable[[Path, Sequence[str], str | None], Iterable[Entry]] | None  # of a path, axes and a pattern
    suffixes: str = ""
    signature: bytes = b""  # near the start of such a file, whose suffix says too little


with_errors = partial(read_curves, errors=True)
TEXT = Format("text columns", COLUMNS, read_curves, ".txt")
SPECTRA = Format("table of spectra", TABLE, read_spectra)  # the header of a table shows what it holds
FRAME = Format("frames", IMAGE, images.read_frames, ".npy")  # and the suffixes that fabio knows
OWN = Format("your own format", CUSTOM, None)
LOG = Format("table of positions", POSITIONS, None)
FORMATS = (
    Format("text columns", CURVE, read_curves, ".chi .xy .gr .iq .sq .fq .dat"),
    Format("text columns", CURVE, with_errors, ".xye"),
    TEXT,
    Format("XDI", CURVE, read_curves, ".xdi", rb"\A#\s*XDI/"),
    Format("ATSAS", CURVE, with_errors, "", rb"\A(Sample description:|(Description:.*\n)?Sample:.* c=)"),
    Format("SPEC", CURVE, read_spec, ".spec", rb"(\A|\n)#S \d|\A#F .*\n#E \d"),
    Format("GSAS", CURVE, read_gsas, ".fxye .gsa .gsas .gss .gda .xra", rb"\nBANK\s+\d+\s+\d+\s+\d+\s"),
    Format("PANalytical XRDML", CURVE, read_scans, ".xrdml"),
    Format("Rigaku", CURVE, read_scans, ".ras .rasx"),
    Format("Bruker", CURVE, read_scans, ".brml .uxd", rb"\ARAW( |2|1\.01|4\.00)"),
    Format("JCAMP-DX", CURVE, read_jcamp, ".jdx .dx .jcm .jcamp", rb"\A\s*##TITLE"),
    Format("canSAS XML", CURVE, read_cansas, "", rb"<SASroot"),
    Format("HDF5", HDF5, None, ".h5 .hdf5 .hdf .nxs .nx .nexus .cxi"),  # by `hdf5.contents`, frame by frame
    Format("series.npz", SERIES, read_series, ".npz"),
    Format("NetCDF", SERIES, read_netcdf, ".nc .nc4 .cdf"),
    SPECTRA,
    FRAME,
)
BY_SUFFIX = {suffix: form for form in FORMATS for suffix in form.suffixes.split()}
VAGUE = (".dat", ".txt", ".spe")  # suffixes that many formats use
START = 8192  # bytes


def bare(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2") else path


def stem(path: Path) -> str:
    """The name without its suffix. A running number, as in cu.001, is part of the name."""
    plain = bare(path)
    return plain.name if plain.suffix[1:].isdecimal() else plain.stem


def is_text(path: Path) -> bool:
    with path.open("rb") as file:
        start = file.read(START)
    return b"\0" not in start or start.startswith(codecs.BOM_UTF16)


def format_of(path: Path) -> Format | None:
    suffix = bare(path).suffix.lower()
    known = BY_SUFFIX.get(suffix) or (FRAME if suffix in images.suffixes() else None)
    if known and suffix not in VAGUE:
        return known
    try:
        with path.open("rb") as file:
            start = file.read(START).removeprefix(codecs.BOM_UTF8)
        known = TEXT if path.suffix[1:].isdecimal() and is_text(path) else known
    except OSError:  # reading it will say why
        return known
    return next((form for form in FORMATS if form.signature and re.search(form.signature, start)), known)
