import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sva_bluesky import Axis, Campaign, Maximise
from sva_bluesky.science import STRATEGIES


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_keeps_to_the_constraints_and_then_to_a_narrowed_range(lab, strategy):
    count = 6 if strategy == "paper" else 16
    campaign = lab.unit(2, strategy=strategy, num=2 * count, constraints=["x + y <= 1", "0.1 < y <= 0.7"])
    lab.run(campaign, lab.disc, count)
    campaign.narrow({"x": (0.3, 0.35)})
    lab.run(campaign, lab.disc)
    x, y = campaign.x.T
    assert len(x) == 2 * count and (x + y <= 1).all() and (y > 0.1).all() and (y <= 0.7).all()
    assert ((x[count:] >= 0.3) & (x[count:] <= 0.35)).all()


@pytest.mark.parametrize("options", [{}, {"candidates": np.linspace(0, 1, 400)}])
def test_narrowing_still_finds_the_transition_and_can_be_undone(lab, options):
    campaign, sample = lab.unit(**options), lab.steps(0.3, 0.72)
    lab.run(campaign, sample, 13)
    campaign.narrow({"x": (0.6, 0.8)})
    assert all(0.6 <= point["x"] <= 0.8 for point in lab.run(campaign, sample, 33))
    assert campaign.transitions()[-1].position == pytest.approx(0.72, abs=0.003)
    with pytest.raises(ValueError, match="no position"):
        campaign.narrow({"x": (2, 3)})
    assert campaign.ranges == {"x": (0.6, 0.8)}
    campaign.narrow({})
    assert campaign.suggest(1)[0]["x"] < 0.6


@pytest.mark.parametrize("options", [{}, {"strategy": "random"}, {"objectives": [Maximise("f")]}])
def test_a_region_that_chance_would_never_hit_is_found(options):
    names = [f"x{i}" for i in range(10)]
    campaign = Campaign([Axis(n, 0, 1) for n in names], constraints=[" + ".join(names) + " <= 1"], **options)
    x = np.array([[point[name] for name in names] for point in campaign.suggest(12)])
    assert len(x) == 12 and (x.sum(1) <= 1 + 1e-12).all() and x.max() > 0.3


def test_the_equal_sweep_covers_only_what_is_feasible(lab):
    half, whole = lab.unit(constraints=["x <= 0.5"]), Campaign([Axis("x", 0, 0.5)])
    lab.run(half, lab.steps(0.2, width=0.01), 13), lab.run(whole, lab.steps(0.4, width=0.02), 13)
    assert half.equal_sweep()[0] == whole.equal_sweep()[0] == 13


def test_a_run_up_keeps_to_the_constraints():
    campaign = Campaign([Axis("T", 150, 445, approach="down")], constraints=["T <= 250"])
    stops = [stop["T"] for point in campaign.suggest(8) for stop in (*point.via, point)]
    assert max(stops) == 250


AXES = [
    Axis("Cd/Se", 0, 2),
    Axis("lambda", 0, 10),
    Axis("n", 1, 8, integer=True),
    Axis("s", choices=["a", "b c"]),
]
HERE = {"Cd/Se": 0.1, "lambda": 0.2, "n": 3, "s": "a"}


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ("Cd/Se + lambda <= 0.3", True),
        ("Cd/Se/lambda>0.6", False),
        ("2 ≤ n ≤ 2.5", False),
        ("n^2 > 8 and sqrt(lambda) < 1e0", True),
        ("abs(-n) == 3", True),
        ("n != 03", False),
        ("s == 'b c'", False),
        ('s != "b c"', True),
        ("log(lambda - 1) < 1", False),
    ],
)
def test_what_a_constraint_means(text, holds):
    violation = Campaign(AXES, constraints=[text]).violation(HERE)
    assert violation is None if holds else text in violation


def test_a_violation_names_its_cause():
    campaign = Campaign(AXES, mask=lambda r, *_: r < 1)
    for change, cause in [({"n": 2.5}, "whole"), ({"n": 9}, "outside 1 to 8"), ({"s": "z"}, "'b c'")]:
        assert cause in campaign.violation(HERE | change)
    assert "mask" in campaign.violation(HERE | {"Cd/Se": 1.5})
    assert campaign.violation(HERE | {"Cd/Se": 1.5}, passing=True) is None


@pytest.mark.parametrize(
    ("constraints", "cause"),
    [
        (["x > 2"], "feasible"),
        (["x + y <= 0.5", "x * y >= 0.2"], "feasible"),
        (["x + y == 1"], "leave one axis out"),
        (["z <= 1"], "no axis is named 'z'"),
        (["1 < 2"], "names no axis"),
        (["x <= 1 or y <= 1"], "cannot read"),
        (["x = 1"], "cannot read"),
        (["x <= 0,5"], "cannot read"),
        (["open('f').read() < x"], "cannot read"),
        (["(" * 240 + "x" + ")" * 240 + "<1"], "cannot read"),
        (["x <= 1" + " + 1" * 500], "500 characters"),
        ("x <= 1", "constraints: give a list"),
    ],
)
def test_a_bad_constraint_is_refused_at_once(lab, constraints, cause):
    with pytest.raises(ValueError, match=cause):
        lab.unit(2, constraints=constraints)


def test_an_axis_in_the_wrong_case_is_not_taken_for_an_outcome():
    with pytest.raises(ValueError, match="no axis is named 't'"):
        Campaign([Axis("T", 0, 9)], objectives=[Maximise("f")], constraints=["t <= 5"])


PIECES = [
    *"nx()+-*/<>=.,'\"#\\\n\0[]{}:_9 ",
    "s",
    "**",
    "<=",
    "==",
    "1e999",
    "abs",
    "and",
    "not",
    "é",
    "²",
    "...",
]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=6), st.sampled_from(["", "n <= ", "s == "]))
def test_any_text_is_obeyed_or_refused(pieces, start):
    try:
        campaign = Campaign(AXES[2:], constraints=[start + "".join(pieces)])
    except ValueError:
        return
    assert campaign.violation(campaign.suggest(1)[0]) is None


def test_whole_numbers_and_choices_are_explored_to_the_last():
    campaign = Campaign(AXES[2:])
    while points := campaign.suggest(3):
        campaign.ingest([{**p, "pattern": [1, p["n"] > 4, p["s"] == "a"]} for p in points])
        assert all(type(p["n"]) is int and p["s"] in ("a", "b c") for p in points)
    data = campaign.to_xarray()
    assert len(set(zip(data.n.values, data.s.values, strict=True))) == 16 and data.pattern.shape == (16, 3)
    assert repr(campaign) == "<Campaign: explore over n (1 to 8), s (a or b c); 16 measured>"


def test_points_chosen_elsewhere_are_planned_round(lab):
    campaign = lab.unit()
    given = campaign.register_suggestions([{"x": 0.5}, {"x": 0.0, "_id": 40}])
    assert [point["_id"] for point in given] == [41, 40]
    later = campaign.suggest(13)
    assert min(p["_id"] for p in later) > 41 and not {0.0, 0.5} & {p["x"] for p in later}
    campaign.ingest([{"_id": 41, "pattern": [1, 2]}])
    assert campaign.x.tolist() == [[0.5]]
