"""Detectors that write files, and reading their frames back from Tiled."""

from pathlib import Path

import event_model
import h5py
import numpy as np
import pytest
from bluesky.utils import RunEngineInterrupted
from bluesky_tiled_plugins import TiledWriter
from ophyd import Signal
from ophyd.sim import NullStatus, SynSignal, SynSignalWithRegistry
from ophyd_async.core import StaticPathProvider, UUIDFilenameProvider, init_devices
from ophyd_async.sim import PatternGenerator, SimBlobDetector, SimStage
from tiled.server import SimpleTiledServer

import sva_bluesky as sva
from sva_bluesky.storage.tiled_store import client_of

pytestmark = pytest.mark.usefixtures("no_picture")


class Camera:
    """Each pixel holds 1 + x. `publish` gets a function that writes the file, after each exposure."""

    name, parent = "camera", None

    def __init__(self, x, folder, publish=lambda write: write()):
        self.x, self.folder, self.publish, self.files = x, folder, publish, 0

    def stage(self):
        self.files += 1
        self.frames, self.path = [], self.folder / f"{self.files}.h5"
        self.resource = event_model.compose_resource(
            spec="AD_HDF5", root="/", resource_path=str(self.path), resource_kwargs={}
        )
        self.assets = [("resource", self.resource.resource_doc)]

    def write(self):
        with h5py.File(draft := self.path.with_suffix(".part"), "w") as file:
            file["entry/data/data"] = np.array(self.frames, "f4")
        draft.replace(self.path)

    def unstage(self):
        if self.frames:
            self.write()

    def trigger(self):
        self.assets.append(("datum", self.resource.compose_datum({"point_number": len(self.frames)})))
        self.frames.append(np.full((6, 8), 1 + self.x.readback.get()))
        self.publish(self.write)
        return NullStatus()

    def describe(self):  # in the old way, and without a type
        return {"image": {"source": "", "dtype": "array", "shape": [8, 6, 0], "external": "FILESTORE:"}}

    def read(self):
        self.last = self.assets[-1][1]["datum_id"]
        return {"image": {"value": self.last, "timestamp": 0.0}}

    def collect_asset_docs(self):
        assets, self.assets = self.assets, []
        return iter(assets)


def frames_and_positions(client, key="image", axis="x"):
    runs = [run["primary"] for run in client.values()]
    return (np.concatenate([run[name].read() for run in runs]) for name in (key, axis))


def test_tiled_pairs_frames_with_events_after_a_pause_an_abort_and_a_second_session(rig, tmp_path, pause_at):
    options = {"detectors": [Camera(rig.x, tmp_path)], "num": 6, "tiled": True}
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(pause_at(rig.plan(**options), "trigger", 3), "trigger", 9))
    with pytest.raises(RunEngineInterrupted):
        rig.RE.resume()
    rig.RE.abort()
    plan = rig.run(**options)
    with sva.open_tiled(rig.folder) as client:
        frames, x = frames_and_positions(client)
        assert [run.metadata["stop"]["exit_status"] for run in client.values()] == ["abort", "success"]
        assert [name for name, _ in client.values().last().documents()].count("event") == 3
    assert frames.shape == (6, 1, 6, 8) and x.tolist() == plan.campaign.x[:, 0].tolist()
    np.testing.assert_allclose(frames[:, 0, 0, 0], 1 + x, rtol=1e-6)
    for path in (stacks := list((rig.folder / "tiled").rglob("*.h5"))):
        with h5py.File(path) as file:
            assert file["frames"].is_virtual and len(stacks) == 2
    assert "api_key" not in (rig.folder / "tiled" / "access.log").read_text()


def test_a_file_that_is_readable_only_once_closed_is_closed_after_each_point(rig, tmp_path):
    camera = Camera(rig.x, tmp_path, lambda write: None)
    plan = rig.run(detectors=[camera], num=3, file_timeout_s=0.2)
    assert (len(plan.campaign), len(rig.emitted("event")), camera.files) == (3, 3, 3)


def test_a_file_that_never_comes_fails_its_point_only(rig, tmp_path):
    camera = Camera(rig.x, tmp_path)
    camera.write = lambda: camera.files > 1 and Camera.write(camera)
    plan = rig.run(detectors=[camera], num=3, file_timeout_s=0.2, tiled=True)
    assert len(plan.campaign) == 3 and "the frame cannot be read" in rig.said[-1]
    with sva.open_tiled(rig.folder) as client:
        frames, x = frames_and_positions(client)
    np.testing.assert_allclose(frames[:, 0, 0, 0], [0, *(1 + x[1:])], rtol=1e-6)


def test_calibration_md_turns_images_into_patterns_against_q(rig, tmp_path):
    geometry = {"dist": 0.1, "poni1": 0, "poni2": 0, "pixel1": 1e-3, "pixel2": 1e-3, "wavelength": 1e-10}
    image = SynSignalWithRegistry(lambda: np.ones((30, 40)), name="image", save_path=str(tmp_path))
    plan = rig.run(detectors=[image], num=2, md={"calibration_md": geometry})
    assert plan.campaign.abscissa.max() == pytest.approx(4 * np.pi * np.sin(np.arctan(0.5) / 2), rel=0.03)


