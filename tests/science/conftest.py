from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit

from sva_bluesky import Axis, Campaign

Q = np.linspace(1, 6, 240)
PHASES = 0.1 + np.array(
    [
        sum(np.exp(-0.5 * ((Q - centre) / 0.05) ** 2) for centre in centres)
        for centres in [(1.5, 3.0, 4.6), (1.9, 3.4, 5.0), (2.3, 3.8, 5.4), (2.6, 4.2, 5.7)]
    ]
)


def steps(*places, width=0.003):
    """Phase fractions that pass from each phase to the next along the first axis."""
    return lambda x: -np.diff(expit((x[:, :1] - np.array(places)) / width), axis=1, prepend=1, append=0)


def disc(x):
    inside = expit(60 * (0.3 - np.linalg.norm(x - 0.45, axis=1)))
    return np.column_stack([1 - inside, inside])


def run(campaign, fractions, count=10_000, spoil=lambda y, i, rng: y, batch=1, noise=0.01):
    """Measure until the campaign ends or holds `count` points. Returns the suggestions."""
    rng, asked = np.random.default_rng(1), []
    while len(campaign) < count and (points := campaign.suggest(batch)):
        for point in points:
            mix = fractions(np.array([[(point[a.name] - a.low) / a.span for a in campaign.axes]]))[0]
            y = mix @ PHASES[: len(mix)] + noise * rng.standard_normal(len(Q))
            campaign.ingest([{**point, "pattern": spoil(y, len(campaign), rng), "abscissa": Q}])
        asked += points
    return asked


def unit(dim=1, **options):
    return Campaign([Axis(name, 0, 1) for name in "xyzuv"[:dim]], **options)


def error(x, fractions):
    """The mean squared error of the fractions, interpolated between the positions x."""
    from scipy.interpolate import griddata

    at = np.random.default_rng(0).random((8000, x.shape[1]))
    guess = griddata(x, fractions(x), at).reshape(len(at), -1)
    nearest = griddata(x, fractions(x), at, "nearest").reshape(len(at), -1)
    return np.mean((np.where(np.isnan(guess), nearest, guess) - fractions(at)) ** 2)


@pytest.fixture(scope="session")
def lab():
    return SimpleNamespace(Q=Q, PHASES=PHASES, steps=steps, disc=disc, run=run, unit=unit, error=error)
