"""Where to cut the gaps that the GP can forecast, so that the least scientific value is left unmeasured."""

from typing import NamedTuple

import numpy as np

from ..models.log_odds import LogOddsGP
from ..results.transitions import along_axis
from ..signal.denoising import Signal
from ..signal.value import expected_value
from ..space.coordinates import tidy

PARTS = np.arange(1.0, 50)  # that one gap may be cut into. m parts leave 1/m⁴ of a smooth curve's value
ALONG = (1 - np.cos(np.linspace(0, np.pi, 25))) / 2  # where a gap is forecast: tails lie close to its ends
MAX_PARTS = 8  # that ALONG can tell apart
MAX_FORECASTS = 48  # the neediest gaps
CREDIBLE = 10  # a forecast with more than so many times the value that the bends show has overshot a corner


class Division(NamedTuple):
    left: np.ndarray  # the value that a gap still holds when it is cut into each number of PARTS
    cuts: np.ndarray  # for 2 to MAX_PARTS parts, the middle cut, as a share of the gap

    def cut(self, parts: int) -> float:
        return float(self.cuts[min(parts, MAX_PARTS) - 2])


def divisions(gp: LogOddsGP, signal: Signal, edges: np.ndarray, need: np.ndarray) -> dict[int, Division]:
    """Of the gaps between `edges` that have a `need` by their bends, those that have a credible forecast."""
    (x, z), length = along_axis(signal), np.diff(edges)
    need = need * (edges[:-1] >= x[0]) * (edges[1:] <= x[-1])
    gaps = np.argsort(-tidy(need), kind="stable")[: min(np.count_nonzero(need), MAX_FORECASTS)]
    if not len(gaps):
        return {}
    known, draws = gp.draws(x, z, signal.noise, edges[gaps, None] + ALONG * length[gaps, None])
    if not known.any():
        return {}
    gaps = gaps[known]
    left, cuts = divide(expected_value(ALONG, draws) * length[gaps, None, None])
    # A tail that is lost in the noise shows no bend, so the forecast may always add that much.
    most = CREDIBLE * need[gaps] ** 5 + np.sum(signal.noise**2) * length[gaps]
    return {gaps[i]: Division(left[i], cuts[i]) for i in np.flatnonzero(left[:, 0] < most)}


def divide(value: np.ndarray) -> Division:
    """Many gaps at once, by dynamic programming, from the value between any two places ALONG each."""
    value = np.where(ALONG[:, None] < ALONG, value, np.inf)
    before, after = [value[:, 0]], [value[:, :, -1]]  # each place, in 1, 2, ... parts
    for _ in range(MAX_PARTS - 1):
        before.append((before[-1][:, :, None] + value).min(1))
        after.append((value + after[-1][:, None]).min(2))
    left = np.array(before)[:, :, -1].T
    cuts = [ALONG[(before[m // 2 - 1] + after[m - m // 2 - 1]).argmin(1)] for m in range(2, MAX_PARTS + 1)]
    finer = left[:, -1:] * (MAX_PARTS / PARTS[MAX_PARTS:]) ** 4
    return Division(np.hstack([left, finer]), np.clip(cuts, 0.05, 0.95).T)
