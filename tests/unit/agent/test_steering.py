"""Campaigns, people and other agents share one adjudicator."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sva_bluesky.agent.adjudication.commands import Exclude, Extend, Narrow, Resume, Review, SetMode
from sva_bluesky.agent.handle import AgentHandle
from sva_bluesky.states import Ending, Failure


def last(bench):
    decision = bench.journal.decisions()[-1]
    return decision.outcome, decision.verdict


def test_campaigns_and_a_person_take_turns_and_all_learn(make_bench):
    bench = make_bench(num=12, companions={"wide": {"strategy": "random"}})
    bench.suggest(1.11, 2.22, 3.33, 4.44, 5.55, 6.66)
    assert Counter(proposal.author for proposal in iter(bench.step, None)) == {
        "sva": 4,
        "wide": 4,
        "person": 4,
    }
    assert [len(campaign) for campaign in bench.agent.adjudicator.group.campaigns.values()] == [12, 12]
    assert bench.agent.ending[1] == "all 12 points are measured"
    assert not bench.journal.decisions(only_open=True)


def test_priority_goes_first_and_the_start_document_says_who_and_why(make_bench):
    bench = make_bench()
    bench.suggest(1, priority=-1)
    bench.suggest(2, priority=5, author="Ada's script", reason="a hunch")
    about = bench.step().metadata()["sva"]
    assert (about["author"], about["reason"], about["position"]) == ("Ada's script", "a hunch", {"x": 2})
    assert bench.step().author == "sva"


def test_what_is_dropped_is_journalled_with_its_reason(make_bench):
    bench = make_bench()
    assert not bench.suggest(11).accepted and last(bench) == ("dropped", "x: 11 is outside 0 to 10")
    assert not bench.suggest(1, plan={"name": "mv"}).accepted and "allowed plans" in last(bench)[1]
    assert not bench.suggest(1, author="sva").accepted
    bench.suggest(1, expires_in_s=1e-9)
    bench.suggest(2, author="bot")
    bench.suggest(3, 3, author="bot", replace=True, priority=1)
    assert bench.decide().position == {"x": 3} and bench.decide().author == "sva"
    reasons = [decision.verdict for decision in bench.journal.decisions() if decision.outcome == "dropped"]
    assert reasons[2:] == ["it expired", "its author replaced it", "this position is already pending"]
    assert bench.suggest(3, repeat=True).accepted


def test_a_message_that_comes_twice_counts_once_even_after_a_restart(make_bench):
    bench = make_bench()
    assert bench.suggest(1, key="m1", repeat=True).accepted
    bench.restart()
    assert not bench.suggest(1, key="m1", repeat=True, replace=True).accepted
    assert len(bench.agent.adjudicator.queue.waiting) == 1


def test_a_flood_is_refused_before_it_is_journalled(make_bench):
    bench = make_bench()
    verdicts = [bench.suggest(*[1.0] * 1000) for _ in range(4)]
    assert [verdict.accepted for verdict in verdicts] == [True, False, False, False]
    assert "1000 suggestions waiting" in verdicts[1].reason and "in a minute" in verdicts[3].reason
    assert len(bench.journal.decisions()) == 3000


def test_review_runs_only_what_a_person_approves(make_bench):
    bench = make_bench(config={"adjudicator": "review"})
    assert bench.step() is bench.step() is bench.agent.ending is None
    [first] = bench.agent.adjudicator.queue.waiting.values()
    assert bench.agent.waiting_for()[0] == "review"
    assert bench.agent.steer(Review(id=first.id, approve=False)).accepted and bench.step() is None
    [second] = bench.agent.adjudicator.queue.waiting.values()
    assert second.position != first.position
    bench.agent.steer(Review(id=second.id, approve=True))
    bench.agent.steer(SetMode(mode="paused"))
    bench.restart()
    assert bench.step() is None and bench.agent.steer(Resume()).accepted
    assert bench.step().id == second.id and bench.step() is None
    assert not bench.agent.steer(Review(id=second.id, approve=True)).accepted


def test_a_point_taken_back_for_a_review_needs_one_approval(make_bench):
    bench = make_bench()
    bench.suggest(7.7, priority=1)
    sent = bench.decide()
    bench.agent.steer(SetMode(mode="review"))
    bench.agent.release("the mode is now review", sent.id)
    assert bench.decide() is None
    [waiting] = bench.agent.adjudicator.queue.of("person")
    bench.agent.steer(Review(id=waiting.id, approve=True))
    bench.agent.fail(bench.decide().id, "it stuck", Failure.FRAME)
    assert bench.decide().position == {"x": 7.7}


def test_orders_outlast_a_restart(make_bench):
    bench = make_bench(num=3)
    for order in (SetMode(mode="paused"), Narrow(ranges={"x": (4, 5)}), Extend(num=6)):
        assert bench.agent.steer(order).accepted
    bench.restart()
    assert bench.step() is bench.agent.ending is None
    bench.agent.steer(SetMode(mode="auto"))
    assert [4 <= proposal.position["x"] <= 5 for proposal in iter(bench.step, None)] == [True] * 6
    assert [order["body"]["kind"] for order in bench.journal.orders()] == ["mode", "narrow", "extend", "mode"]


@pytest.mark.parametrize(
    "order",
    [
        Narrow(ranges={"x": (15, 20)}),
        Narrow(ranges={"y": (0, 1)}),
        Extend(num=2),
        Extend(num=10**9),
        Extend(budget_s=5),
        Exclude(row=7),
    ],
)
def test_a_bad_order_changes_nothing(make_bench, order):
    bench = make_bench(num=3)
    assert not bench.agent.steer(order).accepted and not bench.journal.orders()[0]["accepted"]
    bench.restart()
    assert len(list(iter(bench.step, None))) == 3


def test_an_excluded_measurement_is_left_out_until_that_is_undone(make_bench):
    bench = make_bench()
    xs = [bench.step().position["x"] for _ in range(4)]
    row, pending = bench.journal.measurements()[1].row, bench.decide()
    bench.agent.steer(Exclude(row=row))
    assert bench.agent.campaign.x[:, 0].tolist() == [xs[0], *xs[2:]] and list(bench.agent.pending) == [
        pending.id
    ]
    bench.agent.steer(Exclude(row=row, excluded=False))
    assert bench.agent.campaign.x[:, 0].tolist() == xs


def test_another_authors_point_gets_its_run_up_and_must_fit_the_budget(make_bench):
    bench = make_bench(budget_s=100, axis={"speed": 0.2, "approach": "up", "backoff": 1})
    bench.suggest(8, 5, priority=1)
    assert [list(bench.step().via) for _ in range(2)] == [[], [{"x": 4}]]
    bench.now_s = 90
    bench.suggest(10, priority=1)
    bench.step()
    assert bench.journal.decisions()[2].verdict == "it would overrun the time budget"


def test_a_persons_point_waits_again_if_released_and_is_tried_three_times(make_bench):
    bench = make_bench()
    bench.suggest(7.7, priority=1)
    bench.agent.release("paused", bench.decide().id)
    while (proposal := bench.decide()).author == "person":
        bench.agent.fail(proposal.id, "it stuck", Failure.FRAME)
    assert [d.outcome for d in bench.journal.decisions()] == ["released", *["failed"] * 3, "pending"]


def test_other_peoples_runs_teach_but_cost_no_points(make_bench):
    bench = make_bench(num=2)
    for x, md in [(1.5, {}), (2.5, {"sample": "other"}), (50.0, {}), (3.5, {})]:
        bench.on_document(bench.documents(x, md))
    assert bench.agent.campaign.x[:, 0].tolist() == [1.5, 3.5]
    assert len(list(iter(bench.step, None))) == 2 and not bench.agent.retry.last


def test_a_lost_beam_is_waited_for_at_a_slowing_pace(make_bench):
    bench = make_bench(num=6)
    for _ in range(3):
        bench.step()
    tries = []
    for bench.now_s in range(0, 3600, 5):
        tries += filter(None, [bench.step(flux=0.001)])
    assert 50 < len(tries) < 75 and len({proposal.position["x"] for proposal in tries}) == 2
    assert (bench.agent.ending, bench.agent.waiting_for()[0]) == (None, "waiting for beam")
    bench.decide()
    bench.now_s += 60
    list(iter(bench.step, None))
    assert len(bench.agent.campaign) == 6 and tries[0].position["x"] in bench.agent.campaign.x


@pytest.mark.usefixtures("no_picture")
def test_a_running_plan_is_steered_from_another_thread(rig, wait_until):
    plan = rig.plan(num=3, adjudicator="paused")

    def person():
        wait_until(lambda: (handle := AgentHandle.of(plan.folder)) and handle.state == "paused")
        status, exposures = AgentHandle.of(plan.folder).status(), rig.exposures
        plan.steer(Extend(num=5))
        plan.steer(SetMode(mode="auto"))
        return status, exposures

    with ThreadPoolExecutor() as pool:
        seen = pool.submit(person)
        rig.RE(plan)
    status, exposures = seen.result()
    assert (exposures, status.points, status.num, status.positions) == (0, 0, 3, {"x": 0})
    assert len(plan.campaign) == 5 and not plan.steer(Extend(num=9)).accepted


def exclude_and_use_again(bench):
    row = bench.journal.rows_used()[0]
    for excluded in (True, False):
        assert bench.agent.steer(Exclude(row=row, excluded=excluded)).accepted


@pytest.mark.parametrize("upset", [exclude_and_use_again, lambda bench: bench.restart()])
def test_every_command_survives(make_bench, upset):
    bench = make_bench(num=8, companions={"twin": {}})
    agent, left_out = bench.agent, [bench.step() for _ in range(2)][1]
    agent.steer(SetMode(mode="review"))
    bench.step()
    rejected, _ = agent.adjudicator.queue.waiting.values()  # both campaigns want the same point
    for proposal in list(agent.adjudicator.queue.waiting.values())[1:]:
        agent.adjudicator.drop(proposal, "to leave one")
    bench.suggest(8.8, 9.1)
    approved, waiting = agent.adjudicator.queue.of("person")
    for command in (
        Review(id=rejected.id, approve=False),
        Review(id=approved.id, approve=True),
        Exclude(row=bench.journal.rows_used()[1]),
        Narrow(ranges={"x": (1, 10)}),
        Extend(num=20),
        SetMode(mode="paused"),
    ):
        assert agent.steer(command).accepted
    upset(bench)
    assert bench.step() is None and left_out.position["x"] not in bench.agent.campaign.x
    bench.agent.steer(Resume())
    bench.agent.fail(bench.decide().id, "it stuck", Failure.FRAME)
    upset(bench)
    assert bench.step().position == approved.position and bench.step() is None
    bench.agent.steer(SetMode(mode="auto"))
    xs = [proposal.position["x"] for proposal in iter(bench.step, None)]
    assert len(xs) == 18 and min(xs) >= 1 and waiting.position["x"] in xs
    assert rejected.position["x"] not in xs


def test_a_narrowed_range_that_is_used_up_waits_to_be_widened(make_bench):
    bench = make_bench(num=10, axis={"resolution": 1})
    assert (
        bench.agent.steer(Narrow(ranges={"x": (9, 500)})).reason == "the campaign now measures x from 9 to 10"
    )
    assert sorted(proposal.position["x"] for proposal in iter(bench.step, None)) == [9, 10]
    bench.restart()
    assert not bench.agent.was_over() and bench.step() is bench.agent.ending is None
    assert "Widen it" in bench.agent.waiting_for()[1]
    bench.agent.steer(Narrow(ranges={}))
    assert len(list(iter(bench.step, None))) == 8


def test_a_narrowed_campaign_still_ends_when_nothing_is_left_anywhere(make_bench):
    bench = make_bench(candidates=[4, 5])
    bench.agent.steer(Narrow(ranges={"x": (3, 6)}))
    assert len(list(iter(bench.step, None))) == 2 and bench.agent.ending[0] is Ending.NO_POSITION


@pytest.mark.parametrize(("way", "far"), [("up", 9.3), ("down", 0.7)])
def test_on_a_one_way_axis_a_persons_point_waits_for_the_sweep(make_bench, way, far):
    bench = make_bench(num=12, axis={"one_way": way})
    assert "when the sweep gets there" in bench.suggest(far, priority=1).reason
    bench.suggest(5.1, priority=-5)
    xs = [proposal.position["x"] for proposal in iter(bench.step, None)]
    assert xs == sorted(xs, reverse=way == "down") and {far, 5.1} < set(xs)
    assert len(xs) == 12 and np.abs(np.diff(xs)).max() < 1.5


def test_a_person_who_insists_goes_first(make_bench):
    bench = make_bench(axis={"one_way": "up"})
    bench.suggest(9.3, priority=1, insist=True)
    assert bench.step().position == {"x": 9.3}
