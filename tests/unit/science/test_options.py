"""A campaign's options: defined once, checked without a campaign, and refused where they do nothing."""

import inspect
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from sva_bluesky import Axis, Campaign, Maximise, Target, UserError
from sva_bluesky.config.campaign import CampaignConfig, without_effect
from sva_bluesky.config.travel import move_s, travel_s
from sva_bluesky.science.validation import validate
from sva_bluesky.states import Ending

X, Y = Axis("x", 0, 1), Axis("y", 0, 2)


def test_the_signature_is_the_models():
    signature = {name: p.default for name, p in inspect.signature(Campaign).parameters.items()}
    fields = CampaignConfig.model_fields
    assert signature == {"axes": inspect.Parameter.empty} | {name: f.default for name, f in fields.items()}
    assert all(field.description for field in fields.values())


def test_the_options_are_explained_and_a_misspelt_one_is_named():
    assert "budget_s: The total beam time" in Campaign.__doc__
    with pytest.raises(UserError, match="Did you mean budget_s"):
        Campaign([X], budget=60)


def test_numpy_numbers_are_numbers():
    axis = Axis("T", np.int64(150), np.float32(445), choices=None, integer=np.True_)
    campaign = Campaign([axis], num=np.int32(3), abscissa_range=np.array([1, 2]), constraints=["T < 300"])
    assert type(axis.low) is float and campaign.config.abscissa_range == (1, 2)
    assert len(campaign.suggest(np.int64(5))) == 3


@pytest.mark.parametrize("value", [True, "3", np.nan, [3]])
def test_other_things_are_not(value):
    with pytest.raises(UserError, match="T: speed must be"):
        Axis("T", 0, 9, speed=value)
    for option in ("num", "dwell_s", "seed"):
        with pytest.raises(UserError, match=f"{option} must be"):
            Campaign([X], **{option: value})


@pytest.mark.parametrize("axis", [Axis("n", 0, 9, integer=True), Axis("s", choices=["a", 2, 3.5])])
def test_an_axis_is_a_dataclass(axis):
    assert Axis(**asdict(axis)) == axis != replace(axis, settle_s=1)
    with pytest.raises(UserError, match="settle_s"):
        replace(axis, settle_s=-1)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"mask": "function disc"}, "pass it again, as mask="),
        ({"strategy": "function Mine"}, "pass it again, as strategy="),
        ({"strategy": "paper", "acquisition": "function bolder"}, "pass it again, as acquisition="),
        ({"distance": {"a": "function apart"}}, "pass it again, as distance="),
        ({"objectives": [{"goal": "maximise", "name": "f", "feature": "function top"}]}, "as objectives="),
        ({"distance": "absent.safetensors"}, "load_distance"),
        ({"distance": Path("absent")}, "load_distance"),
    ],
)
def test_stored_options_are_valid_but_build_nothing(stored, message):
    config = CampaignConfig.parse(stored)
    assert validate([X], config) == ((), True)
    with pytest.raises(UserError, match=message):
        Campaign.from_config([X], config)


def test_it_is_known_beforehand_what_a_measurement_must_hold():
    config = CampaignConfig(objectives=[asdict(Target("f", 1))], constraints=["g >= x"])
    assert validate([X], config) == (("f", "g"), False)
    config = CampaignConfig(objectives=[Maximise("f")], constraints=["peak_width < 1"])
    assert validate([X], config) == (("f",), True)


@pytest.mark.parametrize(
    ("axes", "options", "message"),
    [
        ([X, Y], {"precision": 1}, "precision needs a campaign of one axis"),
        ([replace(X, one_way="up"), replace(Y, one_way="up")], {}, "only one axis"),
        ([X], {"modes": {"a": 1, "b": 2}, "strategy": "sobol"}, "modes need the default strategy"),
        ([X], {"constraints": ["x > 2"]}, "no position"),
        ([X], {"constraints": ["z > 2"]}, "no axis is named 'z'"),
        ([X], {"start": {"z": 0}}, "no axis is named 'z'"),
        ([X], {"candidates": [[0], [0, 1]]}, "rows of numbers"),
    ],
)
def test_options_are_held_against_the_axes(axes, options, message):
    for check in (validate, Campaign.from_config):
        with pytest.raises(UserError, match=message):
            check(axes, CampaignConfig.parse(options))


@pytest.mark.parametrize(
    ("axis", "options", "idle"),
    [
        (X, {"acquisition": "pi"}, "acquisition"),
        (X, {"acquisition": "pi", "strategy": "sobol", "objectives": [Maximise("f")]}, "acquisition"),
        (X, {"own_units": True}, "own_units"),
        (replace(X, backoff=0.3), {}, "backoff"),
        (X, {"objectives": [Maximise("f", weight=2)]}, "weight"),
    ],
)
def test_an_option_without_effect_is_refused_unless_it_was_stored(axis, options, idle):
    with pytest.raises(UserError, match=f"{idle} would have no effect"):
        Campaign([axis], **options)
    config = CampaignConfig.parse(options)
    assert list(without_effect([axis], config)) == [idle]
    assert Campaign.from_config([axis], config).suggest()


@pytest.mark.parametrize(
    ("options", "ending"),
    [
        ({"num": 3}, Ending.POINTS),
        ({"budget_s": 35, "dwell_s": 10}, Ending.BUDGET),
        ({"precision": 0.02}, Ending.PRECISION),
        ({"candidates": [0, 1]}, Ending.NO_POSITION),
    ],
)
def test_each_ending_has_its_kind(lab, options, ending):
    campaign = lab.unit(strategy="no-gp", **options)
    assert campaign.ending() is None
    lab.run(campaign, lab.steps(0.4))
    kind, words = campaign.ending()
    assert kind is ending and campaign.should_stop() == (True, words)


def test_what_numpy_cannot_read_is_the_users_mistake():
    campaign = Campaign([X, Y], objectives=[Maximise("peak_height")])
    with pytest.raises(UserError, match="positions must be rows"):
        campaign.predict([1, 2, 3])
    with pytest.raises(UserError, match="a pattern must be an array of numbers"):
        campaign.ingest([{"x": 0, "y": 0, "pattern": ["a", "b"]}])


def test_a_narrowed_range_is_cut_to_the_axis():
    campaign = Campaign([Axis("T", 150, 445)])
    campaign.narrow({"T": (100, 500)})
    assert campaign.ranges == {"T": (150, 445)}
    campaign.narrow({"T": (400, 500)})
    with pytest.raises(UserError, match="no position to measure lies within 450 to 500"):
        campaign.narrow({"T": (450, 500)})
    assert campaign.ranges == {"T": (400, 445)}


def test_travel_in_the_users_units_is_what_the_campaign_charges():
    axes = [
        Axis("T", 0, 100, speed=2, speed_down=0.5, settle_s=3, approach="up"),
        Axis("s", choices=["a", "b"], settle_s=9),
    ]
    start = {"T": 80, "s": "a"}
    campaign = Campaign(axes, start=start, dwell_s=7)
    cost_s = campaign.cost_s({"T": 30, "s": "b"})
    [point] = campaign.register_suggestions([{"T": 30, "s": "b"}])
    assert cost_s - 7 == pytest.approx(travel_s(axes, [start, *point.via, point])) == 123 + 9
    assert move_s(axes, np.array([[-60, 0], [10, 1], [0, 0]])).tolist() == [123, 9, 0]
    assert travel_s(axes, [{}, {"T": 5}, {"T": 5}, {"s": "b"}]) == 3 + 9
