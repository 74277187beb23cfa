"""`sva demo quantum-dots`, as a process, and its robot."""

import csv
import subprocess
import sys

import pytest

from sim_iocs.robot import emission
from sva_bluesky.cli.main import main
from sva_bluesky.demo.campaigns import RECIPE, SYNTHESES


def recipes(path):
    with path.open() as file:
        return [[float(row[name]) for name in RECIPE] for row in csv.DictReader(file)]


@pytest.mark.parametrize(("way", "points"), [([], 10), (["--via", "queueserver"], 3)])
def test_three_campaigns_run_on_the_robot(tmp_path, way, points):
    command = [sys.executable, "-m", "sva_bluesky.cli.main", "demo", "quantum-dots", "--speedup", "5000"]
    done = subprocess.run(
        [*command, *way, "--points", str(points), "--out", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0 and "A Pareto set of" in done.stdout, done.stdout + done.stderr
    for name in SYNTHESES:
        assert len(recipes(tmp_path / name / "measurements.csv")) == points
        assert (tmp_path / name / "summary.png").exists()
        miss = abs(emission(*recipes(tmp_path / name / "best.csv")[0]) - 520)
        assert miss < 8 or way
    assert all(t <= 250 and d <= 30 for _, t, d in recipes(tmp_path / "constrained" / "measurements.csv"))


def test_an_option_of_another_demo_is_refused(tmp_path, capsys):
    assert main(["demo", "quantum-dots", "--precision", "1", "--out", str(tmp_path / "dots")]) == 2
    assert "--precision" in capsys.readouterr().err and not (tmp_path / "dots").exists()


def test_the_robot_takes_no_step_out_of_turn_and_no_impossible_recipe(wafer, wait_until):
    robot = wafer.robot
    robot.react.put(1)
    wait_until(lambda: robot.state.get() == "Fault")
    with pytest.raises(ValueError, match="300"):
        robot.temperature.put(400)
    robot.temperature.set(200).wait()
    robot.trigger().wait()
    assert robot.read()["yield"]["value"] == pytest.approx(85, abs=10)
    assert robot.wavelength.get()[robot.spectrum.get().argmax()] == pytest.approx(
        emission(0.5, 200, 5), abs=15
    )
