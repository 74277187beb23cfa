"""The ask-and-tell face of the science: suggest points, ingest patterns, give answers."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import strategies
from .axes import Axis, check_choice, check_number
from .distances import Metric
from .ledger import Ledger, Request
from .planner import Planner, blas
from .precision import settled
from .record import MAX_POINTS, Record
from .regions import RegionMap, find_regions
from .space import Space
from .transitions import Gap, Transition, find_transitions, pair_branches
from .travel import Travel
from .value import scaled


class Suggestion(dict[str, Any]):
    """Axis names to positions, plus "_id"."""

    reason: str = ""
    via: Sequence[dict[str, float]] = ()  # waypoints to pass first, so as to approach from the right side
    branch: str | None = None


def _check_count(what: str, value: Any, least: int, most: float) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise ValueError(f"{what} must be a whole number from {least} to {most}, not {value!r}")


def _ids(suggestions: Iterable[Mapping[str, Any]]) -> list[Hashable]:
    try:
        return [suggestion["_id"] for suggestion in suggestions]
    except (KeyError, TypeError):
        raise ValueError('expected a list of suggestions, each with its "_id"') from None


class Campaign:
    """Chooses where to measure. It follows bluesky-adaptive's `Optimizer` protocol; see docs/campaign.md."""

    def __init__(
        self,
        axes: Sequence[Axis],
        *,
        seed: int = 0,
        strategy: str = "default",
        acquisition: str = "ucb",
        distance: str | Metric = "euclidean",
        abscissa_range: Sequence[float] | None = None,
        candidates: ArrayLike | None = None,
        mask: Callable[..., ArrayLike] | None = None,
        dwell_s: float = 0.0,
        budget_s: float | None = None,
        num: int | None = None,
        precision: float | None = None,
        start: Mapping[str, float] | None = None,
    ) -> None:
        self._space = space = Space(axes, candidates, mask)
        self.axes = space.axes
        _check_count("seed", seed, 0, 2**63)
        if num is not None:
            _check_count("num", num, 1, MAX_POINTS)
        elif strategy == "grid":
            raise ValueError('strategy="grid" needs num, the number of points')
        both = any(axis.approach == "both" for axis in axes)
        if space.dim > 1 and (both or precision is not None):
            raise ValueError(f"""{'approach="both"' if both else "precision"} needs a campaign of one axis""")
        if sum(axis.one_way is not None for axis in axes) > 1:
            raise ValueError("only one axis can be one_way")
        if precision is not None:
            precision = check_number("precision", precision, above=0) / axes[0].span
        travel = Travel(space, check_number("dwell_s", dwell_s, least=0))
        self._ledger = Ledger(travel, self._unit(start or {}, (travel.one_way < 0).astype(float)))
        self._record = Record(space.dim, distance, abscissa_range)
        self._positions: list[np.ndarray] = []
        self._ids: list[Hashable | None] = []
        names: list[str | None] = ["up", "down"] if both else [None]
        self._planner = Planner(
            space,
            self._record,
            self._ledger,
            {branch: strategies.make(strategy, acquisition, space.dim) for branch in names},
            seed=int(seed),
            num=num or math.inf,
            budget_s=math.inf if budget_s is None else check_number("budget_s", budget_s, above=0),
            precision=precision,
        )

    def _unit(self, position: Mapping[str, float], otherwise: np.ndarray) -> np.ndarray:
        if unknown := set(position) - set(self._space.names):
            raise ValueError(f"no axis is named {unknown.pop()!r}; the axes are {self._space.names}")
        given = np.array(
            [check_number(n, position[n]) if n in position else np.nan for n in self._space.names]
        )
        return np.where(np.isnan(given), otherwise, self._space.to_unit(given))

    def _named(self, position: np.ndarray) -> dict[str, float]:
        return dict(zip(self._space.names, position.tolist(), strict=True))

    def suggest(self, num_points: int | None = None) -> list[Suggestion]:
        """Up to so many new, distinct points, in the order to measure them. None are left once it is over."""
        _check_count("the number of points", 1 if num_points is None else num_points, 0, MAX_POINTS)
        wanted = self._unfinished()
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
        return [self._issue(requests[i], reasons[i]) for i in order]

    def _issue(self, request: Request, reason: str) -> Suggestion:
        space, place, point = self._space, self._ledger.ahead([])[1], np.array([request.point])
        suggestion = Suggestion(self._named(space.to_user(point)[0]), _id=self._ledger.issue(request))
        via = self._ledger.travel.run_up(place, point, request.branch)[0]
        named = self._named(np.clip(space.low + via * space.span, space.low, space.high))
        moves = (via != place.at) & (via != point[0])
        waypoint = {name: named[name] for name, moved in zip(space.names, moves, strict=True) if moved}
        suggestion.reason, suggestion.branch = reason, request.branch
        suggestion.via = [waypoint] if waypoint else []
        return suggestion

    def ingest(self, points: Iterable[Mapping[str, Any]]) -> None:
        """Take measurements, suggested or not: all of them or, if one is bad, none."""
        points = list(points)
        if not all(isinstance(point, Mapping) and "pattern" in point for point in points):
            raise ValueError('ingest takes a list of mappings, each with its axes and a "pattern"')
        if not points:
            return
        pending = dict(self._ledger.pending)
        keys, positions, branches = zip(*(self._locate(point, pending) for point in points), strict=True)
        x = self._space.to_unit(np.array(positions))
        with blas().limit(limits=1):
            self._record.add(
                x, [point["pattern"] for point in points], [point.get("abscissa") for point in points]
            )
        for key, at, branch in zip(keys, x, branches, strict=True):
            if branch is None and None not in self._planner.strategies:
                branch = "down" if at[0] < self._ledger.place.at[0] else "up"
            self._ledger.answer(key, at, branch)
            self._planner.branches.append(branch)
        self._positions += positions
        self._ids += keys

    def _locate(
        self, point: Mapping[str, Any], pending: dict[Hashable, Request]
    ) -> tuple[Hashable | None, np.ndarray, str | None]:
        """A measurement's id, position and branch. The readback counts, where there is one."""
        key, names = point.get("_id"), self._space.names
        if key in pending:
            point = {**self._named(self._space.to_user(np.array([pending[key].point]))[0]), **point}
        if missing := [name for name in names if name not in point]:
            raise ValueError(
                f"a measurement lacks {missing[0]!r} and the _id of a pending point: {list(point)}"
            )
        position = np.array([check_number(name, point[name]) for name in names])
        if key is None:
            key = self._ledger.match(self._space.to_unit(position), pending)
        request = pending.pop(key, None)
        branch = point.get("_branch") or (request.branch if request else None)
        check_choice("_branch", branch, (None, "up", "down"))
        return key, position, None if None in self._planner.strategies else branch

    def register_failures(self, suggestions: Iterable[Mapping[str, Any]]) -> None:
        """These gave no pattern. Each is offered again, and given up after three tries."""
        for key in _ids(suggestions):
            self._ledger.fail(key)

    def release(self, suggestions: Iterable[Mapping[str, Any]]) -> None:
        """These will not be attempted, through no fault of theirs."""
        for key in _ids(suggestions):
            self._ledger.pending.pop(key, None)

    def reconcile(
        self, elapsed_s: float, position: Mapping[str, float] | None = None, dwell_s: float | None = None
    ) -> None:
        """Replace the modelled clock, position and time per point by the real ones."""
        ledger = self._ledger
        ledger.spent_s = check_number("elapsed_s", elapsed_s, least=0)
        ledger.relocate(self._unit(position or {}, ledger.place.at))
        if dwell_s is not None:
            ledger.travel.dwell_s = check_number("dwell_s", dwell_s, least=0)

    def _unfinished(self) -> list[str | None]:
        """The branches on which the precision asked for, if any, has not been reached."""
        planner = self._planner
        return [
            b for b in planner.strategies if not (planner.precision and settled(planner.situation(b, [])))
        ]

    def should_stop(self) -> tuple[bool, str | None]:
        planner, axis = self._planner, self.axes[0]
        if planner.precision and not self._unfinished():
            goal, worst = (
                planner.precision * axis.span,
                max((t.uncertainty for t in self.transitions()), default=0),
            )
            within = f"within {goal:g} {axis.units}".strip()
            if worst > goal:
                return True, f"more points would not place every transition {within}"
            return True, f"every transition is known {within}" if worst else "no transition was found"
        if len(self) >= min(planner.num, MAX_POINTS):
            return True, f"all {len(self)} points are measured"
        if self._ledger.pending:
            return False, None
        situations, cloud = [planner.situation(b, []) for b in planner.strategies], self._space.cloud
        if any(now.farthest("") for now in situations):
            return False, None
        if any((now.new(cloud) & np.isfinite(now.seconds(cloud))).any() for now in situations):
            return True, "the time budget is spent"
        return True, "no new position is left to measure"

    @property
    def spent_s(self) -> float:
        return self._ledger.spent_s

    def time_left_s(self) -> float | None:
        """The budget's remainder or, if sooner, the points left at the pace so far."""
        left = self._planner.budget_s - self.spent_s
        if len(self) > 1 and self.spent_s:
            left = min(left, (self._planner.num - len(self)) * self.spent_s / len(self))
        return None if math.isinf(left) else max(left, 0.0)

    def __len__(self) -> int:
        return len(self._record)

    @property
    def x(self) -> np.ndarray:
        return np.array(self._positions).reshape(-1, len(self.axes))

    @property
    def y(self) -> np.ndarray:
        return np.array(self._record.patterns) if len(self) else np.empty((0, 0))

    @property
    def abscissa(self) -> np.ndarray | None:
        return self._record.abscissa

    @property
    def branches(self) -> list[str | None]:
        return list(self._planner.branches)

    def values(self) -> np.ndarray:
        """Each measurement's scientific value from 0 to 1, as in the paper's figures."""
        return scaled(self._record.value())

    def get_best_points(self) -> list[tuple[Any, dict[str, float], dict[str, float]]]:
        """The measurement of highest value: its id (its row, if it had none), position and value."""
        if not len(self):
            return []
        values = self.values()
        best = int(values.argmax())
        key = best if self._ids[best] is None else self._ids[best]
        return [(key, self._named(self._positions[best]), {"value": float(values[best])})]

    def transitions(self) -> list[Transition]:
        """On one axis: where the patterns change quickly, in ascending order, branch by branch."""
        if len(self.axes) > 1:
            raise ValueError("transitions() needs a campaign of one axis; on more, use regions()")
        planner = self._planner
        return [t for b in planner.strategies for t in find_transitions(planner.signal(b), self.axes[0], b)]

    def hysteresis(self) -> list[Gap]:
        """With approach="both": each transition on the way up against its twin on the way down."""
        return [] if None in self._planner.strategies else pair_branches(self.transitions())

    def regions(self) -> RegionMap:
        """On two or more axes: regions of like patterns, and their boundaries."""
        if len(self.axes) == 1:
            raise ValueError("regions() needs two or more axes; on one, use transitions()")
        return find_regions(self._planner.signal(None), self._space, self._record.x)

    def equal_sweep(self) -> tuple[int, float] | None:
        """The points and seconds of an even sweep whose step is the median spacing across the transitions."""
        if len(self.axes) > 1 or not (found := self.transitions()):
            return None
        steps = []
        for transition in found:
            x = np.unique(self.x[self._planner.rows(transition.branch), 0])
            after = int(np.clip(np.searchsorted(x, transition.position), 1, len(x) - 1))
            steps.append(x[after] - x[after - 1])
        count, travel = round(self.axes[0].span / np.median(steps)) + 1, self._ledger.travel
        ramps = [travel.down_s[0] if b == "down" else travel.up_s[0] for b in self._planner.strategies]
        return count * len(ramps), float(
            sum(ramp + count * (travel.dwell_s + travel.settle_s[0]) for ramp in ramps)
        )
