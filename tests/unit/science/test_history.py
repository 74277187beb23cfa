"""A sample that lags its heater and remembers: on the fly, stepping, and in past data."""

import math
from dataclasses import replace

import numpy as np
import pytest

import sva_bluesky as sva
from sim_iocs.sample import Sample, Span, in_sequence, peaks, poisson, step
from sva_bluesky.bench.heaters import HeatedSample, Heater
from sva_bluesky.science.history.sampling import tempered
from sva_bluesky.science.history.trajectory import Exposure, Trajectory
from sva_bluesky.science.pending import Suggestion
from sva_bluesky.science.space.cost import CostModel
from sva_bluesky.science.space.search_space import Space

Q = np.linspace(1, 6, 240)
HEATER = Heater(dwell_s=60, budget_s=7200)
REVERSIBLE, HYSTERESIS, REACTION = (230, 0), (300, 12), (380, math.inf)


def powder(*changes, width=0.8, expansion=2e-5):
    """Each change is a temperature on heating, and by how much it comes later on cooling."""
    rng = np.random.default_rng(len(changes))
    centres, heights = (
        rng.uniform(1.3, 5.7, (len(changes) + 1, 6)),
        rng.uniform(0.3, 1, (len(changes) + 1, 6)),
    )
    places, gaps = np.reshape(changes, (-1, 2)).T

    def patterns(x):
        done = np.maximum.accumulate(step((x[:, 1:] - places) / width)[:, ::-1], axis=1)[:, ::-1]
        moved = centres / (1 + expansion * (x[:, :1, None] - 150))
        return 0.05 + peaks(Q, moved, heights * in_sequence(done)[..., None], 0.05).sum(1)

    return Sample("", (Span("T", 150.0, 445.0, "K"),), Q, patterns, patterns, poisson(2e4), gaps=tuple(gaps))


def measured(*changes, axis=None, ahead=1, heater=HEATER, **options):
    heated = HeatedSample(powder(*changes), heater, seed=0)
    campaign = heated.campaign(axis or {}, **options or {"budget_s": heater.budget_s})
    return heated.run(campaign, ahead), heated


def told(changes, route):
    """Past data, which say nothing of the heater."""
    heated, campaign = (
        HeatedSample(powder(*changes), Heater(settle_s=200), 0),
        sva.Campaign([sva.Axis("T", 150, 445)]),
    )
    campaign.ingest([heated.measure(Suggestion(T=at)) for at in route])
    return campaign


def check(campaign, expected, within):
    """`expected` has each transition's position, branch, and whether it reverses."""
    found = campaign.transitions()
    assert [(t.branch, t.reversible) for t in found] == [row[1:] for row in expected]
    for t, (position, *_) in zip(found, expected, strict=True):
        assert abs(t.position - position) <= t.uncertainty <= within


ALL = [(230, None, True), (288, "down", True), (300, "up", True), (380, "up", False)]


@pytest.mark.parametrize("ahead", [1, 2])
def test_on_the_fly_it_finds_the_lag_the_hysteresis_and_what_does_not_reverse(ahead):
    campaign, heated = measured(
        REVERSIBLE, HYSTERESIS, REACTION, axis={"fly": True}, ahead=ahead, budget_s=10800
    )
    check(campaign, ALL, within=1.5)
    found, [gap] = campaign.findings(), campaign.hysteresis()
    assert found.lag.low <= heated.lag_s <= found.lag.high < 2 * found.lag.low
    assert abs(gap.gap - 12) <= gap.uncertainty
    said = "\n".join(found.lines())
    assert all(
        words in said for words in ("did not reverse", "lags its readback", "hysteresis", "Without the agent")
    )
    assert campaign.spent_s <= 10800 and campaign.ending()[0] == "budget"


def test_stepping_with_no_option_the_answer_is_true():
    campaign, _ = measured(REVERSIBLE, REACTION, budget_s=14400)
    check(campaign, [ALL[0], ALL[3]], within=4)
    assert campaign.findings().lag is None


def test_an_axis_that_is_cheap_to_move_notices_memory_too():
    for change, expected in ((REACTION, ALL[3:]), ((300, 30), [(270, "down", True), ALL[2]])):
        heated = HeatedSample(powder(change), Heater(settle_s=200), 0)
        campaign = heated.run(sva.Campaign([sva.Axis("T", 150, 445)], num=40))
        check(campaign, expected, within=30)
    assert campaign.transitions()[1].uncertainty < 1


def test_a_product_whose_peaks_moved_as_it_cooled_is_no_new_phase():
    heated = HeatedSample(powder(REVERSIBLE, REACTION, expansion=1.5e-4), Heater(settle_s=200), 0)
    found = heated.run(sva.Campaign([sva.Axis("T", 150, 445)], num=40)).transitions()
    assert len(found) == 2
    assert all(abs(t.position - true) < t.uncertainty for t, true in zip(found, (230, 380), strict=True))


