"""The formats of instruments and of reduction programs."""

import re
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

import sva_bluesky as sva
from sva_bluesky.readers.formats import FORMATS

X, Y = np.array([10, 10.5, 11, 11.5]), np.array([4.0, 81, 144, 9])
Q = 4 * np.pi * np.sin(np.radians(X / 2)) / 1.5
COUNTS = " ".join(f"{y:g}" for y in Y)
RAS = """*RAS_HEADER_START
*HW_XG_WAVE_LENGTH_ALPHA1 "1.5"
*MEAS_COND_AXIS_NAME-7 "Temperature"
*MEAS_COND_AXIS_POSITION-7 "{0}"
*MEAS_SCAN_AXIS_X "TwoThetaTheta"
*RAS_HEADER_END
*RAS_INT_START
10 4 1\n10.5 81 1\n11 14.4 10\n11.5 9 1
*RAS_INT_END
"""
XRDML = f"""<scan scanAxis="Gonio"><dataPoints><positions axis="2Theta" unit="deg">
<startPosition>10</startPosition><endPosition>11.5</endPosition></positions><counts>{COUNTS}</counts></dataPoints>
<nonAmbientPoints type="Temperature" unit="K"><nonAmbientValues>{{0}} {{0}}</nonAmbientValues>
</nonAmbientPoints></scan>"""
POINTS = "".join(
    f'<Idata><Q unit="1/nm">{10 * q}</Q><I unit="1/cm">{y}</I><Idev unit="1/cm">1</Idev></Idata>'
    for q, y in zip(Q, Y, strict=True)
)
CANSAS = f"""<SASentry><SASdata>{POINTS}</SASdata>
<SASsample><temperature unit="K">{{0}}</temperature></SASsample></SASentry>"""


def twice(scan):
    return scan.format(300) + scan.format(310)


SERIES = {
    "s.ras": f"*RAS_DATA_START\n{twice(RAS)}*RAS_DATA_END\n",
    "s.xrdml": '<xrdMeasurements xmlns="http://www.xrdml.com/XRDMeasurement/2.1"><xrdMeasurement>'
    f"<usedWavelength><kAlpha1>1.5</kAlpha1></usedWavelength>{twice(XRDML)}</xrdMeasurement></xrdMeasurements>",
    "s.xml": f'<SASroot xmlns="urn:cansas1d:1.1">{twice(CANSAS)}</SASroot>',
}


@pytest.mark.parametrize("name", SERIES)
def test_each_scan_has_its_own_temperature(tmp_path, name):
    (tmp_path / name).write_text(SERIES[name])
    points = sva.read(tmp_path, axes="temperature")
    assert [point["temperature"] for point in points] == [300, 310]
    assert points[1]["abscissa"] == pytest.approx(Q) and points[1]["pattern"] == pytest.approx(Y)
    (tmp_path / name).write_text(SERIES[name][:-60])
    with pytest.raises(sva.UserError, match=name):
        sva.read(tmp_path)


def test_brukers_zipped_xml(tmp_path):
    data = "".join(f"<Datum>{x},{y}</Datum>" for x, y in zip(X, Y, strict=True))
    scan = f"""<RawData xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><DataRoutes>
    <DataRoute RouteFlag="Measured">{data}<DataViews>
    <RawDataView xsi:type="VaryingRawDataView" Start="0" Length="1"><Varying>
    <FieldDefinitions FieldName="TwoTheta" AxisId="TwoTheta"/></Varying></RawDataView>
    <RawDataView xsi:type="RecordedRawDataView" Start="1" Length="1"/></DataViews></DataRoute></DataRoutes>
    <WaveLengthAlpha1 Value="1.5"/>
    <InfoData LogicName="X"><Position Unit="mm" Value="2.5"/></InfoData></RawData>"""
    with zipfile.ZipFile(tmp_path / "s.brml", "w") as archive:
        listing = "<RawDataReferenceList><string>E0/RawData0.xml</string></RawDataReferenceList>"
        archive.writestr("E0/DataContainer.xml", f"<DataContainer>{listing}</DataContainer>")
        archive.writestr("E0/RawData0.xml", scan)
    [point] = sva.read(tmp_path, axes="X")
    assert point["X"] == 2.5 and point["abscissa"] == pytest.approx(Q) and np.array_equal(point["pattern"], Y)


