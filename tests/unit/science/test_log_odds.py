"""The GP on one axis, the value that it expects in a gap, and the cuts that follow."""

import numpy as np
import pytest
from scipy.special import expit

from sva_bluesky.science.models.log_odds import LogOddsGP
from sva_bluesky.science.signal.value import expected_value
from sva_bluesky.science.strategies.division import ALONG, divide

X = np.array([0, 0.1, 0.2, 0.3, 0.485, 0.49, 0.496, 0.5, 0.7, 0.8, 0.9, 1])
SIGMA = np.full(2, 1e-3)


def signal(x, drift=0.0):
    return np.stack([expit((x - 0.5) / 0.005), drift * x], axis=-1)


def in_gaps(*gaps):
    return X[list(gaps), None] + ALONG * np.diff(X)[list(gaps), None]


def test_the_foot_of_a_slope_foretells_its_shoulder_and_its_tail():
    points = in_gaps(3, 7)
    known, draws = LogOddsGP().draws(X, signal(X), SIGMA, points)
    assert known.all()
    assert draws.mean(0) == pytest.approx(signal(points), abs=0.03)


def test_there_is_no_forecast_for_a_step_within_one_gap_or_far_from_any_slope():
    x = np.linspace(0, 1, 12)
    assert not LogOddsGP().draws(x, signal(x), SIGMA, np.linspace(x[:-1], x[1:], 5).T)[0].any()
    assert not LogOddsGP().draws(X, signal(X), SIGMA, in_gaps(0, 10))[0].any()


@pytest.mark.parametrize(("drift", "sigma"), [(0.2, SIGMA), (0, 50 * SIGMA)], ids=["drift", "noise"])
def test_there_is_no_forecast_where_shares_do_not_describe_the_patterns(drift, sigma):
    assert not LogOddsGP().draws(X, signal(X, drift), sigma, in_gaps(7))[0].any()


def test_the_value_of_a_parabola_is_its_integral_and_a_line_has_none():
    along = np.linspace(0, 1, 41)
    line, parabola = expected_value(along, np.stack([3 * along + 1, along**2])[None, ..., None])
    assert line == pytest.approx(0, abs=1e-12)
    assert [parabola[0, 40], parabola[10, 30]] == pytest.approx([1 / 30, 0.5**5 / 30], rel=1e-3)


def test_a_parabola_is_halved_and_a_corner_is_cut_at_its_tip():
    curves = np.stack([ALONG**2, np.abs(ALONG - ALONG[7])])
    left, cuts = divide(expected_value(ALONG, curves[None, ..., None]))
    assert cuts[:, 0] == pytest.approx([0.5, ALONG[7]])
    assert left[:, 1] / left[:, 0] == pytest.approx([1 / 16, 0], abs=0.002)
