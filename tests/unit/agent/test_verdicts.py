"""Verdicts are true, name the point, and are the same when a command comes again."""

import pytest

import sva_bluesky as sva
from sva_bluesky.agent.adjudication.commands import Exclude, Extend, Point, Resume, Review, SetMode, Suggest
from sva_bluesky.demo.run import Progress


def test_a_command_that_comes_again_gets_its_first_verdict_even_after_a_restart(make_bench):
    bench = make_bench(config={"adjudicator": "paused"})
    commands = [
        Suggest(points=[Point(position={"x": 2}, repeat=True)], request_id="a"),
        Review(id=0, approve=False, request_id="b"),
        Resume(request_id="c"),
    ]
    first = list(map(bench.agent.steer, commands))
    bench.agent.steer(SetMode(mode="paused"))
    assert all(verdict.accepted for verdict in first) and list(map(bench.agent.steer, commands)) == first
    bench.restart()
    assert list(map(bench.agent.steer, commands)) == first
    assert bench.agent.mode == "paused" and len(bench.journal.orders()) == 4


def test_a_mode_that_is_chosen_in_a_pause_holds_after_it(make_bench):
    bench = make_bench(config={"adjudicator": "paused"})
    bench.agent.steer(SetMode(mode="review", keep_pause=True))
    bench.restart()
    assert bench.agent.mode == "paused"
    assert bench.suggest(1).reason.endswith("when the campaign is resumed and a person has given approval")
    bench.agent.steer(Resume())
    assert bench.agent.mode == "review"


def test_a_point_without_room_is_refused_and_one_that_may_find_none_is_told(make_bench):
    bench = make_bench(num=2, budget_s=20, axis={"speed": 0.2})
    assert bench.suggest(9).reason == "it would overrun the time budget"
    assert bench.suggest(1, priority=1).reason == "the point at x 1 will be measured in turn"
    assert "unless the campaign ends first: it has 2 points left" in bench.suggest(1.5, 2).reason
    bench.step()
    bench.decide()
    verdict = bench.suggest(1.7, priority=9)
    assert not verdict.accepted and "Extend the campaign" in verdict.reason


def test_verdicts_use_the_units_and_name_the_point(make_bench):
    bench = make_bench(budget_s=600, axis={"units": "K"})
    bench.suggest(4.25, priority=1)
    measured = bench.step()
    commands = Exclude(row=1), Extend(num=42, budget_s=7200), Review(id=measured.id, approve=True)
    assert [bench.agent.steer(command).reason for command in commands] == [
        "point 1, at x 4.25 K, is left out",
        "the campaign now has 42 points and 2 h 00 min of beam time in all",
        "the point at x 4.25 K has already been sent off",
    ]


@pytest.mark.parametrize("options", [{}, {"objectives": [sva.Maximise("value")]}])
def test_only_a_position_that_was_measured_is_said_to_be_repeated(make_bench, options):
    bench = make_bench(**options)
    first = bench.step()
    bench.step()
    bench.suggest(first.position["x"], 7.77, repeat=True)
    repeated = ["repeated on purpose" in decision.verdict for decision in bench.journal.decisions()]
    assert repeated == [False, False, True, False]


def test_the_terminal_counts_up_to_the_extended_total(make_bench):
    bench, lines = make_bench(num=1), []
    progress = Progress("title", lines.append)
    progress(bench.agent.campaign, bench.decide())
    bench.agent.steer(Extend(num=3))
    progress(bench.agent.campaign, bench.decide())
    assert [line.split()[0] for line in lines[1:]] == ["1/1", "2/3"]
