"""Several samples on one heater: each has a campaign of its own, and the heater serves them in one pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..space.search_space import JITTER
from .context import Candidate, StrategyContext

EARLY = 0.4  # of a sample's step: it is measured so much sooner, if the heater has stopped there anyway


class SharedPass:
    """The request that lies furthest back is served first, so the heater never runs ahead of a sample."""

    def __init__(self, campaigns: Mapping[Any, Any], changer: int) -> None:
        self._campaigns, self._changer, self._heater = list(campaigns.values()), changer, 1 - changer
        self._requests: dict[int, tuple[tuple[Any, ...], tuple[float, str] | None]] = {}

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        cloud, heater, here = ctx.space.cloud, self._heater, ctx.state.at[self._heater]
        numbers, began = np.unique(self._numbers(cloud)), np.r_[ctx.covered[:, heater], here][0]
        way, options = ctx.cost.one_way[heater] or (1 if began <= 0.5 else -1), []
        ends = np.array([np.max(way * cloud[self._numbers(cloud) == number, heater]) for number in numbers])
        rest = np.maximum(ends - way * here, 0) + JITTER * (ends > way * here - JITTER)
        shares = rest / rest.sum() if rest.any() else np.full(len(rest), 1 / len(rest))
        for number, share in zip(numbers.tolist(), shares, strict=True):
            if not (request := share and self._request(ctx, number, 1 / share)):
                continue
            at, reason = request
            own = ctx.covered[self._numbers(ctx.covered) == number, heater]
            if len(own) and 0 < way * (at - here) <= EARLY * way * (at - own[-1]):
                at = here
            point = np.insert([at], self._changer, number / (len(self._campaigns) - 1))
            if candidate := ctx.first(point[None], reason):
                ahead = round(way * (at - here), 9)
                options.append(((ahead > 0, abs(ahead), ctx.seconds(point[None])[0]), candidate))
        return min(options, key=lambda option: option[0])[1] if options else None

    def _numbers(self, points: np.ndarray) -> np.ndarray:
        return np.rint(points[:, self._changer] * (len(self._campaigns) - 1)).astype(int)

    def _request(self, ctx: StrategyContext, number: int, samples: float) -> tuple[float, str] | None:
        """Where one sample's campaign would measure next, with one in so many `samples` of what is left."""
        campaign, heater, cloud = self._campaigns[number], self._heater, ctx.space.cloud
        [axis] = campaign.axes
        pending = axis.low + axis.span * ctx.pending[self._numbers(ctx.pending) == number, heater]
        own = axis.low + axis.span * cloud[self._numbers(cloud) == number, heater]
        state = len(campaign), tuple(pending), own.min(), own.max(), ctx.cost.dwell_s // 1
        if (known := self._requests.get(number)) and known[0] == state and known[1]:
            return known[1]
        here, ends = axis.low + axis.span * ctx.state.at[heater], (own.min(), own.max())
        if ctx.space.partial:
            campaign.narrow({axis.name: ends})
        began = np.r_[campaign.x[:, 0], here][0]
        ramp_s = min(axis.travel_s(here, max(ends, key=lambda end: abs(end - began))), ctx.seconds_left)
        # Its campaign counts the ramp and the settling in full, though all samples share them.
        each_s = ctx.cost.dwell_s + ctx.cost.settle_s[self._changer] + ctx.cost.up_s[self._changer] / 2
        shared = (each_s + axis.settle_s + 1e-9) / (samples * (each_s + 1e-9) + axis.settle_s * samples**0.5)
        budget_s, left = ramp_s + shared * (ctx.seconds_left - ramp_s), ctx.points_left / samples
        campaign.reconcile(0, None if len(campaign) else {axis.name: here}, float(each_s))
        campaign.extend(
            len(campaign) + len(pending) + max(int(left), 1) if np.isfinite(left) else None,
            max(float(budget_s), 1e-9) if np.isfinite(budget_s) else None,
        )
        held = campaign.register_suggestions({axis.name: axis.value(at)} for at in pending)
        campaign.release([*held, *(asked := campaign.suggest(1))])
        request = next((((p[axis.name] - axis.low) / axis.span, p.reason) for p in asked), None)
        self._requests[number] = state, request
        return request
