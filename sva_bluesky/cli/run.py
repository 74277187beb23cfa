"""`sva run`: the agent as a service beside the queueserver."""

import argparse
import logging
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .interrupts import interrupts

if TYPE_CHECKING:
    from ..service.campaign_file import CampaignFile


def add_parser(subparsers: Any) -> None:
    about = "run a campaign through the queueserver"
    parser = subparsers.add_parser("run", help=about, description=about.capitalize())
    parser.add_argument("file", type=Path, help="from sva init; run again to carry on")
    parser.add_argument("--watch-only", action="store_true", help="give advice, and queue nothing")
    parser.set_defaults(run=run)


def prior_of(file: "CampaignFile") -> list[dict[str, Any]]:
    if not file.prior:
        return []
    from ..analysis import read

    return read(file.prior, axes=[section.name for section in file.axes])


def run(args: argparse.Namespace) -> int:
    """The log goes to stderr. The dashboard's address, which holds its token, and the summary go to stdout."""
    with interrupts() as stop:
        from .. import api
        from ..service.campaign_file import CampaignFile
        from ..service.logs import logging_to
        from ..service.serve import serve

        file = CampaignFile.read(args.file, **({"watch_only": True} if args.watch_only else {}))
        with logging_to(logging.StreamHandler(sys.stderr)):
            outcome = serve(file, stop, api._serve, api._draw, prior=prior_of(file), report=_say)
    return int(outcome == "halted")


def _say(text: str) -> None:
    print(text, flush=True)
