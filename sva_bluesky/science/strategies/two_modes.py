"""Which of two modes measures next: the one whose best point has the greater value per second.

Value is the square of the need by which `Adaptive1D` chooses. Need, like the error of a position, falls as
one over the number of points, so its square is what one more point takes off.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
from scipy.spatial import KDTree

from ..models import mesh
from ..results.both_modes import snr
from ..results.transitions import Transition, along_axis, on_unit_axis
from ..series.components import GLITCH, ODDNESS
from ..signal.denoising import Signal, min_points
from .adaptive_1d import Adaptive1D, Offer, open_gaps, settled
from .context import CHECK, Candidate, StrategyContext, beside_strays
from .default import SWEEP

UNKNOWN = 0.15  # the need of a place where a mode has yet to look: a quarter of that of a step
FAINT = 0.5  # the need of all that noise may hide, over the whole axis
MAX_LOOK = 0.7  # of the time: a slow mode whose first look takes more has none left to use what it finds
LEAST = 0.2  # of the search for what noise hides: either mode may see what the other cannot
GROWTH = 1.2  # of the quick points, between searches for their transitions
NEAR = 0.04  # of the range: a slow point this near to a transition's flank leaves nothing to hide
CALM = 0.1  # on several axes: the value of a place where a mode shows nothing new, against one where it does
LOOK = "the slow mode may show something that the quick mode misses"
BESIDE = "a second transition could be close to the one found here"
ONLY_SLOW = "only the slow mode shows a change here"
OneMode = Callable[[StrategyContext], Candidate | None]  # the strategy of a campaign without modes


class TwoModes:
    def __init__(self, gp: bool) -> None:
        self._quick, self._slow = Adaptive1D(gp), Adaptive1D(gp, coarsest=np.inf)
        self._found: tuple[int, tuple[Transition, ...]] = 0, ()  # quick points, and what they showed

    def choose(self, quick: StrategyContext, slow: StrategyContext, one_mode: OneMode) -> Candidate | None:
        modes = {ctx.mode: ctx for ctx in ([quick, slow] if can_look(quick, slow) else [quick])}
        try:
            offers = self._offers(quick, slow, one_mode)
        except np.linalg.LinAlgError:  # the fit is not tried again at once, so the next turn is as usual
            offers = []
        # Where `num` limits the points, each also costs its share of them.
        point_s = (
            min(quick.seconds_left / quick.points_left, slow.each_s) if quick.points_left < np.inf else 0
        )
        rates = {
            offered: round(
                need**2 / (modes[offered.mode].seconds(np.array([offered.point]))[0] + point_s / 2), 12
            )
            for need, offered in offers
            if offered and offered.mode in modes
        }
        best = max(rates, key=rates.__getitem__, default=None)
        return best or one_mode(quick) or slow.farthest("the quick mode has measured every position")

    def settled(self, quick: StrategyContext, slow: StrategyContext) -> bool:
        """Whether neither mode can bring the precision nearer."""
        if not settled(quick) or len(slow.pending):
            return False
        if lacking(slow):
            return not can_look(quick, slow)
        return not (
            any(self._flanks(quick, slow))
            or (open_gaps(slow, np.inf) & (self._weight(quick, slow) > 0.5)).any()
        )

    def _offers(self, quick: StrategyContext, slow: StrategyContext, one_mode: OneMode) -> list[Offer]:
        if quick.space.dim > 1:
            return [Offer(_on_edges(quick).need, one_mode(quick)), _on_edges(slow, quick.signal())]
        if len(quick.covered) < SWEEP:
            return [Offer(UNKNOWN, one_mode(_near_term(quick))), *self._first_looks(quick, slow)]
        return [*self._first_looks(quick, slow), *self._cuts(quick, slow)]

    def _first_looks(self, quick: StrategyContext, slow: StrategyContext) -> Iterator[Offer]:
        """Slow points at the ends of each calm stretch, which differ if it hides something."""
        looking, cloud = lacking(slow) or len(quick.covered) <= SWEEP, slow.space.cloud
        places = slow.legal(np.vstack([[cloud.min()], [cloud.max()], *[slow.state.at] * slow.cost.timed]))
        for point in places[slow.room(places) > NEAR] if looking else ():
            yield Offer(UNKNOWN, slow.candidate(point, LOOK))
        for point, unseen in self._flanks(quick, slow):
            yield Offer(UNKNOWN * (1 if looking or slow.precision else unseen), slow.candidate(point, BESIDE))

    def _cuts(self, quick: StrategyContext, slow: StrategyContext) -> Iterator[Offer]:
        """Each mode's best cut. They share the need of what noise hides by their information per second."""
        ours, theirs = (snr(1, ctx.signal()) ** 2 / _usual_s(ctx) for ctx in (slow, quick))
        share = 0.5 if lacking(slow) else float(np.clip(ours / (ours + theirs), LEAST, 1 - LEAST))
        need, candidate = self._quick.offer(_near_term(quick))
        yield Offer(max(need, FAINT * (1 - share) / len(quick.covered)), candidate)
        if lacking(slow):  # its noise is not known yet, so only the order of its needs means anything
            candidate = self._slow.offer(replace(slow, precision=None), self._weight(quick, slow)).candidate
            yield Offer(0.9 * UNKNOWN, candidate or slow.farthest(LOOK))
        else:
            need, candidate = self._slow.offer(slow, self._weight(quick, slow))
            yield Offer(max(need, FAINT * share / len(slow.covered)), candidate)

    def _transitions(self, quick: StrategyContext) -> tuple[Transition, ...]:
        count = len(quick.rows)
        if count >= SWEEP and (count >= GROWTH * self._found[0] or quick.precision):
            self._found = count, on_unit_axis(quick.signal())
        return self._found[1]

    def _flanks(self, quick: StrategyContext, slow: StrategyContext) -> Iterator[tuple[np.ndarray, float]]:
        """Each side of a quick transition that has no slow point, and how far beyond it the next one lies."""
        for t, side in product(self._transitions(quick), (-1, 1)):
            flank = slow.legal(np.clip([[t.position + side * _reach(t)]], 0, 1))
            beyond = side * (np.append(slow.covered, side > 0) - t.position) - _reach(t)
            beyond = beyond[beyond > -_reach(t) / 2]
            if len(flank) and len(beyond) and beyond.min() > NEAR:
                yield flank[0], float(beyond.min())

    def _weight(self, quick: StrategyContext, slow: StrategyContext) -> np.ndarray:
        """For each slow gap: 1, or across a quick transition the slow share of the information per second."""
        x, z = along_axis(slow.signal())
        weight = np.ones(len(x[1:]))
        for t in self._transitions(quick):
            gaps = np.flatnonzero(
                (x[1:] > t.position - _reach(t) / 2) & (x[:-1] < t.position + _reach(t) / 2)
            )
            if lacking(slow) or t.uncertainty <= (slow.precision or 0):
                weight[gaps] = 0
            elif len(gaps):
                change = float(np.linalg.norm(z[gaps[-1] + 1] - z[gaps[0]]))
                ours, theirs = _information(change, slow), _information(t.strength, quick)
                weight[gaps] = ours / (ours + theirs)
        return weight


