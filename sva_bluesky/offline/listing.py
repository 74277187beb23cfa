"""Which files the inputs mean, and what each holds."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

from ..config.analysis import ReadConfig
from ..config.reduction import FILES
from ..errors import UserError
from ..readers import arrays, curves, hdf5, images, sheets
from ..readers.custom import custom_reader
from ..readers.entry import check_amount, listed
from ..readers.names import Names
from ..readers.tables import spectrum_columns
from ..storage.folder import SETTINGS


class FileKind(Enum):
    CURVE = auto()  # a 1D pattern
    COLUMNS = auto()  # text that may be one
    IMAGE = auto()
    HDF5 = auto()
    TABLE = auto()  # of spectra
    SERIES = auto()
    NETCDF = auto()
    POSITIONS = auto()  # of other files
    CUSTOM = auto()  # the user has a reader for it


CURVE, COLUMNS, IMAGE, HDF5, TABLE, SERIES, NETCDF, POSITIONS, CUSTOM = FileKind
FRAMES = {IMAGE, HDF5}
KINDS = {
    **dict.fromkeys(curves.SUFFIXES, CURVE),
    **dict.fromkeys(hdf5.SUFFIXES, HDF5),
    **dict.fromkeys(arrays.NETCDF, NETCDF),
    **{".txt": COLUMNS, ".npz": SERIES, ".npy": IMAGE},
}


def bare(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2") else path


def is_measurement(path: Path) -> bool:
    suffix = bare(path).suffix.lower()
    return KINDS[suffix] in (CURVE, *FRAMES) if suffix in KINDS else suffix in images.suffixes()


def natural(path: Path) -> list[str | int]:
    """So that frame_2 comes before frame_10."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", str(path)))]


class Listing:
    """`kinds` has the files to read, in order. `notes` names all that were passed over."""

    def __init__(self, inputs: Sequence[Path], options: ReadConfig) -> None:
        self.kinds: dict[Path, FileKind] = {}
        self.notes: list[str] = []
        self._options = options
        self.names = names = None if options.names is None else Names(options.names)
        helpers = [getattr(options, name) for name in ("positions", *FILES)]
        self._helpers = {Path(path).absolute() for path in helpers if isinstance(path, str | os.PathLike)}
        for given in inputs:
            for path in _meant(given):
                if path.is_dir():
                    self.kinds |= self._folder(path)
                elif path not in self._helpers:
                    self.kinds[path] = self._kind(path) or (CURVE if _is_text(path) else IMAGE)
        if list(self.kinds.values()) == [POSITIONS]:  # its files lie beside it
            [table] = self.kinds
            if not any(re.search(r"\.[A-Za-z]\w+$", cell) for row in sheets.Sheet(table).top for cell in row):
                raise UserError(
                    f"{table.name} names no files, and has no spectrum: two or more columns named by numbers"
                )
            self._helpers.add(table)
            self.kinds |= self._folder(table.parent, tables=False)
        tables = [path for path, kind in self.kinds.items() if kind is POSITIONS]
        if len(tables) + bool(options.positions) > 1:
            raise UserError(f"give one table of positions, with --positions. There are {listed(tables)}")
        self.positions = Path(options.positions) if options.positions else next(iter(tables), None)
        self.kinds = {path: kind for path, kind in self.kinds.items() if kind is not POSITIONS}
        if names:
            unfit = [path for path in self.kinds if names.position(path) is None]
            self.leave_out(unfit, f"their names do not fit {names.pattern}")
        check_amount(len(self.kinds), 1)

    def files(self) -> list[Path]:
        return [*self.kinds, *filter(None, [self.positions])]

    def leave_out(self, paths: Sequence[Path], why: str) -> None:
        for path in paths:
            self.kinds.pop(path, None)
        if paths:
            self.notes.append(f"Left out, since {why}: {listed(path.name for path in paths)}.")

    def _folder(self, folder: Path, tables: bool = True) -> dict[Path, FileKind]:
        """The files of one group of kinds: the first that it holds."""
        names = self.names
        within = folder.glob("/".join("*" * (names.depth if names else 1)))
        members = sorted((p for p in within if p.name[0] not in ".~" and p not in self._helpers), key=natural)
        kinds = {path: self._kind(path) if path.is_file() else None for path in members}
        first = [{CUSTOM}, FRAMES] if self._options.poni or self._options.reducer else [{CUSTOM}]
        groups = [*first, {CURVE}, FRAMES, {TABLE, SERIES, NETCDF}, {COLUMNS}]
        fitting = {path: kind for path, kind in kinds.items() if not names or names.position(path)}
        present = set((fitting or kinds).values())
        group = next((group for group in groups if present & group), set())
        if tables and group and not names and not self._options.positions:
            group = group | {POSITIONS}
        chosen = {path: kind for path, kind in kinds.items() if kind and kind in group}
        rest = [path for path in members if path not in chosen and not (path / SETTINGS).exists()]
        inner = [] if chosen else [path for path in rest if path.is_dir() and not path.is_symlink()]
        twins = _twins({path: kind for path, kind in chosen.items() if path in fitting})
        self.leave_out([path for path in rest if path not in inner], "they are of another kind")
        self.leave_out(twins, "each is also there in another form")
        for path in twins:
            del chosen[path]
        for path in inner:
            chosen |= self._folder(path, tables)
        return chosen

    def _kind(self, path: Path) -> FileKind | None:
        suffix, axes = bare(path).suffix.lower(), self._options.axes
        if custom_reader(path, self._options.readers):
            return CUSTOM
        if suffix in sheets.SUFFIXES or (suffix in (".txt", ".dat") and axes):
            return _kind_of_sheet(path, self._options) or KINDS.get(suffix, COLUMNS)
        return KINDS.get(suffix) or (IMAGE if suffix in images.suffixes() else None)


