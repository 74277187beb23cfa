"""How much of each phase each pattern holds, and the phases that fit the patterns best."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import lsq_linear, nnls

from ..series.components import BACKGROUND, GLITCH_STRETCH
from ..series.motion import blurred
from .phase import Phase, peak_width

DISTINCT = 0.1  # of a pattern: a smaller miss is no new phase, unless a transition says so
CLEAR = 4  # nor is one whose square is less than so many times the usual
FEW = 2  # patterns, which a phase fits well merely because it was made from them
PURE = 0.04  # a pattern with so much less of a phase than the purest counts e times less for it
MIXED = 0.1  # but mixtures count a little, since a phase that is seldom pure shows its motion in them
CHUNK = 200_000  # numbers, which are unmixed at once
WOBBLE = 3 * GLITCH_STRETCH  # one pattern's strain may differ by so much from the smooth one


@dataclass(frozen=True, eq=False)
class Metric:
    """How patterns are compared: weak peaks count for more than their height, and a smooth background not."""

    weight: np.ndarray  # (m,)
    background: np.ndarray  # (m, j) orthonormal

    @classmethod
    def of(cls, y: np.ndarray) -> Self:
        mean = y.mean(0)
        level = blurred(mean - mean.min() + y.std(0), 3 * peak_width(mean)).clip(0)
        weight = 1 / np.sqrt(level + np.median(level) + 1e-3 * level.max() + 1e-300)
        terms = np.vander(np.linspace(-1, 1, len(mean)), BACKGROUND)
        return cls(weight, np.linalg.qr(terms * weight[:, None])[0])

    def __call__(self, y: np.ndarray) -> np.ndarray:
        y = y * self.weight
        return y - y @ self.background @ self.background.T


def power(misses: np.ndarray) -> np.ndarray:
    """Each row's sum of squares without its white noise, which neighbouring bins do not share."""
    return np.vecdot(misses[:, 1:], misses[:, :-1]).clip(0)


