"""Starts the servers, and sees that they end with this process."""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from zmq import curve_keypair

from ..errors import UserError
from ..queueserver.client import QueueClient, QueueError

LOOPBACK = "127.0.0.1"
PARTS = ("iocs", "redis", "proxy", "tiled", "manager")
START_S = 180.0  # generous, for a busy machine
# The shell kills its whole process group when the server ends, or when this process's end closes its stdin.
TETHER = '("$@" </dev/null; kill -9 0) & read _; kill -9 0'
NO_REDIS = (
    "this needs redis-server, which is not on the PATH. Install it with `apt install redis-server`, "
    "`dnf install redis`, `brew install redis` or `conda install -c conda-forge redis-server`"
)
MANAGER = (
    "import sys; from bluesky_queueserver.manager.start_manager import start_manager as s; sys.exit(s())"
)
PERMISSIONS = "user_groups:\n" + "".join(
    f"  {group}: {{allowed_plans: [null], allowed_devices: [null], allowed_functions: [sva_inspect]}}\n"
    for group in ("root", "primary")
)
STARTUP = """\
from sva_bluesky.beamline.worker import inspector, sva_measure
from sva_bluesky.demo.servers import simulated_namespace
globals().update(simulated_namespace())
sva_inspect = inspector(globals())
"""
Launch = Callable[..., AbstractContextManager[Any]]


