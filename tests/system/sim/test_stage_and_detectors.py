from pathlib import Path

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import h5py
import numpy as np
import pytest
from ophyd import EpicsMotor, EpicsSignal

from sim_iocs.batio3 import barium_titanate
from sim_iocs.samples import sine_wafer
from sim_iocs.series import read_series


def spectrum(beamline):
    beamline.spectrometer.trigger().wait(60)
    return beamline.spectrometer.read()["spectrometer_intensity"]["value"]


def frames_file(resource):
    return Path(resource["root"], resource["resource_path"])


def test_the_spectrometer_sees_the_sample_where_the_stage_is(wafer, RE):
    assert {type(motor) for motor in wafer.motors} == {EpicsMotor}
    for position in ((0.25, 0.6), (0.75, 0.6), (0.75, 0.6)):
        RE(bps.mv(wafer.stage_x, position[0], wafer.stage_y, position[1]))
        assert (wafer.stage_x.position, wafer.stage_y.position) == position
        assert np.std(spectrum(wafer) - sine_wafer().patterns(np.array([position]))) == pytest.approx(
            0.01, 0.3
        )


def test_the_limits_hold_even_for_a_client_that_does_not_check(wafer, wait_until):
    x = wafer.stage_x
    x.move(0.5)
    with pytest.raises(ValueError, match="outside"):
        x.move(1.5)
    EpicsSignal(x.user_setpoint.pvname, name="unchecked").put(1.5)
    violation = EpicsSignal(f"{x.prefix}.LVIO", name="violation")
    wait_until(lambda: violation.get() == 1 and not x.moving)
    assert x.user_readback.get(use_monitor=False) == x.user_setpoint.get(use_monitor=False) == 0.5


def test_a_stage_stopped_half_way_shows_the_sample_there_and_not_at_the_target(simulate, wait_until):
    wafer = simulate("sine-wafer")[1]
    wafer.stage_y.velocity.put(1e-6)
    status = wafer.stage_y.set(1)
    wait_until(lambda: wafer.stage_y.position > 0)
    wafer.stage_y.motor_stop.put(1)
    status.wait(60)
    assert 0 < wafer.stage_y.position < 0.2
    assert spectrum(wafer) == pytest.approx(sine_wafer().patterns(np.zeros((1, 2)))[0], abs=0.06)


def test_frames_can_be_read_during_the_run_and_integrate_to_the_samples_pattern(beamline, RE):
    import pyFAI

    files, frames = [], []

    def read(name, doc):
        if name == "resource":
            files.append(frames_file(doc))
        elif name == "event":
            with h5py.File(files[0], "r", swmr=True) as file:
                frames.append(file["entry/data/data"][doc["seq_num"] - 1])

    RE(bp.list_scan([beamline.camera], beamline.cryostream, [200, 200]), read)
    mask = np.load(beamline.mask)
    assert frames[0][mask].min() == -1 and frames[0][mask].max() < 30  # gaps, and dark behind the beam stop
    first, second = (frame[~mask] for frame in frames)
    assert np.median((first - second) ** 2 / (first + second)) == pytest.approx(
        0.455, abs=0.03
    )  # χ², so Poisson
    q, measured = pyFAI.load(str(beamline.poni)).integrate1d(frames[0], 500, unit="q_A^-1", mask=mask)
    sample = barium_titanate()
    expected = np.interp(q, sample.abscissa, sample.patterns(np.array([[200.0]]))[0])
    assert np.corrcoef(measured[measured > 0], expected[measured > 0])[0, 1] > 0.98


def test_tiled_registers_the_frames_from_an_awkward_folder(simulate, RE, tmp_path):
    from bluesky_tiled_plugins import TiledWriter
    from tiled.client import from_uri
    from tiled.server import SimpleTiledServer

    beamline = simulate(frames=tmp_path / "100%d Å frames")[1]
    with SimpleTiledServer(tmp_path / "tiled", readable_storage=[beamline.frames]) as server:
        client = from_uri(server.uri)
        (uid,) = RE(bp.count([beamline.camera], 3), TiledWriter(client))
        stored = client[uid]["primary"]["camera_image"].read()
    with h5py.File(next(beamline.frames.glob("*.h5"))) as file:
        assert np.array_equal(stored.reshape(3, 256, 512), file["entry/data/data"])


def test_hysteresis_keeps_the_old_phase_from_either_side(simulate):
    beamline, sample = simulate(hysteresis=12, speedup=3000)[1], barium_titanate()
    phases = sample.patterns(np.array([[272.0], [284.0]]))
    seen = []
    for kelvin in (278, 300, 278):
        beamline.cryostream.move(kelvin)
        seen.append(np.linalg.norm(phases - spectrum(beamline), axis=1).argmin())
    assert seen == [0, 1, 1]


@pytest.mark.parametrize(("low", "high"), [(900.0, 1100.0), (-40.004, 60.0), (0.0, 0.5)])
def test_a_replay_takes_the_range_of_its_series(simulate, tmp_path, low, high):
    np.savez(tmp_path / "s.npz", x=[high, low], axis=[1, 2], y=[[1, 1], [0, 1]])
    beamline = simulate(replay=tmp_path / "s.npz", speedup=3000)[1]
    assert beamline.cryostream.limits == (beamline.axes[0].low, beamline.axes[0].high) == (low, high)
    for share in (0.3, 0):
        beamline.cryostream.move(low + share * (high - low))
        assert spectrum(beamline) == pytest.approx([share, 1], abs=0.01)


def test_a_real_composition_spread_is_replayed_on_the_stage(simulate, shared_data, RE):
    path = shared_data("fegapd-spread/series.npz")
    series, beamline = read_series(path), simulate(replay=path)[1]
    assert beamline.inside(*series.x.T).all()
    assert not beamline.inside(*series.x.max(axis=0))
    RE(bps.mv(beamline.stage_x, series.x[100, 0], beamline.stage_y, series.x[100, 1]))
    assert spectrum(beamline) == pytest.approx(series.y[100], abs=1e-3)
