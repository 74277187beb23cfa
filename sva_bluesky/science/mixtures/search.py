"""How many phases there are: one is added wherever neighbouring patterns share a miss, until none do."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ..series.motion import MAX_STRETCH, moved
from ..signal.neighbours import Neighbours
from .phase import Phase, peak_width
from .unmixing import CLEAR, DISTINCT, FEW, Metric, Unmixed, fitted, power, unmixed

MAX_LEARNT = 300  # patterns, from which the phases are learnt. More are averaged with their neighbours.
NOISY, MIN_LEARNT = 0.05, 30  # so are those with a larger share of noise, down to so many for each axis
MAX_PHASES = 12
ROUNDS = 3  # of fitting, after each change to the list of phases
UNANNOUNCED = 0.3  # of a pattern: the least miss for a phase beside those that the transitions show
SAME = 0.003  # of a pattern: fields that differ by less hold one phase, even with a transition between them


class Cut(NamedTuple):
    """A transition on a single axis. Its two phases may be mixed within `reach` of it."""

    at: float
    reach: float


def learnt(
    x: np.ndarray, y: np.ndarray, lever: np.ndarray, cuts: Sequence[Cut] = (), known: Sequence[Phase] = ()
) -> tuple[list[Phase], Metric]:
    """`known` are phases of an earlier fit, to start from."""
    x, y = _averaged(x, y, MAX_LEARNT)
    metric = Metric.of(y)
    count = int(len(x) * NOISY / max(_white_share(x, metric(y)), NOISY))
    x, y = _averaged(x, y, max(count, MIN_LEARNT * x.shape[1]))
    return _search(x, y, lever, metric, cuts, list(known)), metric


def _white_share(x: np.ndarray, y: np.ndarray) -> float:
    """The part of a usual pattern's sum of squares that neither the next pattern nor the next bin shares."""
    steps = y - y[Neighbours(x).index[:, 0]]
    return float(np.median((np.vecdot(steps, steps) - power(steps)) / (2 * np.vecdot(y, y) + 1e-300)))


def _averaged(x: np.ndarray, y: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Groups of neighbours of about equal size, made by halving the widest side again and again."""
    groups = [np.arange(len(x))] if len(x) > count else list(np.arange(len(x))[:, None])
    while len(groups) < min(len(x), count):
        rows = groups.pop(0)
        along = x[rows, np.ptp(x[rows], axis=0).argmax()]
        groups += np.array_split(rows[np.argsort(along, kind="stable")], min(2, len(rows)))
    sizes = np.array(list(map(len, groups)))
    mean = csr_array((np.repeat(1 / sizes, sizes), np.concatenate(groups), np.r_[0, np.cumsum(sizes)]))
    return mean @ x, mean @ y


def _fields(x: np.ndarray, cuts: Sequence[float]) -> list[np.ndarray]:
    """The middle half of each stretch between transitions, or else its one most central row."""
    fields = []
    for low, high in pairwise([x.min(), *sorted(cuts), x.max()] if cuts else []):
        apart = np.abs(x - (low + high) / 2)
        rows = np.flatnonzero(apart <= max((high - low) / 4, apart.min()))
        fields.append(rows[np.argsort(x[rows], kind="stable")])
    return fields


def _search(
    x: np.ndarray,
    y: np.ndarray,
    lever: np.ndarray,
    metric: Metric,
    cuts: Sequence[Cut],
    phases: list[Phase],
) -> list[Phase]:
    near, fields = Neighbours(x).index, _fields(x[:, 0], [cut.at for cut in cuts])
    for rows in fields:
        seed = _seed(x[rows], y[rows], len(rows) // 2, lever, metric)
        phases += fitted([seed], x[rows], y[rows], metric, ROUNDS // 2)[0]
    if not phases:  # the most extreme pattern is a pure one
        unit = _unit(metric(y))
        phases = [_seed(x, y, _shared(unit - unit.mean(0), near).argmax(), lever, metric)]
    phases, mix = fitted(phases, x, y, metric, ROUNDS)
    distinct = UNANNOUNCED if fields else DISTINCT
    while len(phases) < MAX_PHASES:
        shared, noise = _shared(mix.misses, near), np.median(power(mix.misses - mix.misses[near[:, 0]])) / 2
        if shared.max() < max(distinct**2, min(CLEAR * noise, 0.5)) + np.median(mix.noise) / CLEAR:
            break
        phases, mix = fitted([*phases, _seed(x, y, shared.argmax(), lever, metric)], x, y, metric, ROUNDS)
    least = [SAME**2 if k < len(fields) else distinct**2 / 2 for k in range(len(phases))]
    while len(phases) > 1 and (need := _need(phases, mix, x, y, metric, least)).min() < 1:
        del phases[need.argmin()], least[need.argmin()]
        phases, mix = fitted(phases, x, y, metric, ROUNDS)
    if not fields or max(least) > SAME**2:
        return fitted(phases, x, y, metric, ROUNDS)[0]
    # The transitions account for every phase, so whatever changes far from them is a phase's own drift.
    alone = np.all([np.abs(x[:, 0] - cut.at) > cut.reach for cut in cuts], axis=0)
    return fitted(phases, x, y, metric, 2 * ROUNDS, alone)[0]


def _need(
    phases: list[Phase], mix: Unmixed, x: np.ndarray, y: np.ndarray, metric: Metric, least: list[float]
) -> np.ndarray:
    """Above 1 for each phase without which its purest patterns would be missed by clearly more."""
    need, usual = [], np.median(mix.misfit)
    for k, weight in enumerate(mix.weights().T):
        own = np.argsort(-weight)[: max(np.sum(weight > 0.3 * weight.max()), FEW + 1)]
        without = unmixed(phases[:k] + phases[k + 1 :], x[own], y[own], metric).misfit
        need.append(np.median(without - mix.misfit[own]) / max(CLEAR * usual, least[k]))
        need[-1] *= np.median(mix.fractions[own, k]) > DISTINCT
    return np.array(need)


def _unit(y: np.ndarray) -> np.ndarray:
    return y / (np.linalg.norm(y, axis=1, keepdims=True) + 1e-300)


def _shared(misses: np.ndarray, near: np.ndarray) -> np.ndarray:
    """The squared miss that each pattern has in common with two of its neighbours. Noise has none."""
    own = np.vecdot(misses, misses)
    return np.minimum(own, np.sort([np.vecdot(misses, misses[others]) for others in near.T], axis=0)[-2:][0])


def _seed(x: np.ndarray, y: np.ndarray, row: int | np.integer, lever: np.ndarray, metric: Metric) -> Phase:
    """A phase from one pattern, with the strains that best match it to those that are like it."""
    steps = min(4 * MAX_STRETCH * np.abs(lever).max() / max(peak_width(y[row]), 1), 200)
    strains = np.linspace(-MAX_STRETCH, MAX_STRETCH, 2 * int(steps + 1) + 1)
    trials = moved(np.tile(y[row], (len(strains), 1)), -np.outer(strains, lever))
    match = _unit(metric(y)) @ _unit(metric(trials)).T
    unlike = 1 - match.max(1)
    weight = 1 / (1 + (unlike / (2 * np.sort(unlike)[: FEW + 2][-1] + DISTINCT**2)) ** 4)
    return Phase.of(x[row], y[row], lever).strained(x, strains[match.argmax(1)], weight)
