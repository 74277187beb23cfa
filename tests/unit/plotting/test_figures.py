"""Charts of every kind of campaign, the report's files and the live view."""

import io
import json
from dataclasses import replace
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.figure import Figure

import sva_bluesky as sva
from sva_bluesky.cli.main import main
from sva_bluesky.dashboard import report
from sva_bluesky.dashboard.scene import Scene, SceneCache
from sva_bluesky.dashboard.stored import _records
from sva_bluesky.plotting.summary import charts, show
from sva_bluesky.science import Transition
from sva_bluesky.storage.exports import export
from sva_bluesky.storage.records import Measurement

X, Y, Z = (sva.Axis(name, 0, high, units="mm") for name, high in zip("xyz", (10, 5, 1), strict=True))
SOLVENT = sva.Axis("solvent", choices=["water", "$\\frac$"])
LINE, FLAT = ["value", "waterfall", "route"], ["value", "uncertainty", "regions", "patterns"]


def measured(axes, count, bins=30, **options):
    campaign, rng = sva.Campaign(axes, **options), np.random.default_rng(0)
    for _ in range(count):
        point = {axis.name: axis.value(rng.uniform(axis.low, axis.high)) for axis in axes}
        y = 1 + np.exp(-((np.arange(bins) - 10 * (point["x"] > 6)) ** 2) / 8) + rng.normal(0, 0.002, bins)
        y[5:6] = np.nan
        campaign.ingest([{**point, "pattern": y, "abscissa": -np.arange(bins)}])
    return campaign


@pytest.mark.parametrize("count, bins", [(1, 30), (2, 1), (40, 900)])
@pytest.mark.parametrize(
    "axes, keys",
    [
        ([X], LINE),
        ([sva.Axis("x", 0, 10, approach="both")], LINE),
        ([X, Y], FLAT),
        ([X, SOLVENT], ["route"]),
        ([X, Y, SOLVENT, Z], ["value", "regions", "patterns", "value-1", "value-2"]),
    ],
)
def test_each_chart_links_its_dots_to_the_measurements(axes, keys, count, bins):
    scene = Scene(list(range(count)), measured(axes, count, bins).findings())
    figures = json.loads(scene.json)["figures"]
    assert [figure["key"] for figure in figures][: len(keys)] == keys
    linked = [which for trace in figures[0]["data"] if "meta" in trace for which in trace["meta"]["which"]]
    assert sorted(linked) == list(range(count))


def test_maps_have_the_shape_of_the_sample():
    figure = measured([X, Y], 20).plot(figure=Figure())
    figure.draw_without_rendering()
    boxes = [panel.get_window_extent() for panel in figure.axes if panel.get_ylabel() == "y (mm)"]
    assert [box.height / box.width for box in boxes] == pytest.approx([0.5] * 3, abs=0.01)


def test_labels_of_choices_are_not_mathtext():
    figure = measured([X, SOLVENT, Z], 20).plot()
    figure.savefig(io.BytesIO(), dpi=30)
    assert [label.get_text() for label in figure.axes[3].get_yticklabels()] == list(SOLVENT.choices)
    plt.close(figure)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_control_characters_in_names_are_drawn_as_escapes(dimensions):
    odd = "a\x1b[2J\x00\x0c\udcff\uffffz"
    axes = [sva.Axis("x", 0, 10, units=odd), sva.Axis(odd, choices=[odd, "b"]), Z]
    found = replace(measured(axes[:dimensions], 20).findings(), title=odd, abscissa_label=odd)
    show(found, Figure((15, 12))).savefig(svg := io.BytesIO(), format="svg")
    assert ElementTree.fromstring(svg.getvalue()).tag.endswith("svg")
    assert rb"a\x1b[2J\x00\x0c\udcff\uffffz" in svg.getvalue()


def test_a_thinned_waterfall_keeps_a_peak_one_bin_wide():
    campaign, y = sva.Campaign([X]), np.ones((600, 3000))
    y[:, ::100] += np.linspace(0, 0.5, 600)[:, None]
    y[300:, 1234] = 9
    campaign.ingest([{"x": x, "pattern": row} for x, row in zip(np.linspace(0, 10, 600), y, strict=True)])
    image = charts(campaign.findings())[1].marks[0]
    row = np.searchsorted(image.y, 1234) - 1
    assert image.z.size < 100_000 and image.z[row, [0, -1]] == pytest.approx([-4, 4], abs=0.1)


