"""Files whose plainest reading is not the right one."""

import h5py
import numpy as np
import pytest
import xarray

import sva_bluesky as sva
from sva_bluesky.cli.main import main

NAMES = "*_T{T}K*"


@pytest.mark.parametrize(
    ("header", "order"),
    [(",q,I", "nqy"), ("", "nqy"), ("q,tth,I,sigma", "qtys"), ("q,sigma,I", "qsy"), ("q,D1,I0", "qys")],
)
def test_the_pattern_is_found_among_other_columns(tmp_path, sample, header, order):
    y = sample.pattern(200)
    columns = {"n": np.arange(len(y)), "q": sample.Q, "t": 4 * sample.Q, "y": y, "s": y**0.5}
    np.savetxt(tmp_path / "a.xy", np.transpose([columns[c] for c in order]), delimiter=",", header=header)
    [point] = sva.read(tmp_path / "a.xy")
    assert np.array_equal(point["abscissa"], sample.Q) and np.array_equal(point["pattern"], y)


def test_an_unnamed_column_that_only_rises_is_remarked_on(tmp_path, sample, caplog):
    np.savetxt(tmp_path / "a.xy", np.c_[4 * sample.Q, sample.Q, sample.pattern(200)])
    sva.read(tmp_path / "a.xy")
    assert "number 2 is the pattern" in caplog.text
    assert np.array_equal(sva.read(tmp_path / "a.xy", pattern="3")[0]["pattern"], sample.pattern(200))


def test_a_first_row_that_starts_with_a_word_is_not_lost_in_silence(tmp_path, caplog):
    path, rows = tmp_path / "a.xy", "\n1.5 20.5\n2.0 5.25\n"
    for line in ("overflow 10.5", "no data 10.5", "error error", "10.5"):
        path.write_text(line + rows)
        sva.read(path)
        assert f"line 1, {line!r}, was taken for part of the header" in caplog.text
    caplog.clear()
    for header in ("wavelength 0.7", "# q I\nexposure: 5", "q I", "# points 2"):
        path.write_text(header + rows)
        sva.read(path)
    assert "header" not in caplog.text
    path.write_text("# q I\noverflow 10.5" + rows)
    with pytest.raises(ValueError, match=r"line 2: 'overflow 10.5' is not a row of numbers"):
        sva.read(path)


@pytest.mark.parametrize("cell", ["nan", "about 1.0", "#VALUE!"])
def test_a_damaged_abscissa_after_row_numbers_is_named(tmp_path, cell):
    rows = [f"{i},{1 + i / 10 if i else cell},{i % 3}" for i in range(12)]
    (tmp_path / "a.xy").write_text("\n".join([",q,I", *rows]))
    with pytest.raises(ValueError, match=r"a.xy: line [23]"):
        sva.read(tmp_path / "a.xy")


def test_a_file_cut_short_does_not_narrow_the_others(tmp_path, sample):
    path = sample.ramp(tmp_path) / "ramp_T250K_001.xy"
    path.write_text("".join(path.read_text().splitlines(keepends=True)[:200]))
    result = sva.analyse(tmp_path, names=NAMES, suggest=0)
    assert np.array_equal(result.findings.abscissa, sample.Q) and len(result.campaign) == 19
    assert [name for name, _ in result.refused] == [path.name] and "but most from 1 to 6" in str(result)


@pytest.mark.parametrize(("title", "scans"), [("n", [13, 11, 12]), ("Scan no.", [9, 12, 13, 11])])
def test_a_log_gives_files_by_their_scan_numbers(tmp_path, sample, title, scans):
    for scan in (11, 12, 13):
        sample.write(tmp_path / f"TiO2_{scan:04d}_001.xy", 200)
    (tmp_path / "log.csv").write_text(f"T,{title}\n" + "".join(f"{20 * n},{n}\n" for n in scans))
    assert [point["T"] for point in sva.read(tmp_path, axes="T")] == [220, 240, 260]


def test_row_numbers_are_no_scan_numbers(tmp_path, sample):
    for scan in (1, 2, 3):
        sample.write(tmp_path / f"s{scan}.xy", 200)
    (tmp_path / "log.csv").write_text(",T\n0,200\n1,210\n2,220\n")
    assert [point["T"] for point in sva.read(tmp_path, axes="T")] == [200, 210, 220]


