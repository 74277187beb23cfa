"""Telling a frame without beam from the others. docs/explanation/beam.md gives the rules."""

from collections import deque
from collections.abc import Mapping
from itertools import takewhile
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from ..config.reduction import Reduction
from ..errors import UselessFrame
from ..states import Failure
from .content import correlated, has_own_features, is_dark_of, is_flat, lacks_sample, noise, only_lost
from .reducer import Pattern

ADVICE = " (if the sample itself gives so little, set min_flux=0)"
MAX_KEPT = 200  # good frames to compare with
MAX_UNPROVEN = 2  # blank frames in a row on a blank part of the sample, before the beam is in doubt again
AS_BRIGHT = 0.5  # a share of the counts that still counts as the same beam

Position = Mapping[str, Any]


class GoodFrame(NamedTuple):
    at: list[float]
    counts: np.ndarray
    flux: float
    is_blank: bool
    proved: bool  # by a check of the beam


def alike(a: Pattern, b: Pattern) -> bool:
    """Whether two exposures show the same features."""
    return not np.array_equal(a.y, b.y) and correlated(a.y, b.y)


class BeamWatch:
    """Holds a frame against the good ones nearest to it, and a monitor against its recent readings."""

    def __init__(self, reduction: Reduction) -> None:
        self._least, self._monitored = reduction.min_flux, bool(reduction.monitor)
        self._by_monitor = self._monitored and reduction.normalise in ("auto", "monitor")
        self._good: deque[GoodFrame] = deque(maxlen=MAX_KEPT)
        self._labels: dict[str, int] = {}
        self._refused: tuple[Pattern, Failure] | None = None  # the latest, since the last good frame
        self._excused: set[Failure] = set()
        self.unproven = 0  # the blank frames in a row that were taken on trust

    def __getstate__(self) -> dict[str, Any]:
        """Dask's workers only reduce frames, and judge none."""
        return vars(self) | {"_good": deque()}

    @property
    def proved(self) -> bool:
        """Whether a check has seen the beam since the last good frame."""
        return Failure.BLANK in self._excused

    @property
    def is_on_blank(self) -> bool:
        """Whether the last good frame was blank, and so is no proof of the beam."""
        return bool(self._good) and self._good[-1].is_blank

    def check(self, pattern: Pattern, position: Position, checkable: bool) -> None:
        """Unless the beam is `checkable`, a faint frame with the last one's features is the sample's."""
        trusting = self.unproven < MAX_UNPROVEN and not self._refused
        if not (error := self.objection(pattern, position, trusting)):
            return
        if self._refused and (pattern.flux or 0) >= AS_BRIGHT * (self._refused[0].flux or 0):
            repeated = error.failure is self._refused[1] is Failure.FAINT and alike(pattern, self._refused[0])
            if error.failure in self._excused or (repeated and not checkable):
                return
        self._refused, self._excused = (pattern, error.failure), set()
        raise error

    def check_bright(self, pattern: Pattern, position: Position) -> None:
        """For a check of the beam, which gets no benefit of the doubt."""
        if error := self.objection(pattern, position):
            self._refused = self._refused or (pattern, error.failure)
            raise error

    def objection(self, pattern: Pattern, position: Position, trusting: bool = False) -> UselessFrame | None:
        """If `trusting`, a blank frame passes beside another."""
        if not self._least or (flux := pattern.flux) is None:
            return None
        if self._monitored and self._good:
            share = flux / median(good.flux for good in list(self._good)[-15:])
            if share < self._least:
                return UselessFrame(f"no beam: {share:.1%} of the usual counts", Failure.NO_BEAM)
            if share >= AS_BRIGHT:
                return None
        y, near = self._counts(pattern), self._near(position)
        blank = UselessFrame(f"no beam: the frame is blank{ADVICE}", Failure.BLANK)
        if self._is_blank(pattern, near):
            return None if trusting and any(good.is_blank for good in near) else blank
        least = min((good.flux for good in near), default=0)
        if near and all(lacks_sample(y, good.counts) for good in near):
            if all(is_dark_of(y, good.counts) for good in near):
                return blank
        elif self._monitored or flux >= self._least * least:
            return None
        return UselessFrame(f"no beam: {flux / (least or 1):.1%} of the usual counts{ADVICE}", Failure.FAINT)

    def _counts(self, pattern: Pattern) -> np.ndarray:
        """Scaling by a monitor would make a dark look bright."""
        return pattern.y * ((pattern.flux or 1) / (pattern.dose or 1)) if self._by_monitor else pattern.y

    def _is_blank(self, pattern: Pattern, near: list[GoodFrame]) -> bool:
        y = self._counts(pattern)
        if pattern.scatters is not False:
            # An even image may be all that a camera sees, so only its dark can show it to be blank.
            even = len(pattern.shape) > 1 and pattern.scatters is None and not pattern.dark
            if even or not is_flat(y) or (pattern.dark and np.nanmean(y) > noise(y)):
                return False
            # Features as narrow as a bin look like noise, but noise does not repeat, unless it is a dark's.
            if not pattern.dark and self._refused and correlated(y, self._refused[0].y):
                return False
        return all(only_lost(y, good.counts) for good in near if not good.is_blank)

    def _at(self, position: Position) -> list[float]:
        labels = self._labels
        return [labels.setdefault(v, len(labels)) if isinstance(v, str) else v for v in position.values()]

    def _near(self, position: Position) -> list[GoodFrame]:
        """Two for each axis or, without positions, the latest two."""
        good, at = list(reversed(self._good)), self._at(position)
        if not (good and at) or any(len(each.at) != len(at) for each in good):
            return good[:2]
        apart = np.array([each.at for each in good]) - at
        distances = np.linalg.norm(apart / np.maximum(np.abs(apart).max(0), 1e-300), axis=1)
        return [good[index] for index in np.argsort(distances, kind="stable")[: 2 * len(at)]]

    def darks_before(self, pattern: Pattern, repeatable: bool) -> int:
        """How many of the latest good frames had no beam, as this one shows.

        They are all that there are or, unless positions are `repeatable`, lie between two bright ones.
        """
        if self.unproven and self._refused and not self._is_blank(pattern, []):
            return self.unproven  # the same point was blank a moment ago
        bright, flux = self._counts(pattern), pattern.flux or 0

        def is_dark(good: GoodFrame) -> bool:
            if self._monitored and good.flux < self._least * flux:
                return not correlated(good.counts, bright - good.counts)
            if good.proved or (self._monitored and good.flux >= AS_BRIGHT * flux):
                return False
            return lacks_sample(good.counts, bright)

        darks = list(takewhile(is_dark, reversed(self._good))) if self._least else []
        if len(darks) < len(self._good):
            before = self._good[-len(darks) - 1].counts
            lacking = (
                lacks_sample(d.counts, before) and not has_own_features(d.counts, before) for d in darks
            )
            shown = not repeatable and all(lacking)
        else:
            shown = repeatable or self._monitored or all(is_dark_of(dark.counts, bright) for dark in darks)
        return len(darks) * shown

    def excuse(self, proved: bool) -> None:
        """The next frame may be like the last that was refused. A blank one only if the beam is `proved`."""
        self._excused = {Failure.FAINT, Failure.BLANK} if proved else {Failure.FAINT}

    def remember(self, pattern: Pattern, position: Position) -> bool:
        """True if it follows a refusal that was excused."""
        excused = bool(self._excused) and self.objection(pattern, position) is not None
        is_blank = self._is_blank(pattern, self._near(position))
        self.unproven = self.unproven + 1 if is_blank and not (self.proved or self._monitored) else 0
        self._good.append(
            GoodFrame(self._at(position), self._counts(pattern), pattern.flux or 0, is_blank, self.proved)
        )
        self._refused, self._excused = None, set()
        return excused
