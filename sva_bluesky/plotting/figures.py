"""Which charts a campaign gets, and the words above them."""

from ..science.results.findings import Findings, count, duration
from . import line, maps, optimisation
from .chart import Chart


def charts(found: Findings) -> list[Chart]:
    if found.optimum:
        return optimisation.charts(found)
    return (line if found.is_line else maps).charts(found)


def headline(found: Findings) -> str:
    if found.optimum:
        answer = "The Pareto set" if found.optimum.is_pareto else "The best point"
    elif found.regions is None:
        answer = "No answer yet" if found.too_few else count(len(found.transitions), "transition")
    else:
        answer = count(len(set(found.regions.labels.tolist())), "region")
    text = f"{answer} from {count(len(found.x), 'point')}"
    if found.beam_s:
        text += f" in {duration(found.beam_s)} of beam time"
    if found.beam_s and found.sweep:
        text += f" (an equally fine sweep: {duration(found.sweep[1])})"
    return text


def caption(found: Findings) -> str:
    return f"{found.title[:110]}\n{headline(found)}".strip()
