"""The campaigns of one folder. Each learns from every measurement, and knows of every pending point."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..beamline.proposal import OWN, Proposal
from ..campaign import Campaign
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings


def standing(journal: Journal, name: str, given: Any) -> Any:
    """What a person made of a setting, unless the setting itself has changed since."""
    then, value = journal.get(f"ordered_{name}", (given, given))
    return value if then == given else given


class CampaignGroup:
    """Built from the journal. `functions` are the options that a folder can store by name only."""

    def __init__(self, settings: Settings, journal: Journal, **functions: Any) -> None:
        self.num = standing(journal, "num", settings.options.get("num"))
        self.budget_s = standing(journal, "budget_s", settings.options.get("budget_s"))
        self.asked = 0  # measurements that answer a suggestion; only they count towards `num`
        shared = {"num": self.num, "budget_s": self.budget_s}
        options = {OWN: {}, **settings.companions}
        self.campaigns = {
            name: settings.campaign(**functions | own | shared) for name, own in options.items()
        }
        self.main: Campaign = self.campaigns[OWN]
        self.main.title, self.main.abscissa_label = (
            journal.get("title", ""),
            journal.get("abscissa_label", ""),
        )
        self.used = journal.measurements()
        self.ingest(self.used)
        last = self.used[-1].requested if self.used else None
        self.reconcile(journal.get("beam_s", 0.0), last, journal.get("dwell_s"))
        self.narrow(journal.get("ranges", {}))

    def ingest(self, measurements: Sequence[Measurement]) -> None:
        for campaign in self.campaigns.values():
            campaign.ingest([measurement.as_point() for measurement in measurements])
        self.asked += sum(measurement.id is not None for measurement in measurements)
        self.extend(self.num, self.budget_s)

    def extend(self, num: int | None, budget_s: float | None) -> None:
        for campaign in self.campaigns.values():
            campaign.extend(num and num + len(campaign) - self.asked, budget_s)
        self.num, self.budget_s = num, budget_s

    def narrow(self, ranges: Mapping[str, tuple[float, float]]) -> None:
        for campaign in self.campaigns.values():
            campaign.narrow(ranges)
        self.ranges = self.main.ranges

    def reconcile(
        self, beam_s: float, position: Mapping[str, Any] | None = None, dwell_s: float | None = None
    ) -> None:
        for campaign in self.campaigns.values():
            campaign.reconcile(beam_s, position, dwell_s)

    def why_over(self) -> str:
        if self.num and self.asked >= self.num:
            return f"all {self.asked} points are measured"
        return self.main.should_stop()[1] or "no new position is left to measure"

    def ask(self, name: str, id: int) -> Proposal | None:
        """That campaign's next point. It is pending only once it is `expect`ed."""
        campaign = self.campaigns[name]
        for point in campaign.suggest(1):
            campaign.release([point])
            position = {axis.name: point[axis.name] for axis in campaign.axes}
            repeat = bool(campaign.objectives)  # a noisy optimum is worth measuring again
            return Proposal(
                id, position, point.reason, (), point.branch, name, repeat=repeat, mode=point.mode
            )
        return None

    def expect(self, proposal: Proposal) -> Proposal:
        """Returns it with the run-up that its axes need."""
        point = {**proposal.position, "_id": proposal.id, "_branch": proposal.branch, "_mode": proposal.mode}
        [issued], *_ = [campaign.register_suggestions([point]) for campaign in self.campaigns.values()]
        return replace(proposal, via=tuple(issued.via), branch=issued.branch)

    def release(self, proposal: Proposal) -> None:
        for campaign in self.campaigns.values():
            campaign.release([{"_id": proposal.id}])

    def blame(self, proposal: Proposal, retry: bool) -> None:
        """Its campaign offers this expected point again, or avoids it from now on."""
        if proposal.author in self.campaigns:
            self.campaigns[proposal.author].register_failures([{"_id": proposal.id}], retry=retry)
        self.release(proposal)
