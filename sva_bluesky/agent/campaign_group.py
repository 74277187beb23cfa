"""The campaigns of one folder. Each learns from every measurement, and knows of every pending point."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from ..beamline.proposal import OWN, Proposal
from ..errors import UserError
from ..states import Ending
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings


class CampaignGroup:
    """Built from the journal. `functions` are the options that a folder can store by name only."""

    def __init__(
        self,
        settings: Settings,
        journal: Journal,
        measurements: Sequence[Measurement] | None = None,
        **functions: Any,
    ) -> None:
        totals = {name: journal.standing(name, settings.options.get(name)) for name in ("num", "budget_s")}
        self.num, self.budget_s = totals.values()
        self._answered: set[tuple[Any, ...]] = set()
        options = {OWN: {}, **settings.companions}
        self.campaigns = {
            name: settings.campaign(**{**functions, **own, **totals}) for name, own in options.items()
        }
        self.main = main = self.campaigns[OWN]
        main.title, main.abscissa_label = journal.get("title", ""), journal.get("abscissa_label", "")
        self.dwell_s: float = main.config.dwell_s
        self.ingest(used := journal.measurements() if measurements is None else measurements)
        # Earlier data say nothing of where the axes are.
        first = {axis.name: axis.value(axis.start) for axis in main.axes}
        position = used[-1].requested if used and used[-1].event else first
        position = position | {name: ends[1] for m in used[-1:] for name, ends in (m.sweep or {}).items()}
        self.reconcile(journal.get("beam_s", 0.0), position, journal.get("dwell_s"))
        self.reach: dict[str, Sequence[float]] = journal.get("reach", {})  # of the axes that a sensor reads
        self.narrow(journal.get("ranges", {}))

    @property
    def asked(self) -> int:
        """The suggestions that were measured, with however many exposures. Only they count towards `num`."""
        return len(self._answered)

    def ingest(self, measurements: Sequence[Measurement]) -> None:
        for campaign in self.campaigns.values():
            campaign.ingest([measurement.as_point() for measurement in measurements])
        self._answered.update((m.id, *m.requested.values()) for m in measurements if m.id is not None)
        self.extend(self.num, self.budget_s)

    def extend(self, num: int | None, budget_s: float | None) -> None:
        for campaign in self.campaigns.values():
            campaign.extend(num and num + len(campaign) - self.asked, budget_s)
        self.num, self.budget_s = num, budget_s

    def narrow(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        for campaign in self.campaigns.values():
            campaign.narrow(ranges)
        self.ranges = self.main.ranges
        within = {n: np.clip(self.ranges.get(n, (a, b)), a, b).tolist() for n, (a, b) in self.reach.items()}
        for campaign in self.campaigns.values() if within else ():
            with suppress(UserError):  # no candidate lies there
                campaign.narrow(self.ranges | within)

    def limit(self, name: str, reach: Sequence[float]) -> None:
        """Ask for no point that the sample cannot be brought to. A person's `ranges` stay as they are."""
        self.reach[name] = reach
        self.narrow(self.ranges)

    def reconcile(
        self, beam_s: float, position: Mapping[str, Any] | None = None, dwell_s: float | None = None
    ) -> None:
        for campaign in self.campaigns.values():
            campaign.reconcile(beam_s, position, dwell_s)
        self.dwell_s = dwell_s or self.dwell_s

    def is_over(self) -> bool:
        return all(campaign.ending() for campaign in self.campaigns.values())

    def has_more_outside(self) -> bool:
        """Whether there would be more to measure, if a person had not narrowed the range."""
        if not (ranges := self.ranges):
            return False
        self.narrow({})
        over = self.is_over()
        self.narrow(ranges)
        return not over

    def ending(self) -> tuple[Ending, str]:
        if self.num and self.asked >= self.num:
            return Ending.POINTS, f"all {self.asked} points are measured"
        return self.main.ending() or (Ending.NO_POSITION, "no new position is left to measure")

    def ask(self, name: str, id: int, count: int = 1) -> list[Proposal]:
        """That campaign's next points. One is pending only once it is `expect`ed."""
        campaign = self.campaigns[name]
        campaign.release(points := campaign.suggest(count))
        positions = [{axis.name: point[axis.name] for axis in campaign.axes} for point in points]
        return [
            Proposal(id, at, p.reason, (), p.branch, name, mode=p.mode, sweep=p.sweep)
            for at, p in zip(positions, points, strict=True)
        ]

    def expect(self, proposal: Proposal) -> Proposal:
        """Returns it with the run-up that its axes need, and with the quick mode if it names none."""
        point = proposal.as_point()
        [issued], *_ = [campaign.register_suggestions([point]) for campaign in self.campaigns.values()]
        return replace(proposal, via=tuple(issued.via), branch=issued.branch, mode=issued.mode)

    def release(self, proposal: Proposal) -> None:
        for campaign in self.campaigns.values():
            campaign.release([{"_id": proposal.id}])

    def avoid(self, proposal: Proposal) -> None:
        self.expect(proposal)
        for campaign in self.campaigns.values():
            campaign.register_failures([{"_id": proposal.id}], retry=False)
