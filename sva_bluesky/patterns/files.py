"""Frames that lie in a detector's files."""

from dataclasses import dataclass
from typing import Literal

import h5py
import numpy as np


@dataclass(frozen=True)
class Hdf5Frames:
    path: str
    dataset: str
    rows: range

    def read(self) -> np.ndarray:
        """The frames, stacked. OSError means that they are not there, or not yet."""
        with h5py.File(self.path, "r", swmr=True) as file:  # the detector may still be writing
            if self.dataset not in file or len(file[self.dataset]) < self.rows.stop:
                raise OSError(f"{self.path} has no frame {self.rows.stop - 1} in {self.dataset}")
            return file[self.dataset][self.rows.start : self.rows.stop]


@dataclass(frozen=True)
class FileFrames:
    """One file to a frame."""

    paths: tuple[str, ...]
    format: Literal["tiff", "npy"]

    def read(self) -> np.ndarray:
        import tifffile

        load = tifffile.imread if self.format == "tiff" else np.load
        try:
            return np.stack([load(path) for path in self.paths])
        except (ValueError, EOFError) as error:  # half written
            raise OSError(f"{self.paths[-1]} cannot be read: {error}") from error


Frames = Hdf5Frames | FileFrames
