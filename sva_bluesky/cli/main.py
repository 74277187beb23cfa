"""The `sva` command."""

import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from ..errors import UserError
from ..text import printable

# Each command's module is loaded only when it is called.
COMMANDS = (
    ("simulated:demo", "Run the whole loop on a simulated beamline."),
    ("simulated:sim", "Run the simulated beamline alone."),
    ("service:init", "Write a commented campaign file for sva check and sva run."),
    ("service:check", "Test a campaign file's connections, limits, plans and keys, and move nothing."),
    ("service:run", "Run a campaign through the queueserver."),
    ("campaign:status", "Say what a campaign is doing."),
    ("campaign:pause", "Let a running campaign finish its point, and then wait."),
    ("campaign:resume", "End a campaign's pause."),
    ("campaign:dashboard", "Serve a folder's dashboard, read-only, or give the address of its agent."),
    ("campaign:report", "Write a campaign's report.html, and its figures as PNG, SVG and PDF."),
    ("campaign:export", "Write a campaign's patterns and phases as .xye files, and all of it as NeXus."),
    ("analyse:analyse", "Find the value and the transitions of data already taken."),
    ("train:train", "Train a distance: classifiers from CIF files, or an autoencoder from earlier patterns."),
    ("bench:bench", "Compare strategies on simulated samples, or on your own series.npz."),
)
EXAMPLES = """\
Examples:
  sva analyse spectra.csv --axes NCit,pH,HA --out uv
  sva analyse ramp/ --names "*_T{temperature}C*" --out ramp-out
  sva analyse frames/ --positions log.csv --axes x,y --poni ceo2.poni --mask mask.npy --out wafer
  sva analyse https://tiled.example.org/api/v1/metadata/xpd --query sample_name=BTO --out bto"""
MORE: dict[str, Any] = {"analyse:analyse": {"alias": "analyze", "help_epilogue": EXAMPLES}}

app = App(
    "sva",
    "An autonomous Bluesky agent that finds where a sample's patterns change.",
    default_parameter=Parameter(
        negative_bool=(), negative_iterable=(), allow_repeating=True, json_list=False
    ),
    help_format="plaintext",
    version_flags=(),
    print_error=False,
    exit_on_error=False,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for order, (path, about) in enumerate(COMMANDS):
    app.command(f"sva_bluesky.cli.{path}", help=about, sort_key=order, **MORE.get(path, {}))


def main(argv: Sequence[str] | None = None) -> int:
    """The exit status: 2 for a user's mistake. A bug is raised, so Python shows it and exits with 1."""
    words = sys.argv[1:] if argv is None else argv
    try:
        if not words:
            raise UserError("name a command. `sva --help` lists them")
        return app(words) or 0
    except (CycloptsError, UserError, OSError) as error:
        print(f"sva: {printable(error, multiline=True)}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
