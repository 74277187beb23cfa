"""An axis whose readback is a thermocouple on the sample."""

import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from heater import Heater
from ophyd import Component, Signal
from ophyd.signal import AttributeSignal

import sva_bluesky as sva
from sva_bluesky.beamline.plans.faults import Fault

pytestmark = pytest.mark.usefixtures("no_picture")


def colder(furnace):
    return furnace - 5 - 0.1 * (furnace - 300)


def hotter(furnace):
    return furnace + 15 + 0.05 * (furnace - 300)


def plan_for(rig, furnace, low=300, high=900, **options):
    detectors = [furnace.detector, furnace.probe]
    return rig.plan(furnace, low, high, detectors=detectors, readback="sample_T", dashboard=False, **options)


def run(rig, *args, **options):
    rig.RE(plan := plan_for(rig, *args, **options))
    return plan.campaign


def test_the_sample_is_brought_to_each_point_as_far_as_the_range_lets_the_furnace_go(rig):
    furnace = Heater(colder, speedup=3000)
    campaign = run(rig, furnace, num=5, strategy="grid", tolerance={"sample_T": 8})
    np.testing.assert_allclose(campaign.x[:, 0], [300, 450, 600, 750, 835], atol=2.2)
    assert min(furnace.targets) >= 300 and max(furnace.targets) == 900
    assert campaign.axes[0].name == "sample_T" and rig.said[0].startswith("sample_T gets no higher than 83")
    assert sva.load(rig.folder).ranges["sample_T"] == pytest.approx((300, 835), abs=1)
    np.testing.assert_array_equal(sva.analyse(rig.folder).campaign.x, campaign.x)


def test_a_transition_is_placed_at_the_samples_temperature(rig):
    [found] = run(rig, Heater(colder, speedup=3000), 560, 720, num=20, strategy="no-gp").transitions()
    assert found.position == pytest.approx(604, abs=1)


def test_one_way_neither_the_furnace_goes_back_nor_a_hotter_sample_far_beyond_the_range(rig, pause_at):
    furnace, options = Heater(hotter, speedup=3000), {"one_way": "up", "strategy": "grid"}
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(plan_for(rig, furnace, num=7, **options), "save", 3))
    rig.RE.abort()
    x = run(rig, furnace, num=7, **options).x[:, 0]
    assert (np.diff(furnace.targets) >= 0).all() and (np.diff(x) > 0).all()
    assert x[-1] == pytest.approx(900, abs=3) and furnace.hottest < 903


@pytest.mark.parametrize(
    "options", [{"num": 7}, {"num": 60, "fly": True, "dwell_s": 10}], ids=["steps", "flying"]
)
def test_a_thermocouple_that_freezes_does_not_drive_the_furnace_on(rig, options):
    furnace = Heater(colder, speedup=1000, exposure_s=10)

    def freeze(campaign, _):
        furnace.frozen = furnace.frozen or (len(campaign) == 2 and furnace.sample)

    with pytest.raises(Fault, match="waiting for sample_T to follow furnace failed: it stays at"):
        run(rig, furnace, strategy="grid", progress=freeze, max_failures=2, **options)
    assert max(furnace.targets) < furnace.frozen + 220


def test_a_range_that_the_sample_cannot_reach_is_named(rig):
    furnace = Heater(colder, speedup=3000)
    with pytest.raises(Fault, match=r"with furnace at 620, so it cannot be brought within 600 to 620"):
        run(rig, furnace, 600, 620, num=3, max_failures=1)
    assert max(furnace.targets) == 620


def test_on_the_fly_frames_are_filed_at_the_samples_temperature_and_the_ramp_turns_back(rig):
    furnace = Heater(colder, speedup=300, exposure_s=10)
    furnace.setpoint.put(570)
    campaign = run(rig, furnace, 540, 700, fly=True, dwell_s=10, num=45, strategy="no-gp")
    [found] = campaign.transitions()
    assert found.position == pytest.approx(604, abs=1.5) and np.sum(np.abs(campaign.x - 604) < 4) > 3
    assert min(furnace.targets) >= 540 and max(furnace.targets) <= 700 and campaign.x.max() < colder(701)
    assert furnace.ramp_rate.get() == 1


def test_the_sensor_may_be_a_second_reading_of_the_furnace(rig):
    class Controller(Heater):
        channel_b = Component(AttributeSignal, attr="sample")

    furnace = Controller(hotter, speedup=3000)
    options = {"readback": "furnace_channel_b", "candidates": [[500.0]], "detectors": [furnace.detector]}
    assert rig.run(furnace, 300, 900, **options).campaign.x[0, 0] == pytest.approx(500, abs=3)
    assert furnace.readback.get() < 480


def test_a_mistake_is_named_before_anything_moves(rig):
    furnace, celsius = Heater(colder), Signal(name="celsius", value=20.0)
    celsius.describe = lambda: {"celsius": {"source": "", "dtype": "number", "shape": [], "units": "degC"}}
    for options, message in [
        ({"readback": "sample"}, "'sample', is not among its readings or the detectors': .*sample_T"),
        ({"readback": "pattern_1d"}, "both must be plain numbers"),
        ({"readback": celsius}, "celsius is in degC, but furnace is in K"),
        ({"readback": 3}, "give a data key or a signal"),
        ({"tolerance": {"sample": 1}}, "tolerance names 'sample'"),
    ]:
        with pytest.raises(sva.UserError, match=message):
            rig.run(furnace, 300, 900, detectors=[furnace.detector, furnace.probe], num=3, **options)
    assert not furnace.targets
