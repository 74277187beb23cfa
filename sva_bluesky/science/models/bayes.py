"""BoTorch's models of outcomes, and its acquisition functions. Imported when first needed."""

from collections.abc import Callable, Sequence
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
from scipy.special import stdtrit

from ...config.functions import Acquisition
from ...errors import UserError
from .gp import guarded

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


class Model:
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


def acquisition(
    name: str | Acquisition,
    outcomes: Sequence[Model],
    margins: Sequence[Model],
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
            worth = torch.cat([function(part[:, None]) for part in torch.tensor(points).split(256)])
            return (worth.log() if name == "pi" else worth).numpy()

    return evaluate


def undominated(utilities: np.ndarray) -> np.ndarray:
    return is_non_dominated(torch.tensor(utilities)).numpy()
