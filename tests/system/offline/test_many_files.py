import signal
import subprocess
import sys

import numpy as np
import pytest

import sva_bluesky as sva

NAMES = "*_T{temperature}K*"


def test_many_files_give_the_same_here_and_on_a_cluster(tmp_path, sample):
    from distributed import LocalCluster

    temperatures = np.arange(200.0, 400, 2)
    sample.ramp(tmp_path, temperatures)
    with LocalCluster(
        n_workers=1, processes=False, dashboard_address=None, protocol="tcp", host="127.0.0.1"
    ) as cluster:
        for scheduler in (None, cluster.scheduler_address):
            points = sva.read(tmp_path, names=NAMES, scheduler=scheduler, progress=True)
            assert [point["temperature"] for point in points] == temperatures.tolist()
            assert np.array_equal([p["pattern"] for p in points], list(map(sample.pattern, temperatures)))


def test_a_mistyped_scheduler_is_the_users_mistake(tmp_path, sample):
    with pytest.raises(sva.UserError, match="no Dask scheduler's address"):
        sva.read(sample.ramp(tmp_path), scheduler="tcp://127.0.0.1:port")


def test_a_folder_that_is_still_filling(tmp_path, sample, columns, wait_until):
    folder, table = tmp_path / "ramp", tmp_path / "out/measurements.csv"
    folder.mkdir()
    arguments = ["analyse", folder, "--names", NAMES, "--out", table.parent, "--watch", "--suggest", "0"]
    with subprocess.Popen([sys.executable, "-m", "sva_bluesky.cli.main", *arguments]) as process:
        try:
            (folder / "ramp_T390K_001.xy").write_text("# half written\n1.0 1.0\n1.1")
            sample.ramp(folder, sample.TEMPERATURES[:5])
            wait_until(lambda: table.exists() and len(columns(table)["uid"]) == 5, 200)
            sample.ramp(folder, sample.TEMPERATURES[5:])
            wait_until(lambda: len(columns(table)["uid"]) == 20, 200)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert columns(table.with_name("transitions.csv"))["position"] == pytest.approx([315], abs=5)


def test_a_reader_and_a_reducer_that_a_script_defines_reach_the_workers(tmp_path):
    for kelvin in range(70):
        (tmp_path / f"s_T{kelvin}K.raw").write_bytes(bytes([kelvin + 100] * 6))
    points = sva.read(
        tmp_path,
        names=NAMES,
        readers={".raw": lambda path: [{"pattern": np.fromfile(path, "u1").reshape(2, 3)}]},
        reducer=lambda frame: frame.sum(0),
    )
    assert [point["pattern"].tolist() for point in points] == [[2 * k + 200] * 3 for k in range(70)]
