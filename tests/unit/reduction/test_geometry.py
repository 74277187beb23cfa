"""Every way in which a geometry can come gives the pattern that pyFAI gives with the whole geometry."""

import json
import warnings

import numpy as np
import pytest
from pyFAI.detectors import Detector, detector_factory
from pyFAI.integrator.azimuthal import AzimuthalIntegrator

from sva_bluesky.errors import SetupError
from sva_bluesky.reduction.geometry import PLACE, Geometry
from sva_bluesky.reduction.reducer import Reducer

SILICON = {"material": "Si", "thickness": 1e-3}


def calibrated(seed, orientation, model=None, parallax=False):
    """A random geometry with its beam far from the middle, and a frame of one narrow ring."""
    rng = np.random.default_rng([seed, orientation])
    if model:
        detector = detector_factory(model, {"orientation": orientation})
    else:
        sizes, shape = rng.uniform(1e-4, 2e-4, 2), rng.integers(60, 90, 2).tolist()
        detector = Detector(*sizes, max_shape=shape, orientation=orientation)
    extent = np.multiply(detector.shape, [detector.pixel1, detector.pixel2])
    place = [extent.max(), *extent * rng.uniform(0.2, 0.35, 2), *rng.uniform(-0.05, 0.05, 3), 6e-11]
    pyfai = AzimuthalIntegrator(detector=detector, **dict(zip(PLACE, map(float, place), strict=True)))
    if parallax:
        pyfai.enable_parallax(True, *SILICON.values())
    q = pyfai.center_array(detector.shape, "q_A^-1")
    return pyfai, 10 + 1000 * np.exp(-(((q - np.median(q)) / np.ptp(q) * 40) ** 2))


def poni_file(pyfai, folder):
    pyfai.save(str(folder / "a.poni"))
    return Geometry.from_poni(folder / "a.poni")


def poni_file_without_a_shape(pyfai, folder):
    """As Dioptas writes it."""
    pyfai.save(str(path := folder / "a.poni"))
    config = pyfai.detector.get_config()
    config.pop("max_shape", None)
    path.write_text(f"{path.read_text()}\nDetector_config: {json.dumps(config)}\n")
    return Geometry.from_poni(path)


def config(pyfai, _):
    return Geometry.from_metadata(json.loads(json.dumps(pyfai.get_config())))


def calibration_md(pyfai, _):
    with warnings.catch_warnings(action="ignore"):
        return Geometry.from_metadata(json.loads(json.dumps(pyfai.getPyFAI())))


def calib_stream(pyfai, _):
    """An event's values are NumPy's, and it has no shape."""
    detector = pyfai.detector
    own = {"detector": detector.name, "orientation": np.int64(detector.orientation)}
    own |= {"pixel1": detector.pixel1, "pixel2": detector.pixel2}
    return Geometry.from_metadata({name: np.float64(getattr(pyfai, name)) for name in PLACE} | own)


def assert_agrees(geometry, pyfai, frame):
    ours = Reducer(geometry).reduce(frame)
    q = pyfai.center_array(frame.shape, "q_A^-1")
    theirs = pyfai.integrate1d(frame, len(ours.y), radial_range=(q.min(), q.max()), unit="q_A^-1")
    np.testing.assert_allclose(ours.abscissa, theirs.radial, rtol=1e-5)
    np.testing.assert_allclose(ours.y, np.where(theirs.count > 0, theirs.intensity, np.nan), rtol=1e-3)
    assert np.nanmax(ours.y) > 800
    assert ours.abscissa[np.nanargmax(ours.y)] == pytest.approx(np.median(q), abs=np.ptp(q) / 50)


@pytest.mark.parametrize(
    "source", [poni_file, poni_file_without_a_shape, config, calibration_md, calib_stream]
)
@pytest.mark.parametrize("orientation", [1, 2, 3, 4])
def test_each_source_in_each_orientation_agrees_with_pyfai(tmp_path, source, orientation):
    for seed, model in enumerate([None, None, "Maxipix1x1" if orientation == 2 else None]):
        pyfai, frame = calibrated(seed, orientation, model)
        assert_agrees(source(pyfai, tmp_path), pyfai, frame)


@pytest.mark.parametrize("source", [poni_file, poni_file_without_a_shape, config])
@pytest.mark.parametrize("orientation", [2, 3])
def test_the_correction_for_parallax_is_kept(tmp_path, source, orientation):
    if not hasattr(AzimuthalIntegrator, "enable_parallax"):  # an older pyFAI would ignore it
        with pytest.raises(SetupError, match="Upgrade pyFAI"):
            Geometry.from_metadata(calibrated(0, orientation)[0].get_config() | {"parallax": True})
        return
    pyfai, frame = calibrated(0, orientation, parallax=True)
    plain = calibrated(0, orientation)[0]
    assert not np.allclose(*(each.center_array(frame.shape, "q_A^-1") for each in (pyfai, plain)), rtol=1e-3)
    assert_agrees(source(pyfai, tmp_path), pyfai, frame)


@pytest.mark.parametrize("source", [poni_file, config, calibration_md])
def test_a_frame_of_another_shape_than_the_calibrants_is_refused(tmp_path, source):
    pyfai, frame = calibrated(0, 3)
    with pytest.raises(SetupError, match="is for frames of"):
        Reducer(source(pyfai, tmp_path)).reduce(frame[::2, ::2])


@pytest.mark.parametrize("pixels", [{}, {"pixel1": 2e-4, "pixel2": 2e-4, "max_shape": [4096, 4096]}])
@pytest.mark.parametrize(("side", "pixel"), [(2048, 2e-4), (1024, 4e-4)])
def test_a_known_detector_that_is_binned_has_larger_pixels(pixels, side, pixel):
    place = dict.fromkeys(PLACE, 0.2) | {"wavelength": 2e-11}
    geometry = Geometry.from_metadata(place | pixels | {"detector": "Perkin detector"})
    assert geometry.integrator((side, side)).detector.pixel1 == pytest.approx(pixel)
