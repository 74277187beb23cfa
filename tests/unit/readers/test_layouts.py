"""Text whose columns, units and positions must be found by their meaning."""

import os
from datetime import datetime

import numpy as np
import pytest
from openpyxl import Workbook

import sva_bluesky as sva

X = np.arange(1, 13) / 2
Y = np.array([5.0, 7, 6, 9, 30, 80, 25, 8, 6, 7, 5, 6])


def rows(*columns, divider=" "):
    return "".join(divider.join(map(str, row)) + "\n" for row in zip(*columns, strict=True))


@pytest.fixture
def read(tmp_path):
    def run(text, name="a.dat", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return sva.read(tmp_path / name, **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "title\n12 1\nq I\n" + rows(X, Y),
        "title\n2-Theta Angle (Degrees)\nIntensity\n12 1\n" + rows(X, Y.astype(int)),
        "3 4\n100 200\nstart of data\n" + rows(X, Y),
        "12\n" + rows(X, Y) + "END\n",
        "% a\n! b\n// c\n" + rows(X, Y) + "mean: 16.2\n<xml>1 2</xml>\n",
        "q I remark\n" + rows(X, Y, ["ok"] * 12),
        "sample,q,I\n" + rows(["LaB6 new"] * 12, X, Y, divider=","),
        "q;I;when\n" + rows(X, Y, ["2024-01-01 10:00"] * 12, divider=";"),
        "q\tI\tremark\n" + rows(X, Y, ["all is well", "", "ok"] * 4, divider="\t"),
        "I,q\n" + rows(Y, X, divider=","),
        "q,I,empty\n" + rows(X, Y, [""] * 12, divider=","),
        "# Lysozyme, high angles, 46 mg/ml\n" + rows(X, Y, X),
        "x y e\n" + rows(X, Y, X),
        "# columns: time q monitor counts\n" + rows(Y, X, 2 * Y, Y),
        "q I\n" + rows(*(own[[0, 1, 3, 2, 4, 4, *range(5, 12)]] for own in (X, Y))),
    ],
)
@pytest.mark.parametrize("name", ["a.dat", "a.csv"])
def test_one_pattern_however_it_is_laid_out(read, text, name):
    if name.endswith(".dat") or "," in text or ";" in text:
        [point] = read(text, name)
        assert np.array_equal(point["abscissa"], X) and np.array_equal(point["pattern"], Y)


def test_repeats_are_averaged_with_their_errors(read):
    [point] = read("q I sigma\n1 10 3\n2 20 3\n2 30 4\n3 5 1\n")
    assert point["pattern"].tolist() == [10, 25, 5] and point["errors"].tolist() == [3, 2.5, 1]


@pytest.mark.parametrize("names", ["r G(r) dr dG(r)", "Q R dQ dR", "q I q_error I_error", "x y dx e"])
def test_the_errors_are_those_of_the_pattern(read, names):
    [point] = read(f"# {names}\n{rows(X, Y, X / 10, Y**0.5)}")
    assert np.array_equal(point["pattern"], Y) and np.array_equal(point["errors"], Y**0.5)


def test_errors_without_a_name(read):
    text = "# my best sample\n" + rows(X, Y, Y**0.5)
    assert "errors" not in read(text)[0] and "errors" not in read("Sample: quartz\n" + text)[0]
    for [point] in (read(text, "a.xye"), read(text + "creator: datop\n")):
        assert np.array_equal(point["errors"], Y**0.5)


def test_a_stray_abscissa_is_not_sorted_in(read):
    x = np.arange(100.0)
    x[50] = 70
    with pytest.raises(ValueError, match="line 52: the abscissa must rise or fall throughout"):
        read(rows(x, x % 7))


@pytest.mark.parametrize(
    ("header", "q"),
    [
        ("# q (1/nm)  I", X / 10),
        ("# Q is in 1/Å, the sample is 20 nm thick\n# q I", X),
        ("# scattering vector q [nm^-1]\n# measured today", X / 10),
        ('# {"wavelength": 1e-10, "unit": "2th_deg"}', 4 * np.pi * np.sin(np.radians(X / 2))),
        ("# wavelength (nm): 0.2\n# 2theta I\n# rad counts", 2 * np.pi * np.sin(X / 2)),
        ("# q range: 0.5 to 6 nm^-1\n# q I", X / 10),
        ("# Q nm-1 Intensity", X / 10),
        ("# wavelength = 1\n# 2theta offset = 0.1", X),
    ],
)
def test_the_abscissa_may_be_named_anywhere(read, header, q):
    [point] = read(f"{header}\n{rows(X, Y)}")
    assert point["abscissa"] == pytest.approx(q)


