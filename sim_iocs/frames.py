"""Powder rings on a small photon-counting detector, with the beam near one edge to resolve Q finely."""

from pathlib import Path

import numpy as np

SHAPE = (256, 512)
PIXEL_M = 172e-6
DISTANCE_M = 0.25
WAVELENGTH_M = 0.3738e-10
BEAM_PIXEL = (100.0, 12.0)
BEAM_STOP_PIXELS = 30
GAP = -1
COUNTS_PER_S = 100.0  # in a pixel, for an intensity of 1
READOUT_COLUMNS = 32  # each strip of so many has a dark current of its own


class FrameMaker:
    def __init__(self, dark: float = 0.0) -> None:
        """`dark` is the mean count in a pixel in a second without beam."""
        rows, columns = np.indices(SHAPE) + 0.5
        radius = np.hypot(rows - BEAM_PIXEL[0], columns - BEAM_PIXEL[1])
        two_theta = np.arctan(radius * PIXEL_M / DISTANCE_M)
        self._q = 4 * np.pi * np.sin(two_theta / 2) / (WAVELENGTH_M * 1e10)
        shadow = (radius < BEAM_STOP_PIXELS) | ((abs(columns - BEAM_PIXEL[1]) < 3) & (rows < BEAM_PIXEL[0]))
        self._acceptance = np.where(shadow, 0, np.cos(two_theta) ** 3)  # a pixel's solid angle
        self._dark = dark * (1 + 0.8 * np.cos(2.4 * (columns // READOUT_COLUMNS)))
        self._gaps = np.zeros(SHAPE, bool)
        self._gaps[170:178] = self._gaps[:, 160:163] = self._gaps[:, 352:355] = True
        self.mask = shadow | self._gaps

    def frame(
        self, q: np.ndarray, pattern: np.ndarray, seconds: float, rng: np.random.Generator
    ) -> np.ndarray:
        expected = (np.interp(self._q, q, pattern) * self._acceptance * COUNTS_PER_S + self._dark) * seconds
        return np.where(self._gaps, GAP, rng.poisson(expected)).astype(np.int32)

    def save(self, poni: Path, mask: Path) -> None:
        """Write the calibration as pyFAI reads it, without the seconds that importing pyFAI costs."""
        poni.write_text(
            "poni_version: 2\n"
            "Detector: Detector\n"
            f'Detector_config: {{"pixel1": {PIXEL_M}, "pixel2": {PIXEL_M}, "max_shape": {list(SHAPE)}}}\n'
            f"Distance: {DISTANCE_M}\n"
            f"Poni1: {BEAM_PIXEL[0] * PIXEL_M}\n"
            f"Poni2: {BEAM_PIXEL[1] * PIXEL_M}\n"
            "Rot1: 0\nRot2: 0\nRot3: 0\n"
            f"Wavelength: {WAVELENGTH_M}\n"
        )
        np.save(mask, self.mask)
