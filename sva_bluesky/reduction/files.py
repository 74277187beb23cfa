"""Frames that lie in files."""

import gzip
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import hdf5plugin  # noqa: F401  # the compression filters of Eiger and areaDetector files
import numpy as np

from ..errors import SetupError, UserError
from .limits import check_size


class Frames(ABC):
    """The frames of one point. OSError means that they are not there, or not yet."""

    @abstractmethod
    def __iter__(self) -> Iterator[np.ndarray]: ...

    def read(self) -> np.ndarray:
        return np.stack(list(self))


@dataclass(frozen=True)
class Hdf5Frames(Frames):
    path: str
    dataset: str
    rows: range

    def __iter__(self) -> Iterator[np.ndarray]:
        with h5py.File(self.path, "r", swmr=True) as file:  # the detector may still be writing
            if (stack := file.get(self.dataset)) is None or len(stack) < self.rows.stop:
                raise OSError(f"{self.path} has no frame {self.rows.stop - 1} in {self.dataset}")
            check_size(stack.shape[1:])
            yield from (stack[row] for row in self.rows)


@dataclass(frozen=True)
class FileFrames(Frames):
    """One file to a frame."""

    paths: tuple[str, ...]

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(read_image, self.paths)


def read_image(path: str | PathLike[str]) -> np.ndarray:
    """A .npy file, a .npz file with one array, or what fabio reads. OSError if it is missing or broken."""
    path = Path(path)
    path.open("rb").close()
    try:
        image = _decode(path)
    except SetupError:
        raise
    except Exception as error:  # each format fails in its own way
        raise OSError(f"{path} cannot be read as an image: {error}") from error
    check_size(image.shape)
    return np.array(image) if isinstance(image, np.memmap) else image


def _decode(path: Path) -> np.ndarray:
    import fabio
    import tifffile

    suffix = path.suffix.lower()
    if path.name.lower().removesuffix(".gz").endswith((".tif", ".tiff")):
        opener: Any = gzip.open if suffix == ".gz" else open
        with opener(path, "rb") as raw, tifffile.TiffFile(raw) as tiff:
            check_size(tiff.series[0].shape)
            return tiff.asarray()
    if suffix == ".npy":
        return np.load(path, mmap_mode="r")
    if suffix == ".npz":
        with np.load(path) as arrays:
            if len(arrays) != 1:
                raise UserError(f"it should hold one array, not {', '.join(arrays)}")
            return arrays[arrays.files[0]]
    with fabio.open(str(path)) as file:
        if file.data is None:
            raise UserError("it holds no pixels")
        return file.data


def load_image(option: str, image: Any) -> np.ndarray:
    """The numbers that a user gave for a mask, a flat field or a dark."""
    try:
        array = read_image(image) if isinstance(image, str | PathLike) else np.asarray(image)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise SetupError(f"{option}: {error}") from error
    if array.dtype.kind not in "biuf" or array.size < 2:
        raise SetupError(f"{option} must be an array of numbers or the name of a file, not {image!r:.60}")
    return np.squeeze(array)


def load_mask(mask: Any) -> np.ndarray:
    """True for the pixels to leave out, which are those that are not zero."""
    if (hidden := load_image("pixel_mask", mask) != 0).all():
        raise SetupError("pixel_mask hides every pixel: True or 1 must mark the pixels to leave out")
    return hidden
