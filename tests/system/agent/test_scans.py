"""`explore` with a scan of energy at each point, on soft devices."""

import subprocess
import sys
from types import SimpleNamespace

import bluesky.plan_stubs as bps
import bluesky.plans as bp
import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import Component, Device, Signal
from ophyd.sim import NullStatus, SynAxis
from scipy.special import expit

import sva_bluesky as sva

pytestmark = pytest.mark.usefixtures("no_picture")
ENERGIES = np.linspace(7100, 7140, 8)
GRID = {"num": 3, "strategy": "grid", "dashboard": False, "max_failures": 2}
XANES = {"pattern": "log(I0/It)", "abscissa": "energy", **GRID}


def absorption(energy, x):
    return 0.3 + expit((energy - 7120 + x) / 4)


class Electrometer(Device):
    I0, It = Component(Signal, value=1.0), Component(Signal, value=1.0)

    def __init__(self, x, mono):
        super().__init__(name="quadem")
        self.I0.name, self.It.name = "I0", "It"
        self.x, self.mono, self.beam, self.offset = x, mono, lambda: 1.0, 0.0

    def trigger(self):
        flux = 100 * self.beam()
        self.I0.put(self.offset + flux)
        self.It.put(self.offset + flux * np.exp(-absorption(self.mono.position, self.x.readback.get())))
        return NullStatus()


@pytest.fixture
def xas(rig):
    mono = SynAxis(name="energy")
    quadem = Electrometer(rig.x, mono)

    def by_hand(detectors):
        for energy in ENERGIES:
            yield from bps.mv(mono, energy)
            yield from bps.trigger_and_read([*detectors, mono])

    def is_right():
        found = rig.measured()
        np.testing.assert_allclose(
            [m.pattern.y for m in found], [absorption(ENERGIES, x) for x in (0, 5, 10)]
        )
        return [m.position["x"] for m in found] == [0, 5, 10]

    return SimpleNamespace(
        quadem=quadem,
        mono=mono,
        is_right=is_right,
        plan=lambda per_step, **options: rig.plan(detectors=[quadem], per_step=per_step, **XANES | options),
        by_hand=by_hand,
        scan=lambda: bp.list_scan([quadem], mono, ENERGIES),
    )


def test_a_scan_is_one_pattern_live_and_from_tiled(rig, xas):
    rig.RE(plan := xas.plan(xas.scan, tiled=True))
    assert xas.is_right() and plan.findings.abscissa_label == "energy"
    with sva.open_tiled(plan.folder) as client:
        points = sva.read(client)
    np.testing.assert_allclose([p["pattern"] for p in points], [m.pattern.y for m in rig.measured()])


def test_a_step_that_scans_without_a_run_gets_one_for_each_point_and_darks(rig, xas):
    shutter = Signal(name="fs", value=0)
    xas.quadem.beam, xas.quadem.offset = shutter.get, 3.0
    assert len(rig.RE(xas.plan(xas.by_hand, shutter=(shutter, 1, 0)))) == 3 and xas.is_right()


def test_a_flyers_pages_are_one_pattern(rig, xas):
    class Flyer:
        name, parent = "fly", None

        def collect_pages(self):
            mu = absorption(ENERGIES, rig.x.readback.get())
            data = {"energy": list(ENERGIES), "I0": [9.0] * 8, "It": list(9 * np.exp(-mu))}
            yield {"data": data, "timestamps": {key: [0.0] * 8 for key in data}, "time": [1.0] * 8}

        def describe_collect(self):
            keys = {key: {"source": "", "dtype": "number", "shape": []} for key in ("energy", "I0", "It")}
            return {"primary": keys}

        def kickoff(self):
            return NullStatus()

        complete = kickoff

    rig.RE(xas.plan(lambda: bp.fly([Flyer()])))
    assert xas.is_right()


@pytest.mark.parametrize("form", ["scan", "by_hand"])
def test_a_pause_gives_up_half_a_scan_and_takes_it_again(rig, xas, pause_at, form):
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(xas.plan(getattr(xas, form)), "save", 12))
    rig.RE.resume()
    [refused] = [m.refusal for m in rig.measured(every=True) if m.refusal]
    assert xas.is_right() and refused == "the scan ended with the status 'abort' after 4 points"


