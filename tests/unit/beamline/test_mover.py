"""One-way axes, bare setpoints and names, in one plan and with a plan for each point."""

import time
from itertools import accumulate

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
import numpy as np
import pytest
from bluesky.run_engine import call_in_bluesky_event_loop
from bluesky.utils import RunEngineInterrupted
from ophyd import Component, Device, Signal
from ophyd.sim import SynAxis, SynSignal
from soft_rig import Stage

from sva_bluesky.beamline.connection import check_connection
from sva_bluesky.beamline.inspection import inspect_detectors, inspect_motor
from sva_bluesky.beamline.plans.clock import BeamClock
from sva_bluesky.beamline.plans.faults import Fault, OutOfTime
from sva_bluesky.beamline.plans.point import PointPlan
from sva_bluesky.beamline.proposal import Proposal
from sva_bluesky.errors import UserError
from sva_bluesky.science import Axis

SPEED, SPEEDUP = 0.1, 30_000  # 600 K take 0.2 s


@pytest.fixture
def plan_for(RE):
    def make(device, axis, detector=None, clock=None):
        motor = call_in_bluesky_event_loop(inspect_motor(device, axis, {}))
        return PointPlan([detector or SynSignal(name="det")], [motor], clock or BeamClock(SPEEDUP))

    return make


def measuring(plan, *targets, deadline_s=np.inf):
    steps = [plan.measure(Proposal(1, {"x": target}), deadline_s) for target in targets]
    return plan.attend(bpp.run_wrapper(bpp.pchain(*steps)))


def position(RE, plan):
    found = []

    def look():
        found.append((yield from plan.position()))

    RE(look())
    return found[0]["x"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("way", "sign"), [("up", 1), ("down", -1)])
def test_no_setpoint_of_a_one_way_axis_is_behind_any_earlier_setpoint_or_readback(
    RE, plan_for, way, sign, seed
):
    rng, x, clock, history = np.random.default_rng(seed), Stage("x"), BeamClock(), []
    x.readback.subscribe(lambda value, **_: history.append((False, sign * value)), run=False)
    x.setpoint.subscribe(lambda value, **_: history.append((True, sign * value)), run=False)
    x.behave = lambda to: to + sign * rng.choice([1.5, 0.7, 0, -1, -9])  # the tolerance is 2
    axis, measured = Axis("x", *sorted([0, sign * 100]), one_way=way), 0
    plan = plan_for(x, axis, clock=clock)
    for _ in range(25):
        if seed % 2:  # as in the queueserver
            plan = plan_for(x, axis, clock=clock)
        try:
            RE(measuring(plan, position(RE, plan) + sign * rng.uniform(-1, 2)))
            measured += 1
        except Fault:
            pass
    furthest = accumulate((at for _, at in history), max)
    assert all(at == top for (is_set, at), top in zip(history, furthest, strict=True) if is_set)
    assert measured > 10 and len(x.targets) > 5


def test_a_point_can_be_repeated_without_creeping_although_the_readback_is_beyond_it(RE, plan_for):
    x = Stage("x")
    x.behave = lambda target: target + 1
    plan = plan_for(x, Axis("x", 0, 100, one_way="up"))
    RE(measuring(plan, 50, 50, 50))
    assert position(RE, plan) == 50
    RE(measuring(plan, 50.5, 60))
    assert x.targets == [50, 60]


def test_a_one_way_axis_that_fell_back_goes_on_from_the_furthest_of_an_earlier_session(RE, plan_for):
    plan = plan_for(x := Stage("x"), Axis("x", 0, 100, one_way="up"))
    plan.left_at.update(x=60)
    plan.recall([{"x": 61}])
    assert position(RE, plan) == 60
    with pytest.raises(Fault, match="would reverse"):
        RE(measuring(plan, 30))
    RE(measuring(plan, 60.5))
    assert x.targets == [61]


class Furnace(Signal):
    """Only its setpoint can be read. The sample follows at SPEED."""

    def __init__(self, setpoint, true):
        super().__init__(name="x", value=setpoint)
        self.start, self.since, self.seen = true, time.monotonic(), []
        self.detector = SynSignal(lambda: 0, name="det")
        self.detector.sim_set_func(lambda: self.seen.append(self.true()) or 0)

    def true(self):
        reach = (time.monotonic() - self.since) * SPEED * SPEEDUP
        return np.clip(self.get(), self.start - reach, self.start + reach)

    def put(self, value, **options):
        self.start, self.since = self.true(), time.monotonic()
        super().put(value, **options)


FURNACE = Axis("x", 300, 900, speed=SPEED)


def test_a_bare_setpoint_is_waited_for_even_if_it_already_reads_the_first_target(RE, plan_for):
    furnace = Furnace(300, true=900)
    RE(measuring(plan_for(furnace, FURNACE, furnace.detector), 300, 852, 600))
    assert furnace.seen == pytest.approx([300, 852, 600], abs=1e-6)


def test_later_plans_wait_only_for_their_own_travel_unless_someone_else_has_set_it(RE, plan_for):
    furnace, clock, waits = Furnace(300, true=300), BeamClock(SPEEDUP), []
    for target in (400, 450, 500):
        if target == 500:
            furnace.put(800)
        RE(measuring(plan := plan_for(furnace, FURNACE, furnace.detector, clock), target))
        waits.append(plan.modelled_s)
    assert waits == pytest.approx([5000, 500, 4000]) and furnace.seen == pytest.approx([400, 450, 500])


def test_a_pause_does_not_cut_the_wait_for_a_bare_setpoint_short(RE, plan_for):
    furnace, paused = Furnace(300, true=300), []

    def pause_once(msg):
        if msg.command == "sleep" and not paused:
            paused.append(msg)
            return bps.pause(), None
        return None, None

    with pytest.raises(RunEngineInterrupted):
        RE(bpp.plan_mutator(measuring(plan_for(furnace, FURNACE, furnace.detector), 900), pause_once))
    RE.resume()
    assert furnace.seen == pytest.approx([900])


def test_a_bare_setpoint_is_not_sent_if_the_budget_would_not_cover_the_wait(RE, plan_for):
    furnace = Furnace(300, true=300)
    with pytest.raises(OutOfTime):
        RE(measuring(plan_for(furnace, FURNACE), 900, deadline_s=5000))
    assert furnace.get() == 300


@pytest.mark.parametrize(("device", "speed"), [(SynAxis(name="x"), 1e-6), (Signal(name="x"), None)])
def test_neither_a_device_with_a_readback_nor_a_soft_signal_without_a_speed_is_waited_for(
    RE, plan_for, device, speed
):
    commands = []
    RE.msg_hook = lambda msg: commands.append(msg.command)
    RE(measuring(plan_for(device, Axis("x", 0, 9, speed=speed)), 5))
    assert "save" in commands and "sleep" not in commands


class Camera(Device):
    counts, gain = Component(Signal), Component(Signal, kind="config")


@pytest.mark.parametrize("name", ["xy.stage:1", "xy/stage"])
def test_a_name_that_no_document_can_hold_is_refused_unless_it_is_a_shutter(RE, name):
    cameras = [Camera(name=name), Camera(name="a"), Camera(name="b")]
    cameras[1].counts.name = cameras[2].gain.name = name
    looks = [inspect_detectors([camera], []) for camera in cameras]
    for look in [*looks, inspect_motor(SynAxis(name=name), Axis(name, 0, 1), {})]:
        with pytest.raises(UserError, match=f"do not allow the name '{name}'"):
            call_in_bluesky_event_loop(look)
    call_in_bluesky_event_loop(check_connection(Signal(name=name)))
