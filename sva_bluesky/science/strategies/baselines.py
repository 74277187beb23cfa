"""Strategies to compare with: the published recipe, the paper's clustering baseline, and fixed designs."""

import warnings

import numpy as np

from ...config.campaign import MAX_POINTS
from ...config.functions import Acquisition
from ..space.search_space import lattice, sobol
from .context import Candidate, StrategyContext
from .one_pass.progress import way_of


def _some(ctx: StrategyContext, count: int) -> np.ndarray:
    """Allowed points in random order."""
    pool = ctx.space.pool
    points = ctx.legal(ctx.scatter(count) if pool is None else ctx.rng.permutation(pool))
    return (points if len(points) else ctx.legal(ctx.rng.permutation(ctx.space.cloud)))[:count]


class EvenRamp:
    """What a beamline does without an agent: one ramp, as slow as the frames and the time allow."""

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        [low], [high] = ctx.space.box
        at, seen, way = ctx.state.at[0], ctx.covered[:, 0], way_of(ctx)
        start, end = (low, high)[::way]
        first = at if len(seen) else start
        frames = min(ctx.points_left, (ctx.seconds_left - ctx.cost.ramp_s(first - at)) // ctx.cost.dwell_s)
        if ctx.cost.one_way[0] and (end - first) * way < ctx.fineness[0]:
            return None
        return ctx.sweep(
            first, first + (end - first) / np.clip(frames, 1, MAX_POINTS), "a ramp at a constant rate"
        )


class Random:
    def choose(self, ctx: StrategyContext) -> Candidate | None:
        return ctx.first(_some(ctx, 256), "a random point")


class Sobol:
    def choose(self, ctx: StrategyContext) -> Candidate | None:
        points = ctx.space.spread(sobol(ctx.space.dim, 4 * ctx.turn + 256, ctx.seed))
        return ctx.first(points, "the next point of an evenly spread (Sobol) sequence")


class Grid:
    """The largest even lattice that the points allow, ends included, in a snake's order."""

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        repeats = len(ctx.asked) - len(np.unique(ctx.asked, axis=0))  # a point may have several exposures
        total, counts = len(ctx.covered) - repeats + ctx.points_left, [1] * ctx.space.dim
        while np.prod(counts) / min(counts) * (min(counts) + 1) <= total:
            counts[counts.index(min(counts))] += 1
        ways = ctx.cost.one_way + ctx.cost.sides(ctx.branch)
        ticks = [np.linspace(0, 1, count)[:: way or 1] for count, way in zip(counts, ways, strict=True)]
        points = ctx.space.snap(ctx.space.spread(lattice(ticks)))
        return ctx.first(
            points[ctx.room(points) > 0.25 * np.ptp(ctx.space.box, axis=0).min() / max(counts)],
            "the next point of an even grid",
        )


class Paper:
    """Three random points, then a GP on the value scaled to 0..1, and UCB with β = 10, EI or PI."""

    def __init__(self, acquisition: str | Acquisition) -> None:
        self.acquisition = acquisition

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        value = ctx.observations.value()
        if len(value) < 3 or not value.any():
            return ctx.first(_some(ctx, 256), "a random point, because there are too few points for a model")
        from ..models import gp

        seed = int(ctx.rng.integers(2**31))
        others = _some(ctx, 128 if ctx.space.pool is None else 4096)
        points = gp.ranked(ctx.observations.x, value, ctx.pending, others, self.acquisition, seed)
        name = self.acquisition.upper() if isinstance(self.acquisition, str) else "acquisition"
        return ctx.first(points, f"the model of the scientific value gives the highest {name} here")


class KMeans:
    """Label the patterns by K-means, and measure where a classifier of position is least sure."""

    clusters = 4

    def choose(self, ctx: StrategyContext) -> Candidate | None:
        if len(ctx.observations) <= 2 * self.clusters:
            return ctx.first(_some(ctx, 256), "a random point, because there are too few patterns to group")
        from sklearn import cluster, exceptions, gaussian_process

        with warnings.catch_warnings():
            warnings.simplefilter("ignore", exceptions.ConvergenceWarning)  # fewer patterns than clusters
            scores = ctx.observations.components().scores
            labels = cluster.KMeans(self.clusters, n_init=3, random_state=ctx.seed % 2**32).fit_predict(
                scores
            )
        points = _some(ctx, 512)
        if len(set(labels)) < 2 or not len(points):
            return None
        kernel = 25 * gaussian_process.kernels.Matern(0.2, nu=2.5)
        classifier = gaussian_process.GaussianProcessClassifier(kernel, optimizer=None).fit(
            ctx.observations.x, labels
        )
        best = classifier.predict_proba(points).max(1).argmin()
        return ctx.candidate(
            points[best], "it is least certain here which group of patterns (K-means) applies"
        )
