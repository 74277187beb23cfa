"""Works out a running campaign's scenes in a process of its own, from the journal.

An answer takes seconds. On the agent's thread it would delay an exposure, and on any other it would
take the interpreter from the RunEngine. multiprocessing is no help: it runs the user's script again.
"""

import json
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..agent.campaign_group import CampaignGroup
from ..config.functions import FUNCTION, is_stored_name
from ..storage.folder import JOURNAL, read_settings
from ..storage.journal import Journal
from ..storage.records import Measurement
from ..storage.settings import Settings
from .stored import with_phases

if TYPE_CHECKING:
    from .scene import Scene

CHOOSING = "strategy", "acquisition", "mask"  # options that choose points, and change no answer
NICENESS = 5


def without_code(settings: Settings) -> Settings | None:
    """A folder's settings without the user's functions, or None if the answer needs one."""
    options = {k: v for k, v in settings.options.items() if not (k in CHOOSING and is_stored_name(v))}
    needs_code = f'"{FUNCTION}' in json.dumps(options, default=str)
    return None if needs_code else replace(settings, options=options, companions={})


class SceneProcess:
    """It ends when its pipe closes, so it does not outlive a parent that is killed."""

    def __init__(self, folder: Path) -> None:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | threads | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            start_new_session=True,  # Ctrl-C is for the RunEngine
        )

    def draw(self) -> tuple["Scene", float]:
        """The scene, and the CPU seconds that it took."""
        assert self._process.stdin and self._process.stdout
        os.write(self._process.stdin.fileno(), b"\n")
        return pickle.load(self._process.stdout)

    def kill(self) -> None:
        """From any thread. A `draw` that is under way fails."""
        self._process.kill()

    def close(self) -> None:
        with self._process:
            self.kill()


def _scenes(folder: Path) -> Iterator["Scene"]:
    """Each reads only what is new, since a reader of the journal holds its writer up."""
    from .scene import Scene

    settings, journal = without_code(read_settings(folder)), Journal(folder / JOURNAL, read_only=True)
    assert settings
    known: dict[int, Measurement] = {}
    while True:
        rows = journal.rows_used()
        known |= {m.row: m for m in journal.measurements(max(known, default=0), every=True)}
        rows = [row for row in rows if row in known]  # one may have been replaced in between
        # Afresh, so that the answer is the report's to the last digit, whenever pages happened to ask.
        group = CampaignGroup(settings, journal, [known[row] for row in rows])
        yield Scene(rows, with_phases(journal, group.main) if rows else None)


if __name__ == "__main__":
    os.nice(NICENESS)
    scenes, replies = _scenes(Path(sys.argv[1])), os.dup(1)
    os.dup2(2, 1)  # what a library prints is no reply
    with suppress(BrokenPipeError), open(replies, "wb") as pipe:
        for _ in sys.stdin:
            began = time.process_time()
            pickle.dump((next(scenes), time.process_time() - began), pipe)
            pipe.flush()
