"""The charts of a campaign on two or more axes."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from ..science import Axis
from ..science.results.findings import Findings
from ..science.space.search_space import thinned
from .chart import BLACK, PALETTE, SYMBOLS, Chart, Dots, Image, Line, Mark, Scale, Shades
from .common import VALUE, dot_size, predicted, stars
from .cube import Cube

SLICE_CELLS, REGION_CELLS = 30, 110  # along a side
SLICES = 3
CROWDED = 500  # more points would hide the map of the uncertainty
MAX_REGIONS = 9  # whose patterns are drawn
REGIONS, NEXT = "Regions of like patterns", " (★ measure next)"
DOUBT = ("#f6f1f8", "#b99acb", "#4b1a6b")


def charts(found: Findings) -> list[Chart]:
    return _flat(found) if len(found.axes) == 2 else _solid(found)


def _flat(found: Findings) -> list[Chart]:
    assert found.regions is not None
    across, up = found.axes
    # True to shape, unless the axes are unlike or the sample is a narrow strip.
    shape = float(np.clip(up.span / across.span, 1 / 3, 3)) if up.units == across.units else None
    blank = Chart("", "", Scale.of(across), Scale.of(up), (), shape)
    (x, y), centres = _plane(found, REGION_CELLS)
    labels = found.regions.label_at(centres).reshape(REGION_CELLS, -1)
    shades = Shades(PALETTE, 0, len(PALETTE) - 1)
    areas = Image(x, y, np.where(labels < 0, np.nan, labels % len(PALETTE)), shades, opacity=0.3)
    regions = replace(blank, key="regions", title=REGIONS, marks=[areas, *_members(found, found.x)])
    gone = labels[::2, ::2] < 0  # beyond the sample's edge
    return [*_maps(found, [blank], REGION_CELLS // 2, gone), regions, _patterns(found)]


def _solid(found: Findings) -> list[Chart]:
    cube, (across, up, third) = Cube(found.axes), found.axes[:3]
    seen, slices = cube.project(found.x), min(SLICES, len(third.choices or range(SLICES)))
    marks = [_valued(found, seen, np.arange(len(seen)))]
    marks += [] if found.next is None else [stars(*cube.project(found.next).T)]
    cuts = pairwise(np.linspace(third.low, third.high, slices + 1).tolist())
    blanks = [Chart("", "", Scale.of(across), Scale.of(up), (), slab=(third.name, *cut)) for cut in cuts]
    return [
        cube.chart("value", "Scientific value" + NEXT * (found.next is not None), marks),
        cube.chart("regions", REGIONS, _members(found, seen)),
        _patterns(found),
        *_maps(found, blanks, SLICE_CELLS, False),
    ]


def _valued(found: Findings, at: np.ndarray, which: np.ndarray) -> Dots:
    """The most valuable lie on top."""
    which = which[np.argsort(found.values[which])]
    return Dots(at[which, 0], at[which, 1], "", found.values[which], VALUE, which, size=dot_size(found))


def _members(found: Findings, at: np.ndarray) -> list[Dots]:
    assert found.regions is not None
    marks = []
    for label in np.unique(found.regions.labels):
        which = np.flatnonzero(found.regions.labels == label)
        colour, symbol = PALETTE[label % len(PALETTE)], SYMBOLS[label % len(SYMBOLS)]
        marks.append(Dots(at[which, 0], at[which, 1], "", colour, None, which, symbol, dot_size(found)))
    return marks


def _plane(found: Findings, cells: int, third: float | None = None) -> tuple[list[np.ndarray], np.ndarray]:
    """Cells' edges, and their centres. Further axes are held where the value is highest."""
    bounds = [np.linspace(axis.low, axis.high, cells + 1) for axis in found.axes[:2]]
    centres = np.tile(found.x[found.values.argmax()], (cells**2, 1))
    centres[:, :2] = np.stack(np.meshgrid(*((b[1:] + b[:-1]) / 2 for b in bounds)), -1).reshape(-1, 2)
    if third is not None:
        centres[:, 2] = third
    return bounds, centres


def _maps(found: Findings, blanks: list[Chart], cells: int, gone: np.ndarray | bool) -> list[Chart]:
    """The GP's mean on each plane, and then its uncertainty on each."""
    planes = [_plane(found, cells, blank.slab and (blank.slab[1] + blank.slab[2]) / 2) for blank in blanks]
    (x, y), centres = planes[0][0], np.vstack([centres for _, centres in planes])
    means, sds = np.where(gone, np.nan, np.reshape(predicted(found, centres), (2, -1, cells, cells)))
    doubt = Shades(DOUBT, 0, float(np.nan_to_num(sds).max()) or 1.0, "standard deviation")
    ahead = found.x[:0] if found.next is None else found.next
    values, doubts = [], []
    for i, (blank, mean, sd) in enumerate(zip(blanks, means, sds, strict=True)):
        dots = _valued(found, found.x, np.flatnonzero(_slice(found, found.x, len(blanks)) == i))
        marks: list[Mark] = [
            Image(x, y, mean, VALUE),
            dots,
            stars(*ahead[_slice(found, ahead, len(blanks)) == i, :2].T),
        ]
        number, titles = "", ("Value, on the GP's mean" + NEXT * bool(len(ahead)), "The GP's uncertainty")
        if blank.slab:
            where = _stretch(found.axes[2], *blank.slab[1:])
            number, titles = f"-{i + 1}", (f"GP mean, {where}", f"Uncertainty, {where}")
        values.append(replace(blank, key=f"value{number}", title=titles[0], marks=marks))
        marks = [Image(x, y, sd, doubt)]
        marks += [replace(dots, colour=BLACK, shades=None, size=4)] * (len(found.x) <= CROWDED)
        doubts.append(replace(blank, key=f"uncertainty{number}", title=titles[1], marks=marks))
    return values + doubts


def _slice(found: Findings, positions: np.ndarray, slices: int) -> np.ndarray:
    axis = found.axes[:3][-1]
    return np.clip((positions[:, :3][:, -1] - axis.low) / axis.span * slices, 0, slices - 1).astype(int)


def _stretch(axis: Axis, low: float, high: float) -> str:
    if axis.choices:
        held = [c for i, c in enumerate(axis.choices) if low <= i < high or i == high == axis.high]
        return f"{axis.name} {', '.join(map(str, held))}"
    return f"{axis.name} {low:.4g} to {high:.4g} {axis.units}".strip()


def _patterns(found: Findings) -> Chart:
    assert found.regions is not None
    labels = found.regions.labels
    if found.y.shape[1] == 1:
        dots = Dots(labels, found.y[:, 0], which=np.arange(len(labels)))
        names = [str(label) for label in range(labels.max() + 1)]
        return Chart("patterns", "The readings", Scale("region", names=names), Scale("reading"), [dots])
    means = {}
    for label in np.unique(labels)[:MAX_REGIONS]:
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
