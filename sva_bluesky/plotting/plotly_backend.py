"""Charts in Plotly's JSON form, for the dashboard and the report. static/charts.js draws them."""

import base64
import html
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..text import printable
from .chart import GREY, SYMBOLS, Area, Band, Chart, Dots, Image, Label, Line, Rule, Scale, Shades, label_rows

Json = dict[str, Any]
GLYPHS = dict(zip(SYMBOLS, "●■◆▲▼✚★✕", strict=True))


def figure(chart: Chart, aligned: bool) -> Json:
    """A trace's `meta.which` names the measurement behind each of its points or columns.

    Charts that are `aligned` above each other all leave room for a colour bar.
    """
    traces, barred = [], set[str]()
    for mark in chart.marks:
        match mark:
            case Dots():
                traces.append(_dots(mark, barred))
            case Line():
                line = {"color": mark.colour, "width": mark.width, "dash": "dash" if mark.dashed else "solid"}
                traces.append(_scatter(mark.x, mark.y) | {"line": line})
            case Band():
                x, y = np.r_[mark.x, np.flip(mark.x)], np.r_[mark.low, np.flip(mark.high)]
                traces.append(_filled(x, y, mark.colour))
            case Area():
                traces.append(_filled(mark.x, mark.y, mark.colour))
            case Image():
                traces.append(_image(mark, barred))
    layout = {"xaxis": _side(chart.x), "yaxis": _side(chart.y), **_rules(chart)}
    for label in (mark for mark in chart.marks if isinstance(mark, Label)):
        where = {
            "x": label.x,
            "y": label.y,
            "textangle": -90 * label.upright,
            "font": {"size": 1.2 * label.size},
        }
        layout["annotations"].append({"text": _text(label.text), "showarrow": False, **where})
    layout["margin"] |= {} if chart.x.label else {"l": 0, "b": 0}
    layout["margin"] |= {} if aligned or any(barred) else {"r": 14}
    if chart.shape and chart.x.limits and chart.y.limits:
        ratio = chart.shape * np.ptp(chart.x.limits) / np.ptp(chart.y.limits)
        layout["yaxis"] |= {"scaleanchor": "x", "scaleratio": float(ratio)}
    about = {"key": chart.key, "title": chart.title, "axes": [chart.x.axis, chart.y.axis], "slab": chart.slab}
    legend = [_entry(mark) for mark in chart.marks if isinstance(mark, Dots | Line | Band) and mark.name]
    return about | {"legend": legend, "data": traces, "layout": layout}


def _entry(mark: Dots | Line | Band) -> Json:
    """For a legend beside the title, since Plotly's own would cover the data."""
    colour = mark.colour if isinstance(mark.colour, str) else GREY
    if isinstance(mark, Band):
        return {"name": mark.name, "glyph": "█", "colour": f"{colour}40"}
    glyph = GLYPHS[mark.symbol] if isinstance(mark, Dots) else "╍" if mark.dashed else "━"
    return {"name": mark.name, "glyph": glyph, "colour": colour}


def packed(values: ArrayLike, dtype: str = "f8") -> Json:
    """One of Plotly's typed arrays, which are far quicker to write and read than lists."""
    array = np.ascontiguousarray(values, f"<{dtype}")
    shape = {"shape": ",".join(map(str, array.shape))} if array.ndim > 1 else {}
    return {"dtype": dtype, "bdata": base64.b64encode(array.data).decode(), **shape}


def _text(text: str) -> str:
    """Plotly reads HTML and %{} in its labels."""
    return html.escape(printable(text), quote=False).replace("%", "&#37;")


def _side(scale: Scale) -> Json:
    side: Json = {"title": {"text": _text(scale.label)}, "type": "linear", "constrain": "domain"}
    if scale.names:
        side |= {"tickvals": list(range(len(scale.names))), "ticktext": list(map(_text, scale.names))}
    side["visible"] = bool(scale.label)
    return side | ({"range": list(scale.limits)} if scale.limits else {})


def _scatter(x: ArrayLike, y: ArrayLike) -> Json:
    return {"type": "scatter", "mode": "lines", "x": packed(x), "y": packed(y), "hoverinfo": "skip"}


def _filled(x: ArrayLike, y: ArrayLike, colour: str) -> Json:
    return _scatter(x, y) | {"mode": "none", "fill": "toself", "fillcolor": colour, "opacity": 0.2}


def _linked(mark: Dots | Image) -> Json:
    if mark.which is None:
        return {}
    return {"meta": {"which": np.asarray(mark.which).tolist()}, "hoverinfo": "x+y"}


def _shades(shades: Shades, prefix: str, barred: set[str]) -> Json:
    """A label gets one colour bar in a chart. `prefix` is Plotly's: c for markers, z for heat maps."""
    scale: Any = shades.colours
    if isinstance(scale, str):
        scale = scale.capitalize()
    else:
        scale = [[i / (len(scale) - 1), colour] for i, colour in enumerate(scale)]
    shown = bool(shades.label) and shades.label not in barred
    barred.add(shades.label)
    bar = {"showscale": shown, "colorbar": {"title": {"text": _text(shades.label)}}}
    return {"colorscale": scale, f"{prefix}min": shades.low, f"{prefix}max": shades.high, **bar}


def _dots(dots: Dots, barred: set[str]) -> Json:
    edge = {"color": "white", "width": 0.7 if dots.size > 4 else 0}
    marker: Json = {"size": dots.size, "symbol": dots.symbol, "color": dots.colour, "line": edge}
    if shades := dots.shades:
        marker |= {"color": packed(dots.colour), **_shades(shades, "c", barred)}
    trace = _scatter(dots.x, dots.y) | {"mode": "markers", "marker": marker, "hoverinfo": "x+y"}
    for side, error in (("error_x", dots.x_error), ("error_y", dots.y_error)):
        if error is not None:
            lengths = packed(np.broadcast_to(error, np.shape(dots.x)))
            trace[side] = {"array": lengths, "color": GREY if shades else dots.colour, "thickness": 1}
    return trace | _linked(dots)


def _image(image: Image, barred: set[str]) -> Json:
    cells = {"x": packed(image.x), "y": packed(image.y), "z": packed(image.z, "f4")}
    style = {"type": "heatmap", "hoverinfo": "skip", "opacity": image.opacity}
    return style | cells | _shades(image.shades, "z", barred) | _linked(image)


def _rules(chart: Chart) -> Json:
    shapes, notes, tall = [], [], {"yref": "y domain", "y0": 0, "y1": 1}
    for rule in (mark for mark in chart.marks if isinstance(mark, Rule)):
        line = {"color": rule.colour, "width": 1.2, "dash": "4px,3px"}
        shapes.append({"type": "line", "x0": rule.x, "x1": rule.x, "line": line, **tall})
    rows = label_rows(chart)
    for rule, row in rows.items():
        ends = {"x0": rule.x - rule.error, "x1": rule.x + rule.error}
        box = {"type": "rect", "fillcolor": rule.colour, **ends, **tall}
        shapes.append(box | {"opacity": 0.15, "line": {"width": 0}})
        shapes.append(box | {"y0": 0.985, "line": {"width": 2, "color": rule.colour}})
        where = {"x": rule.x, "y": 1, "yref": "y domain", "yanchor": "bottom", "yshift": 16 * row}
        font = {"color": rule.colour, "size": 13, "weight": "bold"}
        notes.append({"text": _text(rule.text), "showarrow": False, "font": font, **where})
    return {"shapes": shapes, "annotations": notes, "margin": {"t": 24 + 16 * max(rows.values(), default=-1)}}
