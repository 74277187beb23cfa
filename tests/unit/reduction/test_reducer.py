import json
import pickle

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from pyFAI import load

from sva_bluesky.config.reduction import Reduction
from sva_bluesky.errors import SetupError, UselessFrame
from sva_bluesky.reduction.beam import BeamWatch
from sva_bluesky.reduction.files import FileFrames, Hdf5Frames, load_mask, read_image
from sva_bluesky.reduction.geometry import Geometry
from sva_bluesky.reduction.reducer import Pattern, Reducer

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
    [
        ("i4", -1),
        ("f4", -2),
        ("f4", np.nan),
        ("f8", np.inf),
        ("u2", 65535),
        ("u4", 2**32 - 1),
        ("i4", 65535),
        ("i8", 2**32 - 1),
        ("f4", 2**31 - 1),
    ],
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


def test_the_beam_is_missed_only_when_the_monitor_is_far_below_its_recent_readings():
    def pattern(monitor):
        return Pattern(np.array([1.0, 2.0]), None, monitor, (2,))

    watch = BeamWatch(Reduction(monitor="i0"))
    watch.check(pattern(1), {}, True)
    for monitor in (100, 30, 150):
        watch.remember(pattern(monitor), {})
    watch.check(pattern(20), {}, True)
    with pytest.raises(UselessFrame, match=r"no beam: 2\.0%"):
        watch.check(pattern(2), {}, True)


def test_only_a_frame_with_a_geometry_is_said_to_scatter_or_not():
    noise = np.random.default_rng(0).poisson(100, RING.shape)
    assert [p.scatters for p in (reduce(RING), reduce(noise), Reducer().reduce(RING))] == [True, False, None]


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


@pytest.mark.parametrize(("number", "peak"), [("0008", 1.5115), ("0029", 3.3799)])
def test_a_real_lab6_frame_matches_its_published_integration(shared_data, number, peak):
    def file(suffix):
        return shared_data(f"frame-lab6-pilatus300kw/b_toney_lab6_th3_scan1_{number}.{suffix}")

    frame, geometry = read_image(file("tif.gz")), Geometry.from_poni(file("poni"))
    pattern = Reducer(geometry).reduce(frame)  # the gaps hold 0, so only the detector's own mask shows them
    two_theta, intensity = np.loadtxt(file("xy"), unpack=True)
    theirs = np.interp(pattern.abscissa, 4 * np.pi * np.sin(np.radians(two_theta / 2)) / 0.8856, intensity)
    filled = np.isfinite(pattern.y)
    assert pattern.abscissa[np.nanargmax(pattern.y)] == pytest.approx(peak, abs=0.001)
    assert np.corrcoef(pattern.y[filled], theirs[filled])[0, 1] > 0.9998
    assert np.nanmedian(pattern.y / theirs) == pytest.approx(1, abs=0.001)
    with pytest.raises(SetupError, match="flipped top to bottom"):
        Reducer(geometry).reduce(frame[::-1])
    with pytest.raises(SetupError, match=r"\(195, 1475\).*\(64, 64\)"):
        Reducer(geometry).reduce(RING)


def test_xpd_calibration_uses_its_own_wavelength(shared_data):
    start = json.loads(shared_data("docs-xpd-start/start.json").read_text())
    assert Geometry.from_metadata(start["calibration_md"]).describe()["wavelength"] == pytest.approx(
        1.671e-11
    )


@pytest.mark.parametrize("orientation", [2, 3])
def test_every_correction_agrees_with_pyfai(orientation):
    rng = np.random.default_rng(0)
    geometry = Geometry.from_metadata(CALIBRATION | {"rot1": 0.02, "orientation": orientation})
    dark, flat = rng.uniform(0, 5, RING.shape), rng.uniform(0.8, 1.2, RING.shape)
    reducer = Reducer(geometry, GAP, flat=flat, polarization=0.95)
    ours = pickle.loads(pickle.dumps(reducer)).reduce(RING, dark=dark)
    pyfai = load(json.loads(geometry.config))
    q = pyfai.center_array(RING.shape, "q_A^-1")
    options = {"dark": dark, "flat": flat, "mask": GAP, "polarization_factor": 0.95, "unit": "q_A^-1"}
    theirs = pyfai.integrate1d(RING, len(ours.y), radial_range=(q.min(), q.max()), **options)
    assert pyfai.detector.orientation == orientation
    np.testing.assert_allclose(ours.abscissa, theirs.radial, rtol=1e-6)
    np.testing.assert_allclose(ours.y, np.where(theirs.count > 0, theirs.intensity, np.nan), rtol=1e-4)


