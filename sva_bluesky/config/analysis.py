"""The options of `read`, `analyse` and `sva analyse`. See docs/how-to/analyse.md."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Protocol, Self, runtime_checkable

from pydantic import AfterValidator, Field

from ..errors import UserError
from .base import Flag, Positive, Whole
from .campaign import Distance, Scale
from .objectives import Range
from .reduction import File, Image, Reduction

# Options that do nothing without that kind of input.
CREDENTIALS = ("server_key", "secret_key", "kafka_file")
FOR_FILES = ("names", "positions", "readers")
FOR_RUNS = ("uids", "query", "stream", "abscissa", "path_map", "trust_pickle", *CREDENTIALS)


@runtime_checkable
class FileReader(Protocol):
    """Reads a file of your own format, for the option `readers`. A plain function will do."""

    def __call__(self, path: Path, /) -> Iterable[Mapping[str, Any]]:
        """Give a dictionary for each measurement in the file.

        "pattern" holds a 1D pattern or a 2D frame. A pattern may have an "abscissa", and an "abscissa_label"
        such as "Q (1/Å)". Any other key holds a number: a position, or a monitor's reading.
        """


def _split(given: str | Sequence[str]) -> tuple[str, ...]:
    names = tuple(name.strip() for name in (given.split(",") if isinstance(given, str) else given))
    if not all(names) or len(set(names)) < len(names):
        raise UserError(f"give distinct names with commas between them, not {given!r}")
    return names


def _suffix(given: str) -> str:
    if not given.startswith(".") or given == ".":
        raise UserError(f'name each reader by the end of its files\' names, as in ".raw", not {given!r}')
    return given.lower()


def _units(given: str | Mapping[str, str]) -> dict[str, str]:
    """A unit without a name has the name ""."""
    if not isinstance(given, str):
        return dict(given)
    units = {
        name.strip(): unit.strip() for name, _, unit in (part.rpartition("=") for part in given.split(","))
    }
    if not all(units.values()) or len(units) <= given.count(","):
        raise UserError(f'give one unit, or each with its axis as in "T=K,x=mm", not {given!r}')
    return units


NameList = Annotated[str | Sequence[str], AfterValidator(_split)]


class ReadConfig(Reduction):
    """What to read, and how. For a campaign's runs, the reduction is by default the campaign's own."""

    axes: NameList = ()
    """The columns, datasets, header fields or data keys that are positions, as a list or with commas."""
    names: str | None = None
    """Positions from the names of files, as in "*_T{temperature}C*"."""
    positions: File | None = None
    """A table of positions, with a row for each file or frame."""
    wavelength: Positive | None = None
    """In Å. It turns 2θ into Q. Where Q is needed without this option, each file's header gives it."""
    label: str | None = None
    """The name and unit of the abscissa where the data do not give them, as in "2theta (deg)"."""
    units: Annotated[str | Mapping[str, str], AfterValidator(_units)] | None = None
    """The units that the data do not give, as in "T=K,x=mm". A unit without a name is for the only axis, or
    for the abscissa if `label` has no unit or it is one such as "1/nm"."""
    mask: Image | None = None
    """A short name for `pixel_mask`."""
    readers: Mapping[Annotated[str, AfterValidator(_suffix)], FileReader] | None = None
    """Your own `sva.FileReader` for each suffix, as in {".raw": read_raw}."""
    query: Mapping[str, Any] | None = None
    """Only the runs whose start documents have these values."""
    uids: NameList = ()
    """Only these runs. The start of a uid is enough."""
    skip_bad: Flag = False
    """Name the files that cannot be read, and go on without them."""
    trust_pickle: Flag = False
    """Read a ZMQ proxy's pickles, which can run any code."""
    server_key: File | None = None
    """The file of a ZMQ proxy's public CURVE key."""
    secret_key: File | None = None
    """The file of your own CURVE key, if the ZMQ proxy has a list of its clients."""
    kafka_file: File | None = None
    """A kafka.yml with the brokers and the login. The input may then be kafka:///TOPIC."""
    scheduler: str | None = None
    """The address of a Dask cluster. By default many files are read in local processes."""
    progress: Flag = False
    """Show a progress bar."""

    @classmethod
    def of_call(cls, arguments: Mapping[str, Any]) -> Self:
        """From a function's arguments, of which None means that it was not given."""
        given = {name: value for name, value in arguments.items() if value is not None and name != "inputs"}
        if "mask" in given and "pixel_mask" in given:
            raise UserError("mask is a short name for pixel_mask: give only one")
        return cls.parse({"pixel_mask" if name == "mask" else name: value for name, value in given.items()})

    @property
    def reduction(self) -> dict[str, Any]:
        """Those options of a reduction that were given."""
        return {name: getattr(self, name) for name in Reduction.model_fields if name in self.model_fields_set}

    @property
    def sought(self) -> tuple[str, ...]:
        """The numbers to look for beside each pattern in a file."""
        return (*self.axes, *filter(None, [self.monitor, self.exposure]))


class AnalysisConfig(ReadConfig):
    """What to read, and how to answer."""

    out: File | None = None
    """A folder for the answers, which `sva report` and the dashboard open. An earlier analysis there is
    replaced."""
    distance: Distance | Mapping[str, Distance] | None = None
    """How patterns are compared: "euclidean", "cosine", "wasserstein", "diffraction", or a model from
    `sva train`. By default "euclidean". Transitions are found alike with every named distance."""
    scale: Scale | None = None
    """Of the value. By default "neighbour", as in the paper's figures. "own" is its Eq. 1."""
    abscissa_range: Range | Mapping[str, Range | None] | None = None
    """(low, high): compare only this part of the abscissa."""
    own_units: Flag | None = None
    """Whether positions count in their own units, as in the paper, or as shares of each axis's range. By
    default they do, unless the axes' units differ, or are unknown and their ranges differ tenfold."""
    suggest: Annotated[Whole, Field(ge=0, le=100)] = 5
    """How many points to suggest. Each lies between measured ones, so fractions that sum to 1 still do."""
    watch: Flag = False
    """Follow inputs that are still filling, until Ctrl-C. A live stream is always followed."""
    idle_s: Positive | None = None
    """Follow the inputs until nothing has come for so many seconds."""
    report: Callable[[str], Any] = print
    """Gets each new answer while the inputs are followed."""

    @property
    def campaign(self) -> dict[str, Any]:
        """Those options of a campaign that were given."""
        given = {name: getattr(self, name) for name in ("distance", "scale", "abscissa_range", "own_units")}
        return {name: value for name, value in given.items() if value is not None}
