"""`sva run` as a process, killed and terminated."""

import csv
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress

import numpy as np
import tomli_w

from sva_bluesky.cli.main import main
from sva_bluesky.dashboard.client import connect
from sva_bluesky.storage.journal import Journal

# Forked with these loaded, a life begins at once, so that the kills fall within the agent's own work.
LOADED = [
    "sva_bluesky.api",
    "sva_bluesky.queueserver.serve",
    "bluesky_queueserver_api.comm_threads",
    "tiled.client",
]
LOADED += ["bluesky_tiled_plugins.clients.bluesky_run", "sva_bluesky.plotting.summary", "scipy.stats.qmc"]


def write(tables, path):
    path.write_text(tomli_w.dumps(tables))
    return str(path)


def test_kills_at_many_moments_lose_and_repeat_nothing(tables, operator, tmp_path, wait_until):
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(LOADED)
    tables["campaign"] |= {"num": 1000, "budget_s": 1e7}
    path, folder = write(tables, tmp_path / "campaign.toml"), tmp_path / "campaign"

    def state():
        with closing(Journal(folder / "journal.sqlite", read_only=True)) as journal:
            return [(m.run, m.position) for m in journal.measurements()], journal.get("beam_s", 0)

    def version():
        return operator.call("status")["plan_queue_uid"]

    chance, (kept, spent_s) = np.random.default_rng(4), ([], 0)
    for life in range(16):
        before = version()
        (process := forks.Process(target=main, args=(["run", path],))).start()
        if life % 4 != 3:  # the others die while they start
            wait_until(lambda: version() != before or not process.is_alive())  # noqa: B023
        time.sleep(chance.uniform(0, 0.8))
        assert process.is_alive()
        process.kill()
        process.join()
        now, now_s = state()
        assert now[: len(kept)] == kept and now_s >= spent_s
        kept, spent_s = now, now_s

    wait_until(lambda: operator.call("status")["manager_state"] == "idle")
    tables["campaign"]["num"] = num = operator.call("status")["items_in_history"] + 3
    assert main(["run", write(tables, tmp_path / "campaign.toml")]) == 0
    history = operator.call("history_get")["items"]
    with (folder / "measurements.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert sorted(row["uid"] for row in rows) == sorted(
        uid for item in history for uid in item["result"]["run_uids"]
    )
    assert len(rows) == len({item["meta"]["sva"]["position"]["temperature"] for item in history}) == num > 6
    assert state()[1] > spent_s > 0 and not operator.call("queue_get")["items"]


def test_beam_time_never_steps_back_after_a_kill(tables, tmp_path, wait_until):
    """While it is paused, no point is written down that would carry the time."""
    forks = multiprocessing.get_context("forkserver")
    forks.set_forkserver_preload(LOADED)
    path = write(tables | {"adjudicator": "paused", "dashboard": True}, tmp_path / "campaign.toml")

    def spent_s():
        with suppress(ConnectionError):
            return connect(tables["folder"]).status()["spent_s"]

    shown_s = 0
    for _ in range(2):
        (process := forks.Process(target=main, args=(["run", path],))).start()
        try:
            wait_until(spent_s)
            assert spent_s() >= shown_s
            wait_until(lambda: spent_s() > 8)
            shown_s = spent_s()
        finally:
            process.kill()
            process.join()


def test_sigterm_leaves_the_queue_tidy_and_a_second_agent_stays_out(
    tables, operator, held_up, waiting, wait_until, tmp_path, capsys
):
    held_up()
    path = write(tables, tmp_path / "campaign.toml")
    command = [sys.executable, "-m", "sva_bluesky.cli.main", "run", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_until(waiting)
            queued = waiting()
            assert main(["run", path]) == 2 and "in use" in capsys.readouterr().err
            assert waiting() == queued
        finally:
            process.send_signal(signal.SIGTERM)
        said, log = process.communicate(timeout=120)
    assert process.returncode == 0 and not operator.call("queue_get")["items"]
    events = [json.loads(line)["event"] for line in log.splitlines()]
    assert events[0] == "started" and events.count("queued") == 1 and events[-2:] == ["released", "stopped"]
    assert os.environ["TILED_API_KEY"] not in said + log
