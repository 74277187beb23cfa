"""Azimuthal integration, with pyFAI."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .errors import SetupError

UNIT = "q_A^-1"
MOST_BINS = 4000


class Geometry:
    """Turns images of one shape into intensity against Q, in 1/Å."""

    def __init__(self, integrator: Any, origin: str) -> None:
        if not (integrator.wavelength and integrator.detector.pixel1 and integrator.dist > 0):
            raise SetupError(f"{origin} lacks a wavelength, a distance or the size of a pixel")
        self._integrator, self._origin = integrator, origin
        self._grid: tuple[int, tuple[float, float]] | None = None

    @classmethod
    def from_poni(cls, path: str | PathLike[str]) -> "Geometry":
        from pyFAI import load

        Path(path).open("rb").close()  # pyFAI would take a missing file's name for JSON
        try:
            integrator = load(str(path))
        except Exception as error:  # pyFAI's reader has no error of its own
            raise SetupError(f"{path} is not a pyFAI .poni file: {error}") from error
        return cls(integrator, str(path))

    @classmethod
    def from_metadata(cls, calibration: Mapping[str, Any]) -> "Geometry":
        """From xpdAcq's `calibration_md`, in metres and radians."""
        from pyFAI.integrator.azimuthal import AzimuthalIntegrator

        needed = ("dist", "poni1", "poni2", "pixel1", "pixel2", "wavelength")
        if missing := [name for name in needed if calibration.get(name) is None]:
            raise SetupError(f"calibration_md lacks {', '.join(missing)}")
        given = {name: calibration.get(name, 0.0) for name in (*needed, "rot1", "rot2", "rot3")}
        return cls(AzimuthalIntegrator(**given), "calibration_md")

    def describe(self) -> dict[str, float]:
        names = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3", "wavelength")
        return {name: float(getattr(self._integrator, name)) for name in names}

    def integrate(self, image: np.ndarray, bins: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Q and intensity. NaN pixels are left out, and a bin without pixels is NaN."""
        self._grid = self._grid or self._lay_out(image.shape)
        natural, extent = self._grid
        result = self._integrator.integrate1d(
            image, bins or natural, unit=UNIT, radial_range=extent, method=("bbox", "csc", "cython")
        )
        return np.array(result.radial, float), np.where(result.count > 0, result.intensity, np.nan)

    def _lay_out(self, shape: tuple[int, ...]) -> tuple[int, tuple[float, float]]:
        """About one bin to a pixel, over the whole detector, so that no mask can change the bins."""
        detector = self._integrator.detector
        if detector.shape and tuple(detector.shape) != shape and not detector.guess_binning(shape):
            raise SetupError(
                f"{self._origin} is for frames of {tuple(detector.shape)}, but these are {shape}"
            )
        q, radius = (self._integrator.center_array(shape, unit) for unit in (UNIT, "r_m"))
        bins = np.clip(np.ptp(radius) / min(detector.pixel1, detector.pixel2), 10, MOST_BINS)
        return int(bins), (float(q.min()), float(q.max()))


def load_mask(mask: ArrayLike | str | PathLike[str]) -> np.ndarray:
    """An array, or a .npy, .npz, .edf, .tif or .msk file. Pixels that are not zero are left out."""
    if isinstance(mask, str | PathLike):
        path = Path(mask)
        path.open("rb").close()
        try:
            mask = _read_image(path)
        except Exception as error:  # each of fabio's formats fails in its own way
            raise SetupError(f"{path} is not a mask that fabio or numpy can read: {error}") from error
    hidden = np.squeeze(np.asarray(mask) != 0)
    if hidden.all():
        raise SetupError("pixel_mask hides every pixel: True or 1 must mark the pixels to leave out")
    return hidden


def _read_image(path: Path) -> np.ndarray:
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            [only] = arrays.values()
        return only
    import fabio

    return np.load(path) if path.suffix == ".npy" else fabio.open(str(path)).data
