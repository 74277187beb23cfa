"""What every strategy owes its caller."""

import json

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from sva_bluesky import Axis, Campaign
from sva_bluesky.science import DISTANCES, STRATEGIES

every_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


@every_strategy
@pytest.mark.parametrize("dim", [1, 2])
def test_the_seed_decides_and_the_units_do_not(lab, strategy, dim):
    def positions(low, high):
        axes = [Axis(name, low, high, speed=(high - low) / 500) for name in "xy"[:dim]]
        campaign = Campaign(axes, strategy=strategy, seed=3, num=8 if strategy == "paper" else 24, dwell_s=20)
        lab.run(campaign, lab.steps(0.4, width=0.02))
        return (campaign.x - low) / (high - low)

    first = positions(0, 1)
    assert np.array_equal(first, positions(0, 1))
    assert np.allclose(first, positions(-123.15, 171.85), atol=1e-6)


@every_strategy
def test_batches_and_pending_points_are_distinct(lab, strategy):
    campaign = lab.unit(2, strategy=strategy, num=40)
    lab.run(campaign, lab.disc, 6 if strategy == "paper" else 20)
    points = campaign.suggest(3) + campaign.suggest(3)
    assert len({point["_id"] for point in points}) == 6
    assert pdist(np.vstack([campaign.x, [[p["x"], p["y"]] for p in points]])).min() > 0
    assert all(set(point) == {"x", "y", "_id"} and point.reason for point in points)
    json.dumps(points, allow_nan=False)


@pytest.mark.parametrize("strategy", ["default", "paper", "kmeans"])
@pytest.mark.parametrize("count", [0, 1, 2, 20])
def test_identical_patterns_give_a_new_point_and_no_transition(lab, strategy, count):
    campaign = lab.unit(strategy=strategy)
    campaign.ingest([{"x": i / 20, "pattern": lab.PHASES[0]} for i in range(count)])
    [point] = campaign.suggest(1)
    assert 0 <= point["x"] <= 1 and point["x"] not in campaign.x
    assert campaign.transitions() == [] and not campaign.values().any()


@pytest.mark.parametrize("acquisition", ["ucb", "ei", "pi"])
def test_the_published_recipe_gathers_at_a_transition(lab, acquisition):
    campaign = lab.unit(strategy="paper", acquisition=acquisition)
    campaign.ingest([{"x": x, "pattern": lab.PHASES[int(x > 0.6)]} for x in np.linspace(0, 1, 9)])
    lab.run(campaign, lab.steps(0.6, width=0.01), 15)
    assert np.median(np.abs(campaign.x[9:] - 0.6)) < 0.12


@every_strategy
def test_candidates_are_each_given_once_and_then_it_ends(lab, strategy):
    rows = np.random.default_rng(0).random((9, 2))
    campaign = lab.unit(2, strategy=strategy, candidates=rows, num=12)
    lab.run(campaign, lab.disc)
    assert sorted(campaign.x.tolist()) == sorted(rows.tolist())
    assert campaign.should_stop() == (True, "no new position is left to measure")


def test_resolution_ends_a_campaign_on_whole_steps(lab):
    campaign = Campaign([Axis("T", 150, 162.3, resolution=0.5)])
    lab.run(campaign, lab.steps(0.5))
    assert sorted(campaign.x[:, 0]) == np.arange(150, 162.1, 0.5).tolist()


@pytest.mark.parametrize(
    "mask", [lambda x, y: (x - 0.5) ** 2 + (y - 0.5) ** 2 <= 0.25, lambda x, y: x + y <= 1]
)
def test_a_mask_is_kept_and_filled(lab, mask):
    campaign = lab.unit(2, mask=mask)
    lab.run(campaign, lab.disc, 60)
    assert len(campaign) == 60 and mask(*campaign.x.T).all()
    assert campaign.regions().label_at([[0.45, 0.45], [1, 1]]).tolist()[1] == -1


def test_a_masked_stretch_of_one_axis_is_skipped(lab):
    campaign = lab.unit(mask=lambda x: np.abs(x - 0.5) > 0.1)
    lab.run(campaign, lab.steps(0.5, 0.8), 35)
    assert len(campaign) == 35 and np.abs(campaign.x - 0.5).min() > 0.1


def test_the_readback_is_filed_and_closes_the_suggestion(lab):
    campaign = Campaign([Axis("T", 150, 445)], num=60)
    while points := campaign.suggest():
        readback = points[0]["T"] + 0.3
        campaign.ingest(
            [{"_id": points[0]["_id"], "T": readback, "pattern": lab.PHASES[int(readback > 300)]}]
        )
    assert campaign.x[0, 0] == 150.3 and pdist(campaign.x).min() > 0.1
    assert campaign.transitions()[0].position == pytest.approx(300, abs=1)


