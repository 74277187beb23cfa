"""The ask-and-tell half of a campaign: it suggests points, takes measurements and keeps the clock."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from .config.axis import Axis, validated
from .config.base import NotNegative, Positive, Whole
from .config.campaign import (
    MAX_POINTS,
    AcquisitionName,
    CampaignConfig,
    Count,
    DistanceName,
    Scale,
    StrategyName,
    is_model_file,
    without_effect,
)
from .config.functions import Acquisition, Strategy, is_stored_name
from .config.objectives import VALUE, Objective
from .errors import UserError
from .science import strategies
from .science.models.outcomes import Outcomes
from .science.models.value_map import value_map
from .science.modes import TwoModePlanner
from .science.pending import PendingPoints, Request
from .science.planner import Planner, blas
from .science.results.findings import Findings, maps_sample
from .science.results.optimum import Optimum
from .science.results.regions import RegionMap, find_regions
from .science.results.transitions import Gap, Transition, in_units, pair_branches
from .science.signal.observations import Observations, Range
from .science.space.cost import CostModel
from .science.validation import checked_space
from .science.value import scaled
from .states import Ending

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Distance = DistanceName | Callable[..., Any]
BatchSize = Annotated[Whole, Field(ge=0, le=MAX_POINTS)]
Branch = Literal["up", "down"] | None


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
        raise UserError('expected a list of suggestions, each with its "_id"') from None


def _require_loaded(config: CampaignConfig) -> None:
    """A folder's settings hold only the names of functions and the paths of trained distances."""
    for option, value in [*config, *(("objectives", objective.feature) for objective in config.objectives)]:
        for each in value.values() if option == "distance" and isinstance(value, Mapping) else [value]:
            if is_stored_name(each):
                raise UserError(f"this campaign's {option} is the {each}: pass it again, as {option}=")
            if option == "distance" and is_model_file(each):
                raise UserError(f"a Campaign reads no files: give distance=sva.load_distance({str(each)!r})")


