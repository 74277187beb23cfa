"""A campaign inside xpdAcq's own preprocessors, which act on the messages of `trigger_and_read`."""

import threading

import numpy as np
import pytest
from ophyd import Component, Device, Signal
from ophyd.status import Status
from soft_rig import Rig
from xpdacq.preprocessors import DarkPreprocessor, ShutterConfig, ShutterPreprocessor

pytestmark = pytest.mark.usefixtures("no_picture")
OFFSET = 7.0


class Losable(Signal):
    connected = True


class Slow(Device):
    """It sees the sample only if the shutter is still open when the exposure ends."""

    spectrum = Component(Losable, value=np.zeros(40), kind="hinted")

    def __init__(self, x, shutter):
        super().__init__(name="det")
        self.x, self.shutter, self.hangs = x, shutter, lambda: False

    def trigger(self):
        def end():
            self.spectrum.put(OFFSET + self.shutter.get() * Rig.spectrum(self.x.readback.get()))
            status.set_finished()

        status = Status(self)
        if not self.hangs():
            threading.Timer(0.1, end).start()
        return status


@pytest.fixture
def detector(rig, monkeypatch):
    monkeypatch.setattr("sva_bluesky.beamline.plans.actions.CHECK_S", 0.02)
    detector = Slow(rig.x, Signal(name="fs", value=0))
    config = ShutterConfig(detector.shutter, 1, 0)
    rig.RE.preprocessors += [
        DarkPreprocessor(detector=detector, max_age=600, shutter_config=config),
        ShutterPreprocessor(detector=detector, shutter_config=config),
    ]
    return detector


@pytest.mark.parametrize("own_shutter", [False, True])
def test_the_shutter_is_open_for_the_whole_exposure_and_shut_for_a_dark(rig, detector, own_shutter):
    shutter = (detector.shutter, 1, 0) if own_shutter else None
    if own_shutter:
        del rig.RE.preprocessors[0]
    rig.run(detectors=[detector], num=3, strategy="grid", shutter=shutter)
    np.testing.assert_allclose([m.pattern.y for m in rig.measured()], [Rig.spectrum(x) for x in (0, 5, 10)])
    assert detector.shutter.get() == 0


@pytest.mark.parametrize(("lost", "reason"), [(True, "det is disconnected"), (False, "det took over 0.5 s")])
def test_an_exposure_that_never_ends_is_given_up_and_the_shutter_closes(rig, detector, lost, reason):
    def hangs():
        if hang := detector.shutter.get() == 1:
            threading.Timer(0.05, setattr, [detector.spectrum, "connected", not lost]).start()
        return hang

    detector.hangs = hangs
    with pytest.raises(RuntimeError, match=reason):
        rig.run(detectors=[detector], num=3, timeout_s=20 if lost else 0.5, max_failures=1, beam_timeout_s=0)
    assert detector.shutter.get() == 0
