import os
import re
from pathlib import Path

import numpy as np
import pytest
import xarray

import sva_bluesky as sva

NAMES = "*_T{temperature}K*"


def test_a_ramp_from_files_to_answers(tmp_path, sample, command, columns):
    folder = sample.ramp(tmp_path / "ramp")
    (folder / "notes.md").write_text("")
    sample.write(folder / "calibrant.xy", 0)
    sample.write(folder / "=1+1_T400K.xy", 400)
    status, said = command(
        folder, "--names", NAMES, "--suggest", 2, "--scale", "own", "--distance", "euclidean"
    )
    assert status == 0 and "notes.md" in said and "calibrant.xy" in said and "Beam time" not in said
    out = tmp_path / "out"
    table, series = columns(out / "measurements.csv"), np.load(out / "series.npz")
    assert list(table) == ["temperature", "value", "uid", "time_utc", "exposure_s", "temperature_approach"]
    assert table["uid"][:2] == ["'=1+1_T400K.xy", "ramp_T200K_001.xy"]
    value = sva.scientific_value(series["x"], series["y"], "own")
    assert table["value"] == pytest.approx((value - value.min()) / np.ptp(value))
    assert sva.load(out).values() == pytest.approx(table["value"])
    assert columns(out / "transitions.csv")["position"] == pytest.approx([315], abs=5)
    assert any(310 < at < 320 for at in columns(out / "next.csv")["temperature"])
    assert (out / "summary.png").read_bytes().startswith(b"\x89PNG")
    for again in (out, out / "series.npz"):
        assert np.array_equal([point["pattern"] for point in sva.read(again)], series["y"])


def test_a_bad_file_stops_it_unless_skipped(tmp_path, sample, command, columns):
    folder = sample.ramp(tmp_path / "ramp")
    (folder / "ramp_T210K_001.xy").write_text("1 2\n2 x\n")
    status, said = command(folder, "--names", NAMES)
    assert status == 2 and "ramp_T210K_001.xy: line 2: 'x' is not a number" in said
    assert not (tmp_path / "out").exists()
    assert command(folder, "--names", NAMES, "--skip-bad")[0] == 0
    assert columns(tmp_path / "out/refused.csv")["uid"] == ["ramp_T210K_001.xy"]
    assert len(sva.load(tmp_path / "out")) == 19


def test_only_an_earlier_analysis_is_replaced(tmp_path, sample, command):
    folder, out = sample.ramp(tmp_path / "ramp"), tmp_path / "out"
    assert command(folder, "--names", NAMES)[0] == 0
    (tmp_path / "map.csv").write_text("x,y,1,2\n" + "".join(f"{i % 4},{i // 4},1,{i}\n" for i in range(16)))
    assert command(tmp_path / "map.csv", "--axes", "x,y")[0] == 0
    assert (out / "regions.csv").exists() and not (out / "transitions.csv").exists()
    settings = out / "settings.json"
    settings.write_text(settings.read_text().replace('"analysis"', '"detectors"'))
    status, said = command(folder, "--names", NAMES)
    assert status == 2 and "holds a campaign" in said and len(sva.load(out)) == 16


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("file,T (K),i0\nC:\\raw\\s_10.tif,250,2\ns_2,350,1\nlost.xy,1,1\n", {"s_2.xy": 350, "s_10.xy": 250}),
        ("T;i0\n350;1\n250;2\n", {"s_2.xy": 350, "s_10.xy": 250}),
        ("T,i0,file\n350,1,s_2.xy\n", {"s_2.xy": 350}),
    ],
)
def test_positions_and_a_monitor_from_a_table(tmp_path, sample, caplog, table, expected):
    for name in ("s_2.xy", "s_10.xy"):
        sample.write(tmp_path / name, 200)
    (tmp_path / "log.csv").write_text(table)
    points = sva.read(tmp_path, axes="T", monitor="i0")
    assert {point["_label"]: point["T"] for point in points} == expected
    assert points[-1]["pattern"] * len(points) == pytest.approx(sample.pattern(200))
    assert re.search("no file was found for line 4|in the order|no position: s_10.xy", caplog.text)


