"""The examples in profiles/ that add the agent to a beamline's own profile, and their page."""

import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from sim_iocs.samples import BUILDERS
from sva_bluesky.storage.journal import Journal

PROFILES = Path(__file__).parents[3] / "profiles"


def measure(name, call, folder):
    """Each measurement, and the sample's true pattern there."""
    startup = shutil.copytree(PROFILES / name / "startup", folder / "profile" / "startup")
    assert [path.name for path in startup.iterdir() if "sva_bluesky" in path.read_text()] == ["90-agent.py"]
    code = call.format("strategy='grid', num=2, folder='night', tiled=False")
    command = [
        sys.executable,
        "-m",
        "IPython",
        f"--ipython-dir={folder}",
        "--profile-dir=profile",
        "-c",
        code,
    ]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert "all 2 points are measured" in done.stdout and "failed" not in done.stdout, (
        done.stdout + done.stderr
    )
    with closing(Journal(folder / "night" / "journal.sqlite", read_only=True)) as journal:
        return journal.measurements()


def truth(name, measurement):
    sample = BUILDERS[name]()
    pattern = sample.patterns(np.array([[measurement.position["temperature"]]]))[0]
    return np.interp(measurement.pattern.abscissa, sample.abscissa, pattern)


def test_the_xpdacq_profile_gives_whole_exposures_less_their_darks(tmp_path):
    for m in measure("xpdacq", "xrun(heat(300, 620, exposure=60, {}))", tmp_path):
        inside = (m.pattern.abscissa > 1.2) & (m.pattern.abscissa < 5)
        counts = 100 * 60 * truth("ceramic", m)
        assert m.pattern.dark and np.nanmedian((m.pattern.y / counts)[inside]) == pytest.approx(1, abs=0.1)


def test_the_xanes_profile_gives_a_spectrum_at_each_point(tmp_path):
    for m in measure("xanes", "RE(heat(300, 600, per_step=lambda: xafs(edge_step=5), {}))", tmp_path):
        np.testing.assert_allclose(m.pattern.y, truth("copper-oxide", m), atol=0.01)
