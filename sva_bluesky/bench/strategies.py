"""The strategies in a benchmark. Each is a generator that measures one point at every step."""

from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from typing import Any

import numpy as np

from sim_iocs.sample import Sample

from ..errors import UserError
from .problem import Problem

Measure = Callable[[np.ndarray], np.ndarray]

OURS, PEER = "default", "adaptive"
CAMPAIGNS = {
    OURS: {"strategy": "default"},
    "no-gp": {"strategy": "no-gp"},
    "paper-ucb": {"strategy": "paper", "acquisition": "ucb"},
    "paper-ei": {"strategy": "paper", "acquisition": "ei"},
    **{name: {"strategy": name} for name in ("grid", "random", "sobol", "kmeans")},
}
FIXED = ("grid", "random", "sobol")  # their points are known beforehand, so any order will do
NAMES = (*CAMPAIGNS, PEER)


def chosen(names: Sequence[str] | None) -> list[str]:
    """Check the names. None stands for all that are installed."""
    installed = find_spec("adaptive") is not None
    for name in names or ():
        if name not in NAMES:
            raise UserError(f"there is no strategy {name!r}. Choose from {', '.join(NAMES)}")
        if name == PEER and not installed:
            raise UserError("python-adaptive is not installed: in a clone, pip install '.[peers]'")
    return [name for name in NAMES if (name in names if names else installed or name != PEER)]


def variants(name: str, d: int) -> tuple[str, ...]:
    """python-adaptive runs once with each learner that suits, and the best counts."""
    if name != PEER:
        return ("",)
    return {1: ("1D", "1D curvature"), 2: ("2D", "2D triangle", "ND")}.get(d, ("ND",))


def campaign_steps(
    name: str, problem: Problem, sample: Sample, seed: int, points: int, measure: Measure
) -> Iterator[np.ndarray]:
    campaign = problem.campaign(sample, seed=seed, num=points, **CAMPAIGNS[name])
    while suggestions := campaign.suggest(1):
        position = np.array([suggestions[0][axis.name] for axis in sample.axes])
        campaign.ingest([{**suggestions[0], "pattern": measure(position), "abscissa": sample.abscissa}])
        yield position


def peer_steps(
    variant: str, problem: Problem, sample: Sample, points: int, measure: Measure
) -> Iterator[np.ndarray]:
    """The learner sees whole patterns. On a series it gets the nearest one that it has not had."""
    (low, high), left = sample.bounds, problem.recorded
    learner = _learner(variant, len(low))
    for _ in range(points):
        try:
            [asked], _ = learner.ask(1)
        except ValueError:  # LearnerND can close in on one spot until its mesh fails
            return
        position = low + np.atleast_1d(asked) * (high - low)
        if left is not None:
            nearest = np.linalg.norm((left - position) / (high - low), axis=1).argmin()
            position, left = left[nearest], np.delete(left, nearest, axis=0)
        learner.tell(asked, measure(position))
        yield position


def _learner(variant: str, d: int) -> Any:
    from adaptive.learner import learner1D, learner2D, learnerND

    def unused(_: object) -> None: ...

    if d == 1:
        loss = learner1D.curvature_loss_function() if variant == "1D curvature" else None
        return learner1D.Learner1D(unused, (0.0, 1.0), loss)
    if variant == "ND":
        return learnerND.LearnerND(unused, [(0.0, 1.0)] * d)
    loss = learner2D.triangle_loss if variant == "2D triangle" else None
    return learner2D.Learner2D(unused, ((0.0, 1.0), (0.0, 1.0)), loss)
