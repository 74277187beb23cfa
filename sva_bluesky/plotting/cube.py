"""A 3D scatter, seen from a corner. It is a flat chart, so it needs no WebGL and can be lassoed."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np

from ..science import Axis
from .chart import GREY, Chart, Label, Line, Mark, Scale

TURN, TILT = np.radians(33), np.radians(17)
# Where a step along each of the three axes leads: to the right, and up.
VIEW = np.array(
    [
        [np.cos(TURN), -np.sin(TURN) * np.sin(TILT)],
        [np.sin(TURN), np.cos(TURN) * np.sin(TILT)],
        [0, np.cos(TILT)],
    ]
)
# For each axis, the corner at which its labelled edge begins, and the way out from that edge.
EDGES = (((0, 0, 0), (-0.06, -0.1)), ((1, 0, 0), (0.1, -0.08)), ((0, 0, 0), (-0.13, 0.0)))


@dataclass(frozen=True)
class Cube:
    axes: Sequence[Axis]  # only the first three are shown

    def project(self, positions: np.ndarray) -> np.ndarray:
        """(n, d) positions to their (n, 2) places on the chart."""
        low, span = np.array([(axis.low, axis.span) for axis in self.axes[:3]]).T
        return (positions[:, :3] - low) / span @ VIEW

    def chart(self, key: str, title: str, marks: Sequence[Mark]) -> Chart:
        corners = np.array(list(product((0, 1), repeat=3)))
        edges = [(a, b, np.full(3, np.nan)) for a, b in combinations(corners, 2) if abs(a - b).sum() == 1]
        right, up = (np.vstack(edges) @ VIEW).T
        frame: list[Mark] = [Line(right, up, colour=GREY, width=0.7)]
        for axis, step, (corner, out) in zip(self.axes, np.eye(3), EDGES, strict=False):
            low, high = (
                f"{axis.value(end):{'' if axis.choices else '.4g'}}" for end in (axis.low, axis.high)
            )
            for along, far, text in ((0.05, 1, low), (0.95, 1, high), (0.5, 1.9, Scale.of(axis).label)):
                x, y = (corner + along * step) @ VIEW + far * np.array(out)
                frame.append(Label(x, y, text, upright=bool(step[2] and along == 0.5)))
        if hidden := ", ".join(axis.name for axis in self.axes[3:]):
            title += f", at any {hidden}"
        return Chart(key, title, Scale("", (-0.36, 1.62)), Scale("", (-0.38, 1.25)), [*frame, *marks])