@pytest.mark.parametrize("pattern", [None, "pilatus"])
def test_every_numbered_scan_of_an_hdf5_file_is_read(tmp_path, pattern):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        for scan, count in ((1, 1), (2, 4), (10, 1)):
            file[f"{scan}.1/measurement/pilatus"] = np.full((count, 20, 30), 100.0 + scan)
            file[f"{scan}.1/instrument/positioners/T"] = 10.0 * scan + np.arange(count)
        file["3.1/measurement/diode"] = np.arange(5.0)
    options = {"pattern": pattern} if pattern else {}
    points = sva.read(tmp_path / "s.h5", axes="T", **options)
    assert [point["T"] for point in points] == [10, 20, 21, 22, 23, 100]
    assert [point["pattern"][0] for point in points] == [101, 102, 102, 102, 102, 110]


@pytest.mark.parametrize("name", ["s.h5", "s.nc"])
@pytest.mark.parametrize(("errors", "power"), [("I_errors", 0.5), ("errors", 0.5), ("I_variance", 1)])
def test_errors_beside_the_patterns_are_read_as_errors(tmp_path, sample, name, errors, power):
    y, dims = np.array([sample.pattern(200), sample.pattern(400)]), ("T", "q")
    arrays = {"monitor_errors": (dims, 0 * y), errors: (dims, y**power), "I": (dims, y)}
    xarray.Dataset(arrays, {"T": [200.0, 400], "q": sample.Q}).to_netcdf(tmp_path / name, engine="h5netcdf")
    points = sva.read(tmp_path / name, axes="T")
    assert np.array_equal([point["pattern"] for point in points], y)
    assert np.allclose([point["errors"] for point in points], y**0.5)


def test_errors_come_from_a_series_or_a_users_reader_and_stay_in_the_folder(tmp_path, sample):
    x = np.array([200.0, 300, 400])
    y = np.array([sample.pattern(at) for at in x])
    np.savez(tmp_path / "s.npz", x=x, axis=sample.Q, y=y, errors=y**0.5)
    sva.analyse(tmp_path / "s.npz", out=tmp_path / "out", suggest=0)
    points = sva.read(tmp_path / "out")
    assert np.allclose([point["errors"] for point in points], y**0.5)

    (own := tmp_path / "a.own").write_text("mine")
    given = [{"T": at, "pattern": row, "errors": row**0.5} for at, row in zip(x, y, strict=True)]
    points = sva.read(own, readers={".own": lambda path: given})
    assert np.allclose([point["errors"] for point in points], y**0.5)
    with pytest.raises(sva.UserError, match="errors must be a number for each"):
        sva.read(own, readers={".own": lambda path: [given[0] | {"errors": [1, 2]}]})
    np.savez(tmp_path / "s.npz", x=x, axis=sample.Q, y=y, errors=x)
    with pytest.raises(sva.UserError, match="errors must have the shape of y"):
        sva.read(tmp_path / "s.npz")


@pytest.mark.parametrize("way", [1, -1])
def test_a_ramp_there_and_back_gives_its_hysteresis(tmp_path, sample, way):
    there = sample.TEMPERATURES[::way]
    for i, temperature in enumerate([*there, *there[::-1]]):
        cooling = (i >= len(there)) == (way == 1)
        sample.write(tmp_path / "ramp" / f"s{i}_T{temperature:g}K.xy", temperature + 40 * cooling)
    result = sva.analyse(tmp_path / "ramp", names=NAMES, out=tmp_path / "out", suggest=2)
    assert result.next[0]["reason"].startswith("on the way")
    [loop] = sva.load(tmp_path / "out").hysteresis()
    assert loop.gap == pytest.approx(40, abs=5)


