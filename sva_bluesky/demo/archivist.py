"""The demo's second process. It loads Tiled during the scan, and writes the runs afterwards.

In the demo's own process that would stall the RunEngine, and the simulator's speed-up would turn each
stall into minutes of beam time.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def archivist(folder: Path) -> Iterator[Callable[[], bool]]:
    """Yields a function that has the folder's runs written to its Tiled store, and says whether they were."""
    command = [sys.executable, "-P", "-m", __name__, str(folder)]
    # Its own session keeps Ctrl-C from it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as process:

        def store() -> bool:
            process.communicate(b"store\n")
            return process.returncode == 0

        try:
            yield store
        finally:
            process.kill()


def _serve(folder: str) -> None:
    import os
    import threading
    from importlib import import_module

    asked = threading.Event()

    def follow_parent() -> None:
        if not os.read(0, 1):  # it died
            os._exit(0)
        asked.set()

    threading.Thread(target=follow_parent, daemon=True).start()
    from ..api import open_tiled

    for module in ("tiled.server.app", "tiled.catalog.adapter", "tiled.client", "bluesky_tiled_plugins"):
        import_module(module)
    asked.wait()
    with open_tiled(folder):
        pass


if __name__ == "__main__":
    _serve(sys.argv[1])
