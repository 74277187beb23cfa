"""On one axis: the patterns between two measurements, as a GP on each phase's log odds forecasts them.

A share that rises as an S has log odds that are nearly straight, so a few points on its slope foretell the
rest. One sample has transitions of any width. Each gap therefore has a GP of its own, on the measurements
nearest to it and with positions in units of the width there, and all of these share one kernel.
"""

import numpy as np
from scipy.special import expit, logit

from .surrogate import GROWTH, Kernel, matern_at, unmix

NEAREST = 4  # measurements on a slope that a gap's GP sees, besides the gap's own ends
REACH = 2  # measurements on either side of a gap that bear on it
CLEAR = 3  # times its noise: a share that is nearer to 0 or 1 gives only a bound on its log odds
MIN_NOISE = 3e-4  # of a share: no phase's own pattern is known better
MAX_NOISE = 0.03  # of a share: with more, too little of a slope is clear
PLATEAU = 3  # so many measurements must agree before a phase counts as pure in them
FIRST_KERNEL: Kernel = (np.array([6.0]), 1.0)  # log odds leave a straight line by about 1 in 6 widths
LINE = 25.0  # the variance of that line's height and slope, which leaves both to the data
UNKNOWN = 1e6  # the noise of a measurement that tells nothing
SURPRISE = 9.0  # chi squared: a slope with more has a corner, which would spoil the kernel for the others
REFUTED = 60.0  # and with more than this, the GP is no model of it: a shoulder or a plateau lies there
DRAWS = 8


