"""`explore` on the fly, held against what the simulated IOCs say that they were told and did."""

import asyncio
import json
import subprocess
import sys
import threading
import time
from contextlib import nullcontext

import numpy as np
import pytest
from bluesky.run_engine import call_in_bluesky_event_loop
from bluesky.utils import RunEngineInterrupted
from ophyd import Signal
from ophyd_async.core import AsyncStatus, StandardReadable, derived_signal_r, soft_signal_rw
from ophyd_async.sim import SimMotor

import sva_bluesky as sva
from sva_bluesky.agent.adjudication.commands import SetMode
from sva_bluesky.beamline.plans.faults import Fault

pytestmark = pytest.mark.usefixtures("no_picture")


def targets(night):
    return np.array([move["target"] for move in night.logged("move")])


def rates(night):
    return np.array([move["rate"] for move in night.logged("move")])


def test_frames_are_filed_where_the_sample_was_and_the_rate_is_put_back(night, rig):
    this = night(speedup=100, lag_s=2.5)  # as far behind the gas as the readback is
    cryostream, beamline = this.beamline.cryostream, this.beamline
    cryostream.rate.set(300).wait()
    options = {"shutter": beamline.shutter, "dark_every_s": 150, "one_way": "up", "speed": 0.05}
    plan = this.run(cryostream, 150, 162, fly=True, num=10, **options)
    lit = [exposure["temperature"] for exposure in this.logged("exposure") if exposure["beam"] > 0.5]
    assert 2 <= len(this.logged("exposure")) - len(lit) <= 5  # darks
    np.testing.assert_allclose(plan.campaign.x[:, 0], lit, atol=0.25)
    assert len(lit) == 10 and targets(this)[-1] == pytest.approx(162) and (np.diff(targets(this)) > 0).all()
    assert rates(this).max() <= 0.05 and cryostream.rate.get() == 300 and beamline.shutter.get() == "Closed"

    frames = this.ask("measurements")
    first, last = np.transpose([m.sweep["temperature"] for m in frames])
    assert (first < lit).all() and (last > lit).all()
    np.testing.assert_allclose(np.diff([m.time_s for m in frames]), 30, atol=1)
    np.testing.assert_array_equal(sva.load(rig.folder).x, plan.campaign.x)
    table = np.genfromtxt(rig.folder / "measurements.csv", delimiter=",", names=True)
    np.testing.assert_array_equal([table["temperature_first"], table["temperature_last"]], [first, last])
    events = [event["data"] for event in rig.emitted("event") if "sva_id" in event["data"]]
    assert [data["sva_mean_temperature"] for data in events] == plan.campaign.x[:, 0].tolist()


@pytest.mark.parametrize("end", ["abort", "halt"])
def test_a_pause_holds_the_ramp_and_a_later_session_carries_on(night, rig, pause_at, wait_until, end):
    this = night("hydrate", speedup=100)
    cryostream = this.beamline.cryostream
    arguments, options = (cryostream, 150, 158), {"fly": True, "num": 8, "one_way": "up"}
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(pause_at(this.plan(*arguments, **options), "trigger", 2), "trigger", 6))
    for go_on in (rig.RE.resume, getattr(rig.RE, end)):
        wait_until(this.is_safe)
        assert cryostream.rate.get() == 360 and this.logged("command")[-1]["code"] == 13
        with pytest.raises(RunEngineInterrupted) if go_on == rig.RE.resume else nullcontext():
            go_on()
    wait_until(lambda: this.ask("get", name="halted"))
    x = this.run(*arguments, **options).campaign.x[:, 0]
    assert len(x) == 8 and x[-1] > 156.5 and (np.diff(x) > -0.1).all()
    assert (np.diff(targets(this)) >= 0).all() and cryostream.rate.get() == 360


def test_the_ramp_stands_still_without_beam(night):
    this = night("hydrate", speedup=200)
    detectors, dump = [this.beamline.detector, this.beamline.monitor], this.at(3, "beam_dump", 200)
    options = {"detectors": detectors, "monitor": "i0", "progress": dump, "one_way": "up"}
    plan = this.run(this.beamline.cryostream, 150, 166, fly=True, num=8, **options)
    dark = [exposure["temperature"] for exposure in this.logged("exposure") if not exposure["beam"]]
    assert len(dark) >= 3 and np.ptp(dark[1:]) < 0.5 and max(dark) < 159
    assert len(plan.campaign) == 8 and plan.campaign.x.max() > 163


def test_a_folder_that_flew_is_analysed_again_and_stepped_on(night, rig):
    this = night("hydrate", speedup=300)
    flown = this.run(this.beamline.cryostream, 150, 158, fly=True, num=4).campaign.x
    np.testing.assert_array_equal(sva.analyse(rig.folder).campaign.x, flown)
    assert len(this.run(this.beamline.cryostream, 150, 158, num=6).campaign) == 6
    assert [bool(m.sweep) for m in this.ask("measurements")] == [True] * 4 + [False] * 2


