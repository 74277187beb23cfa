import fabio
import h5py
import numpy as np
import pytest
import tifffile

import sva_bluesky as sva
from sva_bluesky.reduction.reducer import Reducer

FRAMES = np.random.default_rng(0).integers(100, 200, (6, 20, 30)).astype(np.int32)
PATTERNS = np.array([Reducer().reduce(frame).y for frame in FRAMES])


def patterns(points):
    return np.array([point["pattern"] for point in points])


@pytest.mark.parametrize("number", ["0008", "0029"])
def test_lab6_frames_match_their_published_patterns(shared_data, tmp_path, command, number):
    folder = shared_data("frame-lab6-pilatus300kw")
    stem = folder / f"b_toney_lab6_th3_scan1_{number}"
    assert command(f"{stem}.tif.gz", "--poni", f"{stem}.poni", "--mask", folder / "mask_derived.npz")[0] == 0
    ours, [theirs] = np.load(tmp_path / "out/series.npz"), sva.read(f"{stem}.xy")
    valid = np.isfinite(ours["y"][0])
    y = np.interp(theirs["abscissa"], ours["axis"][valid], ours["y"][0, valid])
    assert np.corrcoef(y, theirs["pattern"])[0, 1] > 0.99
    assert y.sum() == pytest.approx(theirs["pattern"].sum(), rel=0.02)


@pytest.mark.parametrize("suffix", ["tif", "edf", "cbf", "npy"])
def test_a_folder_of_frames_with_one_that_had_no_beam(tmp_path, caplog, suffix):
    for i, frame in enumerate([*FRAMES, FRAMES[0] // 100, FRAMES[0] * 0]):
        fabio.fabioformats.factory({"npy": "numpy"}.get(suffix, suffix) + "image").__class__(frame).write(
            str(tmp_path / f"s_{i}K.{suffix}")
        )
    assert patterns(sva.read(tmp_path, names="s_{T}K*")) == pytest.approx(PATTERNS)
    assert f"s_6K.{suffix} is left out: no beam" in caplog.text and "s_7K" in caplog.text
    path = tmp_path / f"s_2K.{suffix}"
    path.write_bytes(path.read_bytes()[: -(FRAMES[0].size if suffix != "cbf" else 300)])
    with pytest.raises(ValueError, match=f"s_2K.{suffix}: "):
        sva.read(tmp_path, names="s_{T}K*")


def test_frames_of_only_noise_are_named_as_such(tmp_path):
    dark, *frames = np.random.default_rng(0).poisson(100, (4, 64, 64))
    for i, frame in enumerate(frames):
        np.save(tmp_path / f"{i}.npy", frame)
    with pytest.raises(ValueError, match="every frame holds only noise"):
        sva.read(tmp_path, dark=dark)
    assert len(sva.read(tmp_path, dark=dark, min_flux=0)) == 3


def test_positions_in_the_headers_of_frames(tmp_path):
    for i, frame in enumerate(FRAMES):
        header = {"motor_mne": "sx sy", "motor_pos": f"{i} 0.5", "Temperature": f"{300 + i} K"}
        fabio.edfimage.EdfImage(frame, header).write(str(tmp_path / f"{i}.edf"))
    assert [(p["sx"], p["temperature"]) for p in sva.read(tmp_path, axes="sx,temperature")][-1] == (5, 305)


def test_frames_at_one_position_are_averaged(tmp_path):
    tifffile.imwrite(tmp_path / "s_300K.tif", FRAMES, photometric="minisblack")
    assert patterns(sva.read(tmp_path, names="s_{T}K*"))[0] == pytest.approx(PATTERNS.mean(0))
    assert patterns(sva.read(tmp_path)) == pytest.approx(PATTERNS)


def test_a_nexus_map(tmp_path):
    with h5py.File(tmp_path / "map.nxs", "w") as file:
        file["entry/instrument/detector/pixel_mask"] = np.zeros((20, 30))
        file["entry/instrument/detector/data"] = FRAMES.reshape(2, 3, 20, 30)
        file["entry/scan/images"] = h5py.SoftLink("/entry/instrument/detector/data")
        file["entry/scan/x"], file["entry/sample/y/value"] = [0.0, 1, 2], [5.0, 6]
        file["entry/loop"] = file["entry"]
    points = sva.read(tmp_path / "map.nxs", axes="x,y")
    assert [(point["x"], point["y"]) for point in points][2:4] == [(2, 5), (0, 6)]
    assert patterns(points) == pytest.approx(PATTERNS)


def test_an_eigers_files_with_a_table_of_positions(tmp_path):
    with h5py.File(tmp_path / "s_master.h5", "w") as master:
        for part in (1, 2):
            with h5py.File(tmp_path / f"s_data_00000{part}.h5", "w") as file:
                file["entry/data/data"] = FRAMES[3 * part - 3 : 3 * part]
            link = h5py.ExternalLink(f"s_data_00000{part}.h5", "entry/data/data")
            master[f"entry/data/data_00000{part}"] = link
    (tmp_path / "log.csv").write_text("T\n" + "".join(f"{300 + i}\n" for i in range(6)))
    points = sva.read(tmp_path, axes="T")
    assert points[5]["T"] == 305 and patterns(points) == pytest.approx(PATTERNS)
    (tmp_path / "s_data_000002.h5").unlink()
    with pytest.raises(ValueError, match="data_000002 links to a file that is missing"):
        sva.read(tmp_path, axes="T")


def test_patterns_in_hdf5(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["I"], file["q"], file["T"] = PATTERNS, np.arange(1, 601.0), np.arange(6.0)
        file["q"].attrs["units"] = "1/nm"
    points = sva.read(tmp_path / "s.h5", axes="T")
    assert np.array_equal(patterns(points), PATTERNS) and points[0]["abscissa"][-1] == 60
