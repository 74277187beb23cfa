"""How much beam time the agent would have saved on a recorded series."""

from dataclasses import dataclass

import numpy as np

from ..science import Transition
from .results import Curve
from .subject import Subject


@dataclass(frozen=True)
class Saving:
    """The agent at one size, against the smallest even sweep tried that is at least as accurate."""

    points: int
    beam_s: float
    sweep_points: int
    sweep_s: float
    matched: bool  # if not, the sweep is the largest tried and still less accurate

    @property
    def saved_s(self) -> float:
        return self.sweep_s - self.beam_s


def savings(agent: Curve, grid: Curve) -> list[Saving]:
    found = []
    for points, error, beam_s in zip(agent.counts, agent.error, agent.beam_s.mean(axis=0), strict=True):
        enough = grid.error <= error * (1 + 1e-9)
        sweep = enough.argmax() if enough.any() else -1
        found.append(Saving(points, beam_s, grid.counts[sweep], grid.beam_s[0, sweep], enough.any()))
    return found


def whole_series_s(subject: Subject) -> float:
    """The time to measure every recorded position, in a good order."""
    assert subject.recorded is not None
    return subject.beam_s(subject.recorded.min(axis=0), subject.recorded, any_order=True)


def transitions_from(subject: Subject, x: np.ndarray) -> list[Transition]:
    """What a campaign that had measured a one-axis series at `x` would report."""
    sample = subject.build(0)
    campaign, name = subject.campaign(sample), sample.axes[0].name
    campaign.ingest(
        {name: at, "pattern": pattern, "abscissa": sample.abscissa}
        for at, pattern in zip(x[:, 0], sample.patterns(x), strict=True)
    )
    return campaign.transitions()
