import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky.adjudication import Adjudicator, Proposal
from sva_bluesky.science import Axis

T = Axis("T", 150, 445, resolution=1, units="K")


def judge(adjudicator, value, now=150, **more):
    return adjudicator.judge(Proposal(0, {"T": value}, **more), {"T": now})


def test_a_refusal_names_the_axis_the_value_and_the_limits():
    verdict = judge(Adjudicator([T]), 450)
    assert (verdict.accepted, verdict.reason) == (False, "T: 450 is outside 150 to 445 K")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.floats(), st.floats(100, 500))
def test_only_paths_within_the_limits_pass(target, waypoint):
    verdict = judge(Adjudicator([T]), target, via=[{"T": waypoint}])
    assert verdict.accepted == (150 <= target <= 445 and 150 <= waypoint <= 445)
    assert verdict.reason


@pytest.mark.parametrize("position", [{}, {"T": 200, "shutter": 1}, {"T": math.nan}])
def test_a_position_must_fit_the_axes(position):
    assert not Adjudicator([T]).judge(Proposal(0, position), {"T": 150}).accepted


def test_a_duplicate_is_the_same_step_on_the_same_branch():
    adjudicator = Adjudicator([T])
    adjudicator.remember({"T": 200.3}, "up")
    assert not judge(adjudicator, 200, branch="up").accepted
    assert judge(adjudicator, 201, branch="up").accepted
    assert judge(adjudicator, 200, branch="down").accepted


def test_a_duplicate_matches_on_every_axis():
    adjudicator = Adjudicator([Axis("x", 0, 1), Axis("y", 0, 1)])
    adjudicator.remember({"x": 0.5, "y": 0.5})
    now = {"x": 0, "y": 0}
    assert adjudicator.judge(Proposal(0, {"x": 0.5, "y": 0.6}), now).accepted
    assert not adjudicator.judge(Proposal(0, {"x": 0.5, "y": 0.5}), now).accepted


@pytest.mark.parametrize(("way", "ahead", "behind"), [("up", 310, 290), ("down", 290, 310)])
def test_a_one_way_axis_never_reverses(way, ahead, behind):
    adjudicator = Adjudicator([Axis("T", 150, 445, one_way=way)])
    assert judge(adjudicator, ahead, now=300).accepted
    assert not judge(adjudicator, behind, now=300).accepted
    assert not judge(adjudicator, ahead, now=300, via=[{"T": behind}]).accepted
