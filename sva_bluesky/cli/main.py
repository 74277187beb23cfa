"""The `sva` command."""

import argparse
import sys
from collections.abc import Sequence

from ..errors import UserError
from . import analyse, bench, check, dashboard, demo, init, report, run, sim, steer, train


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        prog="sva", description="An autonomous Bluesky agent that finds where a sample's patterns change."
    )
    commands = whole.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (demo, sim, init, check, run, steer, dashboard, report, analyse, train, bench):
        module.add_parser(commands)
    return whole


def main(argv: Sequence[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    try:
        return arguments.run(arguments) or 0
    except (UserError, OSError) as error:
        print(f"sva: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
