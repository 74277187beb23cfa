"""A chart as plain data. It is defined once, and each back end draws it.

All text is plain text. The colours are Okabe and Ito's, which colour-blind readers can tell apart.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..science import Axis
from ..science.models.value_map import value_map
from ..science.results.findings import Findings

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3b4754")
BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK = PALETTE
GREY = "#8793a0"
LABEL_ROWS = 3
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "star", "x")


@dataclass(frozen=True)
class Scale:
    """One side of a chart. Without a label it is not drawn."""

    label: str
    limits: tuple[float, float] | None = None
    axis: str | None = None  # the campaign's axis that it shows, so that queued points can be drawn on it
    names: Sequence[str] = ()  # in place of the numbers 0, 1, 2...

    @classmethod
    def of(cls, axis: Axis) -> "Scale":
        margin = 0.5 if axis.choices else 0.015 * axis.span
        label = f"{axis.name} ({axis.units})" if axis.units else axis.name
        names = tuple(map(str, axis.choices or ()))
        return cls(label, (axis.low - margin, axis.high + margin), axis.name, names)


@dataclass(frozen=True)
class Shades:
    """From numbers to colours. With a label, it gets a colour bar."""

    colours: str | Sequence[str]  # a colour map that both libraries name, such as "viridis", or its colours
    low: float
    high: float
    label: str = ""


@dataclass(frozen=True)
class Dots:
    x: ArrayLike
    y: ArrayLike
    name: str = ""  # for the legend
    colour: str | np.ndarray = BLUE  # an array goes through `shades`
    shades: Shades | None = None
    which: ArrayLike | None = None  # the measurement behind each dot, counted from 0, to link its pattern
    symbol: str = "circle"
    size: float = 8  # across, in pixels
    x_error: ArrayLike | None = None
    y_error: ArrayLike | None = None


@dataclass(frozen=True)
class Line:
    x: ArrayLike
    y: ArrayLike
    name: str = ""
    colour: str = BLUE
    dashed: bool = False
    width: float = 1.5


@dataclass(frozen=True)
class Band:
    x: ArrayLike
    low: ArrayLike
    high: ArrayLike
    name: str = ""
    colour: str = BLUE


@dataclass(frozen=True)
class Area:
    """The inside of an outline."""

    x: ArrayLike
    y: ArrayLike
    name: str = ""
    colour: str = BLUE


@dataclass(frozen=True)
class Image:
    x: np.ndarray  # the cells' edges, rising
    y: np.ndarray
    z: np.ndarray  # (len(y) - 1, len(x) - 1); NaN is left clear
    shades: Shades
    opacity: float = 1.0
    which: ArrayLike | None = None  # the measurement behind each column


@dataclass(frozen=True)
class Rule:
    """An upright line across the chart. With a text, its error is drawn too."""

    x: float
    error: float = 0.0
    text: str = ""
    colour: str = RED


@dataclass(frozen=True)
class Label:
    x: float
    y: float
    text: str
    upright: bool = False
    size: float = 10  # in points


Mark = Dots | Line | Band | Area | Image | Rule | Label


@dataclass(frozen=True)
class Chart:
    key: str  # names its files
    title: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]  # the last is on top
    shape: float | None = None  # height over width, for a map that should be true to the sample
    slab: tuple[str, float, float] | None = None  # for a slice: the axis across it, and the stretch it holds


def label_rows(chart: Chart) -> dict[Rule, int]:
    """The row above the chart for each rule's text, so that none covers another. Some may find no room."""
    rules = sorted((m for m in chart.marks if isinstance(m, Rule) and m.text), key=lambda rule: rule.x)
    room = 0.2 * (chart.x.limits[1] - chart.x.limits[0]) if chart.x.limits else np.inf
    last: list[float] = []  # in each row
    rows = {}
    for rule in rules:
        row = next((i for i, x in enumerate(last) if rule.x - x > room), len(last))
        if row < LABEL_ROWS:
            rows[rule], last[row : row + 1] = row, [rule.x]
    return rows


def grid(charts: Sequence[Chart]) -> tuple[int, int]:
    """Rows and columns. Charts of one abscissa are stacked, and others tiled."""
    stacked = all(chart.x == charts[0].x and not chart.shape for chart in charts)
    columns = 1 if stacked else 2 if len(charts) in (2, 4) else 3
    return math.ceil(len(charts) / columns), columns


VALUE = Shades("viridis", 0, 1, "value")


def predicted(found: Findings, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The GP's mean and standard deviation of the value."""
    low, span = np.array([(axis.low, axis.span) for axis in found.axes]).T
    return value_map((found.x - low) / span, found.values, (positions - low) / span)


def dot_size(found: Findings) -> float:
    return float(np.clip(120 / np.sqrt(len(found.x)), 4, 9))


def edges(centres: np.ndarray, margin: float) -> np.ndarray:
    return np.r_[centres[0] - margin, (centres[1:] + centres[:-1]) / 2, centres[-1] + margin]


def stars(x: np.ndarray, y: np.ndarray, name: str = "") -> Dots:
    """Where an analysis suggests to measure."""
    return Dots(x, y, name, ORANGE, symbol="star", size=14)
