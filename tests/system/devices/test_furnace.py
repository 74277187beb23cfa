"""A Eurotherm's PVs over Channel Access, from the simulator and from EPICS base's own IOC."""

import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest
from ophyd import Component, Device, EpicsSignal, EpicsSignalRO
from ophyd.pv_positioner import PVPositionerIsClose
from soft_ioc import soft_ioc

import sva_bluesky as sva
from sva_bluesky.beamline import connection
from sva_bluesky.beamline.simulated import Furnace

pytestmark = pytest.mark.usefixtures("no_picture")
SPEEDUP = 100


@pytest.fixture(params=["caproto", pytest.param("softIoc", marks=pytest.mark.tools)])
def prefix(request, simulate):
    if request.param == "caproto":
        yield simulate("ceramic", speedup=SPEEDUP)[1].furnace.prefix
    else:
        with soft_ioc(SPEEDUP) as prefix:
            yield f"{prefix}Furnace:"


def written(signal):
    values = []
    signal.subscribe(lambda value, **_: values.append(value))
    return values


def test_it_steps_and_then_flies_within_its_speed(rig, prefix, wait_until):
    furnace = Furnace(prefix, name="furnace")
    options = {"strategy": "grid", "speedup": SPEEDUP, "tolerance": 3}
    x = rig.run(furnace, 300, 320, num=3, **options).campaign.x[:, 0]
    np.testing.assert_allclose(sorted(x), [300, 310, 320], atol=1.1)
    rates, setpoints, rig.detector.exposure_time = written(furnace.ramp_rate), written(furnace.setpoint), 0.4
    options |= {"fly": True, "speed": 0.25, "dwell_s": 40, "folder": rig.folder.with_name("flown")}
    x = rig.run(furnace, 320, 350, num=4, **options).campaign.x[:, 0]
    np.testing.assert_allclose(x, np.arange(323.75, 350, 7.5), atol=5)
    wait_until(lambda: rates[-1] == 30)
    flown = [rate for rate, _ in groupby(rates)][1:-1]
    assert flown and max(flown) <= 15 and max(setpoints) == pytest.approx(350)


def test_a_setpoint_and_a_readback_make_an_axis_that_waits(rig, prefix):
    setpoint, readback = EpicsSignal(f"{prefix}SP", name="sp"), EpicsSignalRO(f"{prefix}PV:RBV", name="T")
    with pytest.raises(sva.UserError, match="only a setpoint"):
        rig.run(setpoint, 300, 340, num=3)
    plan = rig.run(setpoint, 300, 340, num=3, strategy="grid", readback=readback, speedup=SPEEDUP)
    np.testing.assert_allclose(sorted(plan.campaign.x[:, 0]), [300, 320, 340], atol=0.5)
    assert plan.campaign.axes[0].name == "T" and plan.campaign.axes[0].units == "K"


class Unserved(PVPositionerIsClose):
    setpoint, readback = Component(EpicsSignal, "SP"), Component(EpicsSignalRO, "PV:RBV", kind="hinted")
    option_card = Component(EpicsSignalRO, "Absent", kind="omitted")
    atol = 1.0


class Plain(Device):
    """As many profiles write a controller. It has no `limits`."""

    setpoint, readback = Component(EpicsSignal, "SP"), Component(EpicsSignalRO, "PV:RBV")

    def set(self, target):
        return self.setpoint.set(target)


@pytest.mark.tools
def test_only_what_is_used_must_be_served_and_drive_limits_count(rig, monkeypatch):
    with soft_ioc(1000) as prefix:
        with pytest.raises(sva.UserError, match="beyond the device's limits, 290 to 1300"):
            rig.run(Plain(f"{prefix}Furnace:", name="plain"), 300, 1400, num=2)
        furnace = Unserved(f"{prefix}Furnace:", name="furnace")
        assert len(rig.run(furnace, 300, 400, num=2).campaign) == 2
        assert connection.is_connected(furnace) and not furnace.connected
        furnace.option_card.kind = "normal"
        monkeypatch.setattr(connection, "CONNECT_S", 0.2)
        with pytest.raises(ConnectionError, match=r"furnace is not connected: .*Absent"):
            rig.run(furnace, 300, 400, num=3)


KILLED = """
import sys
from bluesky import RunEngine
from ophyd_async.core import init_devices
from ophyd_async.epics.core import epics_signal_rw
from ophyd.sim import SynSignal
import sva_bluesky as sva

RE = RunEngine(call_returns_result=True)
with init_devices():
    setpoint, rate = (epics_signal_rw(float, sys.argv[1] + suffix) for suffix in ("SP", "RR"))
detector = SynSignal(lambda: [1.0, 5.0, 2.0], name="det", exposure_time=0.3)
options = {"folder": sys.argv[2], "dashboard": False, "strategy": "grid", "dwell_s": 30, "speedup": 100}
try:
    RE(sva.explore([detector], setpoint, 300, 1400, num=3, **options))
except sva.UserError as error:
    print(error, flush=True)
RE(sva.explore([detector], setpoint, 300, 400, fly=True, rate=rate, speed=0.25, num=100, **options))
"""


@pytest.mark.tools
def test_ophyd_async_signals_have_drive_limits_and_a_rate_that_is_put_back_after_a_kill(tmp_path, wait_until):
    with soft_ioc(SPEEDUP) as prefix:
        rate = EpicsSignal(f"{prefix}Furnace:RR", name="rate")
        command = [sys.executable, "-c", KILLED, f"{prefix}Furnace:", tmp_path / "campaign"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as agent:
            try:
                assert "beyond the device's limits, 290 to 1300" in agent.stdout.readline()
                wait_until(lambda: rate.get() < 15)
            finally:
                agent.kill()
        wait_until(lambda: rate.get() == 30)
