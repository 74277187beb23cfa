"""The default strategy on two or more axes: the best point of a survey, which serves a few turns."""

import numpy as np
from scipy.spatial import KDTree

from ..models.surrogate import Surrogate
from .context import Candidate, StrategyContext
from .survey import REASONS, Survey

STALE = 0.02  # a survey lasts until the data has grown by this share


class AdaptiveND:
    def __init__(self, surrogate: Surrogate | None) -> None:
        self._surrogate = surrogate
        self._survey: Survey | None = None

    def choose(self, now: StrategyContext) -> Candidate | None:
        count, survey = len(now.covered), self._survey
        if survey and 0 <= count - len(survey.known) < STALE * count and (choice := _pick(now, survey)):
            return choice
        signal = now.signal()
        if not signal.z.shape[1] or len(signal.x) < 4 * now.space.dim:
            return None
        self._survey = Survey(now, self._surrogate)
        return _pick(now, self._survey)


def _pick(now: StrategyContext, survey: Survey) -> Candidate | None:
    gain, valid = survey.gains.sum(0), now.allowed(survey.points)
    since = now.covered[KDTree(survey.known).query(now.covered)[0] > 0]
    if len(since):  # a new point spoils the gains near it, and the dregs are not worth having
        valid &= KDTree(since).query(survey.points)[0] > 2.5 * survey.room
        valid &= gain > 0.3 * gain.max(initial=0)
    if not valid.any():
        return None
    merit = np.where(valid, gain * now.appeal(survey.points), -np.inf)
    chosen = int(np.argmax(merit >= merit.max() - 1e-6 * abs(merit.max())))  # ties go to the first
    return Candidate(survey.points[chosen], REASONS[survey.gains[:, chosen].argmax()])
