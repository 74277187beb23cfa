"""What the charts of one axis and of several share."""

import numpy as np

from ..science.models.value_map import value_map
from ..science.results.findings import Findings
from .chart import ORANGE, Dots, Shades

VALUE = Shades("viridis", 0, 1, "value")


def predicted(found: Findings, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The GP's mean and standard deviation of the value."""
    low, span = np.array([(axis.low, axis.span) for axis in found.axes]).T
    return value_map((found.x - low) / span, found.values, (positions - low) / span)


def dot_size(found: Findings) -> float:
    return float(np.clip(120 / np.sqrt(len(found.x)), 4, 9))


def edges(centres: np.ndarray, margin: float) -> np.ndarray:
    return np.r_[centres[0] - margin, (centres[1:] + centres[:-1]) / 2, centres[-1] + margin]


def stars(x: np.ndarray, y: np.ndarray, name: str = "") -> Dots:
    """Where an analysis suggests to measure."""
    return Dots(x, y, name, ORANGE, symbol="star", size=14)
