"""How far the pass has come, and how it shares out its frames. It is worked out afresh for each point.

Positions `u` are on the unit axis, with the sign that makes the pass ascend. Costs are counted in frames.
"""

from functools import cached_property

import numpy as np

from ....config.travel import TRAILING_S
from ...history.scores import new_ground
from ...history.steep import Profile, Stretch
from ..context import Candidate, StrategyContext

NEARER_TOP = 2 / 3  # of the range: a pass from the top heats first, and cannot refine what that changes
AT_START = 0.05  # of the range: a measurement so near to its first end has begun the pass
EXPECTED = 3  # transitions in the range, before any is seen
ENDLESS = 48  # frames for the pass, when the campaign has no set end
FEWEST = 13  # frames for the range, as in the first sweep of a quick axis
CRUISE = (0.3, 0.7)  # the least and the most of all frames that go to where nothing happens


def way_of(ctx: StrategyContext) -> int:
    """+1 if the pass goes up, and -1 if it goes down."""
    began, ([low], [high]) = np.r_[ctx.covered[:, 0], ctx.state.at][0], ctx.space.box
    return int(ctx.cost.one_way[0]) or (1 if began < low + NEARER_TOP * (high - low) else -1)


class Progress:
    def __init__(self, ctx: StrategyContext) -> None:
        cost, trajectory, scores = ctx.cost, ctx.observations.trajectory, ctx.observations.scores()
        self.ctx, self.way, self.flying = ctx, (way := way_of(ctx)), ctx.space.axes[0].fly
        self.start, self.end = sorted(way * (ctx.space.box if self.flying else ctx.space.cloud)[[0, -1], 0])
        self.here, self.heading = way * ctx.state.at[0], way * ctx.state.heading[0]
        self.frame_s = cost.dwell_s if self.flying else ctx.each_s
        self._trip_s = cost.ramp_s(way), cost.ramp_s(-way)
        # The most that one exposure can cover, forth and back.
        self.longest, self.longest_back = (self.frame_s / s if self.flying else np.inf for s in self._trip_s)

        self.z, self.ends = scores.z, way * trajectory.ends
        self.u = way * (trajectory.sample(float(trajectory.lag_s())) if self.flying else ctx.measured[:, 0])
        moves = np.diff(self.ends).ravel() if self.flying else np.diff(self.u, prepend=self.u[:1])
        self.falling = moves < -ctx.fineness[0] / 2

        seen = np.r_[self.ends.min(1), way * ctx.pending[:, 0]]
        if cost.one_way[0]:
            self.start = max(self.start, seen.min(initial=self.here))
        own = np.logical_or.accumulate(seen <= self.start + AT_START * (self.end - self.start))
        self.begun = bool(own.any())
        # Of the rows that break new ground, and so show a sample without a past.
        self.rows = np.flatnonzero(new_ground(np.where(own[: len(self.u)], self.u, -np.inf)) & ~self.falling)
        self.profile = Profile(self.u[self.rows], self.z[self.rows], scores.noise)
        reached = np.r_[self.ends.max(1), way * ctx.pending[:, 0]][own].max(initial=self.start)
        # A pending sweep ends beyond its middle, and a one-way axis may have gone on unmeasured.
        trailing = self.longest * max(1, TRAILING_S / cost.dwell_s) if self.flying else 0
        if cost.one_way[0] or (self.flying and self.begun and self.here < reached + trailing):
            reached = max(reached, self.here)
        self.frontier = reached
        self.rest = (self.end - reached) * (self.end - reached > ctx.fineness[0] / 2)

    @cached_property
    def _frames_left(self) -> float:
        """If the pass goes straight on."""
        ctx = self.ctx
        trip_s = ctx.cost.ramp_s(self.way * (self.frontier - self.here)) * (self.rest > 0)
        trip_s += self.rest * self._trip_s[0] * (not self.flying)
        return max(min(ctx.points_left, (ctx.seconds_left - trip_s) / self.frame_s), 0)

    @property
    def frames(self) -> float:
        """How many it plans with. A precision may end the campaign long before its limits."""
        if np.isfinite(self._frames_left) and not self.ctx.precision:
            return self._frames_left
        whole = max(ENDLESS, 2 * (self.end - self.start) / self.longest)
        return min(max(whole - self.ctx.turn, whole / 2 * self.rest + ENDLESS / 4), self._frames_left)

    @property
    def unfinished(self) -> bool:
        return bool(self.rest or not self.begun)

    @property
    def endless(self) -> bool:
        return self.frames < self._frames_left

    @property
    def short_of_time(self) -> bool:
        """Whether the time will run out before the points."""
        return not self.endless and self.frames < self.ctx.points_left

    def detour(self, length: float) -> float:
        """The frames that it costs to go back so far, and forth again."""
        return max(length, 0) * sum(self._trip_s) / self.frame_s * (self.flying or self.short_of_time)

    @cached_property
    def cruise(self) -> float:
        """The step where nothing happens. The more frames there are, the more of them go to transitions."""
        total = self.ctx.turn + self.frames
        # Going back over a long step is dear, so the slower the axis, the shorter its steps.
        trip = total if self.flying else min(self.detour(1), total)
        count = np.clip(2 * np.sqrt(total) + 1.2 * np.sqrt(trip), *np.multiply(CRUISE, total))
        step = (self.end - self.start) / max(max(count, min(total, FEWEST)) - (not self.flying), 1)
        # With too few points for the whole range, there are gaps between the sweeps.
        return min(step, self.longest) if self.short_of_time or total * self.longest > 1 else step

    @property
    def spare(self) -> float:
        """The frames that the rest of the pass does not need."""
        return self.frames - (self.rest and self.rest / self.cruise)

    @property
    def expected(self) -> float:
        """The transitions that may lie in the rest of the range."""
        share = self.rest and self.rest / (self.end - self.start)
        return (EXPECTED + len(self.profile.stretches)) / (2 - share) * share

    def allowance(self, stretch: Stretch) -> float:
        """The frames that are left of a transition's equal share."""
        row, clock_s = self.rows[stretch.first], self.ctx.observations.trajectory.clock_s
        used = self.ctx.turn - row - 1
        if self.short_of_time and not self.flying:
            used = (clock_s[-1] - clock_s[row] - (self.here - self.u[row]) * self._trip_s[0]) / self.frame_s
        used -= (self.frontier - self.u[row]) / self.cruise
        return (self.spare + used) / (1 + self.expected) - used

    def is_past(self, stretch: Stretch) -> bool:
        turned = self.heading < 0 or self.falling[self.rows[stretch.middle] :].any()
        return bool(stretch.over or turned or not self.rest)

    def step(self, start: float, length: float, reason: str) -> Candidate | None:
        """An exposure over this step, or at the allowed point that is nearest to its end."""
        ctx, way, target = self.ctx, self.way, min(start + length, self.end)
        if self.flying:
            first = np.clip(start, target - self.longest, target + self.longest_back)
            return ctx.sweep(way * first, way * target, reason)
        options = np.r_[target, way * ctx.space.cloud[:, 0]]
        options = options[(options - start) * np.sign(length) >= 0]
        return ctx.first(way * options[np.abs(options - target).argsort(kind="stable")[:32], None], reason)
