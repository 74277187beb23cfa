"""On one axis: where the patterns change much faster than on either side. No physical model is used."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from .axes import Axis
from .signal import Signal
from .stepfit import fit_step

WEAKEST = 0.03  # of the spread of all patterns
BROAD = 0.28  # of the range; a wider change counts only if it has a plateau on both sides
CONTRAST = 1.8  # how many times faster than on both sides the patterns must change
COARSEST = 0.09  # the widest gap that a finished map may have


@dataclass(frozen=True)
class Transition:
    position: float  # where the change is half done
    uncertainty: float  # half of a 95% interval on the position
    width: float  # from 10% to 90% of the change
    strength: float  # the change, as a share of the spread of all patterns
    branch: str | None = None


@dataclass(frozen=True)
class Gap:
    """One transition's positions on the way up and down."""

    up: float
    down: float
    gap: float
    uncertainty: float


def find_transitions(signal: Signal, axis: Axis, branch: str | None = None) -> list[Transition]:
    return [
        Transition(
            axis.low + t.position * axis.span,
            t.uncertainty * axis.span,
            t.width * axis.span,
            t.strength,
            branch,
        )
        for t in on_unit_axis(signal)
    ]


def on_unit_axis(signal: Signal) -> list[Transition]:
    x, group, repeats = np.unique(signal.x[:, 0], return_inverse=True, return_counts=True)
    if len(x) < 6 or not signal.z.shape[1]:
        return []
    z = np.zeros((len(x), signal.z.shape[1]))
    np.add.at(z, group, signal.z / repeats[group, None])
    noise = float(np.linalg.norm(signal.noise))
    knots = _corners(x, z, max(4 * noise, WEAKEST / 2))
    found = []
    for left, first, last, right in _bursts(x[knots], z[knots], noise):
        direction = z[knots[last]] - z[knots[first]]
        direction /= np.linalg.norm(direction)
        low, high = x[knots[first]], x[knots[last]]
        # Enough of each side to show its drift, but nothing of the next transition.
        reach = 2 * (high - low)
        start = max(knots[left], min(np.searchsorted(x, low - reach), knots[first] - 2))
        stop = min(knots[right], max(np.searchsorted(x, high + reach) - 1, knots[last] + 2)) + 1
        along = z @ direction
        blur = float(np.linalg.norm(signal.noise * direction))
        step = Transition(*fit_step(x[start:stop], along[start:stop], blur, low, high))
        if step.width < BROAD or _between_plateaus(x, along, step, blur):
            found.append(step)
    return sorted(found, key=lambda t: t.position)


def _corners(x: np.ndarray, z: np.ndarray, tolerance: float) -> np.ndarray:
    """The few points that straight lines need to pass within `tolerance` of all (Douglas and Peucker)."""
    knots, work = [0, len(x) - 1], [(0, len(x) - 1)]
    for a, b in work:
        line = z[a] + np.outer((x[a:b] - x[a]) / (x[b] - x[a]), z[b] - z[a])
        off = np.linalg.norm(z[a:b] - line, axis=1)
        if off.max() > tolerance:
            knots.append(a + int(off.argmax()))
            work += [(a, knots[-1]), (knots[-1], b)]
    return np.sort(knots)


def _bursts(x: np.ndarray, z: np.ndarray, noise: float) -> list[tuple[int, int, int, int]]:
    """Peaks of speed along a broken line. Each is four knots: its quick core, within its calm sides."""
    moves, length = np.diff(z, axis=0), np.diff(x)
    size = np.linalg.norm(moves, axis=1)
    speed = size / length
    turns = np.r_[False, np.sum(moves[1:] * moves[:-1], axis=1) < -0.3 * size[1:] * size[:-1], False]

    def walk(peak: int, way: int) -> tuple[int, float] | None:
        """The slowest piece before a quicker one or the end, and its speed. A turn back is a standstill."""
        slowest, at = peak, peak
        while 0 <= at + way < len(speed):
            if turns[at + (way > 0)] and min(size[at], size[at + way]) > 6 * noise:
                return (
                    (at, 0.0)
                    if speed[at + way] > speed[peak] / 8 or slowest == peak
                    else (slowest, speed[slowest])
                )
            at += way
            if (speed[at], -at) > (speed[peak], -peak):
                break
            slowest = at if speed[at] < speed[slowest] else slowest
        return None if slowest == peak else (slowest, speed[slowest])

    cores = []
    for peak in range(len(speed)):
        before, after = walk(peak, -1), walk(peak, 1)
        if before is None or after is None:
            continue
        calm = max(before[1], after[1])
        if speed[peak] < CONTRAST * calm:
            continue
        first, last = peak, peak + 1
        bar = calm + 0.15 * (speed[peak] - calm)
        while first > before[0] and speed[first - 1] > bar:
            first -= 1
        while last <= after[0] and speed[last] > bar:
            last += 1
        change = np.linalg.norm(z[last] - z[first])
        excess = change - calm * (x[last] - x[first])
        # The less it stands out from the drift, the larger it must be.
        if excess > max(6 * noise, WEAKEST, 0.2 * (1 - excess / change)):
            cores.append((first, last))
    fences = [0, *np.ravel(cores), len(x) - 1]
    bursts = []
    for i, (first, last) in enumerate(cores):
        left, right = int(fences[2 * i]), int(fences[2 * i + 3])
        if 0 < left < first:
            left += int(speed[left:first].argmin())
        if last < right < len(x) - 1:
            right = last + int(speed[last:right].argmin()) + 1
        bursts.append((min(left, first), first, last, max(right, last)))
    return bursts


def _between_plateaus(x: np.ndarray, along: np.ndarray, step: Transition, noise: float) -> bool:
    sides = step.position + np.array([[-1], [1]]) * (0.56 * step.width + np.array([0, 0.07]))
    drift = np.abs(np.diff(np.interp(sides, x, along)))
    return bool(
        sides.min() >= x[0] and sides.max() <= x[-1] and drift.max() < 0.02 * step.strength + 3 * noise
    )


def all_known(signal: Signal, precision: float, cloud: np.ndarray) -> bool:
    """Whether the whole axis has been seen, and every transition placed. Finding none takes a closer look."""
    found = on_unit_axis(signal)
    if len(signal.x) < 6 or any(t.uncertainty > precision for t in found):
        return False
    x = np.sort(signal.x[:, 0])
    after = np.searchsorted(x, cloud[:, 0]).clip(1, len(x) - 1)
    unseen = np.minimum(np.abs(x[after] - cloud[:, 0]), np.abs(x[after - 1] - cloud[:, 0])).max()
    return bool(2 * unseen <= (COARSEST if found else COARSEST / 4))


def pair_branches(found: list[Transition]) -> list[Gap]:
    """Match each transition on the way up with the nearest on the way down."""
    up, down = ([t for t in found if t.branch == branch] for branch in ("up", "down"))
    apart = np.subtract.outer([t.position for t in up], [t.position for t in down])
    pairs = [(up[i], down[j]) for i, j in zip(*linear_sum_assignment(apart**2), strict=True)]
    return [
        Gap(a.position, b.position, a.position - b.position, float(np.hypot(a.uncertainty, b.uncertainty)))
        for a, b in pairs
    ]
