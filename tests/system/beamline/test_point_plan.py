"""The plan for one point, on the simulated IOCs: darks, modes, labels and deadlines."""

import json
import threading
import time
from functools import partial
from types import SimpleNamespace

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
import pytest
from bluesky import Msg
from bluesky.utils import RunEngineInterrupted
from ophyd import Component, Device, EpicsSignal, Signal
from ophyd.sim import SynAxis, SynSignal
from ophyd.status import Status

from sva_bluesky.beamline.inspection import inspect_detectors, inspect_motor
from sva_bluesky.beamline.plans.clock import BeamClock
from sva_bluesky.beamline.plans.faults import Fault, OutOfTime
from sva_bluesky.beamline.plans.modes import parse_modes
from sva_bluesky.beamline.plans.point import PointPlan
from sva_bluesky.beamline.plans.shutter import Shutter
from sva_bluesky.beamline.plans.termination import is_one_pv
from sva_bluesky.beamline.plans.waiting import awaited
from sva_bluesky.beamline.proposal import Proposal
from sva_bluesky.errors import UserError
from sva_bluesky.science import Axis


def ask(RE, question):
    answers = []

    def plan():
        answers.append((yield from awaited(question)))

    RE(plan())
    return answers[0]


def plan_of(RE, detectors, motors, speedup=1.0, **options):
    motors = [ask(RE, lambda m=m, a=a: inspect_motor(m, a, {})) for m, a in motors.items()]
    return PointPlan(detectors, motors, BeamClock(speedup), **options)


def run(RE, point_plan, *steps, wrap=lambda plan: plan):
    """Each step is a proposal or a plan. Returns each event's stream, data and configuration."""
    descriptors, events = {}, []

    def on_document(name, doc):
        if name == "descriptor":
            descriptors[doc["uid"]] = doc
        elif name == "event":
            about = descriptors[doc["descriptor"]]
            events.append(SimpleNamespace(stream=about["name"], data=doc["data"], about=about))

    def plan():
        for step in steps:
            yield from point_plan.measure(step) if isinstance(step, Proposal) else step

    RE(wrap(point_plan.attend(bpp.run_wrapper(plan()))), on_document)
    return events


def at(x, **more):
    return Proposal(1, {"x": x}, **more)


@pytest.fixture
def strip(simulate, tmp_path):
    return simulate("four-phase", speedup=3000, log=tmp_path / "log")[1]


def test_a_dark_comes_first_and_again_when_it_is_old_or_may_be_wrong(RE, strip, tmp_path):
    shutter, detector = Shutter.of(strip.shutter, 1e6), strip.spectrometer
    point_plan = plan_of(RE, [detector], {strip.stage_x: strip.axes[0]}, shutter=shutter)

    def age():
        shutter.darks[None].taken_s -= 2e6
        yield Msg("null")

    by_hand = bps.mv(detector.acquire_time, 20, strip.shutter, "Open")
    steps = at(1), at(2), by_hand, at(3), at(4), age(), at(5), at(5), at(6)
    streams = "".join(event.stream[0] for event in run(RE, point_plan, *steps))
    assert streams == "dpp" + "dpp" + "dp" + "dpp"
    log = [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]
    assert [entry["beam"] for entry in log if entry["what"] == "exposure"] == [s == "p" for s in streams]
    assert strip.shutter.get() == "Closed"


def test_each_mode_has_its_own_detectors_settings_stream_and_darks(RE, strip):
    seconds, told = strip.spectrometer.acquire_time, []
    given = {
        "quick": {"seconds": 2, "set": {seconds: 2}},
        "slow": {"seconds": 60, "set": {seconds: 60}, "detectors": [strip.spectrometer, strip.camera]},
    }
    options = {"shutter": Shutter.of(strip.shutter, 1e6), "tell": lambda *words: told.append(words)}
    modes = parse_modes(given, [strip.spectrometer])
    point_plan = plan_of(RE, [], {strip.stage_x: strip.axes[0]}, 3000, modes=modes, **options)
    began = time.time()
    events = run(RE, point_plan, at(1, mode="quick"), at(1, mode="slow", author="kim"), at(50))
    assert [event.stream for event in events] == ["dark", "primary", "dark_slow", "primary_slow", "primary"]
    assert ["camera_image" in event.data for event in events] == [False, False, True, True, False]
    exposures = [e.about["configuration"]["spectrometer"]["data"][seconds.name] for e in events]
    assert exposures == [2, 2, 60, 60, 2] and seconds.get() == 2
    assert (events[3].data["sva_mode"], events[3].data["sva_author"]) == ("slow", "kim")
    assert [words[:2] for words in told[:3]] == [
        ("moving", "x to 1"),
        ("measuring", "a dark"),
        ("measuring", "quick"),
    ]
    assert all(until > began for *_, until in told)


