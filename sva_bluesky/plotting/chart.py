"""A chart as plain data. It is defined once, and each back end draws it.

All text is plain text. The colours are Okabe and Ito's, which colour-blind readers can tell apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ..science import Axis
from ..science.models.value_map import value_map
from ..science.results.findings import Findings
from .labels import with_units

PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#3b4754")
BLUE, ORANGE, GREEN, PINK, SKY, RED, BLACK = PALETTE
GREY = "#8793a0"
TALL = 1.5  # maps that are so much higher than wide go side by side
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
        label = with_units(axis.name, axis.units)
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
    size: float = 8  # across, in a screen's pixels
    x_error: ArrayLike | None = None
    y_error: ArrayLike | None = None

    @property
    def has_rim(self) -> bool:
        """A white rim sets a dot off from a picture, but would fade a crowd of small ones."""
        return self.size >= (5 if self.shades else 10)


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
    angle: float = 0  # in degrees, anticlockwise
    size: float = 1  # as a multiple of the ticks' labels
    boxed: bool = False  # to be read over other marks


Mark = Dots | Line | Band | Area | Image | Rule | Label


@dataclass(frozen=True)
class Chart:
    key: str  # names its files
    title: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]  # the last is on top
    caption: str  # what it shows, in sentences that a paper could print beneath it
    shape: float | None = None  # height over width, for a map that should be true to the sample
    slab: tuple[str, float, float] | None = None  # for a slice: the axis across it, and the stretch it holds
    part: str = ""  # which sample, branch, mode or slice it shows, if there are several

    @property
    def legend(self) -> list[Dots | Line | Band | Area]:
        return [mark for mark in self.marks if isinstance(mark, Dots | Line | Band | Area) and mark.name]


def columns(charts: Sequence[Chart]) -> int:
    """Charts with one horizontal axis are stacked, and others tiled."""
    if len(charts) == 1 or all(chart.x == charts[0].x and not chart.shape for chart in charts):
        return 1
    if len(charts) == 4 and (charts[0].shape or 0) > TALL:
        return 4
    return 2 if len(charts) <= 6 else 3


def colour_of(number: int) -> str:
    return PALETTE[number % len(PALETTE)]


def symbol_of(number: int) -> str:
    """With its colour, it tells more things apart than either alone."""
    return SYMBOLS[number % len(SYMBOLS)]


VALUE = Shades("viridis", 0, 1, "Scientific value")
STACKED, STACKED_CAPTION = (
    "Signal (offset, arb. units)",
    "The patterns have one scale, and are offset for clarity.",
)


def predicted(found: Findings, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The GP's mean and standard deviation of the value."""
    low, span = np.array([(axis.low, axis.span) for axis in found.axes]).T
    return value_map((found.x - low) / span, found.values, (positions - low) / span)


def dot_size(found: Findings) -> float:
    return float(np.clip(120 / np.sqrt(len(found.x)), 4, 9))


def edges(centres: np.ndarray, margin: float) -> np.ndarray:
    return np.r_[centres[0] - margin, (centres[1:] + centres[:-1]) / 2, centres[-1] + margin]


def stacked(abscissa: np.ndarray, patterns: np.ndarray, colours: Sequence[str]) -> list[Line]:
    """Each pattern stands on its own number, and reaches at most nearly to the next."""
    rows = patterns - np.fmin.reduce(patterns, axis=1, keepdims=True)
    rows = 0.95 * rows / (np.fmax.reduce(rows, axis=None) or 1)
    return [Line(abscissa, row + i, colour=colours[i], width=1.2) for i, row in enumerate(rows)]


def stars(x: np.ndarray, y: np.ndarray) -> list[Mark]:
    """Where an analysis suggests to measure."""
    return [Dots(x, y, "measure next", ORANGE, symbol="star", size=14)] if len(x) else []