def test_label_and_units_name_what_a_file_does_not(tmp_path, read, command):
    assert read("q I\n" + rows(X, Y), units="1/nm")[0]["abscissa"] == pytest.approx(X / 10)
    with pytest.raises(ValueError, match=r"says that it is against Q \(1/Å\), and not 2θ"):
        read("q_A^-1 I\n" + rows(X, Y), label="2theta")
    with pytest.raises(ValueError, match=r'does not say that it is against 2θ.*--label "2theta'):
        read(rows(X, Y), wavelength=1)
    for i in (1, 2):
        (tmp_path / f"s{i}.xy").write_text(rows(X, Y + i))
    files = tmp_path / "*.xy", "--names", "s{p}"
    assert "against Energy (eV); p 1 to 2." in command(*files, "--label", "Energy", "--units", "eV")[1]
    said = command(*files, "--label", "2theta", "--units", "GPa", "--wavelength", 1)[1]
    assert "p 1 to 2 GPa" in said and sva.load(tmp_path / "out").abscissa.max() < 1
    assert "the axes are p" in command(*files, "--units", "T=K")[1]


def test_an_unnamed_abscissa_is_not_mixed_with_q(tmp_path):
    (tmp_path / "a.xy").write_text("q I\n" + rows(X, Y))
    (tmp_path / "b.xy").write_text(rows(1.3 * X, Y))
    with pytest.raises(ValueError, match=r"b.xy is against something that it does not name"):
        sva.read(tmp_path)


@pytest.mark.parametrize(
    ("names", "pattern", "expected"),
    [
        ("energy i0 it", None, -np.log(2) + 0 * Y),
        ("energy i0 ifluor", None, 2 + 0 * Y),
        ("energy i0 xmu", None, 2 * Y),
        ("energy a b", "b/a", 2 + 0 * Y),
        ("2theta bkg yobs", None, 2 * Y),
    ],
)
def test_the_column_is_chosen_by_its_meaning(read, names, pattern, expected):
    ramp = np.linspace(1, 2, 12)  # so that no ratio is constant
    [point] = read(f"# {names}\n{rows(X, Y, 2 * Y * ramp)}", pattern=pattern)
    assert point["pattern"] == pytest.approx(expected - np.log(ramp) if "it" in names else expected * ramp)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# energy a b\n" + rows(X, Y, Y), "say which column is the pattern.*there are a, b"),
        ("# q D1 D2\n" + rows(X, Y, Y), "say which column"),
        ("# energy i0 sdd1 sdd4\n" + rows(X, Y, Y, Y), "say which column"),
        ("# energy i0 it if\n" + rows(X, Y, Y, Y), "say which column"),
        (rows(X, Y, Y, Y, Y), "there are 5, without names"),
        (rows(X, 0 * Y + 1, Y), "its column number 2 is constant"),
        ("T,q,I\n" + rows([1] * 12 + [2] * 12, [*X, *X], [*Y, *Y], divider=","), "name their .* with --axes"),
    ],
)
def test_an_unclear_column_is_asked_for(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("header", "columns", "options"),
    [
        ("2theta,-10,25", [X, Y, 2 * Y], {"axes": "T"}),
        ("q,T=-10 C,T=25 C", [X, Y, 2 * Y], {"axes": "T"}),
        ("q,I_-10C,err_-10C,I_25C,err_25C", [X, Y, X, 2 * Y, X], {"axes": "T"}),
        ("q,I(-10C),q,I(25C)", [X, Y, X[::-1], 2 * Y[::-1]], {"axes": "T"}),
        ("x,-10,25", [X, Y, 2 * Y], {"axes": "T", "pattern": "*"}),
        ("pixel,I_-10C,I_25C", [X, Y, 2 * Y], {"axes": "T"}),
        ("q,s_-10,s_25,other", [X, Y, 2 * Y, Y], {"axes": "T", "pattern": "s_*"}),
    ],
)
def test_a_column_for_each_position(read, header, columns, options):
    points = read(f"{header}\n{rows(*columns, divider=',')}", "a.csv", **options)
    assert [point["T"] for point in points] == [-10, 25]
    assert np.array_equal([point["pattern"] for point in points], [Y, 2 * Y])
    assert ("errors" in points[1]) == ("err" in header)


