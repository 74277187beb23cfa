"""What a benchmark measures: a simulated sample, or a user's recorded series."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from sim_iocs import InputError
from sim_iocs.sample import Sample
from sim_iocs.series import read_series, replay

from ..campaign import Campaign
from ..errors import UserError
from ..science import DISTANCES, Axis
from ..science.signal.distances import feature_rows
from . import samples
from .tours import short_tour

MIN_POINTS, MAX_POINTS = 8, 5000
USUAL_POINTS = {1: 40, 2: 120}  # by the number of axes; 250 beyond
CRYOSTREAM_SPEED = 0.1


@dataclass(frozen=True)
class Subject:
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

    def campaign(self, sample: Sample, **options: object) -> Campaign:
        axes = [Axis(a.name, a.low, a.high, speed=self.speed, units=a.units) for a in sample.axes]
        shared = {"distance": self.distance, "candidates": self.recorded, "dwell_s": self.dwell_s}
        return Campaign(axes, **shared, **options)  # type: ignore[arg-type]

    def beam_s(self, start: np.ndarray, route: np.ndarray, any_order: bool = False) -> float:
        """The time to measure along a route, with the axes moving at once."""
        if any_order and self.speed:
            return min(self.beam_s(start, route), self.beam_s(start, short_tour(start, route)))
        travel = abs(np.diff(route, axis=0, prepend=[start])).max(axis=1).sum()
        return float(len(route) * self.dwell_s + travel / (self.speed or math.inf))


def _check_distance(distance: str) -> None:
    if distance not in DISTANCES:
        raise UserError(f"there is no distance {distance!r}. Choose from {', '.join(DISTANCES)}")


def simulated(name: str, points: int | None = None, distance: str | None = None) -> Subject:
    """Compared at equal counts, so travel is free."""
    sample = samples.build(name, 0)
    points = USUAL_POINTS.get(len(sample.axes), 250) if points is None else points
    return Subject(name, partial(samples.build, name), points, distance or sample.distance)


def recorded(
    path: str | Path,
    points: int | None = None,
    distance: str | None = None,
    speed: float | None = None,
    dwell_s: float = 60.0,
) -> Subject:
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
    return Subject(str(path), lambda seed: sample, points, distance, series.x, speed, dwell_s)
