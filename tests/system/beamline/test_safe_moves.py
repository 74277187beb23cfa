"""One-way axes, bare setpoints, odd names and signals, through `explore` and the queueserver's plan."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import Signal
from ophyd.sim import SynSignal
from soft_rig import Stage

from sva_bluesky.beamline.worker import sva_measure

pytestmark = pytest.mark.usefixtures("no_picture")


@pytest.fixture(params=["explore", "sva_measure"])
def measure(request, rig):
    """measure(device, detector, targets, speedup, **options of the axis from 0 to 10)"""

    def explore(device, detector, targets, speedup=1, **axis):
        rig.run(device, 0, 10, detectors=[detector], candidates=targets, speedup=speedup, **axis)

    def one_by_one(device, detector, targets, speedup=1, **axis):
        axes = [{"name": device.name, "low": 0, "high": 10, **axis}]
        options = {"campaign": str(rig.folder), "speedup": speedup, "dwell_s": 0, "timeout_s": None}
        options |= {"set": [], "after": {}, "then": []}
        for id, target in enumerate(targets):
            point = {"id": id, "position": {device.name: target}}
            rig.RE(sva_measure([detector], [device], axes=axes, point=point, options=options))
            options["after"] = point["position"]

    return explore if request.param == "explore" else one_by_one


def test_a_readback_above_its_target_never_gets_a_one_way_axis_sent_down(rig, measure):
    rig.x.behave = lambda target: target + 0.15
    measure(rig.x, rig.detector, [2, 2.1, 5, 5.1, 9], one_way="up")
    assert rig.x.targets == [2, 5, 9] and rig.exposures > 3


def test_a_one_way_axis_that_fell_back_between_sessions_is_not_sent_below_its_last_setpoint(rig, pause_at):
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(rig.plan(num=6, one_way="up", strategy="grid"), "set", 4))
    rig.RE.abort()
    rig.x.readback.put(1.0)
    rig.run(num=9, one_way="up", strategy="grid")
    assert rig.x.targets == sorted(rig.x.targets) and rig.x.targets[-1] == 10


def test_a_bare_setpoint_is_given_its_travel_time(rig, measure):
    furnace, sleeps, waited = Signal(name="T", value=0.0), [], []
    rig.RE.msg_hook = lambda msg: msg.command == "sleep" and sleeps.append(msg.args[0])
    detector = SynSignal(lambda: waited.append(sum(sleeps)) or rig.spectrum(furnace.get()), name="det")
    measure(furnace, detector, [0, 6, 10], speedup=100, speed=0.2)
    # Half a second for the whole range, which the sample may have to cross before the first point.
    assert (np.diff([0, *waited[-3:]]) > [0.4, 0.2, 0.1]).all()


def test_a_name_with_a_dot_is_refused_before_any_move_and_one_with_a_colon_works(rig, measure):
    with pytest.raises(Exception, match=r"do not allow the name 'xy\.stage:1'"):
        measure(stage := Stage("xy.stage:1"), rig.detector, [1, 2])
    assert stage.targets == []
    measure(stage := Stage("xy stage:1"), rig.detector, [1, 2])
    assert stage.targets == [1, 2]


EXPLORE = """
import signal, sys, numpy, bluesky, ophyd, ophyd.sim, sva_bluesky as sva

class Detector(ophyd.Signal):
    def trigger(self):
        return ophyd.status.Status(self) if shutter.get() else super().trigger()

signal.signal(signal.SIGHUP, signal.SIG_DFL)
shutter, detector = ophyd.Signal(name="fast.shutter", value=0), Detector(name="det", value=numpy.ones(9))
shutter.subscribe(lambda value, **_: print(value, flush=True), run=False)
options = dict(num=3, shutter=(shutter, 1, 0), folder=sys.argv[1], dashboard=False, report=len)
bluesky.RunEngine()(sva.explore([detector], ophyd.sim.motor, 0, 1, **options))
"""


def test_a_dropped_connection_closes_the_shutter(tmp_path):
    with subprocess.Popen([sys.executable, "-c", EXPLORE, tmp_path], stdout=subprocess.PIPE) as process:
        try:
            assert b"1\n" in process.stdout
            process.send_signal(signal.SIGHUP)
            assert (set(process.stdout), process.wait()) == ({b"0\n"}, -signal.SIGHUP)
        finally:
            process.kill()
