"""The measurements of a campaign: a channel of patterns for each detector of each mode."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist

from ...config.campaign import MAX_POINTS as MAX_POINTS
from ...errors import UserError
from ..value import euclidean_rows, weighted_sum
from .channel import Channel
from .components import Components
from .denoising import Signal
from .distances import Distance
from .embedding import as_embedding
from .joining import blend, join

MAX_DETECTORS = 16
Range = Sequence[float] | None
Source = tuple[str | None, str | None]  # a mode and a detector's key; None where there is only one


class Observations:
    """Positions are on the unit cube. A distance or range that names no detector is the first one's."""

    def __init__(
        self,
        dim: int,
        distance: Distance | Mapping[str, Distance],
        abscissa_range: Range | Mapping[str, Range],
    ) -> None:
        self._distances = {key: as_embedding(value) for key, value in _by_key(distance).items()}
        self._ranges = _by_key(abscissa_range)
        self.x = np.empty((0, dim))
        self.modes: list[str | None] = []  # of each measurement
        self._channels: dict[Source, Channel] = {}

    def __len__(self) -> int:
        return len(self.x)

    def add(
        self, x: np.ndarray, patterns: list[Any], abscissae: list[Any], modes: Sequence[str | None] = ()
    ) -> None:
        """Take all of the measurements or, if one is bad, none."""
        if len(self) + len(x) > MAX_POINTS:
            raise UserError(f"a campaign holds at most {MAX_POINTS} measurements")
        modes, x = modes or [None] * len(x), np.vstack([self.x, x])
        arrivals: dict[Source, list[Any]] = defaultdict(list)
        for row, (pattern, q, mode) in enumerate(zip(patterns, abscissae, modes, strict=True), len(self)):
            known = [key for own, key in {**self._channels, **arrivals} if own == mode]
            for key, (y, abscissa) in _by_detector(pattern, q, known).items():
                arrivals[mode, key].append((row, y, abscissa))
        channels = dict(self._channels)
        for source, measurements in arrivals.items():
            channel = channels.get(source) or self._channel(source, [*channels, *arrivals])
            try:
                channels[source] = channel.plus(x, measurements)
            except ValueError as error:
                if source[1] is None:
                    raise
                raise UserError(f"{source[1]}: {error}") from error
        self.x, self.modes, self._channels = x, [*self.modes, *modes], channels

    def _channel(self, source: Source, sources: list[Source]) -> Channel:
        if source[0] is None or len({mode for mode, _ in sources}) > 1:  # no more detectors are to come
            known = {name for each in sources for name in _names(each, sources)}
            if unknown := {*self._distances, *self._ranges} - known:
                offer = sorted(filter(None, known))
                raise UserError(f"distance or abscissa_range names {unknown.pop()!r}, not one of {offer}")
        names = _names(source, sources)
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
        for source, channel in self._channels.items():
            if None in _names(source, list(self._channels)) and channel.lines_up_with(main):
                for row, y in zip(channel.rows, channel.patterns, strict=True):
                    patterns[row] = y
        return np.array(patterns)

    def signal(self, rows: np.ndarray) -> Signal:
        """What changes among these measurements, in all of their detectors."""
        by_mode = defaultdict(list)
        for (mode, _), channel in self._channels.items():
            if len(own := channel.holds(rows)):
                by_mode[mode].append(channel.signal(self.x, own))
        if not by_mode:
            return Signal(self.x[:0], np.zeros((0, 0)), np.zeros(0), rows[:0], self.x[:0])
        return reduce(blend, map(join, by_mode.values()))

    def components(self) -> Components:
        """The first detector's."""
        return next(iter(self._channels.values())).components()

    def value(self, scale: str = "neighbour", spans: np.ndarray | float = 1) -> np.ndarray:
        """With several channels, g is between the joined signals, and a stray frame has the top value."""
        if not len(self):
            return np.zeros(0)
        if len(self._channels) == 1:
            rows, g = np.arange(len(self)), next(iter(self._channels.values())).distances()
        else:
            signal = self.signal(np.arange(len(self)))
            rows, g = signal.rows, euclidean_rows(signal.z)
        x = self.x[rows] * spans
        known = weighted_sum(g, lambda part: cdist(x[part], x), len(x), scale)
        value = np.full(len(self), known.max())
        value[rows] = known
        return value


def _by_key(value: Any) -> Mapping[str | None, Any]:
    return value if isinstance(value, Mapping) else {None: value}


def _names(source: Source, sources: list[Source]) -> list[str | None]:
    """What an option may call it: its key; its mode, if it leads that; None, if it is the first detector."""
    (mode, key), first = source, sources[0][1]
    leads = source == next(other for other in sources if other[0] == mode)
    is_first = key == first or (leads and None in (key, first))
    return [key or "pattern", *[mode] * (leads and mode is not None), *[None] * is_first]


def _described(keys: Sequence[str | None]) -> str:
    return "one unnamed pattern" if list(keys) == [None] else f"the detectors {list(keys)}"


def _by_detector(pattern: Any, abscissa: Any, known: list[str | None]) -> dict[str | None, tuple[Any, Any]]:
    patterns = _by_key(pattern)
    if not 0 < len(patterns) <= MAX_DETECTORS:
        raise UserError(f"a measurement holds 1 to {MAX_DETECTORS} patterns, not {len(patterns)}")
    if known and set(known) != set(patterns):
        raise UserError(
            f"this measurement has {_described(list(patterns))}, but the earlier ones have "
            f"{_described(known)}. Measurements that differ so need modes of their own"
        )
    abscissae = abscissa if isinstance(abscissa, Mapping) else {(known or list(patterns))[0]: abscissa}
    if unknown := set(abscissae) - set(patterns):
        raise UserError(f"there is an abscissa for {unknown.pop()!r}, but no such pattern")
    return {key: (y, abscissae.get(key)) for key, y in patterns.items()}
