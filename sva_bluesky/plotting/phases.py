"""The charts of a campaign's phases: their fractions, their strains and their patterns."""

import numpy as np

from ..config.axis import changer
from ..science.results.findings import Findings
from ..science.results.phases import letter
from ..science.space.search_space import thinned
from . import labels, line
from .chart import (
    BLACK,
    STACKED,
    STACKED_CAPTION,
    Chart,
    Dots,
    Line,
    Mark,
    Scale,
    Shades,
    colour_of,
    dot_size,
    stacked,
    symbol_of,
)
from .projections import projection

FRACTION = Shades(("#d5dce4", "#56b4e9", "#08306b"), 0, 1, "Phase fraction")
CAPTION = (
    "A fraction is the phase's share of the scattering. Where a pattern changes gradually, "
    "a mixture may stand for one phase whose structure changes."
)
MAX_DOTS = 400  # of each phase, against an axis


def charts(found: Findings) -> list[Chart]:
    """First the fractions."""
    assert found.phases
    numbers = [i for i, axis in enumerate(found.axes) if not axis.choices][:2]
    return [*_fractions(found), *(_strain(found, i) for i in numbers), _patterns(found)]


def _series(found: Findings, x: np.ndarray, values: np.ndarray, rows: np.ndarray) -> list[Mark]:
    size, rows = 0.7 * dot_size(found), rows[thinned(len(rows), MAX_DOTS)]
    return [
        Dots(x[rows], own[rows], letter(k), colour_of(k), None, rows, symbol_of(k), size)
        for k, own in enumerate(values.T)
    ]


def _fractions(found: Findings) -> list[Chart]:
    assert found.phases
    if len(found.axes) == 1:
        return [_along(found, found, np.arange(len(found.x)), "fractions")]
    if found.samples and (index := changer(found.axes)) is not None:
        numbers = {label: found.axes[index].number(label) for label in found.samples}
        return [
            _along(found, own, np.flatnonzero(found.x[:, index] == n), f"fractions-{n + 1:g}")
            for own, n in zip(found.samples.values(), numbers.values(), strict=True)
        ]
    view = projection(found)
    (x, y), rows = view.project(found.x).T, np.arange(len(found.x))
    return [
        view.chart(
            f"phase-{k}",
            f"Phase {letter(k)}",
            [Dots(x, y, "", own, FRACTION, rows, size=dot_size(found))],
            f"The fraction of phase {letter(k)} at each measured point. {CAPTION}",
        )
        for k, own in enumerate(found.phases.fractions.T)
    ]


def _along(found: Findings, own: Findings, rows: np.ndarray, key: str) -> Chart:
    """`own` holds the `rows` of one sample, on one axis. Each direction has its lines, so a loop shows."""
    assert found.phases
    [axis], fractions, ways = own.axes, found.phases.fractions, np.array(own.directions(), object)
    x, marks = found.x[:, found.axes.index(axis)], line.rules(own.transitions)
    for way in dict.fromkeys(ways):
        if way and not any(own.branches):  # in the order taken, and broken where the axis went the other way
            order, along = rows, np.where(ways == way, x[rows], np.nan)
        else:
            order = rows[ways == way][np.argsort(x[rows[ways == way]])]
            along = x[order]
        marks += [
            Line(along, shares[order], colour=colour_of(k), dashed=way == "down", width=1)
            for k, shares in enumerate(fractions.T)
        ]
    marks += _series(found, x, fractions, rows)
    marks += [
        Line([], [], labels.way(axis, way), BLACK, way == "down", 1) for way in dict.fromkeys(ways) if way
    ]
    of = "" if own is found else f" of {own.title}"
    caption = f"The fraction of each phase{of} against {axis.name}. {CAPTION}"
    return Chart(
        key, f"Phase fractions{of}", Scale.of(axis), Scale(FRACTION.label, (-0.06, 1.06)), marks, caption
    )


def _strain(found: Findings, index: int) -> Chart:
    assert found.phases
    axis, name = found.axes[index], "Strain" if found.phases.is_strain else "Shift of the peaks"
    marks = _series(found, found.x[:, index], 100 * found.phases.strain, np.arange(len(found.x)))
    title = f"{name} against {axis.name}"
    caption = f"{title}. Each phase counts from the position at which its own pattern holds."
    return Chart(f"strain-{index + 1}", title, Scale.of(axis), Scale(f"{name} (%)"), marks, caption)


def _patterns(found: Findings) -> Chart:
    assert found.phases
    numbers, title = range(len(found.phases.patterns)), "The pattern of each phase"
    lines = stacked(found.abscissa, found.phases.patterns, list(map(colour_of, numbers)))
    scales = Scale(labels.abscissa(found)), Scale(STACKED, names=list(map(letter, numbers)))
    return Chart("phase-patterns", title, *scales, lines, f"{title}. {STACKED_CAPTION}")
