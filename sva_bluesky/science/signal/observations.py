"""The measurements of a campaign: a channel of patterns for each detector of each mode."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from ...config.campaign import MAX_POINTS, CampaignConfig
from ...errors import UserError
from ..history.scores import Scores
from ..history.trajectory import Trajectory
from ..series.blocks import frozen_base
from ..space.search_space import Space
from .channel import Channel, Patterns
from .denoising import Components, Signal
from .embedding import as_embedding
from .value import euclidean_rows, scaled, weighted_sum

MAX_DETECTORS = 16
ChannelKey = tuple[str | None, str | None]  # a mode and a detector's key; None where there is only one
QUIETEST = 0.007  # of a signal's spread: with less noise than this, one detector would drown the others


class Observations:
    """`x` is `positions` on the unit cube. A distance or range that names no detector is the first one's."""

    def __init__(self, space: Space, config: CampaignConfig) -> None:
        self._distances = {key: as_embedding(value) for key, value in _by_key(config.distance).items()}
        self._ranges = _by_key(config.abscissa_range)
        self._scale, self._spans = config.scale, space.span if config.own_units else 1
        self._space = space
        self.positions = self.x = np.empty((0, space.dim))
        self.modes: list[str | None] = []  # of each measurement
        self.branches: list[str | None] = []
        self.trajectory = Trajectory(not space.axes[0].is_time)  # of the first axis
        self._channels: dict[ChannelKey, Channel] = {}
        self._values = np.zeros(0)
        self._scores: Scores | None = None
        self._signals: dict[tuple[str | None, str | None], tuple[int, Signal]] = {}
        self._views: dict[str | None, Observations] = {}

    def __len__(self) -> int:
        return len(self.x)

    def add(
        self,
        positions: np.ndarray,
        patterns: list[Any],
        abscissae: list[Any],
        errors: list[Any],
        modes: Sequence[str | None],
    ) -> None:
        """Take all of the measurements or, if one is bad, none."""
        if len(self) + len(positions) > MAX_POINTS:
            raise UserError(f"a campaign holds at most {MAX_POINTS} measurements")
        x = np.vstack([self.x, self._space.to_unit(positions)])
        arrivals: dict[ChannelKey, list[Any]] = defaultdict(list)
        for row, (pattern, q, error, mode) in enumerate(
            zip(patterns, abscissae, errors, modes, strict=True), len(self)
        ):
            known = [key for own, key in {**self._channels, **arrivals} if own == mode]
            for key, arrays in _by_detector(pattern, q, error, known).items():
                arrivals[mode, key].append((row, *arrays))
        channels = dict(self._channels)
        for channel_key, measurements in arrivals.items():
            channel = channels.get(channel_key) or self._channel(channel_key, [*channels, *arrivals])
            try:
                channels[channel_key] = channel.plus(x, measurements)
            except UserError as cause:
                if channel_key[1] is None:
                    raise
                raise UserError(f"{channel_key[1]}: {cause}") from cause
        self.x, self.modes, self._channels = x, [*self.modes, *modes], channels
        self.positions = np.vstack([self.positions, positions])

    def _channel(self, channel_key: ChannelKey, channel_keys: list[ChannelKey]) -> Channel:
        if (
            channel_key[0] is None or len({mode for mode, _ in channel_keys}) > 1
        ):  # no more detectors are to come
            known = {name for each in channel_keys for name in _names(each, channel_keys)}
            if unknown := {*self._distances, *self._ranges} - known:
                offer = sorted(filter(None, known))
                raise UserError(f"distance or abscissa_range names {unknown.pop()!r}, not one of {offer}")
        names = _names(channel_key, channel_keys)
        distance = next((self._distances[name] for name in names if name in self._distances), "euclidean")
        return Channel(distance, next((self._ranges[name] for name in names if name in self._ranges), None))

    @property
    def abscissa(self) -> np.ndarray | None:
        return next((channel.abscissa for channel in self._channels.values()), None)

    @property
    def y(self) -> np.ndarray:
        """The first detector's. They are NaN for a mode that lacks it, or gives it other bins."""
        if not self._channels:
            return np.empty((0, 0))
        main = next(iter(self._channels.values()))
        patterns = [np.full(len(main.patterns[0]), np.nan)] * len(self)
        for channel_key, channel in self._channels.items():
            if None in _names(channel_key, list(self._channels)) and channel.lines_up_with(main):
                for row, y in zip(channel.rows, channel.patterns, strict=True):
                    patterns[row] = y
        if (whole := frozen_base(patterns[0])) is not None and whole.shape == (len(self), len(patterns[0])):
            starts = [row.ctypes.data for row in whole]
            if starts == [row.ctypes.data for row in patterns]:
                return whole
        return np.array(patterns)

    def rows(self, branch: str | None, mode: str | None = None) -> np.ndarray:
        """Without a mode, those of all modes."""
        pairs = zip(self.branches, self.modes, strict=True)
        return np.flatnonzero([own == branch and mode in (None, its) for own, its in pairs])

    def signal(self, branch: str | None, mode: str | None = None) -> Signal:
        key, count = (branch, mode), self.modes.count(mode) if mode else len(self)
        if key not in self._signals or self._signals[key][0] != count:
            self._signals[key] = count, self._signal(self.rows(branch, mode), self.x)
        return self._signals[key][1]

    def subset(self, which: np.ndarray, x: np.ndarray) -> Signal:
        """On one axis: the signal of some measurements, with other positions than were read back."""
        return self._signal(np.flatnonzero(which), x[:, None])

    def of(self, mode: str | None) -> "Observations":
        """One mode's measurements, numbered afresh, with the trajectory of all. It is only to be read."""
        rows = np.flatnonzero([own == mode for own in self.modes])
        if mode not in self._views or len(self._views[mode]) != len(rows):
            view = copy(self)
            view.x, view.positions = self.x[rows], self.positions[rows]
            view.modes, view.branches = [mode] * len(rows), [self.branches[row] for row in rows]
            view.trajectory = self.trajectory.of(rows)
            view._channels = {key: copy(own) for key, own in self._channels.items() if key[0] == mode}
            for channel in view._channels.values():
                channel.rows = np.arange(len(rows))
            view._values, view._scores, view._signals, view._views = np.zeros(0), None, {}, {}
            self._views[mode] = view
        return self._views[mode]

    def scores(self) -> Scores:
        """On one axis, of one mode."""
        if self._scores is None or len(self._scores.z) != len(self):
            detectors = [(channel.smoothed(self.x), channel.has_peaks) for channel in self._channels.values()]
            self._scores = Scores(self.x[:, 0], detectors)
        return self._scores

    def _signal(self, rows: np.ndarray, x: np.ndarray) -> Signal:
        """What changes among these measurements, in all of their detectors."""
        by_mode = defaultdict(list)
        for (mode, _), channel in self._channels.items():
            if len(own := channel.holds(rows)):
                by_mode[mode].append(channel.signal(x, own))
        if not by_mode:
            return Signal(self.x[:0], np.zeros((0, 0)), np.zeros(0), rows[:0], self.x[:0])
        return reduce(_blend, map(_join, by_mode.values()))

    def usable(self) -> Patterns:
        """The first detector's patterns. It needs a measurement."""
        return next(iter(self._channels.values())).usable(self.x)

    def components(self) -> Components:
        """The first detector's."""
        return next(iter(self._channels.values())).components()

    def values(self) -> np.ndarray:
        """The scientific value as the campaign's options define it."""
        if len(self._values) != len(self):
            self._values = self.value(self._scale, self._spans)
        return self._values.copy()

    def value(self, scale: str = "neighbour", spans: np.ndarray | float = 1) -> np.ndarray:
        """From 0 to 1. With several channels, g is between the joined signals, and a stray frame has 1."""
        if not len(self):
            return np.zeros(0)
        if len(self._channels) == 1:
            rows, g = np.arange(len(self)), next(iter(self._channels.values())).distances()
        else:
            signal = self._signal(np.arange(len(self)), self.x)
            rows, g = signal.rows, euclidean_rows(signal.z)
        x = self.x[rows] * spans
        known = weighted_sum(g, lambda part: cdist(x[part], x), len(x), scale)
        value = np.full(len(self), known.max())
        value[rows] = known
        return scaled(value)


