"""The forms that a transition may have. Each goes between 0 and 1."""

from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np

SKEW = 0.3  # the most that one side of a sigmoid is steeper than its middle
EXPONENTS = (0.2, 1.1)  # of an onset: from below any order parameter's, to just past a kink's


class Form(Enum):
    SIGMOID = auto()  # a step with tails
    RAMP = auto()  # a step with corners, as the lever rule gives
    ABOVE = auto()  # an onset: nothing, and then a power of the distance, which may level off
    BELOW = auto()  # its mirror image

    @property
    def is_step(self) -> bool:
        return self in (Form.SIGMOID, Form.RAMP)


class Shape(NamedTuple):
    """The numbers may be arrays, for many shapes at once."""

    form: Form
    at: Any  # a step's half-way point, or the onset
    width: Any  # a step's, from about 10% to 90%; for an onset, the length over which it levels off
    bend: Any  # from 0 to 1: a step's asymmetry, which is none at a half, or an onset's exponent

    @property
    def exponent(self) -> Any:
        return 2 ** (2 * self.bend - 1) if self.form.is_step else np.interp(self.bend, [0, 1], EXPONENTS)

    def __call__(self, x: Any) -> np.ndarray:
        u, power = (x - self.at) / self.width, self.exponent
        if self.form is Form.SIGMOID:
            u = u + SKEW * (2 * self.bend - 1) * (np.hypot(u, 0.5) - 0.5)
            return (1 + np.tanh(np.log(9) * u)) / 2
        if self.form is Form.RAMP:
            low, middle, high = (share ** (1 / power) for share in (0.1, 0.5, 0.9))
            return np.clip(middle + (high - low) * u, 0, 1) ** power
        return np.tanh(np.maximum(u if self.form is Form.ABOVE else -u, 0)) ** power

    def reaches(self, share: Any) -> Any:
        """Where an onset has come to so much."""
        distance = self.width * np.arctanh(np.minimum(share ** (1 / self.exponent), 1 - 1e-9))
        return self.at + (distance if self.form is Form.ABOVE else -distance)

    def between(self, low: float, high: float) -> np.ndarray:
        """Where a step has come to each of two shares."""
        x = self.at + self.width * np.linspace(-2, 2, 401)
        return np.interp([low, high], self(x), x)
