"""The charts of a campaign on two or more axes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..agent.findings import Findings
from ..science.space import thinned
from .chart import PALETTE, SYMBOLS, Chart, Dots, Image, Line, Mark, Scale, Shades
from .common import VALUE, dot_size, next_points, predicted

CELLS, REGION_CELLS = 56, 110  # along a side
SLICES = 3
MOST_REGIONS = 9  # whose patterns are drawn
DOUBT = ("#f6f1f8", "#b99acb", "#4b1a6b")


def charts(found: Findings) -> list[Chart]:
    assert found.regions is not None
    across, up = found.axes[:2]
    # True to shape, unless the axes are unlike or the sample is a narrow strip.
    shape = float(np.clip(up.span / across.span, 1 / 3, 3)) if up.units == across.units else 1.0
    blank = Chart("", "", Scale.of(across), Scale.of(up), (), shape)
    if len(found.axes) == 2:
        maps = _maps(found, [blank])
    else:
        third = found.axes[2]
        cuts = pairwise(np.linspace(third.low, third.high, SLICES + 1).tolist())
        maps = _maps(found, [replace(blank, slab=(third.name, *cut)) for cut in cuts])
    return [*maps, _regions(found, blank), _patterns(found)]


def _plane(found: Findings, cells: int, third: float | None = None) -> tuple[list[np.ndarray], np.ndarray]:
    """Cells' edges, and their centres. Further axes are held where the value is highest."""
    bounds = [np.linspace(axis.low, axis.high, cells + 1) for axis in found.axes[:2]]
    centres = np.tile(found.x[found.values.argmax()], (cells**2, 1))
    centres[:, :2] = np.stack(np.meshgrid(*((b[1:] + b[:-1]) / 2 for b in bounds)), -1).reshape(-1, 2)
    if third is not None:
        centres[:, 2] = third
    return bounds, centres


def _maps(found: Findings, blanks: list[Chart]) -> list[Chart]:
    """The GP's mean on each plane, and then its uncertainty on each."""
    cells = CELLS if len(blanks) == 1 else CELLS // 2
    planes = [_plane(found, cells, blank.slab and (blank.slab[1] + blank.slab[2]) / 2) for blank in blanks]
    (x, y), centres = planes[0][0], np.vstack([centres for _, centres in planes])
    fields = np.array(predicted(found, centres))
    if len(blanks) == 1 and found.regions:
        fields[:, found.regions.label_at(centres) < 0] = np.nan
    doubt = Shades(DOUBT, 0, float(np.nan_to_num(fields[1]).max()) or 1.0, "standard deviation")
    values, doubts = [], []
    for i, (blank, mean, sd) in enumerate(zip(blanks, *fields.reshape(2, -1, cells, cells), strict=True)):
        which = np.flatnonzero(_slab(found, found.x, len(blanks)) == i)
        which = which[np.argsort(found.values[which])]
        dots = Dots(*found.x[which, :2].T, "", found.values[which], VALUE, which, size=dot_size(found))
        ahead = next_points(found, lambda at, i=i: at[_slab(found, at, len(blanks)) == i, :2].T)  # type: ignore[misc]
        number, titles = "", ("Scientific value, on the GP's mean", "The GP's uncertainty")
        if blank.slab:
            name, low, high = blank.slab
            where = f"{name} {low:.4g} to {high:.4g} {found.axes[2].units}".strip()
            number, titles = f"-{i + 1}", (f"Value, {where}", f"Uncertainty, {where}")
        marks = [Image(x, y, mean, VALUE), dots, *ahead]
        values.append(replace(blank, key=f"value{number}", title=titles[0], marks=marks))
        marks = [Image(x, y, sd, doubt), replace(dots, colour="#1d2733", shades=None, size=4)]
        doubts.append(replace(blank, key=f"uncertainty{number}", title=titles[1], marks=marks))
    return values + doubts


def _slab(found: Findings, positions: np.ndarray, slabs: int) -> np.ndarray:
    axis = found.axes[min(2, len(found.axes) - 1)]
    return np.clip((positions[:, :3][:, -1] - axis.low) / axis.span * slabs, 0, slabs - 1).astype(int)


def _regions(found: Findings, blank: Chart) -> Chart:
    regions, marks = found.regions, list[Mark]()
    assert regions is not None
    if plane := len(found.axes) == 2:
        (x, y), centres = _plane(found, REGION_CELLS)
        labels = regions.label_at(centres).reshape(REGION_CELLS, -1)
        shades = Shades(PALETTE, 0, len(PALETTE) - 1)
        marks.append(Image(x, y, np.where(labels < 0, np.nan, labels % len(PALETTE)), shades, opacity=0.3))
    for label in np.unique(regions.labels):
        which = np.flatnonzero(regions.labels == label)
        colour, symbol = PALETTE[label % len(PALETTE)], SYMBOLS[label % len(SYMBOLS)]
        marks.append(Dots(*found.x[which, :2].T, "", colour, None, which, symbol, dot_size(found)))
    seen = "" if plane else f", seen along {', '.join(axis.name for axis in found.axes[2:])}"
    return replace(blank, key="regions", title=f"Regions of like patterns{seen}", marks=marks)


def _patterns(found: Findings) -> Chart:
    assert found.regions is not None
    labels = found.regions.labels
    if found.y.shape[1] == 1:
        dots = Dots(labels, found.y[:, 0], which=np.arange(len(labels)))
        names = [str(label) for label in range(labels.max() + 1)]
        return Chart("patterns", "The readings", Scale("region", names=names), Scale("reading"), [dots])
    means = {}
    for label in np.unique(labels)[:MOST_REGIONS]:
        which = np.flatnonzero(labels == label)
        means[label] = np.ma.masked_invalid(found.y[which[thinned(len(which), 100)]]).mean(0)
    step = 1.25 / (np.ma.ptp(np.ma.array(list(means.values())), axis=1).max() or 1.0)
    lines = [
        Line(
            found.abscissa, ((mean - mean.min()) * step + i).filled(np.nan), "", PALETTE[label % len(PALETTE)]
        )
        for i, (label, mean) in enumerate(means.items())
    ]
    regions = Scale("region", names=[str(label) for label in means])
    return Chart("patterns", "The mean pattern of each region", Scale(found.abscissa_label), regions, lines)