class LogOddsGP:
    """BoTorch refits the kernel as the data grows. A failed fit raises LinAlgError."""

    def __init__(self) -> None:
        self._kernel, self._fitted_at = FIRST_KERNEL, 0

    def draws(
        self, x: np.ndarray, z: np.ndarray, sigma: np.ndarray, points: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which rows of `points` (g, m) have a forecast, and for those the signals (DRAWS, g, m, k).

        `x` is sorted, and each row of `points` lies in one of its gaps.
        """
        shares, gaps = unmix(z, sigma), np.searchsorted(x, points.mean(1)) - 1
        blur = shares.noise.clip(MIN_NOISE)
        floor = CLEAR * np.minimum(blur, MAX_NOISE)
        share = np.clip(shares.of_phases, floor, 1 - floor)
        clear, pure = share == shares.of_phases, share < shares.of_phases
        near, used = np.stack([_on_slope(x, own, gaps) for own in clear.T], axis=2)
        modelled = (used.sum(2) >= 2) & (blur < MAX_NOISE)
        known = modelled.any(1) & (modelled | (share[gaps] == share[gaps + 1])).all(1)
        known &= ~((pure[gaps] | pure[gaps + 1]) & (pure.sum(0) < PLATEAU)).any(1)
        # Shares say nothing of what else may change, such as a peak that drifts.
        rest = (z - shares.of_phases @ shares.phases).take([gaps - REACH, gaps + 1 + REACH], 0, mode="clip")
        known &= np.sum((rest[1] - rest[0]) ** 2, axis=1) < 2 * CLEAR * np.sum(sigma**2)

        along = ((points - x[gaps, None]) / np.diff(x)[gaps, None])[..., None]
        drawn = (1 - along) * shares.of_phases[gaps, None] + along * shares.of_phases[gaps + 1, None]
        drawn = np.repeat(drawn[None], DRAWS, axis=0)
        row, phase = np.nonzero(modelled & known[:, None])
        if len(row):
            seen = np.hstack([near[row, phase], gaps[row, None] + [0, 1]]), phase[:, None]
            noise = (blur / (share * (1 - share)))[seen] ** 2
            noise[np.hstack([used[row, phase] == 0, clear[seen][:, NEAREST:]])] = UNKNOWN
            at = np.hstack([x[seen[0]], points[row]])
            odds, surprise = self._log_odds(len(x), at, logit(share[seen]), noise)
            known[row[surprise > REFUTED]] = False
            drawn[:, row, :, phase] = expit(odds)
        return known, drawn[:, known] @ shares.phases

    def _log_odds(
        self, count: int, x: np.ndarray, y: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws (w, DRAWS, m) and chi squared. A row of x has the NEAREST, the gap's ends and m more."""
        slope, ends, wanted = np.s_[:, :NEAREST], np.s_[:, NEAREST : NEAREST + 2], np.s_[NEAREST + 2 :]
        used = noise[slope] < UNKNOWN
        t = _in_widths(x, y, used)
        mean, _, surprise = self._posterior(t[:, : NEAREST + 2], y[slope], noise[slope])
        telling = (used.sum(1) > 2) & (surprise < SURPRISE)  # any line fits two points
        if count >= GROWTH * self._fitted_at and telling.any():
            from .gp import shared_kernel

            self._fitted_at = count  # first, so that after a failure the last good kernel serves a while
            at, odds, variance = (v[slope][telling] for v in (t, y, noise))
            self._kernel = shared_kernel(at, odds, variance, LINE, FIRST_KERNEL)
        # A bound counts as a measurement only where the forecast would break it.
        noise[ends][mean[ends] * np.sign(y[ends]) > np.abs(y[ends])] = UNKNOWN
        mean, covariance, surprise = self._posterior(t, y, noise)
        # Rounding leaves the covariance a little short of positive definite, so it has no Cholesky factor.
        energy, turn = np.linalg.eigh(covariance[:, wanted, wanted])
        root = turn * np.sqrt(energy.clip(0))[:, None] @ turn.mT
        normal = np.random.default_rng(0).standard_normal((DRAWS // 2, root.shape[1]))
        return mean[:, None, wanted] + np.vstack([normal, -normal]) @ root, surprise

    def _posterior(
        self, t: np.ndarray, y: np.ndarray, noise: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean, covariance and chi squared for each row of t, whose first columns were measured as y."""
        ([length], variance), count = self._kernel, y.shape[1]
        a, b = t[:, :, None], t[:, None]
        prior = variance * matern_at(np.abs(a - b) / length) + LINE * (1 + a * b)
        inverse = np.linalg.inv(prior[:, :count, :count] + noise[:, None] * np.eye(count))
        weights = prior[:, :, :count] @ inverse
        surprise = np.einsum("wi,wij,wj->w", y, inverse, y)
        return np.einsum("wij,wj->wi", weights, y), prior - weights @ prior[:, :count], surprise


def _on_slope(x: np.ndarray, clear: np.ndarray, gaps: np.ndarray) -> np.ndarray:
    """(2, g, NEAREST): the rows nearest to each gap in one run of clear shares, and whether each counts.

    A gap in a tail has no clear end. It takes all of them, since the last before the noise are poor.
    """
    first, after = np.flatnonzero(np.diff(np.r_[0, clear, 0])).reshape(-1, 2).T
    if not len(first):
        return np.zeros((2, len(gaps), NEAREST), int)
    left = gaps[:, None]
    run = np.maximum(x[first] - x[left + 1], x[left] - x[after - 1]).argmin(1, keepdims=True)
    first, after = first[run], after[run]
    rows = np.maximum(np.minimum(left - 1, after - NEAREST), first) + np.arange(NEAREST)
    in_tail = (left + 1 >= first - REACH) & (left < after + REACH)
    counts = np.where(clear[left] | clear[left + 1], np.abs(rows - left - 0.5) < REACH, in_tail)
    return np.stack([rows.clip(max=len(x) - 1), counts & (rows < after)])


def _in_widths(x: np.ndarray, odds: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Positions from the middle of those used, in units over which the log odds change by 1."""
    change, length = np.abs(np.diff(odds)), np.diff(x[:, : odds.shape[1]])
    rise, run = (
        np.sum(v[:, : NEAREST - 1], axis=1, where=used[:, 1:] & used[:, :-1]) for v in (change, length)
    )
    steepest = np.maximum(rise.clip(1) / run, change[:, -1] / length[:, -1])  # the last pair is the gap
    t = (x - np.mean(x[:, :NEAREST], axis=1, where=used, keepdims=True)) * steepest[:, None]
    return t.clip(-100, 100)  # a share is 0 or 1 long before, and the kernel stays well conditioned
