"""The life of suggestions, and the beam time that they use."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral
from typing import Annotated, Any, Literal

import numpy as np

from ..config.axis import Listed, validated
from ..config.base import Number
from ..config.campaign import CampaignConfig
from ..errors import UserError
from .history.trajectory import Exposure
from .space.coordinates import FINEST
from .space.cost import AxesState, CostModel
from .space.search_space import JITTER, Space
from .strategies.context import Candidate

TRIES = 3
Pair = Annotated[tuple[Number, Number], Listed]


class Suggestion(dict[str, Any]):
    """A point to measure. It is a dictionary of positions with an id, such as {"T": 290.0, "_id": 7}."""

    reason: str = ""
    """Why the point was chosen. It starts with "fallback" if the fit of the model failed."""
    via: Sequence[dict[str, float]] = ()
    """With `approach`: positions to go to first, so that the axis arrives from the right side."""
    branch: str | None = None
    """With approach="both": "up" or "down"."""
    mode: str | None = None
    """With `modes`: the mode to measure in."""
    sweep: dict[str, tuple[float, float]] | None = None
    """On the fly: {axis: (first, last)}, the positions at the start and the end of the exposure."""


class PendingPoints:
    """A suggestion is pending, and then answered, released, or failed: tried again and at last given up."""

    def __init__(self, space: Space, config: CampaignConfig) -> None:
        self._space, self.cost = space, CostModel(space, config.dwell_s)
        self.branches: list[str | None] = ["up", "down"] if space.axes[0].approach == "both" else [None]
        modes: Mapping[Any, float] = config.modes or {None: 0.0}
        self.mode_s = dict(sorted(modes.items(), key=lambda mode: mode[1]))  # the quick one first
        start = space.partly(config.start or {}, (self.cost.one_way < 0).astype(float))
        self.state = AxesState(start, np.zeros(space.dim))
        self.spent_s = 0.0
        self.by_id: dict[Hashable, Candidate] = {}
        self.answered: list[Candidate] = []
        self.misses: list[np.ndarray] = []  # readback minus request
        self.failures: Counter[Candidate] = Counter()
        self._next_id = 0

    def issue(self, candidate: Candidate, given: Mapping[str, Any] | None = None) -> Suggestion:
        """Makes it pending. A point that was `given` by someone else keeps its own keys."""
        space, state, point = self._space, self.ahead([])[1], np.array([candidate.point])
        suggestion = Suggestion(given or self._position(candidate))
        suggestion["_id"] = key = self._next_id if suggestion.get("_id") is None else suggestion["_id"]
        self.by_id[key] = candidate
        self.reserve(key)
        via = self.cost.run_up(state, point, candidate.branch)[0]
        named = space.named(np.clip(space.from_unit(via), *space.limits))
        moves = (via != state.at) & (via != point[0])
        waypoint = {name: named[name] for name, moved in zip(space.names, moves, strict=True) if moved}
        suggestion.reason, suggestion.branch = candidate.reason, candidate.branch
        suggestion.mode = candidate.mode
        suggestion.via = [waypoint] if waypoint and not space.broken(space.numbers(named)) else []
        if candidate.sweep:
            first, last = space.to_user(np.array(candidate.sweep)[:, None])[:, 0].tolist()
            suggestion.sweep = {space.names[0]: (first, last)}
        return suggestion

    def reserve(self, key: Hashable | None) -> None:
        """Later ids are larger than any seen."""
        if isinstance(key, Integral):
            self._next_id = max(self._next_id, int(key) + 1)

    def _position(self, candidate: Candidate) -> dict[str, Any]:
        return self._space.named(self._space.to_user(np.array([candidate.point]))[0])

    def foreign(self, point: Mapping[str, Any]) -> Candidate:
        """A point that someone else chose, to follow those that are pending."""
        at, (branch, mode) = self._space.to_unit(self._space.numbers(point)), self._labels(point)
        branch = self._branch(branch, at, self.ahead([])[1])
        return Candidate(tuple(at), "chosen elsewhere", branch, mode, self._sweep(point))

    def _sweep(self, point: Mapping[str, Any]) -> tuple[float, float] | None:
        if point.get("_sweep") is None:
            return None
        space = self._space
        if space.dim > 1:
            raise UserError("_sweep needs a campaign of one axis")
        ends = validated("_sweep", dict[str, Pair], point["_sweep"])
        if list(ends) != space.names:
            raise UserError(f"_sweep must be {{{space.names[0]!r}: (first, last)}}, not {ends}")
        first, last = space.to_unit(np.array(ends[space.names[0]])).tolist()
        return first, last

    def exposure(self, point: Mapping[str, Any], key: Hashable | None, at: np.ndarray) -> Exposure:
        """A measurement's "_sweep", or else its pending point's, about the mean readback."""
        pending, clock = self.by_id.get(key), validated("_time_s", Pair | None, point.get("_time_s"))
        if clock and clock[1] < clock[0]:
            raise UserError(f"_time_s must be the start of the exposure and then its end, not {clock}")
        sweep = self._sweep(point) or (pending.sweep if pending else None)
        half = (sweep[1] - sweep[0]) / 2 if sweep else 0.0
        return Exposure(at[0] - half, at[0] + half, sweep is not None, clock)

    def _labels(self, point: Mapping[str, Any], pending: Candidate | None = None) -> tuple[Any, Any]:
        """Its "_branch" and "_mode", or else the pending point's. Failing both, the mode is the quick one."""
        branch = point.get("_branch") or (pending and pending.branch)
        mode = point.get("_mode") or (pending and pending.mode) or next(iter(self.mode_s))
        return (
            validated("_branch", Literal["up", "down", None], branch),
            validated("_mode", Literal[*self.mode_s], mode),
        )

    def _branch(self, given: str | None, at: np.ndarray, before: AxesState) -> str | None:
        return None if None in self.branches else given or ("down" if at[0] < before.at[0] else "up")

    def identify(
        self, point: Mapping[str, Any], unanswered: dict[Hashable, Candidate]
    ) -> tuple[Hashable | None, np.ndarray, str | None, str | None]:
        """A measurement's id, position, branch and mode. The readback counts, where there is one."""
        space, key = self._space, point.get("_id")
        if key in unanswered:
            point = {**self._position(unanswered[key]), **point}
        if missing := [name for name in space.names if name not in point]:
            raise UserError(
                f"a measurement lacks {missing[0]!r} and the _id of a pending point: {list(point)}"
            )
        position = space.numbers(point)
        if key is None:
            apart = {
                k: np.abs(each.point - space.to_unit(position)).max()
                for k, each in unanswered.items()
                if point.get("_mode") in (None, each.mode)
            }
            key = min((k for k in apart if apart[k] < JITTER), key=apart.__getitem__, default=None)
        return key, position, *self._labels(point, unanswered.pop(key, None))

    def answer(
        self,
        key: Hashable | None,
        at: np.ndarray,
        asked: np.ndarray | None,
        branch: Any,
        mode: str | None,
        exposure: Exposure,
    ) -> str | None:
        """Charges for a measurement, and gives its branch. A journal says where it was `asked` for."""
        branch = self._branch(branch, at, self.state)
        self.reserve(key)
        if asked is not None and key is not None:
            self.by_id.setdefault(key, Candidate(tuple(asked), "", branch, mode))
        if candidate := self.by_id.pop(key, None):
            self.answered.append(candidate)
            self.misses.append(at - candidate.point)
            self.failures.pop(candidate, None)
            # The axes are where they were sent: a readback's jitter is neither a move nor a reversal.
            at = np.where(np.abs(at - candidate.point) < JITTER, candidate.point, at)
        sweep = exposure[:2] if exposure.flying else None
        self._go(Candidate(tuple(at), "", branch, mode, (candidate and candidate.sweep) or sweep))
        return branch

    def fail(self, key: Hashable) -> None:
        if candidate := self.by_id.pop(key, None):
            self.failures[candidate] += 1
            self._go(candidate)

    def give_up(self, key: Hashable) -> None:
        if candidate := self.by_id.pop(key, None):
            self.failures[candidate] = TRIES

    def _go(self, candidate: Candidate) -> None:
        seconds, self.state = self._visit(self.state, candidate)
        self.spent_s += seconds

    def _visit(self, state: AxesState, candidate: Candidate) -> tuple[float, AxesState]:
        """Its seconds, and where it leaves the axes."""
        cost, end = self.cost, np.array(candidate.sweep[1:] if candidate.sweep else candidate.point)
        # A one-way axis is as far on as it has ever been, whatever a readback says.
        end = np.where((end - state.at) * cost.one_way < 0, state.at, end)
        if candidate.sweep:
            seconds = cost.ramp_s(candidate.sweep[0] - state.at[0]) + cost.dwell_s
        else:
            seconds = float(cost.seconds(state, end[None], candidate.branch)[0])
        return seconds + self.mode_s[candidate.mode], cost.arrive(state, end, candidate.branch)

    def relocate(self, position: Mapping[str, Any]) -> None:
        """After a move that was not ours, the way that an axis came is unknown."""
        at, heading = self.state
        point = self._space.partly(position, at)
        moved = np.abs(point - at)
        # A one-way axis is never taken to be behind where it is, or its next sweep would reverse it.
        same = (moved < FINEST / 2) & ((point - at) * self.cost.one_way <= 0)
        known = (moved < JITTER) | self._space.axes[0].fly  # a sensor on the sample trails each sweep
        self.state = AxesState(np.where(same, at, point), heading * known)

    def ahead(self, more: list[Candidate]) -> tuple[float, AxesState]:
        """The clock and the axes once the pending points, and then these, are done."""
        clock, state = self.spent_s, self.state
        for candidate in [*self.by_id.values(), *more]:
            seconds, state = self._visit(state, candidate)
            clock += seconds
        return clock, state

    def retries(self) -> list[Candidate]:
        return [candidate for candidate, tries in self.failures.items() if tries < TRIES]

    def given_up(self) -> list[Candidate]:
        return [candidate for candidate, tries in self.failures.items() if tries >= TRIES]
