"""What users may pass as code, and how a folder names it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

from pydantic import WrapValidator

from .axis import Axis

if TYPE_CHECKING:
    import numpy as np
    from botorch.acquisition import AcquisitionFunction, MCAcquisitionObjective
    from botorch.models.model import Model
    from numpy.typing import ArrayLike
    from torch import Tensor

FUNCTION = "function "


def stored_name(code: object) -> str:
    """What settings.json holds in place of a function or a strategy."""
    return FUNCTION + getattr(code, "__name__", type(code).__name__)


def is_stored_name(value: object) -> bool:
    return isinstance(value, str) and value.startswith(FUNCTION)


OrStoredName = WrapValidator(lambda value, check: value if is_stored_name(value) else check(value))


@dataclass(frozen=True)
class CampaignState:
    """What a `Strategy` is told. Positions are in the axes' units, with a column for each of the d axes."""

    axes: Sequence[Axis]
    """The axes of the campaign."""
    x: "np.ndarray"
    """(n, d): where the measurements were taken."""
    y: "np.ndarray"
    """(n, bins): their patterns."""
    abscissa: "np.ndarray | None"
    """(bins,): the abscissa of the patterns, if they have one."""
    values: "np.ndarray"
    """(n,): their scientific value, from 0 to 1."""
    outcomes: "Mapping[str, np.ndarray]"
    """(n,) by name: what they gave for the objectives and the constraints."""
    pending: "np.ndarray"
    """(k, d): positions that are suggested and not yet measured, or were given up."""
    position: "np.ndarray"
    """(d,): where the axes will be once those are done."""
    candidates: "np.ndarray"
    """(m, d): allowed positions, spread over the open range. There is at least one."""
    cost_s: "Callable[[ArrayLike], np.ndarray]"
    """The seconds of travel and dwell, from `position` to each of some positions."""
    points_left: float
    """It is infinite without `num`."""
    seconds_left: float
    """It is infinite without `budget_s`."""
    branch: str | None
    """With approach="both": "up" or "down". The measurements are then those of that branch."""
    rng: "np.random.Generator"
    """Seeded by the campaign, so that a run can be repeated."""


@runtime_checkable
class Strategy(Protocol):
    """Your own way to choose points: `Campaign(axes, strategy=MyStrategy())`."""

    def choose(self, state: CampaignState, /) -> "ArrayLike | Mapping[str, Any] | None":
        """A position, as {axis: value} or a row of numbers, or several rows, the best first.

        The first that is allowed gets measured. If none is, the emptiest allowed place does.
        """


@runtime_checkable
class Acquisition(Protocol):
    """Builds a BoTorch acquisition function, as the class `qLogExpectedImprovement` does."""

    def __call__(
        self,
        *,
        model: "Model",
        objective: "MCAcquisitionObjective",
        best_f: float,
        X_pending: "Tensor | None",
    ) -> "AcquisitionFunction":
        """`objective` turns the model's samples into a score to maximise. `best_f` is the best so far."""
