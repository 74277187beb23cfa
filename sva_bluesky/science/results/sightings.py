"""On one axis: the transitions that each mode sees, matched with one another."""

from dataclasses import dataclass, replace

import numpy as np

from ..signal.denoising import Signal
from .stepfit import ODDNESS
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
                both = twin.clarity | clarity
                found[found.index(twin)] = Sighting(_merged([twin.merged, new], list(both.values())), both)
            else:
                found.append(Sighting(new, clarity))
    return sorted(found, key=lambda sighting: sighting.merged.position)


def _overlap(a: Transition, b: Transition) -> bool:
    return abs(a.position - b.position) < a.uncertainty + b.uncertainty + (a.width + b.width) / 4


def on_slope(transition: Transition) -> bool:
    """Whether noise sets its error bar, and not the gap that it lies in."""
    return transition.uncertainty < transition.width / 3


def _merged(pair: list[Transition], clarities: list[float]) -> Transition:
    """The error bar stays the smaller one: where both lie between the same two points, two tell no more."""
    errors = np.array([t.uncertainty for t in pair]) + 1e-12
    if all(map(on_slope, pair)):  # an odd shape misleads both alike, so only their noise weighs them
        errors /= np.hypot(1, ODDNESS * np.array(clarities))
    position = float(np.average([t.position for t in pair], weights=errors**-2))
    return replace(
        min(pair, key=lambda t: t.uncertainty), position=position, strength=max(t.strength for t in pair)
    )
