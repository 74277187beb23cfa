"""The options that say where the pattern is, and how to get it. See docs/frames.md."""

import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from os import PathLike, fspath
from os.path import abspath
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..beamline.runs.keys import Keys, frame_shape, is_array
from ..errors import SetupError, UserError
from ..reduction.files import Image, load_image, load_mask
from ..reduction.frames import clean
from ..reduction.geometry import Geometry
from ..reduction.limits import MAX_BINS, check_size
from ..reduction.reducer import Reducer
from ..science.space.axes import check_number

NORMALISE = ("auto", "monitor", "exposure", "none")
FILES = ("poni", "pixel_mask", "flat", "dark")
DESCRIBED_IF_GIVEN = ("flip", "saturation", "polarization", "normalise", "exposure", "stream")


@dataclass(frozen=True)
class Reduction:
    pattern: str | Sequence[str] | None = None
    abscissa: str | ArrayLike | None = None
    poni: str | PathLike[str] | None = None
    pixel_mask: Image | None = None
    bins: int | None = None
    monitor: str | None = None
    min_flux: float = 0.1
    flat: Image | None = None
    dark: Image | bool = True
    flip: bool | None = None
    saturation: float | None = None
    polarization: float | None = None
    normalise: str = "auto"
    exposure: str | None = None
    path_map: Mapping[str, str] | None = None
    stream: str = "primary"

    def __post_init__(self) -> None:
        if check_number("min_flux", self.min_flux, least=0) >= 1:
            raise UserError(f"min_flux is a share of the usual counts, so below 1, not {self.min_flux}")
        if self.bins is not None and not (isinstance(self.bins, int) and 2 <= self.bins <= MAX_BINS):
            raise UserError(f"bins must be a whole number from 2 to {MAX_BINS}, not {self.bins!r}")
        listed = list(self.pattern) if isinstance(self.pattern, list | tuple) else [self.pattern]
        if not all(isinstance(key, str | None) for key in (*listed, self.monitor, self.exposure)):
            raise UserError("pattern, monitor and exposure each take a data key, as a string")
        if len(set(listed)) < len(listed):
            raise UserError(f"pattern names a key twice: {listed}")
        if self.saturation is not None:
            check_number("saturation", self.saturation, above=0)
        if self.polarization is not None and check_number("polarization", self.polarization, least=-1) > 1:
            raise UserError(f"polarization must be from -1 to 1, not {self.polarization}")
        if self.flip not in (True, False, None):
            raise UserError(f"flip must be true or false, not {self.flip!r}")
        if self.normalise not in NORMALISE:
            raise UserError(f"normalise must be one of {', '.join(NORMALISE)}, not {self.normalise!r}")
        if self.normalise == "monitor" and not self.monitor:
            raise UserError("to normalise by a monitor, give its data key as monitor")
        pairs = self.path_map.items() if isinstance(self.path_map, Mapping) else [(None, self.path_map)]
        if self.path_map and not all(isinstance(path, str | PathLike) for pair in pairs for path in pair):
            raise UserError("path_map takes each folder as the writer names it, with its name here")

    @property
    def keys(self) -> Keys:
        pattern = self.pattern if isinstance(self.pattern, str | None) else list(self.pattern)
        return Keys(pattern, self.abscissa if isinstance(self.abscissa, str) else None, self.monitor)

    @property
    def paths(self) -> dict[str, str]:
        return {fspath(written): fspath(here) for written, here in (self.path_map or {}).items()}

    def plain(self) -> dict[str, Any]:
        """The options that were given, for a start document. Paths are absolute, and an array is "array"."""
        given: dict[str, Any] = {}
        for field in fields(self):
            value = getattr(self, field.name)
            if field.name in FILES and isinstance(value, str | PathLike):
                given[field.name] = abspath(value)
            elif field.name == "pattern" and value:
                given["pattern"] = self.keys.pattern
            elif np.ndim(value):
                given[field.name] = "array"
            elif field.name != "path_map" and value not in (None, field.default):
                given[field.name] = np.asarray(value).item()
        return given

    def reducer(self) -> Reducer:
        """It reads the geometry, the mask, the flat field and the dark."""
        flat = dark = None
        if self.flat is not None:
            flat = load_image("flat", self.flat).astype(np.float32)
            flat[~(np.isfinite(flat) & (flat > 0))] = np.nan
            if np.isnan(flat).all():
                raise SetupError("flat has no positive pixel")
        if not isinstance(self.dark, bool | None):
            dark = clean(load_image("dark", self.dark))
        geometry = None if self.poni is None else Geometry.from_poni(self.poni)
        mask = None if self.pixel_mask is None else load_mask(self.pixel_mask)
        return Reducer(geometry, mask, self.bins, flat, dark, self.flip, self.saturation, self.polarization)

    def describe(self, reducer: Reducer) -> dict[str, Any]:
        """What must stay the same for patterns to be comparable."""
        usual = {field.name: field.default for field in fields(self)}
        given = {name: getattr(self, name) for name in DESCRIBED_IF_GIVEN}
        arrays = {"flat": reducer.flat, "dark": reducer.dark}
        given["flip"] = self.flip or None
        return {
            **vars(self.keys),
            "geometry": reducer.geometry and reducer.geometry.describe(),
            "masked_pixels": None if reducer.mask is None else int(reducer.mask.sum()),
            "bins": self.bins,
            **{name: value for name, value in given.items() if value not in (None, usual[name])},
            **{n: hashlib.sha256(a.tobytes()).hexdigest()[:12] for n, a in arrays.items() if a is not None},
            **({"dark": False} if self.dark is False else {}),
        }

    def choose(
        self,
        offered: Mapping[str, Any],
        hinted: Collection[str],
        settings: Collection[str],
        outcomes: Collection[str] = (),
        needs_pattern: bool = True,
    ) -> list[str]:
        """The keys of the patterns. `offered` holds the detectors' data keys."""
        if missing := [name for name in outcomes if name not in offered]:
            raise SetupError(f"{missing[0]!r} is not among the detectors' readings: {', '.join(offered)}")
        keys, spoken_for = self.keys, {*outcomes, self.exposure} - {self.monitor, *self.keys.patterns}
        free = {key: about for key, about in offered.items() if key not in spoken_for}
        arrays = [key for key, about in free.items() if is_array(about) and key != keys.abscissa]
        if not (needs_pattern or keys.pattern or len(arrays) == 1):
            return []
        return [keys.choose(free or offered, hinted, settings), *keys.patterns[1:]]

    def check(self, offered: Mapping[str, Any], *args: Any, **options: Any) -> None:
        """Refuse what the detectors' descriptions already show to be wrong. It takes what `choose` does."""
        reducer, keys = self.reducer(), self.choose(offered, *args, **options)
        shapes = {key: shape for key in keys if (shape := frame_shape(offered[key]))}
        for shape in shapes.values():
            check_size(shape)
        if keys and len(shapes) == len(keys):
            key = max(shapes, key=lambda key: len(shapes[key]))
            _check_described(reducer, shapes[key], str(offered[key].get("external")).startswith("FILESTORE"))


def _check_described(reducer: Reducer, shape: tuple[int, ...], may_shrink: bool) -> None:
    """ophyd describes a camera's whole sensor, of which a plugin may crop or bin what goes to the file."""
    given = next((a.shape for a in (reducer.mask, reducer.flat, reducer.dark) if a is not None), None)
    if given and len(given) == len(shape):
        spare = np.subtract(sorted(shape), sorted(given))  # some descriptors give x before y
        shape = given if (spare >= 0).all() and (may_shrink or not spare.any()) else shape
    elif given == shape[-1:]:  # several spectra to an event
        shape = given
    reducer.check(shape)
    if reducer.geometry and (given or not may_shrink):
        reducer.geometry.integrator(shape)