def _by_key(value: Any) -> Mapping[str | None, Any]:
    return value if isinstance(value, Mapping) else {None: value}


def _names(channel_key: ChannelKey, channel_keys: list[ChannelKey]) -> list[str | None]:
    """What an option may call it: its key; its mode, if it leads that; None, if it is the first detector."""
    (mode, key), first = channel_key, channel_keys[0][1]
    leads = channel_key == next(other for other in channel_keys if other[0] == mode)
    is_first = key == first or (leads and None in (key, first))
    return [key or "pattern", *[mode] * (leads and mode is not None), *[None] * is_first]


def _described(keys: Sequence[str | None]) -> str:
    return "one unnamed pattern" if list(keys) == [None] else f"the detectors {list(keys)}"


def _by_detector(
    pattern: Any, abscissa: Any, errors: Any, known: list[str | None]
) -> dict[str | None, tuple[Any, Any, Any]]:
    patterns = _by_key(pattern)
    if not 0 < len(patterns) <= MAX_DETECTORS:
        raise UserError(f"a measurement holds 1 to {MAX_DETECTORS} patterns, not {len(patterns)}")
    if known and set(known) != set(patterns):
        raise UserError(
            f"this measurement has {_described(list(patterns))}, but the earlier ones have "
            f"{_described(known)}. Measurements that differ so need modes of their own"
        )
    abscissae, errors = (
        v if isinstance(v, Mapping) else {(known or list(patterns))[0]: v} for v in (abscissa, errors)
    )
    for what, given in (("is an abscissa", abscissae), ("are errors", errors)):
        if unknown := set(given) - set(patterns):
            raise UserError(f"there {what} for {unknown.pop()!r}, but no such pattern")
    return {key: (y, abscissae.get(key), errors.get(key)) for key, y in patterns.items()}


