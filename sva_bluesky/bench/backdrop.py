"""Where a sample's truth changes, to draw behind the points of a campaign."""

import numpy as np

from .subject import Subject


def change(subject: Subject) -> np.ndarray | None:
    """The size of the truth's gradient for seed 0, from 0 to 1, on an even lattice indexed [x] or [x, y]."""
    sample = subject.build(0)
    (low, high), d = sample.bounds, len(sample.axes)
    if d > 2:
        return None
    side = 600 if d == 1 else 150 if subject.recorded is None else 60
    x = low + np.indices((side,) * d).reshape(d, -1).T / (side - 1) * (high - low)
    truth = sample.truth(x).reshape(*(side,) * d, -1)
    slope = np.sqrt(sum((np.gradient(truth, axis=axis) ** 2).sum(axis=-1) for axis in range(d)))
    if subject.recorded is not None:  # noise alone would shade all of it
        slope = np.maximum(slope - np.median(slope), 0)
    if sample.outline is not None:
        slope[(x @ sample.outline[:, :-1].T + sample.outline[:, -1] > 0).any(axis=1).reshape(slope.shape)] = 0
    return slope / (slope.max() or 1)
