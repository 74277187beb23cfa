"""The BoTorch Gaussian process. torch is slow to load, so this module is imported when first needed."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from botorch.acquisition import LogExpectedImprovement, ProbabilityOfImprovement, UpperConfidenceBound
from botorch.exceptions import BotorchWarning, ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.models.utils.gpytorch_modules import get_covar_module_with_dim_scaled_prior
from botorch.optim import optimize_acqf
from gpytorch.mlls import ExactMarginalLogLikelihood
from linear_operator.utils.errors import NanError, NotPSDError
from linear_operator.utils.warnings import NumericalWarning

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
    """Matérn 5/2 with constant fitted noise: x (n, d) on the unit cube, y (n,)."""
    kernel = get_covar_module_with_dim_scaled_prior(x.shape[1], use_rbf_kernel=False)
    model = SingleTaskGP(torch.tensor(x), torch.tensor(y)[:, None], covar_module=kernel)
    fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
    return model


def ranked(
    x: np.ndarray, y: np.ndarray, pending: np.ndarray, others: np.ndarray, name: str, seed: int
) -> np.ndarray:
    """The acquisition function's local maxima and the `others`, the best first."""
    with guarded(seed):
        model = fit(x, y)
        if len(pending):  # believe the model there, so that a batch spreads out
            at = torch.tensor(pending)
            model = model.condition_on_observations(at, model.posterior(at).mean.detach())
        if name == "ucb":
            acquisition = UpperConfidenceBound(model, BETA)
        else:
            acquisition = {"ei": LogExpectedImprovement, "pi": ProbabilityOfImprovement}[name](model, y.max())
        bounds = torch.tensor([[0.0], [1.0]], dtype=torch.double).expand(2, x.shape[1])
        maxima, _ = optimize_acqf(
            acquisition, bounds, 1, 5, 20, return_best_only=False, options={"seed": seed}
        )
        points = torch.cat([maxima[:, 0].detach(), torch.tensor(others)])
        with torch.no_grad():
            worth = torch.cat([acquisition(part[:, None]) for part in points.split(256)])
    return points.numpy()[np.argsort(-worth.numpy(), kind="stable")]
