"""A process that is told to end during an exposure. The queueserver's own test is in test_hardware.py."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

SCRIPT = """
import faulthandler, signal, sys, threading, time
import bluesky.preprocessors as bpp
from bluesky import RunEngine
from ophyd import Signal
from ophyd.status import Status
from sva_bluesky.beamline.devices import AxisDevice
from sva_bluesky.beamline.plans.clock import BeamClock
from sva_bluesky.beamline.plans.point import PointPlan
from sva_bluesky.beamline.plans.shutter import Shutter
from sva_bluesky.beamline.plans.termination import handle_signals
from sva_bluesky.beamline.proposal import Proposal
from sva_bluesky.science import Axis

def say(word):
    sys.stdout.write(f"{word}\\n")
    sys.stdout.flush()

class Slow(Signal):
    def put(self, value, **options):
        time.sleep(0.2)
        if value != self.get():
            say("open" if value else "closed")
        super().put(value, **options)

class Motor(Signal):
    def stop(self, *, success):
        say("stopped")

class Detector(Signal):
    def trigger(self):
        status = Status(self)
        if shutter.get() and not ended.is_set():
            say("exposing")
            threading.Thread(target=lambda: (ended.wait(), status.set_finished()), daemon=True).start()
            time.sleep(blocks_s)
        else:
            status.set_finished()
        return status

shutter, ended, blocks_s = Slow(name="shutter", value=0), threading.Event(), 0
RE = RunEngine()
faulthandler.dump_traceback_later(60, exit=True)
exec(sys.argv[1])
before = signal.getsignal(signal.SIGTERM)
handle_signals()
motor = AxisDevice(Motor(name="x"), Axis("x", 0, 1), 0.1, 0)
plan = PointPlan([Detector(name="det")], [motor], BeamClock(), shutter=Shutter.of((shutter, 1, 0)))
one_point = plan.attend(bpp.run_wrapper(plan.measure(Proposal(1, {"x": 1}))))
RE(one_point, {"event": lambda *_: say("event")})
while signal.getsignal(signal.SIGTERM) != before:  # it is put back
    time.sleep(0.01)
"""


@contextmanager
def exposing(setup=""):
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT, setup], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            assert [process.stdout.readline().strip() for _ in range(3)] == ["event", "open", "exposing"]
            yield process
        finally:
            process.kill()


def rest(process):
    return process.stdout.read().split(), process.wait()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_the_shutter_is_closed_and_the_axes_are_stopped_before_the_signal_ends_the_process(number):
    with exposing("signal.signal(signal.SIGHUP, signal.SIG_DFL)") as process:
        process.send_signal(number)
        assert rest(process) == (["stopped", "closed"], -number)


def test_an_ophyd_async_shutter_is_closed_too():
    setup = """
from ophyd_async.core import soft_signal_rw
soft = soft_signal_rw(int, name="shutter")
soft.get = lambda: seen[-1]
def note(reading):
    if (value := reading["shutter"]["value"]) != seen[-1]:
        seen.append(value), say("open" if value else "closed")
async def connect():
    await soft.connect()
    soft.subscribe_reading(note)
seen, shutter = [0], soft
from bluesky.run_engine import call_in_bluesky_event_loop
call_in_bluesky_event_loop(connect())
"""
    with exposing(setup) as process:
        process.terminate()
        words, status = rest(process)
    assert (sorted(words), status) == (["closed", "stopped"], -signal.SIGTERM)


def test_the_shutter_closes_although_a_detector_blocks_the_runengine():
    with exposing("blocks_s = 999; sys.modules[handle_signals.__module__].CLOSE_S = 2") as process:
        process.terminate()
        assert rest(process) == (["closed"], -signal.SIGTERM)


def test_the_shutter_stays_closed_while_an_earlier_handler_exits_slowly():
    setup = (
        "import atexit; atexit.register(time.sleep, 1); signal.signal(15, lambda *_: ended.set() or exit(7))"
    )
    with exposing(setup) as process:
        process.terminate()
        assert rest(process) == (["stopped", "closed"], 7)


def test_the_point_is_measured_afresh_if_an_earlier_handler_lets_the_process_live():
    with exposing("signal.signal(15, lambda *_: say('theirs') or ended.set())") as process:
        process.terminate()
        words, status = rest(process)
    assert words[:3] == ["stopped", "closed", "theirs"] and status == 0
    assert words[3:7] == ["event", "open", "event", "closed"]  # a new dark, and the one light frame


def test_a_signal_that_another_thread_receives_is_not_lost():
    setup = """
def receive():
    sys.stdin.read()
    signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
threading.Thread(target=receive, daemon=True).start()
"""
    with exposing(setup) as process:
        process.stdin.close()
        assert rest(process) == (["stopped", "closed"], -signal.SIGTERM)


def test_under_nohup_the_exposure_goes_on():
    setup = "signal.signal(1, signal.SIG_IGN); signal.signal(signal.SIGUSR1, lambda *_: ended.set())"
    with exposing(setup) as process:
        process.send_signal(signal.SIGHUP)
        process.send_signal(signal.SIGUSR1)
        words, status = rest(process)
    assert (words[:2], status) == (["event", "closed"], 0)
