"""summary.png: where a campaign measured, what it saw, and what it found."""

from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..agent.findings import Findings, count, duration, plus_minus
from ..science import Axis

INK, GREY, BLUE, RED = "#1d2733", "#8793a0", "#2467a8", "#cf3f2e"
BRANCHES = {None: BLUE, "up": "#e07b1a", "down": BLUE}
REGIONS = ["#4e79a7", "#f28e2b", "#59a14f", "#e15759", "#b07aa1", "#76b7b2", "#edc948", "#9c755f", "#ff9da7"]
DASHED = (0, (4, 3))
BACKING = {"facecolor": "white", "edgecolor": "none", "pad": 1}
STYLE = {
    "font.size": 10.5,
    "text.parse_math": False,  # names are the user's text
    "text.usetex": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.titlelocation": "left",
    "axes.titlesize": 11.5,
    "axes.titleweight": "bold",
    "figure.constrained_layout.h_pad": 0.1,
    "legend.frameon": False,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), INK),
}


def draw_summary(found: Findings, path: Path) -> None:
    with mpl.rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(12, 7.8), layout="constrained", facecolor="white")
        (_line if found.regions is None else _map)(figure, found)
        figure.suptitle(_headline(found), x=0.008, ha="left", fontsize=14, linespacing=1.4)
        figure.savefig(path, dpi=125)


def _headline(found: Findings) -> str:
    if found.regions is None:
        answer = "No answer yet" if found.too_few else count(len(found.transitions), "transition")
    else:
        answer = count(len(set(found.regions.labels.tolist())), "region")
    text = f"{answer} from {count(len(found.x), 'point')} in {duration(found.beam_s)} of beam time"
    if found.sweep:
        text += f" (an equally fine sweep: {duration(found.sweep[1])})"
    return f"{found.title[:110]}\n{text}" if found.title else text


def _label(axis: Axis) -> str:
    return f"{axis.name} ({axis.units})" if axis.units else axis.name


def _line(figure: Figure, found: Findings) -> None:
    panels = figure.subplot_mosaic("RL;PM;V.", width_ratios=(10, 1), height_ratios=(3, 3.2, 1.4))
    route, patterns, value = (panels[name] for name in "RPV")
    [axis], x = found.axes, found.x[:, 0]
    order = np.arange(1, len(x) + 1)
    route.plot(x, order, color=GREY, lw=0.8)
    for branch in dict.fromkeys(found.branches):
        rows, colour = [own == branch for own in found.branches], BRANCHES[branch]
        route.plot(x[rows], order[rows], "o", ms=5.5, mec="white", mew=0.5, color=colour, label=branch)
        value.vlines(x[rows], 0, found.values[rows], color=colour, lw=1, alpha=0.45)
        value.plot(x[rows], found.values[rows], "o", ms=4, color=colour, clip_on=False)
    panels["L"].set_axis_off()
    if any(found.branches):
        panels["L"].legend(*route.get_legend_handles_labels(), loc="center left", title="on the way")
    _patterns(patterns, panels["M"], found)
    top = _transitions(found, route, len(x), [patterns, value])
    ticks = MaxNLocator(4, integer=True).tick_values(0, len(x))
    route.set(title="Where it measured, and the transitions with their 95% intervals", ylabel="point number")
    route.set(yticks=[tick for tick in ticks if tick <= len(x)], ylim=(-0.03 * len(x), top))
    value.set(title="Scientific value", xlabel=_label(axis), ylim=(0, 1.05), yticks=(0, 1))
    for panel in (route, patterns, value):
        panel.set_xlim(axis.low - 0.012 * axis.span, axis.high + 0.012 * axis.span)
        panel.tick_params(labelbottom=panel is value)


def _transitions(found: Findings, route: Axes, height: int, others: list[Axes]) -> float:
    """Label them above the route, in as many rows as it takes. Returns the top of the labels."""
    [axis] = found.axes
    rows: list[float] = []  # the last label in each
    for t in sorted(found.transitions, key=lambda t: t.position):
        row = next((i for i, last in enumerate(rows) if t.position - last > 0.14 * axis.span), len(rows))
        rows[row : row + 1] = [t.position]
        colour, y = BRANCHES[t.branch] if t.branch else RED, height * (1.12 + 0.2 * row)
        route.errorbar(t.position, y, xerr=t.uncertainty, color=colour, marker="D", ms=4, capsize=3)
        text = plus_minus(t.position, t.uncertainty, axis.units)
        route.text(
            t.position, y + 0.06 * height, text, color=colour, ha="center", weight="bold", bbox=BACKING
        )
        route.fill_betweenx(
            (0, y), *(t.position + t.uncertainty * np.r_[-1, 1]), color=colour, alpha=0.1, lw=0
        )
        route.vlines(t.position, 0, y, color=colour, lw=0.9, ls=DASHED)
        for panel in others:
            panel.axvline(t.position, color=INK, lw=0.7, ls=DASHED)
    return height * (1.1 + 0.2 * len(rows))


