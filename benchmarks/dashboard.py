"""The dashboard in Chromium, on a campaign that begins with 2,000 points of 3,000 bins.

The browser runs on this machine too, so its work counts against the loop.
"""

import os

os.environ.setdefault("OMP_NUM_THREADS", "1")

import logging
import shutil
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
EXPOSURE_S, WINDOW_S = 1.0, 6.0
Q = np.linspace(1, 8, BINS)
USABLE = "document.querySelector('#charts .point') && document.querySelector('#patterns .trace')"
NOTE_ARRIVALS = """() => {
  window.arrivals = {};
  const note = () => requestAnimationFrame(() => (arrivals[viewer.rows[0]] ??= Date.now() / 1000));
  new MutationObserver(note).observe(document.querySelector('#chart-value .marks'), { childList: true });
}"""


def pattern(position, rng):
    beyond = 1 / (1 + np.exp(-(position[0] - 0.5 - 0.2 * np.sin(6 * sum(position[1:]))) / 0.01))
    peaks = np.exp(-((Q - np.array([[2.2], [3.1], [4.5], [6.0]]) * (1 + 0.02 * beyond)) ** 2) / 2e-3)
    return 10 + 100 * peaks.sum(0) + rng.normal(0, 0.3, BINS)


def measure(browser, names, folder):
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
        sva.explore([detector], *axes, num=5000, folder=folder, **options),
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
        began = time.time()
        page.goto(sva.connect(folder).url, wait_until="commit")
        page.wait_for_function(f"() => {USABLE}", timeout=120_000)
        return time.time() - began

    def pace():
        first = len(events)
        time.sleep(WINDOW_S)
        return np.diff(events[first:]).mean()

    alone, first_s = [pace()], visit(pages[0])
    pages[0].evaluate(NOTE_ARRIVALS)
    later_s = visit(pages[1])
    since = len(events) + 1
    time.sleep(WINDOW_S)
    arrivals = {int(row) - POINTS - 1: at for row, at in pages[0].evaluate("arrivals").items()}
    lags = [at - events[i] for i, at in arrivals.items() if i >= since]
    for page in pages[2:]:
        visit(page)
    watched = np.mean([pace(), pace()])
    for page in pages:
        page.close()
    alone.append(pace())
    agent = sva.connect(folder)
    agent.pause()
    while agent.status()["state"] != "paused":
        time.sleep(0.1)
    with redirect_stdout(None):
        engine.abort()
    thread.join()
    print(f"Axes {', '.join(names)}; exposures of {EXPOSURE_S:g} s")
    print(
        f"  the first page is usable after {first_s:.2f} s, a later one after {later_s:.2f} s (target: 2 s)"
    )
    print(f"  a new point shows after {np.median(lags):.2f} s, at worst {max(lags):.2f} s (target: 1 s)")
    slower = f"{100 * (watched / np.mean(alone) - 1):.1f}% (target: 5%)"
    print(f"  a point takes {np.mean(alone):.3f} s alone, and {watched:.3f} s with {PAGES} pages: {slower}")


if __name__ == "__main__":
    logging.getLogger("bluesky").setLevel(logging.CRITICAL)  # each campaign is aborted
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser,
    ):
        for names in ("x", "xy"):
            with tempfile.TemporaryDirectory() as folder:
                measure(browser, names, folder)
