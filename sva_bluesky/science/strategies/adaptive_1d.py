"""The default strategy on one axis: cut the gaps that a straight line crosses worst."""

import numpy as np

from ..models.surrogate import Surrogate
from ..results.precision import open_gaps
from ..results.transitions import along_axis
from .checks import CHECK, checks
from .context import Candidate, StrategyContext
from .curvature import missed
from .local_value import local_value
from .passes import next_gap, plan

SEARCH = 0.3  # the need of all that may hide, as a share of the need of all that is seen
REASONS = (
    "the pattern changes unevenly across this gap",
    "a thin phase could hide in this gap",
    "the change here is not yet placed well enough",
)


class Adaptive1D:
    def __init__(self, surrogate: Surrogate | None) -> None:
        self._surrogate = surrogate

    def choose(self, now: StrategyContext) -> Candidate | None:
        x, z = along_axis(now.signal())
        if len(x) < 3:
            return None
        needs, cut = self._needs(now, x, z)
        # Pending points and strays cut gaps into pieces, which share their need.
        edges = np.unique(now.covered[:, 0])
        length, middle = np.diff(edges), (edges[:-1] + edges[1:]) / 2
        whole = (np.searchsorted(x, middle) - 1).clip(0, len(x) - 2)
        need = needs.max(0)[whole] * length / np.diff(x)[whole]
        beside = checks(now)
        checked = np.searchsorted(edges, beside[:, 0]).clip(1, len(length)) - 1
        need[checked] = np.maximum(need.max(), (0.1 * length[checked]) ** 0.2)

        room, free = _room(now, edges, middle)
        cuts = plan(now, need * (room > 0), room, middle, int(np.count_nonzero(needs[2])))
        if not cuts.any():
            return None
        gap = next_gap(now, need, middle, np.flatnonzero(cuts))
        if gap in checked:
            return Candidate(beside[checked == gap][0], CHECK)
        parts, side = cuts[gap] + 1, now.travel.sides(now.branch)[0]
        if side and now.travel.timed:  # going back is dear, so step through the gap instead of halving it
            share = 0.5 + side * (1 / min(parts, 3) - 0.5)
        else:
            share = cut[whole[gap]] - 0.5 + (parts + (middle[gap] < now.place.at[0])) // 2 / parts
        target = edges[gap] + np.clip(share, 0.15, 0.85) * length[gap]
        options = np.r_[target, middle[gap], free[np.abs(free - target).argsort(kind="stable")[:8]]]
        return now.first(options[:, None], REASONS[needs[:, whole[gap]].argmax()])

    def _needs(self, now: StrategyContext, x: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A row per reason of each gap's need, and where to cut it.

        Need is the fifth root of an error, which makes it proportional to the points that the gap should get.
        """
        signal, length = now.signal(), np.diff(x)
        seen, cut, gentle = 0 * length, np.full(len(length), 0.5), 1.0
        if z.shape[1]:
            error, cut, smooth = missed(x, z, signal.noise)
            change = np.pad(np.sum(np.diff(z, axis=0) ** 2, axis=1), 1)
            alone = change[1:-1] / (change[:-2] + change[1:-1] + change[2:] + 0.05)
            seen = error**0.2 * (1 + 1.2 * alone)  # a step within one gap is sharper than it shows
            gentle = float(seen @ smooth / (seen.sum() + 1e-30)) ** 8
        hidden = length
        if self._surrogate and z.shape[1]:
            value, spacing = local_value(signal)
            density = np.log((value + np.sum(signal.noise**2) + 1e-5) / spacing)
            bound = self._surrogate.upper_bound(signal.x, density, (x[:-1] + length / 2)[:, None])
            hidden = length * np.exp((1 - gentle) * np.clip(0.1 * (bound - np.median(bound)), -0.3, 0.3))
        # While all that is seen is gentle, searching evenly matters as much as following it.
        hidden = hidden / hidden.sum() * ((SEARCH + (1 - SEARCH) * gentle) * seen.sum() or 1)
        asked = 1.5 * max(seen.max(), hidden.max()) * open_gaps(now) if now.precision else 0 * length
        return np.stack([seen, hidden, asked]), cut


def _room(now: StrategyContext, edges: np.ndarray, middle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """How many more points each gap can hold and, where not all positions exist, those that are free."""
    space = now.space
    room = (np.floor(np.diff(edges) / now.fineness[0] + 1e-3) - 1) * now.allowed(space.snap(middle[:, None]))
    if space.pool is None and not space.partial:
        return room, middle[:0]
    free = space.cloud[now.allowed(space.cloud), 0]
    held = np.diff(np.searchsorted(free, edges))
    return (np.maximum(room, held) if space.pool is None else held), free