def _reach(transition: Transition) -> float:
    return transition.uncertainty + 1.2 * transition.width


def _usual_s(ctx: StrategyContext) -> float:
    """The time of a point, with its share of a pass along the axis."""
    return ctx.each_s + ctx.cost.pass_s / SWEEP


def _information(change: float, ctx: StrategyContext) -> float:
    """Per second, on the position of a transition. No real curve follows a formula better than ODDNESS."""
    return 1 / (snr(change, ctx.signal()) ** -2 + ODDNESS**2) / _usual_s(ctx)


def lacking(ctx: StrategyContext) -> int:
    """The points that a mode still needs to tell its noise from change."""
    return max(min_points(ctx.space.dim) - len(ctx.covered), 0)


def can_look(quick: StrategyContext, slow: StrategyContext) -> bool:
    """Whether the slow mode can get those points. With fewer it reports nothing, so they have no value."""
    seconds = slow.seconds_left + len(quick.covered) * quick.each_s - slow.cost.pass_s
    worthwhile = np.inf if len(slow.covered) else MAX_LOOK * seconds / slow.each_s
    return lacking(slow) <= min(slow.points_left, slow.affordable(), worthwhile)


def _near_term(quick: StrategyContext) -> StrategyContext:
    """The quick mode would else plan one slow pass with all the points that the time allows."""
    return replace(quick, points_left=min(quick.points_left, max(2 * SWEEP - len(quick.covered), 8)))


def _on_edges(ctx: StrategyContext, other: Signal | None = None) -> Offer:
    """On several axes, value is the area in doubt: between points that differ, unless `other` shows it."""
    seen, dim = ctx.signal(), ctx.space.dim
    if check := ctx.first(beside_strays(ctx), CHECK):
        return Offer(1, check)
    if len(seen.x) < min_points(dim):
        emptiest = ctx.farthest(LOOK)
        return Offer(ctx.room(np.array([emptiest.point]))[0] ** (dim / 2) if emptiest else 0, emptiest)
    edges = mesh.edges(mesh.triangulate(seen.x), seen.x)
    ends = seen.x[edges]
    new = np.linalg.norm(np.diff(seen.z[edges], axis=1)[:, 0], axis=1) > _least_change(seen)
    if other and len(other.x):
        along = other.z[KDTree(other.x).query(np.linspace(ends[:, 0], ends[:, 1], 5))[1]]
        new &= np.linalg.norm(along - along[0], axis=2).max(0) <= 2 * _least_change(other)
    points = ctx.space.snap(ends.mean(1))
    area = np.where(new, 1, CALM) * ctx.room(points) ** dim * ctx.allowed(points)
    merit = area * ctx.cost_weight(points)
    best = int(np.round(merit / (merit.max() or 1), 6).argmax())
    return Offer(area[best] ** 0.5, ctx.first(points[[best]], ONLY_SLOW if new[best] else LOOK))


def _least_change(signal: Signal) -> float:
    """Between two measurements, that is neither noise nor too faint to matter."""
    return max(5 * float(np.linalg.norm(signal.noise)), GLITCH / 2)
