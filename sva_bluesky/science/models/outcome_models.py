"""What the models make of the measurements: which are feasible, which are best, and where to try next.

It loads torch, so it is imported when first needed.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
import torch
from botorch.acquisition import AnalyticAcquisitionFunction, qProbabilityOfImprovement, qUpperConfidenceBound
from botorch.acquisition.logei import qLogExpectedImprovement, qLogNoisyExpectedImprovement
from botorch.acquisition.objective import GenericMCObjective
from botorch.models import ModelListGP, SingleTaskGP
from botorch.optim.closures import get_loss_closure_with_grads
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.optim.utils import get_parameters
from botorch.sampling import SobolQMCNormalSampler
from botorch.utils.multi_objective import is_non_dominated
from gpytorch.constraints import Interval
from gpytorch.kernels import ConstantKernel, LinearKernel, MaternKernel, RBFKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.mlls import ExactMarginalLogLikelihood
from gpytorch.priors import LogNormalPrior
from scipy.special import ndtr, ndtri, stdtrit

from ...config.functions import Acquisition
from ...config.objectives import VALUE, Objective, Target
from ...errors import UserError
from ..space.search_space import Space, sobol, thinned
from .gp import guarded

MAX_MODELLED = 200  # measurements behind a model
MAX_BASELINE = 16  # measurements that may be the best, for noisy EI
MAX_PENDING = 24
SURE = (0.9, 0.5)  # how likely the best point is to meet the constraints on outcomes; the first if any is
NODES = ndtri((np.arange(33) + 0.5) / 33)[:, None]
BETA = 2.0
DRAWS = 64
MARGIN = 0.02  # of the objective's range: the least improvement that PI counts
STRAIGHT = 0.9  # a plane that explains this share of the variance is modelled
EVIDENCE = 3.0  # the log likelihood by which curvature must then beat the plane alone
FAINT = 1e-4  # of the variance


def _fit(
    x: np.ndarray,
    y: np.ndarray,
    plane: bool = False,
    curved: bool = True,
    level: float | None = None,
    kind: Callable[..., Any] = MaternKernel,
) -> tuple[SingleTaskGP, float]:
    """A GP with noise on standardised y, and the log of how well it fits.

    Far from the data it returns to `level`, or to a fitted constant.
    """
    lengths = LogNormalPrior(np.log(0.3 * np.sqrt(x.shape[1])), 0.7)
    shape = kind(
        ard_num_dims=x.shape[1], lengthscale_prior=lengths, lengthscale_constraint=Interval(0.02, 30)
    )
    curve = ScaleKernel(shape, outputscale_constraint=Interval(FAINT / 2, 1e3))
    slope = LinearKernel(variance_constraint=Interval(FAINT, 1e3))
    likelihood = GaussianLikelihood(noise_prior=LogNormalPrior(-1.0, 2.0), noise_constraint=Interval(1e-6, 2))
    kernel = curve + slope if plane else curve
    if level is None:  # as a part of the kernel, the constant's own uncertainty reaches the error bars
        kernel += ConstantKernel().requires_grad_(False)
    parts = {"likelihood": likelihood, "covar_module": kernel}
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y)[:, None], outcome_transform=None, **parts)
    shape.lengthscale, curve.outputscale = lengths.mode, 1.0 if curved else FAINT
    slope.variance, likelihood.noise, model.mean_module.constant = 1.0, 0.05, level or 0.0
    curve.requires_grad_(curved)
    model.mean_module.requires_grad_(False)
    mll = ExactMarginalLogLikelihood(likelihood, model).train()
    closure = get_loss_closure_with_grads(mll, get_parameters(mll, requires_grad=True))
    loss = fit_gpytorch_mll_scipy(mll, closure=closure, options={"maxfun": 40, "ftol": 1e-4}).fval
    return model.eval().requires_grad_(False), -loss * len(y)


class OutcomeGP:
    """A GP on one outcome.

    Unless there is a trend, it expects the `worst` reading where it knows nothing. A fitted mean is lifted by
    the points that crowd round an optimum, and every empty corner then looks promising.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, worst: float | None = None) -> None:
        self.centre, self.spread = float(y.mean()), float(y.std()) or abs(float(y.mean())) or 1.0
        y, terms = (y - self.centre) / self.spread, np.c_[x, np.ones(len(x))]
        slopes, _, rank, _ = np.linalg.lstsq(terms, y)
        # The noise is itself estimated, so error bars are widened to Student's.
        self._widening = stdtrit(max(len(y) - rank, 2), 0.975) / 1.96
        self._floor = float(len(y) < 3)  # so few readings say nothing of the noise
        with guarded(0):
            if len(y) > rank + 1 and np.sum((y - terms @ slopes) ** 2) < (1 - STRAIGHT) * (len(y) - rank):
                # Given the chance, the curved part follows noise, and the error bars come out too short.
                (bent, evidence), (flat, enough) = (_fit(x, y, True, curved) for curved in (True, False))
                self.gp = bent if evidence > enough + EVIDENCE else flat
            else:
                # Where the response is smooth enough for RBF, far readings help to place the optimum.
                level = None if worst is None else (worst - self.centre) / self.spread
                fits = [_fit(x, y, level=level, kind=kind) for kind in (MaternKernel, RBFKernel)]
                self.gp = max(fits, key=lambda fit: fit[1])[0]

    def predict(self, points: np.ndarray) -> np.ndarray:
        """(2, k): the mean and standard deviation of the outcome itself, without the noise of a reading."""
        with guarded(0):
            parts = [self.gp.posterior(part) for part in torch.tensor(points).split(512)]
            mean, variance = (torch.cat([getattr(p, m)[:, 0] for p in parts]) for m in ("mean", "variance"))
        sd = np.maximum(self._widening * variance.sqrt().numpy(), self._floor)
        return np.array([self.centre + self.spread * mean.numpy(), self.spread * sd])


