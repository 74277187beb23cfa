import math
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from sva_bluesky.agent.adjudication.fair_queue import FairQueue
from sva_bluesky.agent.adjudication.validator import Validator
from sva_bluesky.beamline.proposal import Proposal
from sva_bluesky.campaign import Campaign
from sva_bluesky.science import Axis
from sva_bluesky.states import QueueMode

T = Axis("T", 150, 445, resolution=1, units="K")
seeded = settings(derandomize=True, max_examples=60, deadline=None)


def objection(limits, value, now=150, pending=(), **more):
    return limits.objection(Proposal(0, {"T": value}, **more), {"T": now}, pending)


def test_a_refusal_names_the_axis_the_value_and_the_limits():
    assert objection(Validator([T]), 450) == "T: 450 is outside 150 to 445 K"


@seeded
@given(st.floats(), st.floats(100, 500), st.booleans(), st.integers(-100, 100), st.text(max_size=5))
def test_only_paths_within_the_limits_pass_whoever_asks(target, waypoint, repeat, priority, author):
    found = objection(
        Validator([T]), target, via=[{"T": waypoint}], repeat=repeat, priority=priority, author=author
    )
    assert (found is None) == (150 <= target <= 445 and 150 <= waypoint <= 445)


@pytest.mark.parametrize("position", [{}, {"T": 200, "shutter": 1}, {"T": math.nan}, {"T": "hot"}])
def test_a_position_must_fit_the_axes(position):
    assert Validator([T]).objection(Proposal(0, position), {"T": 150})


def test_constraints_bind_the_point_and_its_run_up():
    limits = Validator([T], Campaign([T], constraints=["T <= 250"]).violation)
    assert objection(limits, 240) is None
    assert "T <= 250" in objection(limits, 260)
    assert "T <= 250" in objection(limits, 240, via=[{"T": 270}])


def test_a_narrowed_range_binds_the_point_but_not_its_run_up():
    limits = Validator([T])
    limits.ranges = {"T": (200, 300)}
    assert objection(limits, 200, via=[{"T": 180}]) is None
    assert "narrowed" in objection(limits, 199)


def test_a_duplicate_is_the_same_step_on_the_same_branch_in_the_same_mode():
    limits = Validator([T], modes=["slow"])
    limits.remember({"T": 200.3}, "up")
    assert "has been measured" in objection(limits, 200, branch="up")
    assert "pending" in objection(limits, 300, pending=[Proposal(1, {"T": 300})])
    for value, differs in [
        (201, {}),
        (200, {"branch": "down"}),
        (200, {"mode": "slow"}),
        (200, {"repeat": True}),
    ]:
        assert objection(limits, value, **{"branch": "up"} | differs) is None


def test_a_duplicate_matches_on_every_axis():
    limits = Validator([Axis("x", 0, 1), Axis("solvent", choices=["water", "ethanol"])])
    limits.remember({"x": 0.5, "solvent": "water"})
    assert limits.objection(Proposal(0, {"x": 0.5, "solvent": "ethanol"}), {}) is None
    assert limits.objection(Proposal(0, {"x": 0.5, "solvent": "water"}), {})
    assert "acetone" in limits.objection(Proposal(0, {"x": 0.5, "solvent": "acetone"}), {})


@pytest.mark.parametrize(("way", "ahead", "behind"), [("up", 310, 290), ("down", 290, 310)])
def test_a_one_way_axis_never_reverses(way, ahead, behind):
    limits = Validator([Axis("T", 150, 445, one_way=way)])
    assert objection(limits, ahead, now=300) is None
    assert objection(limits, behind, now=300)
    assert objection(limits, ahead, now=300, via=[{"T": behind}])


def test_a_plan_must_be_allowed_and_pass_its_own_check():
    limits = Validator([T], plans={"count": lambda p: "too many" if p.plan["args"] else None})
    assert objection(limits, 200, plan={"name": "count", "args": []}) is None
    assert objection(limits, 200, plan={"name": "count", "args": [9]}) == "too many"
    assert "not among the allowed" in objection(limits, 200, plan={"name": "mv", "args": []})


def waiting(suggestions, mode="auto"):
    return FairQueue(
        QueueMode(mode), {id: Proposal(id, {}, author=a, priority=p) for id, (a, p) in enumerate(suggestions)}
    )


suggestions = st.lists(st.tuples(st.sampled_from("abc"), st.integers(-2, 2)), max_size=25)


@seeded
@given(suggestions)
def test_each_runs_once_by_priority_and_in_its_authors_order(suggestions):
    turns, ran = waiting(suggestions), []
    while proposal := turns.next([]):
        del turns.waiting[proposal.id]
        turns.charge(proposal.author, 1 + proposal.id)
        ran.append(proposal)
    assert sorted(p.id for p in ran) == list(range(len(suggestions)))
    assert [p.priority for p in ran] == sorted((p.priority for p in ran), reverse=True)
    for author in "abc":
        own = [(-p.priority, p.id) for p in ran if p.author == author]
        assert own == sorted(own)


@seeded
@given(suggestions, st.sets(st.integers(0, 24)))
def test_nothing_runs_while_paused_or_unapproved(suggestions, approved):
    turns = waiting(suggestions, "review")
    turns.waiting = {id: replace(p, approved=id in approved) for id, p in turns.waiting.items()}
    turn = turns.next(["sva"])
    assert turn.id in approved if approved & turns.waiting.keys() else turn == "sva"
    turns.mode = QueueMode.PAUSED
    assert turns.next(["sva"]) is None


@seeded
@given(st.lists(st.floats(1, 1000), min_size=2, max_size=4))
def test_equals_get_equal_beam_time_and_a_newcomer_no_more(costs):
    turns, used, cost = FairQueue(), Counter(), {str(n): seconds for n, seconds in enumerate(costs)}
    for _ in range(50):
        turns.charge("0", 1000)
    for _ in range(300):
        name = turns.next(list(cost))
        turns.charge(name, cost[name])
        used[name] += cost[name]
    assert max(used.values()) - min(used[name] for name in cost) <= max(costs) + 1000


@seeded
@given(st.floats(140, 455), st.floats(-5, 5), st.sampled_from([None, "up"]))
def test_both_ends_of_a_sweep_and_its_rate_are_judged(first, step, one_way):
    axis = Axis("T", 150, 445, speed=0.1, speed_down=0.05, one_way=one_way, fly=True)
    limits, ends = (
        Validator([axis], Campaign([axis], constraints=["T <= 400"]).violation),
        (first, first + step),
    )
    limits.ranges, limits.dwell_s = {"T": (160, 445)}, lambda: 30
    limits.remember({"T": first + step / 2})
    allowed = min(ends) >= 160 and max(ends) <= 400 and (-1e-9 if one_way else -1.5) <= step <= 3
    assume(not one_way or not -1e-6 < step < 0)
    assert (objection(limits, first + step / 2, sweep={"T": ends}) is None) == allowed
