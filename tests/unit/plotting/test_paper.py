"""The figures of every kind of campaign are fit for a journal."""

import io
import re
import shutil
from dataclasses import replace
from itertools import combinations
from xml.etree import ElementTree

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
import pytest
from folders import KINDS
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from sva_bluesky.plotting import summary
from sva_bluesky.plotting.chart import Dots
from sva_bluesky.plotting.matplotlib_backend import draw
from sva_bluesky.storage.exports import FIGURE

MM = 25.4


def drawn(charts):
    """The figure, and where it has ink."""
    canvas = FigureCanvasAgg(figure := draw(charts))
    canvas.draw()
    return figure, np.asarray(canvas.buffer_rgba())[..., :3].min(2) < 250


def share(figure, panels):
    return sum(panel.bbox.width * panel.bbox.height for panel in panels) / np.prod(figure.bbox.size)


def assert_fills(figure, ink):
    for side in (0, 1):  # no empty strip is wider than 6 mm, at an edge or inside
        inked = np.flatnonzero(np.r_[True, ink.any(side), True])
        assert np.diff(inked).max() < 6 / MM * figure.dpi
    assert not (ink[[0, -1]].any() or ink[:, [0, -1]].any()), "something is cut off"


@pytest.mark.parametrize("kind", KINDS)
def test_a_summary_fills_the_width_of_a_page_and_nothing_covers_its_data(findings_of, kind):
    figure, ink = drawn(summary.charts(findings_of(kind)))
    assert figure.get_figwidth() * MM == pytest.approx(175) and figure.get_figheight() * MM < 235
    assert_fills(figure, ink)
    assert share(figure, figure.axes) > 0.33
    assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
    for panel in figure.axes:
        above = [text for text in panel.texts if text.get_window_extent().y0 >= panel.bbox.y1]
        heads = [part.get_window_extent() for part in (*above, *filter(None, [panel.get_legend()]))]
        assert not any(Bbox.intersection(a, b) for a, b in combinations([panel.bbox, *heads], 2))


@pytest.mark.parametrize(
    "kind, key",
    [(kind, "regions") for kind in ("wide", "tall", "diagram", "cube", "ternary")]
    + [("tall", "value"), ("loop", "value"), ("loop", "waterfall"), ("pareto", "pareto-1")],
)
def test_a_chart_fills_a_column(findings_of, kind, key):
    figure, ink = drawn([chart for chart in summary.charts(findings_of(kind)) if chart.key == key])
    assert figure.get_figwidth() * MM == pytest.approx(85)
    assert_fills(figure, ink)
    assert share(figure, figure.axes) > 0.48


@pytest.mark.parametrize("kind", KINDS)
def test_each_chart_has_named_axes_a_caption_and_a_file_of_its_own(findings_of, kind):
    charts = summary.charts(found := findings_of(kind)) + summary.further(found)
    assert len({chart.key for chart in charts}) == len(charts)
    for chart in charts:
        assert FIGURE.fullmatch(f"{chart.key}.svg") and chart.caption.endswith(".")
        for label in filter(None, (chart.x.label, chart.y.label)):
            assert "(" in label or re.match(
                "Scientific value|Phase fraction|Measurement number|sample|yield", label
            )
    if found.regions:
        [regions] = [chart for chart in charts if chart.key == "regions"]
        dots = [mark for mark in regions.legend if isinstance(mark, Dots)]
        assert {d.name for d in dots} == set(map(found.regions.name, found.regions.labels))
        assert len({d.colour for d in dots}) == len({d.symbol for d in dots}) == len(dots)


def test_an_unnamed_abscissa_is_not_called_so(findings_of):
    found = replace(findings_of("loop"), abscissa_label="abscissa")
    assert summary.charts(found)[1].y.label == "Position in the pattern"


def test_text_stays_text_and_the_users_settings_stay_theirs(findings_of):
    before, figure = dict(mpl.rcParams), draw(summary.charts(findings_of("loop"))[:1])
    figure.savefig(svg := io.BytesIO(), format="svg")
    figure.savefig(pdf := io.BytesIO(), format="pdf")
    texts = {text.text for text in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")}
    assert {"T (K)", "heating", "cooling", "340"} <= texts
    assert b"/FontFile2" in pdf.getvalue() and b"/Type3" not in pdf.getvalue()
    assert dict(mpl.rcParams) == before


def test_a_corner_of_a_ternary_fills_its_triangle(findings_of):
    [regions, _] = summary.charts(findings_of("ternary"))
    x = np.concatenate([mark.x for mark in regions.marks if isinstance(mark, Dots)])
    assert np.ptp(x) > 0.6, "in the whole ternary they would span less"
    assert "Fe (at. %)" in [getattr(mark, "text", "") for mark in regions.marks]


def test_the_manuals_example(examples, folder_of, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(folder_of("loop"), "night")
    exec(examples("figures.md")[0], {})
    plt.close("all")
    assert b"/FontFile2" in (tmp_path / "sample-7.pdf").read_bytes()
    assert ">Phase fraction<" in (tmp_path / "phases.svg").read_text(encoding="utf-8")
