"""A finished campaign's dashboard and its report, in a browser."""

from contextlib import ExitStack
from functools import cache

import numpy as np
import pytest
from dashboards import retype
from folders import two_phases
from lab import Q
from playwright.sync_api import expect

import sva_bluesky as sva
from sva_bluesky.dashboard import report
from sva_bluesky.dashboard.server import showing
from sva_bluesky.plotting.chart import PALETTE

CURVES = "#patterns .scatterlayer .trace"
LAPTOP = {"viewport": {"width": 1024, "height": 768}}


@pytest.fixture(scope="module")
def address_of(folder_of):
    with ExitStack() as stack:
        yield cache(lambda kind: stack.enter_context(showing(folder_of(kind))))


@pytest.fixture
def look(visit, address_of):
    def open_page(kind, **device):
        page = visit(address_of(kind), **device)
        expect(page.locator(CURVES)).to_have_count(1)
        return page

    return open_page


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr(report, "_save", lambda *_: None)


def at(locator, across=0.5, down=0.5):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def enter(page, number):
    retype(page.locator("#point"), number)
    page.keyboard.press("Enter")


def assert_nothing_is_cut_off(page):
    """Only a whole column of the page may scroll."""
    overflows = "e => e.scrollHeight > e.clientHeight + 2 && getComputedStyle(e).overflowY != 'visible'"
    names = f"all => all.filter(e => e.checkVisibility()).filter({overflows}).map(e => e.id || e.className)"
    assert page.locator("header *, #answer, #answer *").evaluate_all(names) == []


def test_the_whole_pareto_set_is_listed_and_each_diamond_gives_its_own_point(look, findings_of):
    page, best = look("pareto", **LAPTOP), findings_of("pareto").optimum
    front = [str(row + 1) for row in best.rows]
    assert 12 < len(front) < len(best.feasible)
    expect(page.locator("#answer button")).to_have_text(front)
    assert_nothing_is_cut_off(page)
    diamonds = page.locator("#chart-pareto-1 .scatterlayer .trace").last.locator(".point")
    for i, shares in ((3, (0.5, 0.7)), (4, (0.3, 0.5)), (5, (0.7, 0.5))):  # a hidden point lies nearer
        page.mouse.click(*at(diamonds.nth(i), *shares))
        expect(page.locator("#chosen")).to_contain_text(f"Point {front[i]}:")
    page.locator("#answer button").last.click()
    expect(page.locator("#chosen")).to_contain_text(f"Point {front[-1]}:")
    caption, row = page.locator("#chosen").inner_text(), best.rows[-1]
    assert f"peak (1/Å): measured {best.measured['peak'][row]:.4g}, model " in caption
    assert f"yield: measured {best.measured['yield'][row]:.4g}, model " in caption
    assert caption.endswith("in the Pareto set")


@pytest.mark.parametrize("width", [1024, 360])
def test_a_narrow_page_has_the_gap_and_every_transitions_label(look, width):
    page = look("loop", viewport={"width": width, "height": 700})
    expect(page.locator("#answer details", has_text="Hysteresis").locator("td").last).to_contain_text("±")
    assert_nothing_is_cut_off(page)
    labels = page.locator("#chart-value .annotation-text")
    expect(labels).to_contain_text(["K ↓", "K ↑"])
    a, b = labels.first.bounding_box(), labels.last.bounding_box()
    assert abs(a["x"] - b["x"]) > a["width"] or abs(a["y"] - b["y"]) > 14, "one covers the other"


def test_an_overlay_has_a_legend_and_tells_heating_from_cooling(look):
    page = look("loop")
    enter(page, "19")
    page.get_by_label("overlay").check()
    enter(page, "44")
    expect(page.locator("#legend small")).to_contain_text(["44: 352.5 K, cooling", "19: 355.5 K, heating"])
    for _ in range(8):
        page.get_by_label("The point after").click()
    expect(page.locator(CURVES)).to_have_count(10)
    expect(page.locator("#legend small")).to_contain_text(["312.5 K355.5 K", "cooling", "heating"])
    lines = page.evaluate("patterns.data.map((trace) => trace.line)")
    assert [line["dash"] == "solid" for line in lines] == [False] * 9 + [True]
    colours = {"#" + bytes(map(int, line["color"][4:-1].split(","))).hex() for line in lines}
    assert len(colours) == 10 and not colours & set(PALETTE)


def test_the_number_box_follows_every_choice(look):
    page = look("loop")
    enter(page, "7")
    page.mouse.click(*at(page.locator("#chart-route .point").first))  # the box keeps the focus
    expect(page.locator("#point")).to_have_value("1")
    enter(page, "999")
    expect(page.locator("#chosen")).to_contain_text("There is no point 999. Point 1:")
    expect(page.locator("#point")).to_have_value("1")


