"""Sweeps through the real manager, several to a plan."""

import numpy as np
import pytest

from sva_bluesky.agent.adjudication.commands import SetMode
from sva_bluesky.beamline.simulated import connect
from sva_bluesky.errors import UserError
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.queueserver.check import CheckResult, check

pytestmark = pytest.mark.usefixtures("no_picture")


@pytest.fixture
def beamline(stack, tables):
    """Four exposures fill a plan."""
    beamline = connect(stack.simulator.port)
    beamline.spectrometer.acquire_time.set(3).wait()
    beamline.cryostream.move(400)
    tables["axes"][0] |= {"low": 400, "high": 410, "fly": True}
    tables["campaign"] = {"num": 10, "strategy": "grid"}
    yield beamline
    beamline.spectrometer.acquire_time.set(30).wait()


def test_it_is_checked_flies_and_carries_on(tables, beamline, operator, start, wait_until):
    tables["axes"][0]["one_way"] = "up"
    found = {name: (result, words) for name, result, words in check(CampaignFile.of(tables))}
    assert CheckResult.FAILED not in {result for result, _ in found.values()}
    assert found["limits"][1].endswith("it flies at up to 0.1 K/s, and its rate is set by cryostream_rate")
    first = start(tables)
    wait_until(lambda: first.read("measurements"))
    assert first.stop() == "stopped"
    service = start(tables)
    assert service.finish() == "ended"
    sweeps = [d.proposal.sweep["temperature"] for d in service.read("decisions") if d.outcome == "measured"]
    frames = service.read("measurements")
    assert len(frames) == len(sweeps) == 10 and len({m.run for m in frames}) == 3
    assert (np.diff(np.ravel(sweeps)) >= 0).all() and 403 <= sweeps[-1][1] < 404
    np.testing.assert_allclose([m.position["temperature"] for m in frames], np.mean(sweeps, 1), atol=0.8)
    wait_until(lambda: beamline.cryostream.rate.get() == 360)


def test_a_plan_that_waits_is_taken_back_whole(tables, beamline, start, held_up, waiting, wait_until):
    theirs = held_up()
    service = start(tables)
    wait_until(waiting)
    assert len(service.handle.pending) == 4
    service.handle.steer(SetMode(mode="paused"))
    wait_until(lambda: not waiting() and not service.handle.pending)
    assert [decision.outcome for decision in service.read("decisions")] == ["released"] * 4
    theirs.unlink()


def test_a_plan_that_fails_is_one_failure(tables, beamline, start):
    beamline.faults.shutdown.put(1, wait=True)
    try:
        service = start(tables | {"max_failures": 2})
        assert service.finish() == "halted" and "Shutdown Fail" in service.detail
    finally:
        beamline.cryostream.command.put(10, wait=True)
    assert [d.outcome for d in service.read("decisions")] == ["failed", *["released"] * 3] * 2
    assert beamline.cryostream.rate.get() == 360


def test_time_is_an_axis(tables, start):
    tables |= {"axes": [{"name": "elapsed", "low": 0, "high": 3e4, "fly": True}], "campaign": {"num": 3}}
    assert CheckResult.FAILED not in {result for _, result, _ in check(CampaignFile.of(tables))}
    service = start(tables)
    assert service.finish() == "ended"
    times = [m.position["elapsed"] for m in service.read("measurements")]
    assert len(times) == 3 and times[0] > 15 and (np.diff(times) >= 30).all() and times[-1] > 2e4


def test_the_beamlines_own_plan_cannot_fly(tables, gated):
    tables["axes"][0]["fly"] = True
    with pytest.raises(UserError, match="need sva_measure"):
        CampaignFile.of(tables)
