"""Whatever a user names as input, read as one."""

import logging
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

from ..config.analysis import FOR_FILES, FOR_RUNS, FileReader, ReadConfig
from ..config.base import naming_unknown_options
from ..config.reduction import Array, File, FrameReducer, Image, Normalise
from ..config.reference import as_docstring, options_of
from ..errors import UserError
from ..parallel import ParallelMap
from ..readers.abscissae import ANGLES, gives_q, to_q
from ..readers.custom import custom_reader
from ..readers.entry import listed
from ..readers.formats import bare
from ..storage.folder import SETTINGS
from .files import FileLoader
from .loaded import JournalLoader, LoadedData, Loader
from .measurements import prepare
from .naming import all_equal

log = logging.getLogger(__name__)
LIVE = ("tcp://", "kafka://")
UID = re.compile(r"[0-9a-f]{6}[0-9a-f-]*")


class Inputs(ExitStack):
    """A `Loader` of them all. It holds connections and workers while its `with` block lasts."""

    def __init__(self, inputs: Sequence[Any], options: ReadConfig) -> None:
        super().__init__()
        inputs = [
            each for given in inputs for each in (given if isinstance(given, list | tuple) else [given])
        ]
        if not inputs:
            raise UserError("name something to read: a file, a folder, Tiled or a live stream")
        self._inputs, self._options = inputs, options
        self._loaders: list[Loader] = []
        self.live = any(isinstance(given, str) and given.startswith(LIVE) for given in inputs)

    def __enter__(self) -> "Inputs":
        with ExitStack() as stack:
            stack.callback(self._loaders.clear)  # and with them, what they remember
            self._open(stack)
            self.enter_context(stack.pop_all())
        return self

    def _open(self, stack: ExitStack) -> None:
        options, files, feeds, uids = self._options, [], [], list(self._options.uids)
        parallel = stack.enter_context(ParallelMap(options.scheduler, options.progress))
        for given in self._inputs:
            path = _as_path(given)
            if path is None or _holds_runs(path, options):
                feeds.append(path or given)
            elif feeds and not path.exists() and UID.fullmatch(str(given)):
                uids.append(given)
            elif (path / SETTINGS).exists():
                self._loaders.append(JournalLoader(path, stack))
            else:
                files.append(path)
        for present, names, kind in ((files, FOR_FILES, "files"), (feeds, FOR_RUNS, "runs")):
            if not present and (idle := [name for name in options.changed() if name in names]):
                raise UserError(f"{idle[0]} would have no effect: it is for {kind}, but no input holds any")
        if files:
            self._loaders.append(FileLoader(files, options, parallel))
        if feeds:
            from .runs import RunLoader

            self._loaders.append(RunLoader(feeds, uids, options, parallel, stack))

    def poll(self, filling: bool = False) -> bool:
        return any([loader.poll(filling) for loader in self._loaders])  # noqa: C419 (each must be polled)

    def loaded(self, filling: bool = False) -> LoadedData:
        parts = [loader.loaded(filling) for loader in self._loaders]
        return LoadedData(
            [entry for data in parts for entry in data.entries],
            [note for data in parts for note in data.notes],
            parts[0].recorded if len(parts) == 1 else None,
            listed(filter(None, (data.title for data in parts)), 2),
        )


def _as_path(given: Any) -> Path | None:
    if isinstance(given, PathLike) or (isinstance(given, str) and not re.match(r"\w+://|databroker:", given)):
        return Path(given).expanduser()
    return None


def _holds_runs(path: Path, options: ReadConfig) -> bool:
    """A campaign's folder gives the patterns in its journal, unless its frames are to be reduced anew."""
    if (path / SETTINGS).exists():
        return bool(options.uids or options.query or options.reduction)
    if custom_reader(path, options.readers):
        return False
    return (path / "catalog.db").exists() or bare(path).suffix.lower() in (".json", ".jsonl")


@naming_unknown_options
def read(
    *inputs: Any,
    axes: str | Sequence[str] = (),
    names: str | None = None,
    positions: File | None = None,
    wavelength: float | None = None,
    label: str | None = None,
    units: str | Mapping[str, str] | None = None,
    readers: Mapping[str, FileReader] | None = None,
    query: Mapping[str, Any] | None = None,
    uids: str | Sequence[str] = (),
    pattern: str | Sequence[str] | None = None,
    abscissa: str | Array | None = None,
    stream: str | None = None,
    path_map: Mapping[Any, File] | None = None,
    poni: File | None = None,
    flip: bool | None = None,
    bins: int | None = None,
    polarization: float | None = None,
    reducer: FrameReducer | None = None,
    pixel_mask: Image | None = None,
    mask: Image | None = None,
    flat: Image | None = None,
    dark: bool | Image | None = None,
    saturation: float | None = None,
    monitor: str | None = None,
    exposure: str | None = None,
    normalise: Normalise | None = None,
    min_flux: float | None = None,
    skip_bad: bool = False,
    trust_pickle: bool = False,
    server_key: File | None = None,
    secret_key: File | None = None,
    kafka_file: File | None = None,
    scheduler: str | None = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    """Data already taken, as points for `Campaign.ingest` or for `explore`'s `prior`.

    Each point has its axes, "pattern", "abscissa" any "errors", and its source as "_label".
    The abscissa is Q in 1/Å wherever that can be known, as it is live. What is left out is logged.
    """
    options = ReadConfig.of_call(locals())
    with Inputs(inputs, options) as loader:
        loader.poll()
        data = loader.loaded()
    good, found_axes = prepare(data, options)
    if all(map(gives_q, good)):
        to_q(good)
    elif good[0].quantity in ANGLES:
        data.notes.append("The patterns stay against 2θ. Give wavelength= for Q, as a live campaign has.")
    data.notes += filter(None, [all_equal(good, found_axes)])
    log.info("%s", data.summary)
    for line in (*data.notes, *(f"{label} is left out: {why}" for label, why in data.refused)):
        log.warning("%s", line)
    return [
        {name: e.position[name] for name in found_axes}
        | ({} if e.errors is None or "errors" in found_axes else {"errors": e.errors})
        | {"pattern": e.y, "abscissa": e.abscissa, "_label": e.label}
        for e in good
    ]


read.__doc__ = f"{read.__doc__}{as_docstring({'Options': options_of(ReadConfig)})}"