def _join(signals: list[Signal]) -> Signal:
    """Of the same measurements. A frame that is a stray in any detector is one in all."""
    if len(signals) == 1:
        return signals[0]
    rows = reduce(np.intersect1d, [signal.rows for signal in signals])
    z = [signal.z[np.isin(signal.rows, rows)] for signal in signals]
    return _side_by_side(signals, signals[0].x[np.isin(signals[0].rows, rows)], z, rows)


def _blend(a: Signal, b: Signal) -> Signal:
    """Of two modes, at the positions of both.

    Where the sparser was not measured, it is copied from a place that is near and looks alike to the denser.
    That is good enough for a picture, but not for an error bar.
    """
    sparse, dense = sorted([a, b], key=lambda signal: len(signal.x))
    if not len(sparse.x):
        return dense
    x, rows = np.vstack([dense.x, sparse.x]), np.r_[dense.rows, sparse.rows]
    everywhere = np.vstack([dense.z, dense.z[KDTree(dense.x).query(sparse.x)[1]]])
    looks, count = np.hstack([x, everywhere]), len(dense.x)
    copied = np.vstack([sparse.z[KDTree(looks[count:]).query(looks[:count])[1]], sparse.z])
    order = np.argsort(rows)
    both = _side_by_side([dense, sparse], x[order], [everywhere[order], copied[order]], rows[order])
    return replace(both, detectors=())


def _side_by_side(signals: list[Signal], x: np.ndarray, parts: list[np.ndarray], rows: np.ndarray) -> Signal:
    units = [max(float(np.sqrt(np.mean(s.noise**2))), QUIETEST) if s.noise.size else 1 for s in signals]
    z = np.hstack([part / unit for part, unit in zip(parts, units, strict=True)])
    noise = np.concatenate([signal.noise / unit for signal, unit in zip(signals, units, strict=True)])
    size = float(np.linalg.norm(np.ptp(z, axis=0))) if z.size else 0.0
    strays = np.unique(np.vstack([signal.strays for signal in signals]), axis=0)
    detectors = tuple(curves for signal in signals for curves in signal.detectors)
    return Signal(x, z / (size or 1), noise / (size or 1), rows, strays, detectors)
