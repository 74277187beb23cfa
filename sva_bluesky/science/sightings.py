"""On one axis: the transitions that each mode sees, matched with one another."""

from dataclasses import dataclass, replace

import numpy as np

from .signal import Signal
from .transitions import Transition, on_unit_axis


@dataclass(frozen=True)
class Sighting:
    merged: Transition
    clarity: dict[int, float]  # for each mode that sees it, its height in units of that mode's noise


def sightings(signals: list[Signal]) -> list[Sighting]:
    """In ascending order, on the unit axis."""
    found: list[Sighting] = []
    for mode, signal in enumerate(signals):
        for new in on_unit_axis(signal):
            clarity = {mode: new.strength / float(np.sqrt(np.mean(signal.noise**2)))}
            twins = [old for old in found if mode not in old.clarity and _overlap(old.merged, new)]
            if twins:
                twin = min(twins, key=lambda old: abs(old.merged.position - new.position))
                found[found.index(twin)] = Sighting(_merged(twin.merged, new), twin.clarity | clarity)
            else:
                found.append(Sighting(new, clarity))
    return sorted(found, key=lambda sighting: sighting.merged.position)


def _overlap(a: Transition, b: Transition) -> bool:
    return abs(a.position - b.position) < a.uncertainty + b.uncertainty + (a.width + b.width) / 4


def _merged(a: Transition, b: Transition) -> Transition:
    """The error bar stays the smaller one: where both lie between the same two points, two tell no more."""
    best = min(a, b, key=lambda transition: transition.uncertainty)
    weights = [(t.uncertainty + 1e-12) ** -2 for t in (a, b)]
    position = float(np.average([a.position, b.position], weights=weights))
    return replace(best, position=position, strength=max(a.strength, b.strength))