def test_every_range_of_a_bruker_file_is_read(tmp_path):
    scan = f"_DRIVE='COUPLED'\n_START=10\n_STEPSIZE=0.5\n_COUNTS\n{COUNTS}\n"
    (tmp_path / "s.uxd").write_text(f"_FILEVERSION=2\n_WL1=1.5\n{scan * 3}")
    points = sva.read(tmp_path)
    assert len(points) == 3 and points[2]["abscissa"] == pytest.approx(Q)
    (tmp_path / "s.uxd").write_text(f"_FILEVERSION=2\n{scan}{scan.replace('81', 'x')}")
    with pytest.raises(sva.UserError, match=r"s.uxd"):
        sva.read(tmp_path)


@pytest.mark.parametrize("suffix", ["gsa", "raw"])
def test_gsas_records_and_banks(tmp_path, suffix):
    path, records = tmp_path / f"s.{suffix}", "".join(f"{y:8.1f}{y**0.5:8.1f}" for y in Y)
    standard = "BANK 2 4 1 CONST 1000 50 0 0 STD\n" + "".join(f"{2 * y:8.0f}" for y in Y)
    path.write_text(f"title\nBANK 1 4 1 CONST 1000 50 0 0 ESD\n{records}\n{standard}\n")
    with pytest.raises(sva.UserError, match=r"which bank .* there are 1, 2"):
        sva.read(tmp_path)
    [first], [second] = sva.read(tmp_path, pattern="1"), sva.read(tmp_path, pattern="2")
    assert np.array_equal(first["abscissa"], X) and np.array_equal(first["errors"], Y**0.5)
    assert np.array_equal(second["pattern"], 2 * Y)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("XYDATA=(X++(Y..Y))\n500 A0J0T%", None),
        ("XYPOINTS=(XY..XY)\n500, 10; 501, 20\n502, 30; 503, 30", None),
        ("XYDATA=(X++(Y..Y))\n500 10 20 30", "NPOINTS promises 4 points, but 3 follow"),
        ("XYDATA=(X++(Y..Y))\n500 A0S999999999", "repeats more values"),
        ("PEAK TABLE=(XY..XY)\n500, 10", "Peak tables and NTUPLES are not read"),
    ],
)
def test_jcamp(tmp_path, table, message):
    fields = "TITLE=a", "DATA TYPE=RAMAN SPECTRUM", "TEMPERATURE=25", "YFACTOR=0.5", "FIRSTX=500", "LASTX=503"
    (tmp_path / "s.dx").write_text("".join(f"##{line}\n" for line in (*fields, "NPOINTS=4", table, "END=")))
    if message:
        with pytest.raises(sva.UserError, match=message):
            sva.read(tmp_path)
    else:
        [point] = sva.read(tmp_path, axes="temperature")
        assert [point["temperature"], *point["pattern"], point["abscissa"][-1]] == [25, 5, 10, 15, 15, 503]


