"""Any model of the data as a distance: the Euclidean one between the patterns' encodings."""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...errors import UserError


class Embedding:
    """`encode(y, q)` gives a pattern's coordinates. `check(y, q)` may refuse the first of a series."""

    selects = True  # the user chose what it sees, so transitions are sought in its coordinates alone

    def __init__(
        self,
        encode: Callable[[np.ndarray, np.ndarray | None], ArrayLike],
        check: Callable[[np.ndarray, np.ndarray | None], None] | None = None,
    ) -> None:
        self._encode, self._check = encode, check

    def __call__(self, y: np.ndarray, q: np.ndarray | None = None) -> np.ndarray:
        code: Any = self._encode(y.copy(), q)
        try:
            code = np.array(code.tolist() if hasattr(code, "detach") else code, dtype=float).ravel()
        except (TypeError, ValueError, RuntimeError) as error:
            raise UserError(f"the embedding must give one array of numbers ({error})") from error
        if not len(code) or not np.isfinite(code).all():
            raise UserError("the embedding gave nothing, NaN or infinity; it must give finite numbers")
        return code

    def extend(self, done: list[np.ndarray], patterns: list[np.ndarray], q: np.ndarray | None) -> None:
        for y in patterns:
            if self._check and not done:
                self._check(y, q)
            done.append(self(y, q))
            if len(done[-1]) != len(done[0]):
                raise UserError(f"the embedding gave {len(done[-1])} numbers, but earlier {len(done[0])}")


def as_embedding(distance: Any) -> Any:
    """A torch module or a function of one argument as an Embedding, and anything else as it is."""
    torch = sys.modules.get("torch")  # whoever has a module has loaded it
    if torch and isinstance(distance, torch.nn.Module):
        return Embedding(partial(_forward, distance))
    if not isinstance(distance, Embedding) and callable(distance) and _needs_one_argument(distance):
        return Embedding(lambda y, q: distance(y))
    return distance


def _needs_one_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # compiled, and undescribed
        return False
    return sum(p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters) == 1


def _forward(module: Any, y: np.ndarray, q: np.ndarray | None) -> Any:
    """As a batch of one, with dropout and batch statistics off. The module is left as it was."""
    import torch

    weights = next(module.parameters(), torch.empty(0))
    training = {part: part.training for part in module.modules()}
    try:
        with torch.no_grad():
            return module.eval()(torch.as_tensor(y[None]).to(weights))
    except (RuntimeError, IndexError) as error:
        raise UserError(f"the torch module cannot take a batch of shape (1, {len(y)}): {error}") from error
    finally:
        for part, was in training.items():
            part.training = was


def bridged(y: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Values at the `known` bins, drawn straight across to the `wanted` ones. A model takes no gaps."""
    order = np.argsort(known)
    return np.interp(wanted, known[order], y[order])