@pytest.mark.parametrize(
    ("modes", "message"),
    [
        (["quick"], "must be a dictionary"),
        ({"a b": {}}, "a word"),
        ({"quick": 5}, "takes a dictionary"),
        ({"quick": {"second": 5}}, "takes a dictionary"),
        ({"quick": {"seconds": -1}}, "seconds must be greater than or equal to 0"),
        ({"quick": {"set": {"time": 1}}}, "takes signals"),
        ({"quick": {"detectors": []}}, "list of detectors"),
        ({"quick": {}, "slow": {"set": {Signal(name="foil"): 1}}}, "'quick' must set foil too"),
    ],
)
def test_a_mistake_in_the_modes_is_named(modes, message):
    with pytest.raises(ValueError, match=message):
        parse_modes(modes, [Signal(name="det")])


@pytest.mark.parametrize("given", [Signal(name="fs"), (Signal(name="fs"), 1, 1), ("fs", 1, 0)])
def test_what_opens_a_shutter_is_never_guessed(given):
    with pytest.raises(ValueError, match=r"shutter=\(device, 1, 0\)"):
        Shutter.of(given)


def test_labels_and_whole_numbers_reach_their_devices_as_they_are(RE):
    solvent, drops, foil = (
        Signal(name="solvent", value=""),
        Signal(name="drops", value=0),
        SynAxis(name="foil"),
    )
    axes = {
        solvent: Axis("solvent", choices=["water", "ethanol"]),
        drops: Axis("drops", 1, 8, integer=True),
        foil: Axis("foil", choices=[0.5, 2.0]),
    }
    point_plan, seen = plan_of(RE, [SynSignal(name="det")], axes), []

    def look():
        seen.append((yield from point_plan.position()))

    point = {"solvent": "water", "drops": 3, "foil": 2.0}
    [event] = run(RE, point_plan, look(), Proposal(1, point), look())
    assert seen == [{"solvent": "water", "drops": 0, "foil": 0.5}, point]
    assert (solvent.get(), type(drops.get()), event.data["sva_target_solvent"]) == ("water", int, "water")
    solvent.set = lambda label: Signal.set(solvent, "oil")
    with pytest.raises(Fault, match="sent to 'ethanol' and reads 'oil'"):
        run(RE, point_plan, Proposal(2, point | {"solvent": "ethanol"}))
    with pytest.raises(ValueError, match="string=True"):
        ask(RE, lambda: inspect_motor(drops, axes[solvent], {}))


class Endless(Signal):
    def trigger(self):
        return Status(self)


@pytest.fixture
def stuck(RE):
    """A plan whose exposure never ends, and its shutter."""
    shutter, axes = Signal(name="fs", value=1), {SynAxis(name="x"): Axis("x", 0, 9)}
    detector = Endless(name="det")
    detector.trigger = lambda: Endless.trigger(detector) if shutter.get() else Signal.trigger(detector)
    return plan_of(RE, [detector], axes, shutter=Shutter.of((shutter, 1, 0))), shutter


def test_an_exposure_of_unknown_length_cannot_overrun_the_budget(RE, stuck):
    point_plan, shutter = stuck
    with pytest.raises(OutOfTime):
        run(RE, point_plan, point_plan.measure(at(1), point_plan.clock.now() + 1))
    assert shutter.get() == 0


def test_a_pause_during_an_exposure_closes_the_shutter(RE, stuck, wait_until):
    point_plan, shutter = stuck

    def pause_when_lit(msg):
        lit = msg.command == "trigger" and shutter.get()
        return None, bps.pause() if lit else None

    with pytest.raises(RunEngineInterrupted):
        run(RE, point_plan, at(1), wrap=lambda plan: bpp.plan_mutator(plan, pause_when_lit))
    wait_until(lambda: shutter.get() == 0)


def test_a_pause_while_the_shutter_opens_closes_it_as_soon_as_it_listens(RE, pause_at, wait_until):
    class Slow(Signal):
        def put(self, value, **options):
            time.sleep(0.2)
            history.append(value)
            super().put(value, **options)

    history, shutter = [], Shutter.of((Slow(name="fs", value=0), 1, 0))
    point_plan = plan_of(RE, [SynSignal(name="det")], {SynAxis(name="x"): Axis("x", 0, 9)}, shutter=shutter)
    with pytest.raises(RunEngineInterrupted):
        run(RE, point_plan, at(1), wrap=lambda plan: pause_at(plan, "set", 4))
    wait_until(lambda: history[-2:] == [1, 0], 20)