def test_an_id_alone_or_a_position_alone_will_do(lab):
    campaign = lab.unit(num=2)
    first, second = campaign.suggest(2)
    campaign.ingest([{"_id": first["_id"], "pattern": [1, 2]}, {"x": second["x"], "pattern": [1, 3]}])
    assert campaign.x[:, 0].tolist() == [first["x"], second["x"]] and campaign.should_stop()[0]
    [(key, position, outcome)] = campaign.get_best_points()
    assert key == first["_id"] and position == {"x": first["x"]} and set(outcome) == {"value"}


def test_a_failed_point_is_tried_three_times_and_then_left(lab):
    campaign, tried = lab.unit(), []
    for _ in range(4):
        [point] = campaign.suggest()
        tried.append(point["x"])
        campaign.register_failures([point])
    assert tried[0] == tried[1] == tried[2] != tried[3]


def test_a_released_point_comes_again(lab):
    campaign = lab.unit()
    points = campaign.suggest(3)
    campaign.release(points)
    assert [p["x"] for p in campaign.suggest(3)] == [p["x"] for p in points]


@pytest.mark.parametrize(
    ("strategy", "fit"), [("default", "fit_gpytorch_mll_scipy"), ("paper", "fit_gpytorch_mll")]
)
def test_a_failed_fit_gives_a_labelled_fallback(lab, monkeypatch, strategy, fit):
    from sva_bluesky.science.models import gp

    def fail(*args, **kwargs):
        raise gp.NotPSDError

    monkeypatch.setattr(gp, fit, fail)
    campaign = lab.unit(2, strategy=strategy)
    asked = lab.run(campaign, lab.steps(0.4), 25)
    assert len(campaign) == 25 and any(point.reason.startswith("fallback") for point in asked)


@pytest.mark.parametrize("distance", [*DISTANCES, lambda a, b: np.abs(a - b).sum()])
def test_every_distance_finds_a_step(lab, distance):
    campaign = lab.unit(distance=distance)
    lab.run(campaign, lab.steps(0.37), 30)
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.37], abs=0.003)


def test_only_the_abscissa_range_counts(lab):
    campaign = lab.unit(abscissa_range=(1, 2.1))  # here the last two phases look alike
    lab.run(campaign, lab.steps(0.2, 0.5, 0.8), 40)
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.2, 0.5], abs=0.005)


def test_empty_bins_show_no_change(lab):
    campaign = lab.unit()
    lab.run(campaign, lab.steps(0.37), 30, lambda y, i, rng: np.where(rng.random(len(y)) < 0.03, np.nan, y))
    assert [t.position for t in campaign.transitions()] == pytest.approx([0.37], abs=0.003)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"x": 0.5, "pattern": [1, 2, 3]}, "3 bins, but the earlier ones have 2"),
        ({"x": 0.5, "pattern": [np.nan] * 2}, "no finite value"),
        ({"x": 0.5, "pattern": [0, 0]}, "all zero"),
        ({"x": 0.5, "pattern": np.ones((2, 2))}, "must be 1D"),
        ({"x": np.nan, "pattern": [1, 2]}, "x must be a finite number"),
        ({"pattern": [1, 2]}, "lacks 'x'"),
        ({"x": 0.5}, "pattern"),
        ({"x": 0.5, "pattern": [1, 2], "abscissa": [1]}, "abscissa has 1 values"),
    ],
)
def test_one_bad_measurement_lets_none_in(lab, bad, message):
    campaign = lab.unit()
    with pytest.raises(ValueError, match=message):
        campaign.ingest([{"x": 0.1, "pattern": [1, 2]}, bad])
    assert len(campaign) == 0


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Axis("T", 445, 150), r"low \(445\) must be below high \(150\)"),
        (lambda: Axis("T", 0, 1, speed=0), "speed must be greater than 0"),
        (lambda: Axis("T", 0, 1, approach="sideways"), "approach must be 'up', 'down' or 'both'"),
        (lambda: Campaign([Axis("T", 0, 1)] * 2), "names must differ"),
        (lambda: Campaign([Axis("T", 0, 1)], strategy="best"), "strategy must be 'default', "),
        (lambda: Campaign([Axis("T", 0, 1)], strategy="grid"), "needs num"),
        (lambda: Campaign([Axis("T", 0, 1)], candidates=[5, 6]), "no candidate lies within"),
        (lambda: Campaign([Axis("T", 0, 1)], mask=lambda t: 0 < t < 1), "join conditions with &"),
        (lambda: Campaign([Axis("T", 0, 1)], budget_s=-1), "budget_s must be greater than 0"),
    ],
)
def test_bad_settings_are_named(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_readback_just_beyond_its_step_leaves_the_next_step_open():
    campaign = Campaign([Axis("T", 500, 540, resolution=10)], strategy="sobol")
    while points := campaign.suggest(1):
        campaign.ingest([{**points[0], "T": points[0]["T"] + 0.02, "pattern": [1.0]}])
    assert sorted(campaign.x[:, 0].round()) == [500, 510, 520, 530, 540]
