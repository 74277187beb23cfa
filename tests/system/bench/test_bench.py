import csv
from dataclasses import replace

import numpy as np
import pytest
from matplotlib.image import imread

from sva_bluesky.bench import samples, strategies, trials
from sva_bluesky.bench.problem import recorded, short_tour, simulated
from sva_bluesky.bench.results import ErrorCurve, curves
from sva_bluesky.bench.text import against_sweeps
from sva_bluesky.cli.main import main


def bench(folder, *args):
    assert main(["bench", *map(str, args), "--out", str(folder)]) == 0
    with (folder / "bench.csv").open() as file:
        return list(csv.DictReader(file))


def final_errors(rows, points):
    return {(r["strategy"], r["seed"]): float(r["error"]) for r in rows if r["points"] == str(points)}


@pytest.fixture
def series(tmp_path):
    """101 patterns, 2 K apart, with a step at 351 K."""
    kelvin, q = np.linspace(200, 400, 101), np.linspace(1, 5, 80)
    after = 0.5 + 0.5 * np.tanh(kelvin[:, None] - 351)
    y = (1 - after) * np.exp(-((q - 2) ** 2) * 20) + after * np.exp(-((q - 4) ** 2) * 20)
    path = tmp_path / "=$a_{b$.npz"
    np.savez(path, x=kelvin, axis=q, y=y + np.random.default_rng(0).normal(0, 1e-3, y.shape))
    return path


def test_every_strategy_runs_and_is_tabled_and_drawn(tmp_path, capsys):
    rows = bench(tmp_path, "four-phase", "--seeds", 2, "--points", 12, "--workers", 1)
    errors, printed = final_errors(rows, 12), capsys.readouterr().out
    assert set(errors) == {(name, seed) for name in strategies.NAMES for seed in "01"}
    assert all(0 < error < 0.25 for error in errors.values())
    assert all(float(row["decision_ms"]) > 0 for row in rows)
    assert f"{np.sqrt(errors['grid', '0'] * errors['grid', '1']):.2e}" in printed
    assert imread(tmp_path / "four-phase.png").std() > 0.05


def test_a_cluster_gives_the_same_errors_as_one_process(tmp_path):
    from distributed import LocalCluster

    args = ("rings", "grains-3d", "--seeds", 1, "--points", 12, "--strategies", "sobol,adaptive")
    private = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **private) as cluster:
        rows = bench(tmp_path, *args, "--scheduler", cluster.scheduler_address)
    for name in args[:2]:
        here = trials.run(simulated(name, 12), trials.Trial("sobol", "", 0, (12,)))
        there = final_errors([row for row in rows if row["sample"] == name], 12)
        assert there["sobol", "0"] == pytest.approx(here.errors[0], rel=1e-5)
        assert (tmp_path / f"{name}.png").exists()


def test_a_series_with_one_sharp_step_saves_beam_time(series, tmp_path, capsys):
    options = ("--points", 20, "--dwell", 300, "--speed", 1, "--distance", "euclidean", "--workers", 1)
    rows = bench(tmp_path, series, "--seeds", 1, "--strategies", "default,grid", *options)
    printed = capsys.readouterr().out
    assert "The whole series, 101 points, takes 8 h 28 min" in printed  # 101 × 300 s + 200 s
    assert " saved (" in next(line for line in printed.splitlines() if line.startswith("  20 "))
    assert final_errors(rows, 20)["default", "0"] < final_errors(rows, 20)["grid", "0"] / 5
    assert {row["sample"] for row in rows} == {"series"}  # a file's name never reaches a spreadsheet


@pytest.mark.parametrize(("strategy", "variant"), [("random", ""), ("adaptive", "1D")])
def test_on_a_series_only_recorded_positions_are_measured_and_travel_is_charged(series, strategy, variant):
    problem = recorded(series, speed=0.5, dwell_s=10)
    outcome = trials.run(problem, trials.Trial(strategy, variant, 0, (30,)))
    kelvin = outcome.x[:, 0]
    assert len(set(kelvin)) == 30 and set(kelvin) <= set(problem.recorded[:, 0])
    route = np.sort(kelvin) if strategy == "random" else kelvin
    assert outcome.beam_s == pytest.approx([300 + abs(np.diff(route, prepend=200)).sum() / 0.5])
    assert problem.beam_s(problem.build(0), problem.recorded, any_order=True) == pytest.approx(1010 + 400)


