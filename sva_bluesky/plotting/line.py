"""The charts of a campaign on one axis."""

from itertools import zip_longest

import numpy as np

from ..science import How
from ..science.results.findings import Findings, plus_minus
from .chart import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PINK,
    RED,
    SKY,
    VALUE,
    Band,
    Chart,
    Dots,
    Image,
    Line,
    Mark,
    Rule,
    Scale,
    Shades,
    dot_size,
    edges,
    predicted,
    stars,
)

COLUMNS, BINS = 240, 400  # of the waterfall, which is about as many as it has pixels
TRAIL = 200  # the last moves, which are drawn
BRANCHES = {None: (BLUE, "circle"), "up": (RED, "triangle-up"), "down": (BLUE, "triangle-down")}
ARROWS = {None: "", "up": " ↑", "down": " ↓"}
CHANGES = {
    How.APPEARS: (GREEN, "triangle-up"),
    How.VANISHES: (BLACK, "triangle-down"),
    How.SPLITS: (ORANGE, "diamond"),
    How.MERGES: (PINK, "square"),
    How.SHIFTS: (SKY, "circle"),
}
BLUE_WHITE_RED = ("#053061", "#4393c3", "#f7f7f7", "#d6604d", "#67001f")


def charts(found: Findings) -> list[Chart]:
    scale, order = Scale.of(found.axes[0]), np.arange(1, len(found.x) + 1)
    trail = Line(found.x[-TRAIL:, 0], order[-TRAIL:], colour=GREY, width=0.8)
    marks = [*_rules(found), trail, *_dots(found, order)]
    route = Chart("route", "Where it measured", scale, Scale("order"), marks)
    return [_value(found, scale), waterfall(found, scale), route]


def _rules(found: Findings) -> list[Mark]:
    return [Rule(t.position, colour=GREY) for t in found.transitions]


def _dots(found: Findings, y: np.ndarray) -> list[Mark]:
    marks: list[Mark] = []
    for branch in dict.fromkeys(found.branches):
        which = np.flatnonzero([own == branch for own in found.branches] & ~_remembered(found))
        colour, symbol = BRANCHES[branch]
        name, size = (f"on the way {branch}", 1.3 * dot_size(found)) if branch else ("", dot_size(found))
        marks.append(Dots(found.x[which, 0], y[which], name, colour, None, which, symbol, size))
    if len(which := np.flatnonzero(_remembered(found))):
        name = "the sample had not come back"
        marks.append(Dots(found.x[which, 0], y[which], name, GREY, None, which, "square", dot_size(found)))
    return marks


def _remembered(found: Findings) -> np.ndarray:
    return np.pad(np.array(found.remembered, bool), (0, len(found.x) - len(found.remembered)))


def _value(found: Findings, scale: Scale) -> Chart:
    [axis] = found.axes
    x = np.union1d(np.linspace(axis.low, axis.high, 500), found.x[:500, 0])
    mean, sd = predicted(found, x[:, None])
    marks: list[Mark] = [
        Band(x, np.clip(mean - sd, 0, 1), np.clip(mean + sd, 0, 1), "± 1 sd"),
        Line(x, mean, "GP mean"),
        *_dots(found, found.values),
    ]
    if found.next is not None:
        marks.append(stars(found.next[:, 0], np.zeros(len(found.next)), "measure next"))
    for i, unplaced in enumerate(found.unplaced):
        name = "" if i else "change, but no transition"
        marks.insert(0, Band([unplaced.start, unplaced.finish], [0, 0], [1, 1], name, ORANGE))
    for t in found.transitions:
        text = plus_minus(t.position, t.uncertainty, axis.units) + ARROWS[t.branch]
        marks.append(Rule(t.position, t.uncertainty, text, BLUE if t.branch == "down" else RED))
    title = "Scientific value" + (", and transitions with 95% intervals" if found.transitions else "")
    return Chart("value", title, scale, Scale(VALUE.label, (-0.06, 1.22)), marks)


def waterfall(found: Findings, scale: Scale) -> Chart:
    """Each pattern's departure from the mean one, since a transition may barely show in the patterns."""
    if found.y.shape[1] == 1:
        marks = [*_rules(found), *_dots(found, found.y[:, 0])]
        return Chart("waterfall", "The reading", scale, Scale("reading"), marks)
    [axis], x = found.axes, found.x[:, 0]
    # Only one branch and one fidelity, since their patterns differ even at one position.
    kinds, held = (
        list(zip_longest(found.branches, found.modes)),
        np.isfinite(found.y).any(1) & ~_remembered(found),
    )
    branch, mode = kind = kinds[held.argmax()]
    which = np.flatnonzero([own == kind for own in kinds] & held)
    cells = (x[which] - axis.low) / axis.span * COLUMNS
    which = which[np.unique(cells.round() if len(which) > COLUMNS else cells, return_index=True)[1]]
    rising = np.argsort(found.abscissa)
    y = np.ma.masked_invalid(found.y[which][:, rising])
    change = (y - y.mean(0)).filled(0)
    named = [c.position for t in found.transitions for c in t.changes]
    shown = _busiest(change, np.searchsorted(found.abscissa[rising], named))
    change, bounds = _strongest(change[:, shown], edges(found.abscissa[rising][shown], 0))
    limit = float(np.quantile(np.abs(change), 0.99)) or 1.0
    shades = Shades(BLUE_WHITE_RED, -limit, limit, "minus their mean")
    image = Image(edges(x[which], 0.003 * axis.span), bounds, change.T, shades, which=which)
    way = f" on the way {branch}" if branch else ""
    title = f"Waterfall of the {f'{mode} ' if mode else ''}patterns{way}"
    # The peaks' legend gets room above the patterns, where it hides none of them.
    limits = (bounds[0], bounds[-1] + 0.22 * np.ptp(bounds)) if named else None
    marks = [image, *_rules(found), *_peaks(found)]
    return Chart("waterfall", title, scale, Scale(found.abscissa_label, limits), marks)


def _peaks(found: Findings) -> list[Mark]:
    """At each transition, the peaks that change."""
    marks: list[Mark] = []
    for how, (colour, symbol) in CHANGES.items():
        places = [(t.position, c.position) for t in found.transitions for c in t.changes if c.how is how]
        if places:
            x, y = np.transpose(places)
            marks.append(Dots(x, y, f"a peak {how}", colour, symbol=symbol, size=10))
    return marks


def _busiest(change: np.ndarray, named: np.ndarray) -> slice:
    """The run of bins that holds nearly all of the variation, and the `named` ones."""
    total = np.cumsum((change**2).sum(0))
    if len(total) < 200 or not total[-1]:
        return slice(None)
    first, *_, last = np.sort(np.r_[named, np.searchsorted(total, np.array([0.01, 0.97]) * total[-1])])
    margin = max(10, (last - first) // 20)
    return slice(max(0, first - margin), last + margin)


def _strongest(change: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fewer bins, each with the largest change in it. A mean would cancel a shifted peak's two lobes."""
    starts = np.arange(0, change.shape[1], -(-change.shape[1] // BINS))
    high, low = np.maximum.reduceat(change, starts, 1), np.minimum.reduceat(change, starts, 1)
    return np.where(high > -low, high, low), np.r_[bounds[starts], bounds[-1]]