class Campaign:
    """Chooses where to measure. It follows bluesky-adaptive's `Optimizer` protocol; see docs/campaign.md."""

    title = abscissa_label = ""  # for pictures
    on_checkpoint: Callable[["Campaign"], object] | None = None

    def __init__(
        self,
        axes: Sequence[Axis],
        *,
        seed: int = 0,
        strategy: StrategyName | Strategy = "default",
        acquisition: AcquisitionName | Acquisition | None = None,
        objectives: Sequence[Objective | Mapping[str, Any]] = (),
        constraints: Sequence[str] = (),
        distance: Distance | Mapping[str, Distance] = "euclidean",
        abscissa_range: Range | Mapping[str, Range] = None,
        scale: Scale = "neighbour",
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
        options = {name: value for name, value in locals().items() if name in CampaignConfig.model_fields}
        self._set_up(axes, CampaignConfig.parse(options))
        if reasons := without_effect(axes, self.config):
            raise UserError("; ".join(reasons.values()))

    @classmethod
    def from_config(cls, axes: Sequence[Axis], config: CampaignConfig) -> Self:
        """Unlike the constructor, it lets options pass that have no effect, as stored settings may."""
        campaign = cls.__new__(cls)
        campaign._set_up(axes, config)
        return campaign

    def _set_up(self, axes: Sequence[Axis], config: CampaignConfig) -> None:
        _require_loaded(config)
        self._space = space = checked_space(axes, config)
        self.axes, self.objectives, self.config = space.axes, config.objectives, config
        travel = CostModel(space, config.dwell_s)
        mode_s: dict[Any, float] = dict(sorted((config.modes or {}).items(), key=lambda mode: mode[1]))
        start = space.partly(config.start or {}, (travel.one_way < 0).astype(float))
        self._ledger = PendingPoints(travel, start, mode_s or {None: 0.0})
        self._record = Observations(space.dim, config.distance, config.abscissa_range)
        self._outcomes = Outcomes(space, self._record, self.objectives, self.values)
        self._scale, self._spans, self._values = (
            config.scale,
            space.span if config.own_units else 1,
            np.zeros(0),
        )
        self._positions: list[np.ndarray] = []
        self._ids: list[Hashable | None] = []
        names: list[str | None] = ["up", "down"] if axes[0].approach == "both" else [None]
        chosen = {branch: strategies.make(config, self._outcomes) for branch in names}
        precision = config.precision and config.precision / axes[0].span
        self._planner = (TwoModePlanner if config.modes else Planner)(
            space, self._record, self._ledger, chosen, config.seed, math.inf, math.inf, precision
        )
        self.extend(config.num, config.budget_s)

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
        count = validated("the number of points", BatchSize, 1 if num_points is None else num_points)
        wanted = self._planner.unfinished()
        requests: list[Request] = []
        reasons = []
        for _ in range(count):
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
        validated("_mode", Literal[*modes], given or modes[0])
        return given or modes[0]

    def _branch(self, given: Any, at: np.ndarray, before: np.ndarray) -> str | None:
        validated("_branch", Branch, given)
        return None if None in self._planner.strategies else given or ("down" if at[0] < before[0] else "up")

    def ingest(self, points: Iterable[Mapping[str, Any]]) -> None:
        """Take measurements, suggested or not: all of them or, if one is bad, none."""
        points = list(points)
        if not all(
            isinstance(point, Mapping) and ("pattern" in point or self.objectives) for point in points
        ):
            raise UserError('ingest takes a list of mappings, each with its axes and a "pattern"')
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
            raise UserError(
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
        validated("_branch", Branch, branch)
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
            num = validated("num", Count, num)
        if budget_s is not None:
            planner.budget_s = validated("budget_s", Positive, budget_s)
        planner.num = num or planner.num

    def cost_s(self, position: Mapping[str, Any], mode: str | None = None) -> float:
        """The modelled seconds of travel and dwell for a point, after those that are pending."""
        return self._ledger.ahead([self._request({"_mode": mode, **position})])[0] - self._ledger.ahead([])[0]

    def reconcile(
        self, elapsed_s: float, position: Mapping[str, float] | None = None, dwell_s: float | None = None
    ) -> None:
        """Replace the modelled clock, position and time per point by the real ones."""
        ledger = self._ledger
        ledger.spent_s = validated("elapsed_s", NotNegative, elapsed_s)
        ledger.relocate(self._space.partly(position or {}, ledger.place.at))
        if dwell_s is not None:
            ledger.travel.dwell_s = validated("dwell_s", NotNegative, dwell_s)

    def checkpoint(self) -> None:
        """For bluesky-adaptive's `checkpoint_interval`. A campaign writes no files, so the user says how."""
        if self.on_checkpoint is None:
            raise UserError("first set campaign.on_checkpoint to a function that saves the campaign")
        self.on_checkpoint(self)

    def should_stop(self) -> tuple[bool, str | None]:
        ending = self.ending()
        return (True, ending[1]) if ending else (False, None)

    def ending(self) -> tuple[Ending, str] | None:
        """Why the campaign is over, as a kind and in words, or None while it is not."""
        planner, axis = self._planner, self.axes[0]
        if planner.precision and not planner.unfinished():
            goal, worst = (
                planner.precision * axis.span,
                max((t.uncertainty for t in self.transitions()), default=0),
            )
            within = f"within {goal:g} {axis.units}".strip()
            if worst > goal:
                return Ending.PRECISION, f"more points would not place every transition {within}"
            return (
                Ending.PRECISION,
                f"every transition is known {within}" if worst else "no transition was found",
            )
        if len(self) >= min(planner.num, MAX_POINTS):
            return Ending.POINTS, f"all {len(self)} points are measured"
        if self._ledger.pending:
            return None
        situations = [now for branch in planner.strategies for now in planner.situations(branch, [])]
        cloud = self._space.cloud
        if any(now.farthest("") for now in situations):
            return None
        if any((now.new(cloud) & np.isfinite(now.seconds(cloud))).any() for now in situations):
            return Ending.BUDGET, "the time budget is spent"
        return Ending.NO_POSITION, "no new position is left to measure"

    @property
    def spent_s(self) -> float:
        return self._ledger.spent_s

    def time_left_s(self) -> float | None:
        """The budget's remainder or, if sooner, the points left at the pace so far."""
        left = self._planner.budget_s - self.spent_s
        if len(self) > 1 and self.spent_s:
            left = min(left, (self._planner.num - len(self)) * self.spent_s / len(self))
        return None if math.isinf(left) else max(left, 0.0)

    @property
    def x(self) -> np.ndarray:
        return np.array(self._positions).reshape(-1, len(self.axes))

    @property
    def y(self) -> np.ndarray:
        return self._record.y

    @property
    def abscissa(self) -> np.ndarray | None:
        return self._record.abscissa

    @property
    def branches(self) -> list[str | None]:
        return list(self._planner.branches)

    @property
    def modes(self) -> list[str | None]:
        return list(self._record.modes)

    def predict(self, positions: ArrayLike, name: str = VALUE) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the value, or of an outcome, at (k, d) positions."""
        validated("name", Literal[VALUE, *self._outcomes.names], name)
        points = self._space.to_unit(np.asarray(positions, dtype=float).reshape(-1, self._space.dim))
        if name in self._outcomes.names and len(self):
            return tuple(self._outcomes.belief().predict(points, name))
        with blas().limit(limits=1):
            return value_map(self._record.x, self.values(), points)

    def outcomes(self) -> dict[str, np.ndarray]:
        """What each measurement gave for the objectives and the constraints, by name."""
        return self._outcomes.measured()

    def optimum(self) -> Optimum | None:
        """With objectives and a measurement: the models' view of every measurement, and of the best."""
        if not self.objectives or not len(self):
            return None
        belief, now = self._outcomes.belief(), self._planner.situation(None, [])
        name = getattr(self._planner.strategies[None], "acquisition", "ei")
        return Optimum.of(belief, self.x, belief.acquisition(name, now.pending[:0], now.turn))

    def get_best_points(self) -> list[tuple[Any, dict[str, Any], dict[str, float]]]:
        """Id, position and outcomes of the best measurement or the Pareto set; or of the highest value."""
        if not len(self):
            return []
        if self.objectives:
            return Optimum.of(self._outcomes.belief(), self.x, None).points(self._ids)
        values = self.values()
        best = int(values.argmax())
        key = best if self._ids[best] is None else self._ids[best]
        return [(key, self._space.named(self._positions[best]), {"value": float(values[best])})]

    def to_xarray(self) -> Any:
        """The patterns, values and outcomes as a Dataset, with the axes as its coordinates."""
        return dataset(self)

    def findings(self, title: str = "", abscissa_label: str = "") -> Findings:
        """All the answers at once, for the exports, the pictures and the summary. It needs a measurement."""
        maps = maps_sample(optimum := self.optimum())
        line, y = maps and len(self.axes) == 1, self.y
        return Findings(
            title or self.title,
            abscissa_label or self.abscissa_label or ("bin" if self.abscissa is None else "abscissa"),
            tuple(self.axes),
            self.x,
            y,
            np.arange(y.shape[1], dtype=float) if self.abscissa is None else self.abscissa,
            self.values(),
            self.branches,
            self.transitions() if line else [],
            self.hysteresis() if line else [],
            self.regions() if maps and not line else None,
            self.spent_s,
            self.equal_sweep() if line else None,
            optimum,
            modes=self.modes,
        )

    def plot(self, title: str = "", abscissa_label: str = "", figure: "Figure | None" = None) -> "Figure":
        """The campaign's picture, in a pyplot window or a notebook's cell unless a `figure` is given."""
        from .plotting.summary import show  # matplotlib is slow to load

        if not len(self):
            raise UserError("there is nothing to plot before the first measurement")
        return show(self.findings(title, abscissa_label), figure)

    def __repr__(self) -> str:
        planner, pending = self._planner, len(self._ledger.pending)
        aim = " and ".join(map(str, self.objectives)) or "explore"
        parts = [f"{aim} over {', '.join(map(str, self.axes))}"]
        parts += dict.fromkeys(rule.text for rule in [*self._space.constraints, *self._space.on_outcomes])
        parts.append(f"{len(self)}{f' of {planner.num}' if planner.num < math.inf else ''} measured")
        parts += [f"{pending} pending"] if pending else []
        parts += [f"{self.spent_s:.0f} s of beam time"] if self.spent_s else []
        return f"<Campaign: {'; '.join(parts)}>"

    def transitions(self) -> list[Transition]:
        """On one axis: where the patterns change quickly, in ascending order, branch by branch."""
        if len(self.axes) > 1:
            raise UserError("transitions() needs a campaign of one axis; on more, use regions()")
        planner = self._planner
        return [t for b in planner.strategies for t in in_units(planner.transitions(b), self.axes[0], b)]

    def hysteresis(self) -> list[Gap]:
        """With approach="both": each transition on the way up against its twin on the way down."""
        return [] if None in self._planner.strategies else pair_branches(self.transitions())

    def regions(self) -> RegionMap:
        """On two or more axes: regions of like patterns, and their boundaries."""
        if len(self.axes) == 1:
            raise UserError("regions() needs two or more axes; on one, use transitions()")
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
        travel, branches = (
            self._ledger.travel.longer(min(self._ledger.mode_s.values())),
            self._planner.strategies,
        )
        count = round(travel.open_share * self.axes[0].span / np.median(steps)) + 1
        return count * len(branches), sum(travel.sweep_s(count, branch) for branch in branches)


plot = Campaign.plot


def dataset(campaign: "Campaign") -> Any:
    import xarray  # a slow import

    def column(values: Any, **attributes: str) -> Any:
        return xarray.Variable("measurement", values, attributes)

    coordinates = {
        axis.name: column([axis.value(number) for number in numbers], units=axis.units)
        for axis, numbers in zip(campaign.axes, campaign.x.T, strict=True)
    }
    for name, labels in (("branch", campaign.branches), ("mode", campaign.modes)):
        if any(labels):
            coordinates[name] = column(labels)
    if campaign.abscissa is not None:
        coordinates["abscissa"] = ("abscissa", campaign.abscissa, {"long_name": campaign.abscissa_label})
    variables = {name: column(v) for name, v in ({"value": campaign.values()} | campaign.outcomes()).items()}
    pattern = xarray.Variable(("measurement", "abscissa"), campaign.y)
    about = {"title": campaign.title, "beam_time_s": campaign.spent_s}
    return xarray.Dataset({"pattern": pattern, **variables}, coordinates, about)