def test_a_shutter_that_was_opened_during_a_pause_is_closed_before_the_next_move(RE):
    shutter, x, during = Signal(name="fs", value=0), SynAxis(name="x"), []
    x.setpoint.subscribe(lambda **_: during.append(shutter.get()), run=False)
    point_plan = plan_of(
        RE, [SynSignal(name="det")], {x: Axis("x", 0, 9)}, shutter=Shutter.of((shutter, 1, 0))
    )
    with pytest.raises(RunEngineInterrupted):
        run(RE, point_plan, at(1), bps.pause(), at(2))
    shutter.put(1)
    RE.resume()
    assert during == [0, 0]


def test_a_shutter_that_was_left_open_is_closed_before_the_first_point_is_known(RE, stuck):
    point_plan, shutter = stuck

    def wait_for_approval():
        assert shutter.get() == 0
        yield Msg("null")

    run(RE, point_plan, wait_for_approval())


def test_only_a_shutter_that_is_a_plain_pv_is_written_to_by_another_process(strip):
    class Inverted(EpicsSignal):
        def put(self, value, **options):
            super().put(1 - value, **options)

    pv = strip.shutter.pvname
    devices = strip.shutter, Inverted(pv, name="fs"), Signal(name="fs")
    assert list(map(is_one_pv, devices)) == [True, False, False]


def test_one_pv_without_a_readback_needs_a_speed_or_a_wait(RE, strip):
    bare = EpicsSignal(strip.spectrometer.acquire_time.pvname, name="x")
    with pytest.raises(UserError, match="x is only a setpoint"):
        ask(RE, lambda: inspect_motor(bare, Axis("x", 1, 9), {}))
    for axis in (Axis("x", 1, 9, speed=1), Axis("x", 1, 9, settle_s=1)):
        assert not ask(RE, partial(inspect_motor, bare, axis, {})).has_readback
    assert ask(RE, lambda: inspect_motor(strip.cryostream, Axis("T", 200, 300), {})).has_readback


def test_a_halt_during_an_exposure_closes_the_shutter(RE, stuck, wait_until):
    point_plan, shutter = stuck
    lit = threading.Event()
    RE.msg_hook = lambda msg: msg.command == "trigger" and shutter.get() and lit.set()
    threading.Thread(target=lambda: lit.wait(60) and RE.halt()).start()
    with pytest.raises(RunEngineInterrupted):
        run(RE, point_plan, at(1))
    wait_until(lambda: shutter.get() == 0)


@pytest.mark.parametrize("then", ["resume", "abort"])
def test_wherever_a_pause_falls_darks_are_dark_and_each_point_is_lit_once(RE, wait_until, then):
    shutter, x, events, messages = Signal(name="fs", value=1), SynAxis(name="x"), [], []
    detector = SynSignal(lambda: shutter.get() * (10 + x.position), name="det")
    RE.subscribe(lambda _, event: events.append(event["data"]["det"]), "event")

    def measure(pause_before):
        def count(msg):
            messages.append(msg)
            return bpp.pchain(bps.pause(), bpp.single_gen(msg)) if len(
                messages
            ) == pause_before else None, None

        events.clear(), messages.clear(), shutter.put(1)
        point_plan = plan_of(RE, [detector], {x: Axis("x", 0, 9)}, shutter=Shutter.of((shutter, 1, 0)))
        run(RE, point_plan, at(1), at(2), wrap=lambda plan: bpp.plan_mutator(plan, count))

    measure(0)
    for moment in range(2, len(messages)):
        try:
            measure(moment)
        except RunEngineInterrupted:
            getattr(RE, then)()
        else:
            assert len(messages) < moment  # this time it had to wait less often
        lit = [value for value in events if value]
        assert lit == [11, 12][: 2 if then == "resume" else len(lit)] and not any(events[:1]), moment
        wait_until(lambda: shutter.get() == 0)


def test_two_signals_of_one_device_under_one_name_are_refused(RE):
    class Pair(Device):
        gas, sample = Component(Signal), Component(Signal)

    pair = Pair(name="pair")
    pair.gas.name = pair.sample.name = "temperature"
    with pytest.raises(ValueError, match=r"pair\.gas and pair\.sample both report 'temperature'"):
        ask(RE, lambda: inspect_detectors([pair], []))
