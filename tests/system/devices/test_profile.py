"""profiles/ophyd-async, and the examples of the pages on devices and frames."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from heater import Heater
from ophyd import Signal

import sva_bluesky as sva
from sim_iocs import launch
from sva_bluesky.queueserver.campaign_file import CampaignFile

STARTUP = Path(__file__).parents[3] / "profiles" / "ophyd-async" / "startup"


def test_the_profile_steps_and_flies_by_the_thermocouple(tmp_path, examples):
    beamline, agent = (path.read_text() for path in sorted(STARTUP.glob("*.py")))
    assert "sva_bluesky" not in beamline
    options = "strategy='grid', tiled=False, dashboard=False, speedup=500"
    call = examples("devices.md")[-1].replace("400, 700, num=30, speedup=100", f"320, 420, {options}, {{}}")
    calls = [call.format("num=3, folder='steps'"), call.format("num=3, fly=True, dwell_s=30, folder='flown'")]
    with launch("ceramic", speedup=500, offset=-20) as sim:
        sim.wait_ready()
        script, environment = (
            "\n".join([beamline, agent, *calls]),
            os.environ | {"SVA_SIM_PORT": str(sim.port)},
        )
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    stepped, flown = (sva.load(tmp_path / name) for name in ("steps", "flown"))
    np.testing.assert_allclose(sorted(stepped.x[:, 0]), [320, 370, 400], atol=1)
    assert stepped.axes[0].name == "sample_T" and stepped.abscissa.max() > 5
    assert len(flown) == 3 and flown.axes[0].fly


def test_the_examples_are_valid_calls(examples, rig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    furnace, plans = Heater(lambda at: at), []
    names = {name: Signal(name=name) for name in ("valve", "i0", "detector_z", "heater_setpoint")}
    names |= dict.fromkeys(("det", "pilatus", "camera"), rig.detector)
    names |= dict.fromkeys(("probe", "heater_temperature"), furnace.probe)
    names |= dict.fromkeys(("furnace", "cryostream"), furnace)
    names |= {"sva": sva, "RE": plans.append, "stage": SimpleNamespace(x=rig.x, y=rig.y)}
    for block in [*examples("devices.md"), *examples("frames.md")]:
        if "sva.explore" in block:
            exec(block, names)
    assert len(plans) == 8
    [table] = map(tomllib.loads, examples("devices.md", "toml"))
    whole = tomllib.loads(examples("queueserver.md", "toml")[0])
    assert CampaignFile.of(whole | table).axes[0].device == "furnace"
