"""On one axis: where the patterns change much faster than on either side. No physical model is used."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from ...config.axis import Axis
from ..signal.denoising import Signal, min_points
from .changepoints import fast_stretches
from .stepfit import fit_step

BROAD = 0.28  # of the range; a wider change counts only if it has a plateau on both sides
MIN_POINTS = min_points(1)


@dataclass(frozen=True)
class Transition:
    position: float  # where the change is half done, or where a continuous one sets in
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
    uncertainty: float  # the sum of theirs, since a step between two points has no bell curve


def in_units(found: list[Transition], axis: Axis, branch: str | None = None) -> list[Transition]:
    return [
        Transition(
            axis.low + t.position * axis.span,
            t.uncertainty * axis.span,
            float(t.width * axis.span),
            t.strength,
            branch,
        )
        for t in found
    ]


def along_axis(signal: Signal) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions in ascending order, and the mean signal at each."""
    x, group, repeats = np.unique(signal.x[:, 0], return_inverse=True, return_counts=True)
    z = np.zeros((len(x), signal.z.shape[1]))
    np.add.at(z, group, signal.z / repeats[group, None])
    return x, z


@lru_cache(maxsize=4)  # one per branch and mode: the stopping rule, the strategy and the answers all ask
def on_unit_axis(signal: Signal) -> tuple[Transition, ...]:
    x, z = along_axis(signal)
    if len(x) < MIN_POINTS or not z.shape[1]:
        return ()
    stretches = fast_stretches(x, z, float(np.linalg.norm(signal.noise)))
    fences = [0, *np.ravel(stretches), len(x) - 1]
    found: list[Transition] = []
    for i, (first, last) in enumerate(stretches):
        direction = z[last] - z[first]
        strength = float(np.linalg.norm(direction))
        along, noise = z @ direction / strength, float(np.linalg.norm(signal.noise * direction)) / strength
        # Enough of each side to show its drift, but nothing of the next transition.
        low, high = x[first], x[last]
        start = max(fences[2 * i], min(np.searchsorted(x, 2 * low - high), first - 2))
        stop = min(fences[2 * i + 3], max(np.searchsorted(x, 2 * high - low) - 1, last + 2)) + 1
        position, uncertainty, width = fit_step(x[start:stop], along[start:stop], noise, low, high)
        if width is not None:
            gradual = np.diff(along[first : last + 1]).max() < strength / 2
            formless = gradual and last - first > 4 and uncertainty > (high - low) / 3
            cut_off = min(position - x[0], x[-1] - position) < width / 3
            if formless or cut_off or (width > BROAD and not _between_plateaus(x, along, first, last, noise)):
                continue
        if width is None or width > BROAD:  # no logistic step, so the stretch says more than the fit
            width = float(0.8 * (high - low))
        step = Transition(position, uncertainty, width, strength)
        if found and position - found[-1].position < _blur(step) + _blur(found[-1]):  # one, seen twice
            other = found.pop()
            step = replace(min(other, step, key=_blur), strength=other.strength + strength)
        found.append(step)
    return tuple(found)


def _blur(transition: Transition) -> float:
    return transition.uncertainty + transition.width / 4


def _between_plateaus(x: np.ndarray, along: np.ndarray, first: int, last: int, noise: float) -> bool:
    """Whether the change ends where its middle half says it would, as a ramp does and a wave does not."""
    change = along[last] - along[first]
    done = np.maximum.accumulate(along[first : last + 1] - along[first]) / change
    early, late = np.interp([0.25, 0.75], done, x[first : last + 1])
    sides = (early + late) / 2 + np.array([[-1], [1]]) * (late - early + np.array([0, 0.07]))
    drift = np.abs(np.diff(np.interp(sides, x, along))).max()
    return bool(sides.min() >= x[0] and sides.max() <= x[-1] and drift < 0.025 * change + 2 * noise)


def pair_branches(found: list[Transition]) -> list[Gap]:
    """Match each transition on the way up with the nearest on the way down."""
    up, down = ([t for t in found if t.branch == branch] for branch in ("up", "down"))
    apart = np.subtract.outer([t.position for t in up], [t.position for t in down])
    pairs = [(up[i], down[j]) for i, j in zip(*linear_sum_assignment(apart**2), strict=True)]
    return [
        Gap(a.position, b.position, a.position - b.position, a.uncertainty + b.uncertainty) for a, b in pairs
    ]
