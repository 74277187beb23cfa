"""The charts of a campaign's phases: their fractions, their strains and their patterns."""

from collections.abc import Sequence

import numpy as np

from ..science import Axis, Phases
from ..science.results.phases import letter
from .chart import PALETTE, SYMBOLS, Chart, Dots, Line, Scale, Shades

FRACTION = Shades(("#e4e9ee", "#56b4e9", "#08306b"), 0, 1, "fraction")


def charts(
    phases: Phases, axes: Sequence[Axis], x: np.ndarray, abscissa: np.ndarray | None, label: str
) -> list[Chart]:
    """Maps show the first two axes."""
    size, scales = float(np.clip(100 / np.sqrt(len(x)), 3, 7)), [Scale.of(axis) for axis in axes]

    def series(along: np.ndarray, values: np.ndarray) -> list[Dots]:
        return [
            Dots(
                along, own, f"phase {k}, {letter(k)}", _colour(k), symbol=SYMBOLS[k % len(SYMBOLS)], size=size
            )
            for k, own in enumerate(values.T)
        ]

    if len(axes) == 1:
        share = Scale("fraction", (-0.05, 1.25))  # with room for the legend
        shown = [Chart("fractions", "Phase fractions", scales[0], share, series(x[:, 0], phases.fractions))]
    else:
        maps = [Dots(x[:, 0], x[:, 1], "", own, FRACTION, size=1.4 * size) for own in phases.fractions.T]
        shown = [
            Chart(f"phase-{k}", f"Phase {k}, {letter(k)}", scales[0], scales[1], [m])
            for k, m in enumerate(maps)
        ]
    name = "strain" if phases.is_strain else "shift of the peaks"
    for i, (axis, scale) in enumerate(zip(axes[:2], scales, strict=False), 1):
        marks = series(x[:, i - 1], 100 * phases.strain)
        title = f"{name.capitalize()} against {axis.name}"
        shown.append(Chart(f"strain-{i}", title, scale, Scale(f"{name} (%)"), marks))
    rows = (phases.patterns.T - np.nanmin(phases.patterns, axis=1)).T
    rows = 0.95 * rows / (np.nanmax(rows) or 1)
    q = np.arange(rows.shape[1]) if abscissa is None else abscissa
    lines = [Line(q, row + k, colour=_colour(k), width=1) for k, row in enumerate(rows)]
    across = Scale(label or ("bin" if abscissa is None else "abscissa"))
    up = Scale("phase", names=[letter(k) for k in range(len(rows))])
    return [*shown, Chart("phase-patterns", "The pattern of each phase", across, up, lines)]


def _colour(phase: int) -> str:
    return PALETTE[phase % len(PALETTE)]
