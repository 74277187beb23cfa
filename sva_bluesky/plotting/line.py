"""The charts of a campaign on one axis."""

from itertools import zip_longest

import numpy as np

from ..science import How, Transition
from ..science.results.findings import Findings
from . import labels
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
DIRECTIONS = {None: (BLUE, "circle"), "up": (RED, "triangle-up"), "down": (BLUE, "triangle-down")}
CHANGES = {
    How.APPEARS: (GREEN, "triangle-up"),
    How.VANISHES: (BLACK, "triangle-down"),
    How.SPLITS: (ORANGE, "diamond"),
    How.MERGES: (PINK, "square"),
    How.SHIFTS: (SKY, "circle"),
}
BLUE_WHITE_RED = ("#053061", "#4393c3", "#f7f7f7", "#d6604d", "#67001f")
VALUE_CAPTION = "The scientific value says how much a pattern differs from those near it."


def charts(found: Findings) -> list[Chart]:
    return [_value(found), waterfalls(found)[0], *([_rate(found)] if found.sweeps else []), _route(found)]


def rules(transitions: list[Transition]) -> list[Mark]:
    return [Rule(t.position, colour=GREY) for t in transitions]


def _dots(found: Findings, y: np.ndarray) -> list[Mark]:
    """By direction and mode. Those that show where the sample had been stand apart."""
    kinds, remembered = list(zip_longest(found.directions(), found.modes)), _remembered(found)
    size = 0.85 * dot_size(found)
    marks: list[Mark] = []
    for kind in dict.fromkeys(kinds):
        direction, mode = kind
        colour, symbol = DIRECTIONS[direction]
        if mode and mode != found.modes[0]:
            colour, symbol = (ORANGE if direction != "down" else SKY), "diamond"
        name = ", ".join(filter(None, [labels.way(found.axes[0], direction), mode]))
        if len(which := np.flatnonzero([own == kind for own in kinds] & ~remembered)):
            own = size * (1 if symbol == "circle" else 1.25)
            marks.append(Dots(found.x[which, 0], y[which], name, colour, None, which, symbol, own))
    if len(which := np.flatnonzero(remembered)):
        name = "had not changed back"
        marks.append(Dots(found.x[which, 0], y[which], name, GREY, None, which, "square", size))
    return marks


def _remembered(found: Findings) -> np.ndarray:
    return np.pad(np.array(found.remembered, bool), (0, len(found.x) - len(found.remembered)))


def _value(found: Findings) -> Chart:
    [axis] = found.axes
    x = np.union1d(np.linspace(axis.low, axis.high, 500), found.x[:500, 0])
    mean, sd = predicted(found, x[:, None])
    marks: list[Mark] = [
        Band([u.start, u.finish], [0, 0], [1, 1], "" if i else "change, but no transition", ORANGE)
        for i, u in enumerate(found.unplaced)
    ]
    marks += [
        Band(x, np.clip(mean - sd, 0, 1), np.clip(mean + sd, 0, 1), colour=GREY),
        Line(x, mean, "GP mean ± 1 s.d.", BLACK, width=1),
        *_dots(found, found.values),
        *([] if found.next is None else stars(found.next[:, 0], np.zeros(len(found.next)))),
    ]
    for t in found.transitions:
        marks.append(
            Rule(t.position, t.uncertainty, labels.placed(t, axis), BLUE if t.branch == "down" else RED)
        )
    title = "Scientific value" + (", and transitions with 95% intervals" if found.transitions else "")
    caption = (
        f"The scientific value of each measurement against {axis.name}. {VALUE_CAPTION} "
        "The line and the band are the mean and the standard deviation of a Gaussian process (GP)."
    )
    caption += " Dashed lines mark the transitions, with their 95% intervals." * bool(found.transitions)
    return Chart("value", title, Scale.of(axis), Scale(VALUE.label, (-0.06, 1.06)), marks, caption)