def _botorch_acquisition(
    name: str | Acquisition,
    outcomes: Sequence[OutcomeGP],
    margins: Sequence[OutcomeGP],
    score: Callable[[Sequence[Any]], Any],
    best: float,
    measured: np.ndarray | None,
    pending: np.ndarray,
    seed: int,
) -> Callable[[np.ndarray], np.ndarray]:
    """The log of EI or PI over `best`, or UCB. With the `measured` points, EI is over their unknown best."""
    models = [*outcomes, *margins]

    def column(samples: torch.Tensor, i: int) -> torch.Tensor:
        return models[i].centre + models[i].spread * samples[..., i]

    options = {
        "model": ModelListGP(*(model.gp for model in models)) if len(models) > 1 else models[0].gp,
        "sampler": SobolQMCNormalSampler(torch.Size([DRAWS]), seed=seed),
        "objective": GenericMCObjective(
            lambda s, X=None: score([column(s, i) for i in range(len(outcomes))])
        ),
        "X_pending": torch.tensor(pending) if len(pending) else None,
    }
    broken = [lambda s, i=i: -column(s, i) / models[i].spread for i in range(len(outcomes), len(models))]
    with guarded(seed), torch.no_grad():
        if callable(name):
            del options["sampler"]
            function = name(best_f=best, **options)
            if isinstance(function, AnalyticAcquisitionFunction):
                raise UserError(
                    f"{type(function).__name__} cannot take the objective, so it would not know what to seek."
                    " Use a Monte Carlo acquisition function, such as qLogExpectedImprovement"
                )
        elif name == "ucb":
            function = qUpperConfidenceBound(beta=BETA, **options)
        elif name == "pi":
            function = qProbabilityOfImprovement(best_f=best + MARGIN, constraints=broken or None, **options)
        elif measured is None:
            function = qLogExpectedImprovement(best_f=best, constraints=broken or None, **options)
        else:
            function = qLogNoisyExpectedImprovement(
                X_baseline=torch.tensor(measured), constraints=broken or None, prune_baseline=False, **options
            )

    def evaluate(points: np.ndarray) -> np.ndarray:
        with guarded(seed), torch.no_grad():
            merit = torch.cat([function(part[:, None]) for part in torch.tensor(points).split(256)])
            return (merit.log() if name == "pi" else merit).numpy()

    return evaluate


