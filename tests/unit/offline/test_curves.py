from pathlib import Path

import numpy as np
import pytest

import sva_bluesky as sva
from sva_bluesky.readers.curves import read_curves
from sva_bluesky.readers.names import Names

ROWS = "1.0 10.5\n1.5 20.5\n2.0 5.25\n"
SPEC = """#F ramp.dat
#O0 Two Theta  temp

#S 1  ascan  tth 10 12 2 1
#P0 10 300
#L tth  Epoch  Seconds  Monitor  Detector
10 1 1 900 5
11 2 1 900 50

#S 2  ascan  tth 10 12 2 1
#P0 10 310
#L tth  Epoch  Seconds  Monitor  Detector
10 3 1 900 6
11 4 1 900 60

#S 3  ascan  tth 10 12 2 1
#C aborted
"""


@pytest.mark.parametrize(
    ("name", "rows", "quantity"),
    [
        ("Ni_chi_file.chi", 1480, "Q (1/Å)"),
        ("Catalyst_Array_DenseMap_075785_0001.chi", 1476, "Q (1/nm)"),
        ("pattern_001.chi", 75, "2θ (°)"),
        ("pattern_001.xy", 1400, "2θ (°)"),
        ("hrpt_lbco.xye", 3098, "2θ (°)"),
        ("Ni_gr_file.gr", 6001, "r (Å)"),
        ("ni.iq", 2587, "Q (1/Å)"),
    ],
)
def test_real_files(shared_data, name, rows, quantity):
    path = shared_data("patterns-1d") / name
    [entry], table = read_curves(path), np.loadtxt(path.read_text(encoding="utf-8").splitlines()[-rows:])
    assert np.array_equal(np.c_[entry.abscissa, entry.y], table[:, :2]) and entry.quantity == quantity
    assert entry.notes == ["line 4 promises 1455 points, but 75 follow"] * (rows == 75)


@pytest.mark.parametrize(
    "text",
    [
        ROWS.replace("\n", "\r").strip(),
        "x,y\n" + ROWS.replace(" ", ","),
        ROWS.replace(" ", ";").replace(".", ","),
        ROWS.replace(" ", "\t").replace(".", ","),
        "/* TOPAS */\n' comment\n0.8265\n" + ROWS + "# end\n",
        "[DEFAULT]\n1 2\n#### start data\n#S 1\n#L r G\n" + ROWS,
    ],
)
def test_a_pattern_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.xy").write_bytes(text.encode("utf-8-sig"))
    [point] = sva.read(tmp_path / "a.xy")
    assert (point["abscissa"].tolist(), point["pattern"].tolist()) == ([1, 1.5, 2], [10.5, 20.5, 5.25])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROWS.replace("20.5", "****"), r"line 3: '\*\*\*\*' is not a number"),
        (ROWS.replace("10.5", "1O.5"), "line 2: '1O.5' is not a number"),
        (ROWS.replace("1.0", "n/a"), "line 2: 'n/a' is not a number"),
        (ROWS.replace("1.5", "#N/A"), "line 3: '#N/A' is not a number"),
        (ROWS + "2.5", "line 5: expected 2 numbers"),
        (ROWS + ROWS, "line 5: the abscissa must rise or fall throughout, but 1 follows 2"),
        ("<html>", "it has no line of two or more numbers"),
    ],
)
def test_a_damaged_file_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "a.xy").write_text("# q I\n" + text)
    with pytest.raises(ValueError, match=f"a.xy: {message}"):
        sva.read(tmp_path / "a.xy")


def test_each_scan_of_a_spec_file_is_a_measurement(tmp_path, caplog):
    (tmp_path / "ramp.dat").write_text(SPEC)
    points = sva.read(tmp_path / "ramp.dat", axes="temp")
    assert [(p["_label"], p["temp"], *p["pattern"]) for p in points] == [
        ("ramp.dat#1", 300, 5, 50),
        ("ramp.dat#2", 310, 6, 60),
    ]
    assert "ramp.dat#3 is left out: the scan has no points" in caplog.text


@pytest.mark.parametrize(
    ("pattern", "name", "position"),
    [
        ("*_T{t}C*", "Ti_O2_T-12.5C_0001.xy", [-12.5]),
        ("*_T{t}C*", "a_Tm12p5C.tif.gz", [-12.5]),
        ("*{t}K*", "BaTiO3-300,5K.chi", [300.5]),
        ("*{t}K*", "BaTiO3_-30K.chi", [-30]),
        ("s_{t}", "s_300.5.xy", [300.5]),
        ("x{x}_y{y}.xy", "x-1.5_y2e-3.xy", [-1.5, 0.002]),
        ("{x},{y}.xy", "1.5,2.xy", [1.5, 2]),
        ("{t}K/*", "data/300K/a.xy", [300]),
        ("*_T{t}C*", "dark.xy", []),
    ],
)
def test_positions_in_names(pattern, name, position):
    names, path = Names(pattern), Path(name)
    assert (list(names.positions([path])[0].values()) if names.fits(path) else []) == position


def test_one_abscissa_stays_as_it_is(tmp_path, sample):
    for name in "ab":
        sample.write(tmp_path / f"{name}.xy", 200, "Wavelength: 1e-10 m\n2th_deg I")
    found = sva.analyse(tmp_path, suggest=0).findings
    assert np.array_equal(found.abscissa, sample.Q) and np.array_equal(found.y[1], sample.pattern(200))
    assert found.abscissa_label == "2θ (°)"


def test_different_abscissae_meet_in_q(tmp_path, sample):
    sample.write(tmp_path / "a.xy", 200)
    q = np.linspace(1.5, 7, 900)
    np.savetxt(tmp_path / "b.xy", np.c_[10 * q, sample.pattern(200, q)][::-1], header="q_nm^-1 I")
    angles = 2 * np.degrees(np.arcsin(q * 0.7 / 4 / np.pi))
    np.savetxt(tmp_path / "c.xy", np.c_[angles, sample.pattern(200, q)], header="2theta I")
    with pytest.raises(ValueError, match=r"c.xy .* no wavelength"):
        sva.read(tmp_path)
    for point in sva.read(tmp_path, wavelength=0.7):
        assert point["abscissa"][[0, -1]] == pytest.approx([1.5, 6], abs=0.01)
        assert point["pattern"] == pytest.approx(sample.pattern(200, point["abscissa"]), abs=0.7)


@pytest.mark.parametrize(("name", "message"), [("b.gr", "cannot be compared"), ("b.iq", "share too little")])
def test_unlike_patterns_are_refused(tmp_path, sample, name, message):
    sample.ramp(tmp_path, [200, 210])
    (tmp_path / name).write_text(ROWS)
    with pytest.raises(ValueError, match=f"{message}.*{name}"):
        sva.read(tmp_path)


@pytest.mark.parametrize(
    ("name", "header", "errors"),
    [
        ("a.xye", "", [4, 9]),
        ("a.dat", "", None),
        ("a.dat", "# q I sigma\n", [4, 9]),
        ("a.dat", "# q I variance\n", [2, 3]),
    ],
)
def test_a_files_own_errors_are_read(tmp_path, name, header, errors):
    (tmp_path / name).write_text(f"{header}1.0 16 4\n1.5 81 9\n")
    [point] = sva.read(tmp_path / name)
    assert (point["errors"].tolist() if "errors" in point else None) == errors