def test_a_workbook_with_a_column_for_each_position(tmp_path):
    book = Workbook()
    for row in (["Ramp"], ["Wavelength (nm)", "20 C", "40 C"], *zip(X, Y, 2 * Y, strict=True)):
        book.active.append(row)
    book.save(tmp_path / "t.xlsx")
    points = sva.read(tmp_path / "t.xlsx")
    assert [(p["temperature"], p["pattern"].max()) for p in points] == [(20, 80), (40, 160)]


@pytest.mark.parametrize("order", ["blocks", "interleaved", "shuffled", "serpentine", "noisy"])
def test_a_long_table(read, order):
    table = np.array([(t, x, t * y) for t in (1, 2, 3) for x, y in zip(X, Y, strict=True)])
    table[:, 0] += (order == "noisy") * np.resize([0.01, -0.01], 36)
    index = np.arange(36)
    index[12:24] = index[12:24][:: -1 if order == "serpentine" else 1]
    orders = {
        "interleaved": index.reshape(3, 12).T.ravel(),
        "shuffled": np.random.default_rng(0).permutation(36),
    }
    text = "T,q,I\nK,-,-\n" + rows(*table[orders.get(order, index)].T, divider=",")
    points = sorted(read(text, "a.csv", axes="T", min_flux=0), key=lambda point: point["T"])
    assert [point["T"] for point in points] == pytest.approx([1, 2, 3])
    assert np.allclose([point["pattern"] for point in points], [Y, 2 * Y, 3 * Y])


@pytest.mark.parametrize("header", ["", "# radial [q_nm^-1],frame,integrated_mean,azimuthal_std\n"])
def test_a_batch_of_dioptas_as_text(read, header):
    columns = [
        X.repeat(3),
        np.tile([0, 1, 2], 12),
        np.outer(Y, [1, 2, 3]).ravel(),
        *[Y.repeat(3)] * bool(header),
    ]
    points = read(header + rows(*columns, divider=","), "a.csv", min_flux=0)
    assert [(p["frame"], p["pattern"].max()) for p in points] == [(0, 80), (1, 160), (2, 240)]
    assert points[0]["abscissa"][0] == (0.05 if header else 0.5) and "errors" not in points[0]


@pytest.mark.parametrize(
    "line",
    [
        "# T = 300.5 K",
        "# T (K): 300,5",
        "# P=2 T=300.5 n=4",
        '# {"T": 300.5, "set T": 290}',
        "# Sample.T: 300.5 K",
        "# max T = 500\n# T 300.5",
        "# Detector.T: 253 K\n# Sample.T: 300.5 K",
    ],
)
def test_a_position_in_the_header(read, line):
    assert read(f"{line}\n{rows(X, Y)}", axes="T")[0]["T"] == 300.5


def test_positions_that_cannot_be_right_are_named(tmp_path, read):
    spec = "#S 1 a\n#O0 samx  temp\n#P0 1 2 300\n#L tth  det\n"
    with pytest.raises(ValueError, match=r"(?s)no temp is given.*names 2 motors .* but gives 3 positions"):
        read(spec + rows(X, Y), axes="temp")
    with pytest.raises(ValueError, match="several values of T"):
        read("# T = 1\n# T = 2\n" + rows(X, Y), axes="T")
    for name in ("s_1C_10C.xy", "s_2C_20C.xy"):
        (tmp_path / name).write_text("# T = 295\n" + rows(X, Y))
    with pytest.raises(ValueError, match=r"s_1C_10C.xy fits --names .* with 1 or with 10"):
        sva.read(tmp_path / "*.xy", names="*_{T}C*")
    with pytest.raises(ValueError, match=r"T is 295.0 for all 2 patterns"):
        sva.analyse(tmp_path / "*.xy", axes="T")