def _route(found: Findings) -> Chart:
    [axis] = found.axes
    if sweeps := found.sweeps:
        y, label, title = sweeps.clock_s / 60, "Time (min)", "The ramp"
        caption = f"The time of each exposure against its mean {axis.name}."
    else:
        y, label, title = np.arange(1, len(found.x) + 1), "Measurement number", "Order of the measurements"
        caption = f"The order in which the positions along {axis.name} were measured."
    trail = Line(found.x[-TRAIL:, 0], y[-TRAIL:], colour=GREY, width=0.7)
    marks = [*rules(found.transitions), trail, *_dots(found, y)]
    return Chart("route", title, Scale.of(axis), Scale(label), marks, caption)


def _rate(found: Findings) -> Chart:
    assert found.sweeps
    [axis] = found.axes
    rest = Line([axis.low, axis.high], [0, 0], colour=GREY, width=0.7)
    marks = [*rules(found.transitions), rest, *_dots(found, 60 * found.sweeps.rates)]
    caption = f"The rate of the ramp during each exposure. A negative rate lowers {axis.name}."
    rate = Scale(f"Rate ({labels.per_minute(axis)})")
    return Chart("rate", "The rate of the ramp", Scale.of(axis), rate, marks, caption)


def waterfalls(found: Findings) -> list[Chart]:
    """One for each branch and mode, since their patterns differ even at one position."""
    [axis] = found.axes
    if found.y.shape[1] == 1:
        marks = [*rules(found.transitions), *_dots(found, found.y[:, 0])]
        caption = f"The detector's reading against {axis.name}."
        return [Chart("waterfall", "The reading", Scale.of(axis), Scale(labels.SIGNAL), marks, caption)]
    kinds = list(zip_longest(found.branches, found.modes))
    held = np.isfinite(found.y).any(1) & ~_remembered(found)
    return [
        _waterfall(found, np.flatnonzero([own == kind for own in kinds] & held), *kind, number)
        for number, kind in enumerate(dict.fromkeys(kinds[row] for row in np.flatnonzero(held)))
    ]


def _waterfall(
    found: Findings, which: np.ndarray, branch: str | None, mode: str | None, number: int
) -> Chart:
    """Each pattern's departure from the mean one, since a transition may barely show in the patterns."""
    [axis], x = found.axes, found.x[:, 0]
    transitions = [t for t in found.transitions if branch is None or t.branch in (branch, None)]
    if not branch and found.gaps:  # where both ways were measured, the two phases would alternate
        ways = found.directions()
        which = which[[ways[row] == ways[which[0]] for row in which]]
        branch = ways[which[0]]
        transitions = [t for t in transitions if t.branch in (branch, None)]
    cells = (x[which] - axis.low) / axis.span * COLUMNS
    which = which[np.unique(cells.round() if len(which) > COLUMNS else cells, return_index=True)[1]]
    rising = np.argsort(found.abscissa)
    y = np.ma.masked_invalid(found.y[which][:, rising])
    change = (y - y.mean(0)).filled(0)
    named = [c.position for t in transitions for c in t.changes]
    shown = _busiest(change, np.searchsorted(found.abscissa[rising], named))
    change, bounds = _strongest(change[:, shown], edges(found.abscissa[rising][shown], 0))
    limit = float(np.quantile(np.abs(change), 0.99)) or 1.0
    shades = Shades(BLUE_WHITE_RED, -limit, limit, "Signal − mean")
    image = Image(edges(x[which], 0.003 * axis.span), bounds, change.T, shades, which=which)
    own = ", ".join(filter(None, [mode, labels.way(axis, branch)]))
    title = labels.with_units("Each pattern minus the mean pattern", own)
    caption = f"{title}, in the units of the signal."
    caption += " Symbols mark the peaks that change most at each transition, as the axis rises." * bool(named)
    marks = [image, *rules(transitions), *_peaks(transitions)]
    key = f"waterfall-{number + 1}" if number else "waterfall"
    up = Scale(labels.abscissa(found), (bounds[0], bounds[-1]))
    return Chart(key, title, Scale.of(axis), up, marks, caption, part=own)


def _peaks(transitions: list[Transition]) -> list[Mark]:
    """At each transition, the peaks that change."""
    marks: list[Mark] = []
    for how, (colour, symbol) in CHANGES.items():
        if places := [(t.position, c.position) for t in transitions for c in t.changes if c.how is how]:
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
