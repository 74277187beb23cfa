"""The live page when people are hasty and the network is not to be trusted."""

import re

import numpy as np
import pytest
from dashboards import retype
from ophyd.sim import SynSignal
from playwright.sync_api import expect

CURVES = "#patterns .scatterlayer .trace"
# While `lost` matches a request, the request or, with `replyOnly`, its reply gets lost.
NETWORK = """() => {
  const real = fetch;
  window.fetch = async (path, options) => {
    if (!window.lost || !path.match(window.lost)) return real(path, options);
    if (window.replyOnly) await real(path, options);
    window.losses = (window.losses ?? 0) + 1;
    throw new TypeError("lost");
  };
}"""


def lose(page, requests, reply_only=False):
    page.evaluate("([a, b]) => { window.lost = a; window.replyOnly = b; }", [requests, reply_only])


def button(page, name):
    expect(found := page.get_by_role("button", name=name).first).to_be_enabled()
    return found


def commands(rig):
    return [order["body"]["kind"] for order in rig.client.log()["orders"]]


def choose(page, row):
    retype(page.locator("#point"), row)
    page.locator("#point").press("Enter")


def in_view(locator, page):
    box, size = locator.bounding_box(), page.viewport_size
    return box["y"] >= 0 and box["y"] + box["height"] <= size["height"]


def test_a_second_click_does_not_reach_what_has_taken_the_first_ones_place(visit, running):
    rig = running(adjudicator="review")
    page = visit(rig.client.url)
    rig.client.suggest([{"x": 1.5}, {"x": 2.5}])
    expect(page.locator("#waiting li")).to_have_count(3)
    # The second click comes the moment that the page has changed, however slow the machine is.
    click_again = """(first) => new Promise((done) => {
      const { x, y } = first.getBoundingClientRect(), label = first.textContent;
      new MutationObserver((_, observer) => {
        if (first.isConnected && first.textContent === label) return;
        observer.disconnect();
        const second = document.elementFromPoint(x + 9, y + 9);
        second.click();
        done(second.textContent);
      }).observe(document.querySelector("aside"), { childList: true, subtree: true });
      first.click();
      first.click();
    })"""
    hit = [button(page, name).evaluate(click_again) for name in ("Approve", "Reject", "Pause")]
    assert hit == ["Approve", "Reject", "Resume"]

    expect(page.get_by_label("review", exact=True)).to_be_checked()
    page.get_by_label("auto", exact=True).click()
    expect(page.locator("#verdict")).to_have_text(
        "Done: after the pause, points are measured without approval."
    )
    expect(page.get_by_label("auto", exact=True)).to_be_checked()
    assert commands(rig) == ["suggest", "review", "review", "mode", "mode"]
    assert rig.client.status()["mode"] == "paused"


def test_verdicts_are_true_in_sight_and_do_not_stay(visit, running):
    rig = running()
    page = visit(rig.client.url, viewport={"width": 1366, "height": 650})
    verdict = page.locator("#verdict")
    page.evaluate(NETWORK)
    page.locator("summary", has_text="Narrow").click()

    lose(page, "orders", reply_only=True)
    page.get_by_label("x", exact=True).fill("4.25")
    page.get_by_label("repeat").check()
    button(page, "Measure here").click()
    expect(verdict).to_contain_text("No answer yet")
    lose(page, None)
    expect(verdict).to_have_text("Done: the point at x 4.25 will be measured when the campaign is resumed.")
    assert page.evaluate("losses") and len(rig.client.log()["open"]) == 1

    page.evaluate("SHOWN_MS.done = 1")
    rig.client.narrow({"x": (5, 10)})
    expect(verdict).to_contain_text(
        "Your point at x 4.25 will not be measured: x: 4.25 is outside the narrowed"
    )
    assert in_view(verdict, page) and in_view(page.locator("#pause"), page)
    button(page, "Whole range").click()
    expect(page.locator("#log")).to_contain_text("the campaign now measures the whole range")
    expect(verdict).to_be_empty()
    expect(page.get_by_label("older ones too")).to_be_hidden()


def test_patterns_and_frames_while_the_agent_is_away_and_after_the_end(visit, running):
    def with_camera(rig):
        return [rig.detector, SynSignal(lambda: np.arange(1.0, 65).reshape(8, 8), name="camera")]

    rig = running(num=5, adjudicator="review", detectors=with_camera, pattern="spectrum")
    page = visit(rig.client.url)
    frame, shown = page.locator("#frame-link"), "patterns.data?.[0]?.name.split(':')[0]"
    page.evaluate(NETWORK)
    button(page, "Approve").click()
    expect(frame).to_have_attribute("data-caption", "raw frame 1")
    lose(page, "packed|frame")
    button(page, "Approve").click()
    expect(page.locator("#patterns")).to_contain_text("cannot be loaded now")
    expect(frame).to_have_attribute("data-caption", "raw frames need the agent")
    expect(page.locator("#frame")).to_be_hidden()

    lose(page, ".")
    expect(page.get_by_role("alert")).to_contain_text("Lost the agent")
    lose(page, None)
    expect(page.locator(CURVES)).to_have_count(1)
    expect(frame).to_have_attribute("data-caption", "raw frame 2")

    rig.client.set_mode("auto")
    expect(page.get_by_role("alert")).to_contain_text("The agent has stopped")
    expect(page.locator("#chart-route .point")).to_have_count(5)
    for row in (4, 3):
        choose(page, row)
        page.wait_for_function(f"() => {shown} === '{row}'")
        expected = rig.spectrum(rig.x.targets[row - 1])
        assert page.evaluate("[...patterns.data[0].y]") == pytest.approx(expected, abs=1e-4)


def test_a_ramp_shows_its_rate(visit, running, wait_until):
    def slow(rig):
        rig.detector.exposure_time = 0.5
        return [rig.detector]

    options = {"fly": True, "speed": 1, "dwell_s": 0.5, "units": "K", "strategy": "grid"}
    rig = running(num=400, detectors=slow, **options)
    page = visit(rig.client.url)
    expect(page.locator("#rate")).to_have_text("at rest")
    rig.client.resume()
    expect(page.locator("#rate")).to_have_text(re.compile(r"↑ (2\.9\d?|3|3\.0\d) K/min"))  # 10 K in 200 s
    expect(page.locator("#detail")).to_contain_text("a ramp at a constant rate")
    expect(page.locator("#log")).to_contain_text(re.compile(r"[\d.]+ K to [\d.]+ Kpoint 2"))


def test_a_visitor_without_the_token_is_told_what_to_do(visit, idle):
    page = visit(idle.client.url.partition("?")[0])
    expect(page.locator("h1")).to_have_text("This address does not open the dashboard")
    expect(page.locator("body")).to_contain_text("sva status")
