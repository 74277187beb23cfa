"""`explore` over Channel Access."""

import h5py
import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import EpicsMotor

import sva_bluesky as sva

pytestmark = pytest.mark.usefixtures("no_picture")


def test_temperature_frames_and_tiled_across_pauses(rig, simulate, tmp_path, pause_at):
    _, beamline = simulate(frames=tmp_path / "frames", speedup=1000)
    cryostream = beamline.cryostream
    options = {"poni": beamline.poni, "pixel_mask": beamline.mask, "distance": "diffraction", "tiled": True}
    plan = rig.plan(cryostream, 180, 220, detectors=[beamline.camera], num=4, strategy="grid", **options)
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(pause_at(plan, "set", 2), "trigger", 5))
    assert cryostream.mode.get() == "Run"
    with pytest.raises(RunEngineInterrupted):
        rig.RE.resume()
    rig.RE.resume()
    [axis] = plan.campaign.axes
    assert (axis.name, axis.speed, axis.units, cryostream.mode.get()) == ("temperature", 0.1, "K", "Run")
    np.testing.assert_allclose(plan.campaign.x[:, 0], np.linspace(180, 220, 4), atol=0.6)
    assert plan.campaign.spent_s > 70 / 0.1 + 4 * beamline.exposure_s
    with sva.open_tiled(rig.folder) as client:
        frames = client.values().last()["primary"]["camera_image"].read()
    files = sorted((tmp_path / "frames").glob("*.h5"), key=lambda path: path.stat().st_mtime)
    with h5py.File(files[0]) as before, h5py.File(files[1]) as after:
        np.testing.assert_array_equal(
            frames[:, 0], [*before["entry/data/data"][:2], *after["entry/data/data"]]
        )


def test_the_budget_is_in_beamline_time(rig, simulate):
    _, beamline = simulate(speedup=100)
    plan = rig.run(beamline.cryostream, 150, 170, detectors=[beamline.spectrometer], budget_s=700)
    assert 300 < plan.campaign.spent_s <= 700 and len(plan.campaign) >= 2
    np.testing.assert_array_equal(plan.campaign.abscissa, beamline.spectrometer.abscissa.get())


def test_a_stage_tells_its_limits_and_speed(rig, wafer):
    with pytest.raises(ValueError, match=r"x: the range 0 to 1e\+06 goes beyond"):
        rig.run(wafer.stage_x, 0, 1e6, detectors=[wafer.spectrometer], num=3)
    plan = rig.run(wafer.stage_x, 0, 1, wafer.stage_y, 0, 1, detectors=[wafer.spectrometer], num=4)
    assert plan.campaign.x.shape == (4, 2) and plan.campaign.axes[0].speed == wafer.stage_x.velocity.get()


def test_a_pv_that_does_not_connect_is_named(rig, wafer, monkeypatch):
    monkeypatch.setattr("sva_bluesky.beamline.connection.CONNECT_S", 0.5)
    with pytest.raises(ConnectionError, match=r"ghost is not connected.*Absent"):
        rig.run(rig.x, 0, 1, EpicsMotor(f"{wafer.stage_x.prefix}Absent", name="ghost"), 0, 1, num=3)
    assert rig.x.targets == []
