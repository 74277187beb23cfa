"""Many small jobs on Dask: in local processes, which open no port, or on a cluster."""

import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

FEW = 64  # jobs, which take less time than starting workers
BATCH = 32
MOST_WORKERS = 8


class Bulk(ExitStack):
    """Workers start when first needed, and end with the `with` block. Each holds one job's data at a time."""

    def __init__(self, scheduler: str | None = None, progress: bool = False) -> None:
        super().__init__()
        self._address, self._progress = scheduler, progress
        self._pool: Any = None
        self._bar: Any = None

    def map(self, function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
        if not self._address and len(jobs) <= FEW:
            return _batch(function, jobs)
        import dask

        shared = dask.delayed(function, traverse=False)
        batches = [jobs[start : start + BATCH] for start in range(0, len(jobs), BATCH)]
        tasks = [dask.delayed(_apart)(shared, dask.delayed(batch, traverse=False)) for batch in batches]
        self._advance(0, len(jobs))
        results = self._on_cluster(tasks) if self._address else self._here(tasks)
        return [result for batch in results for result in batch]

    def _here(self, tasks: list[Any]) -> list[list[Any]]:
        import dask
        from dask.callbacks import Callback
        from dask.system import CPU_COUNT
        from joblib.externals.loky import ProcessPoolExecutor

        if self._pool is None:
            # Unlike multiprocessing's, loky's workers do not run the user's script again, and end when idle.
            workers = min(CPU_COUNT, MOST_WORKERS)
            self._pool = ProcessPoolExecutor(
                workers, timeout=10, initializer=_enlist, env={"OMP_NUM_THREADS": "1"}
            )
            self.callback(self._pool.shutdown, kill_workers=True)
        keys = {task.key for task in tasks}
        with Callback(posttask=lambda key, result, *_: self._advance(len(result) if key in keys else 0)):
            return dask.compute(tasks, scheduler=self._pool, chunksize=1)[0]

    def _on_cluster(self, tasks: list[Any]) -> list[list[Any]]:
        from distributed import Client, as_completed

        self._pool = self._pool or self.enter_context(Client(self._address, timeout=10, set_as_default=False))
        if not self._pool.nthreads():
            raise ConnectionError(f"the Dask scheduler at {self._address} has no workers")
        futures, results = self._pool.compute(tasks), {}
        for future in as_completed(futures, loop=self._pool.loop):
            results[future.key] = future.result()
            self._advance(len(results[future.key]))
        return [results[future.key] for future in futures]

    def _advance(self, done: int, more: int = 0) -> None:
        if not self._progress:
            return
        if self._bar is None:
            from tqdm import tqdm

            pace = 0.2 if sys.stderr.isatty() else 10  # a log needs few lines
            self._bar = self.enter_context(tqdm(desc="Reading", total=more, unit="", mininterval=pace))
        else:
            self._bar.total += more
        self._bar.update(done)


def _batch(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    return [function(job) for job in jobs]


def _apart(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    """With a copy, since a cluster's threads would share what the function remembers."""
    return _batch(deepcopy(function), jobs)


def _enlist() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends them