def test_the_waterfall_keeps_to_one_fidelity():
    campaign = sva.Campaign([X], modes={"quick": 1, "slow": 9})
    for x, mode in enumerate(["quick", "slow", "quick", "slow", "quick"]):
        campaign.ingest([{"x": x, "pattern": np.arange(1, 9) * len(mode), "_mode": mode}])
    waterfall = charts(campaign.findings())[1]
    assert "quick" in waterfall.title and waterfall.marks[0].which.tolist() == [0, 2, 4]


def test_the_report_has_its_sections_and_figures(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MAX_VALUES", 200)
    assert main(["report", str(finished.folder), "--out", str(tmp_path)]) == 0
    html, [start] = (tmp_path / "report.html").read_text(encoding="utf-8"), finished.emitted("start")
    parts = [
        "1 transition",
        'id="charts"',
        "every 3 bins",
        "beam time was spent",
        "every value is NaN",
        "strategy</span> no-gp",
    ]
    places = [html.index(part, html.index("<body>")) for part in (*parts, np.__version__)]
    assert places == sorted(places) and start["uid"] in html[places[-1] :]
    for key in LINE:
        assert plt.imread(tmp_path / "figures" / f"{key}.png").shape[1] == 1003
        assert ElementTree.parse(tmp_path / "figures" / f"{key}.svg").getroot().tag.endswith("svg")


@pytest.mark.parametrize("two_axes", [False, True])
def test_a_folder_opens_without_its_functions(rig, no_picture, two_axes):
    axes = (rig.x, 0, 10, rig.y, 0, 5) if two_axes else ()
    found = rig.run(*axes, num=16, strategy="no-gp", distance=lambda a, b: np.abs(a - b).max()).findings
    view = SceneCache(rig.folder).latest().view
    assert view.values == pytest.approx(found.values) and view.answer[0] == found.lines()[0]


def test_an_analysis_and_an_optimisation_open(rig, no_picture, tmp_path):
    campaign = measured([X, Y, Z], 30)
    np.savez(tmp_path / "series.npz", x=campaign.x, y=campaign.y, axis=campaign.abscissa)
    assert (
        main(["analyse", str(tmp_path / "series.npz"), "--axes", "a,b,c", "--out", str(tmp_path / "out")])
        == 0
    )
    assert "measure next" in [mark.name for mark in SceneCache(tmp_path / "out").latest().charts[0].legend]
    rig.run(num=4, objectives=[sva.Maximise("peak", feature=lambda q, y: y.max()), sva.Maximise("value")])
    assert {"pareto-1", "convergence-1"} <= {c.key for c in SceneCache(rig.folder).latest().charts}


def test_the_live_view_follows_a_campaign_and_ignores_other_runs(rig, no_picture, wait_until):
    from bluesky.plans import count

    rig.RE.subscribe(view := sva.LiveView())
    rig.RE(count([rig.detector]))
    assert view.figure is None

    def look(y):
        wait_until(lambda: view.figure and "from 3 points" in view.figure.get_suptitle())
        return y

    rig.spoil[rig.exposures + 4] = look
    rig.run(num=6, strategy="no-gp", dashboard=False)
    assert "from 6 points" in view.figure.get_suptitle() and not rig.query(
        "SELECT 1 FROM measurements WHERE refusal NOTNULL"
    )
    plt.close(view.figure)


def test_transitions_are_drawn_with_their_peaks_and_exported_whole(lab, tmp_path):
    campaign = lab.unit()
    lab.run(campaign, lab.steps(0.4), 20)
    found = campaign.findings()
    marks = charts(found)[1].marks
    assert {"a peak appears", "a peak vanishes"} <= {getattr(mark, "name", "") for mark in marks}
    export(tmp_path, found, [Measurement("", 0, "", 0.0, None, {}, {}, None)] * 20)
    table = tmp_path / "transitions.csv"
    assert _records(Transition, table) == found.transitions
    table.write_text("position,uncertainty,width,strength,branch\n0.4,0.01,0.02,1.0,\n")  # an older folder's
    assert _records(Transition, table) == [Transition(0.4, 0.01, 0.02, 1.0)]
