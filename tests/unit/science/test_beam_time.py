"""Costs, budgets and hysteresis."""

from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky import Axis, Campaign


def stops(asked):
    """Every position that the axis x is sent to, waypoints included, from its low end."""
    return [0.0, *(place["x"] for point in asked for place in [*point.via, point])]


@settings(max_examples=30, derandomize=True, deadline=None)
@given(
    strategy=st.sampled_from(["no-gp", "random", "sobol"]),
    approach=st.sampled_from([None, "up", "down", "both"]),
    down=st.sampled_from([1e-3, 3e-4]),
    settle=st.sampled_from([0, 15]),
    budget=st.floats(50, 5000),
    batch=st.integers(1, 4),
)
def test_the_budget_is_never_overrun(lab, strategy, approach, down, settle, budget, batch):
    axis = Axis("x", 0, 1, speed=1e-3, speed_down=down, settle_s=settle, approach=approach)
    campaign = Campaign([axis], strategy=strategy, dwell_s=60, budget_s=budget)
    asked = lab.run(campaign, lab.steps(0.3, 0.7), batch=batch)
    moves = np.diff(stops(asked))
    spent = 60 * len(asked) + np.sum(np.maximum(moves / 1e-3, -moves / down) + settle * (moves != 0))
    assert spent <= budget and campaign.spent_s == pytest.approx(spent)
    assert campaign.should_stop() == (True, "the time budget is spent")


def test_an_hour_and_a_half_beats_a_sweep_four_times_as_long(lab):
    sample = lab.steps(0.25, 0.66, width=0.001)
    campaign = Campaign([Axis("x", 0, 1, speed=1 / 1200)], dwell_s=60, budget_s=5400)
    lab.run(campaign, sample)
    sweep = np.linspace(0, 1, (4 * 5400 - 1200) // 60)[:, None]
    assert lab.error(campaign.x, sample) < lab.error(sweep, sample)
    assert campaign.equal_sweep()[1] > 4 * campaign.spent_s


def test_a_slow_axis_moves_less_than_a_fast_one(lab):
    campaign = Campaign([Axis("x", 0, 1, speed=1e-3), Axis("y", 0, 1, speed=1)], dwell_s=20, budget_s=6000)
    lab.run(campaign, lab.disc)
    slow, fast = np.abs(np.diff(campaign.x, axis=0)).sum(0)
    assert slow < fast / 3 and np.ptp(campaign.x[:, 0]) > 0.9 and campaign.spent_s <= 6000


def test_the_real_clock_overrules_the_modelled_one(lab):
    campaign = lab.unit(dwell_s=10, budget_s=100)
    campaign.reconcile(85, dwell_s=20)
    assert campaign.suggest() == [] and campaign.time_left_s() == 15


def test_a_batch_is_in_order_of_travel():
    campaign = Campaign([Axis("x", 0, 1, speed=0.01)], strategy="random", start={"x": 1})
    positions = [point["x"] for point in campaign.suggest(8)]
    assert positions == sorted(positions, reverse=True)


@pytest.mark.parametrize(("approach", "sign"), [("up", 1), ("down", -1)])
def test_every_point_is_reached_from_one_side(lab, approach, sign):
    campaign = Campaign([Axis("x", 0, 1, speed=0.01, approach=approach)], num=35, dwell_s=5)
    here = 0.0
    for point in lab.run(campaign, lab.steps(0.43)):
        before = point.via[-1]["x"] if point.via else here
        assert sign * (point["x"] - before) > 0 or point["x"] == (sign < 0)
        here = point["x"]
    assert campaign.transitions()[0].position == pytest.approx(0.43, abs=0.003)


@pytest.mark.parametrize("strategy", ["default", "grid", "random"])
@pytest.mark.parametrize("dim", [1, 2])
def test_a_one_way_axis_never_reverses(lab, strategy, dim):
    axes = [Axis("x", 0, 1, one_way="down"), Axis("y", 0, 1)][:dim]
    campaign = Campaign(axes, strategy=strategy, num=30)
    lab.run(campaign, lab.steps(0.5, width=0.03), batch=2)
    assert all(b <= a for a, b in pairwise(campaign.x[:, 0]))
    assert strategy == "random" or (len(campaign) == 30 and np.ptp(campaign.x[:, 0]) == 1)


def test_both_branches_give_the_hysteresis(lab):
    campaign = Campaign([Axis("x", 0, 100, speed=1, approach="both")], num=50, dwell_s=5)
    here, hot = 0.0, False
    while points := campaign.suggest():
        for place in [*points[0].via, points[0]]:
            here = place["x"]
            hot = here > 52 or (hot and here > 47)
        campaign.ingest([{**points[0], "pattern": lab.PHASES[int(hot)]}])
    [gap] = campaign.hysteresis()
    assert abs(gap.gap - 5) <= gap.uncertainty + 0.05 < 1
    assert campaign.branches.count("up") == campaign.branches.count("down") == 25


def test_jitter_in_a_one_way_readback_loses_no_candidate(lab):
    rows = [(x, y) for x in range(5) for y in range(5)]
    campaign = Campaign([Axis("x", 0, 4, one_way="up"), Axis("y", 0, 4)], candidates=rows)
    while points := campaign.suggest():
        campaign.ingest([{**points[0], "x": points[0]["x"] + 0.001, "pattern": lab.PHASES[0]}])
    assert len(campaign) == 25


def test_a_budget_too_short_for_the_range_maps_part_of_it(lab):
    campaign = Campaign([Axis("T", 150, 445, speed=0.1)], dwell_s=60, budget_s=1800)
    lab.run(campaign, lab.steps(0.17))
    assert [t.position for t in campaign.transitions()] == pytest.approx([200], abs=5)
