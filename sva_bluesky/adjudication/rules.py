"""The rules that every suggestion passes before anything moves."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..science import Axis

ROUNDING = 1e-9  # of an axis's range


@dataclass(frozen=True)
class Proposal:
    """A point to measure, as plain data."""

    id: int
    position: dict[str, float]
    reason: str = ""
    via: Sequence[dict[str, float]] = ()  # waypoints, each naming only the axes that it moves
    branch: str | None = None

    @property
    def path(self) -> list[dict[str, float]]:
        return [*self.via, self.position]


@dataclass(frozen=True)
class Verdict:
    accepted: bool
    reason: str


def reverses(axis: Axis, start: float, end: float) -> bool:
    """Whether this move goes against a one-way axis."""
    backwards = end - start if axis.one_way == "down" else start - end
    return axis.one_way is not None and backwards > ROUNDING * axis.span


class Adjudicator:
    """Drops what lies outside the limits, reverses a one-way axis, or has been measured."""

    def __init__(self, axes: Sequence[Axis]) -> None:
        self._axes = {axis.name: axis for axis in axes}
        self._same_within = np.array([max((a.resolution or 0) / 2, ROUNDING * a.span) for a in axes])
        self._measured: dict[str | None, list[list[float]]] = defaultdict(list)

    def remember(self, position: Mapping[str, float], branch: str | None = None) -> None:
        self._measured[branch].append([position[name] for name in self._axes])

    def judge(self, proposal: Proposal, now: Mapping[str, float], repeat: bool = False) -> Verdict:
        """`now` is where the axes are. A `repeat` is meant to measure a position again."""
        objection = self._outside(proposal) or self._reverses(proposal, now)
        if repeat:
            return Verdict(not objection, objection or "within the limits, and repeated on purpose")
        objection = objection or self._repeats(proposal)
        return Verdict(not objection, objection or "within the limits, and not yet measured")

    def _outside(self, proposal: Proposal) -> str | None:
        if missing := set(self._axes) - set(proposal.position):
            return f"it gives no position for {min(missing)}"
        for stop in proposal.path:
            for name, value in stop.items():
                if (axis := self._axes.get(name)) is None:
                    return f"{name} is not an axis of this campaign"
                if not axis.low <= value <= axis.high:
                    return f"{name}: {value:g} is outside {axis.low:g} to {axis.high:g} {axis.units}".strip()
        return None

    def _reverses(self, proposal: Proposal, now: Mapping[str, float]) -> str | None:
        for name, axis in self._axes.items():
            stops = [stop[name] for stop in [now, *proposal.path] if name in stop]
            if any(reverses(axis, start, end) for start, end in pairwise(stops)):
                return f"{name} may only go {axis.one_way}, and is already at {now[name]:g}"
        return None

    def _repeats(self, proposal: Proposal) -> str | None:
        measured = np.reshape(self._measured[proposal.branch], (-1, len(self._axes)))
        apart = np.abs(measured - [proposal.position[name] for name in self._axes])
        return "this position has been measured" if (apart < self._same_within).all(1).any() else None
