"""How much better components are explained with a transition than by drift and noise alone, in nats."""

import numpy as np
from scipy.special import chdtri

from .components import GLITCH, Reduced, off_line

PROOF = 10.0  # the evidence that a transition needs: odds of 20,000 to 1, since thousands of shapes are tried
COST = 3.0  # of each further number that a fit uses, and of a drift that is not gentle: odds of 20 to 1
LENGTHS = (0.5, 0.2, 0.1)  # of the part, over which a smooth drift may turn; only the first is gentle
AMPLITUDES = np.r_[0, 10.0 ** np.arange(8)]  # a drift's variance over the noise's
MEMORY = 0.6  # correlated noise keeps so much from one frame to the next
CONTRAST = 2.0  # a change that is so many times quicker than on both sides is proof by itself
ONE_SIDE = 0.4  # its share where the range ends on one side, so that it is never proof by itself
UNSTEADY = 5.0  # peaks that speed up and cross may change a pattern so much faster than their steady motion
CALMER = 0.3  # of the rows: so many are taken to lie where nothing bends


class Drift:
    """Each component as a straight line, a Gaussian process and noise, whichever of some 50 fits it best.

    `fixed` are further columns that may enter with any factor. Likelihoods are restricted ones, with the
    scale of the noise fitted.
    """

    def __init__(self, x: np.ndarray, counts: np.ndarray, data: Reduced, fixed: list[np.ndarray]) -> None:
        t, frame = (x - x[0]) / (x[-1] - x[0]), np.cumsum(counts) - counts / 2
        basis, sizes, _ = np.linalg.svd(np.column_stack([np.ones(len(t)), t, *fixed]))
        free = basis[:, np.sum(sizes > 1e-3) :]
        apart, lag = np.abs(t - t[:, None]), np.abs(frame - frame[:, None])
        white = np.diag(data.variance / np.median(data.variance))
        correlated = np.sqrt(np.outer(white.diagonal(), white.diagonal())) * MEMORY**lag
        gentle, *wavy = (np.exp(-0.5 * (apart / length) ** 2) for length in LENGTHS)
        walk, spline = -lag / lag.max(), apart**3
        noise = free.T @ np.array([correlated] + [white] * (3 + len(wavy))) @ free
        drift = free.T @ np.array([gentle, gentle, walk, spline, *wavy]) @ free
        # In a basis where both are diagonal, every amplitude costs only a sum.
        whiten = np.linalg.inv(np.linalg.cholesky(noise))
        power, turn = np.linalg.eigh(whiten @ drift @ whiten.mT)
        self._turn = turn.mT @ whiten @ free.T  # (kernels, freedom, rows)
        self._weight = 1 / (1 + AMPLITUDES[:, None] * power.clip(0)[:, None])  # with an axis of amplitudes
        self._shared = data.z.shape[1] - data.faint  # evidence adds up over so many components
        self._freedom, self._glitch, self._motion = free.shape[1], data.glitch, data.motion
        z = self._turn @ data.z
        misfit = self._weight @ (z**2 + np.sum(self._turn**2, axis=2, keepdims=True) * data.floor**2)
        volume = np.log(self._weight).sum(2) / 2 + np.log(np.diagonal(whiten, 0, 1, 2)).sum(1)[:, None]
        volume[3:] -= COST  # the spline and the wavy ones
        # A misfit that includes the kernel's complexity, as a multiple of the best kernel's.
        scale = misfit * np.exp(-2 * volume / self._freedom)[..., None]
        self._scale, self._unit = (scale / scale.min((0, 1)))[..., None], np.sqrt(misfit)[..., None]
        pull = self._weight[:, :, None] * z.mT[:, None] / self._unit
        self._pull = pull.reshape(len(z), -1, self._freedom)

    def _fits(self, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """By kernel, amplitude, component and shape: the misfit left, and the first column's factor."""
        a, b = self._turn @ first, self._turn @ second
        aa, ab, bb = ((self._weight @ product)[:, :, None] for product in (a * a + 1e-12, a * b, b * b))
        za, zb = ((self._pull @ column).reshape(*self._scale.shape[:3], -1) for column in (a, b))
        factor, price = za / aa, np.exp(2 * COST / self._freedom)
        one = 1 - za * factor
        two = one - (zb - ab * factor) ** 2 / (bb * (1 + 1e-6) - ab**2 / aa + 1e-12)
        return np.minimum(one, two * price).clip(1e-9) * (price * self._scale), factor

    def evidence(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """For each pair of columns. A component may take up the first, both or neither."""
        each = -self._freedom / 2 * np.log(self._fits(first, second)[0].min((0, 1)).clip(max=1))
        return np.maximum(each[: self._shared].sum(0), each[self._shared :].max(0, initial=0))

    def size(self, shape: np.ndarray, across: float = 0) -> float:
        """The change in the components that take up one shape.

        Its unit is the most that a glitch can change, or the motion of the peaks over the length `across`.
        """
        left, factor = self._fits(shape[:, None], 0 * shape[:, None])
        left, factor = (v.reshape(-1, len(self._glitch)) for v in (left, factor * self._unit))
        best = np.take_along_axis(factor, left.argmin(0)[None], 0) * (left.min(0) < 1)
        sizes = np.abs(best[0]) / self._glitch * np.ptp(shape)
        size = max(np.linalg.norm(sizes[: self._shared]), sizes[self._shared :].max(initial=0))
        return float(size / max(1, UNSTEADY * self._motion * across / GLITCH))


def scatter(x: np.ndarray, path: np.ndarray, counts: np.ndarray | None = None) -> float:
    """The noise of one row or, given their `counts`, of one frame. Only the calmer rows do not bend."""
    misses = np.linalg.norm(off_line(x, path), axis=1)
    return float(np.quantile(misses if counts is None else misses * np.sqrt(counts[1:-1]), CALMER))


class Pace:
    """A broad step bends no more than a drift may. It is known by being quicker than both of its sides.

    `ends` says whether the first and the last row are the ends of the series.
    """

    def __init__(
        self, x: np.ndarray, counts: np.ndarray, data: Reduced, ends: np.ndarray, usual: float
    ) -> None:
        self._x, self._path, self._ends, self._motion = x, data.path, ends, data.motion
        self._usual = usual  # the noise of a row that is averaged as much as most
        fewer = np.quantile(counts, 1 - CALMER) / np.minimum(counts[:-1], counts[1:])
        rare, common = chdtri(data.freedom, [np.exp(-PROOF), 1 - CALMER])  # χ² that so many rows exceed
        self._wander = self._usual * np.sqrt(rare / common * fewer.clip(1)) + 1e-9  # across each gap

    def evidence(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """For a change from each `low` to `high`. It counts up to twice the proof."""
        x = self._x
        gap = np.searchsorted(x, (low + high) / 2).clip(1, len(x) - 1) - 1
        low, high = np.minimum(low, x[gap]), np.maximum(high, x[gap + 1])
        marks = np.clip([2 * low - high, low, high, 2 * high - low], x[0], x[-1])
        change = np.linalg.norm(np.diff([np.interp(marks, x, z) for z in self._path.T], axis=1), axis=0)
        seen = np.diff(marks, axis=0)[::2] / (high - low)
        flanked = np.array([low >= x[1], high <= x[-2]]) & (seen > 0.25)
        least = np.maximum(self._motion * (high - low), GLITCH / CONTRAST)
        calm = np.maximum((flanked * change[::2] / seen.clip(1e-9)).max(0), least)
        proofs = np.minimum((np.log(np.maximum(change[1] / calm, 1)) / np.log(CONTRAST)) ** 2, 2)
        frames = np.diff(np.interp([low, high], x, np.arange(len(x))), axis=0)[0] + 1
        above_noise = np.clip(change[1] / (self._wander[gap] * np.sqrt(frames)) - 1, 0, 1)
        sides = np.array([0, ONE_SIDE, 1])[flanked.sum(0)] * (flanked.T | self._ends).T.all(0)
        return PROOF * proofs * above_noise * sides

    def changing(self, least: float) -> tuple[float, float] | None:
        """Where most of the change lies, if there is more than `least` of it beyond the noise."""
        apart = np.linalg.norm(self._path[:, None] - self._path, axis=2)
        if apart.max() < least + np.sqrt(2) * self._wander.max():
            return None
        left, reached = (np.flatnonzero(end > apart.max() / 10 + self._usual) for end in apart[[0, -1]])
        low, high = sorted(self._x[[left[0] - 1, reached[-1] + 1]].tolist())
        return low, high