def test_a_heater_that_tells_no_speed_is_crossed_once():
    heated = HeatedSample(powder(REVERSIBLE, REACTION), Heater(settle_s=200), 0)
    campaign = heated.run(sva.Campaign([sva.Axis("T", 150, 445, units="K")], num=40))
    step, reaction = campaign.transitions()
    assert abs(step.position - 230) <= step.uncertainty < 1  # it was placed before the reaction took it away
    assert reaction.position == pytest.approx(380, abs=2)
    assert step.reversible and reaction.branch == "up" and not reaction.reversible


def test_beside_a_motor_a_heater_that_tells_no_speed_is_the_slow_axis(lab):
    axes = [sva.Axis("x", 0, 1, speed=0.1), sva.Axis("T", 0, 1, units="°C")]
    campaign = sva.Campaign(axes, num=60)
    lab.run(campaign, lambda x: np.hstack([share := step((x[:, :1] - x[:, 1:]) / 0.02), 1 - share]))
    assert len(campaign) == 60
    assert np.abs(np.diff(campaign.x[:, 1])).sum() < 2


def test_a_cycle_in_past_data_has_two_branches():
    up = np.linspace(150, 445, 100)
    campaign = told([REVERSIBLE, HYSTERESIS], [*up, *up[::-1] - 1])
    check(campaign, ALL[:3], within=1)
    assert 2 <= sum(campaign.findings().remembered) <= 8


def test_wide_hysteresis_in_past_data_is_still_paired():
    up = np.linspace(150, 445, 100)
    check(told([(380, 120)], [*up, *up[::-1]]), [(260, "down", True), (380, "up", True)], within=1.5)


def test_what_has_reacted_is_not_joined_to_what_had_not():
    """It is heated from the middle of the range, and then cooled to the bottom."""
    route = [*np.arange(300, 445, 3.0), *np.arange(444, 150, -3.0)]
    check(told([REACTION], route), ALL[3:], within=1)


def test_a_phase_that_appears_twice_is_no_memory(lab):
    def stripes(x):
        inside = (
            step((x[:, :1] - 0.3) / 0.004) - step((x[:, :1] - 0.4) / 0.004) + step((x[:, :1] - 0.8) / 0.004)
        )
        return np.hstack([inside, 1 - inside])

    campaign = lab.unit(num=60)
    lab.run(campaign, stripes)
    check(campaign, [(0.3, None, True), (0.4, None, True), (0.8, None, True)], within=0.004)
    assert not any(campaign.findings().remembered)


@pytest.mark.parametrize("fly", [False, True])
def test_one_way_slows_down_at_a_transition_and_never_turns(fly):
    heated = HeatedSample(powder(REACTION, width=4), HEATER, 0)
    campaign = heated.run(heated.campaign({"fly": fly, "one_way": "up"}, budget_s=7200))
    x = campaign.x[:, 0]
    steps, near = np.diff(x), np.abs(x[1:] - 380) < 8
    assert steps.min() > 0 and x[-1] > 440 and steps[near].mean() < np.median(steps[~near]) / 2
    check(campaign, [(380, None, None)], within=4)


def test_the_pass_starts_at_the_top_only_from_near_it():
    for start, first in ((150, 150), (300, 150), (420, 445)):
        campaign = sva.Campaign([sva.Axis("T", 150, 445, speed=0.1)], num=30, start={"T": start})
        assert campaign.suggest(1)[0]["T"] == first


def test_a_measurement_from_before_does_not_cut_the_pass_short():
    heated = HeatedSample(powder(REVERSIBLE), HEATER, 0)
    campaign = heated.campaign({}, num=30)
    campaign.ingest([heated.measure(Suggestion(T=300.0))])
    check(heated.run(campaign), ALL[:1], within=1)


def test_a_sample_in_which_nothing_happens_gets_no_transition():
    for fly in (False, True):
        found = measured(axis={"fly": fly})[0].findings()
        assert not found.transitions and not found.unplaced


def test_on_the_fly_it_stops_at_the_precision():
    campaign, _ = measured(REVERSIBLE, axis={"fly": True}, precision=0.5)
    assert (
        campaign.ending() == ("precision", "every transition is known within 0.5 K") and len(campaign) < 110
    )


@pytest.mark.parametrize("seed", range(4))
def test_no_sweep_passes_the_speed_the_bounds_or_the_budget(seed):
    rng = np.random.default_rng(seed)
    heater = replace(HEATER, speed=rng.uniform(0.1, 0.5), speed_down=rng.uniform(0.05, 0.5), dwell_s=90)
    ends = [{"budget_s": rng.uniform(500, 6000)}, {"num": int(rng.integers(5, 60))}][seed % 2]
    heated = HeatedSample(powder((rng.uniform(160, 440), rng.choice([0, 10, np.inf]))), heater, seed)
    campaign = heated.campaign({"fly": True}, **ends)
    while points := campaign.suggest(int(rng.integers(1, 4))):
        for point in points:
            first, last = point.sweep["T"]
            assert 150 <= min(first, last) <= max(first, last) <= 445
            assert -heater.speed_down <= (last - first) / 90 / (1 + 1e-9) <= heater.speed
        campaign.ingest([heated.measure(point) for point in points])
    assert campaign.spent_s <= ends.get("budget_s", np.inf) and len(campaign) == ends.get(
        "num", len(campaign)
    )
    assert "budget_s" in ends or campaign.x.max() > 430


