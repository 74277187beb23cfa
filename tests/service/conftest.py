"""One local facility for all of the service's tests, with a furnace whose sample changes at 604 K."""

import json
import logging
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from confluent_kafka import Producer

from sim_iocs import launch
from sva_bluesky.agent.journal import Journal
from sva_bluesky.beamline.queue import Refused
from sva_bluesky.cli.stack import local_stack
from sva_bluesky.service.campaign_file import CampaignFile
from sva_bluesky.service.serve import serve

PROFILE = Path(__file__).parents[2] / "profiles" / "queueserver"
PLANS = '''
import os
import bluesky.plan_stubs as bps
from bluesky.plan_stubs import mv

def heat_and_count(kelvin: float, hold: str = "", fail: str = ""):
    """It waits while the file `hold` exists, and fails once for each line of the file `fail`."""
    while os.path.exists(hold):
        yield from bps.checkpoint()
        yield from bps.sleep(0.05)
    if os.path.exists(fail) and os.path.getsize(fail):
        os.truncate(fail, os.path.getsize(fail) - 1)
        raise RuntimeError("the furnace has tripped")
    yield from bps.mv(cryostream, kelvin)
    yield from count([spectrometer, cryostream])
'''


@pytest.fixture(scope="package")
def stack(tmp_path_factory):
    """It runs the start-up folder that users get, with one more plan."""
    home = tmp_path_factory.mktemp("facility")
    x, q = np.linspace(300, 900, 61), np.linspace(1, 6, 200)
    y = 1 + 40 * np.exp(-((q - 2) ** 2) / 0.01) + 20 * (x[:, None] > 604) * np.exp(-((q - 4) ** 2) / 0.01)
    np.savez(home / "furnace.npz", x=x[:, None], axis=q, y=y)
    (startup := home / "profile").mkdir()
    for path in filter(Path.is_file, PROFILE.iterdir()):
        (startup / path.name).write_text(
            path.read_text().replace("count, list", "heat_and_count, mv, count, list")
        )
    (startup / "50-plans.py").write_text(PLANS)
    iocs = partial(launch, replay=home / "furnace.npz", speedup=5000)
    with local_stack(home / "stack", iocs, startup) as stack, pytest.MonkeyPatch.context() as patch:
        for name, key in stack.keys.items():
            patch.setenv(name, key)
        yield stack


@pytest.fixture
def operator(stack, wait_until):
    """A person's client. Each test finds the queue empty and stopped."""
    with stack.queue() as queue:
        queue.call("queue_autostart", enable=False)
        queue.call("queue_clear")
        wait_until(lambda: queue.call("status")["manager_state"] == "idle")
        queue.call("queue_clear")
        queue.call("history_clear")
        yield queue
        with suppress(Refused):
            queue.call("re_abort")


@pytest.fixture
def tables(stack, operator, tmp_path):
    return stack.tables() | {
        "sample": str(tmp_path),
        "folder": str(tmp_path / "campaign"),
        "detectors": ["spectrometer"],
        "dashboard": False,
        "axes": [{"name": "temperature", "device": "cryostream", "low": 300, "high": 900}],
        "campaign": {"num": 4, "strategy": "sobol"},
    }


@pytest.fixture
def gated(tables, tmp_path):
    """The beamline's own plan, which waits while the file that this returns exists."""
    arguments = {"kelvin": "{temperature}", "hold": str(tmp_path / "hold"), "fail": str(tmp_path / "fail")}
    tables["plan"] = {"name": "heat_and_count", "kwargs": arguments}
    (tmp_path / "hold").touch()
    yield tmp_path / "hold"
    (tmp_path / "hold").unlink(missing_ok=True)


class Service:
    """`serve` on a thread."""

    def __init__(self, tables, pool):
        self.folder, self.summary, self._stop = Path(tables["folder"]), [], threading.Event()
        began = threading.Event()

        @contextmanager
        def attend(conduct, helm):
            self.helm = helm
            began.set()
            yield

        self.future = pool.submit(
            serve, CampaignFile.of(tables), self._stop, attend, None, report=self.summary.append
        )
        self.future.add_done_callback(lambda _: began.set())
        began.wait()
        if self.future.done():
            self.future.result()

    @property
    def detail(self):
        return self.helm.status().detail

    def finish(self):
        return self.future.result(200)

    def stop(self):
        self._stop.set()
        return self.finish()

    def read(self, what, **options):
        with closing(Journal(self.folder / "journal.sqlite", read_only=True)) as journal:
            return getattr(journal, what)(**options)


@pytest.fixture
def start(caplog):
    caplog.set_level(logging.INFO, "sva_bluesky")
    with ThreadPoolExecutor() as pool, ExitStack() as running:

        def start(tables):
            service = Service(json.loads(json.dumps(tables)), pool)
            running.callback(service._stop.set)
            return service

        yield start


@pytest.fixture
def ahead(operator, wait_until):
    """Waits until one of the agent's plans runs and another waits, and returns the queue."""

    def wait():
        wait_until(lambda: (found := operator.call("queue_get"))["running_item"] and found["items"])
        return operator.call("queue_get")

    return wait


@pytest.fixture
def dead_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture(scope="package")
def kafka():
    """librdkafka's mock cluster."""
    producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = producer.list_topics(timeout=60).brokers.values()

    def send(topic, value):
        producer.produce(topic, value, key="one partition")
        assert producer.flush(60) == 0

    return SimpleNamespace(servers=f"{broker.host}:{broker.port}", send=send)
