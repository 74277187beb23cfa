"""Fixtures for every test. Channel Access stays on loopback."""

import os
import re
import socket
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from manual import PAGES

# Before numpy or ophyd is imported. The socket takes the place of a repeater and of a default server.
_sink = socket.socket(type=socket.SOCK_DGRAM)
_sink.bind(("127.0.0.1", 0))
for _name in [name for name in os.environ if name.startswith("EPICS_")]:
    del os.environ[_name]
os.environ.update(
    OMP_NUM_THREADS="1",
    MPLBACKEND="Agg",
    OPHYD_CONTROL_LAYER="caproto",
    EPICS_CA_AUTO_ADDR_LIST="NO",
    EPICS_CA_ADDR_LIST=f"127.0.0.1:{_sink.getsockname()[1]}",
    EPICS_CA_REPEATER_PORT=str(_sink.getsockname()[1]),
)

pytest_plugins = ["soft_rig", "lone_agent", "lab", "past_data", "facility", "dashboards", "folders"]
SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def pytest_unconfigure():
    _sink.close()


@pytest.fixture(scope="session")
def examples():
    """examples(page, language) -> the text of each such block of code in the manual."""

    def find(page, language="python"):
        [path] = [path for path in PAGES if path.name == page]
        return re.findall(f"```{language}\n(.*?)```", path.read_text(encoding="utf-8"), re.DOTALL)

    return find


def _simulate(stack, sample="batio3", **options):
    from sim_iocs import launch
    from sva_bluesky.beamline.simulated import connect

    sim = stack.enter_context(launch(sample, **{"speedup": 500, **options}))
    return sim, connect(sim.port)


@pytest.fixture
def simulate():
    """simulate(sample, **options of launch) -> (simulator, connected beamline), for this test alone."""
    with ExitStack() as stack:
        yield lambda *args, **options: _simulate(stack, *args, **options)


@pytest.fixture(scope="session")
def beamline():
    """Barium titanate. Other tests may have left it at any temperature."""
    with ExitStack() as stack:
        yield _simulate(stack)[1]


@pytest.fixture(scope="session")
def wafer():
    with ExitStack() as stack:
        yield _simulate(stack, "sine-wafer")[1]


@pytest.fixture
def RE():
    from bluesky import RunEngine

    engine = RunEngine()
    yield engine
    if engine.state == "paused":
        engine.halt()


@pytest.fixture(scope="session")
def shared_data():
    def find(name):
        if not (SHARED_DATA / name).exists():
            pytest.skip(f"the public data set {name} is not part of the repository")
        return SHARED_DATA / name

    return find


@pytest.fixture(scope="session")
def wait_until():
    def wait(condition, timeout=60):
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline, f"still not true after {timeout} s"
            time.sleep(0.01)

    return wait