def test_ophyd_async_devices_survive_a_pause_during_an_exposure(rig, tmp_path, pause_at):
    generator = PatternGenerator()
    with init_devices():
        stage = SimStage(generator)
        blob = SimBlobDetector(StaticPathProvider(UUIDFilenameProvider(), Path(tmp_path)), generator)
    with pytest.raises(ValueError, match="blob, blob-sum"):
        rig.run(stage.x, 0, 0.2, detectors=[blob], num=3, pattern="blobs")
    plan = rig.plan(stage.x, 0, 0.2, detectors=[blob], num=3, tiled=True)
    with pytest.raises(RunEngineInterrupted):
        rig.RE(pause_at(plan, "trigger", 2))
    rig.RE.resume()
    assert len(plan.campaign) == 3 and plan.campaign.axes[0].speed == 1
    with sva.open_tiled(rig.folder) as client:
        frames, sums = frames_and_positions(client, "blob", "blob-sum")
    assert frames.sum((1, 2, 3)).tolist() == sums.tolist() and len(sums) == 3


def test_an_ophyd_async_detector_gives_darks_and_frames_from_one_file(rig, tmp_path):
    generator, shutter = PatternGenerator(), Signal(name="shutter", value=0)
    with init_devices():
        stage = SimStage(generator)
        blob = SimBlobDetector(StaticPathProvider(UUIDFilenameProvider(), Path(tmp_path)), generator)
    options = {"shutter": (shutter, 1, 0), "dark_every_s": 0, "min_flux": 0, "dark": False, "tiled": True}
    plan = rig.run(stage.x, 0, 0.2, detectors=[blob], num=3, **options)
    with sva.open_tiled(rig.folder) as client:
        frames, sums = frames_and_positions(client, "blob", "blob-sum")
        assert len(client.values().last()["dark"]["blob"].read()) == 3
    assert frames.sum((1, 2, 3)).tolist() == sums.tolist() and len(sums) == len(plan.campaign) == 3


def test_a_named_server_gets_the_frames_and_its_key_is_kept_nowhere(rig, tmp_path, caplog):
    from tiled.client import from_uri

    with SimpleTiledServer(tmp_path / "server", api_key="verysecret") as server:
        with pytest.raises(ConnectionError) as refusal:
            rig.run(num=2, tiled=server.uri.replace("verysecret", "wrongsecret"))
        assert "secret" not in str(refusal.value) and rig.x.targets == []
        rig.run(detectors=[Camera(rig.x, tmp_path)], num=3, tiled=server.uri)
        frames, x = frames_and_positions(from_uri(server.uri))
    np.testing.assert_allclose(frames[:, 0, 0, 0], 1 + x, rtol=1e-6)
    assert not (rig.folder / "tiled").exists()
    assert not any(b"verysecret" in path.read_bytes() for path in rig.folder.iterdir())
    assert "verysecret" not in repr([rig.documents, rig.said]) + caplog.text


def test_spectra_of_a_wrong_length_do_not_keep_the_run_from_tiled(rig):
    rig.spoil = {2: lambda y: y[:7]}
    plan = rig.run(num=3)
    with sva.open_tiled(rig.folder) as client:
        spectra, _ = frames_and_positions(client, "spectrum")
    np.testing.assert_array_equal(spectra[[0, 2, 3]], plan.campaign.y)


def test_images_in_events_reach_tiled_and_half_a_run_is_written_again(rig):
    image = SynSignal(lambda: np.full((5, 5), 1 + rig.x.readback.get()), name="image")
    rig.run(detectors=[image], num=3)
    [start] = rig.emitted("start")
    with client_of(rig.folder) as client:
        TiledWriter(client)("start", start)
    with sva.open_tiled(rig.folder) as client:
        frames, x = frames_and_positions(client)
    assert frames[:, 0, 0].tolist() == (1 + x).tolist() and len(x) == 3


def test_a_folder_that_was_moved_can_be_read_and_carried_on(rig, tmp_path):
    (before := tmp_path / "at 100%" / "frames").mkdir(parents=True)
    detectors = [Camera(rig.x, before), rig.detector]
    rig.run(detectors=detectors, pattern="image", num=2, tiled=True, folder=before.parent)
    after = before.parent.rename(tmp_path / "at home")
    detectors[0].folder = after / "frames"
    rig.run(detectors=detectors, pattern="image", num=3, tiled=True, folder=after)
    with sva.open_tiled(after) as client:
        frames, x = frames_and_positions(client)
        spectra, _ = frames_and_positions(client, "spectrum")
    np.testing.assert_allclose(frames[:, 0, 0, 0], 1 + x, rtol=1e-6)
    np.testing.assert_allclose(spectra, [rig.spectrum(at) for at in rig.x.targets])


def test_a_path_map_serves_the_agent_and_tiled(rig, tmp_path):
    (here := tmp_path / "here").mkdir()
    camera = Camera(rig.x, here)
    camera.collect_asset_docs = lambda: (
        (name, doc | {"resource_path": "/ioc/1.h5"} if name == "resource" else doc)
        for name, doc in Camera.collect_asset_docs(camera)
    )
    plan = rig.run(detectors=[camera], num=2, path_map={"/ioc": here}, tiled=True)
    with sva.open_tiled(rig.folder) as client:
        frames, x = frames_and_positions(client)
    np.testing.assert_allclose([frames[:, 0, 0, 0], plan.campaign.y[:, 0]], [1 + x] * 2, rtol=1e-6)
