"""`sva train`: a learned distance, from the expected phases or from earlier patterns."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError
from ..learning import SUFFIX

if TYPE_CHECKING:
    from ..learning.training import Patterns

MAX_STEPS = 100_000


def add_parser(subparsers: Any) -> None:
    about = "train a distance: classifiers from CIF files, or an autoencoder from earlier patterns"
    parser = subparsers.add_parser("train", help=about, description=about[0].upper() + about[1:])
    add = parser.add_argument
    add(
        "inputs",
        nargs="+",
        metavar="INPUT",
        type=Path,
        help="a CIF file for each phase; or patterns, as for --like",
    )
    add("--out", metavar="FILE" + SUFFIX, type=Path, required=True, help="the model, for --distance")
    add("--steps", metavar="N", type=int, help="of training (default: 1000 for each classifier, else 2000)")
    add("--seed", metavar="S", type=int, default=0)
    add = parser.add_argument_group("with CIF files").add_argument
    add(
        "--like",
        nargs="+",
        metavar="PATTERNS",
        type=Path,
        help="measured patterns, which give the range and scale of Q and the peaks' width: "
        "a series.npz, a campaign's folder or files such as .xy",
    )
    add("--q", nargs=2, metavar=("LOW", "HIGH"), type=float, help="in 1/Å (default without --like: 1 6)")
    add(
        "--width",
        metavar="W",
        type=float,
        help="of a peak at half height, in 1/Å (default without --like: 0.03)",
    )
    add("--networks", metavar="N", type=int, help="in the ensemble (default 3)")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..science.space.axes import check_count

    cifs = [path for path in args.inputs if path.suffix.lower() == ".cif"]
    if cifs and cifs != args.inputs:
        raise UserError("give either CIF files or patterns. With CIF files, patterns go after --like")
    if not cifs and any(option is not None for option in (args.like, args.q, args.width, args.networks)):
        raise UserError("--like, --q, --width and --networks need CIF files")
    check_count("--seed", args.seed, 0, 2**63)
    if args.steps is not None:
        check_count("--steps", args.steps, 10, MAX_STEPS)
    _check_out(args.out)

    from ..learning import training

    given = {"steps": args.steps, "members": args.networks, "width": args.width, "q_range": args.q}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {"seed": args.seed, "say": print}
    if cifs:
        model = training.from_phases(cifs, args.like and _patterns(args.like), **options)
    else:
        model = training.from_patterns(_patterns(args.inputs), **options)
    model.save(args.out)
    print(f"Wrote {args.out}. Give that name as the distance.")


def _check_out(path: Path) -> None:
    if path.suffix != SUFFIX:
        raise UserError(f"--out must end in {SUFFIX}, which is how a distance is known to be a file")
    if path.exists():
        raise UserError(f"{path} exists, and a campaign may rest on it. Choose another name, or remove it")
    path.parent.mkdir(parents=True, exist_ok=True)
    if not os.access(path.parent, os.W_OK):
        raise UserError(f"{path.parent} cannot be written to")


def _patterns(paths: list[Path]) -> Patterns:
    import numpy as np

    from ..offline.inputs import read

    points = read(paths)
    q, bins = points[0]["abscissa"], len(points[0]["pattern"])
    y = np.array([point["pattern"] for point in points if len(point["pattern"]) == bins])  # modes may differ
    return y, np.arange(bins, dtype=float) if q is None else q
