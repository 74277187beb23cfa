import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sim_iocs.specimen import Specimen
from sim_iocs.thermal import ROOM_K, Command, Controller


def trace(controller, start, stop, what="gas"):
    values = []
    for second in range(start + 1, stop + 1):
        controller.advance_to(second)
        values.append(getattr(controller, what))
    return np.array(values)


@pytest.mark.parametrize("overshoot", [0.0, 1.0, 3.0])
def test_a_ramp_keeps_its_rate_then_overshoots_and_holds(overshoot):
    controller = Controller(80, 500, 200, overshoot=overshoot)
    controller.command(Command.RAMP, 230, 360)
    gas = trace(controller, 0, 420)
    assert gas[200] - gas[100] == pytest.approx(10, abs=1e-6)
    assert gas.max() - 230 == pytest.approx(overshoot, rel=0.1, abs=0.01)
    assert controller.status.phase == "Hold"
    assert controller.status.temperature == pytest.approx(230, abs=0.1)


def test_the_status_still_says_hold_just_after_a_command():
    controller = Controller(80, 500, 200)
    controller.command(Command.COOL, 150)
    assert [status.phase for status in trace_status(controller, 3)] == ["Hold", "Hold", "Cool"]
    assert controller.status.flow == 10


def trace_status(controller, seconds):
    for second in range(1, seconds + 1):
        controller.advance_to(second)
        yield controller.status


@pytest.mark.parametrize(
    "command",
    [
        (Command.RAMP, 501),
        (Command.RAMP, float("nan")),
        (Command.RAMP, 250, 361),
        (Command.RAMP, 250, 0),
        (Command.COOL, 250),
        (Command.PLAT, 200, 360, 0),
        (Command.RESTART,),
        (99,),
    ],
)
def test_a_bad_command_is_ignored(command):
    controller = Controller(80, 500, 200)
    controller.command(*command)
    assert {(status.phase, status.mode) for status in trace_status(controller, 30)} == {("Hold", "Run")}
    assert controller.gas == 200


@pytest.mark.parametrize("command", [Command.STOP, Command.END, Command.PURGE])
def test_a_shutdown_halts_the_gas_until_a_restart(command):
    controller = Controller(80, 500, 200, specimen=Specimen(200))
    controller.command(command)
    controller.advance_to(1100)
    controller.command(Command.RAMP, 100)
    controller.advance_to(2000)
    assert controller.status[2:] == ("Shutdown OK", 0)
    assert controller.specimen.temperature == pytest.approx(ROOM_K, abs=0.1)
    controller.command(Command.RESTART)
    controller.advance_to(2020)
    assert controller.status[1:] == ("Hold", "Run", 5)


def test_pause_resume_and_plateau():
    controller = Controller(80, 500, 200)
    controller.command(Command.RAMP, 220)
    controller.advance_to(100)
    controller.command(Command.PAUSE)
    assert trace(controller, 100, 300)[-1] == pytest.approx(210, abs=0.01)
    controller.command(Command.RESUME)
    assert trace(controller, 300, 600)[-1] == pytest.approx(220, abs=0.01)
    controller.command(Command.PLAT, minutes=2)
    assert [trace(controller, 600, t, "status")[-1][1] for t in (710, 730)] == ["Plat", "Hold"]


def test_the_sample_lags_the_gas_and_sits_apart_from_it():
    controller = Controller(80, 500, 200, specimen=Specimen(200, lag_s=30, offset=2))
    controller.command(Command.RAMP, 300)
    controller.advance_to(500)
    assert controller.specimen.temperature - controller.gas == pytest.approx(2 - 30 * 0.1, abs=0.1)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.sampled_from([11, 12, 13, 14, 17, 18]), st.floats(0, 600), st.floats(0, 900))))
def test_no_commands_move_the_setpoint_too_fast_or_out_of_range(commands):
    controller = Controller(190, 210, 200)
    setpoints = [200]
    for index, command in enumerate(commands):
        controller.command(*command)
        setpoints += list(trace(controller, 150 * index, 150 * (index + 1), "setpoint"))
    assert 190 <= min(setpoints) <= max(setpoints) <= 210
    assert np.all(abs(np.diff(setpoints)) <= 0.1 + 1e-9)
