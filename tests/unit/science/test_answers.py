"""Transitions and regions."""

import numpy as np
import pytest
from scipy.special import expit

from sva_bluesky import Axis, Campaign


def test_error_bars_are_honest(lab):
    rng, covered = np.random.default_rng(5), []
    for _ in range(12):
        places, width = np.array([0.25, 0.7]) + rng.uniform(-0.1, 0.1, 2), 10 ** rng.uniform(-4, -2)
        campaign = lab.unit(strategy="no-gp")
        lab.run(campaign, lab.steps(*places, width=width), 26, noise=0.04)
        found = campaign.transitions()
        assert len(found) == 2 and max(t.uncertainty for t in found) < 0.006
        covered += [abs(t.position - place) <= t.uncertainty for t, place in zip(found, places, strict=True)]
    assert np.mean(covered) >= 0.9


def test_a_step_between_two_points_is_somewhere_between_them(lab):
    campaign = Campaign([Axis("T", 100, 200)])
    campaign.ingest([{"T": t, "pattern": lab.PHASES[int(t > 143)]} for t in range(100, 201, 10)])
    [found] = campaign.transitions()
    assert (found.position, found.uncertainty) == pytest.approx((145, 5))


def test_width_and_strength(lab):
    def two_steps(x):
        share = 0.8 * expit((x[:, 0] - 0.3) / 0.01) + 0.2 * expit((x[:, 0] - 0.7) / 0.002)
        return np.column_stack([1 - share, share])

    campaign = Campaign([Axis("T", 100, 300)])
    lab.run(campaign, two_steps, 50)
    found = campaign.transitions()
    assert [t.width for t in found] == pytest.approx([200 * 4.39 * 0.01, 200 * 4.39 * 0.002], rel=0.2)
    assert [t.strength for t in found] == pytest.approx([0.8, 0.2], abs=0.04)


@pytest.mark.parametrize("share", [lambda x: x, lambda x: x**2, lambda x: 0.5 + 0.5 * np.sin(4 * x)])
@pytest.mark.parametrize("dim", [1, 2])
def test_a_gradual_change_is_no_transition_or_boundary(lab, share, dim):
    campaign = lab.unit(dim, strategy="no-gp")
    lab.run(campaign, lambda x: np.column_stack([share(x[:, 0]), 1 - share(x[:, 0])]), 50)
    assert not len(campaign.transitions() if dim == 1 else campaign.regions().boundaries)


def test_it_stops_once_every_transition_is_known(lab):
    campaign = Campaign([Axis("T", 150, 445, speed=0.1, units="K")], precision=1, dwell_s=60, num=200)
    lab.run(campaign, lab.steps(0.2, 0.47, 0.8))
    assert campaign.should_stop() == (True, "every transition is known within 1 K")
    assert len(campaign) < 40
    assert [t.position for t in campaign.transitions()] == pytest.approx([209, 288.65, 386], abs=1)


def test_with_nothing_to_find_it_looks_closely_and_then_stops(lab):
    campaign = lab.unit(precision=0.01)
    lab.run(campaign, lambda x: np.ones((len(x), 1)), 200)
    assert 40 < len(campaign) < 60 and campaign.should_stop() == (True, "no transition was found")


def test_regions_and_their_boundary(lab):
    campaign = Campaign([Axis("x", -5, 5), Axis("y", 0, 10)])
    lab.run(campaign, lab.disc, 70)
    regions = campaign.regions()
    assert regions.label_at([[4.5, 9.5], [-0.5, 4.5]]).tolist() == [0, 1]
    assert set(regions.labels) == {0, 1} and (regions.between == [0, 1]).all()
    assert np.abs(np.linalg.norm(regions.boundaries - [-0.5, 4.5], axis=1) - 3).mean() < 0.15


def test_three_levels_of_one_number_are_three_regions():
    campaign = Campaign([Axis("x", 0, 1), Axis("y", 0, 1)], strategy="grid", num=144)
    while points := campaign.suggest(12):
        campaign.ingest([{**p, "pattern": (p["x"] > 0.3) + 1.0 * (p["x"] > 0.7)} for p in points])
    assert len(set(campaign.regions().label_at([[0.1, 0.5], [0.5, 0.5], [0.9, 0.5]]))) == 3


@pytest.mark.parametrize("count", [30, 60])
def test_real_barium_titanate(shared_data, count):
    with np.load(shared_data("batio3/series.npz")) as series:
        temperatures, patterns, q = series["x"][:, 0].tolist(), series["y"], series["axis"]
    campaign = Campaign([Axis("T", 150, 445)], candidates=temperatures, distance="diffraction", num=count)
    while points := campaign.suggest():
        campaign.ingest(
            [{**points[0], "pattern": patterns[temperatures.index(points[0]["T"])], "abscissa": q}]
        )
    assert [t.position for t in campaign.transitions()] == pytest.approx([200, 286, 410], abs=10)


@pytest.mark.parametrize("places", [(0.14, 0.275, 0.397), (0.02, 0.5, 0.985)])
def test_it_does_not_stop_while_a_change_is_unexplained(lab, places):
    campaign = lab.unit(precision=0.005)
    lab.run(campaign, lab.steps(*places, width=0.002))
    assert [t.position for t in campaign.transitions()] == pytest.approx(places, abs=0.005)


def test_a_precision_out_of_reach_ends_and_says_so(lab):
    campaign = lab.unit(precision=1e-5)
    lab.run(campaign, lab.steps(0.43, width=0.03), 200)
    assert campaign.should_stop() == (True, "more points would not place every transition within 1e-05")


@pytest.mark.parametrize("power", [0.25, 0.33, 0.5])
def test_a_continuous_transition_is_placed_at_its_onset(lab, power):
    def ordered(x):
        share = (np.maximum(0.6 - x[:, 0], 0) / 0.6) ** power
        return np.column_stack([share, 1 - share])

    campaign = lab.unit(num=40)
    lab.run(campaign, ordered)
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.6], abs=0.004)


def test_a_few_noisy_numbers_are_no_transition(lab):
    campaign, rng = lab.unit(), np.random.default_rng(0)
    campaign.ingest([{"x": x, "pattern": rng.normal(1, 0.05)} for x in np.linspace(0, 1, 8)])
    assert campaign.transitions() == []