def test_scans_of_another_motor_are_left_out(read, caplog):
    scans = [("samx", 0), ("tth", 1), ("tth", 2)]
    text = "".join(f"#S {t} a\n#P0 1 {t}\n#L {motor}  det\n{rows(X, Y)}\n" for motor, t in scans)
    assert [point["T"] for point in read("#F a\n#O0 x  Sample T\n#o0 x T\n\n" + text, axes="T")] == [1, 2]
    assert "a.dat#0 is left out: it scans samx" in caplog.text


LOGS = {
    "iso": "time,T\n2024-03-01T10:00:00,300\n2024-03-01T10:10:00,400\n",
    "two columns": "Date;Time;T\n01.03.2024;10:00:00;300\n01.03.2024;10:10:00;400\n",
    "month or day": "when,T\n01/03/2024 10:00,300\n01/03/2024 10:10,400\n",
    "epoch": "timestamp,T\n"
    + rows([datetime(2024, 3, 1, 10, m).timestamp() for m in (0, 10)], [300, 400], divider=","),
}


@pytest.mark.parametrize("log", LOGS)
@pytest.mark.parametrize("source", ["header", "name", "changed"])
def test_a_log_places_files_by_their_times(tmp_path, caplog, log, source):
    (tmp_path / "ramp").mkdir()
    for name, minute in zip("abc", (5, 1, 20), strict=True):
        time = datetime(2024, 3, 1, 10, minute)
        path = tmp_path / "ramp" / (f"{name}_{time:%Y%m%d-%H%M%S}.xy" if source == "name" else f"{name}.xy")
        path.write_text(f"# Date: {time:%a %b %d %H:%M:%S %Y}\n" * (source == "header") + rows(X, Y))
        os.utime(path, (0, time.timestamp() if source == "changed" else 0))
    (tmp_path / "log.csv").write_text(LOGS[log])
    points = sva.read(tmp_path / "ramp", positions=tmp_path / "log.csv", axes="T")
    assert [(point["_label"][0], point["T"]) for point in points] == [("b", 310), ("a", 350)]
    assert "Left out, since the log runs only from 2024-03-01 10:00:00" in caplog.text


def test_a_log_of_elapsed_time(tmp_path):
    for seconds in (30, 90):
        (tmp_path / f"s_{seconds}s.xy").write_text(rows(X, Y))
    (tmp_path / "log.csv").write_text("Time (s),T\n0,300\n100,400\n")
    points = sva.read(tmp_path, names="s_{time}s", positions=tmp_path / "log.csv", axes="T")
    assert [point["T"] for point in points] == [330, 390]


def test_copied_files_do_not_fit_a_log(tmp_path):
    for name in "abc":
        (tmp_path / f"{name}.xy").write_text(rows(X, Y))
    (tmp_path / "log.csv").write_text(LOGS["iso"])
    with pytest.raises(ValueError, match=r"log.csv: it runs from 2024-03-01 .* files were last changed"):
        sva.read(tmp_path, axes="T")


def test_timestamps_are_positions(tmp_path, read):
    for stamp in ("20240301-235900", "20240302-000100"):
        (tmp_path / f"s_{stamp}.xy").write_text(rows(X, Y))
    for options in ({"names": "s_{time}"}, {"axes": "time"}):
        assert [point["time"] for point in sva.read(tmp_path, **options)] == [0, 120]
    assert [p["t"] for p in read("t,1,2\n23:59:00,1,2\n00:01:00,3,4\n", "t.csv", axes="t")] == [0, 120]
    with pytest.raises(ValueError, match="either number may be the month"):
        read("t,1,2\n01/02/2024 10:00,1,2\n01/03/2024 10:00,3,4\n", "t.csv", axes="t")


def test_timestamps_give_the_order_that_names_hide(tmp_path, sample):
    there = sample.TEMPERATURES
    for i, temperature in enumerate([*there, *there[::-1] + 1]):
        header = f"start time: 2024-03-01 10:{i:02}:00\nq I"
        sample.write(tmp_path / f"s_T{temperature:g}K.xy", temperature + 40 * (i >= len(there)), header)
    [loop] = sva.analyse(tmp_path, names="*_T{T}K", suggest=0).campaign.hysteresis()
    assert loop.gap == pytest.approx(40, abs=6)


