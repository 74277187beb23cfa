"""The campaign: it suggests points, takes measurements and gives answers."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from .config.axis import Axis, changer, validated
from .config.base import NotNegative, Positive, Whole, naming_unknown_options
from .config.campaign import (
    MAX_POINTS,
    AcquisitionName,
    CampaignConfig,
    Count,
    DistanceName,
    Scale,
    StrategyName,
    without_effect,
)
from .config.functions import Acquisition, Strategy
from .config.objectives import VALUE, Objective
from .config.reference import as_docstring, options_of
from .errors import UserError
from .science.models.outcomes import Outcomes
from .science.models.value_map import value_map
from .science.pending import PendingPoints
from .science.pending import Suggestion as Suggestion
from .science.planner import Planner, TwoModePlanner, blas
from .science.results.findings import Findings, Sweeps, maps_sample
from .science.results.optimum import Optimum
from .science.results.phases import NoPhases, Phases, find_phases
from .science.results.regions import RegionMap, find_regions
from .science.results.transitions import Gap, Transition
from .science.signal.denoising import min_points
from .science.signal.observations import Observations
from .science.strategies.shared_pass import SharedPass
from .science.validation import checked_space, needs, require_loaded
from .states import Ending

if TYPE_CHECKING:
    from matplotlib.figure import Figure


Distance = DistanceName | Callable[..., Any]
BatchSize = Annotated[Whole, Field(ge=0, le=MAX_POINTS)]
Range = Sequence[float] | None


def _ids(suggestions: Iterable[Mapping[str, Any]]) -> list[Hashable]:
    try:
        return [suggestion["_id"] for suggestion in suggestions]
    except (KeyError, TypeError):
        raise UserError('expected a list of suggestions, each with its "_id"') from None


class Campaign:
    """Chooses where to measure, and gives the answers. It is an `Optimizer` of bluesky-adaptive."""

    title = abscissa_label = ""  # for pictures
    on_checkpoint: Callable[["Campaign"], object] | None = None

    @naming_unknown_options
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
        start: Mapping[str, Any] | None = None,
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
        require_loaded(config)
        self._space = space = checked_space(axes, config)
        self.axes, self.objectives, self.config = space.axes, config.objectives, config
        self.outcome_names, self.needs_pattern = needs(space, config)
        self._pending, self._observations = PendingPoints(space, config), Observations(space, config)
        self._outcomes = Outcomes(space, self._observations, self.objectives)
        self._planner = (TwoModePlanner if config.modes else Planner)(config, self._outcomes, self._pending)
        self._ids: list[Hashable | None] = []
        self._samples: dict[Any, Campaign] = {}
        if not self.objectives and (index := changer(self.axes)) is not None:
            own = config.model_copy(
                update={"mask": None, "candidates": None, "constraints": (), "start": None}
            )
            self._changer = self.axes[index]
            for label in self._changer.choices or ():
                self._samples[label] = Campaign.from_config([self.axes[1 - index]], own)
            if config.strategy in ("default", "no-gp") and not config.modes and space.pool is None:
                self._planner.strategies[None] = SharedPass(self._samples, index)

    def sample(self, label: Any) -> "Campaign":
        """With several samples: the campaign of one sample, with its own answers."""
        if not self._samples:
            raise UserError("sample() needs an axis of choices and one other axis, and no objectives")
        own = self._samples[self._changer.value(self._changer.number(label))]
        own.title, own.abscissa_label = str(label), self.abscissa_label
        return own

    def __len__(self) -> int:
        return len(self._observations)

    def suggest(self, num_points: int | None = None) -> list[Suggestion]:
        """Up to `num_points` new points, in the order to measure them. The list is empty at the end."""
        count = validated("the number of points", BatchSize, 1 if num_points is None else num_points)
        return [self._pending.issue(candidate) for candidate in self._planner.batch(count)]

    def register_suggestions(self, suggestions: Iterable[Mapping[str, Any]]) -> list[Suggestion]:
        """Make points that were chosen elsewhere pending. A given "_id" is kept, and later ids are larger."""
        pairs = [(self._pending.foreign(point), point) for point in suggestions]
        for _, point in pairs:
            self._pending.reserve(point.get("_id"))
        return [self._pending.issue(*pair) for pair in pairs]

    def ingest(self, points: Iterable[Mapping[str, Any]]) -> None:
        """Add measurements, whether they were suggested or not. If one is wrong, none is added."""
        points = list(points)
        if not all(
            isinstance(point, Mapping) and ("pattern" in point or self.objectives) for point in points
        ):
            raise UserError('ingest takes a list of mappings, each with its axes and a "pattern"')
        if not points:
            return
        space, unanswered = self._space, dict(self._pending.by_id)
        found = [self._pending.identify(point, unanswered) for point in points]
        keys, positions, branches, modes = zip(*found, strict=True)
        x, outcomes = space.to_unit(np.array(positions)), [self._outcomes.read(point) for point in points]
        asked = [space.to_unit(space.numbers(p["_requested"])) if "_requested" in p else None for p in points]
        exposures = list(map(self._pending.exposure, points, keys, x))
        # Without a pattern, the first outcome stands in for one.
        patterns = [point.get("pattern", own[:1]) for point, own in zip(points, outcomes, strict=True)]
        with blas().limit(limits=1):
            abscissae, errors = ([point.get(key) for point in points] for key in ("abscissa", "errors"))
            if "errors" in (*space.names, *self.outcome_names):
                errors = [None] * len(points)
            self._observations.add(np.array(positions), patterns, abscissae, errors, modes)
        self._outcomes.add(outcomes)
        self._observations.branches += map(self._pending.answer, keys, x, asked, branches, modes, exposures)
        for exposure, mode in zip(exposures, modes, strict=True):
            self._observations.trajectory.add(exposure, self._pending.cost.longer(self._pending.mode_s[mode]))
        self._ids += keys
        for point, position, mode in zip(points, positions, modes, strict=True) if self._samples else ():
            named = space.named(position)
            measured = {key: point[key] for key in ("pattern", "abscissa", "errors") if key in point}
            self._samples[named.pop(self._changer.name)].ingest([measured | named | {"_mode": mode}])

    def register_failures(self, suggestions: Iterable[Mapping[str, Any]], retry: bool = True) -> None:
        """These points gave no measurement. Each is tried three times, or only once without `retry`."""
        for key in _ids(suggestions):
            (self._pending.fail if retry else self._pending.give_up)(key)

    def release(self, suggestions: Iterable[Mapping[str, Any]]) -> None:
        """Forget these pending points. They do not count as failures."""
        for key in _ids(suggestions):
            self._pending.by_id.pop(key, None)

    def narrow(self, ranges: Mapping[str, Sequence[float]]) -> None:
        """Suggest points only within {axis: (low, high)}. `{}` undoes it. All measurements are kept."""
        self._space.narrow(ranges)

    @property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """The ranges that `narrow` has set, cut to the bounds of the axes."""
        return dict(self._space.ranges)

    def violation(self, position: Mapping[str, Any], passing: bool = False) -> str | None:
        """The bound, constraint or mask that a position breaks, or None. `passing` leaves out the mask."""
        return self._space.violation(position, passing)

    def extend(self, num: int | None = None, budget_s: float | None = None) -> None:
        """Set a new total of points or of seconds."""
        planner = self._planner
        num, budget_s = validated("num", Count | None, num), validated("budget_s", Positive | None, budget_s)
        planner.num, planner.budget_s = num or planner.num, budget_s or planner.budget_s

    def cost_s(self, position: Mapping[str, Any], mode: str | None = None) -> float:
        """The expected seconds of travel and dwell for a point, after the pending points."""
        pending = self._pending
        return pending.ahead([pending.foreign({"_mode": mode, **position})])[0] - pending.ahead([])[0]

    def reconcile(
        self, elapsed_s: float, position: Mapping[str, float] | None = None, dwell_s: float | None = None
    ) -> None:
        """Tell the campaign the real time used, the real position and the real seconds per point."""
        self._pending.spent_s = validated("elapsed_s", NotNegative, elapsed_s)
        self._pending.relocate(position or {})
        if dwell_s is not None:
            self._pending.cost.dwell_s = validated("dwell_s", NotNegative, dwell_s)

    def checkpoint(self) -> None:
        """Call `campaign.on_checkpoint(campaign)`. This is for bluesky-adaptive's `checkpoint_interval`."""
        if self.on_checkpoint is None:
            raise UserError("first set campaign.on_checkpoint to a function that saves the campaign")
        self.on_checkpoint(self)

    def should_stop(self) -> tuple[bool, str | None]:
        """(True, reason) if the campaign is over, and (False, None) if it is not."""
        ending = self.ending()
        return (True, ending[1]) if ending else (False, None)

    def ending(self) -> tuple[Ending, str] | None:
        """(kind, reason) at the end, else None. Kinds: "points", "budget", "precision" or "no position"."""
        return self._planner.ending()

    @property
    def spent_s(self) -> float:
        """The seconds of beam time used."""
        return self._pending.spent_s

    @property
    def num(self) -> int | None:
        """The number of measurements at which it ends, if it has one. `extend` changes it."""
        return None if math.isinf(self._planner.num) else int(self._planner.num)

    @property
    def num_pending(self) -> int:
        """The number of suggestions that are not measured yet."""
        return len(self._pending.by_id)

    @property
    def dwell_s(self) -> float:
        """The seconds of one point besides its travel, as last given to `reconcile` or as the option."""
        return self._pending.cost.dwell_s

    def time_left_s(self) -> float | None:
        """The seconds until `budget_s` or `num` is expected to end the campaign. None if that is unknown."""
        left = self._planner.budget_s - self.spent_s
        if len(self) > 1 and self.spent_s:
            left = min(left, (self._planner.num - len(self)) * self.spent_s / len(self))
        return None if math.isinf(left) else max(left, 0.0)

    @property
    def x(self) -> np.ndarray:
        """(n, d): the positions, in the order measured."""
        return self._observations.positions.copy()

    @property
    def y(self) -> np.ndarray:
        """(n, bins): the patterns of the first detector."""
        return np.require(self._observations.y, requirements="W")

    @property
    def abscissa(self) -> np.ndarray | None:
        """(bins,): the abscissa of the patterns, or None."""
        return self._observations.abscissa

    @property
    def branches(self) -> list[str | None]:
        """With approach="both": the branch of each measurement."""
        return list(self._observations.branches)

    @property
    def modes(self) -> list[str | None]:
        """With `modes`: the mode of each measurement."""
        return list(self._observations.modes)

    def values(self) -> np.ndarray:
        """The scientific value of each measurement, from 0 to 1."""
        return self._observations.values()

    def predict(self, positions: ArrayLike, name: str = VALUE) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the value, or of an outcome, at (k, d) positions."""
        validated("name", Literal[VALUE, *self._outcomes.names], name)
        points = self._space.to_unit(self._space.as_rows(positions))
        if name in self._outcomes.names and len(self):
            return tuple(self._outcomes.models().predict(points, name))
        with blas().limit(limits=1):
            return value_map(self._observations.x, self.values(), points)

    def outcomes(self) -> dict[str, np.ndarray]:
        """The readings of each outcome that an objective or a constraint names."""
        return self._outcomes.measured()

    def optimum(self) -> Optimum | None:
        """With objectives: the modelled mean and deviation of each measurement, and which are feasible."""
        if not self.objectives or not len(self):
            return None
        models, ctx = self._outcomes.models(), self._planner.context(None, [])
        name = getattr(self._planner.strategies[None], "acquisition", "ei")
        return Optimum.of(models, self.x, models.acquisition(name, ctx.pending[:0], ctx.turn))

    def get_best_points(self) -> list[tuple[Any, dict[str, Any], dict[str, float]]]:
        """[(id, position, outcomes)] of the best point, or of the Pareto set.

        Without objectives, the best point is the measurement with the highest scientific value.
        """
        if not len(self):
            return []
        if self.objectives:
            return Optimum.of(self._outcomes.models(), self.x, None).points(self._ids)
        values = self.values()
        best = int(values.argmax())
        key = best if self._ids[best] is None else self._ids[best]
        return [(key, self._space.named(self.x[best]), {"value": float(values[best])})]

    def to_xarray(self) -> Any:
        """The patterns, values and outcomes as a Dataset, with the axes as its coordinates."""
        import xarray  # a slow import

        def column(values: Any, **attributes: str) -> Any:
            return xarray.Variable("measurement", values, attributes)

        coordinates = {
            axis.name: column([axis.value(number) for number in numbers], units=axis.units)
            for axis, numbers in zip(self.axes, self.x.T, strict=True)
        }
        for name, labels in (("branch", self.branches), ("mode", self.modes)):
            if any(labels):
                coordinates[name] = column(labels)
        if self.abscissa is not None:
            coordinates["abscissa"] = ("abscissa", self.abscissa, {"long_name": self.abscissa_label})
        variables = {name: column(v) for name, v in ({"value": self.values()} | self.outcomes()).items()}
        pattern = xarray.Variable(("measurement", "abscissa"), self.y)
        about = {"title": self.title, "beam_time_s": self.spent_s}
        return xarray.Dataset({"pattern": pattern, **variables}, coordinates, about)

    def findings(self, title: str = "", abscissa_label: str = "", phases: bool = False) -> Findings:
        """All the answers at once. The campaign needs at least one measurement.

        On one axis, `lag` is the sample's `Lag` and `unplaced` is a list of `Unplaced`. `remembered` marks
        each pattern that shows an earlier state of the sample. `phases=True` adds the `Phases`.
        """
        maps = maps_sample(optimum := self.optimum())
        line, y = maps and len(self.axes) == 1, self._observations.y
        past = self._planner.history() if line else None
        path, mixed = self._observations.trajectory, None
        is_ramp = path.flying and not self.axes[0].is_time
        with suppress(NoPhases):
            mixed = self.phases() if phases and maps and not self._samples else None
        return Findings(
            title or self.title,
            abscissa_label or self.abscissa_label or ("bin" if self.abscissa is None else "abscissa"),
            tuple(self.axes),
            self.x,
            y,
            np.arange(y.shape[1], dtype=float) if self.abscissa is None else self.abscissa,
            self.values(),
            self.branches,
            self.transitions() if line or self._samples else [],
            self.hysteresis() if line else [],
            self._regions(mixed) if maps and not (line or self._samples) else None,
            self.spent_s,
            self.equal_sweep() if line else None,
            optimum,
            modes=self.modes,
            samples={
                k: self.sample(k).findings("", abscissa_label, phases)
                for k, own in self._samples.items()
                if len(own)
            },
            unplaced=self._planner.unplaced() if line else [],
            ramp_s=self._equal_ramp_s() if line else None,
            lag=past and past.lag,
            remembered=past.remembered.tolist() if past else [],
            sweeps=Sweeps(path.clock_s, path.rates * self.axes[0].span) if is_ramp else None,
            phases=mixed,
        )

    def plot(self, title: str = "", abscissa_label: str = "", figure: "Figure | None" = None) -> "Figure":
        """A matplotlib figure of the campaign. It opens in pyplot or a notebook, unless you give `figure`."""
        from .plotting.summary import show  # matplotlib is slow to load

        if not len(self):
            raise UserError("there is nothing to plot before the first measurement")
        return show(self.findings(title, abscissa_label), figure)

    def plot_phases(self) -> "Figure":
        """A matplotlib figure of the phases' fractions, strains and patterns."""
        from .plotting.phases import charts
        from .plotting.summary import show

        phases = self.phases()
        return show(found := replace(self.findings(), phases=phases), None, charts(found))

    def __repr__(self) -> str:
        planner, pending = self._planner, len(self._pending.by_id)
        aim = " and ".join(map(str, self.objectives)) or "explore"
        parts = [f"{aim} over {', '.join(map(str, self.axes))}"]
        parts += dict.fromkeys(rule.text for rule in [*self._space.constraints, *self._space.on_outcomes])
        parts.append(f"{len(self)}{f' of {planner.num}' if planner.num < math.inf else ''} measured")
        parts += [f"{pending} pending"] if pending else []
        parts += [f"{self.spent_s:.0f} s of beam time"] if self.spent_s else []
        return f"<Campaign: {'; '.join(parts)}>"

    def transitions(self) -> list[Transition]:
        """On one axis: each `Transition`, in ascending order. With approach="both", "up" comes first."""
        if self._samples:
            return [
                replace(t, sample=label) for label, own in self._samples.items() for t in own.transitions()
            ]
        if len(self.axes) > 1:
            raise UserError("transitions() needs a campaign of one axis; on more, use regions()")
        return self._planner.transitions()

    def hysteresis(self) -> list[Gap]:
        """A `Gap` for each transition that has one position on the way up and another on the way down."""
        return self._planner.hysteresis() if len(self.axes) == 1 else []

    def regions(self) -> RegionMap:
        """On two or more axes: a `RegionMap`, with the regions of the phase diagram and their boundaries."""
        if len(self.axes) == 1 or self._samples:
            raise UserError("regions() needs two or more axes of numbers; on one, use transitions()")
        return self._regions(None)

    def _regions(self, known: Phases | None) -> RegionMap:
        signal, fractions = self._observations.signal(None), None
        if signal.is_one_pattern and signal.z.shape[1] and len(self) >= min_points(len(self.axes)):
            fractions = (known or self.phases()).fractions
        return find_regions(signal, self._space, self._observations.x, fractions)

    def phases(self) -> Phases:
        """On any number of axes: the `Phases`, with their patterns, fractions and strains."""
        if not len(self):
            raise UserError("there are no phases before the first measurement")
        known = self.transitions() if len(self.axes) == 1 else []
        patterns, gaps = self._observations.usable(), self.hysteresis()
        with blas().limit(limits=1):
            return find_phases(self.axes, self.x, patterns, self.abscissa_label, known, gaps)

    def equal_sweep(self) -> tuple[int, float] | None:
        """(points, seconds) of an even sweep whose step is the median spacing across the transitions."""
        if len(self.axes) > 1 or not (found := self.transitions()):
            return None
        steps = []
        for transition in found:
            own = transition.branch if transition.branch in self._pending.branches else None
            x = np.unique(self.x[self._observations.rows(own), 0])
            after = int(np.clip(np.searchsorted(x, transition.position), 1, len(x) - 1))
            steps.append(x[after] - x[after - 1])
        cost, branches = self._pending.cost.longer(min(self._pending.mode_s.values())), self._pending.branches
        count = round(cost.open_share * self.axes[0].span / np.median(steps)) + 1
        return count * len(branches), sum(cost.sweep_s(count, branch) for branch in branches)

    def _equal_ramp_s(self) -> float | None:
        """At its rate, the lag stays within the usual interval, and a frame within the usual transition."""
        found, axis, past = self.transitions(), self.axes[0], self._planner.history()
        if not (found and past and axis.speed) or axis.is_time or axis.approach == "both" or any(self.modes):
            return None
        lag_s = past.lag.seconds if past.lag else float(self._observations.trajectory.lag_s())
        cost = self._pending.cost
        slowness = [max(lag_s / t.uncertainty, cost.dwell_s / (t.width + 2 * t.uncertainty)) for t in found]
        return cost.open_share * max(cost.ramp_s(1), axis.span * float(np.median(slowness)))


Campaign.__doc__ = f"{Campaign.__doc__}\n{as_docstring({'Options': options_of(CampaignConfig)})}"
plot = Campaign.plot
