"""The dashboard in Chromium, on a campaign that begins with 2,000 points of 3,000 bins.

On one axis, on a map, and during a ramp. Name some of line, map and ramp to run only those.
The browser runs on this machine too, so its work counts against the loop.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import logging
import shutil
import sys
import tempfile
import threading
import time
from contextlib import redirect_stdout, suppress

import numpy as np
from bluesky import RunEngine
from bluesky.utils import RunEngineInterrupted
from ophyd.sim import SynAxis, SynSignal
from playwright.sync_api import sync_playwright

import sva_bluesky as sva

POINTS, BINS, PAGES = 2000, 3000, 5
EXPOSURE_S, WINDOW_S = 1.0, 10.0
Q = np.linspace(1, 8, BINS)
USABLE = "document.querySelector('#charts .point') && document.querySelector('#patterns .trace')"
ANSWERED = "board.view.values.length && document.querySelector('#charts .point')"
CASES = {
    "line": ("x", {}),
    "map": ("xy", {}),
    "ramp": ("x", {"fly": True, "speed": 0.1, "dwell_s": EXPOSURE_S}),
}
NOTE_ARRIVALS = """() => {
  window.arrivals = {};
  const note = () => requestAnimationFrame(() => (arrivals[viewer.rows[0]] ??= Date.now() / 1000));
  new MutationObserver(note).observe(document.querySelector('#charts .marks'), { childList: true });
}"""


def pattern(position, rng):
    beyond = 1 / (1 + np.exp(-(position[0] - 0.5 - 0.2 * np.sin(6 * sum(position[1:]))) / 0.01))
    peaks = np.exp(-((Q - np.array([[2.2], [3.1], [4.5], [6.0]]) * (1 + 0.02 * beyond)) ** 2) / 2e-3)
    return 10 + 100 * peaks.sum(0) + rng.normal(0, 0.3, BINS)


def measure(browser, case, folder):
    names, motion = CASES[case]
    rng, motors, events = np.random.default_rng(0), [SynAxis(name=name) for name in names], []
    prior = [
        {**dict(zip(names, at, strict=True)), "pattern": pattern(at, rng), "abscissa": Q}
        for at in rng.random((POINTS, len(names)))
    ]
    detector = SynSignal(
        lambda: pattern([m.position for m in motors], rng), name="i", exposure_time=EXPOSURE_S
    )
    axes = [item for motor in motors for item in (motor, 0, 1)]
    options = {"abscissa": Q, "prior": prior, "tiled": False, "report": lambda _: None, "resolution": 1e-6}
    plan, engine = (
        sva.explore([detector], *axes, num=5000, folder=folder, **options, **motion),
        RunEngine(context_managers=[]),
    )
    engine.subscribe(lambda name, doc: events.append(doc["time"]), "event")

    def run():
        with suppress(RunEngineInterrupted):
            engine(plan)

    (thread := threading.Thread(target=run, daemon=True)).start()
    while len(events) < 2 and thread.is_alive():
        time.sleep(0.1)
    pages = [browser.new_page(viewport={"width": 1440, "height": 860}) for _ in range(PAGES)]

    def visit(page):
        """How soon it is usable, in words; and the seconds until it has the answer."""
        began, cpu_s = time.time(), time.process_time()
        page.goto(sva.connect(folder).url, wait_until="commit")
        (probe := page.context.new_cdp_session(page)).send("Performance.enable")
        page.wait_for_function(f"() => {USABLE}", timeout=600_000)
        usable_s, cpu_s = time.time() - began, time.process_time() - cpu_s
        metrics = {each["name"]: each["value"] for each in probe.send("Performance.getMetrics")["metrics"]}
        page.wait_for_function(f"() => {ANSWERED}", timeout=600_000)
        cpu = f"{metrics['ThreadTime']:.2f} s of CPU in the page and {cpu_s:.2f} s in the agent's process"
        return f"usable after {usable_s:.2f} s (target: 2 s), with {cpu}", time.time() - began

    def pace(windows):
        """The mean and the longest time from frame to frame, and this process's CPU seconds for each."""
        first, began = len(events), time.process_time()
        time.sleep(windows * WINDOW_S)
        periods = np.diff(events[first - 1 :])
        return periods.mean(), periods.max(), (time.process_time() - began) / len(periods)

    time.sleep(WINDOW_S)  # a ramp first checks the earlier data, and goes to its start
    alone, opened = pace(2), len(events)
    first, answer_s = visit(pages[0])
    opening_s = np.diff(events[opened - 1 :]).max(initial=0)
    pages[0].evaluate(NOTE_ARRIVALS)
    later, _ = visit(pages[1])
    since = len(events) + 1
    time.sleep(WINDOW_S)
    arrivals = {int(row) - POINTS - 1: at for row, at in pages[0].evaluate("arrivals").items()}
    lags = [at - events[i] for i, at in arrivals.items() if i >= since]
    for page in pages[2:]:
        visit(page)
    watched = pace(2)
    for page in pages:
        page.close()
    agent = sva.connect(folder)
    agent.pause()
    while agent.status()["state"] != "paused":
        time.sleep(0.1)
    with redirect_stdout(None):
        engine.abort()
    thread.join()
    print(f"The {case}, with exposures of {EXPOSURE_S:g} s")
    print(f"  the first page is {first}\n  a later page is {later}")
    print(f"  the first answer comes after {answer_s:.1f} s; the longest frame till then: {opening_s:.3f} s")
    print(f"  a new point shows after {np.median(lags):.2f} s, at worst {max(lags):.2f} s (target: 1 s)")
    for what, (mean_s, longest_s, cpu_s) in (("alone", alone), (f"with {PAGES} pages", watched)):
        print(f"  {what}, a frame takes {mean_s:.3f} s, at worst {longest_s:.3f} s, and {cpu_s:.3f} s of CPU")
    print(
        f"  so the pages slow the loop by {100 * (watched[0] / alone[0] - 1):.1f}% (target: 5%)", flush=True
    )


if __name__ == "__main__":
    logging.getLogger("bluesky").setLevel(logging.CRITICAL)  # each campaign is aborted
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        for case in sys.argv[1:] or CASES:
            with tempfile.TemporaryDirectory() as folder:
                measure(browser, case, folder)
