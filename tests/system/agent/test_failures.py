"""Bad frames and bad moves."""

import numpy as np
import pytest
from ophyd.sim import SynSignal

from sva_bluesky.beamline.plans.faults import Fault

pytestmark = pytest.mark.usefixtures("no_picture")


def test_a_monitor_tells_a_faint_sample_from_a_lost_beam(rig):
    monitor = SynSignal(lambda: 0.0 if rig.exposures == 1 else 1000.0, name="i0")
    rig.spoil = {4: lambda y: y * 0.01}
    plan = rig.run(detectors=[rig.detector, monitor], monitor="i0", num=4)
    assert rig.query("SELECT seq_num FROM measurements WHERE refusal LIKE 'no beam%'") == [(1,)]
    assert plan.campaign.y[2].max() < 1


def test_hardware_that_keeps_failing_fails_the_run_and_keeps_the_data(rig):
    rig.x.behave = lambda target: 1 / 0 if len(rig.x.targets) > 2 else target
    with pytest.raises(Fault, match=r"3 tries in a row failed.*moving x to"):
        rig.run(num=9, max_failures=3)
    assert rig.emitted("stop")[0]["exit_status"] == "fail"
    assert len(np.load(rig.folder / "series.npz")["x"]) == 2


def test_a_move_is_cut_short_rather_than_overrun_the_budget(rig):
    rig.x.behave = lambda target: None
    plan = rig.run(budget_s=2, dwell_s=0.5)
    assert (plan.ending, rig.exposures) == ("the time budget is spent", 0)


def test_the_adjudicator_stands_between_a_bad_strategy_and_the_motor(rig, monkeypatch):
    from sva_bluesky.campaign import Campaign, Suggestion

    wishes = iter([3.0, 50.0, *[3.0] * 100])
    monkeypatch.setattr(Campaign, "suggest", lambda *_: [Suggestion(x=next(wishes), _id=0)])
    plan = rig.run(num=5)
    assert rig.x.targets == [3] and "no new position" in plan.ending
    verdicts = rig.query("SELECT accepted, verdict FROM suggestions")
    assert verdicts[1:3] == [(0, "x: 50 is outside 0 to 10"), (0, "this position has been measured")]


def test_options_that_do_not_fit_the_first_pattern_fail_the_run_at_once(rig):
    with pytest.raises(ValueError, match="holds no data"):
        rig.run(num=5, abscissa_range=(100, 200))
    assert rig.exposures == 1 and len(rig.run(num=2, abscissa_range=(5, 30)).campaign) == 2


def faint_beyond(rig, edge):
    bright = rig.spectrum
    rig.spectrum = lambda x: bright(x) / (30 if x > edge else 1)


def test_a_faint_part_of_the_sample_is_measured_once_the_beam_is_checked(rig):
    faint_beyond(rig, 6)
    plan = rig.run(num=20)
    assert (len(plan.campaign), rig.exposures) == (20, 23) and "failed" not in rig.said[-1]
    assert [t.position for t in plan.campaign.transitions()] == [pytest.approx(6, abs=0.2)]
    [(reason, outcome)] = rig.query("SELECT reason, outcome FROM suggestions WHERE id < 0")
    assert "check of the beam" in reason and outcome == "measured"
    assert len(set(plan.campaign.x[:, 0])) == 20
    # The next session knows how faint the sample is, and still knows a lost beam.
    rig.spoil = dict.fromkeys(range(34, 100), lambda y: y * 0.001)
    plan = rig.run(num=40, beam_timeout_s=0)
    assert len(plan.campaign) == 30 and "no beam" in plan.ending


def test_a_beam_that_is_back_for_the_check_excuses_no_dark_frame(rig):
    rig.spoil = dict.fromkeys((3, 4, 8), lambda y: y * 0.01)
    plan = rig.run(num=6)
    assert rig.exposures == 10 and plan.campaign.y.max(1).min() > 50


def test_a_regulated_axis_stops_short_of_a_point_that_it_must_not_overshoot(rig):
    rig.x.tolerance = 0.05
    rig.run(candidates=[0, 5, 10], approach="up", backoff=1)
    assert rig.x.targets == pytest.approx([0, 4.9, 5, 9.9, 10])


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"num": 5}, "Too few points to look for transitions"),
        ({"num": 12}, "No transition found.\nBeam"),
        ({"candidates": np.linspace(0, 2, 12)}, "where it measured.\nNothing was measured from 2 to 5."),
    ],
)
def test_the_summary_says_when_a_transition_could_not_have_been_found(rig, options, said):
    rig.run(rig.x, 0, 5, **options)
    assert said in rig.said[-1]


def test_an_offset_readback_costs_a_one_way_axis_no_candidate(rig):
    rig.x.behave = lambda target: target + 0.001
    rig.x.readback.put(0.001)
    options = {"candidates": [(x, y) for x in (0, 5, 10) for y in (0, 5, 10)], "one_way": {rig.x: "up"}}
    rig.spoil = {8: lambda y: y * np.nan}  # it ends the first session within the last column
    assert len(rig.run(rig.x, 0, 10, rig.y, 0, 10, max_failures=1, **options).campaign) == 7
    assert len(rig.run(rig.x, 0, 10, rig.y, 0, 10, **options).campaign) == 9
    assert rig.x.targets == sorted(rig.x.targets)
