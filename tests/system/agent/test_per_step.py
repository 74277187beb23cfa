"""`explore` with the beamline's own plan for each point, on soft devices."""

import itertools
import threading
from functools import partial

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import bluesky.preprocessors as bpp
import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import Component, Device, Signal
from ophyd.sim import NullStatus, SynSignal
from ophyd.status import Status
from soft_rig import Rig

import sva_bluesky as sva
from sva_bluesky.agent.adjudication.commands import Point, Suggest

pytestmark = pytest.mark.usefixtures("no_picture")
GRID = {"num": 3, "strategy": "grid", "dashboard": False, "max_failures": 2}


def is_right(rig, positions=(0, 5, 10)):
    found = rig.measured()
    np.testing.assert_allclose([m.position["x"] for m in found], positions)
    np.testing.assert_allclose([m.pattern.y for m in found], [Rig.spectrum(x) for x in positions])
    return True


def endings(rig):
    return [stop["exit_status"] for stop in rig.emitted("stop")]


def with_own_run(detectors, motor, step):
    yield from bp.list_scan(detectors, motor, [step])


def standing(detectors, step, pos_cache):
    yield from bps.trigger_and_read(detectors)


def declared(detectors, step, pos_cache):
    @bpp.run_decorator()
    def run():
        yield from bps.declare_stream(*detectors, name="primary")
        yield from bps.trigger_and_read(detectors)

    yield from bps.move_per_step(step, pos_cache)
    yield from run()


@pytest.mark.parametrize(
    ("per_step", "runs"),
    [
        (bps.one_nd_step, 1),
        (bps.one_1d_step, 1),
        (standing, 1),
        (with_own_run, 3),
        (declared, 3),
        (bp.count, 3),
    ],
)
def test_each_form_of_step_measures_each_point_once(rig, per_step, runs):
    uids = rig.RE(rig.plan(per_step=per_step, md={"sample_name": "BTO"}, **GRID))
    assert is_right(rig) and rig.x.targets in ([0, 5, 10], [5, 10]) and endings(rig) == ["success"] * runs
    assert [start["sample_name"] for start in rig.emitted("start")] == ["BTO"] * len(uids)


def test_the_axes_move_together_and_when_the_step_says(rig):
    probe, seen = Signal(name="probe", value=0), []
    rig.RE.msg_hook = lambda msg: msg.command in ("set", "trigger") and seen.append(msg.obj.name)

    def step(detectors, step, pos_cache):
        yield from bps.mv(probe, 0)
        yield from bps.move_per_step(step, pos_cache)
        yield from bps.mv(probe, 1)
        yield from bps.trigger_and_read(detectors)

    rig.run(rig.x, 0, 10, rig.y, 0, 1, per_step=step, candidates=[[1, 0.5]])
    assert seen == ["probe", "x", "y", "probe", "spectrum"]


def test_several_exposures_at_a_point_count_as_one_point(rig):
    plan = rig.run(per_step=partial(bp.count, num=2), **GRID)
    assert is_right(rig, [0, 0, 5, 5, 10, 10]) and plan.ending == "all 3 points are measured"


class Camera(Device):
    spectrum = Component(Signal, value=np.zeros(40), kind="hinted")
    frames = Component(Signal, value=1, kind="config")

    def __init__(self, rig):
        super().__init__(name="camera")
        self.rig, self.shutter = rig, Signal(name="fs", value=0)

    def stage(self):
        self.stage_sigs["frames"] = self.frames.get()
        return super().stage()

    def trigger(self):
        lit = self.shutter.get() * Rig.spectrum(self.rig.x.readback.get())
        self.spectrum.put(7 + lit * self.frames.get() / 5)
        return NullStatus()


def test_a_whole_plan_keeps_its_settings_its_darks_and_its_metadata(rig):
    camera, darks = Camera(rig), []

    def ct():
        yield from bps.mv(camera.frames, 5)
        yield from bp.count([Signal(name="webcam", value=1)])
        if not darks:
            darks.append((yield from bp.count([camera], md={"dark_frame": True})))
        yield from bps.mv(camera.shutter, 1)
        yield from bp.count([camera], md={"sc_dk_field_uid": darks[0], "sp_type": "ct"})
        yield from bps.mv(camera.shutter, 0)

    rig.run(detectors=[camera], per_step=ct, pattern="camera_spectrum", **GRID)
    start = rig.emitted("start")[-1]
    assert is_right(rig) and (start["plan_name"], start["sp_type"]) == ("count", "ct")


@pytest.mark.parametrize("form", ["run", "step", "opens"])
def test_the_agents_shutter_gives_darks_and_is_shut_during_moves(rig, form):
    camera, during = Camera(rig), []
    camera.frames.put(5)
    rig.x.setpoint.subscribe(lambda **_: during.append(camera.shutter.get()), run=False)

    def opens(detectors, motor, step):
        yield from bps.mv(camera.shutter, 1)
        yield from bps.one_1d_step(detectors, motor, step)

    per_step = {"run": bp.count, "step": bps.one_nd_step, "opens": opens}[form]
    rig.run(detectors=[camera], per_step=per_step, shutter=(camera.shutter, 1, 0), **GRID)
    assert is_right(rig) and [*during, camera.shutter.get()] == [0] * 4
    assert [d["name"] for d in rig.emitted("descriptor")].count("dark") == 1


def test_each_mode_gets_its_detectors_and_its_stream(rig):
    slow = SynSignal(lambda: Rig.spectrum(rig.x.readback.get()), name="slow")
    modes = {"quick": {"seconds": 1}, "slow": {"seconds": 2, "detectors": [slow]}}
    plan = rig.plan(per_step=bps.one_nd_step, modes=modes, **GRID | {"strategy": "default"})
    ask = Suggest(points=[Point(position={"x": 3}, mode="slow")], author="kim")
    rig.RE.subscribe(lambda *_: threading.Thread(target=plan.steer, args=[ask]).start(), "start")
    rig.RE(plan)
    assert {(m.mode, m.stream) for m in rig.measured()} == {("quick", "primary"), ("slow", "primary_slow")}


