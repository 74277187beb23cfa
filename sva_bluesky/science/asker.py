"""The ask-and-tell half of a campaign: it suggests points, takes measurements and keeps the clock."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import strategies
from .axes import Axis, check_choice, check_count, check_number
from .distances import Distance
from .ledger import Ledger, Request
from .modes import TwoModePlanner, checked_modes
from .objectives import Objective, checked
from .outcomes import Outcomes
from .planner import Planner, blas
from .record import MAX_POINTS, Range, Record
from .space import Space
from .travel import Travel
from .value import SCALES, scaled


class Suggestion(dict[str, Any]):
    """Axis names to positions, plus "_id"."""

    reason: str = ""
    via: Sequence[dict[str, float]] = ()  # waypoints to pass first, so as to approach from the right side
    branch: str | None = None
    mode: str | None = None


def _ids(suggestions: Iterable[Mapping[str, Any]]) -> list[Hashable]:
    try:
        return [suggestion["_id"] for suggestion in suggestions]
    except (KeyError, TypeError):
        raise ValueError('expected a list of suggestions, each with its "_id"') from None


class Asker:
    def __init__(
        self,
        axes: Sequence[Axis],
        *,
        seed: int = 0,
        strategy: str = "default",
        acquisition: str | None = None,
        objectives: Sequence[Objective | Mapping[str, Any]] = (),
        constraints: Sequence[str] = (),
        distance: Distance | Mapping[str, Distance] = "euclidean",
        abscissa_range: Range | Mapping[str, Range] = None,
        scale: str = "neighbour",
        own_units: bool = False,
        candidates: ArrayLike | None = None,
        mask: Callable[..., ArrayLike] | None = None,
        modes: Mapping[str, float] | None = None,
        dwell_s: float = 0.0,
        budget_s: float | None = None,
        num: int | None = None,
        precision: float | None = None,
        start: Mapping[str, float] | None = None,
    ) -> None:
        self._space = space = Space(axes, candidates, mask, constraints or ())
        self.axes, self.objectives = space.axes, checked(objectives or ())
        check_count("seed", seed, 0, 2**63)
        check_choice("scale", scale, SCALES)
        if strategy == "grid" and num is None:
            raise ValueError('strategy="grid" needs num, the number of points')
        both = any(axis.approach == "both" for axis in axes)
        if (space.dim > 1 or self.objectives) and (both or precision is not None):
            option = 'approach="both"' if both else "precision"
            raise ValueError(f"{option} needs a campaign of one axis, without objectives")
        if sum(axis.one_way is not None for axis in axes) > 1:
            raise ValueError("only one axis can be one_way")
        if precision is not None:
            precision = check_number("precision", precision, above=0) / axes[0].span
        travel = Travel(space, check_number("dwell_s", dwell_s, least=0))
        mode_s = checked_modes(
            modes, strategy in ("default", "no-gp") and not (self.objectives or travel.one_way.any())
        )
        self._ledger = Ledger(travel, space.partly(start or {}, (travel.one_way < 0).astype(float)), mode_s)
        self._record = Record(space.dim, distance, abscissa_range)
        self._outcomes = Outcomes(space, self._record, self.objectives, self.values)
        self._scale, self._spans, self._values = scale, space.span if own_units else 1, np.zeros(0)
        self._positions: list[np.ndarray] = []
        self._ids: list[Hashable | None] = []
        names: list[str | None] = ["up", "down"] if both else [None]
        chosen = {branch: strategies.make(strategy, acquisition, self._outcomes) for branch in names}
        self._planner = (TwoModePlanner if modes else Planner)(
            space, self._record, self._ledger, chosen, int(seed), math.inf, math.inf, precision
        )
        self.extend(num, budget_s)

    def __len__(self) -> int:
        return len(self._record)

    def values(self) -> np.ndarray:
        """Each measurement's scientific value from 0 to 1, as in the paper's figures."""
        if len(self._values) != len(self):
            self._values = scaled(self._record.value(self._scale, self._spans))
        return self._values.copy()

    @property
    def outcome_names(self) -> tuple[str, ...]:
        """The scalar readings that every measurement must hold."""
        return self._outcomes.readings

    @property
    def needs_pattern(self) -> bool:
        return not self.objectives or len(self.outcome_names) < len(self._outcomes.names)

    def suggest(self, num_points: int | None = None) -> list[Suggestion]:
        """Up to so many new, distinct points, in the order to measure them. None are left once it is over."""
        check_count("the number of points", 1 if num_points is None else num_points, 0, MAX_POINTS)
        wanted = self._planner.unfinished()
        requests: list[Request] = []
        reasons = []
        for _ in range(1 if num_points is None else num_points):
            chosen = self._planner.next(requests, wanted)
            if chosen is None:
                break
            requests.append(chosen[0])
            reasons.append(chosen[1])
        points, place = np.array([r.point for r in requests]), self._ledger.ahead([])[1]
        order = self._ledger.travel.order(place, points, [r.branch for r in requests])
        return [self._issue(requests[i], self._named(requests[i]), reasons[i]) for i in order]

    def _named(self, request: Request) -> dict[str, Any]:
        return self._space.named(self._space.to_user(np.array([request.point]))[0])

    def _issue(self, request: Request, given: Mapping[str, Any], reason: str) -> Suggestion:
        space, place, point = self._space, self._ledger.ahead([])[1], np.array([request.point])
        suggestion = Suggestion(given, _id=self._ledger.issue(request, given.get("_id")))
        via = self._ledger.travel.run_up(place, point, request.branch)[0]
        named = space.named(np.clip(space.low + via * space.span, *space.limits))
        moves = (via != place.at) & (via != point[0])
        waypoint = {name: named[name] for name, moved in zip(space.names, moves, strict=True) if moved}
        suggestion.reason, suggestion.branch, suggestion.mode = reason, request.branch, request.mode
        suggestion.via = [waypoint] if waypoint and not space.broken(space.numbers(named)) else []
        return suggestion

    def register_suggestions(self, suggestions: Iterable[Mapping[str, Any]]) -> list[Suggestion]:
        """Points chosen elsewhere become pending: all or none. Those without an "_id" get one."""
        given = list(suggestions)
        requests = [self._request(point) for point in given]
        for point in given:
            self._ledger.note(point.get("_id"))
        return [self._issue(*pair, "chosen elsewhere") for pair in zip(requests, given, strict=True)]

    def _request(self, point: Mapping[str, Any]) -> Request:
        at = self._space.to_unit(self._space.numbers(point))
        branch = self._branch(point.get("_branch"), at, self._ledger.ahead([])[1].at)
        return Request(tuple(at.tolist()), branch, self._mode(point.get("_mode")))

    def _mode(self, given: Any) -> str | None:
        """The quick one, unless another is given."""
        modes = tuple(self._ledger.mode_s)
        check_choice("_mode", given or modes[0], modes)
        return given or modes[0]

    def _branch(self, given: Any, at: np.ndarray, before: np.ndarray) -> str | None:
        check_choice("_branch", given, (None, "up", "down"))
        return None if None in self._planner.strategies else given or ("down" if at[0] < before[0] else "up")

    def ingest(self, points: Iterable[Mapping[str, Any]]) -> None:
        """Take measurements, suggested or not: all of them or, if one is bad, none."""
        points = list(points)
        if not all(
            isinstance(point, Mapping) and ("pattern" in point or self.objectives) for point in points
        ):
            raise ValueError('ingest takes a list of mappings, each with its axes and a "pattern"')
        if not points:
            return
        pending = dict(self._ledger.pending)
        keys, positions, branches, modes = zip(
            *(self._locate(point, pending) for point in points), strict=True
        )
        x, outcomes = self._space.to_unit(np.array(positions)), [self._outcomes.read(p) for p in points]
        asked = [
            self._space.to_unit(self._space.numbers(p["_requested"])) if "_requested" in p else None
            for p in points
        ]
        # Without a pattern, the first outcome stands in for one.
        patterns = [point.get("pattern", own[:1]) for point, own in zip(points, outcomes, strict=True)]
        with blas().limit(limits=1):
            self._record.add(x, patterns, [point.get("abscissa") for point in points], modes)
        self._outcomes.add(outcomes)
        for key, at, request, given, mode in zip(keys, x, asked, branches, modes, strict=True):
            branch = self._branch(given, at, self._ledger.place.at)
            if request is not None and key is not None and key not in self._ledger.pending:  # from a journal
                self._ledger.issue(Request(tuple(request.tolist()), branch, mode), key)
            self._ledger.answer(key, at, branch, mode)
            self._planner.branches.append(branch)
        self._positions += positions
        self._ids += keys

    def _locate(
        self, point: Mapping[str, Any], pending: dict[Hashable, Request]
    ) -> tuple[Hashable | None, np.ndarray, str | None, str | None]:
        """A measurement's id, position, branch and mode. The readback counts, where there is one."""
        key = point.get("_id")
        if key in pending:
            point = {**self._named(pending[key]), **point}
        if missing := [name for name in self._space.names if name not in point]:
            raise ValueError(
                f"a measurement lacks {missing[0]!r} and the _id of a pending point: {list(point)}"
            )
        position = self._space.numbers(point)
        if key is None:
            alike = {
                k: r for k, r in pending.items() if r.mode is None or point.get("_mode") in (None, r.mode)
            }
            key = self._ledger.match(self._space.to_unit(position), alike)
        request = pending.pop(key, None)
        branch = point.get("_branch") or (request.branch if request else None)
        check_choice("_branch", branch, (None, "up", "down"))
        return key, position, branch, self._mode(point.get("_mode") or (request.mode if request else None))

    def register_failures(self, suggestions: Iterable[Mapping[str, Any]], retry: bool = True) -> None:
        """These gave no measurement. Each is given up after three tries or, without `retry`, at once."""
        for key in _ids(suggestions):
            (self._ledger.fail if retry else self._ledger.give_up)(key)

    def release(self, suggestions: Iterable[Mapping[str, Any]]) -> None:
        """These will not be attempted, through no fault of theirs."""
        for key in _ids(suggestions):
            self._ledger.pending.pop(key, None)

    def narrow(self, ranges: Mapping[str, Sequence[float]]) -> None:
        """Suggest only within {axis: (low, high)}, in place of any earlier ranges. Measurements are kept."""
        self._space.narrow(ranges)

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        return dict(self._space.ranges)

    def violation(self, position: Mapping[str, Any], passing: bool = False) -> str | None:
        """Names the bound, constraint or mask that a position breaks. A move `passing` may cross the mask."""
        return self._space.violation(position, passing)

    def extend(self, num: int | None = None, budget_s: float | None = None) -> None:
        """Set new totals of points or seconds."""
        planner = self._planner
        if num is not None:
            check_count("num", num, 1, MAX_POINTS)
        if budget_s is not None:
            planner.budget_s = check_number("budget_s", budget_s, above=0)
        planner.num = num or planner.num

    def cost_s(self, position: Mapping[str, Any], mode: str | None = None) -> float:
        """The modelled seconds of travel and dwell for a point, after those that are pending."""
        return self._ledger.ahead([self._request({"_mode": mode, **position})])[0] - self._ledger.ahead([])[0]

    def reconcile(
        self, elapsed_s: float, position: Mapping[str, float] | None = None, dwell_s: float | None = None
    ) -> None:
        """Replace the modelled clock, position and time per point by the real ones."""
        ledger = self._ledger
        ledger.spent_s = check_number("elapsed_s", elapsed_s, least=0)
        ledger.relocate(self._space.partly(position or {}, ledger.place.at))
        if dwell_s is not None:
            ledger.travel.dwell_s = check_number("dwell_s", dwell_s, least=0)