def not_negative(matrix: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Least squares with no negative coefficient."""
    try:
        return nnls(matrix, target)[0]
    except RuntimeError:  # nearly equal phases can exhaust its steps. The slower solver always answers.
        return lsq_linear(matrix, target, (0, np.inf), method="bvls").x


class Unmixed(NamedTuple):
    amounts: np.ndarray  # (n, k) as multiples of the phases' patterns
    strain: np.ndarray  # (n, k)
    size: np.ndarray  # (n,) of each pattern under the metric
    misfit: np.ndarray  # (n,) the `power` of its miss
    noise: np.ndarray  # (n,) the rest of its squared miss
    misses: np.ndarray  # (n, m) what is left, under the metric and as a share of each pattern

    @property
    def brightness(self) -> np.ndarray:
        """(k,): the amount of each phase that fills the beam, such that all patterns are about as full."""
        amounts, eye = (
            self.amounts,
            0.1 * np.eye(self.amounts.shape[1]),
        )  # a phase's own pattern is about full
        inverse = np.linalg.solve(amounts.T @ amounts + eye, amounts.sum(0) + eye.diagonal())
        return 1 / np.maximum(inverse, 0.1 * inverse.max())

    @property
    def fractions(self) -> np.ndarray:
        shares = self.amounts / self.brightness + 1e-12
        return shares / shares.sum(1, keepdims=True)

    def weights(self) -> np.ndarray:
        """(n, k): how well each pattern shows each phase alone."""
        fractions = self.fractions
        purest = np.sort(fractions, axis=0)[-FEW - 1 :][0]
        pure = np.exp(np.minimum(fractions - purest, 0) / PURE)
        return pure * np.column_stack([self.trust(own > 0.1) for own in pure.T])

    def own_misses(self, k: int, rows: np.ndarray, metric: Metric) -> np.ndarray:
        """The misses of these rows, as errors in the pattern of one phase."""
        return self.misses[rows] / metric.weight * (self.size[rows] / self.amounts[rows, k])[:, None]

    def trust(self, among: np.ndarray) -> np.ndarray:
        """Near 1 for patterns that fit about as well as the best few. The others hold an unknown phase."""
        best = np.sort(self.misfit[among])[min(among.sum() - 1, FEW + among.sum() // 50)]
        return 1 / (1 + (self.misfit / max(CLEAR * best, DISTINCT**2, np.median(self.noise) / 2)) ** 2)


def unmixed(
    phases: Sequence[Phase], x: np.ndarray, y: np.ndarray, metric: Metric, strain: np.ndarray | None = None
) -> Unmixed:
    """Non-negative least squares, and one Gauss-Newton step of the strains."""
    smooth = np.column_stack([phase.strain(x) for phase in phases])
    strain = smooth if strain is None else np.clip(strain, smooth - WOBBLE, smooth + WOBBLE)
    parts = np.stack([phase.at(x, own) for phase, own in zip(phases, strain.T, strict=True)], 1)
    slopes = metric(-np.gradient(parts, axis=2) * phases[0].lever)
    rounding = 1e-9 * np.linalg.norm(y * metric.weight, axis=1) + 1e-300  # all that a flat pattern leaves
    parts, y = metric(parts), metric(y)
    size = np.linalg.norm(y, axis=1) + rounding
    gram, eye = parts @ parts.mT, np.eye(len(phases))
    root = np.linalg.cholesky(gram + eye * (1e-9 * gram + 1e-300))
    targets = np.linalg.solve(root, parts @ y[..., None])[..., 0]
    amounts = np.array([not_negative(own.T, target) for own, target in zip(root, targets, strict=True)])
    misses = y - np.vecmat(amounts, parts)
    slopes *= amounts[..., None]
    gram = slopes @ slopes.mT
    damping = 0.01 * np.trace(gram, axis1=1, axis2=2)[:, None, None] + 1e-300  # a trace of a phase stays put
    step = np.linalg.solve(gram + eye * damping, slopes @ misses[..., None])[..., 0]
    misses -= np.vecmat(np.clip(strain + step, smooth - WOBBLE, smooth + WOBBLE) - strain, slopes)
    for phase, own, amount in zip(phases, strain.T, amounts.T, strict=True):
        misses[phase.unseen(own * (amount > 0.1 * amounts.max(1)))] = 0
    misses /= size[:, None]
    misfit = power(misses)
    return Unmixed(amounts, strain + step, size, misfit, np.vecdot(misses, misses) - misfit, misses)


def all_unmixed(phases: list[Phase], x: np.ndarray, y: np.ndarray, metric: Metric) -> Unmixed:
    """Any number of patterns, a few at a time."""
    parts = []
    for rows in np.array_split(np.arange(len(x)), min(len(x), 1 + y.size // CHUNK)):
        strain = unmixed(phases, x[rows], y[rows], metric).strain
        parts.append(unmixed(phases, x[rows], y[rows], metric, strain))
    return Unmixed(*map(np.concatenate, zip(*parts, strict=True)))


def fitted(
    phases: Sequence[Phase],
    x: np.ndarray,
    y: np.ndarray,
    metric: Metric,
    rounds: int,
    alone: np.ndarray | bool = False,
) -> tuple[list[Phase], Unmixed]:
    """Alternates between the mixtures and the phases, for longer while a phase is still spreading.

    In the rows that are `alone`, the main phase learns as if it were the only one.
    """
    mix, explained = unmixed(phases, x, y, metric), 0.0
    for turn in range(3 * rounds):
        before, explained = explained, np.sum(1 / (1 + mix.misfit / DISTINCT**2))
        if turn >= rounds and explained < 1.02 * before:
            break
        phases = [
            _improved(phases, k, weight, x, mix, metric, alone) for k, weight in enumerate(mix.weights().T)
        ]
        mix = unmixed(phases, x, y, metric, mix.strain)
    return list(phases), mix


def _improved(
    phases: Sequence[Phase],
    k: int,
    weight: np.ndarray,
    x: np.ndarray,
    mix: Unmixed,
    metric: Metric,
    alone: np.ndarray | bool,
) -> Phase:
    present, alone = mix.amounts[:, k] > 0, alone & (mix.fractions[:, k] > 0.5)
    if not (pure := present & (weight > 0.3 * weight.max())).any():
        return phases[k]
    seen = mix.fractions[:, k] ** 4 * mix.trust(pure)
    weight = np.maximum(weight + MIXED * seen, alone * mix.trust(pure))
    own = present & (weight > 0.003 * weight.max())
    misses, strain = mix.own_misses(k, own, metric), mix.strain[own].T
    # What even its purest patterns seem to hold of another phase is part of this one.
    least = np.quantile(mix.amounts[pure] / mix.amounts[pure, k, None], 0.25, axis=0)
    held = np.where(
        alone[own, None], mix.amounts[own] / mix.amounts[own, k, None], least * (least > PURE / 10)
    )
    for j, share in enumerate((held / (1 + held)).T):
        if j != k and share.any():
            misses += share[:, None] * (phases[j].at(x[own], strain[j]) - phases[k].at(x[own], strain[k]))
    refitted = phases[k].refitted(x[own], strain[k], misses, weight[own], alone.sum() > FEW)
    return refitted.strained(x, mix.strain[:, k], seen)