def test_the_charts_of_a_column_zoom_together(look, wait_until):
    def ranges():
        return np.array(
            page.locator("#charts .js-plotly-plot").evaluate_all("a => a.map(p => p.layout.xaxis.range)")
        )

    page = look("loop")
    whole, area = ranges(), page.locator("#chart-value .nsewdrag")
    page.get_by_label("zoom", exact=True).check()
    page.mouse.move(*at(area, 0.4, 0.2))
    page.mouse.down()
    page.mouse.move(*at(area, 0.6, 0.9), steps=3)
    page.mouse.up()
    wait_until(lambda: np.allclose(ranges(), [340, 360], atol=1.5))
    page.get_by_label("more charts").check()
    expect(page.locator("#chart-phase-patterns .trace")).to_have_count(2)
    assert np.allclose(ranges()[:-1], [340, 360], atol=1.5) and ranges()[-1, 1] < 7
    page.get_by_role("button", name="Zoom out").click()
    wait_until(lambda: np.allclose(ranges()[:-1], whole[0]))


def test_the_3d_chart_names_the_point_under_the_pointer(look, findings_of):
    page, found = look("cube"), findings_of("cube")
    page.mouse.move(*at(page.locator("#chart-value .point").last))  # the most valuable lies on top
    row = found.values.argmax()
    x, y, t = (f"{value:.5g}" for value in found.x[row])
    expect(page.get_by_role("tooltip")).to_have_text(f"Point {row + 1}: x {x} mm, y {y} mm, T {t} K")


def test_a_finger_scrolls_until_it_is_told_to_lasso(browser, look, findings_of):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright cannot touch Firefox")
    page = look("loop", viewport={"width": 800, "height": 900}, is_mobile=True, has_touch=True)
    expect(page.get_by_label("scroll")).to_be_checked()
    page.get_by_label("lasso").tap()
    area, finger = page.locator("#chart-value .nsewdrag"), page.context.new_cdp_session(page)
    corners = [
        at(area, *shares) for shares in ((0.2, 0.1), (0.2, 0.5), (0.2, 1.1), (-0.02, 1.1), (-0.02, 0.1))
    ]
    for kind, points in (("Start", corners[:1]), *(("Move", [c]) for c in corners[1:]), ("End", [])):
        touches = [{"x": x, "y": y} for x, y in points]
        finger.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": touches})
    expect(page.locator(CURVES)).to_have_count(int((findings_of("loop").x < 319.1).sum()))


def test_a_new_analysis_leaves_nothing_of_the_old_answer(visit, tmp_path, no_figures):
    def analyse(change):
        x = np.linspace(0, 10, 21)
        np.savez(tmp_path / "series.npz", x=x, y=[two_phases(9 * (each - change)) for each in x], axis=Q)
        return sva.analyse(tmp_path / "series.npz", axes="x", out=out, suggest=2)

    out = tmp_path / "out"
    analyse(3.25)
    report.write_report(out, out)
    (out / "figures" / "value.svg").touch()
    with showing(out) as url:
        page = visit(url)
        expect(page.locator("#answer td").first).to_contain_text("3.2")
        again = analyse(7.25)
        expect(page.locator("#answer td").first).to_contain_text("7.2")
        best, table = again.findings.values.argmax() + 1, page.locator("#answer details[open]")
        expect(table.filter(has_text="highest").locator("button")).to_have_text(str(best))
        expect(page.locator("#point")).to_have_value(str(best))
        ahead = table.filter(has_text="Measure next").locator("td").all_inner_texts()
    assert list(map(float, ahead[::2])) == pytest.approx([p["position"]["x"] for p in again.next], abs=1e-3)
    assert ahead[1::2] == [point["reason"] for point in again.next]
    assert not (out / "report.html").exists() and not list(out.glob("figures/*"))


def test_the_report_keeps_every_zero_and_links_its_table(visit, folder_of, tmp_path, no_figures):
    page = visit(report.write_report(folder_of("pareto"), tmp_path).as_uri())
    for setting in ("low 0.0", "seed 0", "within: [0.0, 6.0]"):
        expect(page.locator("#settings")).to_contain_text(setting)
    expect(page.locator("#chart-pareto-1 .caption")).to_be_visible()
    expect(page.locator(CURVES)).to_have_count(1)
    (button := page.locator(".show").last).click()
    expect(page.locator("#point")).to_have_value(button.inner_text())