def test_kelvin_and_celsius_in_one_series(tmp_path):
    for i, value in enumerate(["300 K", "36.85 °C", "46.85 degC"]):
        (tmp_path / f"{i}.xy").write_text(f"# T = {value}\n{rows(X, Y)}", encoding="cp1252")
    assert [point["T"] for point in sva.read(tmp_path, axes="T")] == [300, 310, 320]
    for value, message in (("5", "3.xy without a unit"), ("5 mK", "different units")):
        (tmp_path / "3.xy").write_text(f"# T = {value}\n{rows(X, Y)}")
        with pytest.raises(sva.UserError, match=message):
            sva.read(tmp_path, axes="T")


LOOP = [300, 310, 320, 330, 320, 310]
WIDE = [Y + t for t in LOOP]
PAIRS = [column for y in WIDE for column in (X, y)]


def cells(form, divider=","):
    return "".join(divider + form.format(t=t, i=i + 1, copy=".1" * (i > 3)) for i, t in enumerate(LOOP))


@pytest.mark.parametrize("pattern", [None, "*"])
@pytest.mark.parametrize(
    ("header", "columns", "divider"),
    [
        (cells("S_{t}C,")[1:] + ",\n" + "Wavelength (nm),Abs," * 6, PAIRS, ","),
        (cells("Wavelength (nm),s_{t}C")[1:], PAIRS, ","),
        ("2theta" + "\tI" * 6 + "\ndeg" + "\tcounts" * 6 + "\n" + cells("{t} K", "\t"), [X, *WIDE], "\t"),
        ("q" + cells("{t}"), [X, *WIDE], ","),
        ("q" + cells("{t}K{copy}"), [X, *WIDE], ","),
        ("q" + cells("scan{i}_{t}K"), [X, *WIDE], ","),
        ("q" + cells("{t}K_{i}"), [X, *WIDE], ","),
        ("q,up_300K,up_310K,up_320K,up_330K,down_320K,down_310K", [X, *WIDE], ","),
        ("q" + cells("{t}.0{copy}"), [X, *WIDE], ","),
        (cells("{t}.0"), [X, *WIDE], ","),
        (cells("{t}K", "\t"), [X, *WIDE], "\t"),
        ("0.0" + cells("{t}.0", "\t"), [X, *WIDE], "\t"),
        ("0.0" + cells("{t:.2e}", " ") + "\n", [X, *WIDE], " "),
        ("#" + cells("{t}", " "), [X, *WIDE], " "),
    ],
)
def test_wide_tables_as_programs_save_them(read, header, columns, divider, pattern):
    text = f"{header}\n{rows(*(column - 300 * (column is not X) for column in columns), divider=divider)}"
    for axes in ((), "T"):
        points = read(text, "a.csv" if divider == "," else "a.txt", axes=axes, pattern=pattern)
        assert [list(point.values())[:-3] for point in points] == [[t] for t in LOOP]
        assert np.array_equal([point["pattern"] + 300 for point in points], WIDE)


@pytest.mark.parametrize("header", ["", "c1,c2,c3,c4\n", "q,I,q,I\n", "first,a,q,b\n"])
def test_a_repeated_abscissa_is_no_pattern(read, header):
    for pattern in (None, "*"):
        points = read(header + rows(X, Y, X, 2 * Y, divider=","), pattern=pattern)
        assert np.array_equal([point["pattern"] for point in points], [Y, 2 * Y])


def test_a_matrix_that_may_lie_on_its_side_is_refused(read):
    with pytest.raises(sva.UserError, match="either its first row or its first column"):
        read(rows(["", *LOOP], *([x, *[y] * 6] for x, y in zip(X, Y, strict=True)), divider=","), "a.csv")


def test_what_does_not_fit_a_wide_table_is_named(read, caplog):
    text = "Baseline,,S_20C,,S_30C,,\n" + "Wavelength (nm),Abs," * 3 + "\n" + rows(*PAIRS[:6], divider=",")
    assert [point["temperature"] for point in read(text, "a.csv")] == [20, 30]
    assert "Baseline is left out" in caplog.text
    text = "300.0 350.0 310.0 340.0 320.0 330.0\n" + rows(X + 10, *WIDE)
    assert len(read("0.0 " + text, pattern="*")) == 6 and "line 1 was read as data" in caplog.text
    assert read("x " + text, axes="T")[1]["T"] == 350