def test_a_controller_that_shuts_down_halts_the_campaign(night):
    this = night("hydrate", speedup=200)
    options = {"progress": this.at(2, "shutdown"), "max_failures": 2}
    with pytest.raises(Fault, match="Shutdown Fail"):
        this.run(this.beamline.cryostream, 150, 166, fly=True, num=8, **options)
    assert this.beamline.cryostream.rate.get() == 360


@pytest.mark.parametrize("rate", [None, False], ids=["its rate in K/min", "steps of the setpoint"])
def test_a_furnace(night, rate):
    this = night("ceramic", speedup=100)
    furnace = this.beamline.furnace
    plan = this.run(furnace, 320, 350, fly=True, num=5, speed=0.25, rate=rate)
    assert furnace.ramp_rate.get() == 30 and (
        rates(this).max() <= 0.25 if rate is None else rates(this).min() == 0.5
    )
    np.testing.assert_allclose(plan.campaign.x[:, 0], np.arange(323, 350, 6), atol=3.5)
    assert targets(this).max() == 350 and plan.campaign.spent_s > 50 / 0.25
    behind = plan.campaign.x[:, 0] - [exposure["temperature"] for exposure in this.logged("exposure")]
    assert (behind > 4).all()


def test_a_ramp_does_not_run_away_from_a_furnace_that_cannot_follow(night, wait_until):
    this = night("ceramic", speedup=300)
    furnace = this.beamline.furnace
    furnace.move(500)
    wait_until(lambda: furnace.position > 499)  # ophyd may take a stale reading for the end of the move
    options = {"one_way": "down", "tolerance": 3}  # it cools by 0.25 K/s at most
    this.run(furnace, 400, 499, fly=True, num=4, speed=1, **options)
    behind = [
        m.sweep["temperature"][0] - d.proposal.sweep["temperature"][0]
        for m, d in zip(this.ask("measurements"), this.ask("decisions", last=4), strict=True)
    ]
    assert 10 < max(behind) < 30 and min(behind[2:]) < 5


def test_the_way_to_the_first_sweep_may_take_most_of_the_budget(night):
    this = night("hydrate", speedup=300)
    plan = this.run(this.beamline.cryostream, 220, 230, fly=True, budget_s=1000)
    assert len(plan.campaign) >= 3 and 700 < plan.campaign.spent_s <= 1000


def test_a_motor_flies_at_its_velocity_within_the_budget(night):
    this = night("four-phase", speedup=200)
    stage = this.beamline.stage_x
    plan = this.run(stage, 10, 40, fly=True, num=100, budget_s=300)
    assert (
        stage.velocity.get(use_monitor=False) == 2 and rates(this)[0] == 2 and rates(this)[1:-1].max() < 0.3
    )
    true = [exposure["x"] for exposure in this.logged("exposure")][: len(plan.campaign)]
    np.testing.assert_allclose(plan.campaign.x[:, 0], true, atol=1)
    assert len(true) >= 4 and plan.campaign.spent_s <= 300


KILLED = """
import sys
from bluesky import RunEngine
import sva_bluesky as sva
from sva_bluesky.beamline.simulated import connect
beamline = connect(int(sys.argv[1]))
options = {"folder": sys.argv[2], "dashboard": False, "strategy": "grid"}
RunEngine()(sva.explore([beamline.detector], beamline.furnace, 300, 400, fly=True, num=100, **options))
"""


def test_after_a_kill_the_ramp_ends_within_one_sweep_and_the_rate_is_back(night, wait_until):
    this = night("ceramic", speedup=50)
    furnace = this.beamline.furnace
    with subprocess.Popen(
        [sys.executable, "-c", KILLED, furnace.prefix[3:].split(":")[0], this.folder]
    ) as agent:
        wait_until(lambda: len(this.logged("exposure")) >= 2)
        agent.kill()
    assert rates(this).max() < 0.1
    wait_until(lambda: furnace.ramp_rate.get() == 30)
    approved = [decision.proposal.sweep["temperature"][1] for decision in this.ask("decisions")]
    assert furnace.setpoint.get() <= max(approved) < 305


