"""One step, fitted to every frame near it in the order measured: its position, its hysteresis and the lag.

The sample's state follows its position on the way out. On the way back it stays as it is until the position
is a gap behind it. The gap is nothing, some hysteresis, or endless for a change that does not reverse.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..series.components import ODDNESS, Groups
from ..series.fitting import MAX_ROWS, SIDE
from ..series.shapes import Form, Shape
from .sampling import tempered
from .scores import Scores
from .steep import CLEAR
from .trajectory import INSTANTS, LAGS, Trajectory

DRAWS = 192
NO_GAP, ENDLESS = 0.4, 0.2  # the prior's shares of steps without hysteresis, and of those that do not reverse
GAPS = (0.002, 0.4)  # of the range: any other hysteresis lies between these, evenly in its logarithm
CORNERS = 0.3  # the prior's share of steps that have corners, and not tails
COMPONENTS = 4  # the step, the drift of each phase, and one to spare
FLOOR = 0.003  # of the step: no frame is trusted more closely
KINETICS = 0.01  # of the lag's prior: two steps may differ by so much, which is a few per cent
FOREIGN = 0.3  # of the step: a frame so far from all mixtures of its two sides shows something else
# What each term of the drift may come to, as a share of all that is not the step: for either phase a slope
# and a bend, and then a drift with time.
DRIFTS = (1, 1, 0.3, 0.3, 0.1)
KNOWN = 4  # frames, for which the known noise counts when the misfit's size is fitted
MIN_ROWS = 6
BEHIND, BEYOND = 0.15, 0.06  # of the range: so far to either side of a step, the frames are fitted
Limits = tuple[float, float]


class Draws(NamedTuple):
    """From the posterior. Positions ascend on the way out."""

    shape: Shape
    cornered: np.ndarray
    gap: np.ndarray
    lag_s: np.ndarray

    def done(self, state: np.ndarray) -> np.ndarray:
        """How much of the step is done, for states of shape (draws, ...)."""
        done = np.empty_like(state)
        for form, own in ((Form.RAMP, self.cornered), (Form.SIGMOID, ~self.cornered)):
            numbers = (
                v[own].reshape(-1, *[1] * (state.ndim - 1)).astype(state.dtype) for v in self.shape[1:]
            )
            done[own] = Shape(form, *numbers)(state[own])
        return done


class Crossing:
    """`rows` of the campaign with their patterns `y`, on the axis times `way`.

    The step lies between `limits`, moved by the `shifts` that each of LAGS gives to the frames on its slope.
    Otherwise position and lag would form a narrow ridge, along which draws hardly move.
    """

    def __init__(
        self,
        trajectory: Trajectory,
        way: int,
        rows: np.ndarray,
        y: np.ndarray,
        noise: float,
        limits: Limits,
        shifts: np.ndarray,
    ) -> None:
        self._trajectory, self.way, self._limits, self._shifts = trajectory, way, limits, shifts
        groups = _groups(rows, np.diff(trajectory.ends.mean(1), prepend=0)[rows] > 0)
        self._root = np.sqrt(groups.counts / groups.counts.max())
        y = groups.mean(y - y.mean(0)) * self._root[:, None]
        self._z = y @ np.linalg.svd(y, full_matrices=False)[2][:COMPONENTS].T
        self._variance = FLOOR**2 + noise**2 / groups.counts.max()
        drift = np.linalg.norm(np.ptp(self._z[:, 1:], axis=0)) + ODDNESS
        self._ridge = np.diag(self._variance / np.r_[10, 10, drift * np.array(DRIFTS)] ** 2)
        # As many instants stand for a group as for a frame.
        index = len(INSTANTS) * (groups.edges[:-1, None] + groups.counts[:, None] * INSTANTS)
        frame, instant = np.divmod(index.astype(int), len(INSTANTS))
        self._x = np.stack(
            [
                way * trajectory.instants(rows[own])[:, np.arange(len(own)), its]
                for own, its in zip(frame, instant, strict=True)
            ],
            1,
        ).astype(np.float32)
        clock = groups.mean(trajectory.clock_s[rows])
        self._time = (clock - clock.mean()) / (np.ptp(clock) or 1)
        gaps = zip(np.r_[-1, rows[groups.edges[1:-1] - 1]], rows[groups.edges[:-1]], strict=True)
        self._visited = [_extremes(way * trajectory.between(*gap)) for gap in gaps]
        self.cube = np.empty((0, 6))

    def draws(self, cube: np.ndarray | None = None) -> Draws:
        at, width, bend, form, gap, lag = (self.cube if cube is None else cube).T
        (low, high), lag_s = self._limits, self._trajectory.lag_s(lag)
        at = low + at * (high - low) + np.interp(lag_s, LAGS, self._shifts)
        shape = Shape(Form.SIGMOID, at, 2 * (high - low) * 1e-3 ** (1 - width), bend)
        finite = np.exp(np.interp(gap, [NO_GAP, 1 - ENDLESS], np.log(GAPS)))
        gap = np.select([gap < NO_GAP, gap > 1 - ENDLESS], [0, np.inf], finite)
        return Draws(shape, form < CORNERS, gap, lag_s)

    def late(self, lag_s: float, back: bool) -> float:
        """How far the sample lagged on the step's slope or, on the way `back`, at most."""
        late = np.abs(self._x - self._x[0]).max((1, 2)) if back else np.abs(self._shifts - self._shifts[0])
        return float(np.interp(lag_s, LAGS, late))

    def course(self, draws: Draws) -> tuple[np.ndarray, np.ndarray]:
        """By draw, group and instant: the sample's position, and how much of the step is done."""
        below, share = np.divmod(
            np.interp(draws.lag_s, LAGS, np.arange(len(LAGS))).clip(max=len(LAGS) - 1.001), 1
        )
        x = self._x[below.astype(int)]
        x += (self._x[below.astype(int) + 1] - x) * share[:, None, None].astype(np.float32)
        gap = draws.gap.astype(np.float32)
        # Within a group, all that can happen to the state is that it is held between two limits.
        least = np.moveaxis(x, 2, 0).copy()
        most = least + gap[:, None]
        for k in range(1, len(INSTANTS)):
            low, high = least[k].copy(), most[k].copy()
            least[k], most[k] = _held(least[k - 1], low, high), _held(most[k - 1], low, high)
        state, before = np.full(len(x), -np.inf, np.float32), np.empty_like(least[0])
        for group, visited in enumerate(self._visited):
            for place in visited:
                state = _held(state, place, place + gap)
            before[:, group] = state
            state = _held(state, least[-1, :, group], most[-1, :, group])
        return x, draws.done(np.moveaxis(_held(before, least, most), 0, 2))

    def log_likelihood(self, cube: np.ndarray) -> np.ndarray:
        """Each phase drifts with the sample's position, so its expansion shows the lag too."""
        x, done = self.course(self.draws(cube))
        t, mean = (
            (x - self._x[0].mean()) / np.ptp(self._x[0]),
            np.full(len(INSTANTS), 1 / len(INSTANTS), np.float32),
        )
        drifts = [term @ mean for term in (done, t, done * t, t * t, done * t * t)]
        terms = np.stack(np.broadcast_arrays(1.0, *drifts, self._time), 1) * self._root
        along, normal = terms @ self._z, terms @ terms.mT + self._ridge
        fitted = np.sum(along * np.linalg.solve(normal, along), axis=1)
        misfit = np.sum(self._z**2, axis=0) - fitted + len(self._z) * FLOOR**2 + KNOWN * self._variance
        return -(len(self._z) - 2 + KNOWN) / 2 * np.log(misfit).sum(1)


