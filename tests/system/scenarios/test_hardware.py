"""Scenarios 21 to 26 in the RunEngine's process, and a queueserver that is ended during an exposure."""

import threading
from contextlib import nullcontext
from functools import partial

import numpy as np
import psutil
import pytest
from bluesky.utils import RunEngineInterrupted

from sim_iocs import launch
from sva_bluesky.beamline.plans.faults import Fault
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.demo.stack import local_stack
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.serve import serve

pytestmark = pytest.mark.usefixtures("no_picture")


def exposed_at(night):
    return [entry[night.beamline.axes[0].name] for entry in night.logged("exposure")]


@pytest.mark.parametrize(
    ("sample", "device"), [("batio3", "cryostream"), ("four-phase", "x"), ("batio3", "camera")]
)
def test_21_work_resumes_when_an_ioc_returns(night, wait_until, monkeypatch, sample, device):
    monkeypatch.setattr("sva_bluesky.beamline.plans.actions.CHECK_S", 0.05)
    night = night(sample, speedup=50)
    beamline, [axis] = night.beamline, night.beamline.axes
    ends = [axis.low, axis.low + {"cryostream": 5, "x": 100, "camera": 1}[device]]
    busy = beamline.camera.cam.acquire.get if device == "camera" else lambda: beamline.motors[0].moving
    slow = {"x": (beamline.stage_x.velocity, 1), "camera": (beamline.camera.cam.acquire_time, 90)}
    if device in slow:
        slow[device][0].put(slow[device][1])
    accident = threading.Thread(target=lambda: (wait_until(busy), night.cause("restart", 2)))
    progress = lambda campaign, _: len(campaign) == 1 and not accident.ident and accident.start()  # noqa: E731
    plan = night.run(beamline.motors[0], *ends, num=2, progress=progress)
    np.testing.assert_allclose(plan.campaign.x[:, 0], ends, atol=0.6)
    assert device in night.ask("failures")[0] and len(night.ask("measurements", every=True)) == 2


def test_22_a_stage_that_stops_half_way_is_not_exposed(night):
    night = night("four-phase")
    plan = night.run(night.beamline.stage_x, 0, 100, num=3, progress=night.at(1, "stopped_motor"))
    assert night.ask("failures")[0].startswith("x did not arrive: it was sent to 50 and reads 25")
    assert exposed_at(night) == plan.campaign.x[:, 0].tolist() == [0, 50, 100]


def test_23_a_move_to_where_it_is_completes_and_a_stuck_one_is_stopped_and_named(night, monkeypatch):
    monkeypatch.setattr("sva_bluesky.beamline.plans.actions.MIN_TIMEOUT_S", 3)
    night = night("four-phase")
    night.run(night.beamline.stage_x, 0, 100, num=3, progress=night.at(1, "stuck_motor"))
    assert "moving x to 50 failed: x took over 3 s" in night.ask("failures")
    assert exposed_at(night)[-2:] == [50, 100] and night.logged("move")[0]["target"] == 0


def test_23_an_exposure_that_never_ends_is_named(night):
    night = night("four-phase", speedup=1)
    with pytest.raises(Fault, match=r"the exposure of spectrometer failed: spectrometer took over 0\.5 s"):
        night.run(night.beamline.stage_x, 0, 100, num=3, timeout_s=0.5, max_failures=2)


def test_23_a_file_that_cannot_be_opened_does_not_hang_the_staging(night, monkeypatch):
    monkeypatch.setattr("sva_bluesky.beamline.plans.actions.SETTING_S", 0.5)
    night = night()
    writer = night.beamline.camera.hdf5
    writer.capture._write_timeout = None  # ophyd's default
    writer.stage_sigs["file_template"] = "%s%s/absent/%d.h5"
    with pytest.raises(Fault, match=r"staging camera failed.*capture"):
        night.run(night.beamline.cryostream, 150, 170, num=3)
    assert night.logged("move") == [] and writer.capture.write_timeout is None


def test_23_a_slow_ramp_is_given_its_time(night, monkeypatch):
    monkeypatch.setattr("sva_bluesky.beamline.plans.actions.MIN_TIMEOUT_S", 0)
    night = night(speedup=500)
    plan = night.run(night.beamline.cryostream, 150, 350, num=2)
    assert plan.campaign.spent_s > 2000 and night.ask("failures") == []


