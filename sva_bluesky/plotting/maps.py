"""The charts of a campaign on two or more axes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise, product

import numpy as np
from scipy.ndimage import distance_transform_edt

from ..science import Axis
from ..science.results.findings import Findings
from ..science.space.search_space import thinned
from ..science.strategies.isotherms import slow_axis
from .chart import (
    BLACK,
    GREY,
    PALETTE,
    SYMBOLS,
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
    dot_size,
    predicted,
    stars,
)

SLICE_CELLS, MAP_CELLS, REGION_CELLS = 30, 55, 220  # along a side
SLICES = 3
CROWDED = 500  # more points would hide the map of the uncertainty
MAX_REGIONS = 9  # whose patterns are drawn
REGIONS, NEXT = "Regions of like patterns", " (★ measure next)"
TRIANGLE = np.array([[1, 0], [0.5, 0.75**0.5]])  # where a step in each of the first two parts leads
PURPLES = ("#f6f1f8", "#b99acb", "#4b1a6b")


def charts(found: Findings) -> list[Chart]:
    if found.regions and found.regions.whole:
        return [_ternary(found, found.regions.whole), _patterns(found)]
    return _two_axes(found) if len(found.axes) == 2 else _more_axes(found)


def _two_axes(found: Findings) -> list[Chart]:
    assert found.regions is not None
    across, up = found.axes
    # True to shape, unless the axes are unlike or the sample is a narrow strip.
    shape = float(np.clip(up.span / across.span, 1 / 3, 3)) if up.units == across.units else None
    blank = Chart("", "", Scale.of(across), Scale.of(up), (), shape)
    bounds, centres = _plane(found, REGION_CELLS)
    labels = found.regions.label_at(centres).reshape(REGION_CELLS, -1)
    marks = _diagram(found, bounds, labels, lambda positions: positions)
    regions = replace(blank, key="regions", title=_title(found), marks=marks)
    if slow_axis(found.axes) is not None:  # a phase diagram, whose points did not follow the value
        return [regions, _patterns(found)]
    every = REGION_CELLS // MAP_CELLS
    outside = labels[every // 2 :: every, every // 2 :: every] < 0  # beyond the sample's edge
    return [*_maps(found, [blank], MAP_CELLS, outside), regions, _patterns(found)]


def _title(found: Findings) -> str:
    assert found.regions is not None
    return ("Phases" if found.regions.phases else REGIONS) + ", with 95% bands" * bool(found.regions.curves)


def _diagram(
    found: Findings,
    bounds: Sequence[np.ndarray],
    labels: np.ndarray,
    project: Callable[[np.ndarray], np.ndarray],
) -> list[Mark]:
    """Regions and boundaries. `labels` fill the cells, and `project` puts positions on the chart."""
    assert found.regions is not None
    x, y = bounds
    colours = np.where(labels < 0, np.nan, labels % len(PALETTE))
    marks: list[Mark] = [Image(x, y, colours, Shades(PALETTE, 0, len(PALETTE) - 1), opacity=0.22)]
    marks += [replace(dots, size=0.65 * dots.size) for dots in _members(found, project(found.x))]
    for curve in found.regions.curves:
        outline, line = project(np.vstack([curve.low, curve.high[::-1]])), project(curve.points)
        marks += [
            Area(outline[:, 0], outline[:, 1], colour=BLACK),
            Line(line[:, 0], line[:, 1], colour=BLACK),
        ]
    for region in np.unique(labels[labels >= 0]):
        depth = distance_transform_edt(np.pad(labels == region, 1))[1:-1, 1:-1]
        row, column = np.unravel_index(depth.argmax(), depth.shape)
        marks.append(Label(x[column], y[row], found.regions.name(region), size=13))
    return marks


def _ternary(found: Findings, whole: float) -> Chart:
    """The first part's corner is on the right, and the second's at the top."""
    assert found.regions is not None
    bounds = [np.linspace(0, 1, REGION_CELLS + 1), np.linspace(0, TRIANGLE[1, 1], REGION_CELLS + 1)]
    cells = np.stack(np.meshgrid(*((b[1:] + b[:-1]) / 2 for b in bounds)), -1).reshape(-1, 2)
    parts = cells @ np.linalg.inv(TRIANGLE)
    parts = np.column_stack([parts, 1 - parts.sum(1)])
    labels = np.where(parts.min(1) < 0, -1, found.regions.label_at(whole * parts[:, : len(found.axes)]))
    marks = _diagram(found, bounds, labels.reshape(REGION_CELLS, -1), lambda at: at[:, :2] / whole @ TRIANGLE)
    corners, names = np.vstack([TRIANGLE, [0, 0]]), [*(axis.name for axis in found.axes), "the rest"]
    for i, corner in enumerate(corners):
        others, middle = corners[[i - 1, i - 2]], corners.mean(0)
        x, y = corner + 0.14 * (corner - middle)
        marks += [Line(others[:, 0], others[:, 1], colour=BLACK, width=1), Label(x, y, names[i], size=12)]
        for share in (0.2, 0.4, 0.6, 0.8):
            ends = share * corner + (1 - share) * others
            x, y = ends[0] + 0.16 * ((corner + others[0]) / 2 - middle)
            marks += [
                Line(ends[:, 0], ends[:, 1], colour=GREY, width=0.4),
                Label(x, y, f"{share * whole:g}", size=8),
            ]
    return Chart(
        "regions", _title(found), Scale("", (-0.16, 1.16)), Scale("", (-0.1, 1.0)), marks, 1.1 / 1.32
    )


def _more_axes(found: Findings) -> list[Chart]:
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


def _colour(region: int) -> str:
    return PALETTE[region % len(PALETTE)]


def _members(found: Findings, at: np.ndarray) -> list[Dots]:
    assert found.regions is not None
    marks = []
    for label in np.unique(found.regions.labels):
        which = np.flatnonzero(found.regions.labels == label)
        colour, symbol = _colour(label), SYMBOLS[label % len(SYMBOLS)]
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


def _maps(found: Findings, blanks: list[Chart], cells: int, outside: np.ndarray | bool) -> list[Chart]:
    """The GP's mean on each plane, and then its uncertainty on each."""
    planes = [_plane(found, cells, blank.slab and (blank.slab[1] + blank.slab[2]) / 2) for blank in blanks]
    (x, y), centres = planes[0][0], np.vstack([centres for _, centres in planes])
    means, sds = np.where(outside, np.nan, np.reshape(predicted(found, centres), (2, -1, cells, cells)))
    spread = Shades(PURPLES, 0, float(np.nan_to_num(sds).max()) or 1.0, "standard deviation")
    ahead = found.x[:0] if found.next is None else found.next
    values, uncertainties = [], []
    for i, (blank, mean, sd) in enumerate(zip(blanks, means, sds, strict=True)):
        dots = _valued(found, found.x, np.flatnonzero(_slice(found, found.x, len(blanks)) == i))
        suggested = stars(*ahead[_slice(found, ahead, len(blanks)) == i, :2].T)
        marks: list[Mark] = [Image(x, y, mean, VALUE), dots, suggested]
        number, titles = "", ("Value, on the GP's mean" + NEXT * bool(len(ahead)), "The GP's uncertainty")
        if blank.slab:
            where = _stretch(found.axes[2], *blank.slab[1:])
            number, titles = f"-{i + 1}", (f"GP mean, {where}", f"Uncertainty, {where}")
        values.append(replace(blank, key=f"value{number}", title=titles[0], marks=marks))
        marks = [Image(x, y, sd, spread)]
        marks += [replace(dots, colour=BLACK, shades=None, size=4)] * (len(found.x) <= CROWDED)
        uncertainties.append(replace(blank, key=f"uncertainty{number}", title=titles[1], marks=marks))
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
        Line(found.abscissa, ((mean - mean.min()) * step + i).filled(np.nan), "", _colour(label))
        for i, (label, mean) in enumerate(means.items())
    ]
    regions = Scale("region", names=[found.regions.name(label) for label in means])
    return Chart("patterns", "The mean pattern of each region", Scale(found.abscissa_label), regions, lines)


