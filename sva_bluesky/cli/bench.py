"""`sva bench`: strategies side by side, on simulated samples or a recorded series."""

from __future__ import annotations

import argparse
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import UserError

if TYPE_CHECKING:
    from ..bench.results import Curve
    from ..bench.subject import Subject

USUAL_SAMPLES = ("four-phase", "sine-wafer", "batio3")
MAX_SEEDS = 1000


def add_parser(subparsers: Any) -> None:
    about = "compare strategies on simulated samples, or on your own series.npz"
    parser = subparsers.add_parser("bench", help=about, description=about.capitalize())
    add = parser.add_argument
    add(
        "samples",
        nargs="*",
        metavar="SAMPLE",
        help="a series.npz, a name such as rings or steps+poisson, or all (default: the paper's three)",
    )
    add("--list", action="store_true", help="name the samples, noises and strategies")
    add("--strategies", metavar="A,B", help="default: all")
    add("--seeds", metavar="N", type=int, default=4, help="repeats of each (default 4)")
    add("--points", metavar="N", type=int, help="default: 40 on one axis, 120 on two, 250 on more")
    add("--distance", help="euclidean, cosine, wasserstein or diffraction (default: what suits the sample)")
    add("--speed", type=float, help="for a series: axis units a second (default: 0.1 on one axis, else free)")
    add("--dwell", metavar="S", type=float, help="for a series: seconds at each point (default 60)")
    add("--out", metavar="DIR", type=Path, default=Path("bench-out"), help="default: bench-out")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--workers", metavar="N", type=int, help="local processes (default: one a core, up to 8)"
    )
    where.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> None:
    from ..bench import contenders, noises, samples
    from ..bench.results import write_csv
    from ..bench.text import describe, overview

    if args.list:
        print("Samples:", ", ".join(samples.SHAPES))
        print("Noises, as SAMPLE+NOISE:", ", ".join(noises.NOISES))
        print("Strategies:", ", ".join(contenders.NAMES))
        return
    if not 1 <= args.seeds <= MAX_SEEDS:
        raise UserError(f"--seeds must be from 1 to {MAX_SEEDS}, not {args.seeds}")
    if args.workers is not None and args.workers < 1:
        raise UserError(f"--workers must be 1 or more, not {args.workers}")
    strategies = contenders.chosen(args.strategies and [name.strip() for name in args.strategies.split(",")])
    subjects = _subjects(args)
    args.out.mkdir(parents=True, exist_ok=True)
    if not os.access(args.out, os.W_OK):
        raise PermissionError(f"{args.out} cannot be written to")
    results = _compare(list(subjects.values()), strategies, args)
    write_csv(args.out / "bench.csv", list(zip(subjects, results, strict=True)))
    for (label, subject), curves in zip(subjects.items(), results, strict=True):
        print(describe(subject, curves), end="\n\n")
        _draw(args.out / f"{label}.png", subject, curves)
    if summary := overview(list(subjects.values()), results):
        print(summary, end="\n\n")
    print(f"Wrote bench.csv and a picture of each sample to {args.out}")


def _subjects(args: argparse.Namespace) -> dict[str, Subject]:
    """By a label that is safe as a file name and in a spreadsheet."""
    from ..bench import samples
    from ..bench.subject import recorded, simulated

    names = [
        one for name in args.samples or USUAL_SAMPLES for one in (samples.ALL if name == "all" else [name])
    ]
    files = [name for name in dict.fromkeys(names) if "." in name or os.sep in name]
    costs = {
        key: value for key, value in (("speed", args.speed), ("dwell_s", args.dwell)) if value is not None
    }
    if costs and not files:
        raise UserError(
            "--speed and --dwell are for a series.npz; simulated samples are compared at equal counts"
        )
    subjects = {}
    for name in dict.fromkeys(names):
        if name in files:
            label = "series" if len(files) == 1 else f"series-{files.index(name) + 1}"
            subjects[label] = recorded(name, args.points, args.distance, **costs)
        else:
            subjects[name] = simulated(name, args.points, args.distance)
    return subjects


def _compare(
    subjects: list[Subject], strategies: list[str], args: argparse.Namespace
) -> list[dict[str, Curve]]:
    from rich.console import Console
    from rich.progress import Progress

    from ..bench.parallel import run_all
    from ..bench.results import curves
    from ..bench.trials import Outcome, plan

    work = [(subject, list(plan(subject, strategies, args.seeds))) for subject in subjects]
    outcomes: list[list[Outcome]] = [[] for _ in work]
    total = sum(len(trials) for _, trials in work)
    with Progress(console=Console(stderr=True), speed_estimate_period=600) as progress:
        bar = progress.add_task(f"{total} campaigns", total=total)

        def done(index: int, outcome: Outcome) -> None:
            outcomes[index].append(outcome)
            progress.advance(bar)

        run_all(work, done, args.workers, args.scheduler)
    return [curves(subject, found) for subject, found in zip(subjects, outcomes, strict=True)]


def _draw(path: Path, subject: Subject, curves: dict[str, Curve]) -> None:
    from ..bench.backdrop import change
    from ..bench.picture import Entry, draw_bench

    entries = []
    for curve in curves.values():
        shown = (curve.counts <= subject.points) & curve.errors.all(axis=0)
        entries.append(Entry(curve.strategy, curve.counts[shown], curve.log_errors[:, shown], curve.x))
    draw_bench(path, subject.name, entries, subject.build(0).axes, change(subject))
