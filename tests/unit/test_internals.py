"""Each test fails if a library changes the private part that is used."""

import pytest
from ophyd import EpicsSignal, SoftPositioner
from ophyd.areadetector import SimDetector, SingleTrigger
from ophyd.sim import make_fake_device
from ophyd.utils import StatusTimeoutError
from tiled.client import utils

from sva_bluesky import internals


@pytest.fixture
def camera():
    class Camera(SingleTrigger, SimDetector):
        pass

    return make_fake_device(Camera)("", name="camera", image_name="picture")


def test_only_a_signal_without_a_limit_gets_one_and_only_for_a_while():
    signals = [EpicsSignal("absent", name="a", write_timeout=limit) for limit in (None, 3)]
    with internals.write_timeouts(signals, 7):
        assert [signal.write_timeout for signal in signals] == [7, 3]
    assert [signal.write_timeout for signal in signals] == [None, 3]
    for signal in signals:
        signal.destroy()


def test_the_key_of_the_frames_is_known_before_the_first(camera):
    assert internals.image_key(camera) == "picture"


def test_a_trigger_times_out(camera):
    internals.limit_triggers(camera, 0.01)
    camera.stage()
    with pytest.raises(StatusTimeoutError):
        camera.trigger().wait(60)


def test_subscribers_hear_of_a_position():
    positioner, heard = SoftPositioner(name="x"), []
    positioner.subscribe(lambda value, **_: heard.append(value), positioner.SUB_READBACK)
    internals.publish_position(positioner, 3.0)
    assert heard == [3.0]


def test_tiled_tries_as_often_as_it_is_told(monkeypatch):
    monkeypatch.setattr(utils, "TILED_RETRY_ATTEMPTS", utils.TILED_RETRY_ATTEMPTS)  # to put it back
    internals.limit_tiled_attempts(1)
    attempts = 0
    with pytest.raises(internals.tiled_http().ConnectError):
        for attempt in utils.retry_context():
            with attempt:
                attempts += 1
                raise internals.tiled_http().ConnectError("down")
    assert attempts == 1


@pytest.mark.parametrize("template", ["%s%s_%6.6d.tiff", "scan_{:06d}.tiff"])
def test_both_styles_of_template_name_the_same_file(template):
    assert internals.file_template(template, "scan").format(12) == "scan_000012.tiff"