class TestShortExposures:
    """The agent chooses the next sweep while the detector exposes."""

    @pytest.fixture
    def motor(self, rig):
        motor = SimMotor("m", instant=False)

        async def connect():
            await motor.connect()
            await asyncio.gather(motor.velocity.set(20), motor.acceleration_time.set(0.01))

        call_in_bluesky_event_loop(connect())
        rig.detector.exposure_time = 0.15
        return motor

    @staticmethod
    def run(rig, motor, **options):
        return rig.plan(motor, 0, 10, fly=True, strategy="grid", dwell_s=0.15, num=10, **options)

    def test_an_ophyd_async_motor(self, rig, motor):
        shutter, states = Signal(name="shutter", value=0), []
        shutter.subscribe(lambda value, **_: states.append(value), run=False)
        rig.spoil[1] = lambda y: 0 * y + 0.5  # the dark
        rig.RE(plan := self.run(rig, motor, shutter=(shutter, 1, 0)))
        np.testing.assert_allclose(plan.campaign.x[:, 0], np.arange(0.5, 10), atol=0.5)
        assert call_in_bluesky_event_loop(motor.velocity.get_value()) == 20 and states[-1] == 0
        asked = [time for (time,) in rig.query("SELECT time FROM suggestions")]
        taken = [time for (time,) in rig.query("SELECT time FROM measurements")]
        assert (np.array(asked[1:]) < taken[:-1]).any()

    def test_a_sweep_that_was_chosen_before_a_pause_does_not_run(self, rig, motor):
        def pause(y):
            time.sleep(0.3)
            plan.steer(SetMode(mode="paused"))
            return y

        def report(text):
            if text.startswith("Paused"):
                seen.append(rig.exposures)
                threading.Thread(target=plan.steer, args=[SetMode(mode="auto")]).start()

        seen, rig.spoil = [], {3: pause}
        rig.RE(plan := self.run(rig, motor, report=report))
        assert seen == [3] and len(plan.campaign) == 10
        sweeps = [
            json.loads(s)["m"] for (s,) in rig.query("SELECT sweep FROM suggestions WHERE outcome='measured'")
        ]
        np.testing.assert_allclose([s[0] for s in sweeps[1:]], [s[1] for s in sweeps[:-1]])


class Linkam(StandardReadable):
    """Its `set` ends only after a settling, and its rate signal does not tell its units."""

    def __init__(self):
        self.setpoint, self.ramp_rate = soft_signal_rw(float, 20), soft_signal_rw(float, 600)
        with self.add_children_as_readables():
            self.readback = derived_signal_r(self._follow, target=self.setpoint)
        self.rates = []
        super().__init__("stage")

    def _follow(self, target: float) -> float:
        return target

    @AsyncStatus.wrap
    async def set(self, target):
        self.rates.append(await self.ramp_rate.get_value())
        await self.setpoint.set(target)
        await asyncio.sleep(0.5)


@pytest.mark.parametrize("units", [None, "°C/min"])
def test_an_ophyd_async_controller_has_its_rate_set_only_in_known_units(rig, units):
    stage, rig.detector.exposure_time = Linkam(), 0.2
    call_in_bluesky_event_loop(stage.connect())
    options = {"fly": True, "strategy": "grid", "dwell_s": 0.2, "speed": 5, "rate_units": units}
    rig.run(stage, 20, 22, num=4, **options)
    assert max(stage.rates) <= 300 if units else set(stage.rates) == {600}
    found = [call_in_bluesky_event_loop(signal.get_value()) for signal in (stage.setpoint, stage.ramp_rate)]
    assert found == [pytest.approx(22, abs=0.2), 600]


class TestTime:
    @pytest.fixture(autouse=True)
    def reaction(self, rig):
        rig.detector.exposure_time = 0.1

    def test_on_the_fly_it_exposes_until_the_time_is_up(self, rig):
        x = rig.run("elapsed", 0.5, 3, fly=True, dwell_s=0.1).campaign.x[:, 0]
        assert len(x) >= 4 and (np.diff(x) > 0.09).all() and x[0] > 0.5 and 2.5 < x[-1] < 4.5

    def test_it_goes_on_between_sessions(self, rig):
        began = time.time()
        rig.run("elapsed", 0, 600, fly=True, dwell_s=0.1, budget_s=1.5)
        time.sleep(1)
        x = rig.run("elapsed", 0, 600, fly=True, dwell_s=0.1, budget_s=3).campaign.x[:, 0]
        assert np.diff(x).max() > 1 and x[-1] < time.time() - began

    def test_stepping_waits_for_each_time(self, rig):
        x = rig.run("elapsed", 0, 100, strategy="grid", num=5, speedup=50, budget_s=140).campaign.x[:, 0]
        assert 4 <= len(x) <= 5 and np.diff(x).min() > 10 and x[-1] >= 100


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"speed": 0.2}, r"can ramp at 0\.000277778 to 0\.1 units a second"),
        ({"rate": "throttle"}, "no signal throttle"),
        ({"rate": "temperature"}, "can be read and set"),
        ({"rate_units": "K"}, "give rate_units such as"),
        ({"approach": "up"}, "no choices, integer or approach"),
        ({"fly": False, "rate": "rate"}, "no effect without fly"),
    ],
)
def test_a_mistake_is_named_before_anything_moves(rig, beamline, options, message):
    with pytest.raises(sva.UserError, match=message):
        rig.run(
            beamline.cryostream, 150, 200, detectors=[beamline.spectrometer], num=3, **{"fly": True} | options
        )
    assert not rig.folder.exists()


def test_what_the_devices_do_not_tell_must_be_given(rig):
    for options, message in [({}, "fly needs speed"), ({"speed": 1}, "fly needs dwell_s")]:
        with pytest.raises(sva.UserError, match=message):
            rig.run(fly=True, num=3, **options)
    with pytest.raises(sva.UserError, match="must be the only axis"):
        rig.run("elapsed", 0, 10, rig.x, 0, 1, num=3)
    assert not rig.x.targets
