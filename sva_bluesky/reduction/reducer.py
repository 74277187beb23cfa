"""From whatever a detector gives to a 1D pattern."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..config.reduction import MAX_BINS, FrameReducer, Reduction
from ..errors import SetupError, UselessFrame
from .content import scatters
from .files import Frames, load_image, load_mask
from .frames import clean, coarsened, require_signal
from .geometry import Geometry
from .rings import Rings, table

IMAGE_BINS = 4096
FLIP_CHECKS = 20  # frames without rings, before it stops looking
SIGMAS = 5  # by which a frame's mean must exceed its dark's
DIOPTAS = ", as a calibration from Dioptas does. Set flip to true, or to false if you know better"


@dataclass(frozen=True)
class Pattern:
    y: np.ndarray
    abscissa: np.ndarray | None
    flux: float | None  # a measure of the beam; a single number has none
    shape: tuple[int, ...]  # of the frame; () for a pattern that was read from a file
    dose: float | None = None  # the monitor reading or the exposure to which `y` is scaled
    dark: bool | None = None  # whether one was subtracted
    scatters: bool | None = None  # for a frame with a geometry: whether it holds any scattering
    errors: np.ndarray | None = None  # the standard deviations of `y`, where they are known
    exposure_s: float | None = None  # of one frame, if its detector reports it

    def times(self, scale: float) -> "Pattern":
        return replace(self, y=self.y * scale, errors=None if self.errors is None else self.errors * scale)


@dataclass
class Reducer:
    """Images are integrated if there is a geometry, and coarsened if not. The rest passes through.

    The mask, the flat field and the dark lie as the frames do. `flip` turns them all upside down.
    """

    geometry: Geometry | None = None
    mask: np.ndarray | None = None
    bins: int | None = None
    flat: np.ndarray | None = None  # NaN where it is not positive
    dark: np.ndarray | None = None  # from `clean`
    flip: bool | None = None  # False vouches for the frames as they are stored
    saturation: float | None = None
    polarization: float | None = None
    function: FrameReducer | None = None  # the user's own
    _rings: dict[Any, Rings] = field(default_factory=dict, init=False, repr=False)
    _checks: int = field(default=FLIP_CHECKS, init=False, repr=False)

    @classmethod
    def of(cls, given: Reduction) -> "Reducer":
        """It reads the geometry, the mask, the flat field and the dark."""
        if isinstance(given.poni, Mapping) or isinstance(given.pixel_mask, Mapping):
            raise SetupError("poni and pixel_mask can be given for each mode only in a campaign with modes")
        flat = None
        if given.flat is not None:
            flat = load_image("flat", given.flat).astype(np.float32)
            flat[~(np.isfinite(flat) & (flat > 0))] = np.nan
            if np.isnan(flat).all():
                raise SetupError("flat has no positive pixel")
        dark = None if isinstance(given.dark, bool) else clean(load_image("dark", given.dark))
        geometry = None if given.poni is None else Geometry.from_poni(given.poni)
        mask = None if given.pixel_mask is None else load_mask(given.pixel_mask)
        rest = given.flip, given.saturation, given.polarization, given.reducer
        return cls(geometry, mask, given.bins, flat, dark, *rest)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_rings": {}}

    def check(self, shape: tuple[int, ...]) -> None:
        """Refuse options that do not fit frames of this shape."""
        for option, array in (("pixel_mask", self.mask), ("flat", self.flat), ("dark", self.dark)):
            if array is not None and array.shape != shape:
                raise SetupError(f"{option}'s shape is {array.shape}, but a frame's is {shape}")
        if len(shape) == 1 and self.geometry:
            raise SetupError(f"a geometry needs images, but the pattern has the shape {shape}")
        if len(shape) == 1 and shape[0] > MAX_BINS and not self.function:
            raise SetupError(f"a pattern of {shape[0]:,} bins is beyond the limit of {MAX_BINS:,}")

    def reduce(
        self, reading: ArrayLike | Frames, abscissa: ArrayLike | None = None, dark: ArrayLike | None = None
    ) -> Pattern:
        return self.reduce_clean(
            clean(reading, self.saturation), abscissa, None if dark is None else clean(dark)
        )

    def reduce_clean(self, frame: np.ndarray, abscissa: ArrayLike | None, dark: np.ndarray | None) -> Pattern:
        """For arrays that `clean` gave. The frame is overwritten."""
        self.check(frame.shape)
        if self.mask is not None:
            np.copyto(frame, np.nan, where=self.mask)
        require_signal(frame)
        if (dark := self.dark if dark is None else dark) is not None:
            if dark.shape != frame.shape:
                raise UselessFrame(f"the dark's shape is {dark.shape}, but the frame's is {frame.shape}")
            frame -= dark
        if self.flat is not None and not self.geometry:
            frame /= self.flat
        valid = frame == frame if self.flat is None else (frame == frame) & (self.flat > 0)
        if not valid.any():
            raise UselessFrame("the dark and the flat field leave no valid pixel")
        subtracted = dark is not None
        if frame.ndim == 1:
            flux = float(np.abs(frame[valid]).mean()) if frame.size > 1 else None
        else:
            np.copyto(frame, 0, where=~valid)
            flux = _flux(frame, int(np.count_nonzero(valid)), subtracted)
        lit = None
        if self.function:
            y, q = _apply(self.function, np.where(valid, frame, np.nan))
        elif frame.ndim == 1:
            y, q = frame, None
        elif self.geometry:
            (y, q), lit = self._integrate(self.geometry, frame, valid), scatters(frame, valid)
        else:
            y, q = coarsened(frame, valid, self.bins or IMAGE_BINS), None
        if q is None and abscissa is not None and frame.ndim == 1 and len(y) == len(frame):
            q = np.array(abscissa, float)
        return Pattern(y, q, flux, frame.shape, dark=subtracted, scatters=lit)

    def _integrate(self, geometry: Geometry, *arrays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        way = slice(None, None, -1 if self.flip else 1)
        image, valid = (array[way] for array in arrays)
        if (key := (geometry, image.shape)) not in self._rings:
            self._checks = FLIP_CHECKS if self._rings else self._checks
            flat = None if self.flat is None else self.flat[way]
            self._rings = {key: Rings(table(*key, self.bins, self.polarization), flat)}
        rings = self._rings[key]
        if self._checks and self.flip is not False:
            if verdict := rings.fits_flipped(image, valid):
                fits = "as it is stored. Leave out flip" if self.flip else "flipped top to bottom"
                hint = "" if self.flip else DIOPTAS
                raise SetupError(
                    f"{geometry.origin} smears the rings: it plainly fits the frame {fits}{hint}"
                )
            self._checks = self._checks - 1 if verdict is None else 0
        if np.isnan(y := rings.integrate(image, valid)).all():
            raise UselessFrame("every valid pixel lies in one of the detector's gaps")
        return y, rings.q


def _apply(function: FrameReducer, frame: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    try:
        made = function(frame)
    except Exception as error:  # one odd frame must not end the night
        raise UselessFrame(f"the reducer failed: {error!r}") from error
    parts = [np.atleast_1d(np.asarray(part)) for part in (made if isinstance(made, tuple) else [made])]
    if len(parts) not in (1, 2) or any(
        p.dtype.kind not in "biuf" or p.shape != (parts[0].size,) for p in parts
    ):
        gave = " and ".join(f"{part.dtype} of shape {part.shape}" for part in parts)
        raise SetupError(
            f"reducer must return a 1D pattern, or (pattern, abscissa) of one length, not {gave}"
        )
    if len(y := parts[0].astype(float)) > MAX_BINS:
        raise SetupError(f"reducer returns {len(y):,} bins, which is beyond the limit of {MAX_BINS:,}")
    if not np.isfinite(y).any():
        raise UselessFrame("the reducer gives no finite value (bad pixels are NaN in its frame)")
    return y, parts[1].astype(float) if len(parts) == 2 else None


def _flux(image: np.ndarray, pixels: int, subtracted: bool) -> float:
    """Mean counts in a pixel. It is 0 for a frame that cannot be told from its dark."""
    if not subtracted:
        return float(image.sum() if image.min() >= 0 else np.abs(image).sum()) / pixels
    total = float(image.sum())
    # Hot pixels and single spots would swell the noise, so it is taken from the negative side.
    below = np.minimum(image.ravel()[:: image.size // 100_000 + 1], 0)
    noise = math.sqrt(2 * float(np.mean(below**2)) * image.size)
    return total / pixels if total > SIGMAS * noise else 0.0