def overshooting(by):
    def step(detectors, motor, step):
        yield from bps.mv(motor.setpoint, step + by)
        yield from bps.one_1d_step(detectors, motor, step)

    return step


def test_a_step_cannot_leave_the_range(rig):
    with pytest.raises(sva.UserError, match=r"per_step sends x to 11\.0, outside its range of 0 to 10"):
        rig.run(per_step=overshooting(1), **GRID)
    assert rig.x.targets == [1, 0, 6, 5]


def test_a_step_cannot_reverse_a_one_way_axis(rig):
    with pytest.raises(RuntimeError, match="would reverse a one-way axis"):
        rig.run(per_step=overshooting(1), one_way="up", **GRID | {"max_failures": 1})
    assert rig.x.targets == [1]


def test_an_axis_that_stops_short_is_not_exposed(rig):
    misses = [3.0]
    rig.x.behave = lambda target: misses.pop() if target == 5 and misses else target
    rig.run(per_step=with_own_run, **GRID)
    assert is_right(rig) and rig.exposures == 3 and endings(rig).count("fail") == 1


class Endless(Signal):
    def trigger(self):
        return Status(self)


def hanging():
    yield from bp.count([Endless(name="stuck")])


def polling():
    while True:
        yield from bps.sleep(0.01)


def stubborn():
    while True:
        try:
            yield from bps.trigger_and_read([Endless(name="stuck")])
        except Exception:
            continue


@pytest.mark.parametrize("per_step", [hanging, polling, stubborn])
def test_a_step_that_never_ends_meets_the_time_limit(rig, per_step):
    with pytest.raises(RuntimeError, match=r"per_step failed: .* took over 0\.2 s"):
        rig.run(per_step=per_step, timeout_s=0.2, **GRID | {"max_failures": 1})


@pytest.mark.parametrize("per_step", [hanging, polling])
def test_a_step_that_never_ends_meets_the_budget(rig, per_step):
    assert "budget" in rig.run(per_step=per_step, budget_s=1, **GRID).ending
    assert "success" not in endings(rig)


def test_a_step_that_fails_is_tidied_and_tried_again(rig):
    camera, tries = Camera(rig), itertools.count()

    def careless():
        yield from bps.stage(camera)
        yield from bps.open_run()
        yield from bps.monitor(camera.frames, name="frames_monitor")
        yield from bps.trigger(rig.detector, wait=True)
        yield from bps.create()
        yield from bps.read(rig.detector)
        if next(tries) == 1:
            raise OSError("the disk is full")
        yield from bps.save()

    rig.run(per_step=careless, **GRID)
    assert is_right(rig) and endings(rig) == ["success", "fail", "success", "success"]


def test_a_mistake_in_the_step_is_raised_at_once(rig):
    with pytest.raises(NameError, match="pe1c"):
        rig.run(per_step=lambda: bp.count([pe1c]), **GRID)  # noqa: F821


@pytest.mark.parametrize("per_step", [bps.one_nd_step, with_own_run])
@pytest.mark.parametrize("command", ["set", "trigger", "create"])
def test_a_pause_starts_the_point_afresh(rig, pause_at, per_step, command):
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(rig.plan(per_step=per_step, **GRID), command, 2))
    rig.x.readback.put(8)
    rig.RE.resume()
    assert is_right(rig) and "fail" not in endings(rig)


def test_a_step_may_pause_by_itself(rig):
    def by_hand(detectors):
        yield from bps.pause()
        yield from bp.count(detectors)

    with pytest.raises(RunEngineInterrupted):
        rig.run(per_step=by_hand, candidates=[[5]], dashboard=False)
    rig.RE.resume()
    assert is_right(rig, [5])


@pytest.mark.parametrize("end", ["stop", "abort", "halt"])
def test_a_campaign_that_was_ended_inside_a_step_carries_on(rig, pause_at, end):
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(rig.plan(per_step=with_own_run, **GRID), "create", 2))
    getattr(rig.RE, end)()
    rig.run(per_step=with_own_run, **GRID)
    assert is_right(rig) and endings(rig) == ["success", "abort", "success", "success"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"per_step": bps.null()}, "a function that makes a new plan"),
        ({"per_step": lambda a, b: None}, r"This one takes \(a, b\)"),
        ({"per_step": bps.one_nd_step, "fly": True, "speed": 1}, "cannot be used with fly"),
        ({"per_step": bps.one_nd_step, "pattern": "other"}, "not among the detectors' readings"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_moves(rig, options, message):
    with pytest.raises(sva.UserError, match=message):
        rig.run(**options, **GRID)
    assert not rig.x.targets


def test_a_step_for_one_axis_is_refused_for_two(rig):
    with pytest.raises(sva.UserError, match="for one axis, but there are 2"):
        rig.run(rig.x, 0, 1, rig.y, 0, 1, per_step=bps.one_1d_step, num=4)


def test_a_step_with_a_readback_on_another_device(rig):
    probe = SynSignal(lambda: rig.x.readback.get() - 1, name="sample_T")
    options = {"detectors": [rig.detector, probe], "readback": "sample_T", "tolerance": 0.1}
    rig.run(per_step=bps.one_nd_step, **options, candidates=[[4]], speedup=100, dashboard=False)
    [found] = rig.measured()
    assert found.position["sample_T"] == pytest.approx(4, abs=0.1)
    np.testing.assert_allclose(found.pattern.y, Rig.spectrum(5))
