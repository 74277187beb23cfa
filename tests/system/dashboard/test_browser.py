"""The dashboard and the report in Chromium."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest
from dashboards import retype
from playwright.sync_api import expect

import sva_bluesky as sva
from sva_bluesky.cli.main import main
from sva_bluesky.dashboard.server import showing

CURVES = "#patterns .scatterlayer .trace"


def centre(locator):
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def dot(page, number):
    return centre(page.locator("#chart-route .point").nth(number - 1))


def press(page, name):
    expect(button := page.get_by_role("button", name=name).first).to_be_enabled()
    button.press("Enter")


@contextmanager
def demo(folder):
    """It ends by kill -9."""
    command = [sys.executable, "-m", "sva_bluesky.cli.main", "demo", "--out", folder, "--points", "500"]
    with subprocess.Popen([*command, "--strategy", "no-gp"], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(line.split()[1] for line in process.stdout if line.startswith("Dashboard: "))
        finally:
            process.kill()


def test_a_night_with_the_demo(visit, tmp_path):
    with demo(tmp_path) as url:
        page = visit(url)
        page.get_by_label("review", exact=True).click()
        expect(page.locator("#state")).to_contain_text("Waiting for approval")
        expect(page.locator("#chart-value .review")).to_have_count(1)
        points = sva.connect(tmp_path).status()["points"]
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#chart-route .point")).to_have_count(points + 1)
        page.get_by_role("button", name="Pause").click()
        expect(page.locator("#state")).to_contain_text("Paused")
        expect(page.locator("#positions")).to_contain_text(re.compile(r"temperature[\d.]+ K"))

        page.mouse.click(*dot(page, 1))
        expect(page.locator("#chosen")).to_contain_text(re.compile(r"Point 1: [\d.]+ K"))
        expect(page.locator("#patterns")).to_contain_text("Q (1/Å)")
        expect(page.locator("#frame")).to_be_visible()
        expect(page.locator("#frame")).not_to_have_js_property("naturalWidth", 0)

    expect(page.get_by_role("alert")).to_contain_text("Lost the agent")
    expect(page.get_by_role("button", name="Resume")).to_be_disabled()
    with demo(tmp_path):
        expect(page.locator("#state")).to_contain_text("Paused")
        expect(page.get_by_role("alert")).to_be_hidden()
        page.get_by_role("button", name="Resume").click()
        page.get_by_role("button", name="Approve").click()
        expect(page.locator("#chart-route .point")).to_have_count(points + 2)


def test_every_control_by_keyboard(visit, running, hostile):
    rig = running(num=3, adjudicator="review", budget_s=3600)
    page, verdict = (
        visit(rig.client.url),
        lambda words: expect(page.locator("#verdict")).to_contain_text(words),
    )
    expect(page.get_by_role("button", name="Measure here")).to_be_visible()
    expect(page.get_by_label("go now")).to_be_hidden()
    page.get_by_label("Your name").fill(hostile)
    press(page, "Approve")
    expect(page.locator("#chart-route .point")).to_have_count(1)
    press(page, "Reject")
    verdict("rejected")
    press(page, "Pause")
    for x, words in ((12, "Refused: x: 12 is outside"), (4.25, "resumed and a person has given approval")):
        retype(page.get_by_label("x", exact=True), x)
        page.keyboard.press("Enter")
        verdict(words)
    expect(page.locator("#chart-value .review")).not_to_have_count(0)
    expect(page.locator("#log")).to_contain_text(f"{hostile} x 4.25")

    press(page, "Exclude 1")
    expect(page.locator("#headline")).to_contain_text("Nothing is measured")
    press(page, "Use again 1")
    verdict(f"point 1, at x {rig.x.targets[0]:.5g}, is used again")

    page.locator("#steer summary").press("Enter")
    retype(page.get_by_label("x from"), 4)
    page.keyboard.press("Enter")
    expect(page.locator("#chart-value .range")).to_be_attached()
    page.get_by_label("more points").fill("9")
    page.get_by_label("more minutes").fill("30")
    page.keyboard.press("Enter")
    expect(page.locator("#beam")).to_contain_text("of 1 h 30 min")

    press(page, "Resume")
    expect(page.locator("#state")).to_contain_text("approval")
    page.get_by_label("auto").press("Space")
    expect(page.get_by_role("alert")).to_contain_text("The agent has stopped")
    expect(page.locator("#state")).to_contain_text("Ended")
    assert len(rig.x.targets) == 12 and rig.x.targets[1] == 4.25 and min(rig.x.targets[1:]) >= 4
    assert page.evaluate("window.ran") is None


def test_on_a_one_way_axis_a_person_can_insist(visit, running):
    rig = running(num=4, one_way="up")
    page = visit(rig.client.url)
    page.get_by_label("x", exact=True).fill("8")
    page.get_by_label("go now").check()
    press(page, "Measure here")
    expect(page.locator("#verdict")).to_contain_text("the point at x 8 will be measured")
    expect(page.get_by_label("go now")).not_to_be_checked()
    press(page, "Resume")
    rig.thread.join()
    assert rig.x.targets[0] == 8


@pytest.fixture(params=["dashboard", "report"])
def address(request, finished, tmp_path):
    if request.param == "report":
        assert main(["report", str(finished.folder), "--out", str(tmp_path)]) == 0
        yield (tmp_path / "report.html").as_uri()
    else:
        with showing(finished.folder) as url:
            yield url


def test_points_link_to_patterns_and_names_stay_text(wait_until, visit, address, finished, hostile):
    page = visit(address)
    expect(page.locator(CURVES)).to_have_count(1)
    expect(page.locator("h1")).to_have_text(hostile)
    expect(page.locator("#chart-value .xtitle")).to_have_text(f"x ({hostile})")
    expect(page.locator("#patterns .xtitle")).to_have_text(hostile)
    expect(page.locator("#chart-value .refused")).to_have_count(1)

    page.mouse.click(*dot(page, 2))
    expect(page.locator("#chosen")).to_contain_text("Point 2:")
    wait_until(lambda: page.evaluate("patterns.data?.[0]?.name.startsWith('2:')"))
    shown = page.evaluate("patterns.data[0].y")
    assert shown == pytest.approx(finished.spectrum(finished.x.targets[1]), abs=1e-3)
    page.keyboard.press("ArrowRight")
    expect(page.locator("#chosen")).to_contain_text("refused: every value is NaN")

    box = page.locator("#chart-route .nsewdrag").bounding_box()
    left, top, right, bottom = (
        box["x"] + 2,
        box["y"] + 1,
        box["x"] + box["width"] * 0.45,
        box["y"] + box["height"],
    )
    page.mouse.move(right, top)
    page.mouse.down()
    for corner in ((right, bottom), (left - 9, bottom), (left - 9, top)):
        page.mouse.move(*corner, steps=4)
    page.mouse.up()
    expect(page.locator(CURVES)).to_have_count(int((sva.load(finished.folder).x < 4.48).sum()))
    assert page.evaluate("window.ran") is None and not page.locator("img[src=x]").count()


def test_on_a_phone(visit, browser, finished):
    if browser.browser_type.name == "firefox":
        pytest.skip("Playwright sends no touches to Firefox")
    with showing(finished.folder) as url:
        page = visit(url, viewport={"width": 360, "height": 740}, is_mobile=True, has_touch=True)
        expect(page.locator(CURVES)).to_have_count(1)
        page.touchscreen.tap(*dot(page, 1))
        expect(page.locator("#chosen")).to_contain_text("Point 1:")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
