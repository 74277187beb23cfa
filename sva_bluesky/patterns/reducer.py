"""From whatever a detector gives to a 1D pattern."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .errors import SetupError, UselessFrame
from .frames import clean, coarsened, require_signal
from .geometry import Geometry

IMAGE_BINS = 4096


@dataclass(frozen=True)
class Pattern:
    y: np.ndarray
    abscissa: np.ndarray | None
    flux: float | None  # a measure of the beam; a single number has none
    shape: tuple[int, ...]  # of the frame


@dataclass
class Reducer:
    """Images are integrated if there is a geometry, and coarsened if not. The rest passes through."""

    geometry: Geometry | None = None
    mask: np.ndarray | None = None
    bins: int | None = None
    shape: tuple[int, ...] | None = None  # of the frames used so far

    def reduce(
        self, reading: ArrayLike, abscissa: ArrayLike | None = None, dark: ArrayLike | None = None
    ) -> Pattern:
        frame = clean(reading)
        if self.shape is not None and frame.shape != self.shape:
            raise UselessFrame(f"the frame's shape is {frame.shape}, but the earlier ones were {self.shape}")
        if self.mask is not None:
            if self.mask.shape != frame.shape:
                raise SetupError(f"pixel_mask's shape is {self.mask.shape}, but a frame's is {frame.shape}")
            frame[self.mask] = np.nan
        require_signal(frame)
        if dark is not None:
            frame = frame - clean(dark)
        flux = float(np.nanmean(np.abs(frame))) if frame.size > 1 else None
        if frame.ndim == 1:
            if self.geometry is not None:
                raise SetupError(f"a geometry needs images, but the pattern has the shape {frame.shape}")
            return Pattern(frame, None if abscissa is None else np.array(abscissa, float), flux, frame.shape)
        if self.geometry is None:
            return Pattern(coarsened(frame, self.bins or IMAGE_BINS), None, flux, frame.shape)
        q, y = self.geometry.integrate(frame, self.bins)
        return Pattern(y.astype(float), q, flux, frame.shape)


class BeamWatch:
    """Refuses a frame far fainter than the recent good ones, unless the sample has proved that faint."""

    def __init__(self, least: float, advice: str = "") -> None:
        self._least, self._advice = least, advice
        self._floor = math.inf  # half the counts of the faintest frame that was excused
        self._refused = self._excused = math.inf
        self._recent: deque[float] = deque(maxlen=15)

    def check(self, flux: float | None) -> None:
        if flux is not None and self._is_faint(flux) and not flux >= self._excused / 2:
            self._refused, self._excused = flux, math.inf
            share = flux / np.median(self._recent)
            raise UselessFrame(f"no beam: {share:.1%} of the counts of recent frames{self._advice}")

    def excuse(self) -> None:
        """The beam is there, so the next frame may be as faint as the last that was refused."""
        self._excused = self._refused

    def remember(self, flux: float | None) -> bool:
        """True if the frame was a faint one, which lowers the bar."""
        self._excused = math.inf
        if flux is None:
            return False
        if faint := self._is_faint(flux):
            self._floor = flux / 2
        self._recent.append(flux)
        return faint

    def _is_faint(self, flux: float) -> bool:
        bar = min(self._least * float(np.median(self._recent)), self._floor) if self._recent else 0.0
        return bar > 0 and not flux >= bar
