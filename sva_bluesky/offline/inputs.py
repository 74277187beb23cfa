"""Whatever a user names as input, read as one."""

import logging
import re
from collections.abc import Sequence
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from ..errors import UserError
from ..parallel import ParallelMap
from ..readers.abscissae import gives_q, to_q
from ..readers.entry import RADIANS, TWO_THETA, listed
from ..storage.folder import SETTINGS
from .files import Files
from .listing import bare
from .measurements import prepare
from .options import LoadedData, Options
from .recorded import Recorded

log = logging.getLogger(__name__)
UID = re.compile(r"[0-9a-f]{6}[0-9a-f-]*")


class Source(Protocol):
    def poll(self, filling: bool = False) -> bool:
        """Read what is new, and say if anything was. While `filling`, more is expected."""

    def haul(self, filling: bool = False) -> LoadedData:
        """All that was read so far, as entries that the caller may change."""


class Inputs(ExitStack):
    """A `Source` of them all. It holds connections and workers while its `with` block lasts."""

    def __init__(self, inputs: Sequence[Any], options: Options) -> None:
        super().__init__()
        inputs = [
            each for given in inputs for each in (given if isinstance(given, list | tuple) else [given])
        ]
        if not inputs:
            raise UserError("name something to read: a file, a folder, Tiled or a live stream")
        self._inputs, self._options = inputs, options
        self._sources: list[Source] = []
        self.live = any(
            isinstance(given, str) and given.startswith(("tcp://", "kafka://")) for given in inputs
        )

    def __enter__(self) -> "Inputs":
        with ExitStack() as stack:
            stack.callback(self._sources.clear)  # and with them, what they remember
            self._open(stack)
            self.enter_context(stack.pop_all())
        return self

    def _open(self, stack: ExitStack) -> None:
        options, files, feeds, uids = self._options, [], [], list(self._options.uids)
        bulk = stack.enter_context(ParallelMap(options.scheduler, options.progress))
        for given in self._inputs:
            path = _as_path(given)
            if path is None or _holds_runs(path, options):
                feeds.append(path or given)
            elif feeds and not path.exists() and UID.fullmatch(str(given)):
                uids.append(given)
            elif (path / SETTINGS).exists():
                self._sources.append(Recorded(path, stack))
            else:
                files.append(path)
        if files:
            self._sources.append(Files(files, options, bulk))
        if feeds:
            from .runs import Runs

            self._sources.append(Runs(feeds, uids, options, bulk, stack))
        elif uids or options.query:
            raise UserError("--uid and --query choose among runs, but no input holds any")

    def poll(self, filling: bool = False) -> bool:
        return any([source.poll(filling) for source in self._sources])  # noqa: C419 (each must be polled)

    def haul(self, filling: bool = False) -> LoadedData:
        hauls = [source.haul(filling) for source in self._sources]
        return LoadedData(
            [entry for haul in hauls for entry in haul.entries],
            [note for haul in hauls for note in haul.notes],
            hauls[0].recorded if len(hauls) == 1 else None,
            listed(filter(None, (haul.title for haul in hauls)), 2),
        )


def _as_path(given: Any) -> Path | None:
    if isinstance(given, PathLike) or (isinstance(given, str) and not re.match(r"\w+://|databroker:", given)):
        return Path(given).expanduser()
    return None


def _holds_runs(path: Path, options: Options) -> bool:
    """A campaign's folder gives the patterns in its journal, unless its frames are to be reduced anew."""
    if (path / SETTINGS).exists():
        return bool(options.uids or options.query or options.reduction)
    return (path / "catalog.db").exists() or bare(path).suffix.lower() in (".json", ".jsonl")


def read(*inputs: Any, **options: Any) -> list[dict[str, Any]]:
    """Data already taken, as points for `Campaign.ingest` or for `explore`'s `prior`.

    It takes what `analyse` takes. Each point has its axes, "pattern", "abscissa" and its source as "_label".
    The abscissa is Q in 1/Å wherever that can be known, as it is live. What is left out is logged.
    """
    parsed = Options.parse(**options)
    with Inputs(inputs, parsed) as sources:
        sources.poll()
        haul = sources.haul()
    good, names = prepare(haul, parsed)
    if all(map(gives_q, good)):
        to_q(good)
    elif good[0].quantity in (TWO_THETA, RADIANS):
        haul.notes.append("The patterns stay against 2θ. Give wavelength= for Q, as a live campaign has.")
    for line in (*haul.notes, *(f"{e.label} is left out: {e.refusal}" for e in haul.entries if e.refusal)):
        log.warning("%s", line)
    return [
        {name: e.position[name] for name in names}
        | {"pattern": e.y, "abscissa": e.abscissa, "_label": e.label}
        for e in good
    ]
