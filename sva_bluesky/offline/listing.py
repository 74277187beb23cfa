"""Which files the inputs mean, and what each holds."""

import glob
import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..config.analysis import ReadConfig
from ..config.reduction import FILES
from ..errors import UserError
from ..readers import sheets
from ..readers.custom import custom_reader
from ..readers.entry import check_amount, listed
from ..readers.formats import (
    COLUMNS,
    CURVE,
    CUSTOM,
    FRAME,
    HDF5,
    IMAGE,
    LOG,
    OWN,
    POSITIONS,
    SERIES,
    SPECTRA,
    TABLE,
    TEXT,
    VAGUE,
    Format,
    bare,
    format_of,
    is_text,
    stem,
)
from ..readers.names import Names, natural
from ..readers.tables import FILE_NAME, has_abscissa_column, spectrum_columns
from ..storage.folder import SETTINGS

FRAMES = {IMAGE, HDF5}
ABSCISSA_IN_NAME = re.compile(r"[-_](q|tth|2th(eta)?)$", re.I)


def is_measurement(path: Path) -> bool:
    return bool((form := format_of(path)) and form.kind in (CURVE, *FRAMES))


class Listing:
    """`formats` has the files to read, in order. `notes` names all that were passed over."""

    def __init__(self, inputs: Sequence[Path], options: ReadConfig) -> None:
        self.formats: dict[Path, Format] = {}
        self.notes: list[str] = []
        self._options = options
        self.names = names = None if options.names is None else Names(options.names)
        helpers = [getattr(options, name) for name in ("positions", *FILES)]
        self._helpers = {Path(path).absolute() for path in helpers if isinstance(path, str | os.PathLike)}
        for given in inputs:
            for path in _meant(given):
                if path.is_dir():
                    self.formats |= self._folder(path)
                elif path not in self._helpers:
                    self.formats[path] = self._format(path) or (TEXT if is_text(path) else FRAME)
        if list(self.formats.values()) == [LOG]:  # its files lie beside it
            [table] = self.formats
            if not any(FILE_NAME.search(cell) for row in sheets.Sheet(table).top for cell in row):
                raise UserError(
                    f"{table.name} names no files, and has no spectrum: two or more columns named by numbers"
                )
            self._helpers.add(table)
            self.formats |= self._folder(table.parent, tables=False)
        tables = [path for path, form in self.formats.items() if form is LOG]
        if len(tables) + bool(options.positions) > 1:
            raise UserError(f"give one table of positions, with --positions. There are {listed(tables)}")
        self.positions = Path(options.positions) if options.positions else next(iter(tables), None)
        self.formats = {path: form for path, form in self.formats.items() if form is not LOG}
        if names:
            unfit = [path for path in self.formats if not names.fits(path)]
            self.leave_out(unfit, f"their names do not fit {names.pattern}")
        check_amount(len(self.formats), 1)

    def files(self) -> list[Path]:
        return [*self.formats, *filter(None, [self.positions])]

    def leave_out(self, paths: Sequence[Path], why: str) -> None:
        for path in paths:
            self.formats.pop(path, None)
        if paths:
            self.notes.append(f"Left out, since {why}: {listed(path.name for path in paths)}.")

    def _folder(self, folder: Path, tables: bool = True) -> dict[Path, Format]:
        """The files of one group of kinds: the first that it holds."""
        names = self.names
        within = folder.glob("/".join("*" * (names.depth if names else 1)))
        members = sorted((p for p in within if p.name[0] not in ".~" and p not in self._helpers), key=natural)
        forms = {path: form for path in members if path.is_file() and (form := self._format(path))}
        first = [{CUSTOM}, FRAMES] if self._options.poni or self._options.reducer else [{CUSTOM}]
        groups = [*first, {CURVE}, FRAMES, {TABLE, SERIES}, {COLUMNS}]
        fitting = {path: form for path, form in forms.items() if not names or names.fits(path)}
        present = {form.kind for form in (fitting or forms).values()}
        group = next((group for group in groups if present & group), set())
        if tables and group and not names and not self._options.positions:
            group = group | {POSITIONS}
        chosen = {path: form for path, form in forms.items() if form.kind in group}
        rest = [path for path in members if path not in chosen and not (path / SETTINGS).exists()]
        inner = [] if chosen else [path for path in rest if path.is_dir() and not path.is_symlink()]
        twins = _twins({path: form for path, form in chosen.items() if path in fitting})
        self.leave_out([path for path in rest if path not in inner], "they are of another kind")
        self.leave_out(twins, "each is also there in another form")
        for path in twins:
            del chosen[path]
        for path in inner:
            chosen |= self._folder(path, tables)
        return chosen

    def _format(self, path: Path) -> Format | None:
        if custom_reader(path, self._options.readers):
            return OWN
        if bare(path).suffix.lower() in sheets.SUFFIXES:
            return _format_of_sheet(path, self._options) or TEXT
        form = format_of(path)
        may_be_table = path.suffix.lower() in VAGUE and self._options.axes and form and form.name == TEXT.name
        return (_format_of_sheet(path, self._options) if may_be_table else None) or form


def _meant(given: Path) -> list[Path]:
    """A glob may match nothing yet."""
    if given.exists():
        return [given.absolute()]
    if not re.search(r"[*?]", str(given)):
        raise FileNotFoundError(f"{given}: there is no such file or folder")
    return sorted((Path(name).absolute() for name in glob.glob(str(given), recursive=True)), key=natural)


def _format_of_sheet(path: Path, options: ReadConfig) -> Format | None:
    """A table of spectra or of positions; None if its patterns run down the columns."""
    is_sheet = path.suffix.lower() in sheets.SUFFIXES
    try:
        sheet = sheets.Sheet(path, options.axes)
        if "*" in str(options.pattern) or has_abscissa_column(sheet, options.axes):
            return None
    except Exception:  # reading it will say why
        return SPECTRA if is_sheet else None
    bins = len(spectrum_columns(sheet)[0])
    if sheet.names_axes and (bins > 1 or (is_sheet and options.pattern in sheet.header)):
        return SPECTRA
    if not is_sheet or bins == sum(map(bool, sheet.header)) > 0:  # no column could be an axis
        return None
    if bins > 1 or (sheet.is_book and bins):
        return SPECTRA
    texts = any(cell.strip() and sheet.number(cell) is None for row in sheet.top[-1:] for cell in row)
    return LOG if (sheet.names_axes and not bins) or texts or sheet.is_book else None


def _twins(chosen: dict[Path, Format]) -> list[Path]:
    """One pattern may be saved as .xy and .chi, or against Q and 2θ. An Eiger's master holds its parts."""
    counts, seen, twins = Counter(path.suffix for path in chosen), set[Path](), []

    def rank(path: Path) -> tuple[int, bool, bool, bool]:
        is_plain, is_angle = chosen[path].name == TEXT.name, path.stem.lower().endswith(("th", "theta"))
        return -counts[path.suffix], not is_plain, path.suffix == ".gr", is_angle

    for path in sorted(chosen, key=rank):
        name = path.parent / ABSCISSA_IN_NAME.sub("", stem(path))
        master = re.sub(r"_data_\d{6}\.h5$", "_master.h5", path.name)
        if chosen[path] is not LOG:
            if name in seen or (master != path.name and path.with_name(master) in chosen):
                twins.append(path)
            seen.add(name)
    return twins
