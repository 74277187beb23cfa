"""A campaign's answers, worked out once for the exports, the picture and the summary."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from ...config.axis import Axis
from ...config.objectives import VALUE
from ..series.changes import Change, How
from ..space.search_space import JITTER
from .branches import BRANCH, Lag
from .optimum import Optimum
from .phases import Phases
from .regions import RegionMap
from .transitions import MIN_POINTS, Gap, Kind, Transition, Unplaced

WIDEST_GAP = 0.25  # of the range
UNMEASURED = 20  # a lag whose interval spans such a factor is little more than its prior
MAX_LISTED = 12  # of a Pareto set
MAX_PEAKS = 2  # named for a transition
VERBS = {
    How.APPEARS: "grows above it",
    How.VANISHES: "grows below it",
    How.SPLITS: "splits above it",
    How.MERGES: "splits below it",
    How.SHIFTS: "shifts",
}


@dataclass(frozen=True)
class Sweeps:
    """On the fly, for each measurement."""

    clock_s: np.ndarray  # when its exposure ended, from the start of the first
    rates: np.ndarray  # of the readback during its exposure, in units per second


@dataclass(frozen=True)
class Findings:
    title: str
    abscissa_label: str
    axes: tuple[Axis, ...]
    x: np.ndarray
    y: np.ndarray
    abscissa: np.ndarray
    values: np.ndarray
    branches: list[str | None]
    transitions: list[Transition]
    gaps: list[Gap]
    regions: RegionMap | None
    beam_s: float
    sweep: tuple[int, float] | None
    optimum: Optimum | None = None
    next: np.ndarray | None = None  # (k, d): where an analysis suggests to measure
    notes: Sequence[str] = ()
    modes: Sequence[str | None] = ()  # of each measurement
    earlier: Sequence[bool] = ()  # whether each came with the prior
    unplaced: Sequence[Unplaced] = ()
    ramp_s: float | None = None  # of an even ramp that would place the transitions as well
    lag: Lag | None = None  # of the sample, on the fly
    remembered: Sequence[bool] = ()  # whether each measurement shows where the sample had been
    samples: Mapping[Any, "Findings"] = field(default_factory=dict)  # of each choice that was measured
    sweeps: Sweeps | None = None
    phases: Phases | None = None  # only on request, since they take long
    reasons: Sequence[str] = ()  # for each of `next`
    units: Mapping[str, str] = field(default_factory=dict)  # of the readings that state theirs

    @property
    def is_line(self) -> bool:
        """Whether transitions were looked for."""
        return len(self.axes) == 1 and maps_sample(self.optimum)

    @property
    def too_few(self) -> bool:
        """On one axis: whether finding no transition says nothing about the sample."""
        return not self.transitions and max(Counter(self.branches).values()) < MIN_POINTS

    def unseen(self) -> list[tuple[float, float]]:
        """On one axis: the wide stretches without a measurement."""
        axis = self.axes[0]
        stops = pairwise([axis.low, *sorted(self.x[:, 0].tolist()), axis.high])
        return [(low, high) for low, high in stops if high - low > WIDEST_GAP * axis.span]

    def directions(self) -> Sequence[str | None]:
        """The way that each measurement was reached, if one axis went both ways and that may matter."""
        axis = self.axes[0]
        if any(self.branches) or len(self.axes) > 1 or axis.approach or axis.one_way:
            return self.branches
        if not (axis.is_slow or self.sweeps or any(t.branch for t in self.transitions)):
            return self.branches
        steps = np.diff(self.x[:, 0], prepend=self.x[0, 0])
        if self.sweeps:
            steps = np.where(self.sweeps.rates, self.sweeps.rates, steps)
        if (
            steps.min() >= 0
            or np.max(np.maximum.accumulate(self.x[:, 0]) - self.x[:, 0]) < JITTER * axis.span
        ):
            return self.branches
        moves = np.flatnonzero(steps)  # a point at rest keeps the direction of the move before it
        last = moves[(np.searchsorted(moves, np.arange(len(steps)), "right") - 1).clip(0)]
        return [BRANCH[int(sign)] for sign in np.sign(steps[last])]

    def lines(self) -> list[str]:
        """The answer in words, ending with the beam time."""
        lines = self._best(self.optimum) if self.optimum and len(self.optimum.rows) else []
        if self.regions is not None:
            sizes = sorted(Counter(self.regions.labels.tolist()).values(), reverse=True)
            lines.append(f"{count(len(sizes), 'region')}, of {', '.join(map(str, sizes))} points.")
            if any(len(held) > 1 for held in self.regions.phases):
                lines.append(f"They hold {', '.join(map(self.regions.name, range(len(sizes))))}.")
        for label, own in self.samples.items():
            first, *rest = replace(own, beam_s=0).lines()
            lines += [f"{label}: {first}", *rest]
        lines += [*(self._transitions() if self.is_line else []), *self.remarks()]
        if self.beam_s:
            new = count(len(self.x) - sum(self.earlier), "new point" if any(self.earlier) else "point")
            lines.append(f"Beam time: {duration(self.beam_s)} for {new}.")
        if plan := self.plain_plan():
            lines.append(f"Without the agent, {plan}.")
        return lines

    def plain_plan(self) -> str | None:
        """The quicker of the two plans that need no agent."""
        if not (self.beam_s and self.sweep) or any(self.earlier):
            return None
        points, seconds = self.sweep
        if self.ramp_s and self.ramp_s < seconds:
            return f"an even ramp that is as precise takes at least {duration(self.ramp_s)}"
        return f"an equally fine sweep takes {duration(seconds)} for {count(points, 'point')}"

    def _best(self, best: Optimum) -> list[str]:
        aim, total = " and ".join(map(str, best.objectives)), len(best.rows)
        what = f"A Pareto set of {count(total, 'point')}" if best.is_pareto else "The best point"
        lines = [f"{what} to {aim}, by the model (95% intervals):"]
        for row, position in list(zip(best.rows, best.positions, strict=True))[:MAX_LISTED]:
            outcomes = (f"{n} {plus_minus(best.mean[n][row], 1.96 * best.sd[n][row])}" for n in best.mean)
            lines.append(f"  {place(self.axes, position)}: {', '.join(outcomes)}")
        return lines + [f"  and {total - MAX_LISTED} more"] * (total > MAX_LISTED)

    def _transitions(self) -> list[str]:
        axis, lines = self.axes[0], []
        if self.transitions:
            lines.append(f"{count(len(self.transitions), 'transition')} in {axis.name} (95% intervals):")
            for t in self.transitions:
                way = f" on the way {t.branch}" if t.branch else ""
                lines.append(f"  {plus_minus(t.position, t.uncertainty, axis.units)}{way}: {self._story(t)}")
        for gap in self.gaps:
            width = plus_minus(gap.gap, gap.uncertainty, axis.units)
            lines.append(f"  hysteresis near {(gap.up + gap.down) / 2:.4g}: {width}")
        return lines

    def remarks(self) -> list[str]:
        """What a reader must know besides the positions: what was not found, and what was allowed for."""
        unmet = (
            ["No measurement meets the constraints yet."]
            if self.optimum and not len(self.optimum.rows)
            else []
        )
        return [*unmet, *(self._on_the_axis() if self.is_line else []), *self.notes]

    def _on_the_axis(self) -> list[str]:
        axis, lines = self.axes[0], []
        if self.too_few:
            each = " each way" if any(self.branches) else ""
            lines.append(f"Too few points to look for transitions: that takes {MIN_POINTS}{each}.")
        elif not self.transitions and not self.unplaced:
            lines.append(f"No transition found{' where it measured' if self.unseen() else ''}.")
        if (lag := self.lag) and self.transitions:
            how = f"about {lag.seconds:.2g} s ({lag.low:.2g} to {lag.high:.2g})"
            if lag.high > UNMEASURED * lag.low:
                how = f"a time that the data hardly show, taken to be {how}"
            lines.append(f"The sample lags its readback by {how}. Positions and intervals allow for that.")
        for u in self.unplaced:
            where = f"from {u.start:.4g} to {u.finish:.4g} {axis.units}".strip()
            way = f" on the way {u.branch}" if u.branch else ""
            lines.append(f"The patterns change much {where}{way}, but no transition can be placed there.")
        if np.ptp(self.x) and (unseen := self.unseen()):
            stretches = " or ".join(f"from {low:.4g} to {high:.4g}" for low, high in unseen)
            lines.append(f"Nothing was measured {stretches} {axis.units}".strip() + ".")
        return lines

    def _story(self, t: Transition) -> str:
        """Its kind, its range if it has one, and the clearest of its changes."""
        story = {Kind.STEP: "a step", Kind.CONTINUOUS: "continuous", Kind.KINK: "a kink"}[t.kind]
        if t.start is not None and t.finish is not None and t.width > 2 * t.uncertainty:
            story += f" from {t.start:.4g} to {t.finish:.4g}"
        if t.reversible is False:
            story += ", which did not reverse"
        return "; ".join([story, *(self.peak(change) for change in t.changes[:MAX_PEAKS])])

    def peak(self, change: Change) -> str:
        name = self.abscissa_label.partition(" (")[0]
        at = {"abscissa": "", "bin": "bin "}.get(name, f"{name} = ")
        return f"the peak at {at}{change.position:.4g} {VERBS[change.how]}"


def maps_sample(optimum: Optimum | None) -> bool:
    """Points chosen only to optimise make a poor map."""
    return optimum is None or any(objective.name == VALUE for objective in optimum.objectives)


def place(axes: Sequence[Axis], position: Mapping[str, Any], digits: int = 4) -> str:
    form = f".{digits}g"
    return ", ".join(
        f"{a.name} {position[a.name]:{'' if a.choices or a.integer else form}} {a.units}".strip()
        for a in axes
    )


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def plus_minus(value: float, error: float, units: str = "") -> str:
    """The error has one significant digit, or two below 3, and is rounded up."""
    if not 0 < error < math.inf:
        return f"{value:g} ± {error:g} {units}".strip()
    digits = max(0, -math.floor(math.log10(error / 3)))
    return f"{value:.{digits}f} ± {math.ceil(error * 10**digits) / 10**digits:.{digits}f} {units}".strip()


def per_minute(rate: float, units: str) -> str:
    """Of a rate per second."""
    return f"{float(f'{60 * rate:.3g}'):+g} {units or 'units'}/min"


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.{1 if seconds < 10 else 0}f} s"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes:02} min" if hours else f"{minutes} min"
