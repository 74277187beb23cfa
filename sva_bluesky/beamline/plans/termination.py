"""Leaving the hardware safe when the process is told to end, or is killed."""

import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from types import FrameType
from typing import Any, Protocol

import numpy as np

from .shutter import CLOSE_S, Shutter

WAKE_S = 0.5
# Its input ends when its parent dies. A service manager sends SIGTERM to both.
WATCHDOG = f"""
import json, signal, sys
signal.signal(signal.SIGTERM, signal.SIG_IGN)
sys.stdin.read()
from ophyd import EpicsSignal
shutter = EpicsSignal(sys.argv[1], put_complete=True)
shutter.wait_for_connection({CLOSE_S})
shutter.set(json.loads(sys.argv[2])).wait({CLOSE_S})
"""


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
def guarded(plan: Holdable, shutter: Shutter | None) -> Iterator[None]:
    """While this lasts, signals hold the plan."""
    with _watchdog(shutter) if shutter and shutter.pv else nullcontext():
        _running[plan], ended = os.getpid(), threading.Event()
        threading.Thread(target=_keep_waking, args=[ended], name="sva-signals", daemon=True).start()
        try:
            yield
        finally:
            del _running[plan]
            ended.set()


@contextmanager
def _watchdog(shutter: Shutter) -> Iterator[None]:
    """A process that closes the shutter if this one is killed, as the queueserver's worker is on SIGTERM."""
    closed = json.dumps(np.asarray(shutter.closed).tolist())
    command = [sys.executable, "-P", "-c", WATCHDOG, str(shutter.pv), closed]
    environment = os.environ | {"OPHYD_CONTROL_LAYER": shutter.device.cl.name}
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment, start_new_session=True) as process:
        try:
            yield
        finally:
            process.kill()
