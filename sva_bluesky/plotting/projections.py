"""How positions on two or more axes lie on a flat chart: as they are, in a triangle, or in a cube."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Self

import numpy as np

from ..science import Axis
from ..science.results.findings import Findings
from .chart import BLACK, GREY, Chart, Label, Line, Mark, Scale
from .labels import with_units

CORNERS = np.array([[1, 0], [0.5, 0.75**0.5], [0, 0]])  # of a ternary's three parts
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
EDGES = (((0, 0, 0), (-0.02, -0.08)), ((1, 0, 0), (0.04, -0.075)), ((0, 0, 0), (-0.1, 0.0)))


def _bare(key: str, title: str, marks: Sequence[Mark], caption: str, *limits: tuple[float, float]) -> Chart:
    """True to shape, and without sides of its own."""
    across, up = limits
    return Chart(key, title, Scale("", across), Scale("", up), marks, caption, np.ptp(up) / np.ptp(across))


def _slant(way: np.ndarray) -> float:
    """The angle of a text that runs along a line, and is not upside down."""
    return 90 - (90 - float(np.degrees(np.arctan2(way[1], way[0])))) % 180


@dataclass(frozen=True)
class Plane:
    """The first two axes."""

    axes: Sequence[Axis]

    def project(self, positions: np.ndarray) -> np.ndarray:
        """(n, d) positions to their (n, 2) places on the chart."""
        return positions[:, :2]

    def chart(self, key: str, title: str, marks: Sequence[Mark], caption: str) -> Chart:
        """True to shape, unless the axes are unlike or the sample is a narrow strip."""
        across, up = self.axes[:2]
        is_sample = len(self.axes) == 2 and up.units == across.units
        shape = float(np.clip(up.span / across.span, 1 / 3, 3)) if is_sample else None
        return Chart(key, title, Scale.of(across), Scale.of(up), marks, caption, shape)


@dataclass(frozen=True)
class Triangle:
    """Three parts of a `whole`. The first part's corner is on the right, and the second's at the top."""

    axes: Sequence[Axis]  # the third part may have none
    whole: float
    least: np.ndarray  # of each part, so that a corner of the ternary can fill the chart

    @classmethod
    def around(cls, axes: Sequence[Axis], whole: float, x: np.ndarray) -> Self:
        """The smallest that holds the positions, and has round numbers on its edges."""
        shares = np.column_stack([x[:, :2], whole - x[:, :2].sum(1)]) / whole
        tenths = np.floor(10 * shares.min(0).clip(0))
        return cls(axes, whole, whole * tenths / 10 * (tenths.sum() < 10))

    @property
    def side(self) -> float:
        return self.whole - self.least.sum()

    def project(self, positions: np.ndarray) -> np.ndarray:
        return (positions[:, :2] - self.least[:2]) / self.side @ CORNERS[:2]

    def parts(self, places: np.ndarray) -> np.ndarray:
        """The three parts at (n, 2) places. Outside the triangle, one is below its least."""
        two = self.least[:2] + self.side * places @ np.linalg.inv(CORNERS[:2])
        return np.column_stack([two, self.whole - two.sum(1)])

    def chart(self, key: str, title: str, marks: Sequence[Mark], caption: str) -> Chart:
        first, second = self.axes[:2]
        rest = with_units(f"{self.whole:g} − {first.name} − {second.name}", first.units)
        names = [*(Scale.of(axis).label for axis in self.axes), rest]
        tenths = round(10 * self.side / self.whole)
        shares = np.linspace(0, 1, 1 + (tenths if 2 < tenths < 10 else 5))[1:-1]
        grid: list[Mark] = []
        outline = CORNERS[[0, 1, 2, 0]]
        rim: list[Mark] = [Line(outline[:, 0], outline[:, 1], colour=BLACK, width=1.2)]
        for i, corner in enumerate(CORNERS):  # each part's scale rises along the edge that ends in its corner
            start, other = CORNERS[i - 1], CORNERS[i - 2]
            middle, out = (start + corner) / 2, start - other
            x, y = middle + 0.15 * (middle - other)
            rim.append(Label(x, y, names[i], _slant(corner - start), 1.15))
            for share in shares:  # each tick continues its line of the grid
                tick = start + share * (corner - start)
                ends, (x, y) = np.array([tick + 0.02 * out, tick - (1 - share) * out]), tick + 0.06 * out
                grid.append(Line(ends[:, 0], ends[:, 1], colour=GREY, width=0.6))
                rim.append(Label(x, y, f"{self.least[i] + share * self.side:g}"))
        return _bare(key, title, [*grid, *marks, *rim], caption, (-0.015, 1.015), (-0.16, 0.88))


@dataclass(frozen=True)
class Cube:
    """A 3D scatter, seen from a corner. It is a flat chart, so it needs no WebGL and can be lassoed."""

    axes: Sequence[Axis]  # only the first three are shown

    def project(self, positions: np.ndarray) -> np.ndarray:
        low, span = np.array([(axis.low, axis.span) for axis in self.axes[:3]]).T
        return (positions[:, :3] - low) / span @ VIEW

    def chart(self, key: str, title: str, marks: Sequence[Mark], caption: str) -> Chart:
        corners = np.array(list(product((0, 1), repeat=3)))
        edges = [(a, b, np.full(3, np.nan)) for a, b in combinations(corners, 2) if abs(a - b).sum() == 1]
        right, up = (np.vstack(edges) @ VIEW).T
        frame: list[Mark] = [Line(right, up, colour=GREY, width=0.9)]
        for axis, step, (corner, out) in zip(self.axes, np.eye(3), EDGES, strict=False):
            form = "" if axis.choices else ".4g"
            low, high = (format(axis.value(end), form) for end in (axis.low, axis.high))
            for along, far, text in ((0.08, 0.8, low), (0.92, 0.8, high), (0.5, 1.8, Scale.of(axis).label)):
                x, y = (corner + along * step) @ VIEW + far * np.array(out)
                frame.append(Label(x, y, text, _slant(step @ VIEW)))
        if hidden := ", ".join(axis.name for axis in self.axes[3:]):
            title, caption = f"{title}, at any {hidden}", f"{caption} Points at any {hidden} are shown."
        return _bare(key, title, [*frame, *marks], caption, (-0.23, 1.44), (-0.3, 1.23))


def projection(found: Findings) -> Plane | Triangle | Cube:
    if found.regions and found.regions.whole:
        return Triangle.around(found.axes, found.regions.whole, found.x)
    return Plane(found.axes) if len(found.axes) == 2 else Cube(found.axes)