def test_a_scan_during_which_the_beam_went_is_taken_again(rig, xas):
    exposures = iter(range(1000))
    xas.quadem.beam = lambda: 0.001 if next(exposures) in (13, 14, 15) else 1.0
    rig.RE(xas.plan(xas.scan))
    assert xas.is_right() and "no beam" in rig.measured(every=True)[1].refusal


@pytest.mark.parametrize("form", ["scan", "by_hand"])
def test_without_an_abscissa_the_first_scan_ends_it_with_advice(rig, xas, form):
    with pytest.raises(sva.UserError, match="set abscissa to 'energy'"):
        rig.RE(xas.plan(getattr(xas, form), abscissa=None))
    assert rig.x.targets == [0] and not rig.measured()


def test_a_wrong_abscissa_is_named_after_the_first_scan(rig, xas):
    with pytest.raises(sva.UserError, match=r"abscissa='dcm' is not among .* energy"):
        rig.RE(xas.plan(xas.scan, abscissa="dcm"))
    assert rig.x.targets == [0]


def test_a_formula_of_single_numbers_needs_no_scan(rig, xas):
    xas.mono.set(7120).wait()
    rig.RE(xas.plan(None, abscissa=None))
    np.testing.assert_allclose(
        [m.pattern.y[0] for m in rig.measured()], absorption(7120, np.array([0, 5, 10]))
    )


def test_a_single_number_as_the_abscissa_needs_a_plan_that_scans_it(rig, xas):
    with pytest.raises(sva.UserError, match="a plan must scan it at each point"):
        rig.run(detectors=[xas.quadem, xas.mono], **XANES)


DIES = """
import os, sys, numpy as np, bluesky, bluesky.plans as bp, ophyd.sim
import sva_bluesky as sva, sva_bluesky.api, sva_bluesky.agent.session as session
session.draw = lambda *_: None

def live(events):
    x, mono = ophyd.sim.SynAxis(name="x"), ophyd.sim.SynAxis(name="energy")
    det = ophyd.sim.SynSignal(lambda: 1.0 + mono.position * x.position, name="det")
    options = dict(num=3, strategy="grid", folder=sys.argv[1], tiled=False, dashboard=False, report=len)
    options |= dict(per_step=lambda: bp.scan([det], mono, 0, 4, 5), abscissa="energy")
    plan = sva.explore([det], x, 1, 3, **options)
    left = iter(range(events, -99, -1))
    bluesky.RunEngine()(plan, {"event": lambda *_: next(left) or os.kill(os.getpid(), 9)})

for events in (7, 3, 99):
    if not (child := os.fork()):
        live(events)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_it_carries_on_after_kill_9_in_the_middle_of_a_scan(rig):
    lives = subprocess.run([sys.executable, "-c", DIES, rig.folder], capture_output=True, text=True)
    assert lives.stdout.split() == ["-9", "-9", "0"], lives.stderr
    found = sorted(rig.measured(), key=lambda m: m.position["x"])
    np.testing.assert_allclose([m.pattern.y for m in found], 1 + np.outer([1, 2, 3], range(5)))


def test_the_examples_of_the_manual_run(rig, xas, examples, tmp_path, monkeypatch):
    """With fewer points than a night has."""
    monkeypatch.chdir(tmp_path)
    explore, plans = sva.explore, []

    def briefly(*args, **options):
        folder = {"folder": str(len(plans)), "tiled": False}
        plans.append(explore(*args, **options | GRID | folder | {"num": 2}))
        return plans[-1]

    monkeypatch.setattr(sva, "explore", briefly)
    rig.x.limits, xas.quadem.x, xas.mono.readback.name = (0, 1000), rig.y, "dcm_energy"
    names = {
        "RE": rig.RE,
        "furnace": rig.x,
        "probe": Signal(name="probe"),
        "quadem": xas.quadem,
        "xafs": xas.scan,
    }
    names |= {"det": rig.detector, "pe1c": rig.detector, "ct": lambda detectors, _: bp.count(detectors)}
    exec("\n".join(examples("own-plans.md")), names)
    assert [len(plan.campaign) for plan in plans] == [2, 2, 2]
