"""What a benchmark measures: a simulated sample, or a user's recorded series."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sim_iocs import InputError
from sim_iocs.sample import Sample
from sim_iocs.series import read_series, replay

from ..campaign import Campaign
from ..config.travel import move_s
from ..errors import UserError
from ..science import DISTANCES, Axis
from ..science.signal.distances import feature_rows
from . import samples

MIN_POINTS, MAX_POINTS = 8, 5000
USUAL_POINTS = {1: 40, 2: 120}  # by the number of axes; 250 beyond
CRYOSTREAM_SPEED = 0.1


@dataclass(frozen=True)
class Problem:
    name: str
    build: Callable[[int], Sample]  # from a seed
    points: int
    distance: str
    recorded: np.ndarray | None = None  # a series' positions: the only ones that can be measured
    speed: float | None = None
    dwell_s: float = 0.0

    def __post_init__(self) -> None:
        most = MAX_POINTS if self.recorded is None else len(self.recorded)
        if not MIN_POINTS <= self.points <= most:
            raise UserError(f"{self.name}: points must be from {MIN_POINTS} to {most}, not {self.points}")
        if not (0 <= self.dwell_s < math.inf and (self.speed is None or 0 < self.speed < math.inf)):
            raise UserError("the speed must be above 0, and the dwell 0 or more")
        _check_distance(self.distance)

    def axes(self, sample: Sample) -> list[Axis]:
        return [Axis(a.name, a.low, a.high, speed=self.speed, units=a.units) for a in sample.axes]

    def campaign(self, sample: Sample, **options: Any) -> Campaign:
        options |= {"distance": self.distance, "candidates": self.recorded, "dwell_s": self.dwell_s}
        return Campaign(self.axes(sample), **options)

    def beam_s(self, sample: Sample, route: np.ndarray, any_order: bool = False) -> float:
        """The time to measure along a route, from the low end of every axis."""
        start = sample.bounds[0]
        routes = [route, short_tour(start, route)] if any_order and self.speed else [route]
        travel_s = min(move_s(self.axes(sample), np.diff(r, axis=0, prepend=[start])).sum() for r in routes)
        return float(len(route) * self.dwell_s + travel_s)


def short_tour(start: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points on a short route from `start`, with the axes moving at once. On one axis, in order."""
    left, stops = points, [start]
    while len(left):
        nearest = _apart(left, stops[-1]).argmin()
        stops.append(left[nearest])
        left = np.delete(left, nearest, axis=0)
    return _untangled(np.array(stops))[1:]


def _apart(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return abs(a - b).max(axis=-1)


def _untangled(route: np.ndarray) -> np.ndarray:
    """Reverse stretches for as long as that shortens the route (2-opt). Its end is free."""
    least, shortened = 1e-9 * np.ptp(route, axis=0).max(), True
    while shortened:
        shortened = False
        for i in range(1, len(route) - 1):
            saved = _apart(route[i - 1], route[i]) - _apart(route[i - 1], route[i:])
            saved[:-1] += _apart(route[i:-1], route[i + 1 :]) - _apart(route[i], route[i + 1 :])
            if saved.max() > least:
                end = i + saved.argmax() + 1
                route[i:end], shortened = route[i:end][::-1].copy(), True
    return route


def _check_distance(distance: str) -> None:
    if distance not in DISTANCES:
        raise UserError(f"there is no distance {distance!r}. Choose from {', '.join(DISTANCES)}")


def simulated(name: str, points: int | None = None, distance: str | None = None) -> Problem:
    """Compared at equal counts, so travel is free."""
    sample = samples.build(name, 0)
    points = USUAL_POINTS.get(len(sample.axes), 250) if points is None else points
    return Problem(name, partial(samples.build, name), points, distance or sample.distance)


def recorded(
    path: str | Path,
    points: int | None = None,
    distance: str | None = None,
    speed: float | None = None,
    dwell_s: float = 60.0,
) -> Problem:
    """The truth is the whole series, as the distance sees it."""
    try:
        series = read_series(path)
        count, d = series.x.shape
        if not MIN_POINTS <= count <= MAX_POINTS:
            raise UserError(f"{path} has {count} positions; the benchmark takes {MIN_POINTS} to {MAX_POINTS}")
        sample = replay(series)
    except InputError as error:
        raise UserError(str(error)) from None
    _check_distance(distance := distance or sample.distance)
    # A blank frame cannot be measured by any strategy, so it is better named now than in mid-run.
    if (blank := np.flatnonzero(~series.y.any(axis=1))).size:
        raise UserError(f"{path}: the pattern at {series.x[blank[0]].tolist()} is all zero")
    features: list[np.ndarray] = []
    feature_rows(distance, series.x / np.ptp(series.x, axis=0), list(series.y), series.axis, features)
    sample = replace(sample, truth=replay(replace(series, y=np.array(features))).patterns)
    if points is None:
        points = max(MIN_POINTS, min(count // 2, USUAL_POINTS.get(d, 250)))
    if speed is None and d == 1:
        speed = CRYOSTREAM_SPEED
    return Problem(str(path), lambda seed: sample, points, distance, series.x, speed, dwell_s)
