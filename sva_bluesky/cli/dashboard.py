"""`sva dashboard`: a finished campaign in the browser."""

import argparse
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any


def add_parser(subparsers: Any) -> None:
    about = "serve a folder's dashboard, read-only, or give the address of the agent that runs there"
    parser = subparsers.add_parser("dashboard", help=about, description=about.capitalize())
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder of a campaign or an analysis")
    parser.add_argument("--host", default="127.0.0.1", help="the interface to listen on (default: loopback)")
    parser.add_argument("--port", type=int, default=0, help="default: a free one")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..dashboard.client import connect

    folder = args.folder.expanduser().resolve()
    with suppress(ConnectionError):
        return print(f"An agent is running there. Its dashboard: {connect(folder).url}")

    from ..dashboard.scene import Scenes
    from ..dashboard.server import showing
    from ..dashboard.watch import Watch

    scenes = Scenes(Watch(folder))
    scenes.latest()  # now, so that a broken folder is reported here, and the page opens at once
    with showing(scenes, args.host, args.port) as url, suppress(KeyboardInterrupt):
        print(f"Dashboard: {url}\nIt is read-only. Ctrl-C ends it.", flush=True)
        threading.Event().wait()