def test_two_ramps_in_one_folder_are_remarked_on(tmp_path, sample):
    for temperature in sample.TEMPERATURES:
        for ramp, shift in (("a", 0), ("b", 40)):
            sample.write(tmp_path / "apart" / f"{ramp}_T{temperature:g}K.xy", temperature + shift)
            sample.write(tmp_path / "mixed" / f"s_T{temperature:g}K_{ramp}.xy", temperature + shift)
            sample.write(tmp_path / "alike" / f"s_T{temperature:g}K_{ramp}.xy", temperature)
    said = {path.name: str(sva.analyse(path, names=NAMES, suggest=0)) for path in tmp_path.iterdir()}
    assert "covers its range 2 times" in said["apart"] and "the same T but differ" in said["mixed"]
    assert "one series" not in said["alike"]


@pytest.mark.parametrize(
    ("up", "down", "first"),
    [
        ("s_heat_T{T}K", "s_cool_T{T}K", 1),
        ("setup_T{T}K_rampUp", "setup_T{T}K_rampDown", 1),
        ("s_T{T}K", "s_T{T}K_cooling", 1),
        ("heating/s_T{T}K", "cooling/s_T{T}K", 1),
        ("2_warm_{i}_T{T}K", "1_cool_{i}_T{T}K", -1),
    ],
)
def test_words_in_the_names_give_the_order(tmp_path, sample, up, down, first):
    there = list(sample.TEMPERATURES)
    for form, leg in ((up, there), (down, there[::-1])):
        for i, temperature in enumerate(leg):
            sample.write(tmp_path / f"{form.format(T=temperature, i=i)}.xy", temperature)
    assert [point["T"] for point in sva.read(tmp_path, names=NAMES)] == there[::first] + there[::-first]


@pytest.mark.parametrize(("suffix", "offset", "kept"), [("xy", 0, 3), ("gr", 0, 4), ("fq", 12, 4)])
def test_a_diffraction_pattern_without_beam_is_refused(tmp_path, sample, suffix, offset, kept):
    for i, flux in enumerate([1, 0.02, 0.5, 1]):
        np.savetxt(tmp_path / f"{i}.{suffix}", np.c_[sample.Q, flux * (sample.pattern(200) - offset)])
    assert len(sva.read(tmp_path)) == kept and len(sva.read(tmp_path, min_flux=0)) == 4


def test_answers_do_not_hide_a_folder_of_data(tmp_path, sample):
    sample.ramp(tmp_path, [200, 210])
    with pytest.raises(ValueError, match="holds data"):
        sva.analyse(tmp_path / "*.xy", out=tmp_path)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_model_reads_the_angles_that_it_was_trained_on(tmp_path, sample):
    for temperature in sample.TEMPERATURES:
        sample.write(tmp_path / "ramp" / f"s_T{temperature:g}K.xy", temperature, "wavelength: 0.1\n2th_deg I")
    model = tmp_path / "m.safetensors"
    assert main(["train", str(tmp_path / "ramp"), "--steps", "20", "--out", str(model)]) == 0
    [found] = sva.analyse(tmp_path / "ramp", names=NAMES, distance=model, suggest=0).findings.transitions
    assert 310 < found.position < 320


def test_reading_angles_without_a_wavelength_says_so(tmp_path, sample, caplog):
    sample.write(tmp_path / "a.xy", 200, "2th_deg I")
    sva.read(tmp_path / "a.xy")
    assert "Give wavelength=" in caplog.text


@pytest.mark.parametrize("header", ["XDI/1.0\nColumn.1: energy eV\nColumn.2: mu", "q I"])
@pytest.mark.parametrize("row", ["cu.{:03d}", "{}"])
def test_a_suffix_may_be_a_running_number(tmp_path, sample, header, row):
    for scan in (1, 2, 3):
        np.savetxt(tmp_path / f"cu.{scan:03d}", np.c_[sample.Q, sample.pattern(200)], header=header)
    log = tmp_path / "log.csv"
    log.write_text("scan,T\n" + "".join(f"{row.format(n)},{10 * n}\n" for n in (3, 1, 2)))
    for inputs in ([tmp_path], [tmp_path / "cu.*", log], *[[log]] * ("cu" in row)):
        found = {point["_label"]: point["T"] for point in sva.read(*inputs, axes="T")}
        assert found == {"cu.001": 10, "cu.002": 20, "cu.003": 30}
