"""Stopping early: which gaps stand between a campaign and every transition being known well enough."""

import numpy as np

from ..strategies.context import StrategyContext
from .transitions import MIN_POINTS, along_axis, on_unit_axis

COARSEST = 0.09  # the widest gap that a finished map may have; a quarter of it if nothing was found
UNSEEN = 0.06  # of the spread of all patterns: a gap with more change than this could hide a transition
FUTILE = 40  # points across a transition, past which more hardly narrow it


def open_gaps(now: StrategyContext) -> np.ndarray:
    """Which gaps between the signal's sorted positions still need a point, and can take one."""
    assert now.precision
    signal = now.signal()
    x, z = along_axis(signal)
    found, length, change = on_unit_axis(signal), np.diff(x), np.linalg.norm(np.diff(z, axis=0), axis=1)
    middle = now.space.snap((x[:-1] + length / 2)[:, None])
    cuttable = now.new(middle) & (middle[:, 0] > x[:-1]) & (middle[:, 0] < x[1:])
    bar = np.full(len(length), max(UNSEEN, 5 * float(np.linalg.norm(signal.noise))))
    wanted = length > (COARSEST if found or (change > bar).any() else COARSEST / 4)
    for transition in found:
        reach = max(transition.uncertainty, transition.width / 2)
        across = (x[1:] > transition.position - reach) & (x[:-1] < transition.position + reach)
        bar[across] = np.maximum(bar[across], transition.strength / 3)
        if transition.uncertainty > now.precision and across.sum() < FUTILE:
            wanted[np.argmax(across * cuttable * length * (change + 1e-9))] |= (across & cuttable).any()
    return cuttable & (wanted | (change > bar) & (length > 2 * now.precision))


def settled(now: StrategyContext) -> bool:
    """Whether the whole axis has been seen, and no point would bring the precision nearer."""
    seen, cloud = now.signal().x, now.space.cloud
    if len(seen) < MIN_POINTS or max(seen.min() - cloud.min(), cloud.max() - seen.max()) > COARSEST / 4:
        return False
    return not open_gaps(now).any()
