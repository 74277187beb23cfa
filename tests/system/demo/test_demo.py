"""`sva demo`, as a process."""

import csv
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

import sva_bluesky as sva
from sva_bluesky.cli.main import main

SVA = [sys.executable, "-m", "sva_bluesky.cli.main"]


def demo(out, *args):
    speedup = () if "--speedup" in args else ("--speedup", "2000")
    command = [*SVA, "demo", "--out", out, *speedup, *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0):
    said, errors = process.communicate(timeout=300)
    assert process.returncode == status and "Traceback" not in errors, said + errors
    return said + errors


def read_until(process, text):
    assert any(text in line for line in process.stdout), process.stderr.read()


def rows(out, name="measurements.csv"):
    with (out / name).open() as file:
        return list(csv.DictReader(file))


def processes_of(out):
    def command(path):
        try:
            return path.read_bytes()
        except OSError:
            return b""

    return [path for path in Path("/proc").glob("[0-9]*/cmdline") if os.fsencode(out) in command(path)]


def hosts_of(processes):
    """Both ends of their TCP sockets, the listening ones too."""
    ours = {process.pid for process in processes}
    sockets = [each for each in psutil.net_connections("tcp") if each.pid in ours]
    return {end.ip for each in sockets for end in (each.laddr, each.raddr) if end}


@pytest.fixture
def series(tmp_path):
    x, q = np.linspace(300, 900, 61), np.linspace(1, 6, 200)
    y = 1 + 40 * np.exp(-((q - 2) ** 2) / 0.01) + 20 * (x[:, None] > 604) * np.exp(-((q - 4) ** 2) / 0.01)
    np.savez(path := tmp_path / "furnace.npz", x=x[:, None], axis=q, y=y)
    return path


def test_it_carries_on_after_ctrl_c_and_after_kill(tmp_path, wait_until):
    out = tmp_path / "out"
    first = demo(out, "--points", 12)
    read_until(first, " 4/12")
    first.send_signal(signal.SIGINT)
    assert "Stopped: interrupted" in finish(first, 130)
    kept = rows(out)
    assert 3 <= len(kept) < 12 and (out / "summary.png").exists() and not processes_of(out)

    second = demo(out, "--points", 12)
    read_until(second, f"{len(kept) + 3}/12")
    second.kill()
    second.communicate()
    wait_until(lambda: not processes_of(out))

    assert "for 12 points" in finish(demo(out, "--points", 12))
    final = rows(out)
    assert [row["temperature"] for row in final[: len(kept)]] == [row["temperature"] for row in kept]
    assert len(final) == 12 and len({row["uid"] for row in final}) == 3 and not processes_of(out)
    with sva.open_tiled(out) as client:
        streams = [run["primary"] for run in client.values()]
        x, frames = (
            np.concatenate([s[key].read() for s in streams]) for key in ("temperature", "camera_image")
        )
    assert x.tolist() == [float(row["temperature"]) for row in final]
    assert frames.shape == (12, 1, 256, 512) and (frames.max((1, 2, 3)) > 100).all()
    assert "other settings" in finish(demo(out, "--points", 13, "--seed", 1), 2)


@pytest.mark.parametrize(
    "via", [[], ["--via", "queueserver", "--second-agent"]], ids=["in process", "queueserver"]
)
def test_a_kill_ends_its_servers_and_loses_nothing(tmp_path, series, wait_until, via):
    def running(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    out, chance = tmp_path / "out", np.random.default_rng(len(via))
    args = "--replay", series, "--points", 14, "--strategy", "no-gp", *via
    for lines in (0, 4):  # while it starts, and while it measures
        process = demo(out, *args)
        wait_until(psutil.Process(process.pid).children)
        for _ in range(lines):
            read_until(process, "/14")
        time.sleep(chance.uniform(0, 0.05 if lines else 1))
        children = psutil.Process(process.pid).children(recursive=True)
        if lines:
            assert hosts_of([psutil.Process(process.pid), *children]) == {"127.0.0.1"}
        process.kill()
        process.communicate()
        wait_until(lambda: not any(map(running, children)))  # noqa: B023
    kept = sva.load(out).x[:, 0].tolist()
    said, final = finish(demo(out, *args)), [float(row["temperature"]) for row in rows(out)]
    assert 2 <= len(kept) < 14 == len(set(final)) and final[: len(kept)] == pytest.approx(kept)
    assert "Dashboard: " in said and ("wanderer" in said) == bool(via)


def test_without_redis_it_says_how_to_install_it(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert main(["demo", "--via", "queueserver", "--out", str(tmp_path / "out")]) == 2
    assert "apt install redis-server" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_replay_ends_by_naming_its_transition(tmp_path, series):
    said = finish(demo(tmp_path / "out", "--replay", series, "--points", 20))
    [found] = rows(tmp_path / "out", "transitions.csv")
    assert float(found["position"]) == pytest.approx(605, abs=10)
    assert all(text in said for text in (" left", " ± ", "Beam time", "Without the agent"))


def test_a_phase_diagram_is_mapped_in_one_pass(tmp_path):
    said = finish(demo(out := tmp_path / "out", "phase-diagram", "--points", 24, "--speedup", 3000))
    assert "regions, of" in said and "down" not in {row["temperature_approach"] for row in rows(out)}
    assert 330 < np.median([float(row["temperature"]) for row in rows(out, "curves.csv")]) < 480
    assert (out / "summary.png").exists()


def test_it_flies_and_finds_that_a_sample_has_decomposed(tmp_path):
    said = finish(demo(tmp_path, "hydrate", "--speedup", 500))
    found = rows(tmp_path, "transitions.csv")
    assert [float(row["position"]) for row in found] == pytest.approx([235, 380], abs=0.5)
    assert [row["reversible"] for row in found] == ["True", "False"] and "did not reverse" in said
    assert 5400 < sva.load(tmp_path).spent_s <= 6000 and "temperature_first" in rows(tmp_path)[0]


def test_a_series_of_single_readings_is_replayed(tmp_path):
    x = np.linspace(300, 400, 51)[:, None]
    np.savez(path := tmp_path / "diode.npz", x=x, axis=[0.0], y=np.tanh(x - 361))
    finish(demo(tmp_path / "out", "--replay", path, "--points", 20))
    [found] = rows(tmp_path / "out", "transitions.csv")
    assert float(found["position"]) == pytest.approx(361, abs=3)


def test_a_mistake_that_shows_late_leaves_nothing_either(tmp_path):
    assert "one axis" in finish(demo(tmp_path / "out", "sine-wafer", "--precision", 1), 2)
    assert not (tmp_path / "out").exists()


def test_the_real_series_leaves_thirty_events(tmp_path, shared_data):
    finish(demo(tmp_path, "--replay", shared_data("batio3/series.npz"), "--points", 30))
    with sva.open_tiled(tmp_path) as client:
        [run] = client.values()
        patterns = run["primary"]["spectrometer_intensity"].read()
    np.testing.assert_array_equal(patterns, np.load(tmp_path / "series.npz")["y"])
    assert patterns.shape == (30, 3488)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["granite"], "no sample 'granite'"),
        (["--replay", "absent.npz"], "absent.npz"),
        (["--replay", __file__], "test_demo.py"),
        (["--points", "0"], "--points must be"),
        (["--strategy", "psychic"], "strategy must be 'default'"),
    ],
)
def test_a_mistake_exits_with_one_message_and_leaves_nothing(tmp_path, capsys, args, message):
    assert main(["demo", "--out", str(tmp_path / "out"), *args]) == 2
    [line] = capsys.readouterr().err.splitlines()
    assert message in line and not (tmp_path / "out").exists()