def _patterns(panel: Axes, side: Axes, found: Findings) -> None:
    """Each pattern's departure from the mean one, since a transition may barely show in the patterns."""
    [axis], branch = found.axes, found.branches[0]
    rows = np.flatnonzero([own == branch for own in found.branches])
    rows = rows[np.argsort(found.x[rows, 0])]
    x, y = found.x[rows, 0], np.ma.masked_invalid(found.y[rows])
    way = f" on the way {branch}" if branch else ""
    side.set_axis_off()
    if y.shape[1] == 1:
        panel.plot(x, y[:, 0], "o-", color=BLUE, ms=4, lw=1)
        panel.set(title=f"The reading{way}")
        return
    change = y - y.mean(0)
    shown = _busiest(change)
    limit = float(np.quantile(np.abs(change[:, shown].compressed()), 0.995)) or 1.0
    q = found.abscissa[shown]
    edges = _edges(x, 0.003 * axis.span), _edges(q, 0)
    panel.pcolormesh(*edges, change[:, shown].T, cmap="RdBu_r", vmin=-limit, vmax=limit)
    panel.set(title=f"The patterns{way}: red above their mean, blue below", ylabel=found.abscissa_label)
    side.plot(y.mean(0)[shown], q, color=INK, lw=0.8)
    side.set_ylim(panel.get_ylim())
    side.set_title("their mean", loc="left", weight="normal", size=10)


def _edges(centres: np.ndarray, margin: float) -> np.ndarray:
    return np.r_[centres[0] - margin, (centres[1:] + centres[:-1]) / 2, centres[-1] + margin]


def _busiest(change: np.ma.MaskedArray) -> slice:
    """The run of bins that holds nearly all of the variation."""
    total = np.cumsum((change**2).sum(0).filled(0))
    if len(total) < 200 or not total[-1]:
        return slice(None)
    first, last = np.searchsorted(total, np.array([0.01, 0.97]) * total[-1])
    margin = max(10, (last - first) // 20)
    return slice(max(0, first - margin), last + margin)


def _map(figure: Figure, found: Findings) -> None:
    panels = figure.subplot_mosaic("RRV;RRP", width_ratios=(1, 1, 1.25))
    regions, (across, up), x = found.regions, found.axes[:2], found.x
    assert regions is not None
    colours = mpl.colors.to_rgba_array(REGIONS)
    size, plane = float(np.clip(5000 / len(x), 5, 45)), len(found.axes) == 2
    if plane:
        grid = np.meshgrid(*(np.linspace(axis.low, axis.high, 300) for axis in found.axes))
        labels = regions.label_at(np.stack(grid, -1).reshape(-1, 2)).reshape(300, 300)
        image = colours[labels % len(colours)]
        image[..., 3] = np.where(labels < 0, 0, 0.3)
        panels["R"].imshow(
            image, origin="lower", extent=(across.low, across.high, up.low, up.high), aspect="auto"
        )
        panels["R"].plot(*regions.boundaries.T, ".", color=INK, ms=2.5, label="boundary")
    inks = colours[regions.labels % len(colours)]
    panels["R"].scatter(x[:, 0], x[:, 1], s=size, c=inks, edgecolors="white", lw=0.5, zorder=3, clip_on=False)
    seen = "" if plane else f", seen along {', '.join(axis.name for axis in found.axes[2:])}"
    panels["R"].set_title(f"Where it measured, and the regions with their boundaries{seen}")
    order = np.argsort(found.values)
    dots = panels["V"].scatter(
        x[order, 0],
        x[order, 1],
        s=size * 0.7,
        c=found.values[order],
        cmap="magma_r",
        vmin=-0.1,
        vmax=1,
        clip_on=False,
    )
    figure.colorbar(
        dots, label="value", boundaries=np.linspace(0, 1, 101), ticks=(0, 0.5, 1)
    ).outline.set_visible(False)
    panels["V"].set_title("Scientific value")
    # True to shape, unless the axes are unlike or the sample is a narrow strip.
    shape = float(np.clip(up.span / across.span, 1 / 3, 3)) if up.units == across.units else 1.0
    for name in "RV":
        panels[name].set_box_aspect(shape)
        panels[name].set(xlabel=_label(across), ylabel=_label(up))
        panels[name].set(xlim=(across.low, across.high), ylim=(up.low, up.high))
    _region_patterns(panels["P"], found, regions.labels)


def _region_patterns(panel: Axes, found: Findings, labels: np.ndarray) -> None:
    y = np.ma.masked_invalid(found.y)
    means = {label: y[labels == label].mean(0) for label in np.unique(labels)[: len(REGIONS)]}
    if y.shape[1] == 1:
        for label in means:
            readings = y[labels == label, 0]
            panel.plot(
                np.full(len(readings), label), readings, "o", ms=4, color=REGIONS[label % len(REGIONS)]
            )
        panel.set(title="The readings", xlabel="region", xticks=list(means))
        return
    step = 0.8 * max(float(mean.max() - mean.min()) for mean in means.values()) or 1.0
    for i, (label, mean) in enumerate(means.items()):
        panel.plot(found.abscissa, mean - mean.min() + i * step, lw=1, color=REGIONS[label % len(REGIONS)])
    panel.set_yticks(np.arange(len(means)) * step, [str(label) for label in means])
    panel.set(title="The mean pattern of each region", xlabel=found.abscissa_label, ylabel="region")
