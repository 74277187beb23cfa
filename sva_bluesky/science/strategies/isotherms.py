"""Several axes, of which one is slow: a single pass along it, with a row of points at each stop."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...config.axis import Axis
from ..mixtures.repeats import BESIDE, SAME, repeats
from ..mixtures.tracking import Tracker
from ..models import mesh
from ..models.shares import SharesGP
from ..space.search_space import JITTER, sobol
from .context import Candidate, StrategyContext

SLOWER = 10  # an axis is slow if crossing it takes so many times as long as any other
ENDLESS = 200  # points in the pass, when the campaign has no set end
ROW = 0.14  # points along each fast axis at a stop, as a share of the number of stops
TRIED = 64  # positions in a row, for each fast axis
QUIET_STEP, BUSY_STEP = 1.15, 0.85  # as multiples of the mean step
PRICE = 0.4  # the squared error that a point must remove, as a multiple of its squared share of the area
HIDDEN = 0.04  # the squared change that may hide anywhere, per squared distance from a measurement
LIKELY = 2.3  # new phases begin on the rim or on a boundary, so there that distance counts so much more
STEEP = (2.5, 10)  # per range: the fractions' slopes from which a boundary counts in part, and in full
FIRST_ROW = 5  # points at least, since nothing predicts it
REASONS = (
    "the model expects a phase boundary here",
    "nothing is measured near here, so a new phase could be missed",
)
BACK = 4  # steps: it goes no further back
DEARER, DOUBT = 2, 7  # the GP overrates a return, so its points and its trip count so many times over
RETURN = (
    "going back, to check that the change is reversible",
    "going back to a boundary that lies between two steps of the slow axis",
)


def slow_axis(axes: Sequence[Axis]) -> int | None:
    """Of several axes: the one that cannot turn back, or else one that is far slower than the rest."""
    seconds = [max(a.travel_s(a.low, a.high), a.travel_s(a.high, a.low)) + SLOWER * a.settle_s for a in axes]
    if any(a.speed for a in axes):  # beside a motor, a heater that tells no speed is the slow one
        seconds = [np.inf if a.one_pass and not a.speed else s for a, s in zip(axes, seconds, strict=True)]
    slow = max(range(len(axes)), key=lambda i: (bool(axes[i].one_way), seconds[i]))
    is_slow = axes[slow].one_way or seconds.pop(slow) > SLOWER * max(seconds, default=0)
    return slow if is_slow and axes[slow].one_pass and len(axes) > 1 and not axes[slow].choices else None


class Stop:
    """Where the pass stands, counted so that it always rises. It keeps nothing, so a campaign can resume."""

    def __init__(self, ctx: StrategyContext, slow: int) -> None:
        self.ctx, self.slow, self.fast = ctx, slow, np.delete(np.arange(ctx.space.dim), slow)
        cost, here, ends = ctx.cost, ctx.state.at[slow], ctx.space.cloud[:, slow]
        own = np.vstack([ctx.asked, ctx.pending])[:, slow]
        nearer = 1 if np.r_[own, here][0] <= (ends.min() + ends.max()) / 2 else -1
        self.way = cost.one_way[slow] or cost.sides(None)[slow] or nearer
        self.ramp_s = (cost.up_s if self.way > 0 else cost.down_s)[slow]
        own, (first, self._end) = self.way * own, np.sort(self.way * ends)[[0, -1]]
        # A lone point far ahead was asked for by someone else, and the pass does not jump to it.
        self.at = np.max(own[1:][np.abs(np.diff(own)) < JITTER], initial=first)
        self.at = np.max(own[own < self.at + 2 * self.pace()[0]], initial=self.at)
        self.at = max(self.at, self.way * here) if cost.one_way[slow] else self.at
        self.done = int(np.sum(np.abs(own - self.at) < JITTER))
        self.now = own[-1] if len(own) else self.at  # behind `at`, while it goes over a stretch again
        self.is_first = self.at < own.min(initial=np.inf) + JITTER

    @property
    def last(self) -> float:
        """The end of the range, or of as much of it as the time allows."""
        reach = 0.9 * self.ctx.seconds_left / self.ramp_s if self.ramp_s else np.inf
        return min(self._end, self.at + reach)

    @property
    def each_s(self) -> float:
        cost = self.ctx.cost
        return cost.dwell_s + np.max(cost.settle_s[self.fast] + cost.up_s[self.fast] / 4)

    @cached_property
    def _across(self) -> np.ndarray:
        count = len(self.fast)
        across = np.linspace(0, 1, TRIED + 1)[:, None]
        if count > 1:
            across = 1.2 * sobol(count, TRIED * count, 0) - 0.1  # so that some lie on the rim
        return self.ctx.space.spread(np.insert(across, self.slow, 0, axis=1))

    def row(self, at: float) -> np.ndarray:
        points = self._across.copy()
        points[:, self.slow] = self.way * at
        return np.unique(self.ctx.space.snap(points), axis=0)

    def pace(self) -> tuple[float, float]:
        """The step, and the points at a stop, that would spend what is left evenly over the rest."""
        ctx, cost, rest = self.ctx, self.ctx.cost, max(self.last - self.at, JITTER)
        stops = np.geomspace(3, 0.5 / JITTER, 200)  # over the whole range
        points = 1 + (ROW * stops) ** min(len(self.fast), 2)
        fits = rest * stops * points <= (ctx.points_left if has_end(ctx) else ENDLESS * rest)
        stop_s = cost.settle_s[self.slow] + points * self.each_s
        fits &= rest * (self.ramp_s + stops * stop_s) + points * self.each_s <= ctx.seconds_left
        best = max(int(fits.sum()) - 1, 0)
        return max(1 / stops[best], ctx.space.step[self.slow]), points[best]


def has_end(ctx: StrategyContext) -> bool:
    return bool(np.isfinite(min(ctx.points_left, ctx.seconds_left)))


class Isotherms:
    """It stays at a stop while a point there removes more error than an average one is expected to."""

    def __init__(self, dim: int, gp: bool) -> None:
        self._gp, self._tracker = SharesGP(dim) if gp else None, Tracker()

    def choose(self, ctx: StrategyContext, slow: int) -> Candidate | None:
        stop, signal = Stop(ctx, slow), ctx.signal()
        at, last, (step, points) = stop.at, stop.last, stop.pace()
        price, gp = PRICE * (step / points) ** 2, self._gp if len(signal.x) >= FIRST_ROW - 1 else None
        back = None
        if gp:
            x, fractions = self._tracker.fractions(ctx.measured, ctx.rows, signal)
            again, belied = repeats(x, fractions) if signal.is_one_pattern else np.zeros((2, 0), int)
            gp.fit(np.delete(x, belied, 0), np.delete(fractions, belied, 0))
            is_free = not (ctx.cost.one_way[slow] or ctx.cost.sides(ctx.branch)[slow] or len(belied))
            if is_free and signal.is_one_pattern and at < last:
                back = Return(stop, gp, DEARER * price, step, np.max(again, initial=-1))
            here = stop.row(at)
            ahead = here + stop.way * step * np.eye(ctx.space.dim)[slow]
            busy = min(2 * np.linalg.norm(gp(ahead) - gp(here), axis=1).max(), 1)
            step *= QUIET_STEP * (BUSY_STEP / QUIET_STEP) ** busy
        least = min(FIRST_ROW, points + 1) if stop.is_first else 2
        if back and stop.now < at - JITTER and (candidate := back.rise() or back.check()):
            return candidate
        while True:
            if len(row := ctx.legal(stop.row(at))):
                gains = _gains(stop, gp, row, step)
                worthwhile = gains.sum(0).max() > price and stop.done < 4 * points
                worthwhile &= stop.now > stop.at - JITTER
                if at > stop.at or stop.done < least or worthwhile or (at >= last and has_end(ctx)):
                    merit = gains.sum(0) / np.sqrt(ctx.seconds(row) + ctx.each_s)
                    best = int(np.argmax(merit >= (1 - 1e-6) * merit.max()))  # ties go to the first
                    return ctx.candidate(row[best], REASONS[gains[:, best].argmax()])
            if at >= last:
                return None
            if back and at == stop.at and (candidate := back.check()):
                return candidate
            stops = round((last - at) / step)
            at = at + (last - at) / stops if stops > 1 else last


class Return:
    """Over a boundary that was not foreseen: back to a point before it, and on again by half steps.

    That point must look as it did. So the new rows are reached from the same side, with the same history.
    """

    def __init__(self, stop: Stop, gp: SharesGP, price: float, step: float, repeat: int) -> None:
        self._stop, self._gp, self._price, ctx = stop, gp, price, stop.ctx
        self._along = along = stop.way * ctx.measured[:, stop.slow]
        self._near = (along > stop.at - BACK * step) & (along < stop.at - JITTER)
        self._has_returned = repeat >= 0 and along[repeat:].max() < stop.at - JITTER
        stops = np.unique(stop.way * ctx.asked[:, stop.slow])
        halves = (stops[1:] - np.diff(stops) / 2)[np.diff(stops) > 2 * JITTER]
        levels = np.union1d(stops, halves)
        self._levels = levels[(levels > stop.at - BACK * step) & (levels < stop.at - JITTER)]
        self._step, self._cells = step, mesh.triangulate(ctx.measured)
        if self._cells:  # only cells whose corners differ count. The last entry is for a point in none.
            changes = np.ptp(gp(ctx.measured)[self._cells.simplices], axis=1).max(1)
            self._crossed = np.r_[changes > 2 * SAME, False]

    def _row(self, level: float) -> tuple[np.ndarray, float]:
        """The points that are worth taking in a row, best first, and the seconds that they gain in all."""
        stop, ctx = self._stop, self._stop.ctx
        row, taken = ctx.legal(stop.row(level)), ctx.covered
        row = row[self._crossed[self._cells.find_simplex(row, tol=1e-9)]] if self._cells else row[:0]
        worth = -ctx.cost.settle_s[stop.slow] * (abs(level - stop.now) > JITTER)
        while (cells := mesh.triangulate(taken)) and len(row := row[cells.find_simplex(row, tol=1e-9) >= 0]):
            gain = mesh.removed(cells, self._gp, row)[0] * self._step ** (2 - ctx.space.dim) / self._price
            if gain.max() > 1:
                taken, worth = np.vstack([taken, row[gain.argmax()]]), worth + (gain.max() - 1) * stop.each_s
            row = row[(gain > 1) & (gain < gain.max())]
        return taken[len(ctx.covered) :], worth

    def rise(self) -> Candidate | None:
        for level in self._levels[self._levels > self._stop.now - JITTER] if self._has_returned else ():
            points, worth = self._row(level)
            if worth > 0:
                return self._stop.ctx.candidate(points[0], RETURN[1])
        return None

    def check(self) -> Candidate | None:
        """Beside an earlier point whose place has changed since, if the rows after it repay the trip."""
        stop, ctx = self._stop, self._stop.ctx
        x = ctx.measured[self._near & (self._along < stop.now + JITTER)]
        since = x.copy()
        since[:, stop.slow] = stop.way * stop.at
        x = x[np.linalg.norm(self._gp(since) - self._gp(x), axis=1) > 2 * SAME]
        x[:, stop.fast[0]] += np.where(x[:, stop.fast[0]] < 0.5, BESIDE, -BESIDE)
        if not len(x := ctx.legal(x)):
            return None
        along = stop.way * x[:, stop.slow]
        levels = self._levels[self._levels > along.min() - JITTER]
        worth = np.array([max(self._row(level)[1], 0) for level in levels])
        trip_s = ctx.seconds(x) + (stop.now - along) * stop.ramp_s
        net = np.max(worth * (levels > along[:, None] - JITTER), axis=1, initial=0) - DOUBT * trip_s
        net[2 * trip_s + (stop.last - stop.now) * stop.ramp_s > ctx.seconds_left] = 0
        return ctx.candidate(x[net.argmax()], RETURN[0]) if net.max() > 0 else None


def _gains(stop: Stop, gp: SharesGP | None, row: np.ndarray, step: float) -> np.ndarray:
    """(2, m): the squared error of interpolation that each point would remove, for each of the reasons."""
    ctx, room = stop.ctx, stop.ctx.room(row)
    likely = (np.minimum(row, 1 - row)[:, stop.fast] == 0).any(1) * 1.0
    for nudge in JITTER * np.eye(ctx.space.dim)[stop.fast] if gp else ():
        slope = np.linalg.norm(gp(row + nudge) - gp(row - nudge), axis=1) / (2 * JITTER)  # type: ignore[misc]
        likely = np.maximum(likely, np.interp(slope, STEEP, (0, 1)))
    gains = np.stack([0 * room, HIDDEN * (room * (1 + LIKELY * likely)) ** 4])
    if not gp:
        return gains
    ahead = stop.row(0)[:: 4 if len(row) > TRIED / 4 else 1]  # the next stop closes the mesh
    ahead[:, stop.slow] = row[0, stop.slow] + stop.way * step
    cells = None if stop.is_first else mesh.triangulate(np.vstack([ctx.covered, ahead]))
    if cells is None:
        nearest = mesh.interpolate(None, ctx.covered, gp(ctx.covered), row)
        gains[0] = step * room * np.sum((gp(row) - nearest) ** 2, axis=1) / 4  # a slope would miss by less
    elif (inside := cells.find_simplex(row, tol=1e-9) >= 0).any():
        less, mean = mesh.removed(cells, gp, row[inside])
        gains[0, inside] = np.maximum(less, 0.1 * mean * room[inside] ** ctx.space.dim)
        gains[0] *= step ** (2 - ctx.space.dim)  # as an area, on any number of axes
    return gains
