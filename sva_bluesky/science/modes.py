"""A quick and a slow way to measure. Each is compared only with itself, and their answers are merged."""

from .pending import Request
from .planner import Planner, blas
from .results.sightings import sightings
from .results.transitions import Transition
from .strategies import fidelity
from .strategies.context import Candidate
from .strategies.jobs import QUICK, SLOW


class TwoModePlanner(Planner):
    def transitions(self, branch: str | None) -> list[Transition]:
        return [s.merged for s in sightings([self.signal(branch, mode) for mode in self.ledger.mode_s])]

    def _settled(self, branch: str | None) -> bool:
        return fidelity.settled(*self.situations(branch, []))

    def _request(self, branch: str | None, batch: list[Request], share: float) -> tuple[Request, str] | None:
        quick, slow = self.situations(branch, batch, share)
        if quick.points_left <= 0:
            return None
        names = list(self.ledger.mode_s)

        def request(mode: int, choice: Candidate) -> tuple[Request, str]:
            return Request(tuple(choice.point.tolist()), branch, names[mode]), choice.reason

        with blas().limit(limits=1):
            chosen = fidelity.choose(quick, slow)
        if chosen:
            return request(*chosen)
        if choice := self._choose(fidelity.short_of_plans(quick)):
            return request(QUICK, choice)
        choice = slow.farthest("the quick mode has measured every position")
        return choice and request(SLOW, choice)