def test_files_that_would_grow_are_refused(tmp_path):
    entities = "".join(f'<!ENTITY e{i + 1} "{f"&e{i};" * 10}">' for i in range(9))
    text = SERIES["s.xml"].replace("<I unit", "&e9;<I unit").replace(">4.0<", ">&e9;<")
    (tmp_path / "s.xml").write_text(f'<!DOCTYPE r [<!ENTITY e0 "1">{entities}]>{text}')
    with pytest.raises(sva.UserError, match="its XML is damaged"):
        sva.read(tmp_path / "s.xml")
    with zipfile.ZipFile(tmp_path / "s.brml", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("RawData0.xml", "")
        archive.getinfo("RawData0.xml").file_size = 2 * 10**9
    with pytest.raises(sva.UserError, match=r"it unpacks to 2.0 GB"):
        sva.read(tmp_path / "s.brml")


def test_what_pyfai_writes(tmp_path):
    from pyFAI.detectors import Detector
    from pyFAI.integrator.azimuthal import AzimuthalIntegrator
    from pyFAI.io.nexus import save_NXcansas, save_NXmonpd

    detector = Detector(1e-4, 1e-4, max_shape=(40, 40))
    integrator = AzimuthalIntegrator(0.1, 2e-3, 2e-3, detector=detector, wavelength=5e-11)
    frame = np.random.default_rng(0).poisson(100, (40, 40))
    options = {"method": ("no", "histogram", "cython"), "metadata": {"T": 300.5}}
    made = integrator.integrate1d(frame, 20, unit="q_nm^-1", error_model="poisson", **options)
    integrator.integrate1d(frame, 20, unit="2th_deg", filename=str(tmp_path / "s.dat"), **options)
    [point] = sva.read(tmp_path / "s.dat", axes="T")
    assert point["T"] == 300.5 and point["abscissa"] == pytest.approx(made.radial / 10, rel=1e-3)
    for save in (save_NXcansas, save_NXmonpd):
        save(str(path := tmp_path / f"{save.__name__}.nxs"), made)
        [point] = sva.read(path)
        assert point["abscissa"] == pytest.approx(made.radial / 10)
        assert point["pattern"] == pytest.approx(made.intensity) and point["errors"] == pytest.approx(
            made.sigma
        )


def test_a_batch_of_dioptas(tmp_path):
    with h5py.File(tmp_path / "batch.nxs", "w") as file:
        file["processed/result/data"], file["processed/result/binning"] = np.outer([1, 2, 3, 4], Y), X
        file["processed/process/bkg"], file["processed/process/mask"] = np.ones((4, 4)), np.ones((50, 50))
        file["processed/result"].attrs.update(NX_class="NXdata", signal="data", axes=[".", "binning"])
        file["processed/result/binning"].attrs.update(unit="deg", long_name="two_theta (degrees)")
    points = sva.read(tmp_path, wavelength=1.5)
    assert np.array_equal(points[3]["pattern"], 4 * Y) and points[3]["abscissa"] == pytest.approx(Q)


@pytest.mark.parametrize("axes", [None, ["q", "T"]])
def test_patterns_that_run_down_a_dataset(tmp_path, axes):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["I"], file["q"], file["T"] = np.outer(Y, [1, 2, 3]), Q, [300, 310, 320]
        file.attrs.update({"signal": "I", "axes": axes} if axes else {})
    points = sva.read(tmp_path, axes=None if axes else "T")
    assert points[2]["T"] == 320 and np.array_equal(points[2]["pattern"], 3 * Y)


def test_a_group_for_each_pattern(tmp_path):
    with h5py.File(tmp_path / "s.h5", "w") as file:
        file["ramp/energy"] = X
        for scan in (2, 10):
            file[f"ramp/scan{scan}/i0"], file[f"ramp/scan{scan}/it"] = scan * Y**2, Y
            file[f"ramp/scan{scan}"].attrs["T"] = 10 * scan
    for pattern in (None, "ln(i0/it)"):
        points = sva.read(tmp_path, axes="T", pattern=pattern)
        assert [point["T"] for point in points] == [20, 100] and np.array_equal(points[0]["abscissa"], X)
        assert points[1]["pattern"] == pytest.approx(np.log(10 * Y))


def test_the_manual_lists_every_suffix():
    page = (Path(__file__).parents[3] / "docs/reference/file-formats.md").read_text(encoding="utf-8")
    assert {suffix for form in FORMATS for suffix in form.suffixes.split()} <= set(re.findall(r"\.\w+", page))


def test_gsas_records_filled_with_blanks(tmp_path):
    lines = ["title", "BANK 1 4 1 CONST 1000 50 0 0 STD", "".join(f" 1{y:6.0f}" for y in Y)]
    (tmp_path / "s.gsa").write_text("".join(f"{line:80}\n" for line in lines), newline="\r\n")
    assert np.array_equal(sva.read(tmp_path)[0]["pattern"], Y)


def test_the_mean_of_a_nexus_log_is_the_position(tmp_path):
    with h5py.File(tmp_path / "s.nxs", "w") as file:
        file["entry/data/counts"], file["entry/data/tth"] = Y, X
        file["entry/data"].attrs.update(NX_class="NXdata", signal="counts", axes="tth")
        log = file.create_group("entry/sample/temperature")
        log.attrs["NX_class"], log["value"], log["time"] = "NXlog", np.linspace(299, 301, 9), np.arange(9)
    [point] = sva.read(tmp_path, axes="temperature")
    assert point["temperature"] == 300 and np.array_equal(point["pattern"], Y)
