"""The charts of a campaign's phases: their fractions, their strains and their patterns."""

from dataclasses import replace

import numpy as np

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


def _series(found: Findings, x: np.ndarray, values: np.ndarray) -> list[Mark]:
    size, rows = 0.7 * dot_size(found), np.arange(len(x))[thinned(len(x), MAX_DOTS)]
    return [
        Dots(x[rows], own[rows], letter(k), colour_of(k), None, rows, symbol_of(k), size)
        for k, own in enumerate(values.T)
    ]


def _fractions(found: Findings) -> list[Chart]:
    assert found.phases
    if len(found.axes) == 1:
        return [_along(found)]
    view = projection(found)
    (x, y), rows = view.project(found.x).T, np.arange(len(found.x))
    return [
        view.chart(
            f"phase-{k}",
            f"Phase {letter(k)}",
            [
                Dots(
                    x,
                    y,
                    "",
                    own,
                    replace(FRACTION, label=f"Fraction of {letter(k)}"),
                    rows,
                    size=dot_size(found),
                )
            ],
            f"The fraction of phase {letter(k)} at each measured point. {CAPTION}",
        )
        for k, own in enumerate(found.phases.fractions.T)
    ]


def _along(found: Findings) -> Chart:
    """Each direction has its own lines, so that a loop of hysteresis shows."""
    assert found.phases
    [axis], x, ways = found.axes, found.x[:, 0], np.array(found.directions(), object)
    marks, styles = line.rules(found.transitions), []
    for way in dict.fromkeys(ways):
        if way and not any(found.branches):  # in the order taken, and broken where the axis went back
            rows, along = np.arange(len(x)), np.where(ways == way, x, np.nan)
        else:
            rows = np.flatnonzero(ways == way)[np.argsort(x[ways == way])]
            along = x[rows]
        styles.append(style := Line([], [], labels.way(axis, way), BLACK, way == "down", 1))
        for k, shares in enumerate(found.phases.fractions.T):
            marks.append(replace(style, x=along, y=shares[rows], name="", colour=colour_of(k)))
    marks += [*_series(found, x, found.phases.fractions), *styles]
    caption = f"The fraction of each phase against {axis.name}. {CAPTION}"
    return Chart(
        "fractions", "Phase fractions", Scale.of(axis), Scale(FRACTION.label, (-0.06, 1.06)), marks, caption
    )


def _strain(found: Findings, index: int) -> Chart:
    assert found.phases
    axis, name = found.axes[index], "Strain" if found.phases.is_strain else "Shift of the peaks"
    marks = _series(found, found.x[:, index], 100 * found.phases.strain)
    title = f"{name} against {axis.name}"
    caption = f"{title}. Each phase counts from the position at which its own pattern holds."
    return Chart(f"strain-{index + 1}", title, Scale.of(axis), Scale(f"{name} (%)"), marks, caption)


def _patterns(found: Findings) -> Chart:
    assert found.phases
    numbers, title = range(len(found.phases.patterns)), "The pattern of each phase"
    lines = stacked(found.abscissa, found.phases.patterns, list(map(colour_of, numbers)))
    scales = Scale(labels.abscissa(found)), Scale(STACKED, names=list(map(letter, numbers)))
    return Chart("phase-patterns", title, *scales, lines, f"{title}. {STACKED_CAPTION}")
