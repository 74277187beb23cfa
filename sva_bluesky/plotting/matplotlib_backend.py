"""Charts in matplotlib, at a journal's size: for files, notebooks and the live view."""

import textwrap
import threading
from collections.abc import Sequence
from string import ascii_lowercase
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text
from matplotlib.ticker import ScalarFormatter
from matplotlib.transforms import offset_copy

from ..text import printable
from .chart import GREY, SYMBOLS, Area, Band, Chart, Dots, Image, Label, Line, Rule, Shades, columns

COLUMN, PAGE = 85 / 25.4, 175 / 25.4  # inches: the width of one chart, and of several
MARGINS = 0.75  # inches beside a chart, roughly
SMALL, LARGE, ROW = 7, 8, 10  # points: ticks and legends; labels and titles; a row of small text
LETTER = 0.53  # the mean width of a letter, as a share of its size
POINTS = 0.55  # on paper, for a pixel on a screen
MARKERS = dict(zip(SYMBOLS, "osD^vP*X", strict=True))
SANS = ["Arial", "Helvetica", "Liberation Sans"]
FONTS = [*[name for name in SANS if name in get_font_names()][:1], "DejaVu Sans", "sans-serif"]
SAVING: Any = {
    "svg.fonttype": "none",  # text stays text
    "pdf.fonttype": 42,  # and TrueType, since journals refuse Type 3
    "ps.fonttype": 42,
    "font.sans-serif": [*SANS, "DejaVu Sans"],  # an SVG names them, for a reader who lacks ours
    "savefig.dpi": 300,
    "savefig.facecolor": "white",
}
_SAVING = threading.Lock()  # matplotlib's settings are global


class PaperFigure(Figure):
    """Whoever saves it gets a file that a journal takes."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with _SAVING, mpl.rc_context(SAVING):
            super().savefig(*args, **kwargs)


def new_figure() -> Figure:
    """In a window, or in a notebook's cell."""
    import matplotlib.pyplot as plt

    figure = plt.figure(dpi=130, FigureClass=PaperFigure)
    if "inline" in plt.get_backend():  # or the cell would show it twice
        plt.close(figure)
    return figure