class OutcomeModels:
    """`margins` holds, for each constraint on outcomes, by how much each measurement met it.

    If the campaign `maps`, the value is an objective, and other turns see to it.
    """

    def __init__(
        self,
        space: Space,
        x: np.ndarray,
        measured: Mapping[str, np.ndarray],
        objectives: Sequence[Objective],
        margins: Sequence[np.ndarray],
        maps: bool,
    ) -> None:
        self.space, self.x, self.measured, self.objectives = space, x, measured, objectives
        self._rows = np.arange(len(x))
        if len(x) > MAX_MODELLED:  # half are the best readings, and half an even share of the rest
            ranks = [
                np.argsort(-o.utility(measured[o.name]))[: MAX_MODELLED // 2 // len(objectives)]
                for o in objectives
            ]
            self._rows = np.unique(np.concatenate([*ranks, thinned(len(x), MAX_MODELLED // 2)]))
        extremes = (o for o in objectives if not isinstance(o, Target))
        worst = {o.name: min(measured[o.name], key=o.utility) for o in extremes}
        self._models = {name: self._fit(y, worst.get(name)) for name, y in measured.items()}
        self._margins = [self._fit(np.nan_to_num(m, neginf=-_size(m), posinf=_size(m))) for m in margins]
        bands = {name: self.predict(x, name) for name in measured}
        self.mean, self.sd = ({name: band[part] for name, band in bands.items()} for part in (0, 1))
        self.weights = np.array([o.weight or 1.0 for o in objectives])
        self._sought = np.array([not (maps and o.name == VALUE) for o in objectives])
        self.is_pareto = len(objectives) > 1 and objectives[0].weight is None

    def _inputs(self, points: np.ndarray) -> np.ndarray:
        """Centred, with a column for each choice, so that no two choices are nearer than any others."""
        columns = []
        for axis, along in zip(self.space.axes, points.T[..., None], strict=True):
            chosen = np.round(along * axis.span) == np.arange(len(axis.choices or ()))
            columns.append(chosen / np.sqrt(2) if axis.choices else along - 0.5)
        return np.hstack(columns)

    def _fit(self, y: np.ndarray, worst: float | None = None) -> OutcomeGP:
        return OutcomeGP(self._inputs(self.x[self._rows]), y[self._rows], worst)

    def predict(self, points: np.ndarray, name: str) -> np.ndarray:
        return self._models[name].predict(self._inputs(points))

    def chance(self, points: np.ndarray) -> np.ndarray:
        """That each point meets every constraint on outcomes."""
        each = (ndtr(np.divide(*model.predict(self._inputs(points)))) for model in self._margins)
        return reduce(np.multiply, each, np.ones(len(points)))

    @cached_property
    def places(self) -> np.ndarray:
        """The measured points, moved back inside where a readback lies just over a limit; NaN if far over."""
        return self.space.nudged_inside(self.x)

    @cached_property
    def feasible(self) -> np.ndarray:
        chance = self.chance(self.x) * np.isfinite(self.places[:, 0])
        return chance >= next((sure for sure in SURE if chance.max() >= sure), 1)

    @cached_property
    def utilities(self) -> np.ndarray:
        """(objectives, n), as expected: a point that is on target but uncertain counts as a miss."""
        return np.array(
            [o.utility(self.mean[o.name] + NODES * self.sd[o.name]).mean(0) for o in self.objectives]
        )

    @cached_property
    def _ranges(self) -> np.ndarray:
        spreads = [self._models[o.name].spread for o in self.objectives]
        return np.maximum(np.ptp(self.utilities, axis=1), 1e-3 * np.array(spreads))

    @cached_property
    def merit(self) -> np.ndarray:
        """The weighted sum of the objectives, each scaled to its range over the measurements."""
        return (self.weights / self._ranges) @ self.utilities

    @cached_property
    def best(self) -> np.ndarray:
        """The row of the best measurement, or those of the Pareto set; none while none is feasible."""
        rows = np.flatnonzero(self.feasible)
        if not self.is_pareto or not len(rows):
            return rows[np.argsort(-self.merit[rows], kind="stable")[:1]]
        rows = rows[is_non_dominated(torch.tensor(self.utilities.T[rows])).numpy()]
        # A gain that may be noise is no reason to accept a clear loss in another objective.
        sd = np.array([self.sd[o.name] for o in self.objectives])
        for row in rows[np.argsort(self.merit[rows], kind="stable")]:
            lead = (self.utilities[:, rows] - self.utilities[:, [row]]) / np.hypot(sd[:, rows], sd[:, [row]])
            if ((lead.min(0) > -1) & (lead.max(0) > 2)).any():
                rows = rows[rows != row]
        return rows[np.argsort(-self.utilities[0, rows], kind="stable")]

    def _score(self, turn: int) -> Callable[[Sequence[Any]], Any]:
        """Joins the outcomes. For a Pareto set it is ParEGO's Chebyshev sum, with new weights every turn."""
        top, scales = self.utilities.max(1), self.weights / self.weights.sum() / self._ranges
        if self.is_pareto:
            front = self.utilities[:, self.best] if len(self.best) else self.utilities
            shares = np.diff(np.sort(sobol(len(top) - 1, turn + 2, 0)[turn]), prepend=0, append=1)
            shares = (shares + 1e-3) * self._sought
            extent = np.maximum(np.ptp(front, axis=1), 0.2 * self._ranges)
            top, scales = front.max(1) + 0.5 * extent, shares / extent  # aiming beyond it stretches the front

        def score(outcomes: Sequence[Any]) -> Any:
            parts = [
                (o.utility(y) - float(level)) * float(scale)
                for o, y, level, scale in zip(self.objectives, outcomes, top, scales, strict=True)
                if scale
            ]
            worst = reduce(lambda a, b: (a + b - abs(a - b)) / 2, parts)  # a minimum, of arrays or tensors
            return worst + 0.05 * sum(parts) if self.is_pareto else sum(parts)

        return score

    def acquisition(
        self, name: str | Acquisition, pending: np.ndarray, turn: int
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The log of what measuring at each point may gain, beside the points that are pending."""
        score, names = self._score(turn), [o.name for o in self.objectives]
        draws = np.random.default_rng(0).standard_normal((len(names), 64, 1))
        outcomes = [self.mean[n] + np.vstack([z, -z]) * self.sd[n] for n, z in zip(names, draws, strict=True)]
        scores = score(outcomes).mean(0)
        best = scores[self.feasible].max(initial=scores.min() - 0.1)
        # Among many points near a target, one is bound to be on it. Noisy EI would be content with that.
        baseline = None
        if not any(isinstance(o, Target) for o in self.objectives) and self.feasible.any():
            upper_bounds = (scores + 2 * score(outcomes).std(0))[self.feasible]
            baseline = self._inputs(
                self.x[self.feasible][np.argsort(-upper_bounds, kind="stable")[:MAX_BASELINE]]
            )
        models, pending = [self._models[n] for n in names], self._inputs(pending[-MAX_PENDING:])
        function = _botorch_acquisition(name, models, self._margins, score, best, baseline, pending, turn)
        if callable(name):
            # Its scale is unknown, and travel and constraints must weigh against it: the best tenth of the
            # space is taken to span a factor of ten.
            spread = function(self._inputs(self.space.cloud[thinned(len(self.space.cloud), 512)]))
            top, tenth = np.quantile(spread, [1, 0.9], method="lower")
            unit = (top - tenth if -np.inf < tenth < top else 1) / np.log(10)
            return lambda at: (function(self._inputs(at)) - top) / unit + np.log(self.chance(at) + 1e-300)

        def merit(points: np.ndarray) -> np.ndarray:
            value = function(self._inputs(points))
            if name == "ucb":  # BoTorch's takes no constraints
                value = np.log(np.logaddexp(0, 20 * (value - best)) * self.chance(points) + 1e-300)
            return value

        return merit


def _size(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)]).max(initial=0)) or 1.0
