"""The charts of several samples on one axis."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..science.results.findings import Findings
from . import labels, line, phases
from .chart import BLUE, RED, Chart, Dots, Image, Label, Mark, Scale, dot_size

T = TypeVar("T")
MAX_SHOWN = 4  # samples whose patterns the summary shows


def charts(found: Findings) -> list[Chart]:
    return [_transitions(found), *_waterfalls(found, list(found.samples)[:MAX_SHOWN])]


def further(found: Findings) -> list[Chart]:
    mixed = [
        (label, chart) for label, own in found.samples.items() if own.phases for chart in phases.charts(own)
    ]
    return [*_waterfalls(found, list(found.samples)[MAX_SHOWN:]), *(_of(found, *pair) for pair in mixed)]


def rows_of(found: Findings, label: Any) -> np.ndarray:
    """Of one sample's measurements."""
    index = _changer(found)
    return np.flatnonzero(found.x[:, index] == found.axes[index].number(label))


def merged(found: Findings, ask: Callable[[Findings], Sequence[T]]) -> list[T]:
    """What `ask` says of each sample's measurements, in the order of the whole campaign."""
    said: dict[int, T] = {}
    for label, own in found.samples.items():
        rows = rows_of(found, label)
        said.update(zip(rows, ask(replace(own, values=found.values[rows])), strict=True))
    return [said[row] for row in sorted(said)]


def _changer(found: Findings) -> int:
    return next(index for index, axis in enumerate(found.axes) if axis.choices)


def _transitions(found: Findings) -> Chart:
    index = _changer(found)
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


def _waterfalls(found: Findings, shown: list[Any]) -> list[Chart]:
    return [_of(found, label, line.waterfalls(found.samples[label])[0]) for label in shown]


def _of(found: Findings, label: Any, chart: Chart) -> Chart:
    """One sample's chart, named and linked as a part of the whole campaign."""
    rows, changer = rows_of(found, label), found.axes[_changer(found)]
    marks = [
        replace(m, which=rows[np.asarray(m.which)])
        if isinstance(m, Dots | Image) and m.which is not None
        else m
        for m in chart.marks
    ]
    name = f"{changer.name} {label}"
    key, title = f"{chart.key}-{changer.number(label) + 1:g}", f"{chart.title}: {name}"
    return replace(
        chart, key=key, title=title, marks=marks, caption=f"For {name}. {chart.caption}", part=name
    )
