"""`sva check`: test a campaign file against the beamline."""

import argparse
from pathlib import Path
from typing import Any

from ..errors import UserError


def add_parser(subparsers: Any) -> None:
    about = "test a campaign file's connections, limits, plans and keys, and move nothing"
    parser = subparsers.add_parser("check", help=about, description=about.capitalize())
    parser.add_argument("file", type=Path, help="from sva init")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..api import read_prior
    from ..queueserver.campaign_file import CampaignFile
    from ..queueserver.check import FAILED, check

    file, failed = CampaignFile.read(args.file), []
    read_prior(file.prior, [axis.name for axis in file.axes])
    for name, verdict, found in check(file):
        print(f"{name:12} {verdict:11} {found}", flush=True)
        failed += [f"{name}: {found}"] * (verdict == FAILED)
    if failed:
        raise UserError(f"{len(failed)} of the tests failed. The first was {failed[0]}")
    print(f"Nothing failed. Start it with: sva run {args.file}")