def around(
    trajectory: Trajectory,
    scores: Scores,
    way: int,
    u: np.ndarray,
    clean: np.ndarray,
    ends: Limits,
    room: Limits,
) -> Crossing | None:
    """For the step between `ends`, from the frames at `u` within its `room`; or None if those are too few.

    The `clean` rows hold no memory, and give its two sides.
    """
    smear = np.abs(np.diff(trajectory.ends)).ravel() / 2
    inside = (u - smear > room[0]) & (u + smear < room[1])
    fresh = np.flatnonzero(clean & inside)[u[clean & inside].argsort()]
    if len(fresh) < 2:
        return None
    below, above = np.searchsorted(u[fresh], ends).clip(1, len(fresh) - 1)
    sides = [fresh[max(below - SIDE, 0) : below], fresh[above : above + SIDE]]
    low, high = (
        min(ends[0] - BEHIND, u[sides[0][0]]),
        max(ends[1] + max(BEYOND, np.ptp(ends)), u[sides[1][-1]]),
    )
    rows = np.flatnonzero((u >= low) & (u <= high) & inside)

    # In shares of the step, and without the frames that are no mixture of its sides.
    within = [np.searchsorted(rows, side) for side in sides]
    y, noise = scores.mixtures(rows, within)
    before, after = (y[side].mean(0) for side in within)
    size = float(np.linalg.norm(after - before)) + 1e-12
    y, step = (y - before) / size, (after - before) / size
    miss = np.linalg.norm(y - np.outer(y @ step, step), axis=1)
    own = miss < FOREIGN + 2 * np.median(miss[np.concatenate(within)])
    if own.sum() < MIN_ROWS or size < CLEAR * noise:
        return None

    # It lies between the clean frames beside it, wherever the lag puts those.
    places, beside = way * trajectory.instants(rows).mean(2), [within[0][-1], within[1][0]]
    done, rising = y @ step, np.diff(u, prepend=u[0])[rows] > 0
    weights = np.maximum(done * (1 - done) - 0.05, 0) * own * rising + 1e-3 * np.isin(
        np.arange(len(rows)), beside
    )
    shifts = np.average(places - u[rows], 1, weights)
    likely = (places[:, beside] - shifts[:, None])[: np.searchsorted(LAGS, trajectory.lag_s(0.995)) + 1]
    limits = max(likely.min(), low), min(likely.max(), high)
    return Crossing(trajectory, way, rows[own], y[own], noise / size, limits, shifts)


