"""`sva run`: the agent as a service beside the queueserver."""

import argparse
import logging
import sys
from functools import partial
from pathlib import Path
from typing import Any

from .interrupts import interrupts


def add_parser(subparsers: Any) -> None:
    about = "run a campaign through the queueserver"
    parser = subparsers.add_parser("run", help=about, description=about.capitalize())
    parser.add_argument("file", type=Path, help="from sva init; run again to carry on")
    parser.add_argument("--watch-only", action="store_true", help="give advice, and queue nothing")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    """The log goes to stderr, and the summary and the dashboard's secret address to stdout."""
    with interrupts() as stop:
        from .. import api
        from ..queueserver.campaign_file import CampaignFile
        from ..queueserver.logs import logging_to
        from ..queueserver.serve import serve

        file = CampaignFile.read(args.file, **({"watch_only": True} if args.watch_only else {}))
        prior = api.read_prior(file.prior, [axis.name for axis in file.axes])
        with logging_to(logging.StreamHandler(sys.stderr)):
            outcome = serve(file, stop, api.serve, api.draw, prior=prior, report=partial(print, flush=True))
    return int(outcome == "halted")
