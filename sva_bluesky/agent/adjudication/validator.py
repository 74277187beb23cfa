"""Why a suggestion may not run. These rules bind everyone."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import chain, pairwise, product
from typing import Any

import numpy as np

from ...beamline.proposal import Proposal
from ...config.axis import ROUNDING, Axis

Position = Mapping[str, Any]
PlanCheck = Callable[[Proposal], str | None]  # what is wrong with an allowed plan's arguments, if anything


class Validator:
    """`violation(position, passing)` names the constraint or mask that a position breaks, if any."""

    def __init__(
        self,
        axes: Sequence[Axis],
        violation: Callable[[Position, bool], str | None] = lambda *_: None,
        plans: Mapping[str, PlanCheck] | None = None,
        modes: Collection[str] = (),
    ) -> None:
        self.ranges: Mapping[str, Sequence[float]] = {}  # narrower ones, set by a person
        self.dwell_s: Callable[[], float] = float  # the seconds in which a sweep is to be made
        self._axes = {axis.name: axis for axis in axes}
        self._violation, self._plans, self._modes = violation, plans or {}, modes
        self._same_within = np.array([max((a.resolution or 0) / 2, ROUNDING * a.span) for a in axes])
        self._measured: dict[tuple[str | None, ...], list[list[float]]] = defaultdict(list)

    def remember(self, position: Position, branch: str | None = None, mode: str | None = None) -> None:
        self._measured[branch, mode].append(self._numbers(position))

    def objection(self, proposal: Proposal, now: Position, pending: Iterable[Proposal] = ()) -> str | None:
        """`now` is where the axes will be before it, as far as that is known."""
        return (
            self._unknown(proposal)
            or self._outside(proposal)
            or self._infeasible(proposal, now)
            or (self._plans[proposal.plan["name"]](proposal) if proposal.plan else None)
            or self._reverses(proposal, now)
            or self._too_fast(proposal)
            or self._repeats(proposal, pending)
        )

    def is_measured(self, proposal: Proposal) -> bool:
        return self._among(proposal.position, self._measured[proposal.branch, proposal.mode])

    def _unknown(self, proposal: Proposal) -> str | None:
        if proposal.plan and proposal.plan["name"] not in self._plans:
            return (
                f"the plan {proposal.plan['name']!r} is not among the allowed plans: {_listed(self._plans)}"
            )
        if proposal.mode and proposal.mode not in self._modes:
            return f"the mode {proposal.mode!r} is not among this campaign's: {_listed(self._modes)}"
        if missing := set(self._axes) - set(proposal.position):
            cause = ": its plan's arguments are not of the allowed form" if proposal.plan else ""
            return f"it gives no position for {min(missing)}{cause}"
        unknown = [name for stop in proposal.path for name in stop if name not in self._axes]
        return f"{unknown[0]} is not an axis of this campaign" if unknown else None

    def _outside(self, proposal: Proposal) -> str | None:
        for name, value in (item for stop in proposal.path for item in stop.items()):
            axis = self._axes[name]
            try:
                number = axis.number(value)
            except ValueError as error:
                return str(error)
            if not axis.low <= number <= axis.high:
                return f"{name}: {value:g} is outside {axis.low:g} to {axis.high:g} {axis.units}".strip()
        for stop, (name, (low, high)) in product(proposal.path[len(proposal.via) :], self.ranges.items()):
            value, slack = self._axes[name].number(stop[name]), ROUNDING * self._axes[name].span
            if not low - slack <= value <= high + slack:
                return f"{name}: {value:g} is outside the narrowed range, {low:g} to {high:g}"
        return None

    def _infeasible(self, proposal: Proposal, now: Position) -> str | None:
        passed = (self._violation({**proposal.position, **now, **stop}, True) for stop in proposal.via)
        exposed = (self._violation(stop, False) for stop in proposal.path[len(proposal.via) :])
        return next(filter(None, chain(exposed, passed)), None)

    def _reverses(self, proposal: Proposal, now: Position) -> str | None:
        for name, axis in self._axes.items():
            stops = [stop[name] for stop in [now, *proposal.path] if name in stop]
            if any(axis.reverses(start, end) for start, end in pairwise(stops)):
                return f"{name} may only go {axis.one_way}, and is already at {stops[0]:g}"
        return None

    def _too_fast(self, proposal: Proposal) -> str | None:
        for name, (first, last) in (proposal.sweep or {}).items():
            axis = self._axes[name]
            slack_s = axis.travel_s(0, ROUNDING * axis.span) + axis.travel_s(ROUNDING * axis.span, 0)
            if not axis.fly:
                return f"{name} does not fly"
            if axis.travel_s(first, last) > self.dwell_s() + slack_s:
                return f"{name} cannot go from {first:g} to {last:g} in one exposure, within its speed"
        return None

    def _repeats(self, proposal: Proposal, pending: Iterable[Proposal]) -> str | None:
        if proposal.repeat or proposal.sweep:  # a ramp may stand still, or pass again
            return None
        kind = proposal.branch, proposal.mode
        if self.is_measured(proposal):
            return "this position has been measured"
        ahead = [self._numbers(other.position) for other in pending if (other.branch, other.mode) == kind]
        return "this position is already pending" if self._among(proposal.position, ahead) else None

    def _among(self, position: Position, others: list[list[float]]) -> bool:
        apart = np.abs(np.reshape(others, (-1, len(self._axes))) - self._numbers(position))
        return bool((apart < self._same_within).all(1).any())

    def _numbers(self, position: Position) -> list[float]:
        return [axis.number(position[name]) for name, axis in self._axes.items()]


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "there are none"