def test_a_grid_on_an_uneven_series_is_priced_as_one_sweep(tmp_path):
    kelvin = np.r_[0:100:10, 50.5:53:0.1, 100]
    np.savez(path := tmp_path / "uneven.npz", x=kelvin, axis=[1, 2], y=np.c_[kelvin + 1, 200 - kelvin])
    problem = recorded(path, distance="euclidean", speed=1, dwell_s=10)
    outcome = trials.run(problem, trials.Trial("grid", "", 0, (25,)))
    assert outcome.beam_s == pytest.approx([250 + 100])


def test_a_shuffled_lattice_is_toured_almost_without_waste():
    points = np.random.default_rng(0).permutation(np.argwhere(np.ones((12, 12)))).astype(float)
    route = short_tour(np.zeros(2), points)
    assert sorted(route.tolist()) == sorted(points.tolist())
    assert abs(np.diff(route, axis=0)).max(1).sum() < 1.1 * 143


def test_a_real_scattered_series_is_reconstructed_exactly_from_all_its_points(shared_data):
    problem = recorded(shared_data("fegapd-spread/series.npz"))
    few, every = trials.run(problem, trials.Trial("random", "", 0, (30, 278))).errors
    assert every < 1e-6 * few


def test_the_sweep_to_beat_is_the_smallest_that_is_as_accurate():
    def curve(counts, errors):
        counts = np.array(counts)
        return ErrorCurve(
            "", "", counts, np.array([errors]), 10.0 * counts[None], np.zeros(1), np.zeros((1, 1))
        )

    found = against_sweeps(curve([10, 20, 30], [9, 2.5, 0.1]), curve([8, 20, 40, 80], [8, 4, 2, 1]))
    assert [(sweep, verdict) for _, _, sweep, _, verdict in found] == [
        ("8", "20 s lost (25%)"),
        ("40", "3 min saved (50%)"),
        ("over 80", "8 min saved (62%), or better"),
    ]


def test_the_better_learner_counts_whatever_order_trials_end_in():
    problem = simulated("steps", 8)
    planned = list(trials.plan(problem, ["adaptive"], seeds=2))
    errors = {("1D", 0): 1.0, ("1D", 1): 100.0, ("1D curvature", 0): 4.0, ("1D curvature", 1): 16.0}
    outcomes = [trials.TrialResult(t, np.zeros((8, 1)), [errors[t.variant, t.seed]], [0], 0) for t in planned]
    best = curves(problem, outcomes[::-1])["adaptive"]
    assert (best.variant, best.errors.tolist(), best.error_at(8)) == (
        "1D curvature",
        [[4], [16]],
        pytest.approx(8),
    )


def test_the_grid_is_laid_afresh_for_each_size():
    problem = replace(simulated("smooth"), points=16)
    for trial in trials.plan(problem, ["grid"], seeds=1):
        assert trials.run(problem, trial).x[:, 0] == pytest.approx(
            np.linspace(0, 1, trial.counts[-1]), abs=1e-6
        )


def test_without_python_adaptive_it_is_left_out_unless_asked_for(monkeypatch):
    monkeypatch.setattr(strategies, "find_spec", lambda name: None)
    assert strategies.chosen(None) == list(strategies.CAMPAIGNS)
    with pytest.raises(ValueError, match="not installed"):
        strategies.chosen(["adaptive"])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["ring"], "no sample 'ring'"),
        (["rings+pink"], "no noise 'pink'"),
        (["absent.npz"], "absent.npz"),
        (["--strategies", "ours"], "no strategy 'ours'"),
        (["--seeds", "0"], "--seeds must be"),
        (["--workers", "0"], "--workers must be"),
        (["--points", "3"], "points must be from 8"),
        (["--distance", "far"], "no distance 'far'"),
        (["--speed", "2"], "are for a series.npz"),
        (["SERIES", "--points", "102"], "from 8 to 101"),
        (["SERIES", "--speed", "0"], "speed must be above 0"),
    ],
)
def test_a_mistake_exits_2_before_any_work(args, message, series, tmp_path, capsys):
    args = [str(series) if arg == "SERIES" else arg for arg in args]
    assert main(["bench", *args, "--out", str(tmp_path / "out")]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_list_names_every_sample(capsys):
    assert main(["bench", "--list"]) == 0
    assert ", ".join(samples.SHAPES) in capsys.readouterr().out


def test_a_peer_whose_mesh_fails_is_scored_on_what_it_had():
    outcome = trials.run(simulated("grains+outlier"), trials.Trial("adaptive", "ND", 1, (200,)))
    assert 12 < len(outcome.x) < 200 and 0 < outcome.errors[0] < 1
