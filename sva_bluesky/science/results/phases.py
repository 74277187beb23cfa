"""The phases of a campaign: their number, their patterns, and the fraction and strain of each everywhere."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.spatial import KDTree

from ...abscissae import shift_per_strain
from ...config.axis import Axis
from ...errors import UserError
from ..mixtures.phase import Phase
from ..mixtures.search import Cut, learnt
from ..mixtures.unmixing import CHUNK, FEW, Metric, Unmixed, all_unmixed
from ..series.components import MIN_BINS, Curves
from ..signal.channel import Patterns
from .transitions import Gap, Kind, Transition

LETTERS = "αβγδεζηθικλμνξπρστ"
PRESENT = 0.1  # a smaller fraction has no strain that can be measured


@dataclass(frozen=True, eq=False)
class Phases:
    """The k phases of n measurements. They are numbered from 0, from the low ends of the axes."""

    fractions: np.ndarray
    """(n, k): the fraction of each phase, in the order of `campaign.x`. Each row sums to 1."""
    patterns: np.ndarray
    """(k, bins): the mean of each phase's purest patterns, with their peaks aligned and the other phases
    taken out. The background is kept. Bins outside `abscissa_range` are NaN."""
    errors: np.ndarray
    """(k, bins): the standard deviations of `patterns`, from the measurements' errors or else from their
    scatter. They are NaN if a phase has too few pure patterns."""
    positions: np.ndarray
    """(k, d): the position that each of `patterns` belongs to. A cell that you refine from the pattern is the
    cell at this position."""
    strain: np.ndarray
    """(n, k): the mean linear strain of the lattice, counted from `positions`. It is NaN where the fraction
    is below 0.1."""
    is_strain: bool
    """True if `campaign.abscissa_label` names Q, 2θ, d or r with its unit, as "Q (1/Å)" does. If not,
    `strain` is the relative shift of the peaks along the abscissa."""
    misfit: np.ndarray
    """(n,): the share of each pattern that neither the phases nor white noise explain. A stray frame has a
    large misfit."""


def letter(phase: int) -> str:
    """In pictures, so that a phase is not taken for a region."""
    return LETTERS[phase] if phase < len(LETTERS) else str(phase)


class NoPhases(UserError):
    """The measurements are too few, or are no patterns."""


def find_phases(
    axes: Sequence[Axis],
    positions: np.ndarray,
    patterns: Patterns,
    label: str,
    known: Sequence[Transition],
    gaps: Sequence[Gap],
) -> Phases:
    """`label` names the abscissa. The `known` transitions tell apart phases that differ little."""
    if len(patterns.bins) < MIN_BINS or len(patterns.rows) <= FEW:
        raise NoPhases(f"phases need {FEW + 1} or more patterns of {MIN_BINS} or more bins")
    low, span = np.array([(axis.low, axis.span) for axis in axes]).T
    everywhere, curves = (positions - low) / span, patterns.curves
    x, y, q = everywhere[patterns.rows], curves.y, curves.q
    assert q is not None
    shift = shift_per_strain(q, label)
    lever = (curves.scale if shift is None else shift) / np.gradient(q)
    phases, metric = learnt(x, y, lever, _cuts(axes[0], known, gaps))
    mix = all_unmixed(phases, x, y, metric)
    fractions, weights = mix.fractions, mix.weights() * (mix.amounts > 0) + 1e-300
    order = np.argsort(x.sum(1) @ fractions / fractions.sum(0))
    means, errors = np.full((2, len(phases), patterns.width), np.nan)
    centres, strain = weights.T @ x / weights.sum(0)[:, None], mix.strain.copy()
    for k, phase in enumerate(phases):
        mean = _mean(phase, k, centres[k], weights[:, k], x, curves, mix, metric)
        means[k, patterns.bins], errors[k, patterns.bins] = mix.brightness[k] * np.array(mean)
        strain[:, k] += (x - centres[k]) @ phase.mean_strain() - phase.strain(centres[[k]])
    # A mode that lacks the detector takes the answer of the nearest measurement that has it.
    own = KDTree(x).query(everywhere)[1]
    own[patterns.rows] = np.arange(len(x))
    return Phases(
        fractions[own][:, order],
        means[order],
        errors[order],
        low + span * centres[order],
        np.where(fractions >= PRESENT, strain, np.nan)[own][:, order],
        shift is not None,
        np.sqrt(mix.misfit)[own],
    )


def _cuts(axis: Axis, known: Sequence[Transition], gaps: Sequence[Gap]) -> list[Cut]:
    """A step is over within two widths, but a continuous change goes on. The way back meets no new phase."""
    hysteresis, twins = {gap.up: abs(gap.gap) for gap in gaps}, {gap.down for gap in gaps}
    cuts = []
    for t in known:
        reach = 2 * t.width + t.uncertainty + hysteresis.get(t.position, 0) if t.kind is Kind.STEP else np.inf
        if t.kind is not Kind.KINK and t.position not in twins:
            cuts.append(Cut((t.position - axis.low) / axis.span, reach / axis.span))
    return cuts


def _mean(
    phase: Phase,
    k: int,
    centre: np.ndarray,
    weight: np.ndarray,
    x: np.ndarray,
    curves: Curves,
    mix: Unmixed,
    metric: Metric,
) -> tuple[np.ndarray, np.ndarray]:
    """The phase at `centre`, plus the mean of what it misses, and the standard deviation of that mean.

    The misses are aligned by whole bins, which leaves the noise of neighbouring bins independent.
    """
    at, bins = centre[None], np.arange(len(phase.pattern))
    model, there = phase.at(at, phase.strain(at))[0], phase.shifts(at, phase.strain(at))
    rows = np.flatnonzero((weight > 0.05 * weight.max()) & (mix.amounts[:, k] > 0))
    weight = weight / (weight[rows].sum() or 1)
    mean, scatter, stated = np.zeros((3, len(bins)))
    for part in np.array_split(rows, 1 + len(rows) * len(bins) // CHUNK):
        source = np.rint(bins + phase.shifts(x[part], mix.strain[part, k]) - there).astype(int)
        source = source.clip(0, len(bins) - 1)
        misses = np.take_along_axis(mix.own_misses(k, part, metric), source, 1)
        mean += weight[part] @ misses
        scatter += weight[part] ** 2 @ misses**2
        if curves.variance is not None:
            variance = np.take_along_axis(curves.variance[part], source, 1)
            stated += (weight[part] / mix.amounts[part, k]) ** 2 @ variance
    if curves.variance is not None:
        return model + mean, np.sqrt(stated)
    count, fitted = 1 / (np.sum(weight[rows] ** 2) or 1), 1 + len(centre)
    scatter *= count / (count - fitted) if count > fitted + 1 else np.nan
    return model + mean, np.sqrt(uniform_filter1d(scatter, 3).clip(0))
