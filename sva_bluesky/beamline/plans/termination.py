"""Leaving the hardware safe when the process is told to end, or is killed."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import FrameType
from typing import Any, NamedTuple, Protocol

import numpy as np

from ...internals import write_address
from . import watchdog
from .shutter import CLOSE_S

WAKE_S = 0.5


class SafeValue(NamedTuple):
    device: Any
    value: Any
    wait_s: float = 0.0  # after this process has died


class Holdable(Protocol):
    def hold(self) -> list[Future[None]]:
        """Make the hardware safe, and command nothing more until `release`."""

    def release(self) -> None: ...


_running: dict[Holdable, int] = {}  # with the id of its process, since a forked child inherits this


@dataclass(frozen=True)
class SignalHandler:
    before: Any

    def __call__(self, number: int, frame: FrameType | None) -> None:
        plans = [plan for plan, process in _running.copy().items() if process == os.getpid()]
        wait([step for plan in plans for step in plan.hold()], CLOSE_S)
        if callable(self.before):
            self.before(number, frame)  # if it raises, the process is ending, and the plans stay held
        else:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        for plan in plans:
            plan.release()


def handle_signals() -> None:
    """While plans run, SIGTERM and SIGHUP will first make them safe, and then do what they did before.

    Only the main thread can set or run a handler, so call this there. A plan then wakes that thread with
    SIGURG, which is otherwise ignored.
    """
    if os.name == "posix" and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGURG, _set_handlers)


def _set_handlers(*_: Any) -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        handler = signal.getsignal(number)
        if isinstance(handler, SignalHandler):
            if not _running:
                signal.signal(number, handler.before)
        elif _running and handler not in (signal.SIG_IGN, None):  # None is one of C's, which we cannot call
            signal.signal(number, SignalHandler(handler))


def _keep_waking(ended: threading.Event) -> None:
    """The system may give a signal to any thread, and the main one would sleep on until the plan ends."""
    last = False
    while os.name == "posix" and signal.getsignal(signal.SIGURG) is _set_handlers:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
        if last:
            return
        last = ended.wait(WAKE_S)


@contextmanager
def guarded(plan: Holdable, safe: Sequence[SafeValue]) -> Iterator[None]:
    """While this lasts, signals hold the plan. `safe` has devices, and the values to leave them at."""
    plain = [each for each in safe if is_one_pv(each.device)]
    with _watchdog(plain) if plain else nullcontext():
        _running[plan], ended = os.getpid(), threading.Event()
        threading.Thread(target=_keep_waking, args=[ended], name="sva-signals", daemon=True).start()
        try:
            yield
        finally:
            del _running[plan]
            ended.set()


def is_one_pv(device: Any) -> bool:
    """Whether its `set` does no more than to write to a PV."""
    if not hasattr(device, "setpoint_pvname"):
        return write_address(device) is not None
    from ophyd import EpicsSignal  # importing ophyd chooses its control layer

    return (type(device).set, type(device).put) == (EpicsSignal.set, EpicsSignal.put)


@contextmanager
def _watchdog(safe: Sequence[SafeValue]) -> Iterator[None]:
    """A process that writes those values if this one is killed, as the queueserver's worker is on SIGTERM."""
    writes = [
        (
            write_address(device) or device.setpoint_pvname,
            np.asarray(getattr(to, "value", to)).tolist(),
            wait_s,
        )
        for device, to, wait_s in safe
    ]
    command = [sys.executable, "-P", watchdog.__file__, json.dumps(writes)]
    layers = [device.cl.name for device, *_ in safe if hasattr(device, "cl")]
    environment = os.environ | ({"OPHYD_CONTROL_LAYER": layers[0]} if layers else {})
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()