def test_the_sample_follows_a_ramp_by_its_time_constant():
    cost, trajectory = CostModel(Space([sva.Axis("T", 0, 1, speed=0.001)], None, None), 10), Trajectory(True)
    for first in np.arange(40) / 100:
        trajectory.add(Exposure(first, first + 0.01, True, None), cost)
    seconds = np.arange(5, 400, 10)
    assert trajectory.sample(25) == pytest.approx(0.001 * (seconds - 25 * -np.expm1(-seconds / 25)), abs=3e-4)


def test_the_sampler_finds_a_narrow_ridge():
    def ridge(cube):
        return -0.5 * (((cube[:, 0] - 0.3) / 0.05) ** 2 + ((cube[:, 1] - cube[:, 0]) / 0.001) ** 2)

    rng = np.random.default_rng(0)
    draws = tempered(rng.random((400, 2)), lambda cube: np.zeros(400), ridge, rng)
    assert draws[:, 0].mean() == pytest.approx(0.3, abs=0.015)
    assert [draws[:, 0].std(), np.diff(draws).std()] == pytest.approx([0.05, 0.001], rel=0.25)


def test_with_both_ways_mapped_a_reaction_has_no_twin():
    heated = HeatedSample(powder(HYSTERESIS, REACTION), Heater(settle_s=200), 0)
    campaign = sva.Campaign([sva.Axis("T", 150, 445, approach="both")])
    for branch, route in (("up", np.arange(150, 445, 4.0)), ("down", np.arange(444, 150, -4.0))):
        campaign.ingest([{**heated.measure(Suggestion(T=at)), "_branch": branch} for at in route])
    check(campaign, [(300, "up", None), ALL[3]], within=2.5)
    assert not campaign.hysteresis()


def test_a_slow_crossing_shows_the_thin_phase_that_the_pass_had_blurred():
    heated = HeatedSample(powder((300, 0), (303, 0), width=0.15), HEATER, 0)
    campaign = heated.run(heated.campaign({"fly": True}, budget_s=6000))
    check(campaign, [(300, None, True), (303, None, True)], within=0.3)


def test_it_watches_the_sample_on_the_way_to_the_top():
    heated = HeatedSample(powder(REACTION), HEATER, 0)
    heated.measure(Suggestion(T=355.0))
    check(heated.run(heated.campaign({"fly": True}, budget_s=5400, start={"T": 355})), ALL[3:], within=4)


MODES = {"quick": 5, "slow": 60}


@pytest.mark.parametrize(("speed", "budget_s", "within"), [(0.1, 9000, 5), (None, 1000, 25)])
@pytest.mark.parametrize(
    ("change", "expected"), [(REACTION, ALL[3:]), (HYSTERESIS, ALL[1:3])], ids=["reaction", "hysteresis"]
)
def test_two_modes_allow_for_memory(change, expected, speed, budget_s, within):
    heated = HeatedSample(powder(change), Heater(settle_s=200), 0)
    campaign = sva.Campaign([sva.Axis("T", 150, 445, speed=speed)], modes=MODES, budget_s=budget_s)
    check(heated.run(campaign), expected, within)
    assert len(campaign.hysteresis()) == len(expected) - 1 and set(campaign.modes) == set(MODES)


def test_one_mode_tells_the_other_that_the_sample_has_reacted():
    """The slow mode only ever goes up, but half-way the quick one takes the sample to the top and back."""
    heated, up = HeatedSample(powder(REACTION), Heater(settle_s=200), 0), np.arange(150, 445, 6.0)
    campaign = sva.Campaign([sva.Axis("T", 150, 445)], modes=MODES)
    for mode, route in (("slow", up[:20]), ("quick", [*up, *up[::-1] - 1][:-20]), ("slow", up[20:])):
        campaign.ingest([{**heated.measure(Suggestion(T=at)), "_mode": mode} for at in route])
    check(campaign, ALL[3:], within=4)
    assert all(campaign.findings().remembered[-30:-12])


def test_a_one_way_sweep_never_starts_a_hair_behind_the_axis():
    campaign = sva.Campaign(
        [sva.Axis("T", 400, 410, speed=0.1, one_way="up", fly=True)], dwell_s=3, num=10, strategy="grid"
    )
    [point] = campaign.suggest(1)
    campaign.ingest([{**point, "pattern": Q}])
    campaign.reconcile(3, {"T": (here := point.sweep["T"][1] + 1e-6)})
    assert not campaign.axes[0].reverses(here, campaign.suggest(1)[0].sweep["T"][0])
