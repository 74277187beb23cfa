"""The life of suggestions, and the beam time that they use."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Integral

import numpy as np

from .space.coordinates import FINEST
from .space.cost import CostModel, Place

TRIES = 3
SAME = 0.005  # of the range: a readback this near counts as the same place


@dataclass(frozen=True)
class Request:
    point: tuple[float, ...]  # on the unit cube
    branch: str | None
    mode: str | None = None


class PendingPoints:
    """A request is pending, and then answered, released, or failed: tried again and at last given up."""

    def __init__(self, travel: CostModel, start: np.ndarray, mode_s: dict[str | None, float]) -> None:
        self.travel = travel
        self.mode_s = mode_s  # what each mode adds to the dwell, the quick one first
        self.place = Place(start, np.zeros(len(start)))
        self.spent_s = 0.0
        self.pending: dict[Hashable, Request] = {}
        self.answered: list[Request] = []
        self.misses: list[np.ndarray] = []  # readback minus request
        self.failures: Counter[Request] = Counter()
        self.next_id = 0

    def issue(self, request: Request, key: Hashable | None = None) -> Hashable:
        key = self.next_id if key is None else key
        self.pending[key] = request
        self.note(key)
        return key

    def note(self, key: Hashable | None) -> None:
        """Later ids are larger than any seen."""
        if isinstance(key, Integral):
            self.next_id = max(self.next_id, int(key) + 1)

    def match(self, point: np.ndarray, among: dict[Hashable, Request]) -> Hashable | None:
        """The id of the pending request that a measurement without one answers, if any."""
        apart = {key: np.abs(request.point - point).max() for key, request in among.items()}
        return min(apart, key=apart.__getitem__) if apart and min(apart.values()) < SAME else None

    def answer(self, key: Hashable | None, point: np.ndarray, branch: str | None, mode: str | None) -> None:
        self.note(key)
        if request := self.pending.pop(key, None):
            self.answered.append(request)
            self.misses.append(point - request.point)
            self.failures.pop(request, None)
            # The axes are where they were sent: a readback's jitter is neither a move nor a reversal.
            point = np.where(np.abs(point - request.point) < SAME, request.point, point)
        self._go(point, branch, mode)

    def fail(self, key: Hashable) -> None:
        if request := self.pending.pop(key, None):
            self.failures[request] += 1
            self._go(np.array(request.point), request.branch, request.mode)

    def give_up(self, key: Hashable) -> None:
        if request := self.pending.pop(key, None):
            self.failures[request] = TRIES

    def _go(self, point: np.ndarray, branch: str | None, mode: str | None) -> None:
        # A one-way axis is as far on as it has ever been, whatever a readback says.
        point = np.where((point - self.place.at) * self.travel.one_way < 0, self.place.at, point)
        seconds, self.place = self.travel.tour(self.place, point[None], [branch])
        self.spent_s += seconds + self.mode_s[mode]

    def relocate(self, point: np.ndarray) -> None:
        """After a move that was not ours, the way that an axis came is unknown."""
        moved = np.abs(point - self.place.at)
        self.place = Place(
            np.where(moved < FINEST / 2, self.place.at, point), self.place.heading * (moved < SAME)
        )

    def ahead(self, requests: list[Request]) -> tuple[float, Place]:
        """The clock and the place once the pending requests, and then these, are done."""
        queue = [*self.pending.values(), *requests]
        points = np.array([request.point for request in queue]).reshape(-1, len(self.place.at))
        way = self.travel.one_way
        reached = np.maximum.accumulate(np.vstack([self.place.at, points]) * way)[1:] * way
        points = np.where(way != 0, reached, points)
        seconds, place = self.travel.tour(self.place, points, [request.branch for request in queue])
        return self.spent_s + seconds + sum(self.mode_s[request.mode] for request in queue), place

    def retries(self) -> list[Request]:
        return [request for request, tries in self.failures.items() if tries < TRIES]

    def given_up(self) -> list[Request]:
        return [request for request, tries in self.failures.items() if tries >= TRIES]
