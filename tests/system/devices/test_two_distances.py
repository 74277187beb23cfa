"""One detector at two distances, each with its own geometry and mask."""

import numpy as np
import pytest
from ophyd import Signal
from ophyd.sim import SynSignal
from pyFAI.detectors import Detector
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

import sva_bluesky as sva
from sva_bluesky.queueserver.campaign_file import CampaignFile
from sva_bluesky.storage.journal import Journal

pytestmark = pytest.mark.usefixtures("no_picture")
DISTANCES, RING = {"near": 0.05, "far": 0.1}, 1.2


@pytest.fixture
def options(rig, tmp_path):
    """The beam stop's shadow is bright, and falls on other pixels at each distance."""
    z, frames, poni, masks = Signal(name="z", value=0.05), {}, {}, {}
    for mode, distance in DISTANCES.items():
        camera = Detector(1e-3, 1e-3, max_shape=(48, 48))
        pyfai = AzimuthalIntegrator(distance, 0.024, 0.024, detector=camera, wavelength=1e-10)
        q = pyfai.center_array(unit="q_A^-1")
        poni[mode], masks[mode] = tmp_path / f"{mode}.poni", tmp_path / f"{mode}.npy"
        pyfai.save(str(poni[mode]))
        np.save(masks[mode], q < 0.5)
        frames[distance] = 10 + 500 * np.exp(-(((q - RING) / 0.1) ** 2)) + 5000 * (q < 0.5)
    noise = np.random.default_rng(0).poisson
    rig.detector = SynSignal(lambda: noise(frames[z.get()]), name="camera")
    modes = {mode: {"seconds": 20 * at, "set": {z: at}} for mode, at in reversed(DISTANCES.items())}
    return {"modes": modes, "poni": poni, "pixel_mask": masks}


def test_each_mode_finds_the_ring_at_its_q_and_the_folder_remembers_both(rig, options):
    rig.run(num=4, **options)
    rig.run(num=30, **options)
    journal = Journal(rig.folder / "journal.sqlite", read_only=True)
    live = journal.measurements()
    journal.close()
    assert {m.mode for m in live} == set(DISTANCES)
    for pattern in (m.pattern for m in live):
        assert pattern.abscissa[np.nanargmax(pattern.y)] == pytest.approx(RING, abs=0.07)
    np.testing.assert_allclose(sva.analyse(rig.folder).campaign.y, sva.load(rig.folder).y)
    options["poni"]["far"] = options["poni"]["near"]
    with pytest.raises(sva.UserError, match="far's geometry was"):
        rig.run(num=31, **options)


def test_a_mistake_is_named_before_anything_moves(rig, options):
    for change, message in [
        ({"poni": {"middle": "a.poni"}}, "poni is given for the mode 'middle', but the modes are far, near"),
        ({"modes": None}, "but there are no modes"),
        ({"pixel_mask": {"near": np.eye(3)}}, r"pixel_mask's shape is \(3, 3\)"),
    ]:
        with pytest.raises(sva.UserError, match=message):
            rig.run(num=4, **options | change)
    assert not rig.x.targets


def test_in_a_campaign_file_the_paths_are_relative_to_it(tmp_path):
    tables = {
        "sample": "a",
        "folder": "a",
        "watch_only": True,
        "axes": [{"name": "x", "low": 0, "high": 1}],
        "documents": {"zmq": "127.0.0.1:1"},
        "pattern": {"poni": {"near": "near.poni"}, "pixel_mask": "both.npy"},
    }
    with pytest.raises(sva.UserError, match="there are no modes"):
        CampaignFile.of(tables)
    file = CampaignFile.of(tables | {"modes": {"near": {"seconds": 1}, "far": {"seconds": 9}}}, tmp_path)
    near, far = map(file.pattern.of_mode, DISTANCES)
    assert (near.poni, far.poni) == (str(tmp_path / "near.poni"), None)
    assert near.pixel_mask == far.pixel_mask == str(tmp_path / "both.npy")
