"""One strategy on one problem with one seed, and the list of such trials that makes a benchmark."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.spatial import Delaunay, KDTree, QhullError
from threadpoolctl import threadpool_limits

from sim_iocs.sample import Sample

from ..science.models import mesh
from ..science.space.search_space import sobol
from . import strategies
from .problem import MIN_POINTS, Problem, simulated
from .strategies import OURS, PEER

PROBES = 2**13


@dataclass(frozen=True)
class Trial:
    strategy: str
    variant: str
    seed: int
    counts: tuple[int, ...]  # it is scored after so many points, and ends at the last


@dataclass(frozen=True)
class TrialResult:
    trial: Trial
    x: np.ndarray
    errors: list[float]  # at each count
    beam_s: list[float]
    decision_s: float  # CPU time to suggest and ingest one point


class Scorer:
    """The paper's metric: the mean squared error of the truth, interpolated linearly between measured points.

    It is taken at `probes`, or all over the sample.
    """

    def __init__(self, sample: Sample, probes: np.ndarray | None = None) -> None:
        self._truth, (self._low, high) = sample.truth, sample.bounds
        self._span = high - self._low
        self._probes = sobol(len(high), PROBES, 0) if probes is None else (probes - self._low) / self._span
        # Neighbours in turn make each search of a triangulation short.
        self._probes = self._probes[KDTree(self._probes).indices]
        self._expected = self._truth(self._low + self._probes * self._span)

    def error(self, x: np.ndarray) -> float:
        x = np.unique(x, axis=0)
        guess = interpolate((x - self._low) / self._span, self._truth(x), self._probes)
        return float(np.mean((guess - self._expected) ** 2))


def interpolate(x: np.ndarray, values: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Linear within the hull of the distinct, sorted `x`; the nearest value outside it."""
    if x.shape[1] == 1 and len(x) > 1:
        return make_interp_spline(x[:, 0], values, k=1)(np.clip(at[:, 0], x[0, 0], x[-1, 0]))
    try:
        cells = Delaunay(x)  # on any number of axes, unlike the strategy's own mesh
    except (QhullError, ValueError):  # too few points to have a hull
        cells = None
    return mesh.interpolate(cells, x, values, at)


def sizes(most: int, count: int = 6) -> tuple[int, ...]:
    return tuple(np.unique(np.geomspace(max(MIN_POINTS, most / 8), most, count).round().astype(int)).tolist())


def plan(problem: Problem, names: list[str], seeds: int) -> Iterator[Trial]:
    """Most strategies run once and are scored on the way. One that plans ahead runs afresh for each size."""
    series, d = problem.recorded, len(problem.build(0).axes)
    counts = sizes(problem.points)
    for strategy in names:
        afresh = strategy in (OURS, "no-gp", "grid")
        runs = [(count,) for count in counts] if afresh else [counts]
        if series is not None and strategy == "grid":  # finer and further, to find the sweep that matches
            more = np.geomspace(MIN_POINTS, min(len(series), 4 * problem.points), 24).round().astype(int)
            runs = [(count,) for count in sorted({*counts, *more.tolist()})]
        repeats = 1 if series is not None and strategy in ("grid", PEER) else seeds  # nothing would vary
        for variant in strategies.variants(strategy, d):
            yield from (Trial(strategy, variant, seed, run) for seed in range(repeats) for run in runs)


def run(problem: Problem, trial: Trial) -> TrialResult:
    _warm_up(trial.strategy)
    sample = problem.build(trial.seed)
    with threadpool_limits(1):  # the cores are shared out by trial
        x, decision_s = _measure_all(problem, sample, trial)
        scorer = Scorer(sample, problem.recorded)
        errors = [scorer.error(x[:count]) for count in trial.counts]
    fixed = trial.strategy in strategies.FIXED
    beam_s = [problem.beam_s(sample, x[:count], fixed) for count in trial.counts]
    return TrialResult(trial, x, errors, beam_s, decision_s)


def _measure_all(problem: Problem, sample: Sample, trial: Trial) -> tuple[np.ndarray, float]:
    rng, measuring_s, points = np.random.default_rng([trial.seed, 1]), 0.0, trial.counts[-1]

    def measure(position: np.ndarray) -> np.ndarray:
        nonlocal measuring_s
        began = time.thread_time()
        pattern = sample.measure(position, rng)
        measuring_s += time.thread_time() - began
        return pattern

    if trial.strategy == PEER:
        steps = strategies.peer_steps(trial.variant, problem, sample, points, measure)
    else:
        steps = strategies.campaign_steps(trial.strategy, problem, sample, trial.seed, points, measure)
    began = time.thread_time()
    x = np.array(list(steps))
    return x, (time.thread_time() - began - measuring_s) / len(x)


@cache
def _warm_up(strategy: str) -> None:
    """Pay for a strategy's imports outside the timing, once in each process."""
    problem = simulated("steps")
    with threadpool_limits(1):
        _measure_all(
            problem, problem.build(0), Trial(strategy, "", 0, (12 if "paper" not in strategy else 5,))
        )
