"""`sva init`: write a campaign file to edit."""

import argparse
from importlib.resources import files
from pathlib import Path
from typing import Any

from ..errors import UserError


def add_parser(subparsers: Any) -> None:
    about = "write a commented campaign file for sva check and sva run"
    parser = subparsers.add_parser("init", help=about, description=about.capitalize())
    parser.add_argument("file", nargs="?", type=Path, default="campaign.toml", help="default: campaign.toml")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    if args.file.exists():
        raise UserError(f"{args.file} exists already. Name another file")
    args.file.write_bytes(files("sva_bluesky.queueserver").joinpath("template.toml").read_bytes())
    print(f"Wrote {args.file}. Edit it, and then run: sva check {args.file}")
