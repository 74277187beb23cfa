"""The samples with a memory, taken up and down again."""

import numpy as np
import pytest

from sim_iocs.samples import BUILDERS
from sim_iocs.specimen import Specimen


def there_and_back(name):
    """The temperatures and the phase fractions on the way up, and then on the way down."""
    sample = BUILDERS[name]()
    [axis] = sample.axes
    specimen, states = Specimen(axis.low, lag_s=0, gaps=sample.gaps), []
    up = np.arange(axis.low, axis.high, 0.25)
    for kelvin in [*up, *up[::-1]]:
        specimen.follow(kelvin)
        states.append(specimen.felt)
    fractions = sample.truth(np.array(states))
    return up, fractions[: len(up)], fractions[len(up) :][::-1]


@pytest.mark.parametrize(("name", "reacts_at"), [("hydrate", 380), ("ceramic", 940)])
def test_what_has_reacted_never_comes_back(name, reacts_at):
    kelvin, up, down = there_and_back(name)
    assert np.interp(0.5, up[:, -1], kelvin) == pytest.approx(reacts_at, abs=0.01)
    np.testing.assert_allclose(down, [[0, 0, 1]] * len(down), atol=1e-6)


def test_hysteresis():
    kelvin, up, down = there_and_back("spin-crossover")
    assert [np.interp(0.5, way[:, 1], kelvin) for way in (up, down)] == pytest.approx([262, 248], abs=0.01)


def test_magnetic_order_sets_in_continuously():
    sample = BUILDERS["antiferromagnet"]()
    cold, below, at, above = sample.patterns(np.array([[150.0], [239.99], [240.0], [241.0]])).sum(1)
    assert cold > 1.005 * at and below == pytest.approx(at, rel=1e-3) and above == pytest.approx(at, rel=1e-4)
