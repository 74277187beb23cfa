"""Several axes, of which one is slow."""

from dataclasses import replace

import numpy as np
import pytest
from alloys import HotStage, Powders

import sva_bluesky as sva
from sva_bluesky.science.models.shares import SharesGP

STAGE = HotStage(heat_s=1500, settle_s=30, cross_s=10, dwell_s=15, budget_s=5000)


def run(campaign, batch=1):
    """On a sample of two numbers, which change across a slanted boundary."""
    while points := campaign.suggest(batch):
        campaign.ingest([{**p, "pattern": [1, 2] if p["t"] < 0.3 + 0.4 * p["x"] else [2, 1]} for p in points])
    return campaign.x


def test_one_pass_beats_the_best_lattice_on_slanted_boundaries():
    powders = Powders(101, bins=200)
    campaign = STAGE.mapped(powders, "slanted")
    t = campaign.x[:, 1]
    assert np.max(np.maximum.accumulate(t) - t) < 0.15  # one pass, but for short returns
    assert (t[0], t[-1]) == (0, 1) and 0.97 < campaign.spent_s / STAGE.budget_s <= 1
    assert 1.5 * powders.error("slanted", campaign.x) < STAGE.best_lattice(powders, "slanted")


def melted(campaign, freezes):
    """A sample that melts all at once at 0.52, and is solid again below `freezes`."""
    powders, molten = Powders(0, bins=200), False
    while points := campaign.suggest(1):
        molten = points[0]["t"] > (freezes if molten else 0.52)
        [y] = powders.measured(np.eye(2)[[int(molten)]], np.zeros(1))
        campaign.ingest([{**points[0], "pattern": y, "abscissa": powders.q}])
    return campaign.x[:, 1]


def test_it_goes_back_over_a_level_boundary_unless_the_axis_is_one_way():
    widths = {}
    for one_way in (None, "up"):
        t = melted(campaign := STAGE.campaign(one_way), freezes=0.52)
        assert t[-1] == 1 and (np.diff(t) < 0).any() == (one_way is None)
        [curve] = campaign.regions().curves
        widths[one_way] = np.linalg.norm(curve.high - curve.low, axis=1).mean()
    assert widths[None] < 0.75 * widths["up"]


def test_a_sample_that_does_not_come_back_costs_one_point_and_keeps_its_diagram():
    t = melted(campaign := STAGE.campaign(), freezes=-1)
    assert np.sum(t < np.maximum.accumulate(t)) == 1
    [curve] = campaign.regions().curves
    assert curve.points[:, 1] == pytest.approx(0.52, abs=0.05)


@pytest.mark.parametrize("batch", [1, 4])
def test_it_starts_from_the_nearer_end_and_follows_a_boundary(batch):
    x, t = run(STAGE.campaign(budget_s=None, num=80, start={"t": 0.8}), batch).T
    assert len(t) == 80 and (np.diff(t) <= 0).all() and (t[0], t[-1]) == (1, 0)
    assert np.mean(np.abs(t - 0.3 - 0.4 * x) < 0.06) > 0.22  # an even spread gives 0.12


def test_points_that_prove_slow_do_not_end_the_pass():
    campaign = STAGE.campaign(budget_s=None, num=20)
    campaign.reconcile(0, dwell_s=1000)
    assert (np.diff(run(campaign)[:, 1]) >= 0).all()


def test_a_mask_and_a_third_axis():
    axes = [*STAGE.campaign("up").axes, sva.Axis("y", 0, 1)]
    x, t, y = run(sva.Campaign(axes, num=60, mask=lambda x, t, y: (x + y <= 1) & (abs(t - 0.5) > 0.2))).T
    assert len(t) == 60 and (np.diff(t) >= 0).all() and t[-1] == 1
    assert (x + y <= 1).all() and (abs(t - 0.5) > 0.2).all()


def test_a_budget_too_short_for_the_range_is_spent_on_a_part_of_it():
    t = run(replace(STAGE, budget_s=1200).campaign())[:, 1]
    assert (np.diff(t) >= 0).all() and 0.4 < t[-1] < 0.8 and len(set(t)) >= 3


def test_someone_elses_point_does_not_make_it_skip_the_range():
    campaign = STAGE.campaign(budget_s=None, num=60)
    for point in [*campaign.suggest(6), *campaign.register_suggestions([{"x": 0.5, "t": 0.9}])]:
        campaign.ingest([{**point, "pattern": [1, 2]}])
    assert np.diff(np.unique(run(campaign)[:, 1])).max() < 0.1


def test_the_gp_carries_a_sharp_boundary_beyond_the_data():
    x, gp = np.random.default_rng(0).random((150, 2)) * [1, 0.5], SharesGP(2)
    above = x[:, 1] > 0.1 + 0.8 * x[:, 0]
    gp.fit(x, np.column_stack([above, ~above]).astype(float))
    assert gp(np.array([[0.52, 0.6], [0.73, 0.6]]))[:, 0] == pytest.approx([1, 0], abs=0.1)
