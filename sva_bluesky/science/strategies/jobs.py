"""With two modes on one axis: what a measurement in each would take off the transitions' error bars."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..bursts import WEAKEST
from ..precision import FUTILE
from ..sightings import Sighting, sightings
from ..signal import Signal
from ..situation import Choice, Situation
from ..transitions import FEWEST, along_axis
from .bends import missed

QUICK, SLOW = 0, 1
CLEAREST = 100  # times the noise: a real step is too odd in shape for more to place it better
CHANCE = 0.005  # that a transition hides between two slow measurements that look alike
MASKED = 0.05  # that one hides beside a known one, where slow measurements differ in any case
SHARPEN = "this mode places the transition here best for its time"
BESIDE = "a slow measurement beside a transition that the quick one found"
UNSEEN = "the slow measurements differ here, where the quick ones show no transition"
HIDDEN = "a change that only the slow mode shows could hide in this gap"


class Job(NamedTuple):
    rate: float  # of the range, per second
    mode: int
    choice: Choice


def least_change(signal: Signal) -> float:
    """Between two measurements, that is neither noise nor too faint to matter."""
    return max(5 * float(np.linalg.norm(signal.noise)), WEAKEST / 2)


def on_axis(quick: Situation, slow: Situation) -> Iterator[Job]:
    found = sightings([quick.signal(), slow.signal()])
    for sighting in found:
        for mode in sighting.clarity:
            yield from _sharpen(sighting, mode, (quick, slow)[mode])
    if len(slow.signal().x) >= FEWEST:
        yield from _search(slow, _flanks(found))


def beside_transitions(quick: Situation, slow: Situation) -> Choice | None:
    """The slow mode's first points: the ends of each calm stretch, which differ if something hides in it."""
    flanks = _flanks(sightings([quick.signal()]))
    ends = [slow.space.cloud.min(), slow.space.cloud.max()]
    points = slow.legal(np.r_[ends, flanks.ravel(), flanks.mean(1)].clip(*ends)[:, None])
    points = points[slow.room(points) > np.ptp(flanks, axis=1).min(initial=0.1) / 4]
    return (
        slow.first(points[np.argsort(slow.seconds(points), kind="stable")], BESIDE) if len(flanks) else None
    )


def _flanks(found: list[Sighting]) -> np.ndarray:
    """(n, 2): where each transition has not begun, and where it is over."""
    reaches = [(s.merged.position, s.merged.uncertainty + 1.2 * s.merged.width) for s in found]
    return np.array([(at - reach, at + reach) for at, reach in reaches]).reshape(-1, 2)


def _best(now: Situation, mode: int, places: np.ndarray, gains: np.ndarray, reason: str) -> Iterator[Job]:
    points = now.space.snap(places[:, None])
    rates = np.where(now.allowed(points), gains / now.seconds(points), 0)
    if rates.max(initial=0) > 0:
        best = np.round(rates / rates.max(), 6).argmax()
        yield Job(float(rates[best]), mode, Choice(points[best], reason))


def _sharpen(sighting: Sighting, mode: int, now: Situation) -> Iterator[Job]:
    """A point at best halves an error bar, and on a noisy slope it is one more estimate among many."""
    at, error, width = sighting.merged.position, sighting.merged.uncertainty, sighting.merged.width
    reach, x = max(error, width / 3), now.covered[:, 0]
    if now.precision and (error <= now.precision or np.sum(np.abs(x - at) < 2 * reach) >= FUTILE):
        return
    alone = 2.4 * width * np.hypot(1 / sighting.clarity[mode], 1 / CLEAREST)
    gain = error - max(error / 2, error * alone / np.hypot(error, alone))
    # The fit needs the levels on either side as well as the slope.
    edges = np.unique(np.r_[0, x, 1].clip(at - 4 * reach, at + 4 * reach))
    middle = (edges[:-1] + edges[1:]) / 2
    use = np.diff(edges) / (1 + ((middle - at) / reach) ** 2)
    yield from _best(now, mode, middle, gain * use / use.max(initial=1e-30), SHARPEN)


def _search(slow: Situation, flanks: np.ndarray) -> Iterator[Job]:
    """Halve the gaps whose change is neither a known transition's nor a steady drift."""
    signal = slow.signal()
    x, z = along_axis(signal)
    if len(x) < 3:
        return
    known = ((x[1:, None] > flanks[:, 0]) & (x[:-1, None] < flanks[:, 1])).any(1)
    steps = np.diff(z, axis=0) * ~known[:, None]
    change = np.linalg.norm(steps, axis=1)
    odd = change > least_change(signal)
    if odd.any():
        error = missed(x, np.cumulative_sum(steps, axis=0, include_initial=True), signal.noise)[0]
        odd &= error > 0.02 * change**2 * np.diff(x)
    middle = (x[:-1] + x[1:]) / 2
    room = slow.room(middle[:, None])
    yield from _best(slow, SLOW, middle, odd * room * (room > (slow.precision or 0)), UNSEEN)
    if not slow.precision:
        yield from _best(slow, SLOW, middle, CHANCE * room * ~known, HIDDEN)
        beside = slow.room(flanks.reshape(-1, 1))
        yield from _best(slow, SLOW, flanks.ravel(), MASKED * beside * (beside > 0.04), BESIDE)
