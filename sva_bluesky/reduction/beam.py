"""Telling a frame without beam from the others."""

import math
from collections import deque

import numpy as np

from ..errors import UselessFrame
from ..states import Failure

NO_MONITOR = " (if the sample itself is that faint, give monitor= or min_flux=0)"


class BeamWatch:
    """Refuses a frame far fainter than the recent good ones, unless the sample has proved that faint."""

    def __init__(self, least: float, monitored: bool = False) -> None:
        self._least = least
        self._failure, self._advice = (Failure.NO_BEAM, "") if monitored else (Failure.FAINT, NO_MONITOR)
        self._floor = math.inf  # half the counts of the faintest frame that was excused
        self._refused = self._excused = math.inf
        self.proved = False  # to be there, since the last good frame
        self._recent: deque[float] = deque(maxlen=15)

    def check(self, flux: float | None) -> None:
        if flux is not None and self._is_faint(flux) and not flux >= self._excused / 2:
            self._refused, self._excused = flux, math.inf
            share = flux / np.median(self._recent)
            raise UselessFrame(f"no beam: {share:.1%} of the usual counts{self._advice}", self._failure)

    def excuse(self) -> None:
        """The beam is there, so the next frame may be as faint as the last that was refused."""
        self._excused, self.proved = self._refused, True

    def remember(self, flux: float | None) -> bool:
        """True if the frame was a faint one, which lowers the bar."""
        self._excused, self.proved = math.inf, False
        if flux is None:
            return False
        if faint := self._is_faint(flux):
            self._floor = flux / 2
        self._recent.append(flux)
        return faint

    def _is_faint(self, flux: float) -> bool:
        bar = min(self._least * float(np.median(self._recent)), self._floor) if self._recent else 0.0
        return bar > 0 and not flux >= bar
