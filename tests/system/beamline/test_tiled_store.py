"""The embedded Tiled store, wherever its folder is and whatever things are called."""

import os
import subprocess
import sys
from contextlib import closing

import event_model
import h5py
import numpy as np
from ophyd.sim import SynSignal

from sva_bluesky.beamline.documents import Listener
from sva_bluesky.dashboard.reader import CampaignReader
from sva_bluesky.storage import stacks, tiled_store
from sva_bluesky.storage.tidy import TidyRun

FRAMES, SPECTRUM = np.arange(24.0).reshape(2, 3, 4), np.arange(500.0)


def write_run(folder, keys=("x",)):
    """Two events, whose frames are in the folder."""
    (folder / "frames").mkdir(parents=True)
    with h5py.File(path := folder / "frames" / "1.h5", "w") as file:
        file["entry/data/data"] = FRAMES
    run, number = event_model.compose_run(), {"source": "", "dtype": "number", "shape": []}
    arrays = {
        "image": number | {"dtype": "array", "shape": [1, 3, 4], "external": "FILESTORE:"},
        "spectrum": number | {"dtype": "array", "shape": [500]},
    }
    stream = run.compose_descriptor("primary", dict.fromkeys(keys, number) | arrays)
    resource = run.compose_resource("AD_HDF5", "/", str(path), {})
    pairs = [
        ("start", run.start_doc),
        ("descriptor", stream.descriptor_doc),
        ("resource", resource.resource_doc),
    ]
    for n in range(2):
        datum = resource.compose_datum({"point_number": n})
        data = {key: float(i + n) for i, key in enumerate(keys)} | {
            "image": datum["datum_id"],
            "spectrum": SPECTRUM,
        }
        event = stream.compose_event(data, dict.fromkeys(data, 0.0), filled={"image": False})
        pairs += [("datum", datum), ("event", event)]
    return [*pairs, ("stop", run.compose_stop())]


def store(folder, pairs):
    run = TidyRun(pairs[0][1]["uid"], pairs.copy, folder / stacks.FOLDER)
    with tiled_store.client_of(folder) as client:
        tiled_store.store(client, run)


def read(folder, *keys):
    with tiled_store.client_of(folder) as client:
        primary = client.values().last()["primary"]
        np.testing.assert_array_equal(primary["image"].read()[:, 0], FRAMES)
        np.testing.assert_array_equal(primary["spectrum"].read(), [SPECTRUM] * 2)
        return [primary[key].read().tolist() for key in keys]


def test_a_folder_may_have_any_name(tmp_path):
    folder = tmp_path / "5%Ca Fe10%20K; 100% Å&ß=[1]"
    store(folder, write_run(folder))
    assert read(folder, "x") == [[0, 1]] and list(tmp_path.iterdir()) == [folder]
    assert "GET /api" in (folder / "tiled" / "access.log").read_text()
    assert read(folder.rename(tmp_path / "moved to #2?"), "x") == [[0, 1]]


def test_frames_are_found_in_a_folder_that_was_moved_before_tiled_had_them(tmp_path):
    pairs, listener = write_run(tmp_path / "before"), Listener()
    folder = (tmp_path / "before").rename(tmp_path / "after")
    for pair in pairs:
        listener(*pair)
    np.testing.assert_array_equal([r.value("image", {}, folder)[0] for r in listener.take()], FRAMES)
    store(folder, pairs)
    assert read(folder, "x") == [[0, 1]]


def test_a_key_that_tiled_would_refuse_gets_a_name_like_it(tmp_path):
    keys = {"xy:1 a-b": "xy:1 a-b", "2theta": "key_2theta", "θ": "key_θ", "Fe(%)": "Fe___", "T": "T"}
    store(tmp_path, write_run(tmp_path, [*keys, "t", "k" * 61]))
    with tiled_store.client_of(tmp_path) as client:
        others = [key for key in client.values().last()["primary"].keys() if key.startswith(("t_", "kkk"))]  # noqa: SIM118
    assert read(tmp_path, *keys.values(), *sorted(others, reverse=True)) == [[i, i + 1] for i in range(7)]


# Root may write anywhere, unless it gives that up.
AS_A_READER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
READ = """
import sys, sva_bluesky as sva
with sva.open_tiled(sys.argv[1]) as client:
    print([run["primary"]["image"].read().shape[0] for run in client.values()])
"""


def test_a_read_only_folder_opens_with_the_runs_that_its_store_lacks(rig, no_picture):
    image = SynSignal(lambda: np.tile(rig.spectrum(rig.x.readback.get()), (5, 1)), name="image")
    rig.run(detectors=[image], num=2, tiled=True)
    rig.run(detectors=[image], num=5)
    paths = [rig.folder, *rig.folder.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    before = [path.stat().st_mtime_ns for path in paths]
    try:
        command = [*AS_A_READER, sys.executable, "-c", READ, rig.folder]
        assert subprocess.check_output(command, text=True) == "[2, 3]\n"
    finally:
        for path in paths:
            path.chmod(0o755)
    assert [path.stat().st_mtime_ns for path in paths] == before


def test_the_dashboard_shows_the_frames_of_a_folder_that_was_moved(rig, simulate, no_picture, tmp_path):
    beamline = simulate("four-phase", speedup=3000, frames=rig.folder / "frames")[1]
    rig.run(beamline.stage_x, 0, 1, detectors=[beamline.camera], num=2)
    with closing(CampaignReader(rig.folder.rename(tmp_path / "moved"))) as reader:
        assert reader.frame(reader.journal.measurements()[0]).startswith(b"\x89PNG")
