import gzip
import io
import json

import numpy as np
import pytest
import tifffile

from sva_bluesky.patterns.beam import BeamWatch
from sva_bluesky.patterns.errors import SetupError, UselessFrame
from sva_bluesky.patterns.files import load_mask
from sva_bluesky.patterns.geometry import Geometry
from sva_bluesky.patterns.reducer import Reducer

CALIBRATION = {
    "dist": 0.1,
    "poni1": 0.032,
    "poni2": 0.032,
    "pixel1": 1e-3,
    "pixel2": 1e-3,
    "wavelength": 1e-10,
}
RADIUS = np.hypot(*(np.indices((64, 64)) - 31.5))
RING = (10 + 1000 * np.exp(-((RADIUS - 20) ** 2) / 2)).round()
GAP = np.zeros((64, 64), bool)
GAP[10:14], GAP[28:36, 28:36] = True, True


def reduce(frame, **options):
    return Reducer(Geometry.from_metadata(CALIBRATION), **options).reduce(frame)


def test_a_ring_lands_at_its_q():
    pattern = reduce(RING)
    assert pattern.abscissa[np.nanargmax(pattern.y)] == pytest.approx(
        4 * np.pi * np.sin(np.arctan(0.2) / 2), abs=0.04
    )


@pytest.mark.parametrize(
    ("dtype", "marker"),
    [("i4", -1), ("f4", -2), ("f4", np.nan), ("f8", np.inf), ("u2", 65535), ("u4", 2**32 - 1)],
)
def test_marker_pixels_are_as_good_as_masked(dtype, marker):
    marked = RING.astype(dtype)
    marked[GAP] = marker
    ours, masked = reduce(marked), reduce(RING, mask=GAP)
    np.testing.assert_allclose(ours.y, masked.y, rtol=1e-5)
    assert np.isnan(ours.y[0])  # behind the beam stop
    assert np.nanmin(ours.y) == pytest.approx(10, rel=0.01)


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (np.full((64, 64), np.nan), "NaN"),
        (np.zeros((64, 64)), "zero"),
        (np.where(GAP, -1, 0), "zero"),
        (np.full((64, 64), 255, "u1"), "saturated"),
        (np.full((64, 64), 65535, "i4"), "saturated"),
        ("text", "no numbers"),
    ],
)
def test_a_useless_frame_is_refused_with_its_reason(frame, reason):
    with pytest.raises(UselessFrame, match=reason):
        reduce(frame)


@pytest.mark.parametrize("count", [1, 3])
def test_a_stack_is_one_frame(count):
    np.testing.assert_allclose(reduce(np.stack([RING] * count)).y, reduce(RING).y)


def test_a_change_of_shape_names_both():
    with pytest.raises(UselessFrame, match=r"\(32, 64\).*\(64, 64\)"):
        Reducer().reduce(RING, dark=RING[:32])
    with pytest.raises(SetupError, match=r"\(64, 64\).*\(32, 64\)"):
        reduce(RING[:32], mask=GAP)


def test_an_unsigned_dark_does_not_wrap_round():
    pattern = Reducer().reduce(np.array([5, 9], "u2"), dark=np.array([7, 7], "u2"))
    assert pattern.y.tolist() == [-2, 2]


def test_spectra_keep_negative_values_and_counters_may_read_zero():
    assert Reducer().reduce([-1, 2]).y.tolist() == [-1, 2]
    assert Reducer().reduce(0).y.tolist() == [0]


def test_an_image_without_a_geometry_is_coarsened():
    image = np.kron([[1, 2], [3, 4]], np.ones((50, 50)))
    image[0, 0] = np.nan
    assert Reducer(bins=4).reduce(image).y.tolist() == [1, 2, 3, 4]


def test_the_beam_is_missed_only_when_far_below_recent_frames():
    watch = BeamWatch(0.1)
    watch.check(1)
    for flux in (100, 30, 150):
        watch.remember(flux)
    watch.check(20)
    with pytest.raises(UselessFrame, match=r"no beam: 2\.0%"):
        watch.check(2)


@pytest.mark.parametrize("text", ["", "not a calibration", "Distance: far\n", "Distance: 0.1\n"])
def test_a_bad_poni_file_is_named(tmp_path, text):
    (path := tmp_path / "bad.poni").write_text(text)
    with pytest.raises(SetupError, match=r"bad\.poni"):
        Geometry.from_poni(path)


def test_a_bad_mask_is_named(tmp_path):
    (path := tmp_path / "bad.edf").write_text("nothing")
    with pytest.raises(SetupError, match=r"bad\.edf"):
        load_mask(path)
    with pytest.raises(SetupError, match="every pixel"):
        load_mask(np.ones((4, 4)))


def test_a_real_lab6_frame_matches_its_published_integration(shared_data):
    def file(name):
        return shared_data(f"frame-lab6-pilatus300kw/{name}")

    stem = "b_toney_lab6_th3_scan1_0008"
    frame = tifffile.imread(io.BytesIO(gzip.decompress(file(f"{stem}.tif.gz").read_bytes())))
    reducer = Reducer(Geometry.from_poni(file(f"{stem}.poni")), load_mask(file("mask_derived.npz")))
    pattern = reducer.reduce(frame)
    two_theta, intensity = np.loadtxt(file(f"{stem}.xy"), unpack=True)
    theirs = np.interp(pattern.abscissa, 4 * np.pi * np.sin(np.radians(two_theta / 2)) / 0.8856, intensity)
    filled = np.isfinite(pattern.y)
    assert pattern.abscissa[np.nanargmax(pattern.y)] == pytest.approx(1.5115, abs=0.003)
    assert np.corrcoef(pattern.y[filled], theirs[filled])[0, 1] > 0.98
    with pytest.raises(SetupError, match=r"\(195, 1475\).*\(64, 64\)"):
        Reducer(Geometry.from_poni(file(f"{stem}.poni"))).reduce(RING)


def test_xpd_calibration_uses_its_own_wavelength(shared_data):
    start = json.loads(shared_data("docs-xpd-start/start.json").read_text())
    assert Geometry.from_metadata(start["calibration_md"]).describe()["wavelength"] == pytest.approx(
        1.671e-11
    )
