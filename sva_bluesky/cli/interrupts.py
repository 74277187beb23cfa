"""Ctrl-C as a request to finish cleanly, whenever it comes."""

import asyncio
import atexit
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any


@contextmanager
def interrupts() -> Iterator[threading.Event]:
    """An event that Ctrl-C or `kill` sets. An exception amid an import or a write would do harm."""
    asked = threading.Event()
    before = {
        number: signal.signal(number, lambda *_: asked.set()) for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield asked
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # ophyd takes a second to shut down


def run_until(plan: Any, interrupted: threading.Event) -> None:
    """Run a plan, and abort it if the event is set."""
    from bluesky import RunEngine
    from bluesky.run_engine import TransitionError
    from bluesky.utils import DuringTask, RunEngineInterrupted

    class Watch(DuringTask):
        def block(self, finished: threading.Event) -> None:
            aborted = False
            while not finished.wait(0.1):
                if interrupted.is_set() and not aborted and engine.state == "running":
                    aborted = True
                    with suppress(TransitionError):  # it has just ended
                        engine.abort("interrupted")

    engine = RunEngine(context_managers=[], during_task=Watch())
    engine.log.logger.disabled = True  # it would log every error, which is raised too, with a traceback
    engine.loop.set_exception_handler(_unless_cancelled)
    with suppress(RunEngineInterrupted):
        engine(plan)


def _unless_cancelled(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """An abort cancels the RunEngine's wait for a move, which it then tries to complete all the same."""
    if not isinstance(context.get("exception"), asyncio.InvalidStateError):
        loop.default_exception_handler(context)
