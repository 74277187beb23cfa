"""Where the default strategy's points go."""

import numpy as np
import pytest
from scipy.spatial.distance import pdist
from scipy.special import expit, softmax
from scipy.stats import gmean


def errors(lab, fractions, dim, count, *strategies, **how):
    campaigns = [lab.unit(dim, strategy=strategy, num=count) for strategy in strategies]
    for campaign in campaigns:
        lab.run(campaign, fractions, **how)
    return [lab.error(campaign.x, fractions) for campaign in campaigns]


def grains(dim):
    centres = np.random.default_rng(dim).uniform(0.2, 0.8, (3, dim))
    return lambda x: softmax(-40 * np.linalg.norm(x[:, None] - centres, axis=2), axis=1)


def test_it_beats_a_grid_on_one_axis(lab):
    ours, grid = errors(lab, lab.steps(0.21, 0.55, 0.58), 1, 45, "default", "grid")
    assert ours < grid / 50


def test_the_gp_earns_its_place_on_one_axis(lab):
    gains = []
    for at in np.linspace(0.2, 0.7, 6):
        ours, ablated = errors(lab, lab.steps(at, at + 0.04), 1, 40, "default", "no-gp")
        gains.append(ablated / ours)
    assert gmean(gains) > 1.3


def test_the_gp_earns_its_place_on_two_axes(lab):
    ours, ablated, grid = errors(lab, lab.disc, 2, 100, "default", "no-gp", "grid")
    assert ours < ablated / 1.5 and ours < grid / 3


@pytest.mark.parametrize("dim", [3, 4])
def test_it_beats_sobol_on_more_axes(lab, dim):
    ours, sobol = errors(lab, grains(dim), dim, 120, "default", "sobol")
    assert ours < sobol / 1.2


@pytest.mark.parametrize(("dim", "count"), [(1, 40), (2, 81)])
def test_a_smooth_sample_costs_little_more_than_a_grid(lab, dim, count):
    def smooth(x):
        share = 0.5 + 0.4 * np.sin(2.5 * x.sum(1))
        return np.column_stack([share, 1 - share])

    ours, grid = errors(lab, smooth, dim, count, "default", "grid")
    assert ours < 1.4 * grid


def test_it_finds_a_thin_phase_with_the_same_one_on_both_sides(lab):
    def sliver(x):
        inside = expit((0.02 - np.abs(x[:, 0] - 0.63)) / 0.001)
        return np.column_stack([1 - inside, inside])

    campaign = lab.unit()
    lab.run(campaign, sliver, 55)
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.61, 0.65], abs=0.002)


FAULTS = {
    "counting noise": lambda y, i, rng: rng.poisson(300 * np.abs(y)),
    "a wandering background": lambda y, i, rng: (
        y + 0.03 * np.interp(range(240), range(0, 241, 20), rng.normal(size=13))
    ),
    "an early refill": lambda y, i, rng: y * (1.5 if i > 5 else 1),
    "a late drop in flux": lambda y, i, rng: y * (0.6 if i > 28 else 1),
    "flux jitter": lambda y, i, rng: y * rng.normal(1, 0.05),
    "one frame with spikes": lambda y, i, rng: y + 20 * (rng.random(len(y)) < 0.02) * (i == 7),
    "tiny numbers on a large offset": lambda y, i, rng: 1e-6 * (y + 50),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_the_beamlines_faults_draw_no_points_and_invent_nothing(lab, fault):
    campaign = lab.unit()
    lab.run(campaign, lambda x: np.ones((len(x), 1)), 45, FAULTS[fault])
    assert (pdist(campaign.x) < 0.008).sum() <= 1  # one check of a stray frame
    assert campaign.transitions() == []


@pytest.mark.parametrize("fault", FAULTS)
def test_the_beamlines_faults_hide_no_transition(lab, fault):
    campaign = lab.unit()
    lab.run(campaign, lab.steps(0.3, 0.72), 45, FAULTS[fault])
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.3, 0.72], abs=0.003)


def test_a_change_of_brightness_with_position_is_the_samples(lab):
    campaign = lab.unit()
    lab.run(campaign, lambda x: 1 + expit((x - 0.41) / 0.003), 40)
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.41], abs=0.003)
