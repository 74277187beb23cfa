"""The readback against time, and from it the sample's own position during each exposure."""

from typing import NamedTuple

from ..space.cost import CostModel

INSTANTS = 6  # of an exposure, whose mean stands for all of it


class Exposure(NamedTuple):
    """The readback at its start and its end, on the unit axis."""

    first: float
    last: float
    flying: bool
    clock: tuple[float, float] | None  # when it started and ended, if that is known


class Trajectory:
    """Between exposures, the axis is taken to move at full speed and then to wait."""

    def __init__(self) -> None:
        self.exposures: list[Exposure] = []
        self._knots: list[tuple[float, float]] = []  # seconds and readback
        self._starts: list[int] = []  # each exposure's first knot

    def add(self, exposure: Exposure, cost: CostModel) -> None:
        now, at = self._knots[-1] if self._knots else (0.0, exposure.first)
        move_s = cost.ramp_s(exposure.first - at)
        gap_s = move_s + (0.0 if exposure.flying or exposure.first == at else float(cost.settle_s[0]))
        before = self.exposures[-1].clock if self.exposures else None
        if exposure.clock and before and exposure.clock[0] >= before[1]:
            gap_s = exposure.clock[0] - before[1]
        length_s = exposure.clock[1] - exposure.clock[0] if exposure.clock else cost.dwell_s
        self._starts.append(len(self._knots) + 1)
        self._knots += [
            (now + min(move_s, gap_s), exposure.first),
            (now + gap_s, exposure.first),
            (now + gap_s + length_s, exposure.last),
        ]
        self.exposures.append(exposure)