class Stack:
    """Each of PARTS can be killed with `stop`, and brought back on the same port with `start`."""

    manager_python = sys.executable  # a beamline's manager often has an environment of its own

    def __init__(self, home: Path, launch: Launch, startup: str | Path) -> None:
        self.home, self.spool = home, home / "spool"
        self.ports = _free_ports("iocs", "redis", "publish", "proxy", "tiled", "manager", "info")
        self.control, self.proxy = f"tcp://{LOOPBACK}:{self.ports['manager']}", self._address("proxy")
        self.tiled = f"http://{self._address('tiled')}"
        public, self._private = (key.decode() for key in curve_keypair())
        self.keys = {"QSERVER_ZMQ_PUBLIC_KEY": public, "TILED_API_KEY": secrets.token_hex(16)}
        self._launch, self._startup = launch, startup
        self._running = {part: ExitStack() for part in PARTS}
        self._processes: dict[str, subprocess.Popen[bytes]] = {}

    def _address(self, port: str) -> str:
        return f"{LOOPBACK}:{self.ports[port]}"

    def tables(self) -> dict[str, Any]:
        """What a campaign file needs for these servers, besides `keys` in the environment."""
        queue = {"address": self.control, "start": True}
        return {"queue": queue, "documents": {"zmq": self.proxy}, "tiled": {"address": self.tiled}}

    def queue(self) -> "closing[QueueClient]":
        """A client of the manager, as another user would have."""
        return closing(QueueClient(self.control, user="operator", environment=self.keys))

    def start(self, *parts: str) -> None:
        """It returns when they are ready. The manager's environment is opened, and its queue left stopped."""
        for part in parts:
            if part == "iocs":
                self.simulator = self._running[part].enter_context(self._launch(port=self.ports[part]))
                self._processes[part] = self.simulator.process
            else:
                self._spawn(part)
        for part in sorted(parts, key=lambda part: part == "tiled"):  # the slowest last
            self._await(part, partial(_listens, self.ports[part]))
            if part == "manager":
                with self.queue() as queue:
                    self._await(part, partial(_opened, queue))

    def stop(self, *parts: str) -> None:
        for part in parts:
            self._running[part].close()

    def restart(self, *parts: str) -> None:
        self.stop(*parts)
        self.start(*parts)

    def wait_stored(self) -> None:
        """Until Tiled has every run that has ended."""
        self._await("tiled", lambda: not any(self.spool.glob("*.run")))

    def _command(self, part: str) -> list[Any]:
        ports = self.ports
        if part == "redis":
            options = {"bind": LOOPBACK, "port": ports[part], "appendonly": "yes", "dir": self.home / "redis"}
            return [
                "redis-server",
                *(word for name, value in options.items() for word in (f"--{name}", value)),
            ]
        if part == "manager":
            return [
                *(
                    self.manager_python,
                    "-P",
                    "-c",
                    MANAGER,
                    "--quiet",
                    "--startup-dir",
                    self.home / "startup",
                ),
                *("--redis-addr", self._address("redis"), "--zmq-control-addr", self.control),
                *("--zmq-info-addr", f"tcp://{self._address('info')}"),
            ]
        arguments = [ports["publish"]] if part == "proxy" else [self.home, self.spool]
        return [sys.executable, "-P", Path(__file__).with_name("servers.py"), part, ports[part], *arguments]

    def _spawn(self, part: str) -> None:
        foreign = ("EPICS_", "QSERVER_", "TILED_")  # these would name a real beamline's servers
        kept = [name for name in os.environ if not name.startswith(foreign) or name.endswith("REPEATER_PORT")]
        environment = {name: os.environ[name] for name in kept} | {
            "OMP_NUM_THREADS": "1",
            "OPHYD_CONTROL_LAYER": "caproto",
            "QSERVER_ZMQ_PRIVATE_KEY_FOR_SERVER": self._private,
            "TILED_API_KEY": self.keys["TILED_API_KEY"],
            "SVA_SIM_PORT": str(self.ports["iocs"]),
            "SVA_PROXY": self._address("publish"),
            "SVA_SPOOL": str(self.spool),
        }
        with (self.home / f"{part}.log").open("ab") as log:
            process = subprocess.Popen(
                ["sh", "-c", TETHER, "sh", *map(str, self._command(part))],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
                start_new_session=True,
            )
        self._running[part].callback(self._await_closed, self.ports[part])
        self._processes[part] = self._running[part].enter_context(process)

    def _await(self, part: str, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + START_S
        while not ready():
            if self._processes[part].poll() is not None or time.monotonic() > deadline:
                log = self.home / f"{part}.log"
                said = log.read_text(errors="replace")[-1000:] if log.exists() else ""
                raise ConnectionError(f"the local {part} is not working. {said}")
            time.sleep(0.05)

    def _await_closed(self, port: int) -> None:
        deadline = time.monotonic() + START_S
        while _listens(port) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _prepare(self) -> None:
        """An earlier stack's queue is dropped. Its spool is kept, since it holds runs that Tiled lacks."""
        for name in ("redis", "startup"):
            shutil.rmtree(self.home / name, ignore_errors=True)
            (self.home / name).mkdir()
        self.spool.mkdir(exist_ok=True)
        startup = self.home / "startup"
        if isinstance(self._startup, Path):  # copied, because the manager writes there
            shutil.copytree(self._startup, startup, dirs_exist_ok=True)
        else:
            (startup / "00-beamline.py").write_text(STARTUP + self._startup, encoding="utf-8")
            (startup / "user_group_permissions.yaml").write_text(PERMISSIONS, encoding="utf-8")


@contextmanager
def local_stack(home: Path, launch: Launch, startup: str | Path = "") -> Iterator[Stack]:
    """Run every part for the length of a `with` block, with Tiled's store and the logs in `home`.

    `launch(port=...)` runs the IOCs. `startup` is more code for the manager's worker, or a start-up folder.
    """
    if not shutil.which("redis-server"):
        raise UserError(NO_REDIS)
    stack = Stack(home.resolve(), launch, startup)
    stack.home.mkdir(parents=True, exist_ok=True)
    with ExitStack() as ending:
        try:
            ending.enter_context(FileLock(stack.home / ".lock").acquire(blocking=False))
        except Timeout:
            raise UserError(f"{home} is in use by another campaign. One at a time") from None
        stack._prepare()
        ending.callback(stack.stop, *reversed(PARTS))
        stack.start(*PARTS)
        yield stack


def _free_ports(*names: str) -> dict[str, int]:
    """Below the range from which the system gives ports to clients, so that a stopped part's stays free."""
    ports: list[int] = []
    while len(ports) < len(names):
        with socket.socket() as probe, suppress(OSError):
            probe.bind((LOOPBACK, port := 10_000 + secrets.randbelow(22_000)))
            ports += [port] * (port not in ports)
    return dict(zip(names, ports, strict=True))


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _opened(queue: QueueClient) -> bool:
    with suppress(QueueError):
        status = queue.call("status")
        if status["manager_state"] == "idle" and not status["worker_environment_exists"]:
            queue.call("environment_open")
        # It may never be idle again, since an agent can start the queue at once.
        return status["manager_state"] != "creating_environment" and status["worker_environment_exists"]
    return False
