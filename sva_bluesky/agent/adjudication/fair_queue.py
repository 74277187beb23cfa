"""Whose suggestion runs next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from ...beamline.proposal import Proposal
from ...states import QueueMode

MAX_WAITING = 1000  # for each author
MAX_AUTHORS = 30


@dataclass
class FairQueue:
    """The highest priority goes first. Authors of equal priority get equal beam time."""

    mode: QueueMode = QueueMode.AUTO
    waiting: dict[int, Proposal] = field(default_factory=dict)  # oldest first
    unpaused: QueueMode = QueueMode.AUTO  # the mode now, or once a pause is over
    # Start-time fair queueing: an author earns nothing while it has nothing to suggest.
    _served_until: dict[str, float] = field(default_factory=dict)
    _clock: float = 0.0

    def of(self, author: str) -> list[Proposal]:
        return [proposal for proposal in self.waiting.values() if proposal.author == author]

    def crowded(self, author: str) -> str | None:
        """Why this author may not add another."""
        if len(self.of(author)) >= MAX_WAITING:
            return f"{author} already has {MAX_WAITING} suggestions waiting"
        if len({author, *(proposal.author for proposal in self.waiting.values())}) > MAX_AUTHORS:
            return f"{MAX_AUTHORS} authors already have suggestions waiting"
        return None

    def expired(self, time: float) -> list[Proposal]:
        return [p for p in self.waiting.values() if p.expires is not None and p.expires <= time]

    def ready(self) -> list[Proposal]:
        """Those that the mode lets run."""
        if self.mode is QueueMode.PAUSED:
            return []
        return [p for p in self.waiting.values() if self.mode is QueueMode.AUTO or p.approved]

    def next(self, campaigns: Sequence[str], held: Collection[int] = ()) -> Proposal | str | None:
        """A suggestion to run, other than those `held`, or the name of a campaign to ask for one, or None.

        Campaigns are asked only when their turn has come, so that they choose from the latest data.
        """
        ready = [proposal for proposal in self.ready() if proposal.id not in held]
        asks = self.mode is QueueMode.AUTO or (self.mode is QueueMode.REVIEW and not ready)
        unasked = [name for name in campaigns if asks and not self.of(name)]
        ranks: list[tuple[tuple[int, float], Proposal | str]] = [
            *(((-proposal.priority, self._start(proposal.author)), proposal) for proposal in ready),
            *(((0, self._start(name)), name) for name in unasked),
        ]
        return min(ranks, key=lambda ranked: ranked[0])[1] if ranks else None

    def charge(self, author: str, seconds: float) -> None:
        """This author's suggestion runs, and takes so long. Points of unknown length count alike."""
        self._clock = self._start(author)
        self._served_until[author] = self._clock + (seconds or 1.0)

    def _start(self, author: str) -> float:
        return max(self._served_until.get(author, 0.0), self._clock)