def off_centre(rows, width):
    """A geometry whose beam is so many rows from the middle, and a noisy frame of its rings."""
    place = {"poni1": (100 + rows) * 4e-4, "poni2": 0.03, "pixel1": 4e-4, "pixel2": 4e-4}
    radius = np.hypot(*np.ogrid[0.5 - 100 - rows : 100 - rows, 0.5 - 75 : 125])
    rings = sum(np.exp(-(((radius - at) / width) ** 2) / 2) for at in (30, 55, 90))
    return Geometry.from_metadata(CALIBRATION | place), np.random.default_rng(0).poisson(20 + 200 * rings)


@pytest.mark.parametrize(("rows", "width"), [(2, 1), (60, 1), (30, 8)])
def test_a_geometry_for_the_flipped_frame_is_refused_until_it_is_flipped(rows, width):
    geometry, frame = off_centre(rows, width)
    mask = np.indices(frame.shape)[0] < 20
    with pytest.raises(SetupError, match="Dioptas"):
        Reducer(geometry).reduce(frame[::-1])
    with pytest.raises(SetupError, match="Leave out flip"):
        Reducer(geometry, flip=True).reduce(frame)
    assert np.isfinite(Reducer(geometry, flip=False).reduce(frame[::-1]).y).any()
    flipped = Reducer(geometry, mask[::-1], flip=True).reduce(frame[::-1])
    np.testing.assert_array_equal(flipped.y, Reducer(geometry, mask).reduce(frame).y)


def test_frames_without_rings_do_not_settle_the_flip():
    geometry, frame = off_centre(60, 1)
    reducer = Reducer(geometry)
    reducer.reduce(np.random.default_rng(0).poisson(20, frame.shape))
    with pytest.raises(SetupError, match="flipped"):
        reducer.reduce(frame[::-1])


def test_the_negative_noise_of_a_corrected_frame_is_kept():
    noise = np.random.default_rng(0).normal(0, 5, (200, 200))
    for frame in (noise, noise.round().astype("i4")):
        assert abs(Reducer(bins=2).reduce(frame).y[0]) < 0.1


def test_a_stated_saturation_is_masked():
    hot = np.where(GAP, 1_048_000, RING)
    np.testing.assert_allclose(reduce(hot, saturation=1e6).y, reduce(RING, mask=GAP).y)


@pytest.mark.parametrize("fill", [0, -1, np.nan])
def test_a_frame_that_the_writer_lost_is_left_out_of_its_stack(fill):
    np.testing.assert_allclose(reduce(np.stack([RING, np.full_like(RING, fill), RING])).y, reduce(RING).y)


def test_compressed_hdf5_is_read_and_an_oversize_frame_is_refused_unread(tmp_path):
    with h5py.File(path := str(tmp_path / "eiger.h5"), "w") as file:
        file.create_dataset("small", data=[RING], **hdf5plugin.Bitshuffle())
        file.create_dataset("huge", (1, 300_000, 300_000), "u4", chunks=(1, 100, 100))
    np.testing.assert_array_equal(reduce(Hdf5Frames(path, "small", range(1))).y, reduce(RING).y)
    tifffile.imwrite(tmp_path / "huge.tif", shape=(7000, 7000), dtype="u1")
    for frames in (Hdf5Frames(path, "huge", range(1)), FileFrames((str(tmp_path / "huge.tif"),))):
        with pytest.raises(SetupError, match="limit of 40,000,000 pixels"):
            reduce(frames)


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(arrays.arrays(st.sampled_from(["u1", "i2", "u4", "i8", "f2", "?"]), arrays.array_shapes(max_dims=4)))
def test_any_array_gives_a_pattern_with_numbers_or_a_reason(frame):
    before = frame.copy()
    try:
        y = Reducer().reduce(frame).y
    except UselessFrame:
        return
    assert y.ndim == 1 and np.isfinite(y).any() and not np.isinf(y).any()
    np.testing.assert_array_equal(frame, before)


def test_a_poni_file_as_windows_saves_it_and_one_in_the_wrong_units(tmp_path):
    text = (
        "Distance: 0.1\nPoni1: 0.032\nPoni2: 0.032\nPixelSize1: 1e-3\nPixelSize2: 1e-3\nWavelength: 1e-10\n"
    )
    (path := tmp_path / "a.poni").write_text(text, encoding="utf-8-sig", newline="\r\n")
    np.testing.assert_array_equal(Reducer(Geometry.from_poni(path)).reduce(RING).y, reduce(RING).y)
    path.write_text(text.replace("1e-10", "1.0"))
    with pytest.raises(SetupError, match=r"wavelength cannot be 1\.0"):
        Geometry.from_poni(path)
