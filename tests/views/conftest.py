"""Running campaigns, finished folders and a real browser."""

import shutil
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
from bluesky import RunEngine
from bluesky.utils import RunEngineInterrupted
from soft_rig import Rig

import sva_bluesky as sva

HOSTILE = '=1+<img src=x onerror="window.ran=1"></script><b>$\\frac$ %{x}&amp;'


@contextmanager
def _running(folder, wait_until, **options):
    """A campaign on soft devices, on a thread. It begins paused unless told otherwise."""
    rig = Rig(RunEngine(context_managers=[]), folder)
    plan = rig.plan(**{"num": 12, "adjudicator": "paused", "strategy": "no-gp"} | options)

    def run():
        with suppress(RunEngineInterrupted):
            rig.RE(plan)

    rig.thread = threading.Thread(target=run)
    rig.thread.start()
    try:
        wait_until(lambda: rig.emitted("start"))
        rig.client = sva.connect(folder)
        yield rig
    finally:
        with suppress(RuntimeError):  # it has ended
            rig.RE.abort()
        rig.thread.join()


@pytest.fixture
def running(tmp_path, wait_until, no_picture):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(_running(tmp_path / "night", wait_until, **options))


@pytest.fixture(scope="module")
def idle(tmp_path_factory, wait_until):
    """A paused campaign, for tests that change nothing."""
    with _running(tmp_path_factory.mktemp("idle"), wait_until) as rig:
        yield rig


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """Fourteen points and one refused frame, with names that HTML, mathtext or a spreadsheet would run."""
    rig = Rig(RunEngine(context_managers=[]), tmp_path_factory.mktemp("finished"))
    rig.spoil[3] = lambda y: y * float("nan")
    rig.run(num=14, strategy="no-gp", sample=HOSTILE, units=HOSTILE, abscissa_label=HOSTILE, dashboard=False)
    return rig


@pytest.fixture(scope="module")  # no wider: Playwright keeps an asyncio loop running on this thread
def browser():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on the PATH")
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens an address. The test fails on a script's error, or on a request to anywhere else."""
    pages, faults = [], []

    def open_page(url, **device):
        pages.append(page := browser.new_page(**{"viewport": {"width": 1440, "height": 860}} | device))
        own = url.partition("?")[0], "blob:", "data:"
        page.set_default_timeout(90_000)
        page.on("pageerror", faults.append)
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not faults
