"""The charts of several samples on one axis."""

from dataclasses import replace

import numpy as np

from ..config.axis import changer
from ..science.results.findings import Findings, plus_minus
from . import line
from .chart import BLUE, RED, Chart, Dots, Image, Label, Mark, Scale, dot_size

MAX_WATERFALLS = 4


def charts(found: Findings) -> list[Chart]:
    index = changer(found.axes)
    assert index is not None
    axis, samples = found.axes[1 - index], Scale.of(found.axes[index])
    along, numbers = found.x[:, 1 - index], found.x[:, index]
    marks: list[Mark] = [
        Dots(along, numbers, "", BLUE, which=np.arange(len(along)), size=0.7 * dot_size(found))
    ]
    for t in found.transitions:
        names, label = list(samples.names), str(t.sample)
        row = names.index(label if label in names else label.removeprefix("'"))  # as a CSV file keeps it
        marks.append(Dots([t.position], [row], "", RED, symbol="diamond", size=11, x_error=[t.uncertainty]))
        marks.append(Label(t.position, row + 0.28, plus_minus(t.position, t.uncertainty, axis.units)))
    shown = [
        Chart("route", "Where it measured, and each sample's transitions", Scale.of(axis), samples, marks)
    ]
    for label, own in list(found.samples.items())[:MAX_WATERFALLS]:
        number, chart = found.axes[index].number(label), line.waterfall(own, Scale.of(axis))
        rows = np.flatnonzero(numbers == number)
        marks = [
            replace(m, which=rows[np.asarray(m.which)])
            if isinstance(m, Dots | Image) and m.which is not None
            else m
            for m in chart.marks
        ]
        shown.append(
            replace(chart, key=f"waterfall-{number + 1:g}", title=f"{label}: {chart.title}", marks=marks)
        )
    return shown
