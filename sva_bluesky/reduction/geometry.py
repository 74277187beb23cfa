"""Where the detector is, as pyFAI describes it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import SetupError

PLACE = ("dist", "poni1", "poni2", "rot1", "rot2", "rot3", "wavelength")  # metres and radians
DETECTOR = ("pixel1", "pixel2", "max_shape", "orientation", "splinefile", "sensor")


@dataclass(frozen=True)
class Geometry:
    """Plain text, so that it is cheap to compare and to send to another process."""

    config: str  # pyFAI's, as JSON
    origin: str = field(compare=False)

    @classmethod
    def from_poni(cls, path: str | PathLike[str]) -> "Geometry":
        lines = Path(path).read_text(encoding="utf-8-sig", errors="replace").splitlines()
        # Calibrations are appended to a file, and the last one counts. pyFAI's own reader would take the
        # first line after a byte-order mark for an unknown key, and so ignore it.
        pairs = (line.split(":", 1) for line in lines if ":" in line and not line.startswith("#"))
        return cls._of({key.strip().lower(): value.strip() for key, value in pairs}, str(path))

    @classmethod
    def from_metadata(cls, calibration: Mapping[str, Any], origin: str = "calibration_md") -> "Geometry":
        """From xpdAcq's `calibration_md` or `calib` stream, or pyFAI's `get_config()` or `getPyFAI()`."""
        from pyFAI.detectors import ALL_DETECTORS, Detector

        # The name is looked up here, since pyFAI would first try to open it as a file.
        model = ALL_DETECTORS.get(str(calibration.get("detector")).lower().replace(" ", "_"), Detector)
        beside = {key.lower(): value for key, value in calibration.items() if key.lower() in DETECTOR}
        options = calibration.get("detector_config") or {
            key: np.asarray(value).tolist() for key, value in beside.items() if value is not None
        }
        config = {name: calibration.get(name) for name in PLACE}
        config |= {"parallax": True} if _has_parallax(calibration) else {}
        return cls._of(config | {"detector": model.__name__, "detector_config": options}, origin)

    @classmethod
    def _of(cls, config: dict[str, Any], origin: str) -> "Geometry":
        from pyFAI.io.ponifile import PoniFile

        try:
            poni = PoniFile(config)
        except Exception as error:  # pyFAI's reader has no error of its own
            raise SetupError(f"{origin} is not a pyFAI geometry: {error!s:.100}") from error
        given = {name: getattr(poni, name) for name in PLACE}
        given |= {name: getattr(poni.detector, name) for name in ("pixel1", "pixel2")}
        if missing := [name for name, value in given.items() if value is None and name[:3] != "rot"]:
            raise SetupError(f"{origin} lacks {', '.join(missing)}")
        for name, value in given.items():
            most = 1e-6 if name == "wavelength" else 1e3
            if not (-most if name.startswith(("rot", "poni")) else 0) < (value or 0) < most:
                raise SetupError(f"{origin}: {name} cannot be {value}; it is in metres or radians")
        whole = poni.as_dict() | {name: given[name] or 0.0 for name in PLACE}
        if _has_parallax(config) and not _has_parallax(whole):
            raise SetupError(
                f"{origin} corrects for parallax, which this release of pyFAI cannot. Upgrade pyFAI"
            )
        return cls(json.dumps(whole, sort_keys=True), origin)

    def describe(self) -> dict[str, float]:
        config = json.loads(self.config)
        return {name: config[name] for name in PLACE}

    def integrator(self, shape: tuple[int, ...]) -> Any:
        """pyFAI's, for frames of this shape."""
        from pyFAI.integrator.azimuthal import AzimuthalIntegrator

        integrator = AzimuthalIntegrator().set_config(json.loads(self.config))
        detector = integrator.detector
        if detector.shape is None:  # without it, pyFAI cannot count from the corner that `orientation` names
            detector.max_shape = detector.shape = shape
        if tuple(detector.shape) != shape and not detector.guess_binning(shape):
            raise SetupError(f"{self.origin} is for frames of {tuple(detector.shape)}, but these are {shape}")
        return integrator


def _has_parallax(config: Mapping[str, Any]) -> bool:
    return str(config.get("parallax")).lower() == "true"
