"""Many small jobs on Dask: in local processes, which open no port, or on a cluster."""

import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

FEW = 64  # jobs, which take less time than starting workers
BATCH = 32
MAX_WORKERS = 8


class ParallelMap(ExitStack):
    """Workers start when first needed, and end with the `with` block. Each holds one job's data at a time."""

    def __init__(self, scheduler: str | None = None, progress: bool = False) -> None:
        super().__init__()
        self._address, self._progress = scheduler, progress
        self._pool: Any = None

    def map(self, function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
        from tqdm import tqdm

        few = not jobs or (len(jobs) <= FEW and not self._address)
        pace = {"delay": 2 if few else 0, "mininterval": 0.2 if sys.stderr.isatty() else 10}  # spares a log
        with tqdm(jobs, "Reading", unit="", disable=not self._progress, **pace) as bar:
            if few:
                return [function(job) for job in bar]
            import dask

            shared, size = dask.delayed(function, traverse=False), min(BATCH, len(jobs) // BATCH + 1)
            batches = [dask.delayed(jobs[i : i + size], traverse=False) for i in range(0, len(jobs), size)]
            tasks = [dask.delayed(_batch)(shared, batch) for batch in batches]
            results = (self._on_cluster if self._address else self._here)(tasks, bar.update)
        return [result for batch in results for result in batch]

    def _here(self, tasks: list[Any], advance: Callable[[int], Any]) -> list[list[Any]]:
        import dask
        from dask.callbacks import Callback
        from dask.system import CPU_COUNT
        from joblib.externals.loky import ProcessPoolExecutor

        if self._pool is None:
            # Unlike multiprocessing's, loky's workers do not run the user's script again, and end when idle.
            self._pool = ProcessPoolExecutor(
                min(CPU_COUNT, MAX_WORKERS), timeout=10, initializer=_enlist, env={"OMP_NUM_THREADS": "1"}
            )
            self.callback(self._pool.shutdown, kill_workers=True)
        keys = {task.key for task in tasks}
        with Callback(posttask=lambda key, result, *_: advance(len(result) if key in keys else 0)):
            return dask.compute(tasks, scheduler=self._pool, chunksize=1)[0]

    def _on_cluster(self, tasks: list[Any], advance: Callable[[int], Any]) -> list[list[Any]]:
        from distributed import Client, as_completed

        self._pool = self._pool or self.enter_context(Client(self._address, timeout=10, set_as_default=False))
        if not self._pool.nthreads():
            raise ConnectionError(f"the Dask scheduler at {self._address} has no workers")
        futures, results = self._pool.compute(tasks), {}
        for future in as_completed(futures, loop=self._pool.loop):
            results[future.key] = future.result()
            advance(len(results[future.key]))
        return [results[future.key] for future in futures]


def _batch(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    own = deepcopy(function)  # a cluster's threads would share what it remembers
    return [own(job) for job in jobs]


def _enlist() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent ends them
