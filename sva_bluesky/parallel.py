"""Many jobs on Dask: in local processes, which open no port, or on a cluster."""

import signal
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from copy import deepcopy
from typing import Any

from .errors import UserError

FEW = 64  # quick jobs, which take less time than starting workers
BATCH = 32
MAX_WORKERS = 8  # by default, since each may hold its own torch


class ParallelMap(ExitStack):
    """Workers start when first needed, and end with the `with` block. Each holds one job's data at a time."""

    def __init__(
        self, scheduler: str | None = None, progress: bool = False, workers: int | None = None
    ) -> None:
        super().__init__()
        self._address, self._progress, self._workers = scheduler, progress, workers
        self._pool: Any = None

    def map(
        self, function: Callable[[Any], Any], jobs: Sequence[Any], title: str = "Reading", quick: bool = True
    ) -> list[Any]:
        """`quick` jobs go out in batches, and a few of them are done in this process."""
        from tqdm import tqdm

        few = not jobs or (quick and len(jobs) <= FEW and not self._address)
        pace = {"delay": 2 if few else 0, "mininterval": 0.2 if sys.stderr.isatty() else 10}  # spares a log
        with tqdm(jobs, title, unit="", disable=not self._progress, **pace) as bar:
            if few:
                return [function(job) for job in bar]
            import dask

            shared = dask.delayed(function, traverse=False)
            size = min(BATCH, len(jobs) // BATCH + 1) if quick else 1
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
                self._workers or min(CPU_COUNT, MAX_WORKERS),
                timeout=10,
                initializer=signal.signal,
                initargs=(signal.SIGINT, signal.SIG_IGN),  # the parent ends them
                env={"OMP_NUM_THREADS": "1"},
            )
            self.callback(self._pool.shutdown, kill_workers=True)
        keys = {task.key for task in tasks}
        counting = Callback(posttask=lambda key, result, *_: advance(len(result) if key in keys else 0))
        with counting, warnings.catch_warnings():
            # loky replaces a worker that has grown, as one does by loading torch, and warns of a leak.
            warnings.filterwarnings("ignore", module=ProcessPoolExecutor.__module__)
            return dask.compute(tasks, scheduler=self._pool, chunksize=1)[0]

    def _on_cluster(self, tasks: list[Any], advance: Callable[[int], Any]) -> list[list[Any]]:
        from distributed import Client, as_completed
        from distributed.comm import resolve_address

        try:
            resolve_address(str(self._address))  # a client that fails on it would hang at exit
        except ValueError as error:
            raise UserError(f"{self._address!r} is no Dask scheduler's address: {error}") from None
        self._pool = self._pool or self.enter_context(Client(self._address, timeout=10, set_as_default=False))
        if not self._pool.nthreads():
            raise ConnectionError(f"the Dask scheduler at {self._address} has no workers")
        futures = self._pool.compute(tasks)
        for future in as_completed(futures, loop=self._pool.loop):
            advance(len(future.result()))
        return self._pool.gather(futures)


def _batch(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    own = deepcopy(function)  # a cluster's threads would share what it remembers
    return [own(job) for job in jobs]
