"""A trained network as a distance, and its file: safetensors, which holds numbers and text but no code."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.torch
import torch

from ..errors import UserError
from ..science.signal.embedding import Embedding
from .networks import Autoencoder, Classifiers

FORMAT = 1
MAX_BYTES = 50_000_000
MAX_MEMBERS = 20
MAX_INPUT_BINS = 2048
COVERED = 0.95  # of a model's range, which a pattern must reach


def resampled(y: np.ndarray, q: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """The mean over each bin of an even grid, so that a narrow peak keeps its area. `q` ascends."""
    step = grid[1] - grid[0]
    parts = int(np.clip(np.ceil(step / np.median(np.diff(q))), 1, 64))
    return np.interp(grid[:, None] + step * (np.arange(parts) - (parts - 1) / 2) / parts, q, y).mean(1)


class TrainedDistance(Embedding):
    """`grid` is the network's abscissa. `ideal` holds each phase's pattern on it; an autoencoder has none.

    `abscissa`, that of the patterns it was made for, serves for those that come without one.
    """

    selects = False  # a network bends a steady drift into steps, so the patterns give the transitions

    def __init__(
        self,
        network: torch.nn.Module,
        grid: np.ndarray,
        abscissa: np.ndarray,
        ideal: np.ndarray,
        phases: list[str],
    ) -> None:
        super().__init__(self._encoding, self._check_scale if phases else None)
        self.network, self.phases = network.eval(), phases
        self._grid, self._abscissa, self._ideal = grid, abscissa, ideal

    def _ascending(self, y: np.ndarray, q: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        if q is None and len(y) != len(self._abscissa):
            raise UserError(
                f"the model was not made for patterns of {len(y)} bins, so it needs their abscissa"
            )
        q = self._abscissa if q is None else np.asarray(q, dtype=float)
        order = np.argsort(q)
        return y[order], q[order]

    def _encoding(self, y: np.ndarray, q: np.ndarray | None) -> torch.Tensor:
        (y, q), grid = self._ascending(y, q), self._grid
        if np.mean((grid >= q[0]) & (grid <= q[-1])) < COVERED:
            raise UserError(
                f"the model reads the abscissa from {grid[0]:.4g} to {grid[-1]:.4g}, but this pattern's "
                f"runs from {q[0]:.4g} to {q[-1]:.4g}. Train one for patterns like it"
            )
        y = resampled(y / (np.abs(y).max() or 1), q, grid)
        with torch.no_grad():
            return self.network(torch.tensor(y[None], dtype=torch.float32))

    def _check_scale(self, y: np.ndarray, q: np.ndarray | None) -> None:
        """A wrong wavelength or unit would give encodings that mean nothing, and no sign of it."""
        from .powder import matches

        factors, match = matches(*self._ascending(y, q), self._ideal, self._grid)
        if match.max() > max(0.7, 2 * match[np.abs(factors - 1) < 0.015].max()):
            raise UserError(
                f"this pattern's peaks lie at {factors[match.argmax()]:.3f} times the Q that the model "
                "expects. Check the wavelength and the unit, or train with --like and such patterns"
            )

    def save(self, path: Path) -> None:
        arrays = {"grid": self._grid, "abscissa": self._abscissa, "ideal": self._ideal}
        tensors = {
            name: torch.tensor(array.copy()) for name, array in arrays.items()
        } | self.network.state_dict()
        about = {
            "format": FORMAT,
            "phases": self.phases,
            "members": len(getattr(self.network, "members", ())),
        }
        path.write_bytes(safetensors.torch.save(tensors, {"sva": json.dumps(about)}))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "TrainedDistance":
        path = Path(path).expanduser()
        if not path.is_file():
            raise UserError(f"there is no model file {path}. `sva train` makes one")
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is not a model from `sva train`: it is over {MAX_BYTES / 1e6:g} MB")
        try:
            with safetensors.safe_open(path, "pt") as file:
                about = json.loads((file.metadata() or {})["sva"])
            if about["format"] <= FORMAT:
                return cls._built(about, safetensors.torch.load(path.read_bytes()))
        except (safetensors.SafetensorError, ValueError, KeyError, TypeError, RuntimeError) as error:
            raise UserError(
                f"{path} is not a model from `sva train`, or is damaged: {error!r:.200}"
            ) from None
        raise UserError(f"{path} has format {about['format']}, but this release reads {FORMAT}. Upgrade it")

    @classmethod
    def _built(cls, about: dict[str, Any], tensors: dict[str, torch.Tensor]) -> "TrainedDistance":
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise UserError("it holds NaN or infinity")
        grid, abscissa, ideal = (tensors.pop(name).numpy() for name in ("grid", "abscissa", "ideal"))
        phases, members = about["phases"], about["members"]
        if (
            not 2 <= grid.size <= MAX_INPUT_BINS
            or members > MAX_MEMBERS
            or ideal.shape != (len(phases), *grid.shape)
        ):
            raise UserError("its sizes do not fit")
        with torch.device("meta"):  # no random weights, which would also move torch's random state
            network = Classifiers(len(grid), len(phases), members) if phases else Autoencoder(len(grid))
        network.load_state_dict(tensors, assign=True)
        return cls(network.float(), grid, abscissa, ideal, phases)