def fit(crossings: Sequence[Crossing]) -> None:
    """Each step by itself, and then with what the others say of the lag, which they share."""
    rng = np.random.default_rng(0)
    for each in crossings:
        each.cube = tempered(rng.random((DRAWS, 6)), lambda cube: np.zeros(DRAWS), each.log_likelihood, rng)
    shares = np.array([each.cube[:, -1] for each in crossings]).reshape(-1, DRAWS)
    # As Gaussians, less the prior, which is even from 0 to 1. A step may have kinetics of its own.
    precisions = np.maximum(1 / (shares.var(1) + KINETICS**2) - 12, 0)
    pulls = shares.mean(1) * (precisions + 12) - 6
    for each, precision, pull in zip(
        crossings, precisions.sum() - precisions, pulls.sum() - pulls, strict=True
    ):
        if precision:
            each.cube = tempered(each.cube, each.log_likelihood, partial(_of_lag, precision, pull), rng)


def _held(state: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """np.clip, which is several times slower on small arrays."""
    return np.minimum(np.maximum(state, low), high)


def _of_lag(precision: float, pull: float, cube: np.ndarray) -> np.ndarray:
    return cube[:, -1] * (pull - precision * cube[:, -1] / 2)


def _groups(rows: np.ndarray, rising: np.ndarray) -> Groups:
    """About twice MAX_ROWS at most, each of frames that follow one another in one direction."""
    size, index = -(-len(rows) // (2 * MAX_ROWS)), np.arange(len(rows))
    # A readback's jitter turns at every other frame, and must not undo the grouping.
    turns = np.diff(uniform_filter1d(1.0 * rising, size | 1) > 0.5, prepend=rising[0])
    within = index - np.maximum.accumulate(index * ((np.diff(rows, prepend=-2) > 1) | turns))
    return Groups(np.r_[np.flatnonzero(within % size == 0), len(rows)])


def _extremes(path: np.ndarray) -> np.ndarray:
    """The highest and the lowest point, in the order visited."""
    return path[np.unique([path.argmin(), path.argmax()])].astype(np.float32) if len(path) else path
