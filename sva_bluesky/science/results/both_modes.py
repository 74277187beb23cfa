"""On one axis: one answer from a quick and a slow mode, each of which has a history of its own."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..series.components import ODDNESS
from ..signal.denoising import Signal
from ..signal.observations import Observations
from .branches import BRANCH, History, history
from .transitions import Transition


def joint_history(observations: Observations, modes: list[str | None], slow: bool) -> History:
    """`modes` has the quick one first. It has the most points, so the change left unplaced is its own."""
    rows = {mode: own for mode in modes if len(own := observations.rows(None, mode))}
    pasts = {mode: history(observations.of(mode), slow) for mode in rows}
    if len(pasts) == 1:
        return pasts.popitem()[1]
    x, memory = observations.x[:, 0], np.zeros(len(observations), bool)
    told = {mode: _held_back(x, rows[mode], past) for mode, past in pasts.items()}
    for mode, other in (modes, modes[::-1]):
        # Ground that is new to one mode may not be new to the sample.
        own = rows[mode]
        if (told[other][own] & ~pasts[mode].remembered).any():
            pasts[mode] = history(observations.of(mode), slow, told[other][own])
        memory[own] = pasts[mode].remembered
    signals = [past.signals[None] for past in pasts.values()]
    found = merged([past.transitions for past in pasts.values()], signals)
    twins = merged([past.twins for past in pasts.values()], signals)
    return History(found, twins, None, {None: signals[0]}, memory)


def _held_back(x: np.ndarray, own: np.ndarray, past: History) -> np.ndarray:
    """Which of all measurements lie behind a transition that, as one mode saw, had not yet been undone."""
    index, held = np.arange(len(x)), np.zeros(len(x), bool)
    for t in past.transitions:
        way = 1 if t.position > x[0] else -1
        if t.branch == BRANCH[way]:
            u, at = way * x, way * t.position
            crossed, behind = np.maximum.accumulate(index * (u > at)), u < at
            returned = (crossed > 0) & (u < at - t.uncertainty - t.width)
            back = u[own][returned[own] & ~past.remembered].max(initial=-np.inf)
            held |= behind & (crossed > np.maximum.accumulate(index * (u <= back)))
    return held


def snr(change: float, signal: Signal) -> float:
    return max(change / float(np.sqrt(np.mean(signal.noise**2))), 1) if signal.noise.size else 1


def merged(found: Sequence[Sequence[Transition]], signals: list[Signal]) -> list[Transition]:
    """Of the quick and the slow mode, in ascending order on the unit axis."""
    alone, both = list(found[0]), []
    for new in found[1]:
        twins = [t for t in alone if _is_same(t, new)]
        if twins:
            alone.remove(twin := min(twins, key=lambda t: abs(t.position - new.position)))
            both.append(_one([twin, new], signals))
        else:
            both.append(new)
    return sorted([*both, *alone], key=lambda t: t.position)


def _is_same(a: Transition, b: Transition) -> bool:
    near = abs(a.position - b.position) < a.uncertainty + b.uncertainty + (a.width + b.width) / 4
    return near and {a.branch, b.branch} != set(BRANCH.values())


def _one(pair: list[Transition], signals: list[Signal]) -> Transition:
    """The error bar stays the smaller one: where both lie between the same two points, two tell no more."""
    if pair[0].branch != pair[1].branch:  # the mode that saw no memory may have joined two histories
        return next(t for t in pair if t.branch)
    errors = np.array([t.uncertainty for t in pair]) + 1e-12
    # With points on its slope, an odd shape misleads both alike, so only their noise weighs them.
    if all(t.uncertainty < t.width / 3 for t in pair):
        snrs = [snr(t.strength, signal) for t, signal in zip(pair, signals, strict=True)]
        errors /= np.hypot(1, ODDNESS * np.array(snrs))
    best, other = sorted(pair, key=lambda t: t.uncertainty)
    return replace(
        best,
        position=float(np.average([t.position for t in pair], weights=errors**-2)),
        strength=max(t.strength for t in pair),
        reversible=other.reversible if best.reversible is None else best.reversible,
    )
