"""Pseudo axes, the names of axes, and a device that does not stop."""

import time
from threading import Timer

import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from heater import Heater
from ophyd import Component, PseudoPositioner, PseudoSingle, SoftPositioner
from ophyd.pseudopos import pseudo_position_argument, real_position_argument

import sva_bluesky as sva

pytestmark = pytest.mark.usefixtures("no_picture")


class Jack(SoftPositioner):
    def _setup_move(self, position, status):
        def arrive():
            if not status.done:
                self._set_position(position)
                self._done_moving()

        Timer(0.02, arrive).start()


class Table(PseudoPositioner):
    height, tilt = Component(PseudoSingle, limits=(-5, 5)), Component(PseudoSingle, limits=(-2, 2))
    front, back = Component(Jack, init_pos=0.0), Component(Jack, init_pos=0.0)

    @pseudo_position_argument
    def forward(self, at):
        return self.RealPosition(at.height + at.tilt, at.height - at.tilt)

    @real_position_argument
    def inverse(self, at):
        return self.PseudoPosition((at.front + at.back) / 2, (at.front - at.back) / 2)


def test_two_axes_of_one_pseudo_positioner_move_together(rig):
    table, asked = Table(name="table"), []
    options = {"strategy": "sobol", "max_failures": 1, "progress": lambda _, p: asked.append(p.position)}
    plan = rig.run(table.height, -4, 4, table.tilt, -1, 1, num=4, **options)
    np.testing.assert_allclose(plan.campaign.x, [list(position.values()) for position in asked])


def test_a_pseudo_axis_and_the_motor_that_it_moves_are_refused(rig):
    table = Table(name="table")
    with pytest.raises(sva.UserError, match="table_height is a pseudo axis that moves table_front"):
        rig.run(table.height, -4, 4, table.front, -1, 1, num=4)


def test_an_option_names_an_axis_by_its_device_or_by_its_readback(rig):
    rig.y.readback.name = "height"
    plan = rig.run(rig.x, 0, 10, rig.y, 0, 10, num=1, resolution={rig.x: 2, "height": 5}, units={"y": "mm"})
    assert [(a.name, a.resolution, a.units) for a in plan.campaign.axes] == [
        ("x", 2, ""),
        ("height", 5, "mm"),
    ]


def test_a_device_without_a_stop_gets_its_faster_rate_back_only_at_its_last_setpoint(
    rig, pause_at, wait_until
):
    furnace, left = Heater(lambda at: at, speedup=10, exposure_s=30), []

    def note(value, **_):
        if value == 1:
            furnace.ramp_rate.clear_sub(note)
            left.append(furnace.setpoint.get() - start - 0.2 * (time.monotonic() - began[0]) * 10)

    start, began = furnace.readback.get(), []
    furnace.setpoint.subscribe(lambda **_: began.append(time.monotonic()), run=False)
    furnace.ramp_rate.subscribe(note, run=False)
    options = {"fly": True, "strategy": "grid", "num": 2, "dwell_s": 30, "speed": 0.2}
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(rig.plan(furnace, 300, 312, detectors=[furnace.detector], **options), "trigger", 1))
    wait_until(lambda: left)
    assert furnace.setpoint.get() > 301.5 and left[0] < 0.1
