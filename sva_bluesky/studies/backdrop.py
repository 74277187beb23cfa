"""Where a sample's truth changes, to draw behind the points of a campaign."""

import numpy as np

from .subject import Subject


def change(subject: Subject) -> np.ndarray:
    """The size of the truth's gradient for seed 0, from 0 to 1, on an even lattice indexed [x] or [x, y].

    Beyond two axes it is the slice through the middle of the others.
    """
    sample = subject.build(0)
    low, high = sample.bounds
    shown = min(len(low), 2)
    side = 600 if shown == 1 else 150 if subject.recorded is None else 60
    unit = np.full((side**shown, len(low)), 0.5)
    unit[:, :shown] = np.indices((side,) * shown).reshape(shown, -1).T / (side - 1)
    x = low + unit * (high - low)
    truth = sample.truth(x).reshape(*(side,) * shown, -1)
    slope = np.sqrt(sum((np.gradient(truth, axis=axis) ** 2).sum(axis=-1) for axis in range(shown)))
    if sample.outline is not None:
        slope[(x @ sample.outline[:, :-1].T + sample.outline[:, -1] > 0).any(axis=1).reshape(slope.shape)] = 0
    return slope / (slope.max() or 1)