def draw(charts: Sequence[Chart], title: str = "", figure: Figure | None = None) -> Figure:
    """A new figure is cut to fit. One that was drawn before, or is the user's, is cleared and keeps its size.

    A lone chart names only its part, since a paper gives it a caption.
    """
    figure = figure or PaperFigure()
    across, several = columns(charts), len(charts) > 1
    rows, is_new = -(-len(charts) // across), isinstance(figure, PaperFigure) and not figure.axes
    if is_new:
        figure.set_size_inches(PAGE if several else COLUMN, 1 + 4 * rows)
    figure.clear()
    figure.set_layout_engine("constrained", h_pad=0.04, w_pad=0.04, hspace=0, wspace=0.03)
    width = figure.get_figwidth() / across - MARGINS
    flat = 0.2 if several and across == 1 else 0.66  # the shape of a chart that has none
    shapes = [
        max(c.shape or 0 for c in charts[i : i + across]) or flat for i in range(0, len(charts), across)
    ]
    grid = figure.add_gridspec(rows, across, height_ratios=shapes)
    panels: list[Axes] = []
    for i, chart in enumerate(charts):
        cells = grid[-1, i % across :] if i == len(charts) - 1 and not chart.shape else grid[i]
        panels.append(figure.add_subplot(cells, sharex=panels[0] if panels and across == 1 else None))
        _paint(panels[-1], chart, width)
        _head(
            panels[-1], chart, f"({ascii_lowercase[i % 26]}) {chart.title}" if several else chart.part, width
        )
    for panel in panels if across == 1 else ():
        panel.label_outer()
    if title:
        lines = (_wrapped(line, figure.get_figwidth(), LARGE) for line in title.split("\n"))
        figure.suptitle("\n".join(lines), x=0.006, ha="left", size=LARGE, linespacing=1.4)
    for text in figure.findobj(Text):  # names are the user's text
        text.set(
            text=printable(text.get_text(), multiline=True), parse_math=False, usetex=False, family=FONTS
        )
    if is_new:
        _fit(figure, panels[::across], shapes)
    for panel, chart in zip(panels, charts, strict=True):
        panel.set_box_aspect(chart.shape)
    return figure


def _fit(figure: Figure, firsts: list[Axes], shapes: list[float]) -> None:
    """Sets the height at which each row has its shape, so that no part of the canvas is left over."""
    engine = figure.get_layout_engine()
    assert engine
    engine.execute(figure)
    width, height = figure.get_size_inches()
    boxes = [panel.get_position() for panel in firsts]
    spare = sum(
        box.height * height - shape * boxes[0].width * width for box, shape in zip(boxes, shapes, strict=True)
    )
    figure.set_figheight(height - spare)
    engine.execute(figure)
    figure.set_layout_engine("none")  # around a panel of fixed shape, it would push labels off the canvas


def _wrapped(text: str, inches: float, size: float) -> str:
    return textwrap.fill(printable(text), max(12, int(72 * inches / (LETTER * size))))


def _paint(panel: Axes, chart: Chart, width: float) -> None:
    bars = {}
    for layer, mark in enumerate(chart.marks, 3):
        style: dict[str, Any] = {"zorder": layer}
        match mark:
            case Dots():
                _dots(panel, mark, layer)
            case Line():
                style |= {"color": mark.colour, "lw": mark.width * POINTS, "ls": "--" if mark.dashed else "-"}
                panel.plot(mark.x, mark.y, label=mark.name, **style)
            case Band():
                style |= {"color": mark.colour, "alpha": 0.22, "lw": 0, "label": mark.name}
                panel.fill_between(mark.x, mark.low, mark.high, **style)
            case Area():
                panel.fill(mark.x, mark.y, color=mark.colour, alpha=0.25, lw=0, label=mark.name, **style)
            case Image():
                panel.pcolorfast(mark.x, mark.y, mark.z, alpha=mark.opacity, **_shading(mark.shades))
            case Label():
                box = {"boxstyle": "round,pad=0.2", "fc": "white", "lw": 0, "alpha": 0.8}
                style |= {
                    "rotation": mark.angle,
                    "size": SMALL * mark.size,
                    "bbox": box if mark.boxed else None,
                }
                panel.text(mark.x, mark.y, mark.text, ha="center", va="center", **style)
            case Rule():
                panel.axvline(mark.x, color=mark.colour, lw=0.6, ls=(0, (4, 3)))
                if mark.text:
                    panel.axvspan(
                        mark.x - mark.error, mark.x + mark.error, color=mark.colour, alpha=0.15, lw=0
                    )
        if isinstance(mark, Dots | Image) and mark.shades and mark.shades.label:
            bars[mark.shades.label] = ScalarMappable(**_shading(mark.shades))
    for label, shades in bars.items():
        side = panel.inset_axes((1 + 0.06 / width, 0, 0.08 / width, 1))
        panel.figure.colorbar(shades, side).set_label(label, size=LARGE)
        _thin(side)
    for axis, scale in ((panel.xaxis, chart.x), (panel.yaxis, chart.y)):
        axis.set_label_text(_wrapped(scale.label, max(width, 2), LARGE), size=LARGE)
        axis.set_visible(bool(scale.label))
        if scale.names:
            axis.set_ticks(range(len(scale.names)), list(map(printable, scale.names)))
    panel.set(xlim=chart.x.limits, ylim=chart.y.limits, frame_on=bool(chart.x.label))
    _thin(panel)


def _thin(panel: Axes) -> None:
    panel.tick_params(labelsize=SMALL, width=0.6, length=2.5, pad=2)
    panel.spines[:].set_linewidth(0.6)
    for axis in (panel.xaxis, panel.yaxis):
        # An offset or a power of ten at the axis's end would run into the labels there.
        if isinstance(formatter := axis.get_major_formatter(), ScalarFormatter):
            formatter.set_useOffset(False)
            if not 1e-4 < np.abs(axis.get_view_interval()).max() < 1e6:
                axis.set_major_formatter("{x:.7g}")


def _dots(panel: Axes, dots: Dots, layer: int) -> None:
    colour = {"c": dots.colour, **_shading(dots.shades)} if dots.shades else {"color": dots.colour}
    size = dots.size * POINTS * {"diamond": 0.8, "square": 0.9, "star": 1.2}.get(dots.symbol, 1)
    style: dict[str, Any] = {"marker": MARKERS[dots.symbol], "s": size**2, **colour}
    edge = 0.3 * dots.has_rim
    panel.scatter(dots.x, dots.y, label=dots.name, edgecolors="white", lw=edge, zorder=layer, **style)
    if dots.x_error is not None or dots.y_error is not None:
        ink = dots.colour if isinstance(dots.colour, str) else GREY
        bars: dict[str, Any] = {"ecolor": ink, "lw": 0.6, "capsize": 1.5, "capthick": 0.6}
        panel.errorbar(dots.x, dots.y, dots.y_error, dots.x_error, fmt="none", **bars)


def _head(panel: Axes, chart: Chart, title: str, width: float) -> None:
    """Above the panel, where they hide no data: the rules' texts, then the legend, then the title."""
    above = ROW * _label_rules(panel, chart, width)
    handles, names = panel.get_legend_handles_labels()
    if names:
        lengths = [SMALL * (LETTER * len(name) + 2.2) for name in names]
        fitting = (
            n for n in range(len(names), 1, -1) if sum(map(max, np.array_split(lengths, n))) < 72 * width
        )
        across = next(fitting, 1)
        corner = offset_copy(panel.transAxes, panel.get_figure(root=True), y=above + 2, units="points")
        tight: dict[str, Any] = {
            "borderpad": 0,
            "borderaxespad": 0,
            "labelspacing": 0.3,
            "handlelength": 1.2,
            "handletextpad": 0.3,
        }
        where: dict[str, Any] = {
            "loc": "lower left",
            "bbox_to_anchor": (0, 1),
            "bbox_transform": corner,
            "ncols": across,
        }
        legend = panel.legend(
            handles, names, fontsize=SMALL, frameon=False, columnspacing=0.8, **tight, **where
        )
        for symbol in legend.findobj(PathCollection):  # a crowd's dots are too small to tell apart
            symbol.set_sizes(np.maximum(symbol.get_sizes(), 14))
        above += ROW * -(-len(names) // across)
    panel.set_title(
        _wrapped(title, 1.15 * width, LARGE), loc="left", size=LARGE, weight="bold", y=1, pad=above + 4
    )


def _label_rules(panel: Axes, chart: Chart, width: float) -> int:
    """Each text goes into the lowest row that has room for it. Returns how many rows that took."""
    per_letter = np.ptp(panel.get_xlim()) / (72 * width) * LETTER * SMALL
    ends: list[float] = []  # of each row so far
    for rule in sorted((m for m in chart.marks if isinstance(m, Rule) and m.text), key=lambda rule: rule.x):
        half = per_letter * (len(rule.text) + 1) / 2
        row = next((i for i, end in enumerate(ends) if end < rule.x - half), len(ends))
        ends[row : row + 1] = [rule.x + half]
        where: dict[str, Any] = {"xycoords": panel.get_xaxis_transform(), "textcoords": "offset points"}
        panel.annotate(
            rule.text, (rule.x, 1), (0, 3 + ROW * row), color=rule.colour, ha="center", size=SMALL, **where
        )
    return len(ends)


def _shading(shades: Shades) -> dict[str, Any]:
    colours = shades.colours
    cmap = colours if isinstance(colours, str) else LinearSegmentedColormap.from_list("", list(colours))
    return {"cmap": cmap, "norm": Normalize(shades.low, shades.high)}
