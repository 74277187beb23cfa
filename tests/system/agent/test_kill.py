"""`explore` carries on after the death of its process."""

import subprocess
import sys
from contextlib import closing

import numpy as np

import sva_bluesky as sva
from sva_bluesky.storage.journal import Journal

# It forks a child for each life, since the imports take longer than the campaign.
LIVES = """
import os, random, signal, sys, time
import numpy as np, ophyd.sim, bluesky
import sva_bluesky as sva, sva_bluesky.api, sva_bluesky.agent.session as session
session.draw = lambda *_: None

def live():
    x = ophyd.sim.SynAxis(name="x", delay=0.01)
    det = ophyd.sim.SynSignal(lambda: 1 + (np.arange(9) == (2 if x.position < 6 else 5)), name="det")
    options = dict(strategy="sobol", folder=sys.argv[1], tiled=False, dashboard=False, report=len)
    options["progress"] = lambda campaign, _: os.write(began, b".") and os.write(1, b"%d " % len(campaign))
    bluesky.RunEngine()(sva.explore([det], x, 0, 10, num=80, **options))

moments = random.Random(0)
for life in range(13):
    heard, began = os.pipe()
    if not (child := os.fork()):
        live()
        os._exit(0)
    os.close(began)
    if life < 12 and os.read(heard, 1):
        time.sleep(moments.uniform(0, 0.08))
        os.kill(child, signal.SIGKILL)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) in (0, -signal.SIGKILL)
"""


def test_explore_carries_on_after_kill_9_at_any_moment(tmp_path):
    lives = subprocess.run(
        [sys.executable, "-c", LIVES, tmp_path], capture_output=True, text=True, check=True
    )
    counts = list(map(int, lives.stdout.split()))
    assert counts == sorted(counts)
    campaign = sva.load(tmp_path)
    assert len(campaign) == len(np.unique(campaign.x)) == 80
    with closing(Journal(tmp_path / "journal.sqlite")) as journal:
        runs = journal.runs_not_in("anywhere")
        assert sum(name == "event" for run in runs for name, _ in journal.documents(run)) == 80
        assert len(runs) > 3 and not journal.open_runs() and not journal.decisions(only_open=True)