def test_24_no_frame_is_taken_until_an_overshoot_has_passed(night):
    night = night(speedup=300)
    night.run(night.beamline.cryostream, 150, 170, num=3, progress=night.at(1, "overshoot", 12))
    assert [fault["kind"] for fault in night.logged("fault")] == ["Overshoot"]
    np.testing.assert_allclose(exposed_at(night), [150, 160, 170], atol=0.5)


def test_25_the_readback_is_filed_and_the_request_kept(rig):
    rig.x.behave = lambda target: target + 0.03
    plan = rig.run(num=4)
    np.testing.assert_allclose(plan.campaign.x[:, 0], np.add(rig.x.targets, 0.03))
    asked = "SELECT json_extract(requested, '$.x'), outcome FROM measurements JOIN suggestions USING (id)"
    assert rig.query(asked) == [(target, "measured") for target in rig.x.targets]


def test_25_a_drift_beyond_the_tolerance_during_the_exposure_is_refused(rig):
    rig.spoil = {2: lambda y: rig.x.readback.put(rig.x.readback.get() - 1) or y}
    plan = rig.run(num=3)
    assert rig.exposures == 4 and set(plan.campaign.x[:, 0]) == set(rig.x.targets)
    assert "more than the tolerance" in rig.said[-1]


@pytest.mark.parametrize("then", ["resume", "stop", "abort", "halt"])
def test_26_the_gas_flows_after_a_pause_and_whatever_follows(night, rig, pause_at, wait_until, then):
    night = night(speedup=300)
    cryostream = night.beamline.cryostream
    plan = night.plan(cryostream, 150, 200, num=2, shutter=night.beamline.shutter)
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(plan, "set", 6))  # four are the shutter's
    wait_until(lambda: night.logged("move")[-1]["target"] == 200 and night.is_safe())
    assert cryostream.position < 199 and night.beamline.shutter.get() == "Closed"
    getattr(rig.RE, then)()
    wait_until(night.is_safe)
    assert night.beamline.shutter.get() == "Closed"
    np.testing.assert_allclose(plan.campaign.x[:, 0], [150, 200] if then == "resume" else [150], atol=0.6)


def test_a_cryostream_that_shuts_down_halts_the_campaign_and_is_left_to_a_person(night, wait_until):
    night = night()
    cryostream = night.beamline.cryostream
    with pytest.raises(Fault, match="'Shutdown Fail', not 'Run'"):
        night.run(cryostream, 150, 170, num=3, max_failures=3, progress=night.at(1, "shutdown"))
    assert len(night.logged("exposure")) == 1 and {c["code"] for c in night.logged("command")} <= {11, 13}
    cryostream.command.put(10)
    wait_until(lambda: cryostream.mode.get() == "Run")
    plan = night.run(cryostream, 150, 170, num=3)
    np.testing.assert_allclose(np.sort(plan.campaign.x[:, 0]), [150, 160, 170], atol=0.6)


def test_the_shutter_closes_when_sigterm_makes_the_queueserver_kill_its_worker(
    tmp_path, monkeypatch, wait_until
):
    with local_stack(tmp_path, partial(launch, "four-phase", speedup=10)) as stack:
        for name, key in stack.keys.items():
            monkeypatch.setenv(name, key)
        beamline, stop = connect(stack.ports["iocs"]), threading.Event()
        tables = stack.tables() | {
            "sample": "a",
            "folder": str(tmp_path / "campaign"),
            "detectors": ["spectrometer"],
            "axes": [{"name": "x", "low": 0, "high": 1}],
            "shutter": {"device": "shutter"},
            "campaign": {"num": 5},
        }
        beamline.spectrometer.acquire_time.put(30)
        beamline.shutter.set("Closed").wait()
        arguments = CampaignFile.of(tables), stop, lambda *_: nullcontext()
        (agent := threading.Thread(target=serve, args=arguments, kwargs={"report": len})).start()
        try:
            ours = psutil.Process().children(recursive=True)
            [manager, *_] = [p for p in ours if stack.control in p.cmdline() and p.name() != "sh"]
            wait_until(lambda: beamline.shutter.get() == "Open")
            manager.terminate()
            wait_until(lambda: beamline.shutter.get() == "Closed")
        finally:
            stop.set()
            agent.join()
