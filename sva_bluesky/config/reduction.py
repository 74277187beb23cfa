"""The options that say where the pattern is, and how to get it. See docs/how-to/frames.md."""

from collections.abc import Callable, Collection, Mapping, Sequence
from os import PathLike, fspath
from os.path import abspath
from typing import Annotated, Any, Literal, Protocol, Self, runtime_checkable

from pydantic import Field, ValidationError, WrapValidator, model_validator

from ..errors import UserError
from .base import Config, Flag, NotNegative, Number, Positive, Whole

MAX_BINS = 100_000  # of any pattern
FILES = ("poni", "pixel_mask", "flat", "dark")
PER_MODE = ("poni", "pixel_mask")
INTEGRATION = ("poni", "flip", "bins", "polarization")


@runtime_checkable
class SupportsArray(Protocol):
    """What NumPy makes an array of. Its own `ArrayLike` would slow `sva --help` down."""

    def __array__(self) -> Any: ...


def _one_of(kinds: str) -> WrapValidator:
    """pydantic's own complaint would name each class of a union."""

    def validate(value: Any, check: Callable[[Any], Any]) -> Any:
        try:
            return check(value)
        except ValidationError:
            raise UserError(f"give {kinds}, not {value!r:.60}") from None

    return WrapValidator(validate)


File = Annotated[str | PathLike[str], _one_of("the name of a file or folder")]
Array = SupportsArray | Sequence[Any]
Image = Annotated[File | Array, _one_of("an array or the name of a file")]
Normalise = Literal["auto", "monitor", "exposure", "none"]


@runtime_checkable
class FrameReducer(Protocol):
    """Your own way from a frame to a pattern, for the option `reducer`. A plain function will do."""

    def __call__(self, frame: Any, /) -> Array | tuple[Array, Array]:
        """Return a 1D pattern, or the tuple (pattern, abscissa).

        `frame` is a NumPy array of floats. Its dark is subtracted, it is divided by the flat field, and bad
        or masked pixels are NaN.
        """


class Reduction(Config):
    """From a detector's reading to a pattern."""

    pattern: str | Sequence[str] | None = None
    """The data key to learn from, or a list of them. By default the detectors' only array, or else their
    only number. Within one detector, hints break a tie. In a file, it names the column or dataset. In
    runs it may be a formula of data keys, such as "log(I0/It)"."""
    abscissa: Annotated[str | Array, _one_of("an array or a data key")] | None = None
    """An array, or the key of a reading or of a configuration value. By default the configuration value
    `DETECTOR_abscissa`, if there is one. If the reading is a single number, such as an energy, each run is a
    scan that gives one pattern."""
    stream: str = "primary"
    """The stream that holds the measurements."""
    path_map: Mapping[File, File] | None = None
    """Folders as the detector names them, each with its name on this machine."""
    poni: File | Mapping[str, File] | None = None
    """A pyFAI geometry, with which images become intensity against Q in 1/Å. By default the run's own
    calibration. Without one, an image is averaged over blocks. With modes, it may be {mode: file}."""
    flip: Flag | None = None
    """Whether to turn each frame upside down before integrating it. By default it is not turned, and a
    geometry that plainly fits the turned frame is refused. False turns that check off."""
    bins: Annotated[Whole, Field(ge=2, le=MAX_BINS)] | None = None
    """The length of an image's pattern. By default one bin to a pixel of radius, up to 4,000, or about
    4,096 blocks."""
    polarization: Annotated[Number, Field(ge=-1, le=1)] | None = None
    """pyFAI's polarisation factor, from -1 to 1. By default there is no correction."""
    reducer: FrameReducer | None = None
    """Your own function from a frame to a pattern, in place of the integration."""
    pixel_mask: Image | Mapping[str, Image] | None = None
    """An image, or its file. Pixels where it is not zero are left out. With modes, it may be {mode: mask}."""
    flat: Image | None = None
    """Each pixel's gain, or its file. Pixels where it is not positive are left out."""
    dark: Flag | Image = True
    """A dark for every frame, or its file, or false to subtract none. By default the darks in the
    documents."""
    saturation: Positive | None = None
    """Pixels at or above this value are left out. By default, those at the limit of their number type."""
    monitor: str | None = None
    """The name of a beam monitor's reading. Its sign does not count."""
    exposure: str | None = None
    """The name of the exposure time, in the event, the configuration or the start document. By default the
    detector's own."""
    normalise: Normalise = "auto"
    """With "auto", each pattern is scaled to the first one's monitor reading or, without a monitor, each
    image to the first one's exposure. "monitor" and "exposure" divide by the reading itself."""
    min_flux: Annotated[NotNegative, Field(lt=1)] = 0.1
    """A monitor below this share of its usual reading means no beam, and a frame that faint is in doubt. 0
    turns every test of the beam off."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(set(self.patterns)) < len(self.patterns):
            raise UserError(f"pattern names a key twice: {self.patterns}")
        if self.normalise == "monitor" and not self.monitor:
            raise UserError("to normalise by a monitor, give its data key as monitor")
        if self.reducer and (idle := [name for name in INTEGRATION if getattr(self, name) is not None]):
            raise UserError(f"{idle[0]} would have no effect, since reducer replaces the integration")
        return self

    @property
    def patterns(self) -> list[str]:
        return [self.pattern] if isinstance(self.pattern, str) else list(self.pattern or ())

    @property
    def paths(self) -> dict[str, str]:
        return {fspath(written): fspath(here) for written, here in (self.path_map or {}).items()}

    @property
    def by_exposure(self) -> bool:
        """Whether patterns are scaled by their exposure."""
        return self.normalise == "exposure" or (self.normalise == "auto" and not self.monitor)

    @property
    def modes(self) -> set[str]:
        """Those that have a geometry or a mask of their own."""
        return {mode for own in self._per_mode().values() for mode in own}

    def _per_mode(self) -> dict[str, Mapping[str, Any]]:
        return {name: own for name in PER_MODE if isinstance(own := getattr(self, name), Mapping)}

    def of_mode(self, mode: str | None) -> Self:
        return self.model_copy(update={name: own.get(mode or "") for name, own in self._per_mode().items()})

    def check_modes(self, known: Collection[str]) -> None:
        for name, own in self._per_mode().items():
            if unknown := own.keys() - set(known):
                modes = f"the modes are {', '.join(known)}" if known else "there are no modes"
                raise UserError(f"{name} is given for the mode {min(unknown)!r}, but {modes}")

    def among(self, keys: Collection[str]) -> Self:
        """For a mode, which may lack the detectors of the others."""
        return self.model_copy(update={"pattern": [key for key in self.patterns if key in keys] or None})

    def plain(self) -> dict[str, Any]:
        """The options that were given, for a start document. Paths are absolute, and an array is "array"."""
        return {name: _plain(name, value) for name, value in self.changed().items() if name != "path_map"}


def _plain(name: str, value: Any) -> Any:
    if name in PER_MODE and isinstance(value, Mapping):
        return {mode: _plain(name, own) for mode, own in value.items()}
    if name in FILES and isinstance(value, str | PathLike):
        return abspath(value)
    if isinstance(value, str | int | float):
        return value
    if name == "reducer":
        return f"function {getattr(value, '__name__', type(value).__name__)}"
    return list(value) if name == "pattern" else "array"
