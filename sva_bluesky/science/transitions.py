"""On one axis: where the patterns change much faster than on either side. No physical model is used."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment

from .axes import Axis
from .bursts import bursts
from .signal import Signal
from .stepfit import fit_step

BROAD = 0.28  # of the range; a wider change counts only if it has a plateau on both sides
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
    stretches = bursts(x, z, float(np.linalg.norm(signal.noise)))
    fences = [0, *np.ravel(stretches), len(x) - 1]
    found = []
    for i, (first, last) in enumerate(stretches):
        direction = z[last] - z[first]
        strength = float(np.linalg.norm(direction))
        along, noise = z @ direction / strength, float(np.linalg.norm(signal.noise * direction)) / strength
        # Enough of each side to show its drift, but nothing of the next transition.
        low, high = x[first], x[last]
        start = max(fences[2 * i], min(np.searchsorted(x, 2 * low - high), first - 2))
        stop = min(fences[2 * i + 3], max(np.searchsorted(x, 2 * high - low) - 1, last + 2)) + 1
        position, uncertainty, width = fit_step(x[start:stop], along[start:stop], noise, low, high)
        formless = last - first > 4 and uncertainty > (high - low) / 3  # many points, and no step among them
        cut_off = min(position - x[0], x[-1] - position) < width / 3
        if not (formless or cut_off) and (width < BROAD or _between_plateaus(x, along, first, last, noise)):
            found.append(Transition(position, uncertainty, float(min(width, 0.8 * (high - low))), strength))
    return found


def _between_plateaus(x: np.ndarray, along: np.ndarray, first: int, last: int, noise: float) -> bool:
    """Whether the change ends where its middle half says it would, as a ramp does and a wave does not."""
    change = along[last] - along[first]
    done = np.maximum.accumulate(along[first : last + 1] - along[first]) / change
    early, late = np.interp([0.25, 0.75], done, x[first : last + 1])
    sides = (early + late) / 2 + np.array([[-1], [1]]) * (late - early + np.array([0, 0.07]))
    drift = np.abs(np.diff(np.interp(sides, x, along))).max()
    return bool(sides.min() >= x[0] and sides.max() <= x[-1] and drift < 0.025 * change + 2 * noise)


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
