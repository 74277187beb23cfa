"""The posterior of a shape's three numbers, summed over cells that are halved where they hold most of it."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.ndimage import label, minimum_filter1d
from scipy.special import softmax

from .evidence import PROOF
from .shapes import Form, Shape

FINEST = 0.05  # of the gaps around it: a narrower step looks no different
HALVINGS = 6  # at most. They place a step within a hundredth of its width
LEADING = 12  # cells that are halved in each round
OPTIMISM = 0.4  # of the best evidence: so much may lie between a first cell's centre and its best point
RESOLVED = 0.08  # of the posterior: once no cell holds more, halving changes little
CORNERS = np.array(list(product((-0.25, 0.25), repeat=3)))


class Posterior(NamedTuple):
    mean: float  # of the position
    low: float  # 95% of it lies from here
    high: float  # to here
    width: float  # the geometric mean, among shapes of the likeliest kind
    trust: float  # from 0 to 1: how well a shape describes the change at all


class Cells(NamedTuple):
    """Boxes in position, log width and bend, in which the prior is even."""

    form: Form
    centres: np.ndarray
    sizes: np.ndarray
    values: np.ndarray  # the evidence at each centre

    @classmethod
    def refined(
        cls, form: Form, start: np.ndarray, evidence: Callable[[Shape], np.ndarray], hopeless: float = -np.inf
    ) -> "Cells":
        """From centres and sizes. It gives up if the first round finds no evidence above `hopeless`."""
        centres, sizes = start
        cells = cls(form, centres, sizes, evidence(_shapes(form, centres)))
        for done in range(HALVINGS):
            if (done and cells.values.max() < hopeless) or (
                done > 2 and softmax(cells.logs).max() < RESOLVED
            ):
                break
            hope = cells.logs + OPTIMISM * cells.values.max() * cells.sizes[:, 2]
            rest, leading = np.split(np.argsort(hope.round(6), kind="stable"), [-LEADING])
            centres = (cells.centres[leading, None] + CORNERS * cells.sizes[leading, None]).reshape(-1, 3)
            sizes = cells.sizes[leading].repeat(len(CORNERS), axis=0) / 2
            halves = zip(cells[1:], (centres, sizes, evidence(_shapes(form, centres))), strict=True)
            cells = cls(form, *(np.concatenate([old[rest], new]) for old, new in halves))
        return cells

    @property
    def shapes(self) -> Shape:
        return _shapes(self.form, self.centres)

    @property
    def logs(self) -> np.ndarray:
        """Of each one's share of the posterior, but for a term that all forms have in common."""
        volumes = self.sizes.prod(1)
        return self.values + np.log(volumes / volumes.sum())


def _shapes(form: Form, centres: np.ndarray) -> Shape:
    return Shape(form, centres[:, 0], np.exp(centres[:, 1]), centres[:, 2])


def _boxes(edges: np.ndarray, *others: tuple[float, float]) -> np.ndarray:
    """Centres and sizes of the cells between `edges`, given the centre and size of each other number."""
    pairs = zip(((edges[1:] + edges[:-1]) / 2, np.diff(edges)), *others, strict=True)
    return np.array([np.column_stack(np.broadcast_arrays(*numbers)) for numbers in pairs])


def step_cells(x: np.ndarray, widest: float) -> np.ndarray:
    """Half a width long near the points `x`. Further from them, all positions look alike."""
    least, levels = FINEST * minimum_filter1d(np.diff(x), 3), []
    for log in np.arange(np.log(widest) - 0.5, np.log(least.min()), -1):
        pitch = np.exp(log) / 2
        near = np.rint((x - x[0]) / pitch)[:, None] + np.arange(-2, 3)
        edges = np.unique(np.r_[(x[0] + pitch * near.ravel()).clip(x[0], x[-1]), x[-1]])
        cells = _boxes(edges, (log, 1), (0.5, 1))
        levels.append(
            cells[:, np.exp(log) > least[np.searchsorted(x, cells[0, :, 0]).clip(1, len(least)) - 1]]
        )
    return np.hstack(levels)


def onset_cells(x: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """Four in each gap between the points `x`."""
    low, high = np.log(widths)
    logs = [(low + share * (high - low), (high - low) / 2) for share in (0.25, 0.75)]
    return np.hstack([_boxes(x, log, (bend, 0.5)) for log, bend in product(logs, (0.25, 0.75))])


def summed(forms: list[Cells], x: np.ndarray, trust: float = 1) -> tuple[int, Shape, float, Posterior]:
    """The form that holds most of the posterior, its best shape and evidence, and the posterior over all.

    What lies beyond a gap of `x` that the evidence rules out is another transition, and is left out.
    With less `trust`, differences of evidence that prove nothing count for less in the position.
    """
    which = np.repeat(np.arange(len(forms)), [len(cells.values) for cells in forms])
    logs, values = np.hstack([[cells.logs, cells.values] for cells in forms])
    at, log_width, bend = np.vstack([cells.centres for cells in forms]).T
    length = np.concatenate([cells.sizes[:, 0] for cells in forms])
    likely = values >= max(values.max() - PROOF, values.max() / 2)
    apart = np.abs(at[likely] - (x[1:, None] + x[:-1, None]) / 2)
    covered = (apart < (length[likely] + np.diff(x)[:, None]) / 2).any(1)
    stretch = label(covered)[0][np.searchsorted(x, at).clip(1, len(x) - 1) - 1]
    own = stretch == np.bincount(stretch, softmax(logs) * (stretch > 0)).argmax()
    best = int(np.bincount(which, own * softmax(logs)).argmax())
    mass = softmax(np.where(own, logs + (1 - trust) * likely * (values.max() - values), -np.inf))
    # A cell's mass is spread evenly over its length.
    order = np.argsort(edges := np.r_[at - length / 2, at + length / 2])
    density = np.cumsum(np.r_[mass / length, -mass / length][order])[:-1].clip(0)
    below = np.cumulative_sum(density * np.diff(edges[order]), include_initial=True)
    low, high = np.interp([0.025, 0.975], below, edges[order]).tolist()
    alike = np.array([cells.form.is_step == forms[best].form.is_step for cells in forms])[which]
    width = np.exp(np.average(log_width, weights=mass * alike))
    top = np.where(own & (which == best), values, -np.inf).argmax()
    shape = Shape(forms[best].form, float(at[top]), float(np.exp(log_width[top])), float(bend[top]))
    return best, shape, float(values[top]), Posterior(float(mass @ at), low, high, float(width), float(trust))
