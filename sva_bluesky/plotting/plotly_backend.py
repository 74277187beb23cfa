"""Charts in Plotly's JSON form, for the dashboard and the report. static/charts.js draws them."""

import base64
import html
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..text import printable
from .chart import GREY, SYMBOLS, Area, Band, Chart, Dots, Image, Label, Line, Rule, Scale, Shades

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
    rules = [mark for mark in chart.marks if isinstance(mark, Rule)]
    layout: Json = {
        "xaxis": _side(chart.x),
        "yaxis": _side(chart.y),
        "shapes": [shape for rule in rules for shape in _shapes(rule)],
        "annotations": [_note(mark) for mark in chart.marks if isinstance(mark, Label)],
        "margin": ({} if chart.x.label else {"l": 0, "b": 0}) | ({} if aligned or any(barred) else {"r": 14}),
    }
    if chart.shape and chart.x.limits and chart.y.limits:
        ratio = chart.shape * np.ptp(chart.x.limits) / np.ptp(chart.y.limits)
        layout["yaxis"] |= {"scaleanchor": "x", "scaleratio": float(ratio)}
    return {
        "key": chart.key,
        "title": chart.title,
        "caption": chart.caption,
        "axes": [chart.x.axis, chart.y.axis],
        "labels": [chart.x.label, chart.y.label],
        "slab": chart.slab,
        "legend": list(map(_entry, chart.legend)),
        # The page sets these above the chart, in as many rows as its width needs.
        "rules": [{"x": r.x, "text": printable(r.text), "colour": r.colour} for r in rules if r.text],
        "data": traces,
        "layout": layout,
    }


def _entry(mark: Dots | Line | Band | Area) -> Json:
    """For a legend beside the title, since Plotly's own would cover the data."""
    colour = mark.colour if isinstance(mark.colour, str) else GREY
    if isinstance(mark, Band | Area):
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
    return {"type": "scatter", "mode": "lines", "x": packed(x), "y": packed(y)}


def _filled(x: ArrayLike, y: ArrayLike, colour: str) -> Json:
    return _scatter(x, y) | {"mode": "none", "fill": "toself", "fillcolor": colour, "opacity": 0.2}


def _linked(mark: Dots | Image) -> Json:
    return {} if mark.which is None else {"meta": {"which": np.asarray(mark.which).tolist()}}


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
    edge = {"color": "white", "width": 0.7 * dots.has_rim}
    marker: Json = {"size": dots.size, "symbol": dots.symbol, "color": dots.colour, "line": edge}
    if shades := dots.shades:
        marker |= {"color": packed(dots.colour), **_shades(shades, "c", barred)}
    trace = _scatter(dots.x, dots.y) | {"mode": "markers", "marker": marker, "name": printable(dots.name)}
    for side, error in (("error_x", dots.x_error), ("error_y", dots.y_error)):
        if error is not None:
            lengths = packed(np.broadcast_to(error, np.shape(dots.x)))
            trace[side] = {"array": lengths, "color": GREY if shades else dots.colour, "thickness": 1}
    return trace | _linked(dots)


def _image(image: Image, barred: set[str]) -> Json:
    cells = {"x": packed(image.x), "y": packed(image.y), "z": packed(image.z, "f4")}
    style = {"type": "heatmap", "opacity": image.opacity}
    return style | cells | _shades(image.shades, "z", barred) | _linked(image)


def _note(label: Label) -> Json:
    where = {"x": label.x, "y": label.y, "textangle": -label.angle, "showarrow": False}
    box = {"bgcolor": "#ffffffcc"} if label.boxed else {}
    return {"text": _text(label.text), "font": {"size": 12 * label.size}, **where, **box}


def _shapes(rule: Rule) -> list[Json]:
    tall, dashes = (
        {"yref": "y domain", "y0": 0, "y1": 1},
        {"color": rule.colour, "width": 1.2, "dash": "4px,3px"},
    )
    line = {"type": "line", "x0": rule.x, "x1": rule.x, "line": dashes, **tall}
    ends = {"x0": rule.x - rule.error, "x1": rule.x + rule.error}
    box = {"type": "rect", "fillcolor": rule.colour, "opacity": 0.15, "line": {"width": 0}, **ends, **tall}
    return [line, box] if rule.text else [line]
