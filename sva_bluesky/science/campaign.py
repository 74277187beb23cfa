"""A campaign: `Asker`'s asking and telling, and the answers that follow from it."""

import math
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .asker import Asker
from .axes import check_choice
from .dataset import dataset
from .objectives import VALUE
from .optimum import Optimum
from .planner import blas
from .record import MAX_POINTS
from .regions import RegionMap, find_regions
from .transitions import Gap, Transition, in_units, pair_branches
from .valuemap import value_map


class Campaign(Asker):
    """Chooses where to measure. It follows bluesky-adaptive's `Optimizer` protocol; see docs/campaign.md."""

    title = abscissa_label = ""  # for pictures
    on_checkpoint: Callable[["Campaign"], object] | None = None

    def checkpoint(self) -> None:
        """For bluesky-adaptive's `checkpoint_interval`. A campaign writes no files, so the user says how."""
        if self.on_checkpoint is None:
            raise ValueError("first set campaign.on_checkpoint to a function that saves the campaign")
        self.on_checkpoint(self)

    def should_stop(self) -> tuple[bool, str | None]:
        planner, axis = self._planner, self.axes[0]
        if planner.precision and not planner.unfinished():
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
        situations = [now for branch in planner.strategies for now in planner.situations(branch, [])]
        cloud = self._space.cloud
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

    @property
    def modes(self) -> list[str | None]:
        return list(self._record.modes)

    def predict(self, positions: ArrayLike, name: str = VALUE) -> tuple[np.ndarray, np.ndarray]:
        """The mean and standard deviation of the value, or of an outcome, at (k, d) positions."""
        check_choice("name", name, tuple(dict.fromkeys([VALUE, *self._outcomes.names])))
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

    def plot(self, **options: Any) -> Any:
        """The campaign's charts, as a matplotlib Figure."""
        return import_module("sva_bluesky").plot(self, **options)  # drawing belongs to a higher room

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
            raise ValueError("transitions() needs a campaign of one axis; on more, use regions()")
        planner = self._planner
        return [t for b in planner.strategies for t in in_units(planner.transitions(b), self.axes[0], b)]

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
        share = float(np.ptp(self._space.limits)) / self.axes[0].span  # that the constraints leave
        count, travel = round(share * self.axes[0].span / np.median(steps)) + 1, self._ledger.travel
        travel = travel.longer(min(self._ledger.mode_s.values()))
        ramps = [travel.down_s[0] if b == "down" else travel.up_s[0] for b in self._planner.strategies]
        return count * len(ramps), float(
            sum(share * ramp + count * (travel.dwell_s + travel.settle_s[0]) for ramp in ramps)
        )
