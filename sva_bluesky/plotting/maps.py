"""The charts of a campaign on two or more axes."""

from dataclasses import replace
from itertools import count, pairwise

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..science import Axis, RegionMap
from ..science.results.findings import Findings
from ..science.space.search_space import thinned
from ..science.strategies.isotherms import slow_axis
from . import labels
from .chart import (
    BLACK,
    PALETTE,
    STACKED,
    STACKED_CAPTION,
    VALUE,
    Area,
    Chart,
    Dots,
    Image,
    Label,
    Line,
    Mark,
    Scale,
    Shades,
    colour_of,
    dot_size,
    predicted,
    stacked,
    stars,
    symbol_of,
)
from .line import VALUE_CAPTION
from .projections import CORNERS, Cube, Plane, Triangle, projection

SLICE_CELLS, MAP_CELLS, REGION_CELLS = 30, 55, 220  # along a side
SLICES = 3
CROWDED = 500  # more points would hide the map of the uncertainty
MAX_REGIONS = 9  # whose patterns are drawn
PURPLES = ("#f6f1f8", "#b99acb", "#4b1a6b")
Slab = tuple[str, float, float] | None


def charts(found: Findings) -> list[Chart]:
    view = projection(found)
    if isinstance(view, Cube):
        return _more_axes(found, view)
    bounds, cells = _cells(found, view)
    regions = [_regions(found, view, _fields(found, view, bounds, cells)), _patterns(found)]
    if isinstance(view, Triangle) or slow_axis(found.axes) is not None:  # its points did not follow the value
        return regions
    every = REGION_CELLS // MAP_CELLS
    outside = cells[every // 2 :: every, every // 2 :: every] < 0  # beyond the sample's edge
    return [*_maps(found, [None], MAP_CELLS, outside), *regions]


def region_name(regions: RegionMap, region: int) -> str:
    return regions.name(region) if regions.phases else f"region {region}"


def _styles(regions: RegionMap) -> np.ndarray:
    """The number of each region's colour and symbol. While they last, a pure phase keeps its own."""
    spare = count(1 + max((phase for held in regions.phases for phase in held), default=0))
    styles = np.array([held[0] if len(held) == 1 else next(spare) for held in regions.phases])
    return styles if len(styles) and styles.max() < len(PALETTE) else np.arange(regions.labels.max() + 1)


def _cells(found: Findings, view: Plane | Triangle) -> tuple[list[np.ndarray], np.ndarray]:
    """The edges of fine cells, and the region of each."""
    assert found.regions is not None
    if isinstance(view, Plane):
        bounds, centres = _plane(found, REGION_CELLS)
        return bounds, found.regions.label_at(centres).reshape(REGION_CELLS, -1)
    bounds = [np.linspace(0, side, REGION_CELLS + 1) for side in CORNERS.max(0)]
    parts = view.parts(_centres(bounds))
    cells = np.where((parts < view.least).any(1), -1, found.regions.label_at(parts[:, : len(found.axes)]))
    return bounds, cells.reshape(REGION_CELLS, -1)


def _fields(
    found: Findings, view: Plane | Triangle, bounds: list[np.ndarray], cells: np.ndarray
) -> list[Mark]:
    """The regions, their points, their boundaries and their names."""
    assert found.regions is not None
    x, y = bounds
    colours = np.where(cells < 0, np.nan, _styles(found.regions)[cells] % len(PALETTE))
    marks: list[Mark] = [Image(x, y, colours, Shades(PALETTE, 0, len(PALETTE) - 1), opacity=0.22)]
    marks += [replace(dots, size=0.75 * dots.size) for dots in _members(found, view.project(found.x))]
    for i, curve in enumerate(found.regions.curves):
        outline, line = view.project(np.vstack([curve.low, curve.high[::-1]])), view.project(curve.points)
        marks += [
            Area(outline[:, 0], outline[:, 1], "" if i else "95% band", BLACK),
            Line(line[:, 0], line[:, 1], "" if i else "boundary", BLACK),
        ]
    for region in np.unique(cells[cells >= 0]):
        depth = distance_transform_edt(np.pad(cells == region, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        marks.append(Label(x[column], y[row], found.regions.name(region), size=1.2, boxed=True))
    return marks


def _regions(found: Findings, view: Plane | Triangle | Cube, marks: list[Mark]) -> Chart:
    assert found.regions is not None
    is_diagram = isinstance(view, Triangle) or slow_axis(found.axes) is not None
    of_phases = "Phase diagram" if is_diagram else "Map of the phases"
    title = of_phases if found.regions.phases else "Regions of similar patterns"
    caption = f"{title}. Each symbol is a measurement, in the colour of its region."
    caption += " Greek letters name the phases of each region." * bool(found.regions.phases)
    caption += " Lines are the boundaries, and grey bands their 95% intervals." * bool(found.regions.curves)
    return view.chart("regions", title, [*marks, *stars(*view.project(_ahead(found)).T)], caption)


def _more_axes(found: Findings, cube: Cube) -> list[Chart]:
    third, seen = found.axes[2], cube.project(found.x)
    marks = [_valued(found, seen, np.arange(len(seen))), *stars(*cube.project(_ahead(found)).T)]
    slices = min(SLICES, len(third.choices or range(SLICES)))
    cuts = pairwise(np.linspace(third.low, third.high, slices + 1).tolist())
    caption = f"The scientific value of each measurement. {VALUE_CAPTION}"
    return [
        cube.chart("value", "Scientific value", marks, caption),
        _regions(found, cube, [*_members(found, seen)]),
        _patterns(found),
        *_maps(found, [(third.name, *cut) for cut in cuts], SLICE_CELLS, False),
    ]


def _ahead(found: Findings) -> np.ndarray:
    return found.x[:0] if found.next is None else found.next


def _valued(found: Findings, at: np.ndarray, which: np.ndarray) -> Dots:
    """The most valuable lie on top."""
    which = which[np.argsort(found.values[which])]
    return Dots(at[which, 0], at[which, 1], "", found.values[which], VALUE, which, size=dot_size(found))


def _members(found: Findings, at: np.ndarray) -> list[Dots]:
    assert found.regions is not None
    marks, size = [], dot_size(found)
    for region, style in sorted(enumerate(_styles(found.regions)), key=lambda pair: pair[1]):
        which, name = np.flatnonzero(found.regions.labels == region), region_name(found.regions, region)
        marks.append(
            Dots(at[which, 0], at[which, 1], name, colour_of(style), None, which, symbol_of(style), size)
        )
    return marks


def _centres(bounds: list[np.ndarray]) -> np.ndarray:
    return np.stack(np.meshgrid(*((b[1:] + b[:-1]) / 2 for b in bounds)), -1).reshape(-1, 2)


def _plane(found: Findings, cells: int, slab: Slab = None) -> tuple[list[np.ndarray], np.ndarray]:
    """Cells' edges, and their centres. Further axes are held where the value is highest."""
    bounds = [np.linspace(axis.low, axis.high, cells + 1) for axis in found.axes[:2]]
    centres = np.tile(found.x[found.values.argmax()], (cells**2, 1))
    centres[:, :2] = _centres(bounds)
    if slab:
        centres[:, 2] = (slab[1] + slab[2]) / 2
    return bounds, centres


def _maps(found: Findings, slabs: list[Slab], cells: int, outside: np.ndarray | bool) -> list[Chart]:
    """The GP's mean on each plane, and then its uncertainty on each."""
    planes, plane, ahead = [_plane(found, cells, slab) for slab in slabs], Plane(found.axes), _ahead(found)
    (x, y), centres = planes[0][0], np.vstack([centres for _, centres in planes])
    means, sds = np.where(outside, np.nan, np.reshape(predicted(found, centres), (2, -1, cells, cells)))
    spread = Shades(PURPLES, 0, float(np.nan_to_num(sds).max()) or 1.0, "Standard deviation")
    values, uncertainties = [], []
    for i, (slab, mean, sd) in enumerate(zip(slabs, means, sds, strict=True)):
        number, where = (f"-{i + 1}", f", {_stretch(found.axes[2], *slab[1:])}") if slab else ("", "")
        dots = _valued(found, found.x, np.flatnonzero(_slice(found, found.x, len(slabs)) == i))
        marks = [Image(x, y, mean, VALUE), dots, *stars(*ahead[_slice(found, ahead, len(slabs)) == i, :2].T)]
        caption = (
            f"The scientific value of each measurement (circles), on the mean of a Gaussian process{where}. "
            + VALUE_CAPTION
        )
        title = f"Value{where}" if slab else "Scientific value"
        values.append(
            replace(plane.chart(f"value{number}", title, marks, caption), slab=slab, part=where[2:])
        )
        marks = [Image(x, y, sd, spread)]
        marks += [replace(dots, colour=BLACK, shades=None, size=4)] * (len(found.x) <= CROWDED)
        caption = f"The standard deviation of the Gaussian process of the scientific value{where}."
        chart = plane.chart(
            f"uncertainty{number}", f"S.d.{where}" if slab else "Uncertainty of the value", marks, caption
        )
        uncertainties.append(replace(chart, slab=slab, part=where[2:]))
    return values + uncertainties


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
    own, styles = found.regions.labels, _styles(found.regions)
    names = [found.regions.name(region) for region in range(len(styles))]
    if found.y.shape[1] == 1:
        marks = [replace(dots, name="") for dots in _members(found, np.column_stack([own, found.y]))]
        scales = Scale("Region", (-0.5, len(names) - 0.5), names=names), Scale(labels.SIGNAL)
        return Chart("patterns", "The readings", *scales, marks, "The detector's readings in each region.")
    members = (np.flatnonzero(own == region) for region in range(min(len(names), MAX_REGIONS)))
    means = np.ma.array(
        [np.ma.masked_invalid(found.y[rows[thinned(len(rows), 100)]]).mean(0) for rows in members]
    )
    lines = stacked(found.abscissa, means.filled(np.nan), [colour_of(style) for style in styles])
    title = "The mean pattern of each region"
    scales = Scale(labels.abscissa(found)), Scale(STACKED, names=names[:MAX_REGIONS])
    return Chart("patterns", title, *scales, lines, f"{title}. {STACKED_CAPTION}")
