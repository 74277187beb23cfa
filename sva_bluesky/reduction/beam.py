"""Telling a frame without beam from the others. docs/safety.md gives the rules."""

from collections import deque
from collections.abc import Mapping
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from ..errors import UselessFrame
from ..states import Failure
from .content import correlated, has_own_features, is_flat, lacks_sample, noise
from .reducer import Pattern

ADVICE = " (if the sample itself gives so little, set min_flux=0)"
MAX_KEPT = 200  # good frames to compare with
MAX_UNPROVEN = 4  # blank frames in a row on a blank part of the sample, before the beam is in doubt again
AS_BRIGHT = 0.5  # a share of the counts that still counts as the same beam

Position = Mapping[str, Any]


class GoodFrame(NamedTuple):
    at: list[float]
    pattern: Pattern
    is_blank: bool


def alike(a: Pattern, b: Pattern) -> bool:
    """Whether two exposures show the same features."""
    return not np.array_equal(a.y, b.y) and correlated(a.y, b.y)


class BeamWatch:
    """Holds a frame against the good ones nearest to it, and a monitor against its recent readings."""

    def __init__(self, least: float, monitored: bool = False) -> None:
        self._least, self._monitored = least, monitored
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
        if not (error := self.objection(pattern, position, trusting=self.unproven < MAX_UNPROVEN)):
            return
        if self._refused and (pattern.flux or 0) >= AS_BRIGHT * (self._refused[0].flux or 0):
            repeated = error.failure is self._refused[1] is Failure.FAINT and alike(pattern, self._refused[0])
            if error.failure in self._excused or (repeated and not checkable):
                return
        self._refused, self._excused = (pattern, error.failure), set()
        raise error

    def objection(self, pattern: Pattern, position: Position, trusting: bool = False) -> UselessFrame | None:
        """If `trusting`, a blank frame passes beside another."""
        if not self._least or (flux := pattern.flux) is None:
            return None
        if self._monitored and (usual := [good.pattern.flux or 0 for good in list(self._good)[-15:]]):
            if flux < self._least * median(usual):
                return UselessFrame(
                    f"no beam: {flux / median(usual):.1%} of the usual counts", Failure.NO_BEAM
                )
            if flux >= AS_BRIGHT * median(usual):
                return None
        near, blank = (
            self._near(position),
            UselessFrame(f"no beam: the frame is blank{ADVICE}", Failure.BLANK),
        )
        if self._is_blank(pattern, near):
            return None if trusting and any(good.is_blank for good in near) else blank
        others = [good.pattern for good in near]
        if others and all(lacks_sample(pattern.y, other.y) for other in others):
            if not any(has_own_features(pattern.y, other.y) for other in others):
                return blank
        elif self._monitored or flux >= self._least * min((other.flux or 0 for other in others), default=0):
            return None
        share = flux / (min(other.flux or 0 for other in others) or 1)
        return UselessFrame(f"no beam: {share:.1%} of the usual counts{ADVICE}", Failure.FAINT)

    def _is_blank(self, pattern: Pattern, near: list[GoodFrame]) -> bool:
        if pattern.scatters is False:
            return True
        if pattern.dark and np.nanmean(pattern.y) > noise(pattern.y):  # flat, but brighter than its dark
            return False
        # Features as narrow as a bin look like noise, but noise does not repeat.
        seen = [good.pattern for good in near] + ([self._refused[0]] if self._refused else [])
        return is_flat(pattern.y) and not any(correlated(pattern.y, other.y) for other in seen)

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

    def follows_darks(self, pattern: Pattern, repeatable: bool) -> bool:
        """Whether this frame shows that none before it had beam. It takes more if none is `repeatable`."""

        def is_dark(good: GoodFrame) -> bool:
            y, bright = good.pattern.y, pattern.y
            if self._monitored:
                return (good.pattern.flux or 0) < self._least * (pattern.flux or 0) and not correlated(
                    y, bright
                )
            return (
                not good.is_blank
                and lacks_sample(y, bright)
                and (repeatable or not has_own_features(y, bright))
            )

        return bool(self._least and self._good) and all(map(is_dark, self._good))

    def excuse(self, proved: bool) -> None:
        """The next frame may be like the last that was refused. A blank one only if the beam is `proved`."""
        self._excused = {Failure.FAINT, Failure.BLANK} if proved else {Failure.FAINT}

    def remember(self, pattern: Pattern, position: Position) -> bool:
        """True if it follows a refusal that was excused."""
        excused = bool(self._excused) and self.objection(pattern, position) is not None
        is_blank = self._is_blank(pattern, self._near(position))
        self.unproven = self.unproven + 1 if is_blank and not (self.proved or self._monitored) else 0
        self._good.append(GoodFrame(self._at(position), pattern, is_blank))
        self._refused, self._excused = None, set()
        return excused