TURN, TILT = np.radians(33), np.radians(17)
# Where a step along each of the three axes leads: to the right, and up.
VIEW = np.array(
    [
        [np.cos(TURN), -np.sin(TURN) * np.sin(TILT)],
        [np.sin(TURN), np.cos(TURN) * np.sin(TILT)],
        [0, np.cos(TILT)],
    ]
)
# For each axis, the corner at which its labelled edge begins, and the way out from that edge.
EDGES = (((0, 0, 0), (-0.06, -0.1)), ((1, 0, 0), (0.1, -0.08)), ((0, 0, 0), (-0.13, 0.0)))


@dataclass(frozen=True)
class Cube:
    """A 3D scatter, seen from a corner. It is a flat chart, so it needs no WebGL and can be lassoed."""

    axes: Sequence[Axis]  # only the first three are shown

    def project(self, positions: np.ndarray) -> np.ndarray:
        """(n, d) positions to their (n, 2) places on the chart."""
        low, span = np.array([(axis.low, axis.span) for axis in self.axes[:3]]).T
        return (positions[:, :3] - low) / span @ VIEW

    def chart(self, key: str, title: str, marks: Sequence[Mark]) -> Chart:
        corners = np.array(list(product((0, 1), repeat=3)))
        edges = [(a, b, np.full(3, np.nan)) for a, b in combinations(corners, 2) if abs(a - b).sum() == 1]
        right, up = (np.vstack(edges) @ VIEW).T
        frame: list[Mark] = [Line(right, up, colour=GREY, width=0.7)]
        for axis, step, (corner, out) in zip(self.axes, np.eye(3), EDGES, strict=False):
            form = "" if axis.choices else ".4g"
            low, high = (format(axis.value(end), form) for end in (axis.low, axis.high))
            for along, far, text in ((0.05, 1, low), (0.95, 1, high), (0.5, 1.9, Scale.of(axis).label)):
                x, y = (corner + along * step) @ VIEW + far * np.array(out)
                frame.append(Label(x, y, text, upright=bool(step[2] and along == 0.5)))
        if hidden := ", ".join(axis.name for axis in self.axes[3:]):
            title += f", at any {hidden}"
        return Chart(key, title, Scale("", (-0.36, 1.62)), Scale("", (-0.38, 1.25)), [*frame, *marks])
