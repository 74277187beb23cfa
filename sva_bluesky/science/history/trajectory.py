"""The readback against time, and from it the sample's own position during each exposure.

The sample follows the readback with one time constant, its lag.
"""

from copy import copy
from typing import NamedTuple, Self

import numpy as np
from scipy.special import logit

from ..space.cost import CostModel
from .scores import outward

INSTANTS = (np.arange(8) + 0.5) / 8  # of an exposure, whose mean stands for all of it
LAGS = np.r_[1e-6, np.geomspace(0.03, 3e4, 48)]  # seconds; between two, the sample's position is interpolated
SETTLED = 4  # time constants in a settling time, which then leaves 2% of the lag
PASS = 300  # time constants in a pass at full speed, where no settling time is given
# Of the logarithm of the lag. On the fly, 95% of the prior lies within a factor of 9 of the usual lag.
# A stepping campaign was told a settling time that is enough, so there the factor is 2.5.
SPREAD = {True: 0.6, False: 0.25}


class Exposure(NamedTuple):
    """The readback at its start and its end, on the unit axis."""

    first: float
    last: float
    flying: bool
    clock: tuple[float, float] | None  # when it started and ended, if that is known


class Trajectory:
    """Between exposures, the axis is taken to move at full speed and then to wait."""

    def __init__(self, lags: bool) -> None:
        self.lags, self.flying = lags, False
        self._usual_lag_s = self._fastest = 0.0
        self._before: Exposure | None = None
        self._legs: list[tuple[float, ...]] = []  # first, last, and the seconds of move, wait and exposure
        self._table = np.empty((0, 5))
        self._behind = np.empty((0, len(LAGS)))  # readback minus sample, as each exposure starts
        self._own: np.ndarray | slice = slice(None)
        self.since = 0  # the first exposure after others, which are not counted, last broke new ground

    def of(self, rows: np.ndarray) -> Self:
        """It counts only these exposures, but the sample has been through all."""
        unseen = np.setdiff1d(np.flatnonzero(outward(self.ends.mean(1))), rows)
        view = copy(self)
        view._own, view._legs = rows, self._legs[:]
        view.since = int(np.searchsorted(rows, unseen.max(initial=0)))
        return view

    def add(self, exposure: Exposure, cost: CostModel) -> None:
        before, clock, settle_s = self._before, exposure.clock, float(cost.settle_s[0])
        move = exposure.first - before.last if before else 0.0
        move_s = cost.ramp_s(move)
        gap_s = move_s + settle_s * (move != 0 and not exposure.flying)
        if clock and before and before.clock and clock[0] >= before.clock[1]:
            gap_s = clock[0] - before.clock[1]
        move_s, exposure_s = min(move_s, gap_s), clock[1] - clock[0] if clock else cost.dwell_s
        self._legs.append((exposure.first, exposure.last, move_s, gap_s - move_s, exposure_s))
        self._before, self.flying = exposure, self.flying or exposure.flying
        # Past data may name no speed, and then their fastest sweep stands in for it.
        self._fastest = max(self._fastest, abs(exposure.last - exposure.first) / (exposure_s or np.inf))
        pass_s = cost.pass_s or 1 / (self._fastest or np.inf)
        self._usual_lag_s = self.lags * (settle_s / SETTLED or self.flying * pass_s / PASS)

    def lag_s(self, share: np.ndarray | float = 0.5) -> np.ndarray:
        """Quantiles of the lag before anything is measured."""
        return np.clip(self._usual_lag_s * np.exp(SPREAD[self.flying] * logit(share)), *LAGS[[0, -1]])

    @property
    def ends(self) -> np.ndarray:
        """(n, 2): the readback as each exposure starts and ends."""
        return self._rows()[self._own, :2]

    def between(self, before: int, row: int) -> np.ndarray:
        """The readback's path from one exposure to a later one, without their own. -1 is the start."""
        index = self._index()
        return self._rows()[index[before] + 1 if before >= 0 else 0 : index[row], :2].ravel()

    def _index(self) -> np.ndarray:
        return np.arange(len(self._legs))[self._own]

    @property
    def clock_s(self) -> np.ndarray:
        """When each exposure ends."""
        return np.cumsum(self._rows()[:, 2:].sum(1))[self._own]

    @property
    def rates(self) -> np.ndarray:
        """Of the readback during each exposure, per second."""
        first, last, *_, seconds = self._rows()[self._own].T
        return (last - first) / np.where(seconds > 0, seconds, np.inf)

    def instants(self, rows: np.ndarray, lags: slice = slice(None)) -> np.ndarray:
        """(lags, rows, instants): where the sample was, for each of LAGS."""
        rows = self._index()[rows]
        first, last, *_, seconds = self._rows()[rows].T[..., None]
        moved, start = (last - first) * INSTANTS, self._behind[rows, lags].T[..., None]
        return first + moved - _follow(start, moved, seconds * INSTANTS, LAGS[lags, None, None])

    def sample(self, lag_s: float) -> np.ndarray:
        """The sample's mean position during each exposure."""
        below = int(np.searchsorted(LAGS, lag_s).clip(1, len(LAGS) - 1)) - 1
        low, high = self.instants(np.arange(len(self.ends)), slice(below, below + 2)).mean(2)
        return low + (high - low) * np.interp(lag_s, LAGS[below : below + 2], [0, 1])

    def _rows(self) -> np.ndarray:
        """Brought up to date only when asked, since most campaigns never ask."""
        if (known := len(self._table)) < len(self._legs):
            self._table = np.vstack([self._table, self._legs[known:]])
            self._behind = np.pad(self._behind, ((0, len(self._legs) - known), (0, 0)))
            for row in range(max(known, 1), len(self._legs)):
                (start, end, *_, exposure_s), (first, _, move_s, wait_s, _) = self._legs[row - 1 : row + 1]
                behind = _follow(self._behind[row - 1], end - start, exposure_s, LAGS)
                self._behind[row] = _follow(behind, first - end, move_s, LAGS) * np.exp(-wait_s / LAGS)
        return self._table


def _follow(
    behind: np.ndarray, move: np.ndarray | float, seconds: np.ndarray | float, lag_s: np.ndarray
) -> np.ndarray:
    """How far the sample is behind after an even move."""
    age = (seconds + 1e-3) / lag_s  # so that without lag, it follows even a move that takes no time
    return behind * np.exp(-age) - move * np.expm1(-age) / age
