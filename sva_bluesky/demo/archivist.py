"""The demo's second process. It loads Tiled during the scan, and writes the runs afterwards.

In the demo's own process that would stall the RunEngine, and the simulator's speed-up would turn each
stall into minutes of beam time.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any


@contextmanager
def archivist(folders: list[Path]) -> Iterator[Callable[[Path], bool]]:
    """Yields a function that has one folder's runs written to its Tiled store, and says whether they were."""
    command = [sys.executable, "-P", "-m", __name__, *map(str, folders)]
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    process: Any = subprocess.Popen(command, start_new_session=True, **pipes)  # out of Ctrl-C's reach
    with process:

        def store(folder: Path) -> bool:
            with suppress(BrokenPipeError):  # it has died, and answers nothing
                process.stdin.write(bytes([folders.index(folder)]))
            return bool(process.stdout.read(1))

        try:
            yield store
        finally:
            process.kill()


def _serve(folders: list[str]) -> None:
    """A byte on stdin is the index of a folder to store, and one on stdout says that it is stored."""
    asked: SimpleQueue[str] = SimpleQueue()

    def follow_parent() -> None:
        while index := os.read(0, 1):
            asked.put(folders[index[0]])
        os._exit(0)

    threading.Thread(target=follow_parent, daemon=True).start()
    import bluesky_tiled_plugins  # noqa: F401
    import tiled.catalog.adapter
    import tiled.server.app  # noqa: F401

    from ..api import open_tiled

    while True:
        with open_tiled(asked.get()):
            pass
        os.write(1, b"+")


if __name__ == "__main__":
    _serve(sys.argv[1:])
