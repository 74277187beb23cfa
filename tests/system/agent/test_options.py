"""Earlier data, fidelities, further detectors, choices and objectives, all through `explore`."""

import numpy as np
import pytest
from ophyd import Signal
from ophyd.sim import SynSignal

import sva_bluesky as sva
from sva_bluesky.cli.main import main

pytestmark = pytest.mark.usefixtures("no_picture")


def earlier(rig, scale=1.0):
    return [{"x": x, "pattern": scale * rig.spectrum(x)} for x in np.linspace(0, 10, 12)]


def test_earlier_data_guides_the_first_points_and_costs_none(rig):
    for _ in range(2):
        plan = rig.run(num=5, prior=earlier(rig))
    assert (len(plan.campaign), rig.exposures) == (17, 5)
    assert "all 5 points" in rig.said[-1] and "for 5 new points" in rig.said[-1]
    assert sum(5.4 < x < 6.4 for x in rig.x.targets) >= 2


def test_earlier_data_on_another_abscissa_is_put_on_the_detectors(rig):
    fine, own = np.arange(2, 39.1, 0.25), np.arange(40.0)
    prior = [p | {"pattern": np.interp(fine, own, p["pattern"]), "abscissa": fine} for p in earlier(rig, 3)]
    campaign = rig.run(num=8, prior=prior, abscissa=own).campaign
    assert campaign.y.shape == (20, 40) and [round(t.position) for t in campaign.transitions()] == [6]
    with pytest.raises(ValueError, match="units"):
        rig.run(num=8, prior=prior, abscissa=own + 100, folder=rig.folder / "other")


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize(
    ("setup", "kept"),
    [
        (lambda y: y, True),
        (lambda y: 7 * y, True),
        (lambda y: np.convolve(y, [0.3, 0.4, 0.3], "same"), False),
        (lambda y: y + 4, False),
        (lambda y: np.roll(y, 1), False),
    ],
)
def test_a_prior_is_used_only_if_a_repeat_of_its_point_agrees(rig, setup, kept, noisy):
    rng = np.random.default_rng(1)
    count = (lambda y: rng.poisson(400 * y) / 400) if noisy else np.asarray
    rig.spoil = dict.fromkeys(range(99), count)
    prior = [p | {"pattern": count(setup(p["pattern"]))} for p in earlier(rig)]
    for num in (8, 20):
        plan = rig.run(num=num, prior=prior)
    assert len(plan.campaign) == 20 + 12 * kept and rig.exposures == 20
    assert ("The earlier data are left out" in rig.said[-1]) != kept and "doubtful" not in rig.said[-1]
    [_, found] = (rig.folder / "transitions.csv").read_text().splitlines()
    assert float(found.split(",")[0]) == pytest.approx(6, abs=0.2)


def test_a_prior_is_checked_on_the_way_along_a_one_way_axis_or_else_left_out(rig):
    assert len(rig.run(num=9, one_way="up", prior=earlier(rig)[8:]).campaign) == 13
    assert rig.x.targets == sorted(rig.x.targets) and rig.x.targets[0] < 2
    rig.x.readback.put(5.0)
    plan = rig.run(num=3, one_way="up", prior=earlier(rig)[:4], folder=rig.folder / "late")
    assert len(plan.campaign) == 3 and "none of its positions" in rig.said[-1]


def test_a_series_file_seeds_a_campaign(rig, tmp_path):
    points = earlier(rig)
    x, y = [[p["x"]] for p in points], [p["pattern"] for p in points]
    np.savez(tmp_path / "series.npz", x=x, axis=np.arange(40.0), y=y)
    assert len(rig.run(num=2, prior=tmp_path / "series.npz").campaign) == 14


@pytest.mark.parametrize(("change", "message"), [({"x": 50}, "outside"), ({"pattern": [1, 2]}, "bins")])
def test_bad_earlier_data_is_refused_whole_before_anything_moves(rig, change, message):
    points = earlier(rig)
    with pytest.raises(ValueError, match=message):
        rig.run(num=2, prior=[*points, points[0] | change])
    assert not rig.x.targets and len(rig.run(num=2).campaign) == 2


def test_the_folder_keeps_its_trained_distance_and_refuses_a_retrained_one(rig, tmp_path):
    series, model = (
        rig.run(num=12, folder=tmp_path / "first").folder / "series.npz",
        tmp_path / "m.safetensors",
    )
    assert main(["train", str(series), "--steps", "10", "--out", str(model)]) == 0
    values = rig.run(num=4, distance=model).campaign.values()
    model.unlink()
    np.testing.assert_allclose(sva.load(rig.folder.rename(tmp_path / "moved")).values(), values, atol=1e-5)
    assert main(["train", str(series), "--steps", "11", "--out", str(model)]) == 0
    with pytest.raises(ValueError, match="distance was"):
        rig.run(num=5, distance=str(model), folder=tmp_path / "moved")


def test_a_quick_and_a_slow_measurement_share_a_run_and_a_journal(rig):
    exposure, rng = Signal(name="exposure", value=1.0), np.random.default_rng(0)
    rig.detector.sim_set_func(lambda: rng.poisson(exposure.get() * rig.spectrum(rig.x.readback.get())) + 0.5)
    modes = {"quick": {"seconds": 1, "set": {exposure: 0.05}}, "slow": {"seconds": 10, "set": {exposure: 30}}}
    campaign = rig.run(num=40, modes=modes).campaign
    assert set(campaign.modes) == {"quick", "slow"} and sva.load(rig.folder).modes == campaign.modes
    assert len(campaign) == 40 and [t.position for t in campaign.transitions()] == [pytest.approx(6, abs=0.3)]


def test_a_transition_that_only_the_second_detector_sees_is_found(rig):
    second = SynSignal(lambda: rig.spectrum(rig.x.readback.get() + 3), name="second")
    rig.run(detectors=[rig.detector, second], pattern=["spectrum", "second"], num=30)
    assert [t.position for t in sva.load(rig.folder).transitions()] == pytest.approx([3, 6], abs=0.2)


def test_samples_on_a_changer_get_their_own_transitions_and_keep_them_in_an_export(rig):
    holder = Signal(name="holder", value="A")
    light = SynSignal(lambda: rig.spectrum(rig.x.readback.get() + 3 * (holder.get() == "B")), name="light")
    plan = rig.run(holder, ["A", "B"], rig.x, 0, 10, detectors=[light], num=44)
    assert main(["export", str(rig.folder)]) == 0
    again = sva.analyse(rig.folder / "export" / "campaign.nxs").findings
    for found in (plan.findings.transitions, sva.load(rig.folder).transitions(), again.transitions):
        assert {t.sample: t.position for t in found} == pytest.approx({"A": 6, "B": 3}, abs=0.2)


def test_an_optimum_is_found_among_choices_and_within_a_constraint(rig):
    solvent = Signal(name="solvent", value="water")
    crop = SynSignal(lambda: rig.x.readback.get() + 10.0 * (solvent.get() == "ethanol"), name="crop")
    axes = solvent, ["water", "ethanol"], rig.x, 0, 10
    rig.run(*axes, detectors=[crop], objectives=[sva.Maximise("crop")], constraints=["x <= 7"], num=10)
    [(_, best, _)] = sva.load(rig.folder).get_best_points()
    assert best == {"solvent": "ethanol", "x": pytest.approx(7, abs=0.5)} and max(rig.x.targets) <= 7
