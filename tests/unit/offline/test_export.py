"""`sva export`, and what other programs and `sva analyse` make of its files."""

import h5py
import numpy as np
import pytest
from alloys import LABEL, Powders
from silx.io import nxdata

import sva_bluesky as sva
from sva_bluesky.cli.main import main


def analysed(folder, names, x, q, y, errors):
    """Files in no order of position, as an adaptive campaign takes them."""
    (folder / "in").mkdir()
    for i, (at, pattern) in enumerate(zip(x, y, strict=True)):
        header = [
            *(f"{name} = {value}" for name, value in zip(names, at, strict=True)),
            "q_A^-1 I" + " error" * errors,
        ]
        np.savetxt(
            folder / "in" / f"{i}.dat",
            np.c_[q, pattern, pattern**0.5][:, : 2 + errors],
            header="\n".join(header),
        )
    return sva.analyse(folder / "in", axes=names, out=folder / "out", suggest=0)


@pytest.fixture(scope="module")
def ramp(tmp_path_factory):
    folder, powders = tmp_path_factory.mktemp("ramp"), Powders(0, bins=300)
    x = powders.rng.permutation(np.linspace(0, 1, 40))[:, None]
    first = analysed(folder, ["T"], 300 + 200 * x, powders.q, powders.ramp(x)[1], errors=True)
    assert main(["export", str(folder / "out")]) == 0
    return first, folder / "out" / "export"


@pytest.mark.parametrize("part", ["patterns", "campaign.nxs"])
def test_each_form_reads_back_to_the_same_answer(ramp, part):
    first, again = ramp[0].findings, sva.analyse(ramp[1] / part, suggest=0).findings
    assert again.axes == first.axes and again.abscissa_label == LABEL
    assert np.array_equal(again.x, first.x) and np.allclose(again.y, first.y, rtol=1e-8)
    assert len(first.transitions) == 2
    for one, other in zip(first.transitions, again.transitions, strict=True):
        assert (other.position, other.uncertainty) == pytest.approx((one.position, one.uncertainty), rel=1e-4)


def test_errors_and_phases_are_written(ramp, columns):
    first, out = ramp
    _, y, errors = np.loadtxt(out / "patterns" / "01.xye").T
    assert np.allclose(errors, y**0.5) and (out / "patterns" / "01.xye").read_bytes().isascii()
    phases, table = first.campaign.phases(), columns(out / "phases.csv")
    assert np.allclose(table["fraction_1"], phases.fractions[:, 1], atol=0.005)
    assert 0.002 < np.nanmax(table["strain_1"]) - np.nanmin(table["strain_1"]) < 0.006
    _, y, errors = np.loadtxt(out / "phases" / "phase-2.xye").T
    assert np.allclose(y, phases.patterns[2], rtol=0.01) and 0.2 < np.median(errors / y**0.5) < 0.4
    assert len(sva.read(out / "phases", axes="T")) == 3 and (out / "phases.png").exists()


def test_silx_opens_on_the_waterfall(ramp):
    with h5py.File(ramp[1] / "campaign.nxs") as file:
        plot = nxdata.get_default(file)
        assert plot.is_image and plot.axes_names == ["T", LABEL] and (np.diff(plot.axes[0]) > 0).all()
        assert np.array_equal(plot.signal, ramp[0].findings.y[np.argsort(ramp[0].findings.x[:, 0])])
        groups = [group for group in file["entry"].values() if group.attrs.get("NX_class") == "NXdata"]
        assert len(groups) == 5 and all(map(nxdata.is_valid_nxdata, groups))
        assert np.allclose(nxdata.NXdata(file["entry/data"]).errors, file["entry/data/data"][()] ** 0.5)


def test_a_map_with_awkward_names_and_as_many_points_as_bins(tmp_path):
    powders, names = Powders(1, bins=48, width=2), ["data", "2θ/µm"]
    x = powders.rng.random((48, 2))
    first = analysed(tmp_path, names, x, powders.q, powders.polymorphs(x)[1], errors=False).findings
    out = tmp_path / "new" / "paper"
    assert main(["export", str(tmp_path / "out"), "--out", str(out)]) == 0
    assert (out / "patterns" / "48.xy").exists()
    for again in (
        sva.analyse(out / "campaign.nxs", suggest=0),
        sva.analyse(out / "patterns", axes=names, suggest=0),
    ):
        assert again.findings.axes == first.axes
        assert np.array_equal(again.findings.regions.labels, first.regions.labels)
    with h5py.File(out / "campaign.nxs") as file:
        assert (
            nxdata.get_default(file).is_curve and nxdata.NXdata(file["entry/fraction"]).is_x_y_value_scatter
        )


def test_nothing_is_overwritten(ramp, tmp_path, capsys):
    assert main(["export", str(ramp[1].parent)]) == 2 and "is not empty" in capsys.readouterr().err
    assert main(["export", str(tmp_path)]) == 2 and "not a campaign's folder" in capsys.readouterr().err
