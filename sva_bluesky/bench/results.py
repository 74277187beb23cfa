"""Trials gathered into one curve for each strategy, and written as CSV."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from .problem import Problem
from .strategies import NAMES
from .trials import TrialResult

NO_ERROR = 1e-30  # stands in for an error of zero, which has no logarithm


@dataclass(frozen=True)
class ErrorCurve:
    strategy: str
    variant: str
    counts: np.ndarray
    errors: np.ndarray  # (seeds, counts)
    beam_s: np.ndarray  # (seeds, counts)
    decision_s: np.ndarray  # (seeds,), over the campaign of the problem's full size
    x: np.ndarray  # where that campaign went, with seed 0

    @property
    def log_errors(self) -> np.ndarray:
        return np.log(np.maximum(self.errors, NO_ERROR))

    @property
    def error(self) -> np.ndarray:
        """The geometric mean over seeds, at each count."""
        return np.exp(self.log_errors.mean(axis=0))

    def error_at(self, count: int) -> float:
        return float(self.error[self.counts == count][0])


def curves(problem: Problem, outcomes: Iterable[TrialResult]) -> dict[str, ErrorCurve]:
    """By strategy. Of a strategy's variants, the one that ends with the least error counts."""
    groups = defaultdict(list)
    for outcome in sorted(outcomes, key=lambda o: (NAMES.index(o.trial.strategy), *vars(o.trial).values())):
        groups[outcome.trial.strategy, outcome.trial.variant].append(outcome)
    best: dict[str, ErrorCurve] = {}
    for (strategy, variant), group in groups.items():
        full = [outcome for outcome in group if outcome.trial.counts[-1] == problem.points]
        curve = ErrorCurve(
            strategy,
            variant,
            np.unique(np.concatenate([outcome.trial.counts for outcome in group])),
            np.concatenate([outcome.errors for outcome in group]).reshape(len(full), -1),
            np.concatenate([outcome.beam_s for outcome in group]).reshape(len(full), -1),
            np.array([outcome.decision_s for outcome in full]),
            full[0].x,
        )
        best[strategy] = min(best.get(strategy, curve), curve, key=lambda c: c.error_at(problem.points))
    return best


def write_csv(path: Path, results: dict[str, dict[str, ErrorCurve]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(["sample", "strategy", "variant", "seed", "points", "error", "beam_s", "decision_ms"])
        for label, by_strategy in results.items():
            for curve in by_strategy.values():
                for (seed, column), error in np.ndenumerate(curve.errors):
                    figures = (error, curve.beam_s[seed, column], 1000 * curve.decision_s[seed])
                    names = (label, curve.strategy, curve.variant, seed, curve.counts[column])
                    writer.writerow([*names, *(f"{figure:.6g}" for figure in figures)])
