"""Charts in matplotlib: for files, notebooks and the live view."""

import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.text import Text

from ..text import printable
from .chart import GREY, SYMBOLS, Area, Band, Chart, Dots, Image, Label, Line, Rule, Shades, grid, label_rows

INK = "#1d2733"
MARKERS = dict(zip(SYMBOLS, "osD^vP*X", strict=True))
POINTS = 0.75  # in a pixel


def size(charts: Sequence[Chart]) -> tuple[float, float]:
    """In inches."""
    rows, columns = grid(charts)
    if len(charts) == 1:
        return (5.6, 4.6) if charts[0].shape else (7, 3.6)
    return (11, 2.5 * rows + 0.6) if columns == 1 else (4.9 * columns, 3.9 * rows + 0.6)


def new_figure(charts: Sequence[Chart]) -> Figure:
    """In a window, or in a notebook's cell."""
    import matplotlib.pyplot as plt

    figure = plt.figure(figsize=size(charts))
    if "inline" in plt.get_backend():  # or the cell would show it twice
        plt.close(figure)
    return figure


def draw(charts: Sequence[Chart], title: str = "", figure: Figure | None = None) -> Figure:
    """A figure that is given is cleared first."""
    rows, columns = grid(charts)
    figure, stacked = figure or Figure(figsize=size(charts)), columns == 1
    figure.clear()
    figure.set_layout_engine("constrained", h_pad=0.08, w_pad=0.08)
    panels: list[Axes] = []
    for number, chart in enumerate(charts, 1):
        shared = panels[0] if stacked and panels else None
        panels.append(figure.add_subplot(rows, columns, number, sharex=shared))
        _paint(panels[-1], chart, wide=stacked and not chart.shape)
    for panel in panels if stacked else ():
        panel.label_outer()
    if title:
        figure.suptitle(title, x=0.008, ha="left", fontsize=13, linespacing=1.4, color=INK)
    for text in figure.findobj(Text):  # names are the user's text
        text.set(text=printable(text.get_text(), multiline=True), parse_math=False, usetex=False)
    return figure


def _paint(panel: Axes, chart: Chart, wide: bool) -> None:
    bars = {}
    for layer, mark in enumerate(chart.marks, 3):
        match mark:
            case Dots():
                _dots(panel, mark, layer)
            case Line():
                style = {"color": mark.colour, "lw": mark.width * POINTS, "ls": "--" if mark.dashed else "-"}
                panel.plot(mark.x, mark.y, label=mark.name, zorder=layer, **style)  # type: ignore[arg-type]
            case Band():
                style = {"color": mark.colour, "alpha": 0.18, "lw": 0, "label": mark.name}
                panel.fill_between(mark.x, mark.low, mark.high, **style)  # type: ignore[arg-type]
            case Area():
                panel.fill(mark.x, mark.y, color=mark.colour, alpha=0.25, lw=0, label=mark.name, zorder=layer)
            case Image():
                panel.pcolorfast(mark.x, mark.y, mark.z, alpha=mark.opacity, **_shading(mark.shades))
            case Label():
                style = {"rotation": 90 * mark.upright, "size": mark.size, "zorder": layer}
                panel.text(mark.x, mark.y, mark.text, style, ha="center", va="center")
            case Rule():
                panel.axvline(mark.x, color=mark.colour, lw=0.9, ls=(0, (4, 3)))
        if isinstance(mark, Dots | Image) and mark.shades and mark.shades.label:
            bars[mark.shades.label] = ScalarMappable(**_shading(mark.shades))
    rows = _label_rules(panel, chart)
    for label, bar in bars.items():
        panel.figure.colorbar(bar, panel.inset_axes((1.02, 0, 0.012 if wide else 0.03, 1)), label=label)
    for side, scale in ((panel.xaxis, chart.x), (panel.yaxis, chart.y)):
        side.set_label_text(scale.label, color=INK)
        side.set_visible(bool(scale.label))
        if scale.names:
            side.set_ticks(range(len(scale.names)), list(map(printable, scale.names)))
    panel.set(xlim=chart.x.limits, ylim=chart.y.limits, box_aspect=chart.shape)
    title = textwrap.fill(printable(chart.title), 100 if wide else 48)
    panel.set_title(title, loc="left", size=11, weight="bold", color=INK, pad=6 + 16 * rows)
    panel.spines[["top", "right"]].set_visible(False)
    panel.spines[:].set_color(GREY if chart.x.label else "none")
    if panel.get_legend_handles_labels()[0]:
        where: dict[str, Any] = {"loc": "upper right", "ncols": 5} if wide and chart.x.axis else {}
        legend = panel.legend(fontsize=8.5, edgecolor="none", columnspacing=1, **where)
        legend.set(zorder=100, in_layout=False)


def _dots(panel: Axes, dots: Dots, layer: int) -> None:
    colour = {"c": dots.colour, **_shading(dots.shades)} if dots.shades else {"color": dots.colour}
    style: dict[str, Any] = {"marker": MARKERS[dots.symbol], "s": (dots.size * POINTS) ** 2, **colour}
    edge = 0.5 if dots.size > 4 else 0
    panel.scatter(dots.x, dots.y, label=dots.name, edgecolors="white", lw=edge, zorder=layer, **style)
    if dots.x_error is not None or dots.y_error is not None:
        ink = dots.colour if isinstance(dots.colour, str) else GREY
        panel.errorbar(dots.x, dots.y, dots.y_error, dots.x_error, fmt="none", ecolor=ink, lw=1, capsize=2)


def _label_rules(panel: Axes, chart: Chart) -> int:
    """Above the panel. Returns how many rows that took."""
    rows, top = label_rows(chart), panel.get_xaxis_transform()
    for rule, row in rows.items():
        panel.axvspan(rule.x - rule.error, rule.x + rule.error, color=rule.colour, alpha=0.15, lw=0)
        bar = panel.errorbar(rule.x, 1, xerr=rule.error, color=rule.colour, capsize=3, transform=top)
        for part in bar.get_children():
            part.set_clip_on(False)
        where: dict[str, Any] = {"xycoords": top, "xytext": (0, 6 + 16 * row), "textcoords": "offset points"}
        panel.annotate(rule.text, (rule.x, 1), color=rule.colour, ha="center", weight="bold", **where)
    return max(rows.values(), default=-1) + 1


def _shading(shades: Shades) -> dict[str, Any]:
    colours = shades.colours
    cmap = colours if isinstance(colours, str) else LinearSegmentedColormap.from_list("", list(colours))
    return {"cmap": cmap, "norm": Normalize(shades.low, shades.high)}
