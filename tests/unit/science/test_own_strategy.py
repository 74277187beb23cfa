"""A user's strategy: what it is told, and that nothing illegal gets past it."""

from dataclasses import dataclass

import numpy as np
import pytest

from sva_bluesky import Axis, Campaign, UserError


@dataclass
class Choosing:
    choose: object


@pytest.mark.parametrize("seed", range(4))
def test_wild_choices_break_no_limit(lab, seed):
    axes = [Axis("T", 300, 900, speed=1, one_way="up"), Axis("x", -5, 5, resolution=0.5)]
    wild = Choosing(lambda state: state.rng.normal(state.position, [60, 9], (6, 2)))
    limits = {"constraints": ["x + T / 100 <= 10"], "mask": lambda T, x: abs(x) > 1, "budget_s": 500}
    campaign = Campaign(axes, strategy=wild, seed=seed, dwell_s=10, **limits)
    points = lab.run(campaign, lab.disc, batch=2)
    assert {"Choosing chose it"} < {point.reason for point in points}
    assert not any(campaign.violation(point) for point in points) and campaign.spent_s <= 500
    assert (np.diff(campaign.x[:, 0]) >= 0).all() and not (campaign.x[:, 1] % 0.5).any()
    assert len(np.unique(campaign.x, axis=0)) == len(campaign)


@pytest.mark.parametrize("chosen", [{"T": 290}, 290, [290], [[290]], [np.nan, np.inf, 446, 290, 300]])
def test_the_first_allowed_position_is_taken_as_written(chosen):
    campaign = Campaign([Axis("T", 150, 445)], strategy=Choosing(lambda _: chosen))
    assert campaign.suggest() == [{"T": 290, "_id": 0}]


@pytest.mark.parametrize("chosen", [None, [], {"x": 7}])
def test_without_one_the_reason_says_so(lab, chosen):
    [point] = lab.unit(strategy=Choosing(lambda _: chosen)).suggest()
    assert "Choosing named no position that is allowed" in point.reason and 0 <= point["x"] <= 1


@pytest.mark.parametrize("chosen", ["left", 0.5, [0.1, 0.2, 0.3, 0.4], {"x": 0.5}, [{"x": 0, "y": 0}]])
def test_what_is_no_position_is_named(lab, chosen):
    with pytest.raises(UserError, match=r"Choosing\.choose must return .* rows of x, y"):
        lab.unit(2, strategy=Choosing(lambda _: chosen)).suggest()


def test_it_is_told_all_in_the_axes_units_and_can_spoil_nothing(lab):
    told = []
    axes, options = [Axis("T", 150, 445, speed=0.5)], {"num": 9, "budget_s": 1000, "dwell_s": 10}
    campaign = Campaign(axes, strategy=Choosing(told.append), constraints=["T <= 400"], **options)
    campaign.ingest([{"T": t, "pattern": y} for t, y in zip((160.1, 200), lab.PHASES[:2], strict=True)])
    campaign.register_suggestions([{"T": 250}])
    campaign.suggest()
    [state] = told
    assert state.x.tolist() == [[160.1], [200]] and np.array_equal(state.y, lab.PHASES[:2])
    assert state.pending.tolist() == [[250]] and state.position == pytest.approx([250])
    assert (state.points_left, state.seconds_left) == pytest.approx((6, 1000 - 200 - 30))
    assert state.cost_s([260, 200]) == pytest.approx([30, 110])
    assert (state.candidates.min(), state.candidates.max()) == (150, 400)
    state.x[:], state.y[:] = 0, 0
    assert campaign.x.all() and campaign.y.all()


def test_a_class_in_place_of_its_object_is_refused(lab):
    class Mine:
        def choose(self, state): ...

    with pytest.raises(UserError, match=r"write Mine\(\)"):
        lab.unit(strategy=Mine)
