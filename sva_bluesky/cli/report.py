"""`sva report`: one HTML file to take home."""

import argparse
from pathlib import Path
from typing import Any


def add_parser(subparsers: Any) -> None:
    about = "write a campaign's report.html, and its figures as PNG and SVG"
    parser = subparsers.add_parser("report", help=about, description=about[0].upper() + about[1:])
    parser.add_argument("folder", metavar="DIR", type=Path, help="the folder of a campaign or an analysis")
    parser.add_argument("--out", metavar="FOLDER", type=Path, help="where to write them (default: DIR)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..dashboard.report import FIGURES, write_report

    folder = args.folder.expanduser().resolve()
    report = write_report(folder, (args.out or folder).expanduser())
    print(f"Wrote {report}, and the figures in {report.parent / FIGURES}")
