"""ophyd-async's own motor and area detector, with mock signals. These pass on its release 0.13 too."""

import h5py
import numpy as np
import pytest
from ophyd_async import core, testing
from ophyd_async.core import StaticPathProvider, UUIDFilenameProvider, init_devices, soft_signal_rw
from ophyd_async.epics import adcore
from ophyd_async.epics.adsimdetector import SimDetector
from ophyd_async.epics.core import epics_signal_rw
from ophyd_async.epics.motor import Motor

import sva_bluesky as sva
from sva_bluesky.beamline.plans.termination import is_one_pv
from sva_bluesky.internals import write_address

pytestmark = pytest.mark.usefixtures("no_picture")
mocks = core if hasattr(core, "set_mock_value") else testing


def test_a_range_beyond_a_motors_limits_is_refused(rig):
    with init_devices(mock=True):
        motor = Motor("MOTOR")
    for signal in ("high_limit_travel", "dial_high_limit_travel", "velocity"):
        mocks.set_mock_value(getattr(motor, signal), 8)
    with pytest.raises(
        sva.UserError, match="motor: the range 0 to 10 goes beyond the device's limits, 0 to 8"
    ):
        rig.run(motor, 0, 10, num=3)


def test_a_signal_is_guarded_at_the_pv_that_it_writes():
    assert write_address(signal := epics_signal_rw(float, "RATE:RBV", "RATE")) == "ca://RATE"
    assert is_one_pv(signal) and not is_one_pv(soft_signal_rw(float))


@pytest.fixture
def camera(rig, tmp_path):
    """Its IOC appends `num_images` frames at each start. Their mean is 100, plus the stage's position."""
    paths = StaticPathProvider(UUIDFilenameProvider(), tmp_path)
    with init_devices(mock=True):
        camera = SimDetector(
            "CAM:", adcore.ADWriterFactory.hdf(paths) if hasattr(adcore, "ADWriterFactory") else paths
        )
    driver, writer, camera.taken = camera.driver, getattr(camera, "hdf", None) or camera.fileio, []
    for signal, value in [
        (driver.array_size_x, 5),
        (driver.array_size_y, 4),
        (writer.file_path_exists, True),
    ]:
        mocks.set_mock_value(signal, value)

    async def acquire(start, **_):
        if start:
            camera.taken.append(count := await driver.num_images.get_value())
            with h5py.File(tmp_path / f"{await writer.file_name.get_value()}.h5", "a") as file:
                if "entry" not in file:
                    file.create_dataset("entry/data/data", (0, 4, 5), float, maxshape=(None, 4, 5))
                (data := file["entry/data/data"]).resize(len(data) + count, axis=0)
                data[-count:] = (100 + rig.x.readback.get() + np.arange(count) - (count - 1) / 2)[
                    :, None, None
                ]
                mocks.set_mock_value(writer.num_captured, len(data))

    mocks.callback_on_mock_put(driver.acquire, acquire)
    mocks.callback_on_mock_put(writer.capture, lambda *_, **__: mocks.set_mock_value(writer.num_captured, 0))
    return camera


def test_each_mode_keeps_its_number_of_frames(rig, camera):
    frames = {"quick": 2, "slow": 5}
    modes = {
        mode: {"seconds": count, "set": {camera.driver.num_images: count}} for mode, count in frames.items()
    }
    campaign = rig.run(detectors=[camera], num=24, modes=modes, max_failures=1, min_flux=0).campaign
    assert set(campaign.modes) == set(frames) and camera.taken == [frames[mode] for mode in campaign.modes]
    np.testing.assert_allclose(campaign.y[:, 0], 100 + campaign.x[:, 0], rtol=1e-6)