def _meant(given: Path) -> list[Path]:
    """A glob may match nothing yet."""
    if given.exists():
        return [given.absolute()]
    if not re.search(r"[*?]", str(given)):
        raise FileNotFoundError(f"{given}: there is no such file or folder")
    return sorted((Path(name).absolute() for name in glob.glob(str(given), recursive=True)), key=natural)


def _kind_of_sheet(path: Path, options: ReadConfig) -> FileKind | None:
    """A table of spectra or of positions; None for one pattern in columns."""
    is_sheet = path.suffix.lower() in sheets.SUFFIXES
    try:
        sheet = sheets.Sheet(path, options.axes)
    except Exception:  # reading it will say why
        return TABLE if is_sheet else None
    bins = len(spectrum_columns(sheet)[0])
    if sheet.names_axes and (bins > 1 or (is_sheet and options.pattern in sheet.header)):
        return TABLE
    if not is_sheet:
        return None
    is_book = path.suffix.lower().startswith(".xls")
    if 1 < bins < len(sheet.header) or bins > 4 or (is_book and bins):
        return TABLE
    texts = any(cell.strip() and sheet.number(cell) is None for row in sheet.top[-1:] for cell in row)
    return POSITIONS if (sheet.names_axes and not bins) or texts or is_book else None


def _twins(chosen: dict[Path, FileKind]) -> list[Path]:
    """One pattern may be saved as .xy and .chi, or .iq and .gr. An Eiger's master holds its data files."""
    counts, seen, twins = Counter(path.suffix for path in chosen), set[Path](), []
    for path in sorted(chosen, key=lambda path: (-counts[path.suffix], path.suffix == ".gr")):
        stem, master = bare(path).with_suffix(""), re.sub(r"_data_\d{6}\.h5$", "_master.h5", path.name)
        if chosen[path] is not POSITIONS:
            if stem in seen or (master != path.name and path.with_name(master) in chosen):
                twins.append(path)
            seen.add(stem)
    return twins


def _is_text(path: Path) -> bool:
    with path.open("rb") as file:
        return b"\0" not in file.read(4096)
