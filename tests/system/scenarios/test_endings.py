"""Scenarios 15 and 16 in the RunEngine's process, and a full disk."""

import resource
import subprocess
import sys

import bluesky.plan_stubs as bps
import bluesky.preprocessors as bpp
import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import Signal

import sva_bluesky as sva

pytestmark = pytest.mark.usefixtures("no_picture")

CAMPAIGN = """
import sys
from bluesky import RunEngine
import sva_bluesky as sva
from sva_bluesky.beamline.simulated import connect

b = connect(int(sys.argv[1]))
options = dict(poni=b.poni, pixel_mask=b.mask, shutter=b.shutter, tiled=False, folder=sys.argv[2])
RunEngine()(sva.explore([b.camera], b.cryostream, 150, 190, num=3, strategy="grid", **options))
"""


def test_15_an_aborted_run_keeps_what_it_measured_and_releases_the_rest(rig, agent):
    proposals, id = [agent.suggest(0, {"x": 0}) for _ in range(5)], Signal(name="sva_id")

    def batch():
        for proposal in proposals[:2]:
            yield from bps.mv(rig.x, proposal.position["x"], id, proposal.id)
            yield from bps.trigger_and_read([rig.detector, rig.x, id])
        yield from bps.pause()

    with pytest.raises(RunEngineInterrupted):
        rig.RE(bpp.run_wrapper(batch(), md={"motors": ["x"]}))
    rig.RE.abort()
    agent.catch_up()
    agent.release("the run was aborted")
    outcomes = [(decision.outcome, decision.detail) for decision in agent.journal.decisions()]
    assert outcomes == [("measured", None)] * 2 + [("released", "the run was aborted")] * 3
    assert len(agent.campaign) == 2 and agent.suggest(0, {"x": 0})


def test_16_after_a_kill_in_mid_ramp_the_gas_flows_and_the_same_call_carries_on(night, wait_until):
    night = night(speedup=200)
    beamline = night.beamline
    port = beamline.cryostream.prefix[3:].split(":")[0]
    with subprocess.Popen([sys.executable, "-c", CAMPAIGN, port, night.folder]) as process:
        try:
            wait_until(lambda: len(night.logged("move")) == 2 or process.poll() is not None, 300)
        finally:
            process.kill()
    wait_until(lambda: beamline.cryostream.position > 169 and night.is_safe())
    assert beamline.shutter.get() == "Closed"
    [first] = sva.load(night.folder).y
    plan = night.run(beamline.cryostream, 150, 190, num=3, shutter=beamline.shutter)
    np.testing.assert_allclose(plan.campaign.x[:, 0], [150, 170, 190], atol=0.6)
    np.testing.assert_array_equal(plan.campaign.y[0], first)
    assert sum(entry["beam"] for entry in night.logged("exposure")) == 3


@pytest.mark.parametrize("room", [None, 0, 100_000], ids=["for nothing", "for no event", "for no pattern"])
def test_a_full_disk_halts_cleanly_and_the_campaign_resumes(rig, room):
    usual, shutter = resource.getrlimit(resource.RLIMIT_FSIZE), Signal(name="shutter", value=0)

    def fill(spectrum):
        """No file of this process can grow beyond that."""
        most = 0 if room is None else (rig.folder / "journal.sqlite").stat().st_size + room
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, usual[1]))
        return spectrum

    options = {"num": 6, "shutter": (shutter, 1, 0), "dark": False}
    rig.spectrum, rig.spoil = lambda x: np.linspace(1, 2 + x, 10_000), {5: fill}
    try:
        with pytest.raises(OSError, match=r"journal\.sqlite cannot be written"):
            rig.run(**options)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (shutter.get(), rig.exposures, rig.emitted("stop")[0]["exit_status"]) == (0, 5, "fail")
    assert len(sva.load(rig.folder)) == 3
    assert len(set(rig.run(**options).campaign.x[:, 0])) == 6
    assert len(np.load(rig.folder / "series.npz")["x"]) == 6


def test_16_a_fixed_design_resumes_although_no_readback_equals_its_request(rig):
    rig.x.behave = lambda target: target + 0.003
    for num in (70, 80):
        plan = rig.run(num=num, strategy="sobol")
    assert len(plan.campaign) == len(set(rig.x.targets)) == rig.exposures == 80
    assert rig.query("SELECT verdict FROM suggestions WHERE outcome = 'dropped'") == []
