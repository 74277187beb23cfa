import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from sim_iocs import launch

PROFILE = Path(__file__).parents[3] / "profiles" / "simulated"


def ipython(folder, code, **environment):
    shutil.copytree(PROFILE / "startup", folder / "profile" / "startup")
    done = subprocess.run(
        [sys.executable, "-m", "IPython", f"--profile-dir={folder / 'profile'}", "-c", code],
        cwd=folder,
        env={**os.environ, "IPYTHONDIR": str(folder / "ipython"), **environment},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and "Traceback" not in done.stdout + done.stderr, done.stdout + done.stderr
    return done.stdout


def measured(folder):
    with (folder / "night" / "measurements.csv").open() as file:
        return list(csv.DictReader(file))


def test_the_profile_starts_its_own_simulator_and_explores_it(tmp_path):
    code = (
        "import sys, psutil; assert 'torch' not in sys.modules; "
        "print('pid', psutil.Process().children()[0].pid); "
        "RE(explore_sample(num=2, strategy='grid', folder='night', candidates=[[150.], [160.]]))"
    )
    printed = ipython(tmp_path, code)
    assert "import sva_bluesky as sva" in printed
    assert [float(row["temperature"]) for row in measured(tmp_path)] == pytest.approx([150, 160], abs=0.5)
    assert list((tmp_path / "sva-campaigns" / "frames").glob("*.h5"))
    assert not psutil.pid_exists(int(printed.split("pid ")[1].split()[0]))


def test_the_first_campaign_of_the_manual_runs_in_the_profile(tmp_path, examples):
    assert "transitions in temperature" in ipython(tmp_path, *examples("first-campaign.md"))


def test_the_profile_joins_a_running_simulator(tmp_path):
    with launch("sine-wafer") as sim:
        sim.wait_ready()
        code = "RE(sva.explore([detector], stage_x, 0, 1, stage_y, 0, 1, num=4, folder='night'))"
        assert "Wafer with a sine boundary" in ipython(tmp_path, code, SVA_SIM_PORT=str(sim.port))
    assert len({(row["x"], row["y"]) for row in measured(tmp_path)}) == 4
