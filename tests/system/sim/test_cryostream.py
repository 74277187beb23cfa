import os
import signal
import threading
from contextlib import ExitStack, contextmanager

import bluesky.plan_stubs as bps
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import EpicsSignalRO
from soft_ioc import soft_ioc

from sim_iocs import launch
from sim_iocs.thermal import Command
from sva_bluesky import UserError
from sva_bluesky.beamline.cryostream import DIAMOND, Cryostream, Suffixes

IOCS = ["caproto", pytest.param("softIoc", marks=pytest.mark.tools)]


@contextmanager
def on_soft_ioc(speedup, high=500):
    with soft_ioc(speedup, high) as prefix:
        cryostream = Cryostream(f"{prefix}Cryo:", name="cryostream", limits=(80, 500), speedup=speedup)
        cryostream.wait_for_connection(timeout=60)
        yield cryostream


@pytest.fixture(scope="module", params=IOCS)
def cryostream(request):
    """Other tests may have left it at any temperature."""
    if request.param == "caproto":
        yield request.getfixturevalue("beamline").cryostream
    else:
        with on_soft_ioc(1000) as cryostream:
            yield cryostream


@pytest.fixture(params=IOCS)
def fresh(request, simulate):
    """fresh(speedup) -> a cryostream at 150 K, for this test alone."""
    with ExitStack() as stack:
        if request.param == "caproto":
            yield lambda speedup: simulate(speedup=speedup)[1].cryostream
        else:
            yield lambda speedup: stack.enter_context(on_soft_ioc(speedup))


def flow(cryostream):
    return EpicsSignalRO(f"{cryostream.prefix}Flow-I", name="flow").get()


def test_a_move_arrives_and_so_does_one_to_the_present_temperature(cryostream, RE):
    for _ in range(2):
        RE(bps.mv(cryostream, 170))
        reading = {key: entry["value"] for key, entry in cryostream.read().items()}
        assert reading == {"temperature": pytest.approx(170, abs=0.5), "temperature_setpoint": 170}
    assert (cryostream.mode.get(), flow(cryostream), cryostream.speed) == ("Run", 5, 0.1)


@pytest.mark.parametrize("speedup", [100, 3000])
def test_a_move_is_not_done_until_the_overshoot_has_passed(simulate, speedup):
    cryostream = simulate(speedup=speedup, overshoot=8)[1].cryostream
    for target in (158, 150):
        cryostream.move(target)
        assert max(abs(cryostream.position - target) for _ in range(100)) < 0.5


@pytest.mark.parametrize("target", [79.9, 500.1, float("nan")])
def test_a_target_beyond_the_limits_is_refused_before_anything_is_written(cryostream, target):
    before = cryostream.setpoint.get()
    with pytest.raises(ValueError, match=r"cryostream: .* K is outside 80 to 500 K"):
        cryostream.set(target)
    assert cryostream.setpoint.get() == before


def test_a_command_that_the_controller_ignores_fails_the_move(beamline):
    hopeful = Cryostream(beamline.cryostream.prefix, name="hopeful", limits=(4, 900), speedup=500)
    with pytest.raises(RuntimeError, match="hopeful did not reach 520 K"):
        hopeful.move(520)


def test_a_move_that_takes_too_long_fails(cryostream):
    with pytest.raises(RuntimeError, match="did not reach 499 K: time ran out"):
        cryostream.move(499, timeout=1e-6)
    cryostream.stop()


def test_suffixes_and_keys_can_be_changed(cryostream):
    suffixes = Suffixes(temperature="Flow-I")
    other = Cryostream(cryostream.prefix, name="other", key="gas", suffixes=suffixes)
    other.wait_for_connection(timeout=60)
    assert list(other.read()) == ["gas", "gas_setpoint"]
    assert other.position == 5


def test_diamonds_layout_ramps_and_holds(cryostream, wait_until):
    cryostream = Cryostream(cryostream.prefix, name="oxcryo", suffixes=DIAMOND, speedup=500)
    cryostream.move(175)
    assert cryostream.position == pytest.approx(175, abs=0.5)
    cryostream.set(400)
    wait_until(lambda: cryostream.phase.get() == "Ramp")
    cryostream.stop()
    wait_until(lambda: cryostream.phase.get() == "Hold")
    assert cryostream.position < 390 and flow(cryostream) == 5


def test_a_shutdown_that_a_person_began_is_not_cancelled(fresh):
    cryostream = fresh(10)
    status = cryostream.set(440)
    cryostream.command.put(int(Command.END))
    assert "told to shut down" in str(status.exception(60))
    cryostream.stop()
    with pytest.raises(RuntimeError, match="told to shut down"):
        cryostream.set(200)


def test_a_shutdown_fails_the_move_and_refuses_the_next(fresh):
    cryostream = fresh(50)
    status = cryostream.set(440)
    cryostream.command.put(int(Command.STOP))
    assert "'Shutdown OK', not 'Run'" in str(status.exception(60))
    assert flow(cryostream) == 0
    with pytest.raises(RuntimeError, match="not 'Run'"):
        cryostream.set(200)


def test_a_pause_holds_with_the_gas_on_and_resume_carries_on(fresh, RE, wait_until):
    cryostream = fresh(500)
    cryostream.rate.put(1)  # so slow that the pause always comes first

    def pause():
        wait_until(lambda: cryostream.phase.get() == "Ramp")
        RE.request_pause()

    def plan():
        yield from bps.checkpoint()
        yield from bps.mv(cryostream, 180)

    threading.Thread(target=pause).start()
    with pytest.raises(RunEngineInterrupted):
        RE(plan())
    wait_until(lambda: cryostream.phase.get() == "Hold")
    assert (cryostream.mode.get(), flow(cryostream)) == ("Run", 5)
    assert cryostream.position < 170
    cryostream.rate.put(360)
    RE.resume()
    assert cryostream.position == pytest.approx(180, abs=0.5)


def test_a_stopped_or_replaced_move_fails_and_the_newer_one_arrives(cryostream):
    stopped = cryostream.set(490)
    cryostream.stop()
    replaced = cryostream.set(490)
    cryostream.move(160)
    assert "was stopped" in str(stopped.exception(60))
    assert "a newer move" in str(replaced.exception(60))
    assert cryostream.position == pytest.approx(160, abs=0.5)


def test_a_dead_ioc_fails_the_move_and_work_resumes_when_it_is_back(simulate, wait_until, tmp_path):
    sim, beamline = simulate(frames=tmp_path)
    cryostream = beamline.cryostream
    cryostream.rate.put(1)
    status = cryostream.set(440)
    os.kill(sim.pid, signal.SIGKILL)
    assert "cryostream did not reach 440 K" in str(status.exception(60))
    with launch(port=sim.port, speedup=500):
        wait_until(lambda: cryostream.connected)
        cryostream.move(160)
        assert cryostream.position == pytest.approx(160, abs=0.5)


@pytest.mark.tools
def test_the_iocs_drive_limit_is_known_before_anything_moves(rig):
    with on_soft_ioc(1000, high=360) as cryostream:
        assert cryostream.limits == (80, 360)
        with pytest.raises(UserError, match="150 to 400 goes beyond the device's limits, 80 to 360"):
            rig.run(cryostream, 150, 400, num=3)
        with pytest.raises(ValueError, match="361 K is outside 80 to 360 K"):
            cryostream.set(361)
        assert (cryostream.setpoint.get(), cryostream.position) == (150, 150)
