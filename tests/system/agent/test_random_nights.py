"""Seeded mixtures of commands, faults, pauses and restarts, judged by what the devices saw."""

import random
from contextlib import suppress

import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from ophyd import Signal

import sva_bluesky as sva
from sva_bluesky.agent.adjudication.commands import Exclude, Narrow, Point, Suggest
from sva_bluesky.agent.handle import AgentHandle, stored_status
from sva_bluesky.storage.folder import read_settings
from sva_bluesky.storage.journal import Journal

pytestmark = pytest.mark.usefixtures("no_picture")


@pytest.mark.parametrize("seed", range(4))
def test_the_hardware_stays_safe_and_the_data_true(rig, pause_at, seed):
    luck, noise, shutter = random.Random(seed), np.random.default_rng(seed), Signal(name="shutter", value=0)
    options = {"num": 30, "shutter": (shutter, 1, 0), "one_way": [None, "up"][seed % 2], "dashboard": False}
    narrowed = []

    def move(target):
        assert shutter.get() == 0
        return target - 0.5 * (luck.random() < 0.04)  # it stops short

    def expose():
        low, roll = luck.uniform(-2, 9), luck.random()
        if narrowed or roll < 0.05:
            plan.steer(Narrow(ranges={} if narrowed and narrowed.pop() else {"x": (-1, 10 - roll)}))
            narrowed.extend([True] * (roll < 0.05))
        elif roll < 0.2:
            plan.steer(Suggest(points=[Point(position={"x": low + 2}, priority=1)]))
        elif roll < 0.25:
            plan.steer(Exclude(row=luck.randint(1, 20)))
        lit = shutter.get() and luck.random() > 0.1
        return noise.poisson(50 + 100 * lit * rig.spectrum(rig.x.readback.get())).astype(float)

    rig.x.behave = move
    plan = rig.plan(**options)
    rig.detector.sim_set_func(expose)
    while True:
        with suppress(RunEngineInterrupted):
            rig.RE(pause_at(plan, luck.choice(["set", "trigger", "save"]), luck.randint(3, 25)))
        if rig.RE.state == "paused":
            assert shutter.get() == 0
            assert AgentHandle.of(plan.folder).status().detail == "the RunEngine is paused"
            luck.choice([rig.RE.resume, rig.RE.abort, rig.RE.stop, rig.RE.halt])()
        assert shutter.get() == 0
        if plan.ending:
            break
        plan = rig.plan(**options)
    campaign = sva.load(rig.folder)
    assert all(0 <= x <= 10 for x in rig.x.targets) and len(campaign) >= 25
    assert not options["one_way"] or rig.x.targets == sorted(rig.x.targets)
    assert len(np.unique(campaign.x)) == len(campaign)
    np.testing.assert_allclose(
        campaign.y, [100 * rig.spectrum(x) for x in campaign.x[:, 0]], rtol=0.1, atol=70
    )
    assert [t.position for t in campaign.transitions()] == [pytest.approx(6, abs=0.6)]
    assert not rig.query("SELECT 1 FROM suggestions WHERE outcome IN ('waiting', 'approved', 'pending')")


def test_the_journal_is_never_behind_the_beam_time_that_was_shown(rig, wait_until):
    """So a status after kill -9 cannot step back. A finished campaign's is exact, and has its position."""
    shown, path = [], rig.folder / "journal.sqlite"

    def stored():
        journal = Journal(path, read_only=True)
        try:
            return stored_status(read_settings(rig.folder), journal)
        finally:
            journal.close()

    def look(y):
        shown.append(AgentHandle.of(rig.folder.resolve()).status().spent_s)
        wait_until(lambda: stored().spent_s >= shown[-1], timeout=10)
        return y

    rig.spoil = dict.fromkeys(range(9), look)
    plan = rig.run(num=3, speedup=1000)
    assert len(shown) == 3 and stored().spent_s == plan.campaign.spent_s
    rig.spoil = {}
    rig.run(num=4)
    assert stored().positions == {"x": rig.x.targets[-1]}
