"""A frame without beam never becomes data, and a faint or blank sample is not mistaken for one."""

import numpy as np
import pytest
from ophyd import Signal
from ophyd.sim import SynSignal

import sva_bluesky as sva

pytestmark = pytest.mark.usefixtures("no_picture")
BINS = np.arange(300)
DARKS = {
    "flat": np.ones(300),
    "strips": 1 + 0.8 * np.cos(2.4 * (BINS // 32)),
    "slope": 0.3 + BINS / 214,
    "pixels": np.random.default_rng(5).uniform(0.3, 1.7, 300),
}


def sample(x):
    peaks = (40, 120, 200) if x < 6 else (60, 150, 260)
    return 100 + sum(4000 * np.exp(-((BINS - peak) ** 2) / 18) for peak in peaks)


def light(rig, beam=lambda exposure: True, dark="flat", level=130, scattering=sample):
    """At this level, the dark is a quarter of the counts."""
    rng, rig.lit = np.random.default_rng(0), {}

    def expose():
        rig.exposures += 1
        rig.has_beam = beam(rig.exposures)
        return rng.poisson(level * DARKS[dark] + rig.has_beam * scattering(rig.x.readback.get())).astype(
            float
        )

    rig.detector.sim_set_func(expose)
    rig.RE.subscribe(lambda _, event: rig.lit.update({event["uid"]: rig.has_beam}), "event")


def holds_the_truth(rig, plan, num, within=0.25):
    used = rig.query("SELECT event FROM measurements WHERE refusal IS NULL")
    assert len(used) == len(plan.campaign) == num and all(rig.lit[uid] for (uid,) in used)
    assert [t.position for t in plan.campaign.transitions()] == [pytest.approx(6, abs=within)]
    return True


@pytest.mark.parametrize("dark", DARKS)
@pytest.mark.parametrize("dump", [range(1, 5), range(6, 9), range(15, 18)])
def test_a_dump_leaves_no_dark_frame_and_no_gap(rig, dark, dump):
    light(rig, lambda exposure: exposure not in dump, dark)
    plan = rig.run(num=25)
    assert holds_the_truth(rig, plan, 25) and np.diff([0, *np.sort(plan.campaign.x[:, 0]), 10]).max() < 1
    np.testing.assert_array_equal(sva.load(rig.folder).y, plan.campaign.y)


@pytest.mark.parametrize("dark", DARKS)
@pytest.mark.parametrize("dump", [range(1, 4), range(8, 11)])
def test_a_dump_on_a_one_way_axis(rig, dark, dump):
    light(rig, lambda exposure: exposure not in dump, dark)
    assert holds_the_truth(rig, rig.run(num=25, one_way="up"), 25, 0.5)
    assert rig.x.targets == sorted(rig.x.targets)


@pytest.mark.parametrize("options", [{}, {"one_way": "up"}])
def test_with_no_beam_at_all_it_halts(rig, options):
    light(rig, lambda _: False)
    plan = rig.run(num=25, beam_timeout_s=0, **options)
    assert plan.gave_up and "no beam" in plan.ending and not len(plan.campaign)
    assert not options or set(rig.x.targets) == {0}


@pytest.mark.parametrize("dark", ["flat", "pixels"])
@pytest.mark.parametrize(("offset", "dump"), [(3.0, range(1, 4)), (25_000.0, range(8, 11))])
def test_a_monitor_that_never_reads_zero(rig, dark, offset, dump):
    light(rig, lambda exposure: exposure not in dump, dark)
    monitor = SynSignal(lambda: offset + 100_000 * (rig.exposures not in dump), name="i0")
    plan = rig.run(detectors=[rig.detector, monitor], monitor="i0", num=25)
    assert holds_the_truth(rig, plan, 25) and plan.campaign.y.max() > 4000


@pytest.mark.parametrize("dark", ["flat", "strips"])
@pytest.mark.parametrize("edge", [3, 6])
@pytest.mark.parametrize("options", [{}, {"one_way": "up"}])
def test_a_sample_that_becomes_twenty_times_fainter_is_measured(rig, dark, edge, options):
    light(rig, dark=dark, level=5, scattering=lambda x: sample(x) / (20 if x > edge else 1))
    plan = rig.run(num=25, beam_timeout_s=0, **options)
    assert len(plan.campaign) == 25 and rig.exposures <= 28 and "failed" not in rig.said[-1]
    assert pytest.approx(6, abs=0.5) in [t.position for t in plan.campaign.transitions()]


@pytest.mark.parametrize("present", [lambda x: x > 2, lambda x: x < 8])
def test_a_part_without_sample_is_measured_once_the_beam_is_seen_elsewhere(rig, present):
    light(rig, scattering=lambda x: sample(0) * present(x))
    plan = rig.run(num=25, beam_timeout_s=0, max_failures=30)
    assert len(plan.campaign) == 25 and rig.exposures < 45
    assert [min(t.position, 10 - t.position) for t in plan.campaign.transitions()] == [
        pytest.approx(2, abs=0.2)
    ]


def test_a_pattern_that_only_looks_like_noise_is_used(rig):
    phases = np.random.default_rng(0).uniform(500, 1500, (2, 300))
    light(rig, scattering=lambda x: phases[int(x > 6)])
    assert holds_the_truth(rig, rig.run(num=25), 25) and rig.exposures <= 27


def test_stored_runs_that_began_without_beam_give_the_same_answer(rig):
    light(rig, lambda exposure: exposure > 4, "strips")
    plan = rig.run(num=25, tiled=True)
    with sva.open_tiled(rig.folder) as client:
        np.testing.assert_array_equal(sva.analyse(client).campaign.x, plan.campaign.x)


def test_a_prior_is_not_refuted_by_a_frame_without_beam(rig):
    light(rig, lambda exposure: exposure > 2, "strips")
    rng, xs = np.random.default_rng(1), np.linspace(0, 10, 12)
    prior = [{"x": x, "pattern": rng.poisson(130 * DARKS["strips"] + sample(x))} for x in xs]
    assert len(rig.run(num=8, prior=prior).campaign) == 20 and "left out" not in rig.said[-1]


def test_the_noise_of_a_shared_dark_is_no_pattern(rig):
    shutter = Signal(name="shutter", value=0)
    light(rig, lambda exposure: shutter.get() and exposure > 20)
    assert holds_the_truth(
        rig, rig.run(num=25, shutter=(shutter, 1, 0), beam_timeout_s=0, max_failures=30), 25
    )


def test_a_weak_sample_on_a_dark_that_varies_more_than_it_does(rig):
    light(rig, lambda exposure: exposure not in range(8, 12), "slope", 400, lambda x: sample(x) / 15)
    assert holds_the_truth(rig, rig.run(num=25), 25)


def test_dark_frames_of_an_earlier_session_are_taken_back(rig):
    light(rig, lambda exposure: exposure > 5, "pixels")
    rig.run(num=4)
    assert holds_the_truth(rig, rig.run(num=25), 25)


@pytest.mark.parametrize("dump", [(), *(range(first, first + 5) for first in range(8, 30, 3))])
def test_a_round_wafer_with_blank_corners(rig, dump):
    def on_wafer(x, y):
        return np.hypot(x - 5, y - 5) < 4

    light(rig, lambda n: n not in dump, scattering=lambda x: sample(x) * on_wafer(x, rig.y.readback.get()))
    campaign = rig.run(
        rig.x, 0, 10, rig.y, 0, 10, num=30, strategy="no-gp", beam_timeout_s=0, max_failures=30
    ).campaign
    assert (campaign.y.max(1) > 1000).tolist() == on_wafer(*campaign.x.T).tolist()
    assert len(campaign) == 30 and rig.exposures < (70 if dump else 50)
