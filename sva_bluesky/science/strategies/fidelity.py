"""Which of two modes measures next: the quick one surveys, and the slow one goes where it tells more."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.spatial import KDTree

from ..models import mesh
from ..results import precision
from ..results.transitions import on_unit_axis
from ..signal.denoising import fewest
from ..signal.neighbours import Neighbours
from . import jobs
from .checks import CHECK, checks
from .context import Candidate, StrategyContext
from .default import SWEEP
from .jobs import SLOW

SURVEY = 30  # quick points before the first slow one, times the square of the number of axes
SHARE = 0.25  # of the time at points: the most for the survey, and the least for either mode on several axes
DEAREST = 0.6  # of the time left: the most that the slow mode may add to the first sweep
LOOK = "a slow measurement, for what the quick one may not show"


def choose(quick: StrategyContext, slow: StrategyContext) -> tuple[int, Candidate] | None:
    """A mode and its point, or None to leave both to the default strategy with the quick mode."""
    if choice := _riding_along(quick, slow):
        return SLOW, choice
    if _surveying(quick, slow):
        return None
    if _looking(slow):
        choice = (jobs.first_look(quick, slow) if slow.space.dim == 1 else None) or slow.farthest(LOOK)
    else:
        choice = slow.first(checks(slow), CHECK)
    if choice:
        return SLOW, choice
    if slow.space.dim > 1:
        quick_s, slow_s = (len(now.covered) * now.each_s for now in (quick, slow))
        return _on_edges(quick, slow, slow_s / (quick_s + slow_s))
    if quick.turn % 3 == 0 and not quick.travel.timed:  # the map goes on
        return None
    best = max(jobs.on_axis(quick, slow), key=lambda job: job.rate, default=None)
    return best and (best.mode, best.choice)


def settled(quick: StrategyContext, slow: StrategyContext) -> bool:
    """Whether neither mode can bring the precision nearer."""
    assert quick.precision
    if _surveying(quick, slow) or _looking(slow) or len(slow.pending) or any(jobs.on_axis(quick, slow)):
        return False
    reached = max([quick.precision, *(t.uncertainty for t in on_unit_axis(quick.signal()))])
    return precision.settled(replace(quick, precision=reached))


def short_of_plans(quick: StrategyContext) -> StrategyContext:
    """For the default strategy, which would else plan one slow pass with all the points that time allows."""
    if quick.space.dim > 1:
        return quick
    return replace(quick, points_left=min(quick.points_left, max(SURVEY - len(quick.covered), 8)))


def _far(slow: StrategyContext) -> bool:
    """Whether one more pass along the axis would take longer than a slow measurement at each stop."""
    return slow.space.dim == 1 and slow.travel.pass_s > SWEEP * slow.each_s / 2


def _riding_along(quick: StrategyContext, slow: StrategyContext) -> Candidate | None:
    if not (_far(slow) and len(slow.covered) < len(quick.covered) <= SWEEP):
        return None
    lacking, trip_s = SWEEP - len(slow.covered), slow.travel.pass_s * (1 - np.ptp(quick.covered))
    share = 1 if len(slow.covered) else DEAREST
    if lacking > share * min(slow.points_left, slow.affordable(trip_s)):
        return None
    return slow.first(slow.place.at[None], LOOK)


def _surveying(quick: StrategyContext, slow: StrategyContext) -> bool:
    count, dim = len(quick.covered), quick.space.dim
    seconds = quick.seconds_left + count * quick.each_s + len(slow.covered) * slow.each_s
    enough = min(SURVEY * dim**2, SHARE * seconds / quick.each_s, (quick.turn + quick.points_left) / 2)
    return count < max(0 if _far(slow) else enough, SWEEP) and quick.farthest("") is not None


def _looking(slow: StrategyContext) -> bool:
    """Whether the slow mode has too few points to tell its noise from change, and can afford the rest."""
    lacking = fewest(slow.space.dim) - len(slow.covered)
    return (
        0 < lacking <= min(slow.points_left, slow.affordable(0 if len(slow.covered) else slow.travel.pass_s))
    )


def _on_edges(quick: StrategyContext, slow: StrategyContext, share: float) -> tuple[int, Candidate] | None:
    """On several axes: between slow measurements that differ, above all where the quick ones do not."""
    seen, dim = slow.signal(), slow.space.dim
    if len(seen.x) < fewest(dim) or not len(quick.signal().x):
        return None
    if cells := mesh.triangulate(seen.x):
        edges = np.vstack([cells.simplices[:, pair] for pair in combinations(range(dim + 1), 2)])
    else:
        near = Neighbours(seen.x).index
        edges = np.column_stack([np.repeat(np.arange(len(near)), near.shape[1]), near.ravel()])
    ends, survey = seen.x[edges], quick.signal()
    differ = np.linalg.norm(np.diff(seen.z[edges], axis=1)[:, 0], axis=1) > jobs.least_change(seen)
    along = survey.z[KDTree(survey.x).query(np.linspace(ends[:, 0], ends[:, 1], 5))[1]]
    unseen = differ & (np.linalg.norm(along - along[0], axis=2).max(0) <= 2 * jobs.least_change(survey))
    points = slow.space.snap(ends.mean(1))
    merit = (
        (0.01 + 0.03 * differ + unseen)
        * slow.room(points) ** dim
        * slow.appeal(points)
        * slow.allowed(points)
    )
    best = int(np.round(merit / (merit.max() or 1), 6).argmax())
    if not merit[best] or share > (1 - SHARE if unseen[best] else SHARE):
        return None
    return SLOW, Candidate(points[best], jobs.ODD[SLOW] if unseen[best] else LOOK)
