"""The charts of several samples on one axis."""

from dataclasses import replace

import numpy as np

from ..config.axis import changer
from ..science.results.findings import Findings
from . import labels, line
from .chart import BLUE, RED, Chart, Dots, Image, Label, Mark, Scale, dot_size


def charts(found: Findings) -> list[Chart]:
    """The transitions of all, and then the patterns of each."""
    index = changer(found.axes)
    assert index is not None
    return [_transitions(found, index), *(_waterfall(found, index, label) for label in found.samples)]


def _transitions(found: Findings, index: int) -> Chart:
    axis, samples, rows = found.axes[1 - index], found.axes[index], np.arange(len(found.x))
    marks: list[Mark] = [
        Dots(
            found.x[:, 1 - index], found.x[:, index], "measured", BLUE, which=rows, size=0.6 * dot_size(found)
        )
    ]
    places = []
    for label, own in found.samples.items():
        for i, t in enumerate(own.transitions):
            places.append((t.position, row := samples.number(label), t.uncertainty))
            marks.append(Label(t.position, row + 0.25 * (-1) ** i, labels.placed(t, axis)))
    if places:
        x, y, error = np.transpose(places)
        marks.append(Dots(x, y, "transition", RED, symbol="diamond", size=10, x_error=error))
    caption = (
        f"Where each sample was measured along {axis.name}, and its transitions with their 95% intervals."
    )
    return Chart("route", "The transitions of each sample", Scale.of(axis), Scale.of(samples), marks, caption)


def _waterfall(found: Findings, index: int, label: object) -> Chart:
    number, chart = found.axes[index].number(label), line.waterfalls(found.samples[label])[0]
    rows = np.flatnonzero(found.x[:, index] == number)
    marks = [
        replace(m, which=rows[np.asarray(m.which)])
        if isinstance(m, Dots | Image) and m.which is not None
        else m
        for m in chart.marks
    ]
    title, caption = (f"{label}: {text}" for text in (chart.title, chart.caption))
    return replace(chart, key=f"waterfall-{number + 1:g}", title=title, marks=marks, caption=caption)
