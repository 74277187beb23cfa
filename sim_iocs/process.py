"""Start the simulated beamline as a process of its own, on loopback."""

import json
import math
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

from sim_iocs import series
from sim_iocs.sample import InputError, Sample
from sim_iocs.samples import BUILDERS, SAMPLES

LOOPBACK = "127.0.0.1"
MAX_SPEEDUP = 5000
QUIET_PORTS = range(10_000, 32_768)  # below those that the system hands to any socket that asks


@dataclass(frozen=True)
class SimulatorOptions:
    """All that the simulator's process is told. Paths are absolute."""

    sample: str
    replay: str | None
    frames: str | None
    port: int
    speedup: float
    seed: int
    hysteresis: float
    overshoot: float
    lag_s: float | None
    offset: float
    dark: float
    log: str | None

    def __post_init__(self) -> None:
        if not 0 < self.speedup <= MAX_SPEEDUP:
            raise InputError(f"The speed-up must be above 0 and at most {MAX_SPEEDUP}, not {self.speedup:g}")
        for name in ("seed", "hysteresis", "overshoot", "lag_s", "dark"):
            if not 0 <= (getattr(self, name) or 0) < math.inf:
                raise InputError(f"{name} must be 0 or more, not {getattr(self, name)}")
        if not math.isfinite(self.offset):
            raise InputError(f"offset must be finite, not {self.offset}")

    def mount(self) -> Sample:
        if self.replay is not None:
            sample = series.replay(series.read_series(self.replay))
        elif self.sample in SAMPLES:
            sample = BUILDERS[self.sample]()
        else:
            raise InputError(f"There is no sample {self.sample!r}. Choose from {', '.join(SAMPLES)}")
        if len(sample.axes) > 2:
            raise InputError(f"{self.replay} has {len(sample.axes)} axes; the simulated beamline has 1 or 2")
        if self.hysteresis and sample.axes[0].name != "temperature":
            raise InputError("Only a sample measured against temperature can have hysteresis")
        return sample


@dataclass(frozen=True)
class Simulator:
    port: int
    process: subprocess.Popen[bytes]

    @property
    def pid(self) -> int:
        return self.process.pid

    def wait_ready(self, timeout: float = 60.0) -> None:
        deadline = time.monotonic() + timeout
        while self.process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((LOOPBACK, self.port)) == 0:
                    return
            time.sleep(0.02)
        raise ConnectionError(f"The simulator did not start on port {self.port}")


@contextmanager
def launch(
    sample: str = "batio3",
    *,
    replay: str | Path | None = None,
    speedup: float = 300.0,
    seed: int = 0,
    frames: str | Path | None = None,
    hysteresis: float = 0.0,
    overshoot: float = 1.0,
    lag_s: float | None = None,
    offset: float = 0.0,
    dark: float = 0.1,
    log: str | Path | None = None,
    port: int = 0,
) -> Iterator[Simulator]:
    """Run the IOCs for the length of a `with` block. It returns before they listen.

    `replay` takes the place of `sample`. Without `frames`, the camera writes to a folder that goes when the
    simulator does. `log` gets a JSON line for each move, exposure and fault. Port 0 picks a free one.
    """
    replay, frames, log = (None if path is None else os.path.abspath(path) for path in (replay, frames, log))
    port = free_port(port)
    options = SimulatorOptions(
        sample, replay, frames, port, speedup, seed, hysteresis, overshoot, lag_s, offset, dark, log
    )
    options.mount()  # so that a mistake is raised here, to the caller
    if frames is not None:
        os.makedirs(frames, exist_ok=True)
    if log is not None:
        Path(log).touch()
    environment = {name: value for name, value in os.environ.items() if not name.startswith("EPICS_")}
    # The child ends when its stdin closes, however this process goes. Its own session keeps Ctrl-C from it.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "sim_iocs.server", json.dumps(asdict(options))],
        stdin=subprocess.PIPE,
        env={**environment, "OMP_NUM_THREADS": "1"},
        start_new_session=True,
    ) as process:
        try:
            yield Simulator(options.port, process)
        finally:
            try:
                process.communicate(timeout=10)
            except subprocess.TimeoutExpired:
                process.kill()


def free_port(port: int) -> int:
    if not 0 <= port <= 65535:
        raise InputError(f"The port must be from 0 to 65535, not {port}")
    for candidate in [port] if port else random.SystemRandom().sample(QUIET_PORTS, 100):
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            tcp.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                tcp.bind((LOOPBACK, candidate))
                udp.bind((LOOPBACK, candidate))
            except OSError as error:
                reason = error.strerror
            else:
                return candidate
    raise OSError(f"The simulator cannot use port {candidate}: {reason}")
