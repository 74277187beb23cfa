"""Which charts a campaign gets, the words above them, and the figure that holds them all."""

from pathlib import Path
from typing import TYPE_CHECKING

from ..science.results.findings import Findings, count, duration
from ..text import printable
from . import line, maps, optimisation, phases, samples
from .chart import Chart

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def charts(found: Findings) -> list[Chart]:
    """Those of the summary."""
    if found.optimum:
        return optimisation.charts(found)
    if found.regions is not None:
        return maps.charts(found)
    if found.samples:
        return samples.charts(found)
    shown = line.charts(found)
    return [*shown[:2], *(phases.charts(found)[:1] if found.phases else []), *shown[2:]]


def further(found: Findings) -> list[Chart]:
    """Those for which the summary has no room."""
    if found.optimum:
        return []
    if found.samples:
        return samples.further(found)
    mixed = phases.charts(found) if found.phases else []
    return [*line.waterfalls(found)[1:], *mixed[1:]] if found.is_line else mixed


def headline(found: Findings) -> str:
    if found.optimum:
        answer = "The Pareto set" if found.optimum.is_pareto else "The best point"
    elif found.regions is None:
        answer = "No answer yet" if found.too_few else count(len(found.transitions), "transition")
    else:
        answer = count(len(set(found.regions.labels.tolist())), "region")
    text = f"{answer} from {count(len(found.x), 'point')}"
    if found.unplaced and not found.transitions:
        text += " (but the patterns change much)"
    if found.beam_s:
        text += f" in {duration(found.beam_s)} of beam time"
    if plan := found.plain_plan():
        text += f" ({plan})"
    return text


def caption(found: Findings) -> str:
    return f"{printable(found.title)[:110]}\n{headline(found)}".strip()


def draw_summary(found: Findings, path: Path) -> None:
    from .matplotlib_backend import draw  # the dashboard needs no matplotlib, which is slow to load

    draw(charts(found), caption(found)).savefig(path)


def show(found: Findings, figure: "Figure | None", shown: list[Chart] | None = None) -> "Figure":
    from .matplotlib_backend import draw, new_figure

    return draw(shown or charts(found), caption(found), figure or new_figure())
