"""A case for each folder of as-saved."""

from pathlib import Path

import h5py
import numpy as np
import pytest

import sva_bluesky as sva

SAVED = Path(__file__).with_name("as-saved")
RAMP, STEP = [300, 310, 320], [3, 3, 4]


def peaks(points):
    return [point["abscissa"][point["pattern"].argmax()] for point in points]


def along(axis, points):
    return [point[axis] for point in points]


@pytest.mark.parametrize(
    ("name", "options", "axis", "positions", "expected"),
    [
        ("chi-q-and-tth-in-one-folder/ramp", {"names": "*_{T}K*"}, "T", RAMP, STEP),
        ("chi-q-and-tth-in-one-folder/ramp/*tth*", {"names": "*_{T}K*", "wavelength": 0.2}, "T", RAMP, STEP),
        ("column-per-temperature/named.csv", {}, "temperature", RAMP, STEP),
        ("column-per-temperature/numbers.csv", {"axes": "T"}, "T", RAMP, STEP),
        ("fxye-centidegrees/ramp/*.fxye", {"axes": "Temp"}, "Temp", RAMP, [0.82237, 0.82237, 1.09640]),
        ("fxye-folder/ramp", {"axes": "Temp", "wavelength": 0.8}, "Temp", RAMP, [0.41119, 0.41119, 0.5482]),
        ("hdf5-one-pattern-per-scan/bliss.h5", {"axes": "temp"}, "temp", RAMP, [7.06, 7.06, 7.08]),
        ("hdf5-one-pattern-per-scan/cansas.h5", {}, "number", [1], [0.15]),
        ("log-with-timestamps", {"axes": "start_time"}, "start_time", [0, 600, 1800], STEP),
        ("long-table/long.csv", {"axes": "T"}, "T", RAMP, STEP),
        ("names-first-match-wins/rate", {"names": "*_{T}C*"}, "T", [50, 100, 150], STEP),
        ("names-first-match-wins/formula", {"names": "*{T}C*"}, "T", [50, 100, 150], STEP),
        ("nxazint1d-stack-as-one-image/series.nxs", {}, "number", [1, 2, 3], STEP),
        ("pyfai-diffmap-transposed/map.h5", {}, "fast", [0, 1, 2] * 2, STEP * 2),
        ("pyfai-diffmap-transposed/map.h5", {"axes": "slow,fast"}, "slow", [0, 0, 0, 1, 1, 1], STEP * 2),
        ("q-unit-on-its-own-line/above.dat", {}, "number", [1], [0.3]),
        ("q-unit-on-its-own-line/below.txt", {}, "number", [1], [0.3]),
        ("spec-motors-in-each-scan/ramp.spec", {"axes": "temp"}, "temp", RAMP, STEP),
    ],
)
def test_positions_and_peaks(name, options, axis, positions, expected):
    if name == "log-with-timestamps":
        name, options = f"{name}/xrd", options | {"positions": SAVED / name / "log.csv"}
    points = sva.read(SAVED / name, **options)
    assert along(axis, points) == positions and peaks(points) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("name", "first", "error"),
    [
        ("header-numbers-as-first-row/s.xye", 1, 1),
        ("lab-xrd-formats/s.xrdml", 4 * np.pi * np.sin(np.radians(5)) / 1.5406, None),
        ("lab-xrd-formats/s.ras", 10, None),
        ("saxs-footer/keys.dat", 0.05, 1),
        ("saxs-footer/json.dat", 0.05, 1),
        ("spec-with-mca/s.spec", 1, None),
        ("xas-semicolon-comments/scan.dat", 8920, None),
    ],
)
def test_one_pattern(name, first, error):
    [point] = sva.read(SAVED / name)
    assert (len(point["pattern"]), point["pattern"].argmax(), point["pattern"].max()) == (51, 20, 110)
    assert point["abscissa"][0] == pytest.approx(first) and point.get("errors", [None])[0] == error


def test_jcamp_has_five_values_to_a_line():
    [point] = sva.read(SAVED / "jcamp-xydata/s.jdx")
    assert (len(point["pattern"]), *peaks([point]), point["pattern"].max()) == pytest.approx((50, 522, 0.9))


def test_xdi_gives_its_absorption():
    [point] = sva.read(SAVED / "xdi-wrong-column/foil.xdi")
    assert point["pattern"][[0, -1]] == pytest.approx([0.2, 1.2])


def test_a_file_that_a_notebook_holds_open():
    with h5py.File(path := SAVED / "hdf5-open-in-notebook/series.h5"):
        points = sva.read(path, axes="temp")
    assert along("temp", points) == RAMP and peaks(points) == pytest.approx(STEP)


def test_errors_are_kept():
    assert sva.read(SAVED / "fxye-folder/ramp")[0]["errors"][0] == 3.16228
    for name in ("hdf5-one-pattern-per-scan/cansas.h5", "nxazint1d-stack-as-one-image/series.nxs"):
        assert len(sva.read(SAVED / name)[0]["errors"]) == 51


def test_the_spectra_of_a_spec_scan():
    points = sva.read(SAVED / "spec-with-mca/s.spec", pattern="mca")
    assert along("tth", points)[::25] == [1, 3.5, 6] and points[0]["pattern"].tolist() == [1, 2, 3, 4]


def test_one_line_says_what_was_read():
    said = str(sva.analyse(SAVED / "fxye-folder/ramp", axes="Temp", suggest=0))
    assert "\nRead as GSAS: column bank 1 against 2θ (°); Temp 300 to 320 K.\n" in said
