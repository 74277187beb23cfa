"""Strategies to compare with: the published recipe, the paper's clustering baseline, and fixed designs."""

import warnings

import numpy as np

from ...config.functions import Acquisition
from ..space.search_space import lattice, sobol
from ..value import scaled
from .context import Candidate, StrategyContext


def _some(now: StrategyContext, count: int) -> np.ndarray:
    """Allowed points in random order."""
    pool = now.space.pool
    points = now.legal(now.scatter(count) if pool is None else now.rng.permutation(pool))
    return (points if len(points) else now.legal(now.rng.permutation(now.space.cloud)))[:count]


class Random:
    def choose(self, now: StrategyContext) -> Candidate | None:
        return now.first(_some(now, 256), "a random point")


class Sobol:
    def choose(self, now: StrategyContext) -> Candidate | None:
        points = now.space.spread(sobol(now.space.dim, 4 * now.turn + 256, now.seed))
        return now.first(points, "the next point of a Sobol design")


class Grid:
    """The largest even lattice that the points allow, ends included, in a snake's order."""

    def choose(self, now: StrategyContext) -> Candidate | None:
        total, counts = len(now.covered) + now.points_left, [1] * now.space.dim
        while np.prod(counts) / min(counts) * (min(counts) + 1) <= total:
            counts[counts.index(min(counts))] += 1
        ways = now.travel.one_way + now.travel.sides(now.branch)
        ticks = [np.linspace(0, 1, count)[:: way or 1] for count, way in zip(counts, ways, strict=True)]
        points = now.space.snap(now.space.spread(lattice(ticks)))
        return now.first(
            points[now.room(points) > 0.25 * np.ptp(now.space.box, axis=0).min() / max(counts)],
            "the next point of an even grid",
        )


class Paper:
    """Three random points, then a GP on the value scaled to 0..1, and UCB with β = 10, EI or PI."""

    def __init__(self, acquisition: str | Acquisition) -> None:
        self.acquisition = acquisition

    def choose(self, now: StrategyContext) -> Candidate | None:
        value = scaled(now.record.value())
        if len(value) < 3 or not value.any():
            return now.first(_some(now, 256), "a random point, as there is no value to model yet")
        from ..models import gp

        seed = int(now.rng.integers(2**31))
        others = _some(now, 128 if now.space.pool is None else 4096)
        points = gp.ranked(now.record.x, value, now.pending, others, self.acquisition, seed)
        name = self.acquisition.upper() if isinstance(self.acquisition, str) else "acquisition"
        return now.first(points, f"the GP's {name} of scientific value is highest here")


class KMeans:
    """Label the patterns by K-means, and measure where a classifier of position is least sure."""

    clusters = 4

    def choose(self, now: StrategyContext) -> Candidate | None:
        if len(now.record) <= 2 * self.clusters:
            return now.first(_some(now, 256), "a random point, as there is too little to cluster yet")
        from sklearn import cluster, exceptions, gaussian_process

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exceptions.ConvergenceWarning)  # fewer patterns than clusters
            scores = now.record.components().scores
            labels = cluster.KMeans(self.clusters, n_init=3, random_state=now.seed % 2**32).fit_predict(
                scores
            )
        points = _some(now, 512)
        if len(set(labels)) < 2 or not len(points):
            return None
        kernel = 25 * gaussian_process.kernels.Matern(0.2, nu=2.5)
        classifier = gaussian_process.GaussianProcessClassifier(kernel, optimizer=None).fit(
            now.record.x, labels
        )
        best = classifier.predict_proba(points).max(1).argmin()
        return Candidate(points[best], "the classifier of K-means labels is least sure here")
