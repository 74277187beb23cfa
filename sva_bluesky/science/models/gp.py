"""The BoTorch Gaussian process. torch is slow to load, so this module is imported when first needed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement, ProbabilityOfImprovement, UpperConfidenceBound
from botorch.acquisition.objective import IdentityMCObjective
from botorch.exceptions import BotorchWarning, ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf
from botorch.optim.closures import get_loss_closure_with_grads
from botorch.optim.fit import fit_gpytorch_mll_scipy
from botorch.optim.utils import get_parameters
from gpytorch.constraints import Interval
from gpytorch.kernels import Kernel, MaternKernel, PolynomialKernel, ScaleKernel
from gpytorch.likelihoods import GaussianLikelihood
from gpytorch.means import ZeroMean
from gpytorch.mlls import ExactMarginalLogLikelihood
from gpytorch.priors import LogNormalPrior
from linear_operator.utils.errors import NanError, NotPSDError
from linear_operator.utils.warnings import NumericalWarning

from ...config.functions import Acquisition

BETA = 10.0


@contextmanager
def guarded(seed: int) -> Iterator[None]:
    """Seeded, quiet torch on one thread. A failed fit comes out as numpy's LinAlgError."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
            torch.manual_seed(seed)
            for category in (BotorchWarning, NumericalWarning, RuntimeWarning):
                warnings.simplefilter("ignore", category)
            yield
    except (ModelFittingError, NanError, NotPSDError, torch.linalg.LinAlgError) as error:
        raise np.linalg.LinAlgError(type(error).__name__) from error
    finally:
        torch.set_num_threads(threads)


def fit(x: np.ndarray, y: np.ndarray) -> SingleTaskGP:
    """The paper's model, Matérn 5/2 with constant fitted noise and no priors: x (n, d), y (n,)."""
    parts = {"covar_module": ScaleKernel(MaternKernel(2.5)), "likelihood": GaussianLikelihood()}
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y)[:, None], **parts)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def ranked(
    x: np.ndarray, y: np.ndarray, pending: np.ndarray, others: np.ndarray, name: str | Acquisition, seed: int
) -> np.ndarray:
    """The acquisition function's local maxima and the `others`, the best first."""
    with guarded(seed):
        model = fit(x, y)
        if len(pending):  # believe the model there, so that a batch spreads out
            at = torch.tensor(pending)
            model = model.condition_on_observations(at, model.posterior(at).mean.detach())
        if callable(name):
            acquisition = name(model=model, objective=IdentityMCObjective(), best_f=y.max(), X_pending=None)
        elif name == "ucb":
            acquisition = UpperConfidenceBound(model, BETA)
        else:
            acquisition = {"ei": LogExpectedImprovement, "pi": ProbabilityOfImprovement}[name](model, y.max())
        bounds = torch.tensor([[0.0], [1.0]], dtype=torch.double).expand(2, x.shape[1])
        maxima, _ = optimize_acqf(
            acquisition, bounds, 1, 5, 20, return_best_only=False, options={"seed": seed}
        )
        points = torch.cat([maxima[:, 0].detach(), torch.tensor(others)])
        with torch.no_grad():
            merit = torch.cat([acquisition(part[:, None]) for part in points.split(256)])
    return points.numpy()[np.argsort(-merit.numpy(), kind="stable")]


def hyperparameters(
    x: np.ndarray, y: np.ndarray, noise: np.ndarray, start: tuple[np.ndarray, float]
) -> tuple[np.ndarray, float]:
    """Length scales (d,) and variance of one Matérn 5/2 kernel for all columns of y (n, m), fitted warm."""
    with guarded(0):
        lengths = MaternKernel(
            2.5,
            ard_num_dims=x.shape[1],
            lengthscale_prior=LogNormalPrior(np.log(0.2 * np.sqrt(x.shape[1])), 0.7),
            lengthscale_constraint=Interval(0.01, 10, transform=None),
        )
        kernel = ScaleKernel(lengths, outputscale_constraint=Interval(0.01, 100, transform=None)).double()
        lengths.lengthscale, kernel.outputscale = torch.tensor(start[0]), start[1]
        targets = torch.tensor(y)
        return _fitted(
            torch.tensor(x), targets, torch.tensor(noise)[:, None].expand_as(targets), kernel, kernel
        )


def shared_kernel(
    x: np.ndarray, y: np.ndarray, noise: np.ndarray, line: float, usual: tuple[np.ndarray, float]
) -> tuple[np.ndarray, float]:
    """The same for many short series (w, n), each with a straight line of its own, of variance `line`."""
    with guarded(0):
        lengths = MaternKernel(
            2.5,
            lengthscale_prior=LogNormalPrior(float(np.log(usual[0][0])), 0.3),
            lengthscale_constraint=Interval(1, 10, transform=None),
        )
        kernel = ScaleKernel(lengths, outputscale_constraint=Interval(0.3, 10, transform=None)).double()
        lengths.lengthscale, kernel.outputscale = torch.tensor(usual[0]), usual[1]
        straight = ScaleKernel(PolynomialKernel(1)).double().requires_grad_(False)
        straight.outputscale, straight.base_kernel.offset = line, 1.0
        at, targets, variances = (torch.tensor(v)[..., None] for v in (x, y, noise))
        return _fitted(at, targets, variances, kernel + straight, kernel)


def _fitted(
    x: torch.Tensor, y: torch.Tensor, noise: torch.Tensor, whole: Kernel, matern: ScaleKernel
) -> tuple[np.ndarray, float]:
    model = SingleTaskGP(x, y, noise, covar_module=whole, mean_module=ZeroMean(), outcome_transform=None)
    mll = ExactMarginalLogLikelihood(model.likelihood, model).train()
    fit_gpytorch_mll_scipy(
        mll,
        closure=get_loss_closure_with_grads(mll, get_parameters(mll, requires_grad=True)),
        options={"maxfun": 12, "ftol": 1e-4},
    )
    found = matern.base_kernel.lengthscale.detach().numpy().ravel(), matern.outputscale.item()
    if not np.isfinite([*found[0], found[1]]).all():
        raise np.linalg.LinAlgError("the length scales are not finite")
    return np.clip(found[0], 0.011, 9.9), float(np.clip(found[1], 0.011, 99))
