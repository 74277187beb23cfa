"""Run trials on Dask: in local processes, which open no port, or on a cluster."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence

import dask
from dask.callbacks import Callback
from dask.system import CPU_COUNT

from . import trials
from .subject import Subject
from .trials import Outcome, Trial

MAX_WORKERS = 8  # by default, since each holds its own torch


def run_all(
    work: Sequence[tuple[Subject, Sequence[Trial]]],
    done: Callable[[int, Outcome], None],
    workers: int | None = None,
    scheduler: str | None = None,
) -> None:
    """Call `done` with its subject's index in `work` as each trial ends."""
    tasks, owners = [], {}
    for index, (subject, planned) in enumerate(work):
        shared = dask.delayed(subject, traverse=False)
        for trial in planned:
            tasks.append(dask.delayed(trials.run)(shared, dask.delayed(trial, traverse=False)))
            owners[tasks[-1].key] = index

    def finished(key: object, outcome: Outcome, *_: object) -> None:
        if key in owners:
            done(owners[key], outcome)

    if scheduler is None:
        with Callback(posttask=finished):
            count = workers or min(CPU_COUNT, MAX_WORKERS)
            dask.compute(tasks, scheduler="processes", num_workers=count, chunksize=1, initializer=_enlist)
        return
    from distributed import Client, as_completed

    with Client(scheduler, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            raise ConnectionError(f"the Dask scheduler at {scheduler} has no workers")
        for future in as_completed(client.compute(tasks), loop=client.loop):
            finished(future.key, future.result())


def _enlist() -> None:
    """A worker keeps to one core, and goes quietly on Ctrl-C or when its parent does."""
    os.environ["OMP_NUM_THREADS"] = "1"
    signal.signal(signal.SIGINT, signal.SIG_DFL)

    def follow_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
