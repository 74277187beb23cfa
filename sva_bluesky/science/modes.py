"""A quick and a slow way to measure. Each is compared only with itself, and their answers are merged."""

from collections.abc import Mapping

from ..errors import UserError
from .pending import Request
from .planner import Planner, blas
from .results.sightings import sightings
from .results.transitions import Transition
from .space.axes import check_number
from .strategies import fidelity
from .strategies.context import Candidate
from .strategies.jobs import QUICK, SLOW


def checked_modes(modes: Mapping[str, float] | None, possible: bool) -> dict[str | None, float]:
    """The seconds that each mode adds to a point, the quick one first."""
    if modes is None:
        return {None: 0.0}
    if not isinstance(modes, Mapping) or len(modes) != 2 or not all(isinstance(m, str) and m for m in modes):
        raise UserError(
            f'modes must be two names with their seconds, as {{"quick": 5, "slow": 60}}, not {modes!r}'
        )
    if not possible:
        raise UserError("modes need the default strategy, no objectives and no one_way axis")
    seconds = {mode: check_number(f"the seconds of mode {mode!r}", modes[mode], above=0) for mode in modes}
    return {mode: seconds[mode] for mode in sorted(seconds, key=seconds.__getitem__)}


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