def test_a_table_that_fits_no_file_is_refused(tmp_path, sample):
    sample.ramp(tmp_path, [200, 210])
    (tmp_path / "log.csv").write_text("file,T\nsecond,1\nfirst,2\n")
    with pytest.raises(ValueError, match=r"log.csv: it names none of the files"):
        sva.read(tmp_path / "*.xy", positions=tmp_path / "log.csv")


def test_axes_in_unlike_units_count_by_their_ranges(tmp_path):
    x = np.array([[t, share] for t in range(300, 800, 100) for share in np.linspace(0, 1, 5)])
    np.savez(tmp_path / "s.npz", x=x, axis=[0, 1], y=np.c_[x[:, 0] > 550, x[:, 0] > 0])
    result = sva.analyse(tmp_path / "s.npz", axes=["T", "share"], suggest=0)
    assert x[result.findings.values.argmax(), 0] in (500, 600) and "unlike units" in str(result)


@pytest.mark.parametrize("engine", ["scipy", "h5netcdf"])
def test_a_map_in_netcdf(tmp_path, engine):
    y = np.random.default_rng(0).random((3, 50, 2))
    coords = {"x": ("x", [0.0, 1, 2], {"units": "mm"}), "q": np.linspace(1, 2, 50), "y": [5, 6]}
    xarray.DataArray(y, coords, ("x", "q", "y")).to_netcdf(tmp_path / "map.nc", engine=engine)
    for axes in (None, "y,x"):
        point = sva.read(tmp_path / "map.nc", axes=axes)[3]
        assert (point["x"], point["y"]) == (1, 6) and np.array_equal(point["pattern"], y[1, :, 1])


def test_pickles_and_floods_are_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=np.array([{}]), axis=[1], y=[[1]])
    np.savez(tmp_path / "b.npz", x=np.arange(30_000), axis=[1], y=np.ones((30_000, 1)))
    for name, message in (("a.npz", "allow_pickle=False"), ("b.npz", "the limits are 20,000 patterns")):
        with pytest.raises(ValueError, match=message):
            sva.read(tmp_path / name)


def test_the_manuals_example(tmp_path, sample, monkeypatch):
    page = (Path(__file__).parents[3] / "docs/how-to/analyse.md").read_text(encoding="utf-8")
    sample.ramp(tmp_path / "ramp")
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", page, re.S)[0], names := {})
    assert len(names["campaign"]) == 20 and os.path.exists("ramp-out/summary.png")


def test_suggested_fractions_still_sum_to_one(tmp_path):
    x = np.random.default_rng(0).dirichlet(np.ones(3), 60)
    np.savez(tmp_path / "s.npz", x=x, axis=[0, 1], y=np.c_[x[:, 0] > 0.4, x[:, 0] > 0])
    points = sva.analyse(tmp_path / "s.npz", suggest=4).next
    assert [sum(point["position"].values()) for point in points] == pytest.approx([1] * 4)


def test_a_table_of_positions_stands_for_its_files(tmp_path, sample):
    sample.write(tmp_path / "raw/a.xy", 200)
    (tmp_path / "log.csv").write_text("file,T\nraw/a.xy,200\n")
    assert [point["T"] for point in sva.read(tmp_path / "log.csv")] == [200]


def test_a_pattern_saved_in_two_forms_counts_once(tmp_path, sample):
    for name in ("s_T1K.xy", "s_T1K.chi", "s_T2K.xy"):
        sample.write(tmp_path / name, 200)
    assert [point["_label"] for point in sva.read(tmp_path, names=NAMES)] == ["s_T1K.xy", "s_T2K.xy"]
    assert [point["_label"] for point in sva.read(tmp_path, names="*T{T}K.chi")] == ["s_T1K.chi"]
