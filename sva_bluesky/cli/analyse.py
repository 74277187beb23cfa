"""`sva analyse`: the value and the transitions of data already taken."""

import argparse
import json
import signal
from functools import partial
from typing import Any

EXAMPLES = """\
examples:
  sva analyse spectra.csv --axes NCit,pH,HA --out uv
  sva analyse ramp/ --names "*_T{temperature}C*" --out ramp-out
  sva analyse frames/ --positions log.csv --axes x,y --poni ceo2.poni --mask mask.npy --out wafer
  sva analyse https://tiled.example.org/api/v1/metadata/xpd --query sample_name=BTO --out bto"""


def add_parser(subparsers: Any) -> None:
    about = "find the value and the transitions of data already taken"
    parser = subparsers.add_parser(
        "analyse",
        aliases=["analyze"],
        help=about,
        description=about.capitalize(),
        usage="%(prog)s INPUT... [options] --out DIR",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add(
        "inputs",
        metavar="INPUT",
        nargs="+",
        help="tables, 1D patterns, frames, stacks or folders of them; series.npz or NetCDF; a campaign's "
        "folder; a Tiled address or folder, or databroker:NAME; tcp://HOST:PORT or kafka://HOST:PORT/TOPIC",
    )
    add("--out", metavar="DIR", required=True, help="for the answers; an earlier analysis there is replaced")
    add("--skip-bad", action="store_true", help="name files that cannot be read, and go on without them")
    add("--watch", action="store_true", help="follow a folder that is still filling, until Ctrl-C")
    add("--idle", metavar="S", dest="idle_s", type=float, help="watch until nothing has come for S seconds")
    add("--scheduler", metavar="ADDRESS", help="of a Dask cluster (default: local processes)")

    add = parser.add_argument_group("positions and patterns").add_argument
    add("--axes", metavar="A,B", help="the columns, datasets, header fields or data keys that are positions")
    add("--names", metavar="PATTERN", help='positions from file names, as in "*_T{temperature}C*"')
    add("--positions", metavar="TABLE", help="positions from a table with a row for each file or frame")
    add("--pattern", metavar="NAME", help="the column, dataset or data key of the patterns, if not plain")
    add("--wavelength", metavar="Å", type=float, help="to turn 2θ into Q, where files differ")

    add = parser.add_argument_group("the answer").add_argument
    add("--distance", help="euclidean, cosine, wasserstein, diffraction, or a model from sva train")
    add("--scale", help="of the value: neighbour (the default, and the paper's figures), own or symmetric")
    add("--range", metavar="LOW,HIGH", dest="abscissa_range", type=_range, help="compare only this part")
    flag = partial(add, action=argparse.BooleanOptionalAction)
    flag("--own-units", help="compare positions as they are, or else as shares of each axis's range")
    add("--suggest", metavar="N", type=int, default=5, help="points to measure next (default 5)")

    add = parser.add_argument_group("frames").add_argument
    add("--poni", metavar="FILE", help="pyFAI's geometry (without one, binned frames are compared)")
    add("--mask", metavar="FILE", help="pixels that are not zero in it are left out")
    add("--dark", metavar="FILE", help="a frame to subtract")
    add("--flat", metavar="FILE", help="a flat field to divide by")
    add("--flip", action=argparse.BooleanOptionalAction, help="the geometry is for frames upside down")
    add("--bins", metavar="N", type=int, help="of a pattern (default: about one to a pixel)")
    add("--polarization", metavar="P", type=float, help="pyFAI's factor, from -1 to 1")
    add("--saturation", metavar="COUNTS", type=float, help="pixels this high are left out")
    add("--monitor", metavar="NAME", help="the reading of the beam, to divide by")
    add("--min-flux", metavar="SHARE", type=float, help="a fainter frame had no beam (default 0.1)")

    add = parser.add_argument_group("runs").add_argument
    add("--uid", dest="uids", action="append", help="a run, or the start of its uid; may be repeated")
    add(
        "--query",
        metavar="KEY=VALUE",
        action="append",
        type=_pair,
        help="of start documents; may be repeated",
    )
    add("--stream", metavar="NAME", help="that holds the patterns (default primary)")
    add("--abscissa", metavar="KEY", help="the data key of the abscissa")
    add(
        "--path-map", metavar="THERE=HERE", action="append", type=_pair, help="where the detector's files are"
    )
    add("--trust-pickle", action="store_true", help="read a ZMQ proxy's pickles, which can run any code")
    parser.set_defaults(run=run)


def _range(text: str) -> list[float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not two numbers, as in 1.2,20") from None
    return [low, high]


def _pair(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form KEY=VALUE")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value


def run(args: argparse.Namespace) -> None:
    from ..offline.analysis import analyse

    options = {name: value for name, value in vars(args).items() if name not in ("run", "inputs")}
    options |= {name: dict(options[name]) for name in ("query", "path_map") if options[name]}
    options["uids"] = args.uids and ",".join(args.uids)
    if args.watch or args.idle_s or any("://" in given for given in args.inputs):
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the last answer is written
    print(analyse(*args.inputs, **options, progress=True, report=partial(print, flush=True)))
    print(f"The answers are in {args.out}")
