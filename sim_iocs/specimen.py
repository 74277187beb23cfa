"""A sample's own temperature, and what its structure remembers of the way there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field


def share(lag_s: float) -> float:
    """How much of a gap a first-order lag closes in one second."""
    return 1 - math.exp(-1 / lag_s) if lag_s else 1.0


@dataclass
class Specimen:
    temperature: float
    lag_s: float = 4.0  # behind its surroundings
    offset: float = 0.0  # K by which it is warmer than they are
    hysteresis: float = 0.0  # K by which all of its pattern differs between heating and cooling
    gaps: Sequence[float] = ()  # K by which each of its transitions comes later on cooling
    felt: list[float] = field(init=False)  # what its structure has caught up with, and then each transition

    def __post_init__(self) -> None:
        self.temperature += self.offset
        self.felt = [self.temperature] * (1 + len(self.gaps))

    def follow(self, surroundings: float) -> None:
        """For one second."""
        self.temperature += (surroundings + self.offset - self.temperature) * share(self.lag_s)
        play = self.hysteresis / 2
        now = min(max(self.felt[0], self.temperature - play), self.temperature + play)
        held = zip(self.felt[1:], self.gaps, strict=True)
        self.felt = [now, *(min(max(before, now), now + gap) for before, gap in held)]
